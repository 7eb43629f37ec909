//! What a scan finds.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use rocm_contract::{
    identity::Platform,
    node::{self, Model, Problem},
};

use crate::PciAddress;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    pub driver: Driver,
    /// Every device that can compute, in the order of KFD's nodes.
    pub devices: Vec<Device>,
    pub problems: Vec<Problem>,
    /// A read failed, or the topology kept changing. Facts may be missing that a later scan will have.
    pub incomplete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Driver {
    pub loaded: bool,
    /// The module's version, or the kernel release for the in-tree driver.
    pub version: Option<String>,
    pub in_tree: bool,
    pub src_version: Option<String>,
    pub kernel_release: Option<String>,
}

/// A physical GPU or virtual function: what its partitions share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    pub pci_address: PciAddress,
    pub device_id: u16,
    pub revision: Option<u8>,
    pub name: Option<String>,
    /// The file that gave the name. Absent for a name that this crate knows itself.
    pub name_source: Option<PathBuf>,
    pub virtual_function: bool,
    pub numa_node: Option<u32>,
    /// The compute and memory partition mode, such as `cpx_nps4`.
    pub partition_mode: Option<String>,
    pub compute_partitioning_supported: bool,
    pub memory_partitioning_supported: bool,
    pub vbios: Option<String>,
    /// Versions by the kernel's name for the block, such as `mec`, `smc` or `sdma`.
    pub firmware: BTreeMap<String, u64>,
    /// The whole GPU's own memory. On an APU, the firmware's carve-out.
    pub dedicated_bytes: Option<u64>,
    /// The system memory that the GPU may map.
    pub gtt_bytes: Option<u64>,
    /// The PCI device's folder, relative to the root.
    pub folder: Option<PathBuf>,
}

/// What a pod can be given: a whole GPU, or one partition of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// The ID that the kubelet checkpoints: the PCI address or, after a GPU's first partition, `amdgpu_xcp_N`.
    pub id: String,
    pub gpu: Arc<Gpu>,
    /// The index within the GPU, if that is split.
    pub partition: Option<u32>,
    pub gfx: String,
    pub sramecc: Option<bool>,
    pub compute_units: u32,
    pub simd_count: u32,
    pub wavefront_size: u32,
    /// The memory that a program can allocate. On an APU it is one of the GPU's two pools, never their sum.
    pub vram_bytes: Option<u64>,
    pub integrated: bool,
    /// False for an integrated GPU beside a discrete one.
    pub eligible: bool,
    /// The N of `/dev/dri/cardN`.
    pub card: Option<u32>,
    pub render_minor: u32,
    pub kfd_node: u32,
    /// The number by which KFD's process list names the device.
    pub gpu_id: Option<u32>,
    pub unique_id: Option<u64>,
    pub hive_id: Option<u64>,
}

impl Device {
    /// The driver version is empty if it is unknown, which the scan reports as a problem.
    pub fn platform(&self, driver: &Driver) -> Platform {
        Platform {
            gfx: self.gfx.clone(),
            sramecc: self.sramecc,
            device_id: format!("{:#06x}", self.gpu.device_id),
            revision: self.gpu.revision.map(|revision| format!("{revision:#04x}")),
            compute_units: self.compute_units,
            partition_mode: self.gpu.partition_mode.clone(),
            driver_version: driver.version.clone().unwrap_or_default(),
        }
    }

    pub fn model(&self, driver: &Driver) -> Model {
        Model {
            platform: self.platform(driver),
            product: self.gpu.name.clone(),
            vram_bytes: self.vram_bytes,
            wavefront_size: self.wavefront_size,
            simd_count: self.simd_count,
            integrated: self.integrated,
            eligible: self.eligible,
            vbios: self.gpu.vbios.clone(),
            firmware: self.gpu.firmware.clone(),
            compute_partitioning: self.gpu.compute_partitioning_supported,
            memory_partitioning: self.gpu.memory_partitioning_supported,
        }
    }
}

impl Driver {
    /// The driver as a contract states it. Absent when none is loaded, or its version is unknown.
    pub fn for_contract(&self) -> Option<node::Driver> {
        let version = self.version.clone()?;
        Some(node::Driver {
            version,
            in_tree: self.in_tree,
            source_version: self.src_version.clone(),
        })
    }
}
