//! What admission says of a pod that is created as a dry run. It takes no right beyond the pod's namespace.

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::api::ObjectMeta;
use rocm_contract::{
    labels::{PLATFORM, is_later_approval},
    outlook,
};
use rocm_crds::{HELD_ANNOTATION, STEERED_ANNOTATION};

use crate::finding::Finding;

/// The API server's answer.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub refusal: Option<String>,
    pub warnings: Vec<String>,
}

/// `pod` as it was before it was admitted, under a new name, and asking for the webhook's outlook.
pub fn trial_pod(pod: &Pod) -> Pod {
    let mut annotations = pod.metadata.annotations.clone().unwrap_or_default();
    let mut spec = pod.spec.clone().unwrap_or_default();
    if annotations.remove(STEERED_ANNOTATION).is_some() {
        remove_steering(&mut spec);
    }
    annotations.remove(HELD_ANNOTATION);
    annotations.insert(outlook::ANNOTATION.to_owned(), "true".to_owned());
    spec.ephemeral_containers = None;
    Pod {
        metadata: ObjectMeta {
            generate_name: Some("explain-".to_owned()),
            namespace: pod.metadata.namespace.clone(),
            labels: pod.metadata.labels.clone(),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        },
        spec: Some(spec),
        status: None,
    }
}

fn remove_steering(spec: &mut PodSpec) {
    let affinity = spec.affinity.as_mut();
    let Some(affinity) = affinity.and_then(|all| all.node_affinity.as_mut()) else {
        return;
    };
    let required = &mut affinity.required_during_scheduling_ignored_during_execution;
    let mut is_unconditional = false;
    for term in required
        .iter_mut()
        .flat_map(|all| &mut all.node_selector_terms)
    {
        let Some(expressions) = term
            .match_expressions
            .as_mut()
            .filter(|all| !all.is_empty())
        else {
            continue;
        };
        expressions.retain(|one| one.key != PLATFORM && !is_later_approval(&one.key));
        is_unconditional |= expressions.is_empty() && term.match_fields.is_none();
    }
    if is_unconditional {
        *required = None;
    }
}

impl Trial {
    /// Whether the API server did not get as far as admission, since the user may not create pods.
    pub fn was_not_allowed(&self) -> bool {
        let refusal = self.refusal.as_deref().unwrap_or_default();
        refusal.contains(r#"cannot create resource "pods""#)
    }

    pub fn findings(&self) -> Vec<Finding> {
        if self.was_not_allowed() {
            return Vec::new();
        }
        let refusal = self.refusal.iter();
        let refusal =
            refusal.map(|why| Finding::new("Refused", format!("a new pod is refused: {why}")));
        refusal
            .chain(self.warnings.iter().map(|line| of_warning(line)))
            .collect()
    }
}

/// The outlook's lines begin with their reason.
pub fn of_warning(line: &str) -> Finding {
    let is_reason = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_uppercase())
            && word.chars().all(|c| c.is_ascii_alphabetic())
    };
    match line.split_once(": ") {
        Some((reason, message)) if is_reason(reason) => Finding::new(reason, message),
        _ => Finding::new("AdmissionWarning", line),
    }
}
