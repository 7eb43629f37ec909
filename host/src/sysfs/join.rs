//! Joins KFD's nodes to their PCI devices, and says what is left over on either side.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Problems,
    cards::{Card, PartitionSlot},
    kfd::{GpuNode, Topology},
};
use crate::{Device, Gpu, PciAddress};

pub(super) type Cards = BTreeMap<PciAddress, Card>;
pub(super) type Slots = BTreeMap<u32, PartitionSlot>;
/// KFD's nodes by the address of their physical GPU.
pub(super) type NodesByGpu<'a> = BTreeMap<PciAddress, Vec<&'a GpuNode>>;

pub(super) fn nodes_by_gpu<'a>(
    nodes: &'a [GpuNode],
    cards: &Cards,
    slots: &Slots,
) -> NodesByGpu<'a> {
    let mut by_gpu = NodesByGpu::new();
    let mut previous = None;
    for node in nodes {
        let parent = parent_card(node, previous, cards, slots).unwrap_or_else(|| {
            let slot_mates = nodes
                .iter()
                .map(|other| other.address)
                .filter(|other| other.same_slot(node.address));
            slot_mates.min().unwrap_or(node.address)
        });
        by_gpu.entry(parent).or_default().push(node);
        previous = Some(parent);
    }
    by_gpu
}

/// The function bits hold a partition's index, a virtual function's real number, or both ORed together.
fn parent_card(
    node: &GpuNode,
    previous: Option<PciAddress>,
    cards: &Cards,
    slots: &Slots,
) -> Option<PciAddress> {
    if cards.contains_key(&node.address) && !slots.contains_key(&node.device.render_minor) {
        return Some(node.address);
    }
    let could_hold = |card: &PciAddress| {
        card.same_slot(node.address) && card.function() & node.address.function() == card.function()
    };
    // The kernel adds a GPU's partitions one after another.
    previous
        .into_iter()
        .chain(cards.keys().copied())
        .find(could_hold)
}

/// The GPU's own facts, with KFD's where the PCI folder gives none.
pub(super) fn gpu(pci_address: PciAddress, first: &GpuNode, card: Option<&Card>) -> Gpu {
    let mut gpu = card.map_or_else(
        || Gpu {
            pci_address,
            ..Gpu::default()
        },
        |card| card.gpu.clone(),
    );
    gpu.device_id = first.device_id;
    for &(block, version) in &first.firmware {
        gpu.firmware
            .entry(block.to_owned())
            .or_insert(version.into());
    }
    gpu
}

pub(super) fn devices(
    gpu: &Arc<Gpu>,
    nodes: &[&GpuNode],
    card: Option<&Card>,
    slots: &Slots,
    problems: &mut Problems,
) -> Vec<Device> {
    let address = gpu.pci_address;
    let is_split = nodes.len() > 1 || nodes.iter().any(|node| node.address != address);
    let mut devices = Vec::new();
    for (position, node) in (0..).zip(nodes) {
        let minor = node.device.render_minor;
        let (id, card_number) = match (slots.get(&minor), card) {
            (Some(slot), _) => (slot.name.clone(), slot.card),
            (None, None) if position == 0 => (address.to_string(), None),
            (None, Some(card))
                if position == 0 && node.address == address && has_render_node(card, minor) =>
            {
                (address.to_string(), card.number)
            }
            // A copy of the topology alone does not say which platform device holds a partition.
            (None, None) => (format!("renderD{minor}"), None),
            (None, Some(_)) => {
                let node = node.device.kfd_node;
                problems.report_card(
                    Some(address),
                    "NoRenderNode",
                    format!("{address} has no renderD{minor}, which KFD node {node} names"),
                );
                continue;
            }
        };
        let index = if address.function() == 0 {
            node.address.function().into()
        } else {
            position
        };
        let whole_vram = gpu
            .dedicated_bytes
            .filter(|_| !is_split && !node.device.integrated);
        devices.push(Device {
            id,
            gpu: Arc::clone(gpu),
            partition: is_split.then_some(index),
            card: card_number,
            vram_bytes: node.device.vram_bytes.or(whole_vram),
            ..node.device.clone()
        });
    }
    devices
}

fn has_render_node(card: &Card, minor: u32) -> bool {
    card.render_minor
        .map_or(card.number.is_some(), |own| own == minor)
}

/// Reports each AMD card for which KFD has no node.
pub(super) fn report_idle_cards(
    cards: &Cards,
    by_gpu: &NodesByGpu,
    topology: &Topology,
    problems: &mut Problems,
) {
    for (address, card) in cards {
        if by_gpu.contains_key(address) || topology.rejected.contains(address) {
            continue;
        }
        let (reason, why) = match card.driver.as_deref() {
            None if card.number.is_none() => (
                "DeviceNotBound",
                "no driver is bound to it; see dmesg".to_owned(),
            ),
            Some(driver) if driver != "amdgpu" => (
                "DeviceNotBound",
                format!("it is bound to {driver}, not amdgpu"),
            ),
            _ if topology.has_unread_nodes => continue,
            _ => (
                "NoComputeNode",
                "KFD has no node for it: the chip or kernel lacks compute support".to_owned(),
            ),
        };
        let id = Some(card.gpu.device_id)
            .filter(|&id| id != 0)
            .map(|id| format!(" (device {id:#06x})"));
        let message = format!(
            "the AMD GPU at {address}{} cannot compute: {why}",
            id.unwrap_or_default()
        );
        problems.report_card(Some(*address), reason, message);
    }
}

/// Reports each GPU with fewer partitions than its mode gives, or than another like it has.
pub(super) fn report_missing_partitions(
    cards: &Cards,
    by_gpu: &NodesByGpu,
    problems: &mut Problems,
) {
    let mode = |address| {
        cards
            .get(address)
            .and_then(|card: &Card| card.gpu.partition_mode.as_deref())
    };
    let kind = |address, nodes: &[&GpuNode]| {
        (
            mode(address),
            nodes
                .first()
                .map(|node| (node.device_id, node.device.compute_units)),
        )
    };
    for (address, nodes) in by_gpu {
        let by_mode = match mode(address).and_then(|mode| mode.get(..3)) {
            Some("dpx") => 2,
            Some("tpx") => 3,
            Some("qpx") => 4,
            _ => 1,
        };
        let alike = by_gpu
            .iter()
            .filter(|(other, others)| kind(other, others) == kind(address, nodes));
        let expected = alike
            .map(|(_, nodes)| nodes.len())
            .fold(by_mode, usize::max);
        if nodes.len() < expected {
            let message = format!(
                "{address} has {} of {expected} partitions; the kernel leaves out a partition that gets no DRM node",
                nodes.len()
            );
            problems.report("PartitionsMissing", message);
        }
    }
}
