//! What some source knows of one device.

use rocm_contract::gfx;
use rocm_host::{Device, PciAddress};

use super::tool::Tool;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceFacts {
    pub tools: Vec<Tool>,
    /// The tool's own number for the device. It means nothing to another tool.
    pub index: Option<u32>,
    pub gfx: Option<String>,
    pub name: Option<String>,
    pub device_id: Option<u16>,
    pub revision: Option<u8>,
    pub sramecc: Option<bool>,
    pub compute_units: Option<u32>,
    pub wavefront_size: Option<u32>,
    pub vram_bytes: Option<u64>,
    /// On an APU, the firmware's carve-out, which is what the SMI tools call VRAM.
    pub dedicated_bytes: Option<u64>,
    pub gtt_bytes: Option<u64>,
    pub says_apu: Option<bool>,
    /// rocminfo prints none, so its four MI300As can share one location.
    pub pci_domain: Option<u32>,
    /// As in [`PciAddress`], with a partition's index in the function bits.
    pub pci_location: Option<u16>,
    pub partition: Option<u32>,
    pub partition_mode: Option<String>,
    pub render_minor: Option<u32>,
    pub numa_node: Option<u32>,
    pub kfd_node: Option<u32>,
    pub gpu_id: Option<u32>,
    pub unique_id: Option<u64>,
    pub vbios: Option<String>,
    pub has_too_many_bad_pages: Option<bool>,
}

/// Calls `$step(&mut left.fact, &right.fact)` for each optional fact.
macro_rules! each_fact {
    ($step:ident, $left:expr, $right:expr) => {
        each_fact!($step, $left, $right; index gfx name device_id revision sramecc compute_units wavefront_size
            vram_bytes dedicated_bytes gtt_bytes says_apu pci_domain pci_location partition partition_mode
            render_minor numa_node kfd_node gpu_id unique_id vbios has_too_many_bad_pages)
    };
    ($step:ident, $left:expr, $right:expr; $($fact:ident)*) => {
        $($step(&mut $left.$fact, $right.$fact.as_ref());)*
    };
}

impl DeviceFacts {
    pub fn pci_address(&self) -> Option<PciAddress> {
        Some(PciAddress {
            domain: self.pci_domain?,
            location: self.pci_location?,
        })
    }

    /// The chip's own target, where the device ID shows that `HSA_OVERRIDE_GFX_VERSION` replaced it.
    pub fn hardware_gfx(&self) -> Option<&'static str> {
        gfx::from_device_id(self.device_id?)
            .filter(|&own| self.gfx.as_ref().is_some_and(|gfx| gfx != own))
    }

    pub fn integrated(&self) -> Option<bool> {
        let gfx = self
            .device_id
            .and_then(gfx::from_device_id)
            .or(self.gfx.as_deref());
        let name = self
            .device_id
            .and_then(gfx::instinct)
            .map(|known| format!("instinct {}", known.model))
            .or(self.name.clone());
        let instinct = name
            .map(|name| name.to_lowercase())
            .filter(|name| name.contains("instinct"));
        match (self.says_apu, gfx) {
            (Some(true), _) => Some(true),
            (_, Some(gfx)) => Some(gfx::is_integrated(gfx, self.device_id)),
            (_, None) => instinct.map(|name| name.contains("mi300a")),
        }
    }

    pub(super) fn fill_gaps_from(&mut self, other: &Self) {
        fn fill<T: Clone>(own: &mut Option<T>, other: Option<&T>) {
            *own = own.take().or_else(|| other.cloned());
        }
        each_fact!(fill, self, other);
        self.tools.extend(&other.tools);
        self.tools.dedup();
    }

    /// Takes the facts of the whole GPU, which the SMI tools print for its first partition alone.
    pub(super) fn inherit_from(&mut self, first_partition: &Self) {
        let first = first_partition.clone();
        self.fill_gaps_from(&Self {
            gfx: first.gfx,
            name: first.name,
            device_id: first.device_id,
            revision: first.revision,
            sramecc: first.sramecc,
            partition_mode: first.partition_mode,
            numa_node: first.numa_node,
            vbios: first.vbios,
            ..Self::default()
        });
    }

    pub(super) fn keep_what_is_shared_with(&mut self, other: &Self) {
        fn keep<T: PartialEq>(own: &mut Option<T>, other: Option<&T>) {
            own.take_if(|own| Some(&*own) != other);
        }
        each_fact!(keep, self, other);
    }
}

impl From<&Device> for DeviceFacts {
    fn from(device: &Device) -> Self {
        let gpu = &device.gpu;
        Self {
            gfx: Some(device.gfx.clone()),
            name: gpu.name.clone(),
            device_id: Some(gpu.device_id),
            revision: gpu.revision,
            sramecc: device.sramecc,
            compute_units: Some(device.compute_units),
            wavefront_size: Some(device.wavefront_size),
            vram_bytes: device.vram_bytes,
            dedicated_bytes: gpu.dedicated_bytes,
            gtt_bytes: gpu.gtt_bytes,
            says_apu: Some(device.integrated),
            pci_domain: Some(gpu.pci_address.domain),
            pci_location: Some(
                gpu.pci_address.location | device.partition.map_or(0, |index| (index & 7) as u16),
            ),
            partition: device.partition,
            partition_mode: gpu.partition_mode.clone(),
            render_minor: Some(device.render_minor),
            numa_node: gpu.numa_node,
            kfd_node: Some(device.kfd_node),
            gpu_id: device.gpu_id,
            unique_id: device.unique_id,
            vbios: gpu.vbios.clone(),
            ..Self::default()
        }
    }
}
