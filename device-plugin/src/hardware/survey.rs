//! One look at the node's files. Any of these reads can hang.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
};

use rocm_agent_core::{Gpu, RasReading, Scan, pool::Attachment};
use rocm_contract::{identity::Toolchain, node::Problem};
use rocm_daemon::describe;
use rocm_host::{ChangeToken, Device, Inventory, installs};

use crate::options::Options;

/// How much is read. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The driver, the topology and the partition modes.
    Glance,
    /// Firmware, the node's ROCm, and which device files there are and who owns them.
    Details,
    /// Names, memory sizes and the rest, which change only with the driver.
    Everything,
}

#[derive(Clone)]
pub struct Survey {
    topology_token: ChangeToken,
    device_token: ChangeToken,
    pub node: Arc<Inventory>,
    details: Details,
}

#[derive(Clone, PartialEq)]
struct Details {
    toolchain: Result<Option<Toolchain>, String>,
    compiler_build: Option<String>,
    /// By PCI address.
    serial_numbers: BTreeMap<String, String>,
    attachments: BTreeMap<String, Attachment>,
    kfd_group: Option<u32>,
    groups: BTreeSet<u32>,
    has_exporter: bool,
}

impl Survey {
    /// The whole node is scanned only when something shows that it has changed since the `last` survey.
    pub fn take(options: &Options, last: Option<&Self>, depth: Depth) -> Self {
        let root = options.host_root.as_path();
        let topology_token = rocm_host::topology_token(root);
        let last =
            last.filter(|last| last.topology_token == topology_token && !last.node.incomplete);
        if let Some(last) = last.filter(|_| depth == Depth::Glance) {
            let mut same = last.clone();
            same.details.has_exporter = options.on_host(&options.exporter_socket).exists();
            return same;
        }
        let device_token = rocm_host::device_token(root);
        let is_up_to_date = |last: &&Self| {
            depth < Depth::Everything
                && last.device_token == device_token
                && !is_behind(root, &last.node)
        };
        let node = match last.filter(is_up_to_date) {
            Some(last) => last.node.clone(),
            None => Arc::new(rocm_host::scan(root)),
        };
        Self {
            topology_token,
            device_token,
            details: Details::read(options, &node),
            node,
        }
    }

    pub fn has_exporter(&self) -> bool {
        self.details.has_exporter
    }

    pub fn tells_the_same_as(&self, other: &Self) -> bool {
        self.node == other.node && self.details == other.details
    }

    pub fn gpus(&self) -> Vec<Gpu> {
        let devices = self.node.devices.iter();
        devices.map(|device| gpu(device, &self.node)).collect()
    }

    pub fn scan(&self, ras: BTreeMap<String, RasReading>) -> Scan {
        let (node, details) = (&self.node, &self.details);
        let mut problems = node.problems.clone();
        match &details.toolchain {
            Ok(None) if !node.devices.is_empty() => {
                let message =
                    "the node has no ROCm of its own, so only toolchain images can be probed";
                problems.push(Problem::new("NoRocm", message));
            }
            Ok(_) => {}
            Err(error) => problems.push(Problem::new("NoRocm", error)),
        }
        let groups = details.groups.iter().copied();
        Scan {
            gpus: self.gpus(),
            ras,
            serial_numbers: details.serial_numbers.clone(),
            attachments: details.attachments.clone(),
            driver: node.driver.for_contract(),
            driver_is_loaded: node.driver.loaded,
            is_complete: !node.incomplete,
            host_toolchain: details.toolchain.clone().ok().flatten(),
            host_compiler_build: details.compiler_build.clone(),
            problems,
            device_group_id: details.kfd_group,
            render_group_ids: groups.filter(|id| Some(*id) != details.kfd_group).collect(),
        }
    }
}

impl Details {
    fn read(options: &Options, node: &Inventory) -> Self {
        let root = options.host_root.as_path();
        let install = installs::find(root, &installs::named_paths(options.rocm_path.as_deref()));
        let compiler_build = install
            .iter()
            .flatten()
            .find_map(|found| found.compiler_build.clone());
        let toolchain = install.map(|found| found?.toolchain(&installs::overrides_in_env()));
        let kfd = options.on_host("/dev/kfd").metadata();
        let serial_number = |(address, device): (rocm_host::PciAddress, _)| {
            Some((address.to_string(), rocm_host::serial_number(root, device)?))
        };
        Self {
            serial_numbers: physical_gpus(node)
                .into_iter()
                .filter_map(serial_number)
                .collect(),
            attachments: physical_gpus(node)
                .into_iter()
                .map(|(address, device)| (address.to_string(), attachment(root, device)))
                .collect(),
            toolchain: toolchain.map_err(|error| describe(&error)),
            compiler_build,
            kfd_group: kfd.ok().map(|kfd| kfd.gid()),
            groups: rocm_host::device_groups(root, &node.devices),
            has_exporter: options.on_host(&options.exporter_socket).exists(),
        }
    }
}

/// A PCI device's entry is a link to its place in the tree of buses, which begins at a root complex.
fn attachment(root: &Path, device: &Device) -> Attachment {
    let entry = format!("sys/bus/pci/devices/{}", device.gpu.pci_address);
    let place = root.join(entry).read_link().unwrap_or_default();
    let mut parts = place.iter().filter_map(|part| part.to_str());
    let pcie_root = parts.find(|part| part.starts_with("pci") && part.contains(':'));
    Attachment {
        pcie_root: pcie_root.map(str::to_owned),
        xgmi_hive: device.hive_id,
    }
}

/// Whether firmware has changed, or KFD may since have added a device's memory banks. No token covers either.
fn is_behind(root: &Path, node: &Inventory) -> bool {
    let mut gpus = physical_gpus(node).into_values();
    node.devices
        .iter()
        .any(|device| device.vram_bytes.is_none())
        || gpus.any(|device| rocm_host::firmware(root, &device.gpu) != device.gpu.firmware)
}

/// One device of each physical GPU, by its PCI address.
pub fn physical_gpus(node: &Inventory) -> BTreeMap<rocm_host::PciAddress, &Device> {
    let devices = node.devices.iter();
    devices
        .map(|device| (device.gpu.pci_address, device))
        .collect()
}

pub fn gpu(device: &Device, node: &Inventory) -> Gpu {
    Gpu {
        id: device.id.clone(),
        model: device.model(&node.driver),
        address: device.gpu.pci_address.to_string(),
        partition: device.partition.unwrap_or(0),
        unique_id: device.unique_id,
        card: device.card,
        render_minor: device.render_minor,
        kfd_id: device.gpu_id,
        numa_node: device.gpu.numa_node,
        lost: false,
    }
}
