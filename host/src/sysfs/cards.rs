//! AMD GPUs as PCI and DRM show them, whether or not they can compute.

use std::collections::{BTreeMap, BTreeSet};

use super::{Layout, Problems, value_of};
use crate::{
    Gpu, PciAddress,
    files::NodePath,
    pci::{AMD_VENDOR, hex},
};

pub(super) struct Card {
    pub gpu: Gpu,
    pub driver: Option<String>,
    pub number: Option<u32>,
    pub render_minor: Option<u32>,
}

/// The platform device that holds the DRM nodes of a GPU's second or later partition.
pub(super) struct PartitionSlot {
    pub name: String,
    pub card: Option<u32>,
}

pub(super) fn read(layout: &Layout, problems: &mut Problems) -> BTreeMap<PciAddress, Card> {
    let mut cards = BTreeMap::new();
    for folder in layout.bound_devices() {
        if let Ok(address) = folder.name().parse() {
            cards.insert(
                address,
                Card {
                    driver: Some("amdgpu".to_owned()),
                    ..card(address, &folder, problems)
                },
            );
        }
    }
    for folder in layout.sys.join("bus/pci/devices").entries("") {
        if let Ok(address) = folder.name().parse()
            && !cards.contains_key(&address)
            && is_amd_gpu(&folder)
        {
            cards.insert(address, card(address, &folder, problems));
        }
    }
    let numbered: BTreeSet<u32> = cards.values().filter_map(|card| card.number).collect();
    for (number, entry) in layout.sys.join("class/drm").numbered("card") {
        let folder = entry.join("device");
        if !numbered.contains(&number)
            && is_amd_gpu(&folder)
            && let Some(address) = address_of(&folder)
        {
            cards
                .entry(address)
                .or_insert_with(|| card(address, &folder, problems))
                .number
                .get_or_insert(number);
        }
    }
    cards
}

/// Partition slots by render minor. Kernels spell them `amdgpu_xcp_N` or `amdgpu_xcp.N`.
pub(super) fn partition_slots(layout: &Layout) -> BTreeMap<u32, PartitionSlot> {
    let slot = |folder: NodePath| {
        let (card, render_minor) = drm_numbers(&folder);
        Some((
            render_minor?,
            PartitionSlot {
                name: folder.name().to_owned(),
                card,
            },
        ))
    };
    layout
        .sys
        .join("devices/platform")
        .entries("amdgpu_xcp")
        .into_iter()
        .filter_map(slot)
        .collect()
}

fn drm_numbers(device: &NodePath) -> (Option<u32>, Option<u32>) {
    let entries = device.join("drm").entries("");
    let number = |prefix| {
        entries
            .iter()
            .find_map(|entry| entry.name().strip_prefix(prefix)?.parse().ok())
    };
    (number("card"), number("renderD"))
}

fn is_amd_gpu(folder: &NodePath) -> bool {
    const DISPLAY: u32 = 0x03;
    const ACCELERATOR: u32 = 0x12;
    let number = |file| folder.join(file).text().and_then(|text| hex::<u32>(&text));
    // A card's audio and USB functions have the same vendor.
    number("vendor") == Some(AMD_VENDOR.into())
        && number("class").is_none_or(|class| matches!(class >> 16, DISPLAY | ACCELERATOR))
}

fn uevent(folder: &NodePath, key: &str) -> Option<String> {
    value_of(&folder.join("uevent").text()?, key).map(str::to_owned)
}

fn address_of(folder: &NodePath) -> Option<PciAddress> {
    uevent(folder, "PCI_SLOT_NAME")
        .or_else(|| folder.link_name())?
        .parse()
        .ok()
}

fn card(pci_address: PciAddress, folder: &NodePath, problems: &mut Problems) -> Card {
    let device_id = folder
        .join("device")
        .text()
        .or_else(|| Some(uevent(folder, "PCI_ID")?.split_once(':')?.1.into()));
    let device_id = device_id.and_then(|id| hex(&id)).unwrap_or_default();
    let name_file = folder.join("product_name");
    let name = name_file.text();
    let gpu = Gpu {
        pci_address,
        device_id,
        revision: problems
            .identity_text(&folder.join("revision"))
            .and_then(|revision| hex(&revision)),
        name_source: name.is_some().then(|| name_file.on_node()),
        name,
        virtual_function: folder.join("physfn").exists(),
        // A machine without NUMA says -1.
        numa_node: folder.join("numa_node").number(),
        partition_mode: partition_mode(folder, problems),
        compute_partitioning_supported: folder.join("available_compute_partition").exists(),
        memory_partitioning_supported: folder.join("available_memory_partition").exists(),
        vbios: folder.join("vbios_version").text(),
        firmware: firmware(folder),
        dedicated_bytes: folder.join("mem_info_vram_total").number(),
        gtt_bytes: folder.join("mem_info_gtt_total").number(),
        folder: Some(folder.path.clone()),
    };
    let (number, render_minor) = drm_numbers(folder);
    let driver = folder
        .join("driver")
        .link_name()
        .or_else(|| uevent(folder, "DRIVER"));
    Card {
        gpu,
        driver,
        number,
        render_minor,
    }
}

pub(super) fn partition_mode(folder: &NodePath, problems: &mut Problems) -> Option<String> {
    let compute = problems.identity_text(&folder.join("current_compute_partition"))?;
    let memory = problems.identity_text(&folder.join("current_memory_partition"))?;
    Some(format!("{compute}_{memory}").to_lowercase())
}

pub(super) fn firmware(folder: &NodePath) -> BTreeMap<String, u64> {
    let version = |file: NodePath| {
        Some((
            file.name().strip_suffix("_fw_version")?.to_owned(),
            hex(&file.text()?)?,
        ))
    };
    folder
        .join("fw_version")
        .entries("")
        .into_iter()
        .filter_map(version)
        .collect()
}
