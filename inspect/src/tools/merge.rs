//! Joins what several tools say into one list of devices. No two tools share one sure key, so several are tried.

use std::collections::BTreeMap;

use super::{facts::DeviceFacts, reading::Reading, tool::Tool};

/// Two sources that give different values for one fact of one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disagreement {
    pub fact: &'static str,
    pub first: String,
    pub second: String,
}

type Key = fn(&DeviceFacts) -> Option<(u64, u64)>;

/// Strongest first. Partitions share a unique ID, MI300As a location, and a container renumbers KFD's nodes.
const KEYS: [Key; 7] = [
    |facts| Some((facts.gpu_id?.into(), 0)),
    |facts| Some((facts.pci_domain?.into(), facts.pci_location?.into())),
    |facts| Some((facts.unique_id?, facts.pci_location?.into())),
    |facts| Some((facts.unique_id?, 0)),
    |facts| Some((facts.pci_location?.into(), 0)),
    |facts| Some((facts.kfd_node?.into(), 0)),
    |facts| Some((facts.index?.into(), 0)),
];

/// One entry for each device that any reading lists. The order of the readings does not matter.
pub fn merge(readings: &[Reading]) -> (Vec<DeviceFacts>, Vec<(usize, Tool, Disagreement)>) {
    let mut by_tool: BTreeMap<Tool, Vec<DeviceFacts>> = BTreeMap::new();
    for reading in readings {
        absorb(by_tool.entry(reading.tool).or_default(), &reading.devices);
    }
    let mut merged = Vec::new();
    let mut disagreements = Vec::new();
    for (tool, mut devices) in by_tool {
        for device in &mut devices {
            device.index = None;
        }
        disagreements.extend(
            absorb(&mut merged, &devices)
                .into_iter()
                .map(|(at, what)| (at, tool, what)),
        );
    }
    share_among_partitions(&mut merged);
    (merged, disagreements)
}

/// A GPU's partitions have its PCI slot, and the first has function 0.
fn share_among_partitions(devices: &mut [DeviceFacts]) {
    let slot = |facts: &DeviceFacts| Some((facts.pci_domain?, facts.pci_location? >> 3));
    let is_first = |facts: &&DeviceFacts| {
        facts
            .pci_address()
            .is_some_and(|address| address.function() == 0)
    };
    let firsts: BTreeMap<_, _> = devices
        .iter()
        .filter(is_first)
        .filter_map(|facts| Some((slot(facts)?, facts.clone())))
        .collect();
    for device in devices {
        if let Some(first) = slot(device).and_then(|slot| firsts.get(&slot)) {
            device.inherit_from(first);
        }
    }
}

fn absorb(known: &mut Vec<DeviceFacts>, incoming: &[DeviceFacts]) -> Vec<(usize, Disagreement)> {
    let mut disagreements = Vec::new();
    for (matched, facts) in match_devices(known, incoming) {
        match matched {
            Some(at) => {
                disagreements.extend(
                    known[at]
                        .disagreements(&facts)
                        .into_iter()
                        .map(|what| (at, what)),
                );
                known[at].fill_gaps_from(&facts);
            }
            None => known.push(facts),
        }
    }
    disagreements
}

/// For each of `incoming`, which of `known` it is, and those of its facts that are sure to hold for that one.
pub fn match_devices(
    known: &[DeviceFacts],
    incoming: &[DeviceFacts],
) -> Vec<(Option<usize>, DeviceFacts)> {
    let mut matches: Vec<(Option<usize>, DeviceFacts)> =
        incoming.iter().map(|facts| (None, facts.clone())).collect();
    let mut free: Vec<usize> = (0..known.len()).collect();
    for key in KEYS {
        for (position, facts) in incoming.iter().enumerate() {
            let Some(value) = key(facts).filter(|_| matches[position].0.is_none()) else {
                continue;
            };
            let rivals = matches
                .iter()
                .filter(|(matched, other)| matched.is_none() && key(other) == Some(value));
            let mut candidates = free
                .iter()
                .filter(|&&at| key(&known[at]) == Some(value) && could_be(&known[at], facts));
            if let (1, Some(&at), None) = (rivals.count(), candidates.next(), candidates.next()) {
                matches[position].0 = Some(at);
                free.retain(|&other| other != at);
            }
        }
    }
    pair_look_alikes(known, free, &mut matches);
    matches
}

/// Pairs the devices that no key tells apart. Which is which is unknown, so each gets only what all of them share.
fn pair_look_alikes(
    known: &[DeviceFacts],
    mut free: Vec<usize>,
    matches: &mut [(Option<usize>, DeviceFacts)],
) {
    let left_over: Vec<DeviceFacts> = matches
        .iter()
        .filter(|(matched, _)| matched.is_none())
        .map(|(_, facts)| facts.clone())
        .collect();
    let candidates = free.clone();
    for (matched, facts) in matches.iter_mut().filter(|(matched, _)| matched.is_none()) {
        let Some(position) = free.iter().position(|&at| could_be(&known[at], facts)) else {
            continue;
        };
        let at = free.remove(position);
        let alike = left_over
            .iter()
            .filter(|other| could_be(&known[at], other))
            .count();
        let choices: Vec<&DeviceFacts> = candidates
            .iter()
            .map(|&at| &known[at])
            .filter(|other| could_be(other, facts))
            .collect();
        if choices.len() > alike {
            // The source lists only some of the devices: even its shared facts may belong to another.
            let model = choices
                .iter()
                .all(|other| other.device_id == known[at].device_id)
                .then(|| facts.clone());
            let DeviceFacts {
                gfx,
                name,
                device_id,
                compute_units,
                wavefront_size,
                vram_bytes,
                ..
            } = model.unwrap_or_default();
            let tools = facts.tools.clone();
            *facts = DeviceFacts {
                tools,
                gfx,
                name,
                device_id,
                compute_units,
                wavefront_size,
                vram_bytes,
                ..<_>::default()
            };
        }
        for other in left_over.iter().filter(|other| could_be(&known[at], other)) {
            facts.keep_what_is_shared_with(other);
        }
        *matched = Some(at);
    }
}

fn could_be(one: &DeviceFacts, other: &DeviceFacts) -> bool {
    fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.zip(other).is_none_or(|(one, other)| one == other)
    }
    // Whether the function bits show a partition depends on the tool's version.
    let slot = |facts: &DeviceFacts| facts.pci_location.map(|location| location >> 3);
    agree(one.device_id, other.device_id)
        && agree(one.pci_domain, other.pci_domain)
        && agree(slot(one), slot(other))
        && agree(one.gpu_id, other.gpu_id)
        && agree(one.index, other.index)
        && (agree(one.unique_id, other.unique_id)
            || one
                .pci_address()
                .is_some_and(|own| Some(own) == other.pci_address()))
}

impl DeviceFacts {
    /// Differences in what is reviewed. Names and memory sizes differ between healthy sources, and are left out.
    pub fn disagreements(&self, other: &Self) -> Vec<Disagreement> {
        let reviewed = |facts: &Self| {
            [
                ("gfx", facts.gfx.clone()),
                (
                    "compute units",
                    facts.compute_units.map(|count| count.to_string()),
                ),
                (
                    "wavefront size",
                    facts.wavefront_size.map(|lanes| lanes.to_string()),
                ),
                ("sramecc", facts.sramecc.map(|on| on.to_string())),
                ("partition mode", facts.partition_mode.clone()),
            ]
        };
        let differing = |((fact, first), (_, second)): (
            (&'static str, Option<String>),
            (_, Option<String>),
        )| {
            Some(Disagreement {
                fact,
                first: first?,
                second: second?,
            })
            .filter(|both| both.first != both.second)
        };
        reviewed(self)
            .into_iter()
            .zip(reviewed(other))
            .filter_map(differing)
            .collect()
    }
}
