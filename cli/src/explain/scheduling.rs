//! The scheduler's rules for whether a pod accepts a node, as far as they bear on GPUs.

use k8s_openapi::api::core::v1::{Node, PodSpec, Taint};
use kube::ResourceExt;
use rocm_contract::{
    labels::{self, Labels, PLATFORM},
    text::some_of,
};
use rocm_crds::affinity::{Known, Requirement, Requirements};

/// Why the pod does not accept the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// Only the platform label stands in the way: the webhook steered the pod elsewhere.
    Platform,
    Selector(String),
    Cordoned,
    Taint(String),
}

pub fn mismatch(pod: &PodSpec, requirements: &Requirements, node: &Node) -> Option<Mismatch> {
    // Any one alternative will do, so the one that comes nearest is explained.
    let is_own = |requirement: &&&Requirement| requirement.key != PLATFORM;
    let alternatives = requirements.unmet(&node.name_any(), node.labels());
    let nearest = alternatives
        .iter()
        .min_by_key(|unmet| (unmet.iter().filter(is_own).count(), unmet.len()));
    let Some(unmet) = nearest else {
        return Some(Mismatch::Selector(
            "an empty affinity term, which no node meets".to_owned(),
        ));
    };
    if let Some(own) = unmet.iter().find(is_own) {
        let rule = format!("{} {} {}", own.key, own.operator, some_of(&own.values));
        return Some(Mismatch::Selector(rule.trim_end().to_owned()));
    }
    if !unmet.is_empty() {
        return Some(Mismatch::Platform);
    }
    let spec = node.spec.as_ref()?;
    if spec.unschedulable == Some(true) {
        return Some(Mismatch::Cordoned);
    }
    let repels = |taint: &&Taint| taint.effect != "PreferNoSchedule" && !tolerates(pod, taint);
    spec.taints
        .iter()
        .flatten()
        .find(repels)
        .map(|taint| Mismatch::Taint(taint.key.clone()))
}

/// Whether the pod could accept a node whose contract gives these labels. Any other label may be as the pod wants it.
pub fn accepts_but_for_platform(requirements: &Requirements, ours: &Labels) -> bool {
    requirements.admit(|key| {
        let is_given = labels::is_ours(key)
            && !labels::is_later_approval(key)
            && ![PLATFORM, labels::REVIEWED].contains(&key);
        if is_given {
            ours.get(key).map(String::as_str).into()
        } else {
            Known::Unknown
        }
    })
}

fn tolerates(pod: &PodSpec, taint: &Taint) -> bool {
    let is_any_or = |given: &Option<String>, actual: &str| {
        given
            .as_deref()
            .is_none_or(|text| text.is_empty() || text == actual)
    };
    pod.tolerations.iter().flatten().any(|toleration| {
        let same_value =
            toleration.value.as_deref().unwrap_or("") == taint.value.as_deref().unwrap_or("");
        is_any_or(&toleration.effect, &taint.effect)
            && is_any_or(&toleration.key, &taint.key)
            && (toleration.operator.as_deref() == Some("Exists") || same_value)
    })
}
