//! What the DRA driver shows of the node: devices to the scheduler and the kubelet, and claims to the runtime.

use std::collections::{BTreeMap, BTreeSet};

use crate::{claims::ClaimedDevice, gpu::Gpu};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    /// The GPUs that are open. A closed one is left out and not tainted, since any claim may tolerate a taint.
    /// Absent while the node is to have no slice.
    pub offers: Option<Vec<Offer>>,
    /// By device name: what is wrong with it, if anything. A lack of approval is not ill health.
    pub health: BTreeMap<String, Option<String>>,
    /// By claim UID: its devices, or none while no container may start on them.
    pub claims: BTreeMap<String, Vec<(ClaimedDevice, Gpu)>>,
    /// Whether those are known to be all.
    pub has_every_claim: bool,
    /// Whether the kubelet is to find this driver.
    pub is_served: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    pub gpu: Gpu,
    pub attachment: Attachment,
    /// The HIP version of the node's main toolchain, if that was tested on this GPU, and the features that it proved.
    pub hip_version: Option<String>,
    pub features: BTreeSet<String>,
}

/// How a physical GPU is connected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    /// Such as `pci0000:00`.
    pub pcie_root: Option<String>,
    pub xgmi_hive: Option<u64>,
}

/// Another driver that hands out this node's GPUs, by its socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OtherDriver {
    Dra(String),
    DevicePlugin(String),
}

impl std::fmt::Display for OtherDriver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dra(socket) => write!(f, "a DRA driver at plugins_registry/{socket}"),
            Self::DevicePlugin(socket) => write!(f, "a device plugin at device-plugins/{socket}"),
        }
    }
}
