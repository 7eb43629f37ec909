//! The GPU nodes of KFD's topology.

use std::io::ErrorKind;

use rocm_contract::gfx;

use super::{Layout, Problems, number_of};
use crate::{Device, PciAddress, files::NodePath, pci::AMD_VENDOR};

const CAPABILITY_SRAMECC: u64 = 0x0400_0000;

pub(super) struct GpuNode {
    /// Has the partition's index ORed into its function bits.
    pub address: PciAddress,
    pub device_id: u16,
    pub firmware: Vec<(&'static str, u32)>,
    /// As much of the device as KFD knows.
    pub device: Device,
}

#[derive(Default)]
pub(super) struct Topology {
    pub gpus: Vec<GpuNode>,
    /// GPUs that are there but unusable, and reported as such.
    pub rejected: Vec<PciAddress>,
    /// Some node could not be read, so a card that seems to have none may have one.
    pub has_unread_nodes: bool,
}

pub(super) fn read(layout: &Layout, problems: &mut Problems) -> Topology {
    let mut topology = Topology::default();
    let mut denied = Vec::new();
    for (number, folder) in layout.nodes() {
        let file = folder.join("properties");
        match file.files.read(&file.path) {
            Ok(properties) => topology.add(number, &folder, &properties, problems),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                denied.push(number.to_string());
            }
            Err(error) => {
                topology.has_unread_nodes = true;
                problems.unreadable(&file, &error);
            }
        }
    }
    if !denied.is_empty() {
        topology.has_unread_nodes = true;
        problems.incomplete = true;
        problems.report(
            "PermissionDenied",
            format!(
                "not permitted to read KFD node {}: the kernel shows a GPU only to a process that may open its \
                 /dev/dri/renderD device, so run privileged or pass the devices in",
                denied.join(", ")
            ),
        );
    }
    topology
}

impl Topology {
    fn add(&mut self, number: u32, folder: &NodePath, properties: &str, problems: &mut Problems) {
        let other_vendor =
            number_of(properties, "vendor_id").is_some_and(|id: u16| id != AMD_VENDOR && id != 0);
        if number_of(properties, "simd_count") == Some(0_u32) || other_vendor {
            return;
        }
        match gpu_node(number, folder, properties) {
            Ok(node) => self.gpus.push(node),
            Err((reason, lack)) => {
                let address = address(properties);
                let at = address
                    .map(|address| format!(" at {address}"))
                    .unwrap_or_default();
                self.rejected.extend(address);
                problems.report_card(
                    address,
                    reason,
                    format!("KFD node {number}{at} has no {lack}"),
                );
            }
        }
    }
}

fn address(properties: &str) -> Option<PciAddress> {
    let domain = number_of(properties, "domain").unwrap_or(0);
    Some(PciAddress {
        domain,
        location: number_of(properties, "location_id")?,
    })
}

/// Fails with a problem's reason, and what the node lacks.
fn gpu_node(
    number: u32,
    folder: &NodePath,
    properties: &str,
) -> Result<GpuNode, (&'static str, &'static str)> {
    let positive = |key: &str| number_of::<u32>(properties, key).filter(|&value| value > 0);
    let identifier = |key: &str| number_of::<u64>(properties, key).filter(|&value| value > 0);
    let required = |key: &'static str| positive(key).ok_or(("MalformedTopology", key));

    let simd_count = required("simd_count")?;
    let address = address(properties).ok_or(("MalformedTopology", "location_id"))?;
    let device_id = number_of(properties, "device_id").ok_or(("MalformedTopology", "device_id"))?;
    let gfx = gfx::of_device(positive("gfx_target_version"), device_id).ok_or((
        "UnknownTarget",
        "gfx_target_version, and its PCI ID is unknown: the kernel is too old for it",
    ))?;
    let sramecc =
        number_of::<u64>(properties, "capability").map(|bits| bits & CAPABILITY_SRAMECC != 0);
    let firmware = [("mec", "fw_version"), ("sdma", "sdma_fw_version")];
    let device = Device {
        sramecc: sramecc.filter(|&on| on || gfx::facts(&gfx).has_sramecc),
        // Old kernels give an APU one node, with both cores and SIMDs.
        integrated: gfx::is_integrated(&gfx, Some(device_id))
            || positive("cpu_cores_count").is_some(),
        gfx,
        compute_units: simd_count / required("simd_per_cu")?,
        simd_count,
        wavefront_size: required("wave_front_size")?,
        vram_bytes: vram_bytes(folder),
        render_minor: positive("drm_render_minor").ok_or(("NoRenderNode", "render node"))?,
        kfd_node: number,
        gpu_id: folder.join("gpu_id").number().filter(|&id| id > 0),
        unique_id: identifier("unique_id"),
        hive_id: identifier("hive_id"),
        ..Device::default()
    };
    let firmware = firmware
        .into_iter()
        .filter_map(|(block, key)| Some((block, positive(key)?)))
        .collect();
    Ok(GpuNode {
        address,
        device_id,
        firmware,
        device,
    })
}

fn vram_bytes(node: &NodePath) -> Option<u64> {
    let banks = node
        .join("mem_banks")
        .entries("")
        .into_iter()
        .filter_map(|bank| bank.join("properties").text());
    // Heap types 1 and 2 are the VRAM that the CPU can and cannot see.
    banks
        .filter(|bank| matches!(number_of(bank, "heap_type"), Some(1_u32 | 2)))
        .filter_map(|bank| number_of::<u64>(&bank, "size_in_bytes"))
        .reduce(u64::saturating_add)
        .filter(|&bytes| bytes > 0)
}
