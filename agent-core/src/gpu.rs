//! Devices, and the physical GPUs behind them.

use rocm_contract::node::Model;
use serde::{Deserialize, Serialize};

/// A whole GPU, or one partition of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gpu {
    /// The name that the kubelet knows. A partition's follows probe order, so nothing is remembered by it.
    pub id: String,
    pub model: Model,
    /// The physical GPU's PCI address, which its partitions share.
    pub address: String,
    pub partition: u32,
    /// The physical GPU's own number, so that a card which replaces another in its slot inherits nothing.
    #[serde(rename = "chip")]
    pub unique_id: Option<u64>,
    pub card: Option<u32>,
    pub render_minor: u32,
    pub kfd_id: Option<u32>,
    pub numa_node: Option<u32>,
    pub lost: bool,
}

/// A physical GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chip {
    pub address: String,
    pub unique_id: Option<u64>,
}

impl Gpu {
    pub(crate) fn chip(&self) -> Chip {
        Chip {
            address: self.address.clone(),
            unique_id: self.unique_id,
        }
    }

    /// Whether both are the same partition of the same card in the same slot, whatever their names.
    pub(crate) fn is_same_device(&self, other: &Self) -> bool {
        (&self.address, self.partition, self.unique_id)
            == (&other.address, other.partition, other.unique_id)
    }
}

impl Chip {
    /// From the form in which resources give a unique ID.
    pub fn from_published(address: &str, unique_id: Option<&str>) -> Self {
        Self {
            address: address.to_owned(),
            unique_id: unique_id.and_then(|hex| u64::from_str_radix(hex, 16).ok()),
        }
    }

    pub fn published_id(&self) -> Option<String> {
        self.unique_id.map(|id| format!("{id:016x}"))
    }

    /// By unique ID or, where either lacks one, by address.
    fn is(&self, address: &str, unique_id: Option<u64>) -> bool {
        match (self.unique_id, unique_id) {
            (Some(own), Some(other)) => own == other,
            _ => self.address == address,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.is(&other.address, other.unique_id)
    }

    pub fn has(&self, gpu: &Gpu) -> bool {
        self.is(&gpu.address, gpu.unique_id)
    }
}
