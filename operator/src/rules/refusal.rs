//! Why a GPU pod is refused.

use rocm_contract::labels::TOOLCHAIN;
use rocm_crds::{IMAGE_GATE, demand::Unknown};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the label {TOOLCHAIN} names {0:?}, but there is no such RocmToolchain (see kubectl get rocmtoolchains)"
    )]
    NoSuchToolchain(String),
    #[error(transparent)]
    Unknown(Unknown),
    #[error(
        "image {0} has not been read yet, and only a new pod with no nodeName can wait for that; \
         try again once it has (kubectl get rocmimages)"
    )]
    NotRead(String),
    #[error(
        "the image of toolchain {0} has not been read yet, and may hold this pod's ROCm (kubectl get rocmimages)"
    )]
    ToolchainNotRead(String),
    #[error(
        "{0} changes what a GPU computes with, so it must be reviewed; give it as a value, not with valueFrom"
    )]
    IndirectOverride(String),
    #[error("{0}, and the pod accepts no node with such a GPU")]
    NoCode(String),
    #[error("{code}, so it cannot run on node {node}")]
    NoCodeForNode { code: String, node: String },
    #[error("toolchain {toolchains} is approved on no platform yet: {missing}")]
    ApprovedNowhere { toolchains: String, missing: String },
    #[error(
        "toolchain {toolchains} is approved on no platform that the pod's node selector, affinity and GPU code allow: {missing}"
    )]
    ApprovedElsewhere { toolchains: String, missing: String },
    #[error("toolchain {toolchains} is not approved on the GPUs of node {node}: {missing}")]
    NotOnNode {
        toolchains: String,
        node: String,
        missing: String,
    },
    #[error(
        "this pod may go to platforms where its toolchain is not approved or its image cannot run; create a new pod"
    )]
    ChangedWhilePending,
    #[error(
        "this pod has not been steered by its image, since another webhook added its GPU or image after rocm-contract \
         had checked it; put them in the pod's own manifest"
    )]
    ChangedByAnotherWebhook,
    #[error(
        "the operator removes the gate {IMAGE_GATE} as it admits the pod (kubectl rocm explain pod/NAME)"
    )]
    GateRemoved,
    #[error(
        "another driver hands out the GPUs of node {0}, tested or not; remove it (kubectl rocm explain node/{0})"
    )]
    OtherDriver(String),
    #[error(
        "image {image} names no registry, and CRI-O on node {node} may take it from any; write its full name"
    )]
    ShortName { image: String, node: String },
}

impl Refusal {
    /// Whether it ends by itself, when an image has been read.
    pub fn awaits_reading(&self) -> bool {
        matches!(self, Self::NotRead(_) | Self::ToolchainNotRead(_))
    }
}
