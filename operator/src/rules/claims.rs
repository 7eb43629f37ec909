//! Pods that get GPUs through resource claims.
//!
//! Nothing in such a pod tells our GPUs from another vendor's devices. So the operator marks it, with the names of those
//! of its claims that are ours, and from then on it is judged like any GPU pod. No claim that has one of our GPUs is
//! reserved for a pod without that mark.

use std::collections::BTreeSet;

use json_patch::PatchOperation;
use k8s_openapi::api::core::v1::Pod;
use rocm_contract::{dra::DRIVER, node::NodeReport, text::clip};
use rocm_crds::{CLAIMS_ANNOTATION, claim::SlimClaim, pod::SlimPod};

use super::steer;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotReserved {
    #[error("a claim on {DRIVER} is reserved only for pods, since each is admitted by its image")]
    NoPod,
    #[error(
        "pod {0} does not name this claim in spec.resourceClaims; {DRIVER} is not served as an extended resource"
    )]
    NotNamed(String),
    #[error(
        "device {device} of node {node} is closed to new pods (kubectl rocm explain node/{node})"
    )]
    Closed { device: String, node: String },
}

/// Adds `names` to the pod's mark. It is empty if they are there already.
pub fn mark(pod: &SlimPod, names: &BTreeSet<String>) -> Vec<PatchOperation> {
    let mut all: BTreeSet<&str> = pod.gpu_claims().collect();
    let marked = all.len();
    all.extend(names.iter().map(String::as_str));
    if all.len() == marked {
        return Vec::new();
    }
    steer::annotate(pod, CLAIMS_ANNOTATION, &Vec::from_iter(all).join(","))
}

/// What the pod calls the claim of this name. It goes by the pod's status, as the kubelet does.
pub fn names_in(pod: &Pod, claim: &str) -> Result<BTreeSet<String>, NotReserved> {
    let direct = pod.spec.iter().flat_map(|spec| &spec.resource_claims);
    let direct = direct
        .flatten()
        .map(|one| (&one.name, &one.resource_claim_name));
    let generated = pod.status.iter();
    let generated = generated
        .flat_map(|status| &status.resource_claim_statuses)
        .flatten()
        .map(|one| (&one.name, &one.resource_claim_name));
    let names: BTreeSet<String> = direct
        .chain(generated)
        .filter(|(_, object)| object.as_deref() == Some(claim))
        .map(|(name, _)| name.clone())
        .collect();
    if names.is_empty() {
        let pod = pod.metadata.name.clone().unwrap_or_default();
        return Err(NotReserved::NotNamed(pod));
    }
    Ok(names)
}

/// A pod that joins a claim which is already prepared reaches its GPUs without the agent being asked.
pub fn check_open<'a>(
    claim: &SlimClaim,
    report_of: impl Fn(&str) -> Option<&'a NodeReport>,
) -> Result<(), NotReserved> {
    for device in claim.our_devices() {
        let claimable = report_of(&device.pool).and_then(|report| report.claimable.as_ref());
        if !claimable.is_some_and(|open| open.contains(&device.device)) {
            return Err(NotReserved::Closed {
                device: clip(&device.device, 63),
                node: clip(&device.pool, 253),
            });
        }
    }
    Ok(())
}

/// Whether `pod` is getting its first mark, long after its creation, and asks for GPUs in no other way. It can no
/// longer be steered, and needs not be: it is judged on its node whenever a claim is reserved for it.
pub fn is_marked_late(pod: &SlimPod, old: &SlimPod) -> bool {
    old.gpu_claims().next().is_none()
        && old.gpus_wanted().is_empty()
        && pod.gpu_claims().count() > 0
}
