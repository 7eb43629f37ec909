//! How the node's GPUs are linked, for placement.

use std::path::Path;

use rocm_agent_core::{
    Gpu,
    placement::{Link, Topology},
};
use rocm_host::{Inventory, LinkKind};

use super::survey::gpu;

pub fn read(root: &Path, node: &Inventory) -> Topology {
    let mut devices = node.devices.clone();
    devices.sort_by_key(|device| (device.gpu.pci_address, device.partition));
    let gpus: Vec<Gpu> = devices.iter().map(|device| gpu(device, node)).collect();
    // A GPU's partitions share its links, so the first speaks for all.
    devices.dedup_by_key(|device| device.gpu.pci_address);
    let first = |at: usize| gpus.iter().position(|gpu| gpu.id == devices[at].id);
    let between = |link: rocm_host::Link| {
        let kind = match link.kind {
            LinkKind::Xgmi => Link::Xgmi {
                weight: link.weight,
                bandwidth: link.max_bandwidth,
            },
            LinkKind::Pcie => Link::Pcie,
            LinkKind::Other => Link::Other,
        };
        Some((first(link.from)?, first(link.to)?, kind))
    };
    let links = rocm_host::links(root, &devices).into_iter();
    Topology::new(&gpus, &links.filter_map(between).collect::<Vec<_>>())
}
