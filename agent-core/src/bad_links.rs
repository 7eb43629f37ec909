//! Keeping the two ends of a bad link out of one container.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{gpu::Gpu, links::LinkResult, offers::gpu_of, placement::Topology};

/// Enough to find every choice among 16 physical GPUs, whichever of their links are bad.
const MAX_CHOICES: usize = 4096;
/// Of those that can meet a request, only so many are searched for their closest set.
const MAX_SEARCHED: usize = 16;

/// The bad links between the GPUs that a node has now.
#[derive(Clone, Debug, Default)]
pub struct BadLinks {
    /// By device ID: its physical GPU's address.
    addresses: BTreeMap<String, String>,
    pairs: BTreeSet<[String; 2]>,
}

impl BadLinks {
    /// `pairs` are of PCI addresses.
    pub fn new(gpus: &[Gpu], pairs: impl IntoIterator<Item = [String; 2]>) -> Self {
        let address = |gpu: &Gpu| (gpu.id.clone(), gpu.address.clone());
        Self {
            addresses: gpus.iter().map(address).collect(),
            pairs: pairs.into_iter().collect(),
        }
    }

    pub(crate) fn among<'a>(gpus: &[Gpu], bad: impl Iterator<Item = &'a LinkResult>) -> Self {
        let all: Vec<&Gpu> = gpus.iter().collect();
        let here = bad.filter(|link| link.is_within(&all));
        Self::new(
            gpus,
            here.map(|link| link.ends.clone().map(|end| end.address)),
        )
    }

    fn address(&self, device: &str) -> Option<&str> {
        self.addresses.get(gpu_of(device)).map(String::as_str)
    }

    fn chips<'a>(&self, devices: impl IntoIterator<Item = &'a String>) -> BTreeSet<&str> {
        let devices = devices.into_iter();
        devices.filter_map(|id| self.address(id)).collect()
    }

    fn within<'a>(&'a self, chips: &BTreeSet<&str>) -> Vec<[&'a str; 2]> {
        let pairs = self.pairs.iter().map(|[a, b]| [a.as_str(), b.as_str()]);
        pairs
            .filter(|pair| pair.iter().all(|end| chips.contains(end)))
            .collect()
    }

    /// The addresses at the ends of each bad link that has both among `devices`.
    pub fn between(&self, devices: &[String]) -> Vec<[&str; 2]> {
        self.within(&self.chips(devices))
    }

    /// As [`Topology::prefer`], but with no bad link in the set wherever there is such a set.
    ///
    /// Of sets that lie equally close, it takes the one that leaves the fewest bad links among the rest. So small pods
    /// use up the GPUs that a large one could not have together.
    pub fn prefer(
        &self,
        topology: &Topology,
        available: &[String],
        required: &[String],
        size: usize,
    ) -> Vec<String> {
        let plain = || topology.prefer(available, required, size);
        let chips = self.chips(available.iter().chain(required));
        let ends: BTreeSet<&str> = self.within(&chips).into_iter().flatten().collect();
        if ends.is_empty() {
            return plain();
        }
        let mut candidates = Vec::new();
        for usable in self.roomiest_choices(chips, available, required) {
            candidates.push(topology.prefer(&usable, required, size));
            // Shares are spread over GPUs, and none is to be filled first.
            let whole = usable.iter().filter(|id| gpu_of(id) == *id);
            for end in &ends {
                let mut of_end = whole.clone().filter(|id| self.address(id) == Some(end));
                if let Some(id) = of_end.find(|id| !required.contains(id)) {
                    let with_end = [required, std::slice::from_ref(id)].concat();
                    candidates.push(topology.prefer(&usable, &with_end, size));
                }
            }
        }
        let rank = |set: &Vec<String>| {
            let rest = self.chips(available.iter().filter(|id| !set.contains(id)));
            (topology.cost(set), self.within(&rest).len())
        };
        let fitting = candidates.into_iter().filter(|set| set.len() == size);
        fitting.min_by_key(rank).unwrap_or_else(plain)
    }

    /// The largest parts of `available` that have no bad link among themselves or to what is `required`.
    fn roomiest_choices(
        &self,
        chips: BTreeSet<&str>,
        available: &[String],
        required: &[String],
    ) -> Vec<Vec<String>> {
        let needed = self.chips(required);
        let (mut open, mut choices) = (vec![chips], Vec::new());
        while let Some(chips) = open.pop().filter(|_| choices.len() < MAX_CHOICES) {
            if !needed.is_subset(&chips) {
                continue;
            }
            let bad = self.within(&chips);
            let Some(&[chip, _]) = bad.first() else {
                let is_kept = |id: &&String| self.address(id).is_none_or(|at| chips.contains(at));
                choices.push(
                    available
                        .iter()
                        .filter(is_kept)
                        .cloned()
                        .collect::<Vec<_>>(),
                );
                continue;
            };
            // Either that chip goes, or all those to which its link is bad.
            let its_links = bad.iter().filter(|pair| pair.contains(&chip));
            let peers: BTreeSet<&str> = its_links.flatten().copied().collect();
            let without = |gone: &dyn Fn(&str) -> bool| {
                chips
                    .iter()
                    .copied()
                    .filter(|other| !gone(other))
                    .collect::<BTreeSet<_>>()
            };
            open.push(without(&|other| other == chip));
            open.push(without(&|other| other != chip && peers.contains(other)));
        }
        choices.sort_by_key(|devices| Reverse(devices.len()));
        choices.truncate(MAX_SEARCHED);
        choices
    }

    /// The addresses to keep from new pods so that no two of the `free` devices have a bad link.
    pub(crate) fn to_withhold(&self, free: &[String]) -> BTreeSet<&str> {
        let (mut chips, mut withheld) = (self.chips(free), BTreeSet::new());
        loop {
            let ends: Vec<&str> = self.within(&chips).into_iter().flatten().collect();
            let bad_links = |chip: &&str| ends.iter().filter(|end| *end == chip).count();
            let Some(worst) = ends.iter().copied().max_by_key(bad_links) else {
                return withheld;
            };
            chips.remove(worst);
            withheld.insert(worst);
        }
    }
}
