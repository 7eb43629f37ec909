//! The resources of `rocmcontract.io/v1alpha1`. All are cluster-scoped.
//!
//! Beside them stand the rules for reading a Pod, which the operator and the CLI share.
#![forbid(unsafe_code)]

pub mod affinity;
pub mod claim;
mod contract;
mod definitions;
pub mod demand;
mod history;
mod image;
mod matrix;
pub mod pod;
pub mod pool;
mod review;
mod toolchain;

pub use self::{
    contract::*, definitions::definitions, history::*, image::*, matrix::*, pod::is_gpu_resource,
    review::*, toolchain::*,
};

/// On a `RocmContract`: each new value makes its agent test GPUs again. See [`rocm_contract::retest`].
pub const RETEST_ANNOTATION: &str = "rocmcontract.io/retest";
/// On a `RocmContract`: each new value accepts the node as it is, which clears its drift.
pub const ACKNOWLEDGE_ANNOTATION: &str = "rocmcontract.io/acknowledge";
/// On a pod, from the webhook: the toolchains for which it was steered, with commas between them.
pub const STEERED_ANNOTATION: &str = "rocmcontract.io/steered-for";
/// On a pod, from the operator: why it stays behind [`IMAGE_GATE`]. Like the last, it is for people and decides nothing.
pub const HELD_ANNOTATION: &str = "rocmcontract.io/held-because";
/// On a pod, from the webhook: those of its `spec.resourceClaims` that are for our GPUs, with commas between them.
pub const CLAIMS_ANNOTATION: &str = "rocmcontract.io/gpu-claims";
/// On a pod, as `"true"`: it may go to GPUs that its image seems to have no code for.
pub const ANY_TARGET_ANNOTATION: &str = "rocmcontract.io/any-target";
/// The scheduling gate behind which a pod waits until its images have been read and it has been admitted.
pub const IMAGE_GATE: &str = "rocmcontract.io/image";
/// On a namespace: `warn` or `enforce`, which sets the per-pod gate there.
pub const POLICY_LABEL: &str = "rocmcontract.io/policy";
/// The resource that a probe pod asks for.
pub const PROBE_RESOURCE: &str = "rocmcontract.io/probe";
/// The agent mounts the folder that it shares with a probe pod below this one, under the request's ID.
pub const PROBE_MOUNT: &str = "/rocm-contract/probes";
/// Where the agent mounts its copy of `rocm-probe` in a probe pod.
pub const PROBE_BINARY: &str = "/rocm-contract/rocm-probe";
