//! What is worth remembering of a pod.

use std::sync::Arc;

use kube::ResourceExt;
use rocm_contract::{
    amd_labels::is_labellers,
    labels::{PLATFORM, is_ours},
};
use rocm_crds::{
    STEERED_ANNOTATION,
    affinity::Requirements,
    pod::{GpuContainer, SlimPod},
};

/// Anyone may write the annotation that names them.
const MAX_TOOLCHAINS: usize = 16;

/// A pod that holds or awaits a GPU, or that requires a platform.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub uid: Option<String>,
    pub gpus: usize,
    /// They may be for our GPUs even so: a pod that is older than the webhook for claims has no mark.
    pub has_claims: bool,
    /// The toolchains for which the webhook steered it.
    pub toolchains: Vec<String>,
    pub requirements: Requirements,
    pub containers: Vec<Arc<GpuContainer>>,
}

impl Workload {
    pub fn uses_gpu(&self) -> bool {
        self.gpus > 0
    }

    pub fn of(pod: &SlimPod) -> Option<Self> {
        let gpus = pod
            .gpus_wanted()
            .into_values()
            .fold(0, usize::saturating_add);
        let requirements = pod.requirements();
        let has_claims = pod.has_claims();
        let is_gpu_label = |key: &str| is_ours(key) || is_labellers(key);
        let may_claim_gpus = has_claims && requirements.mentions_any(is_gpu_label);
        if gpus == 0 && !may_claim_gpus && !requirements.mentions(PLATFORM) {
            return None;
        }
        let steered_for = pod.annotations().get(STEERED_ANNOTATION);
        let toolchains = steered_for.into_iter().flat_map(|names| names.split(','));
        let containers = pod.gpu_containers().map(|one| pod.describe(one));
        Some(Self {
            uid: pod.uid(),
            gpus,
            has_claims,
            toolchains: toolchains.take(MAX_TOOLCHAINS).map(str::to_owned).collect(),
            requirements,
            containers: containers.map(Arc::new).collect(),
        })
    }
}
