//! Keeping the results of tests between two physical GPUs: which failures count, and what ends one.
//!
//! A link that loses data need not do so every time. So a failure that counts ends only with a pass that a person
//! asked for.

use std::collections::BTreeSet;

use rocm_contract::{results::Failure, review::Standings};
use serde::{Deserialize, Serialize};

use crate::{
    gpu::{Chip, Gpu},
    state::State,
};

/// One link's latest result under one toolchain's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct LinkResult {
    pub ends: [Chip; 2],
    pub toolchain_name: String,
    pub fingerprint: String,
    pub failures: Vec<Failure>,
    pub mbps: Option<u64>,
    /// Whether the link has ever passed this combination.
    pub has_passed: bool,
    /// Whether its failure has counted under an approval. The link is then bad, also when the approval has ended.
    pub counts: bool,
    /// Whether a person has asked for a test since.
    pub awaits_test: bool,
    /// Whether the kubelet has had no choice but both its ends for a pod.
    pub has_refused_pod: bool,
}

impl LinkResult {
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }

    pub fn touches(&self, chip: &Chip) -> bool {
        self.ends.iter().any(|end| end.is_same_as(chip))
    }

    pub fn joins(&self, one: &Chip, other: &Chip) -> bool {
        !one.is_same_as(other) && self.touches(one) && self.touches(other)
    }

    fn is_of_same_link(&self, other: &Self) -> bool {
        self.joins(&other.ends[0], &other.ends[1])
    }

    /// Whether the later of the two replaces the earlier.
    pub fn is_same_test_as(&self, other: &Self) -> bool {
        self.is_of_same_link(other) && self.toolchain_name == other.toolchain_name
    }

    /// A failure is settled under the toolchain that gave it, for as long as that can be tested.
    pub fn is_settled_under(&self, toolchain: &str, state: &State) -> bool {
        self.toolchain_name == toolchain || !state.is_tested_here(&self.toolchain_name)
    }

    /// Whether both its ends are among `gpus`.
    pub fn is_within(&self, gpus: &[&Gpu]) -> bool {
        let is_there = |end: &Chip| gpus.iter().any(|gpu| end.has(gpu));
        self.ends.iter().all(is_there)
    }
}

/// Takes in a new result. It `is_fresh` if nothing has called for a test of either end since it began.
pub fn record(state: &mut State, mut new: LinkResult, is_fresh: bool) {
    let mut links = std::mem::take(&mut state.links);
    let has_a_say = |old: &LinkResult| {
        old.is_of_same_link(&new) && old.is_settled_under(&new.toolchain_name, state)
    };
    if is_fresh && new.passed() {
        links.retain(|old| !(old.awaits_test && has_a_say(old)));
    }
    match links.iter_mut().find(|old| old.is_same_test_as(&new)) {
        Some(old) if old.counts => old.awaits_test &= new.passed() || !is_fresh,
        Some(old) => {
            new.has_passed |= old.has_passed && old.fingerprint == new.fingerprint;
            *old = new;
        }
        None => links.push(new),
    }
    state.links = links;
}

/// Ends the wait of the links that a probe of `toolchain` had its chance to test, so that none is tried for ever.
pub fn note_tried(state: &mut State, toolchain: &str, tested: &Gpu, others: &[&Gpu]) {
    let mut links = std::mem::take(&mut state.links);
    for link in &mut links {
        let mut others = others.iter();
        let was_tried = others.any(|other| link.joins(&tested.chip(), &other.chip()));
        link.awaits_test &= !(was_tried && link.is_settled_under(toolchain, state));
    }
    state.links = links;
}

/// Marks the failures that count under these `standings`.
pub fn judge(links: &mut [LinkResult], standings: &Standings) {
    for at in 0..links.len() {
        if !links[at].passed() {
            links[at].counts = counts(&links[at], links, standings);
        }
    }
}

fn counts(failed: &LinkResult, all: &[LinkResult], standings: &Standings) -> bool {
    let Some(approval) = standings.approval(&failed.fingerprint) else {
        return failed.counts;
    };
    let is_waived = |failure: &Failure| approval.waived_cases.contains(&failure.case);
    if failed.failures.iter().all(is_waived) {
        return false;
    }
    // Where no link has ever passed a case that is newer than the review, an upgrade would part every pair of a fleet.
    let is_excused = |failure| approval.excuses(failure);
    let shows_it_can_pass =
        |other: &LinkResult| other.has_passed && other.fingerprint == failed.fingerprint;
    let is_too_new = failed.failures.iter().all(is_excused) && !all.iter().any(shows_it_can_pass);

    let is_reviewed = |link: &LinkResult| {
        standings
            .approval(&link.fingerprint)
            .is_some_and(|approval| {
                let names = &approval.toolchain_names;
                names.is_empty() || names.contains(&link.toolchain_name)
            })
    };
    let clears_link =
        |other: &LinkResult| other.is_of_same_link(failed) && other.passed() && is_reviewed(other);
    let is_toolchains_fault = !is_reviewed(failed) && all.iter().any(clears_link);

    failed.counts || !(is_too_new || is_toolchains_fault)
}

/// Lets results follow their GPUs to other slots. Of a card that has left, only what counts against it is kept.
pub fn follow_devices(state: &mut State) {
    let gpus: Vec<&Gpu> = state.gpus.iter().collect();
    for end in state.links.iter_mut().flat_map(|link| &mut link.ends) {
        let mut its_devices = gpus.iter().filter(|gpu| end.has(gpu));
        if let Some(gpu) = its_devices.find(|gpu| !gpu.lost) {
            *end = gpu.chip();
        }
    }
    state
        .links
        .retain(|link| link.counts || link.is_within(&gpus));
}

/// The physical GPUs that are served and present.
pub fn served_chips(state: &State) -> Vec<Chip> {
    let present = state.eligible().filter(|gpu| !gpu.lost);
    let mut chips: Vec<Chip> = present.map(Gpu::chip).collect();
    chips.dedup();
    chips
}

/// The IDs of the GPUs whose links are all bad.
///
/// That points to a GPU only where others have a good link. If all the node's links are bad, or it has just one, each
/// GPU may still be sound by itself.
pub fn isolated(state: &State) -> BTreeSet<String> {
    let chips = served_chips(state);
    let is_bad = |one: &Chip, other: &Chip| {
        let mut links = state.links.iter();
        links.any(|link| link.counts && link.joins(one, other))
    };
    let is_good = |link: &LinkResult| link.passed() && !is_bad(&link.ends[0], &link.ends[1]);
    let is_isolated = |chip: &&Chip| {
        let mut others = chips.iter().filter(|other| other != chip).peekable();
        others.peek().is_some()
            && others.all(|other| is_bad(chip, other))
            && state.links.iter().any(is_good)
    };
    let cut_off: Vec<&Chip> = chips.iter().filter(is_isolated).collect();
    let closed = state
        .eligible()
        .filter(|gpu| cut_off.iter().any(|chip| chip.has(gpu)));
    closed.map(|gpu| gpu.id.clone()).collect()
}
