//! An owner of pods, of any kind: its pods, the pods that it would make, and why it could not make them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    Event, PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Volume,
};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use rocm_crds::pod::SlimPod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reported::phase;
use crate::{
    finding::Finding,
    output::{count, joined},
};

/// How many unlike pods, and how many templates, are explained.
const MAX_EXPLAINED: usize = 16;

pub struct Workload {
    object: DynamicObject,
    /// The UIDs of the object and of all that it owns, however indirectly.
    family: BTreeSet<String>,
    pods: Vec<Pod>,
}

impl Workload {
    /// `owners` and `pods` are those of the whole namespace.
    pub fn new(object: DynamicObject, owners: &[ObjectMeta], mut pods: Vec<Pod>) -> Self {
        let mut family = BTreeSet::from_iter(object.uid());
        let is_owned = |family: &BTreeSet<String>, metadata: &ObjectMeta| {
            let mut references = metadata.owner_references.iter().flatten();
            references.any(|owner| family.contains(&owner.uid))
        };
        loop {
            let owned = owners.iter().filter(|one| is_owned(&family, one));
            let owned: Vec<String> = owned.filter_map(|one| one.uid.clone()).collect();
            let before = family.len();
            family.extend(owned);
            if family.len() == before {
                break;
            }
        }
        pods.retain(|pod| is_owned(&family, &pod.metadata));
        Self {
            object,
            family,
            pods,
        }
    }

    /// Whether it has no pod, and describes none.
    pub fn is_no_owner(&self) -> bool {
        self.pods.is_empty() && self.all_templates().is_empty()
    }

    pub fn summary(&self) -> String {
        let mut phases: BTreeMap<&str, usize> = BTreeMap::new();
        for pod in &self.pods {
            *phases.entry(phase(pod)).or_default() += 1;
        }
        let phases = phases.iter().map(|(phase, pods)| format!("{pods} {phase}"));
        let pods = match self.pods.len() {
            0 => "has no pod".to_owned(),
            all => format!("has {}: {}", count(all, "pod"), joined(phases)),
        };
        if self.templates().is_empty() && !self.pods.iter().any(wants_gpu) {
            return format!("{pods}; it asks for no AMD GPU, so rocm-contract leaves it alone");
        }
        pods
    }

    /// One of each group of GPU pods that would get the same explanation, those without a node first.
    pub fn unlike_pods(&self) -> Vec<&Pod> {
        let mut unlike = BTreeMap::new();
        // A pod that failed with a reason of its own was refused or evicted by its kubelet.
        let is_of_interest = |pod: &&Pod| {
            let has_reason = pod.status.as_ref().is_some_and(|now| now.reason.is_some());
            wants_gpu(pod) && (has_reason || !["Succeeded", "Failed"].contains(&phase(pod)))
        };
        for pod in self.pods.iter().filter(is_of_interest) {
            let Some(spec) = &pod.spec else { continue };
            let containers = spec.containers.iter();
            let asks: Vec<_> = containers.map(|one| (&one.image, &one.resources)).collect();
            let placement = (&spec.node_selector, &spec.affinity, &spec.scheduling_gates);
            let likeness = json!([asks, placement]).to_string();
            let is_running = phase(pod) == "Running";
            unlike
                .entry((is_running, &spec.node_name, phase(pod), likeness))
                .or_insert(pod);
        }
        unlike.into_values().take(MAX_EXPLAINED).collect()
    }

    /// The GPU pods that it would make now.
    pub fn templates(&self) -> Vec<Pod> {
        let all = self.all_templates().into_iter();
        // Only the webhook can tell whose devices a template's claims are for.
        let may_want_gpu = |pod: &Pod| wants_gpu(pod) || SlimPod::from(pod).has_claims();
        all.filter(may_want_gpu).take(MAX_EXPLAINED).collect()
    }

    fn all_templates(&self) -> Vec<Pod> {
        let spec = &self.object.data["spec"];
        let as_pod = |template: PodTemplateSpec| {
            let mut pod = Pod {
                metadata: template.metadata.unwrap_or_default(),
                spec: template.spec,
                status: None,
            };
            pod.metadata.namespace = self.object.namespace();
            if let Some(own) = &mut pod.spec {
                own.volumes.get_or_insert_default().extend(claimed(spec));
            }
            pod
        };
        templates_in(spec).into_iter().map(as_pod).collect()
    }

    pub fn suspension(&self) -> Option<Finding> {
        let message = "it makes no pod until spec.suspend is cleared, by a person or by a queue";
        (self.object.data["spec"]["suspend"] == true).then(|| Finding::new("Suspended", message))
    }

    /// What its controller was last told when it could not create a pod.
    pub fn failed_creation(&self, events: &[Event]) -> Option<Finding> {
        let is_about_it = |event: &&Event| {
            let uid = event.involved_object.uid.as_ref();
            event.reason.as_deref() == Some("FailedCreate")
                && uid.is_some_and(|uid| self.family.contains(uid))
        };
        let all = events.iter().filter(is_about_it);
        let latest = all.max_by_key(|event| &event.last_timestamp)?;
        let when = latest.last_timestamp.as_ref();
        let when = when.map(|time| format!("at {}: ", time.0));
        let message = when.unwrap_or_default() + latest.message.as_deref()?;
        Some(Finding::new("FailedCreate", message))
    }
}

pub fn wants_gpu(pod: &Pod) -> bool {
    SlimPod::from(pod).gpu_containers().next().is_some()
}

/// Kinds keep their pods' templates under many names, but always in one form.
fn templates_in(value: &Value) -> Vec<PodTemplateSpec> {
    if value["spec"]["containers"].is_array() {
        return Vec::from_iter(PodTemplateSpec::deserialize(value).ok());
    }
    match value {
        Value::Object(fields) => fields.values().flat_map(templates_in).collect(),
        Value::Array(items) => items.iter().flat_map(templates_in).collect(),
        _ => Vec::new(),
    }
}

/// The volumes that a StatefulSet adds to its template. Without them the pod is not valid.
fn claimed(spec: &Value) -> impl Iterator<Item = Volume> {
    let claims = spec["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten();
    let names = claims.filter_map(|claim| claim["metadata"]["name"].as_str());
    names.map(|name| Volume {
        name: name.to_owned(),
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
            claim_name: name.to_owned(),
            read_only: None,
        }),
        ..Volume::default()
    })
}
