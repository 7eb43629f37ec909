//! Links between devices. Sixty-four partitions have 4,000 of them, so a scan leaves them to this call.

use std::collections::BTreeMap;

use super::{Layout, number_of};
use crate::{Device, Files, PciAddress};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkKind {
    Xgmi,
    Pcie,
    Other,
}

/// A link from one device to another, both given by their index in the slice passed to [`links`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub kind: LinkKind,
    /// KFD's distance, which only compares with others of its kind: lower is nearer. 0 where it is not given.
    pub weight: u32,
    /// In MB/s. It tells how many XGMI links join two dies directly. 0 where there is none, or it is not given.
    pub max_bandwidth: u32,
}

/// At most one link for each ordered pair. Where KFD lists two, the last counts, as in AMD's plugin.
pub fn links(root: &(impl Files + ?Sized), devices: &[Device]) -> Vec<Link> {
    let nodes = devices.iter().map(|device| device.kfd_node);
    let indices: BTreeMap<u32, usize> = nodes.zip(0..).collect();
    let index_of = |node: u32| indices.get(&node).copied();
    let mut links = BTreeMap::new();
    for (node, folder) in Layout::find(&root).nodes() {
        let Some(from) = index_of(node) else { continue };
        for (_, link) in ["io_links", "p2p_links"]
            .into_iter()
            .flat_map(|kind| folder.join(kind).numbered(""))
        {
            let Some(properties) = link.join("properties").text() else {
                continue;
            };
            let Some(to) = number_of(&properties, "node_to").and_then(index_of) else {
                continue;
            };
            let kind = match number_of::<u32>(&properties, "type") {
                Some(11) => LinkKind::Xgmi,
                Some(2) => LinkKind::Pcie,
                _ => LinkKind::Other,
            };
            let link = Link {
                from,
                to,
                kind,
                weight: number_of(&properties, "weight").unwrap_or(0),
                max_bandwidth: number_of(&properties, "max_bandwidth").unwrap_or(0),
            };
            links.insert((from, to), link);
        }
    }
    links.into_values().collect()
}

/// For each physical GPU, how many of the others it reaches over XGMI. Empty where there is only one.
pub fn xgmi_peers(root: &(impl Files + ?Sized), devices: &[Device]) -> BTreeMap<PciAddress, u32> {
    // A GPU's partitions share its links, so the first speaks for all.
    let mut firsts = devices.to_vec();
    firsts.sort_by_key(|device| (device.gpu.pci_address, device.partition));
    firsts.dedup_by_key(|device| device.gpu.pci_address);
    if firsts.len() < 2 {
        return BTreeMap::new();
    }
    let addresses = firsts.iter().map(|device| device.gpu.pci_address);
    let mut peers: BTreeMap<PciAddress, u32> = addresses.map(|address| (address, 0)).collect();
    for link in links(root, &firsts) {
        let count = peers.entry(firsts[link.from].gpu.pci_address).or_default();
        *count += u32::from(link.kind == LinkKind::Xgmi);
    }
    peers
}
