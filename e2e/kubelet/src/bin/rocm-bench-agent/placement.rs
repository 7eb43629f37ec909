//! Requests for a preferred allocation, and what the answers cost by AMD's weights.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::ensure;
use rocm_host::{Device, LinkKind};
use rocm_kubelet::Kubelet;

use crate::{RESOURCE, median};

/// Requests on a node of which about a third is taken.
const FRAGMENTED: usize = 100;
const CALLS: usize = 15;
/// A slow plugin is not asked the same again once it has taken this long.
const TIME_PER_REQUEST: Duration = Duration::from_millis(50);

pub struct Answer {
    /// The median of the calls.
    pub time: Duration,
    pub slowest_call: Duration,
    pub cost: u64,
}

pub struct Requests {
    devices: Vec<Device>,
    /// By the indices of two devices.
    weights: BTreeMap<(usize, usize), u64>,
}

impl Requests {
    pub fn of(root: &Path) -> Self {
        let devices = rocm_host::scan(root).devices;
        let weight = |link: rocm_host::Link| {
            let (a, b) = (&devices[link.from].gpu, &devices[link.to].gpu);
            let by_kind = match link.kind {
                LinkKind::Xgmi => 10,
                LinkKind::Pcie => 40,
                LinkKind::Other => 50,
            };
            let by_sameness = |same| if same { 10 } else { 20 };
            let weight = by_sameness(a.pci_address == b.pci_address)
                + by_kind
                + by_sameness(a.numa_node == b.numa_node);
            ((link.from, link.to), weight)
        };
        Self {
            weights: rocm_host::links(root, &devices)
                .into_iter()
                .map(weight)
                .collect(),
            devices,
        }
    }

    /// Every size on a free node, then the same pseudo-random requests in every run, half with must-include devices.
    pub fn put_to(&self, kubelet: &Kubelet) -> anyhow::Result<Vec<Answer>> {
        let all: Vec<&str> = self
            .devices
            .iter()
            .map(|device| device.id.as_str())
            .collect();
        let whole = (1..=all.len()).map(|size| self.ask(kubelet, &all, &[], size));
        let fragmented = (0..FRAGMENTED).map(|round| {
            let free: Vec<&str> = all
                .iter()
                .copied()
                .filter(|id| draw((round, id), 3) > 0)
                .collect();
            let required: Vec<&str> = free
                .iter()
                .copied()
                .filter(|id| round % 2 == 1 && draw((id, round), 16) == 0)
                .collect();
            self.ask(
                kubelet,
                &free,
                &required,
                required.len() + 1 + draw(round, free.len() - required.len()),
            )
        });
        whole.chain(fragmented).collect()
    }

    fn ask(
        &self,
        kubelet: &Kubelet,
        free: &[&str],
        required: &[&str],
        size: usize,
    ) -> anyhow::Result<Answer> {
        let (mut times, mut chosen) = (Vec::new(), Vec::new());
        while times.len() < CALLS && times.iter().sum::<Duration>() < TIME_PER_REQUEST {
            let start = Instant::now();
            chosen = kubelet.prefer(RESOURCE, free, required, size.try_into()?)?;
            times.push(start.elapsed());
        }
        let chosen: BTreeSet<&str> = chosen.iter().map(String::as_str).collect();
        let is_valid = chosen.iter().all(|id| free.contains(id))
            && required.iter().all(|id| chosen.contains(id));
        ensure!(
            is_valid && chosen.len() == size,
            "asked for {size} with {required:?}, and got {chosen:?}"
        );
        let is_chosen = |at: usize| chosen.contains(self.devices[at].id.as_str());
        let pairs = self
            .weights
            .iter()
            .filter(|((a, b), _)| a < b && is_chosen(*a) && is_chosen(*b));
        let slowest_call = times.iter().max().copied().unwrap_or_default();
        Ok(Answer {
            time: median(&times),
            slowest_call,
            cost: pairs.map(|(_, weight)| weight).sum(),
        })
    }
}

/// A number below `limit` that depends only on `seed`.
fn draw(seed: impl Hash, limit: usize) -> usize {
    let mut hash = DefaultHasher::new();
    seed.hash(&mut hash);
    usize::try_from(hash.finish() >> 32).unwrap_or(0) % limit
}
