//! The report's devices, and the choice of the primary one.

use std::cmp::Reverse;

use rocm_contract::{
    identity::Platform,
    node::{Model, eligible_by_default},
};
use rocm_host::{LinkKind, PciAddress};

use super::schema::{Device, ErrorCounts, UnifiedMemory};
use crate::{node::NodeFacts, tools::DeviceFacts};

pub fn from_tools(facts: &DeviceFacts) -> Device {
    let integrated = facts.integrated();
    // The SMI tools put a partition's index in the function bits.
    let whole = |address: PciAddress| match facts.partition {
        Some(_) => PciAddress {
            location: address.location & !7,
            ..address
        },
        None => address,
    };
    let pci_address = facts
        .pci_address()
        .map(|address| whole(address).to_string());
    let location = facts.pci_location.map(|location| {
        PciAddress {
            domain: 0,
            location,
        }
        .to_string()
    });
    Device {
        id: pci_address.clone().filter(|_| facts.partition.is_none()),
        gfx: facts.gfx.clone(),
        hardware_gfx: facts.hardware_gfx(),
        name: facts.name.clone(),
        compute_units: facts.compute_units,
        vram_bytes: facts.vram_bytes,
        unified_memory: (integrated == Some(true)).then_some(UnifiedMemory {
            carve_out_bytes: facts.dedicated_bytes,
            gtt_bytes: facts.gtt_bytes,
        }),
        wavefront_size: facts.wavefront_size,
        pci_location: location
            .filter(|_| pci_address.is_none())
            .map(|text| text["0000:".len()..].to_owned()),
        pci_address,
        render_minor: facts.render_minor,
        integrated,
        device_id: facts.device_id.map(|id| format!("{id:#06x}")),
        revision: facts.revision.map(|revision| format!("{revision:#04x}")),
        sramecc: facts.sramecc,
        partition_mode: facts.partition_mode.clone(),
        partition: facts.partition,
        numa_node: facts.numa_node,
        kfd_node: facts.kfd_node,
        gpu_id: facts.gpu_id,
        unique_id: facts.unique_id.map(|id| format!("{id:016x}")),
        vbios: facts.vbios.clone(),
        sources: facts.tools.iter().map(ToString::to_string).collect(),
        ..Device::default()
    }
}

pub fn from_sysfs(facts: &NodeFacts) -> Vec<Device> {
    let mut devices: Vec<Device> = facts
        .node
        .devices
        .iter()
        .map(|device| scanned(device, facts))
        .collect();
    for link in &facts.links {
        let kind = match link.kind {
            LinkKind::Xgmi => "xgmi",
            LinkKind::Pcie => "pcie",
            LinkKind::Other => "other",
        };
        devices[link.from]
            .links
            .entry(kind)
            .or_default()
            .push(facts.node.devices[link.to].id.clone());
    }
    devices
}

fn scanned(device: &rocm_host::Device, facts: &NodeFacts) -> Device {
    let gpu = &device.gpu;
    let health = facts.health.get(&gpu.pci_address);
    let sensors = health.map(|health| health.sensors).unwrap_or_default();
    let ras = health
        .and_then(|health| health.ras.as_ref().ok())
        .into_iter()
        .flatten()
        .map(|(block, counts)| {
            let rocm_host::ErrorCounts {
                uncorrectable,
                correctable,
                deferred,
            } = *counts;
            (
                block.clone(),
                ErrorCounts {
                    uncorrectable,
                    correctable,
                    deferred,
                },
            )
        });
    let name_source = gpu
        .name_source
        .as_ref()
        .map_or("the built-in table".into(), |file| file.to_string_lossy());
    let sources = [
        Some(format!("KFD node {}", device.kfd_node)),
        gpu.folder
            .as_ref()
            .map(|folder| format!("/{}", folder.display())),
        gpu.name
            .as_ref()
            .map(|_| format!("name from {name_source}")),
    ];
    Device {
        id: Some(device.id.clone()),
        hardware_gfx: None,
        pci_address: Some(gpu.pci_address.to_string()),
        virtual_function: gpu.virtual_function.then_some(true),
        card: device.card,
        hive_id: device.hive_id.map(|id| id.to_string()),
        firmware: gpu.firmware.clone(),
        ras: ras.collect(),
        vitals: health
            .map(|health| health.vitals.clone())
            .unwrap_or_default(),
        asleep: health.and_then(|health| health.is_asleep.then_some(true)),
        power_watts: sensors.power_watts(),
        power_cap_watts: sensors.power_cap_watts(),
        temperature_celsius: sensors.temperature_celsius(),
        sources: sources.into_iter().flatten().collect(),
        ..from_tools(&device.into())
    }
}

/// Marks the eligible devices and the primary one: discrete first, then most VRAM, most compute units, lowest index.
pub fn rank(devices: &mut [Device]) {
    let eligible = eligible_by_default(devices, Device::is_integrated);
    for (device, eligible) in devices.iter_mut().zip(eligible) {
        device.eligible = eligible;
    }
    let order = |device: &&mut Device| {
        (
            device.is_integrated(),
            Reverse((device.vram_bytes, device.compute_units)),
        )
    };
    if let Some(primary) = devices.iter_mut().min_by_key(order) {
        primary.selected = true;
    }
}

impl Device {
    fn is_integrated(&self) -> bool {
        self.integrated == Some(true)
    }

    /// Whether enough is known to name the device's platform.
    pub fn is_identified(&self) -> bool {
        self.gfx.is_some() && self.device_id.is_some() && self.compute_units.is_some()
    }

    /// What is unknown is empty or zero.
    pub fn model(&self, driver_version: Option<&str>) -> Model {
        Model {
            platform: Platform {
                gfx: self
                    .hardware_gfx
                    .or(self.gfx.as_deref())
                    .unwrap_or_default()
                    .to_owned(),
                sramecc: self.sramecc,
                device_id: self.device_id.clone().unwrap_or_default(),
                revision: self.revision.clone(),
                compute_units: self.compute_units.unwrap_or_default(),
                partition_mode: self.partition_mode.clone(),
                driver_version: driver_version.unwrap_or_default().to_owned(),
            },
            product: self.name.clone(),
            vram_bytes: self.vram_bytes,
            wavefront_size: self.wavefront_size.unwrap_or_default(),
            integrated: self.is_integrated(),
            eligible: self.eligible,
            ..Model::default()
        }
    }
}
