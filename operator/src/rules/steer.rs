//! The patches that gate a pod, pin its images and keep it to its platforms.

use jiff::Timestamp;
use json_patch::{PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm, PreferredSchedulingTerm};
use kube::ResourceExt;
use rocm_contract::labels::{FINGERPRINT, PLATFORM};
use rocm_crds::{
    HELD_ANNOTATION, IMAGE_GATE, STEERED_ANNOTATION,
    affinity::{approved_after, one_of},
    pod::{Container, SlimPod},
};
use rocm_daemon::call::add;
use serde_json::json;

use super::{
    course::Course,
    terms::{self, Steering},
};

/// It is empty for a pod that is already on that course. Only a new pod can be given more terms.
pub fn patch(pod: &SlimPod, course: Course, is_new: bool, now: Timestamp) -> Vec<PatchOperation> {
    let will_wait = pod.node_name().is_none();
    let steering = Steering {
        listed: one_of(PLATFORM, course.platforms),
        later: will_wait.then(|| approved_after(course.later_label, now.as_second())),
    };
    let mut affinity = pod.node_affinity().cloned().unwrap_or_default();
    affinity.required_during_scheduling_ignored_during_execution = Some(NodeSelector {
        node_selector_terms: terms::steered(own_terms(pod), &steering, is_new),
    });
    if !course.hosts.is_empty() {
        let preferred = affinity
            .preferred_during_scheduling_ignored_during_execution
            .get_or_insert_default();
        let term = preference_for(course.hosts);
        if !preferred.contains(&term) {
            preferred.push(term);
        }
    }

    let mut patch = Vec::new();
    if pod.spec.affinity.is_none() {
        patch.push(add(&["spec", "affinity"], json!({})));
    }
    if pod.node_affinity() != Some(&affinity) {
        patch.push(add(&["spec", "affinity", "nodeAffinity"], json!(affinity)));
    }
    if !course.toolchains.is_empty() {
        patch.extend(annotate(pod, STEERED_ANNOTATION, &course.toolchains));
    }
    patch
}

fn own_terms(pod: &SlimPod) -> &[NodeSelectorTerm] {
    let required = pod.required_affinity();
    required.map_or(&[], |required| &required.node_selector_terms)
}

pub fn annotate(pod: &SlimPod, key: &str, value: &str) -> Vec<PatchOperation> {
    match &pod.metadata.annotations {
        None => vec![add(&["metadata", "annotations"], json!({key: value}))],
        Some(all) if all.get(key).is_some_and(|old| old == value) => Vec::new(),
        Some(_) => vec![add(&["metadata", "annotations", key], json!(value))],
    }
}

pub fn gate(pod: &SlimPod) -> Vec<PatchOperation> {
    let gate = json!({"name": IMAGE_GATE});
    let mut patch = match &pod.spec.scheduling_gates {
        None => vec![add(&["spec", "schedulingGates"], json!([gate]))],
        Some(_) if pod.image_gate().is_some() => Vec::new(),
        Some(_) => vec![add(&["spec", "schedulingGates", "-"], gate)],
    };
    let doubled = terms::doubled(own_terms(pod));
    if doubled != own_terms(pod) {
        let terms = [
            "spec",
            "affinity",
            "nodeAffinity",
            "requiredDuringSchedulingIgnoredDuringExecution",
            "nodeSelectorTerms",
        ];
        patch.push(add(&terms, json!(doubled)));
    }
    patch
}

/// Others' gates stay.
pub fn ungate(pod: &SlimPod) -> Vec<PatchOperation> {
    let remove = |path: [&str; 3]| {
        let path = PointerBuf::from_tokens(path);
        PatchOperation::Remove(RemoveOperation { path })
    };
    let mut patch = Vec::new();
    if let Some(at) = pod.image_gate() {
        patch.push(remove(["spec", "schedulingGates", &at.to_string()]));
    }
    if pod.annotations().contains_key(HELD_ANNOTATION) {
        patch.push(remove(["metadata", "annotations", HELD_ANNOTATION]));
    }
    patch
}

pub fn set_image(pod: &SlimPod, container: &Container, image: &str) -> Option<PatchOperation> {
    let (list, at) = pod.place_of(container)?;
    Some(add(&["spec", list, &at.to_string(), "image"], json!(image)))
}

/// `container` as it is in `old`, if it has the same image there, or that image with a digest added.
pub fn with_same_image<'a>(old: &'a SlimPod, container: &Container) -> Option<&'a Container> {
    old.gpu_containers().find(|before| {
        let added = before.image.strip_prefix(&container.image);
        before.name == container.name
            && added.is_some_and(|added| added.is_empty() || added.starts_with('@'))
    })
}

/// Applying a pod's manifest again would take the digests off its images, and so restart its containers.
pub fn keep_digests(pod: &SlimPod, old: &SlimPod) -> Vec<PatchOperation> {
    let keep = |container: &Container| {
        let before = with_same_image(old, container)?;
        set_image(pod, container, &before.image).filter(|_| before.image != container.image)
    };
    pod.gpu_containers().filter_map(keep).collect()
}

fn preference_for(fingerprints: Vec<String>) -> PreferredSchedulingTerm {
    PreferredSchedulingTerm {
        weight: 100,
        preference: NodeSelectorTerm {
            match_expressions: Some(vec![one_of(FINGERPRINT, fingerprints)]),
            match_fields: None,
        },
    }
}
