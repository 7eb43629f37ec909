//! Preferred allocation: the free devices that lie closest together.
//!
//! A set's cost is the sum of AMD's weights over its pairs, with more for a narrow or indirect XGMI link.
//! Partitions of one GPU are nearer to each other than to anything else,
//! so a best set takes whole GPUs and at most one in part. The search runs over those sets only.

use std::collections::{BTreeMap, BTreeSet};

use crate::{gpu::Gpu, offers::gpu_of};

/// Two partitions of one GPU: same GPU, XGMI, same NUMA node.
const SIBLINGS: u64 = 30;
/// Worse than any pair that has a link.
const UNLINKED: u64 = 91;
/// Enough to be exact on 16 GPUs. Past it, the best set found so far is the answer.
const SEARCH_STEPS: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// As KFD tells them: the weight grows with the hops, and the bandwidth with the direct links. 0 is not told.
    Xgmi {
        weight: u32,
        bandwidth: u32,
    },
    Pcie,
    Other,
}

/// The lowest weight and the highest bandwidth among a node's XGMI links.
struct BestXgmi {
    weight: u64,
    bandwidth: u64,
}

impl BestXgmi {
    fn among(links: impl Iterator<Item = Link> + Clone) -> Self {
        let xgmi = links.filter_map(|link| match link {
            Link::Xgmi { weight, bandwidth } => Some((u64::from(weight), u64::from(bandwidth))),
            Link::Pcie | Link::Other => None,
        });
        let weights = xgmi.clone().map(|(weight, _)| weight);
        Self {
            weight: weights.filter(|weight| *weight > 0).min().unwrap_or(1),
            bandwidth: xgmi.map(|(_, bandwidth)| bandwidth).max().unwrap_or(0),
        }
    }

    /// The best XGMI link costs what AMD's plugin counts for any, and the worst still less than PCIe.
    fn cost(&self, link: Link) -> u64 {
        match link {
            Link::Xgmi { weight, bandwidth } => {
                let shortfall = self.bandwidth.saturating_sub(bandwidth.into());
                let for_width = (20 * shortfall).checked_div(self.bandwidth).unwrap_or(0);
                let further_hops = (u64::from(weight) / self.weight).saturating_sub(1);
                10 + for_width + 3 * further_hops.min(3)
            }
            Link::Pcie => 40,
            Link::Other => 50,
        }
    }
}

/// Distances between a node's physical GPUs.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    /// By device ID: its physical GPU, and its place among all devices.
    devices: BTreeMap<String, (usize, usize)>,
    weights: Vec<Vec<u64>>,
}

impl Topology {
    /// `links` gives pairs by their index in `gpus`.
    pub fn new(gpus: &[Gpu], links: &[(usize, usize, Link)]) -> Self {
        let addresses: Vec<&String> =
            Vec::from_iter(gpus.iter().map(|gpu| &gpu.address).collect::<BTreeSet<_>>());
        let physical: Vec<usize> = gpus
            .iter()
            .map(|gpu| addresses.partition_point(|other| **other < gpu.address))
            .collect();
        let mut weights = vec![vec![UNLINKED; addresses.len()]; addresses.len()];
        let between_gpus = links
            .iter()
            .filter(|(from, to, _)| physical[*from] != physical[*to]);
        let best = BestXgmi::among(between_gpus.clone().map(|(.., link)| *link));
        for &(from, to, link) in between_gpus {
            let numa = if gpus[from].numa_node == gpus[to].numa_node {
                10
            } else {
                20
            };
            let (a, b) = (physical[from], physical[to]);
            weights[a][b] = weights[a][b].min(20 + best.cost(link) + numa);
            weights[b][a] = weights[a][b];
        }
        for (at, row) in weights.iter_mut().enumerate() {
            row[at] = SIBLINGS;
        }
        let devices = gpus
            .iter()
            .enumerate()
            .map(|(at, gpu)| (gpu.id.clone(), (physical[at], at)))
            .collect();
        Self { devices, weights }
    }

    /// `size` of the `available` units, `required` among them. A request that makes no sense still gets an answer,
    /// because the kubelet fails the pod on an error and checks the answer anyway.
    pub fn prefer(&self, available: &[String], required: &[String], size: usize) -> Vec<String> {
        let required: BTreeSet<&str> = required.iter().map(String::as_str).collect();
        let free: BTreeSet<&str> = available
            .iter()
            .map(String::as_str)
            .filter(|id| !required.contains(id))
            .collect();
        let wanted = size.saturating_sub(required.len()).min(free.len());
        let chosen = if free.iter().all(|id| self.devices.contains_key(*id)) {
            self.closest(&free, &required, wanted)
        } else {
            spread(&free, &required, wanted)
        };
        required
            .into_iter()
            .chain(chosen)
            .map(str::to_owned)
            .collect()
    }

    /// The sum of the distances between `devices`. Shares of GPUs have none.
    pub(crate) fn cost(&self, devices: &[String]) -> u64 {
        let known = devices.iter().filter_map(|id| self.devices.get(id));
        let physical: Vec<usize> = known.map(|(gpu, _)| *gpu).collect();
        let to_later = |(at, gpu): (usize, &usize)| -> u64 {
            let later = physical[at + 1..].iter();
            later.map(|other| self.weights[*gpu][*other]).sum()
        };
        physical.iter().enumerate().map(to_later).sum()
    }

    fn closest<'a>(
        &self,
        free: &BTreeSet<&'a str>,
        required: &BTreeSet<&str>,
        wanted: usize,
    ) -> Vec<&'a str> {
        let mut by_gpu: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
        for id in free {
            by_gpu.entry(self.devices[*id].0).or_default().push(id);
        }
        // Of equal sets the first wins, so the fullest GPUs are filled and whole ones stay whole.
        let mut groups = Vec::from_iter(by_gpu);
        groups.sort_by_key(|(_, ids)| ids.len());
        let held = || required.iter().filter_map(|id| self.devices.get(*id));
        let mut search = Search {
            sizes: groups.iter().map(|(_, ids)| ids.len() as u64).collect(),
            weights: groups
                .iter()
                .map(|(a, _)| groups.iter().map(|(b, _)| self.weights[*a][*b]).collect())
                .collect(),
            pull: groups
                .iter()
                .map(|(a, _)| held().map(|(b, _)| self.weights[*a][*b]).sum())
                .collect(),
            taken: vec![0; groups.len()],
            best: None,
            steps: 0,
        };
        search.run(wanted as u64);
        let counts = search.best.map(|(_, taken)| taken).unwrap_or_default();
        let take = |((_, mut ids), count): ((usize, Vec<&'a str>), u64)| {
            ids.sort_by_key(|id| self.devices[*id].1);
            ids.into_iter().zip(0..count).map(|(id, _)| id)
        };
        groups.into_iter().zip(counts).flat_map(take).collect()
    }
}

/// Shares of GPUs: each goes to a GPU of which the container has least, and then to the one with most left.
fn spread<'a>(free: &BTreeSet<&'a str>, required: &BTreeSet<&str>, wanted: usize) -> Vec<&'a str> {
    let mut by_gpu: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for unit in free {
        by_gpu.entry(gpu_of(unit)).or_default().push(unit);
    }
    let mut ranked = Vec::new();
    for (gpu, units) in &by_gpu {
        let held = required.iter().filter(|unit| gpu_of(unit) == *gpu).count();
        ranked.extend(
            units
                .iter()
                .enumerate()
                .map(|(at, unit)| (held + at, std::cmp::Reverse(units.len()), *unit)),
        );
    }
    ranked.sort_unstable();
    ranked
        .into_iter()
        .take(wanted)
        .map(|(_, _, unit)| unit)
        .collect()
}

/// Branch and bound over groups, each the free partitions of one GPU.
struct Search {
    sizes: Vec<u64>,
    weights: Vec<Vec<u64>>,
    /// What one more device of each group would cost against all that is taken.
    pull: Vec<u64>,
    taken: Vec<u64>,
    best: Option<(u64, Vec<u64>)>,
    steps: u32,
}

impl Search {
    fn run(&mut self, wanted: u64) {
        if wanted == 0 {
            return;
        }
        for first in 0..self.sizes.len() {
            self.grow(first, wanted, 0);
        }
        self.explore(0, wanted, 0);
    }

    fn cost(&self, group: usize, count: u64) -> u64 {
        count * self.pull[group] + count * (count - 1) / 2 * SIBLINGS
    }

    /// Takes `count` of `group`, goes on with `then`, and puts them back.
    fn with(&mut self, group: usize, count: u64, then: impl FnOnce(&mut Self)) {
        self.taken[group] = count;
        self.pull
            .iter_mut()
            .zip(&self.weights[group])
            .for_each(|(pull, weight)| *pull += count * weight);
        then(self);
        self.pull
            .iter_mut()
            .zip(&self.weights[group])
            .for_each(|(pull, weight)| *pull -= count * weight);
        self.taken[group] = 0;
    }

    fn finish_with(&mut self, group: usize, count: u64, cost: u64) {
        let cost = cost + self.cost(group, count);
        if self.best.as_ref().is_none_or(|(best, _)| cost < *best) {
            let mut taken = self.taken.clone();
            taken[group] = count;
            self.best = Some((cost, taken));
        }
    }

    /// A greedy set from `group`, so that there is a good answer however soon the search stops.
    fn grow(&mut self, group: usize, wanted: u64, cost: u64) {
        let size = self.sizes[group];
        if wanted <= size {
            return self.finish_with(group, wanted, cost);
        }
        let cost = cost + self.cost(group, size);
        self.with(group, size, |search| {
            let untaken = (0..search.sizes.len()).filter(|other| search.taken[*other] == 0);
            if let Some(nearest) = untaken.min_by_key(|other| search.pull[*other]) {
                search.grow(nearest, wanted - size, cost);
            }
        });
    }

    /// Every way to end with part of any group, or to go on with a whole one from `from` on.
    fn explore(&mut self, from: usize, wanted: u64, cost: u64) {
        self.steps += 1;
        let untaken = || (0..self.sizes.len()).filter(|group| self.taken[*group] == 0);
        let least = cost
            + wanted * untaken().map(|group| self.pull[group]).min().unwrap_or(0)
            + wanted * (wanted - 1) / 2 * SIBLINGS;
        let within_reach = self.sizes[from..].iter().sum::<u64>() + self.sizes.last().unwrap_or(&0);
        if self.steps > SEARCH_STEPS
            || wanted > within_reach
            || self.best.as_ref().is_some_and(|(best, _)| least >= *best)
        {
            return;
        }
        for group in 0..self.sizes.len() {
            let size = self.sizes[group];
            if self.taken[group] == 0 && wanted <= size {
                self.finish_with(group, wanted, cost);
            } else if group >= from {
                let cost = cost + self.cost(group, size);
                self.with(group, size, |search| {
                    search.explore(group + 1, wanted - size, cost);
                });
            }
        }
    }
}
