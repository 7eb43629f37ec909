//! Which GPUs need a test, and which are kept free for one.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use rocm_contract::{identity::HOST_TOOLCHAIN, review::Standings};

use crate::{
    gpu::Gpu,
    results::has_passed,
    settings::Settings,
    soaks,
    state::{Due, State},
};

/// A run that was cut short counts its unrun cases as failed, so it is not left to stand for long.
const AFTER_PARTIAL_RUN: SignedDuration = SignedDuration::from_mins(10);
/// A test that lies further in the future ran under a wrong clock, and its age is unknown.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(10);

/// A toolchain to probe.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub name: String,
    pub revision: String,
}

impl Target {
    pub fn is_host(&self) -> bool {
        self.name == HOST_TOOLCHAIN
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The GPU has no result for this toolchain.
    First,
    Again(Due),
}

/// The tests that one toolchain is owed, whether or not their GPUs are idle.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub target: Target,
    pub gpus: Vec<(Gpu, Need)>,
}

/// The host's install, if there is one, then the assigned images.
pub fn targets(state: &State) -> Vec<Target> {
    let mut targets = Vec::new();
    if state.toolchains.contains_key(HOST_TOOLCHAIN) {
        targets.push(Target {
            name: HOST_TOOLCHAIN.to_owned(),
            revision: String::new(),
        });
    }
    let images = state.images.iter().filter(|image| !image.standby);
    targets.extend(images.map(|image| Target {
        name: image.name.clone(),
        revision: image.revision.clone(),
    }));
    targets
}

pub fn need(
    gpu: &Gpu,
    target: &Target,
    state: &State,
    standings: &Standings,
    settings: &Settings,
    now: Timestamp,
) -> Option<Need> {
    // A pass would prove nothing while a fault's cause lasts.
    let mut faults = state.faults.closing(gpu);
    if gpu.lost || faults.any(|fault| fault.is_of_hardware() && !fault.awaits_test) {
        return None;
    }
    let Some(result) = state.results.iter().find(|result| {
        result.describes(gpu)
            && result.evidence.toolchain_name == target.name
            && result.evidence.revision == target.revision
            && state.is_current(result)
    }) else {
        return Some(Need::First);
    };
    let retest_interval = settings.retest_interval;
    let age = now.duration_since(result.evidence.tested_at);
    let is_older_than = |limit| age >= limit || age < -CLOCK_SLACK;
    let is_old = retest_interval.is_positive() && is_older_than(retest_interval);
    let is_partial =
        result.evidence.tested.cut_short_after.is_some() && is_older_than(AFTER_PARTIAL_RUN);
    // An upgrade is no reason to give a GPU that has failed another chance.
    let is_of_earlier_suite = !result.is_first_hand
        && result.evidence.tested.conformance.suite_version < settings.suite_version
        && has_passed(&result.evidence, standings);
    let routine =
        (is_old || is_partial || is_of_earlier_suite || result.recalled).then_some(Due::Routine);
    let soak = soaks::owed(state, gpu).map(|_| Due::Requested);
    result.due.max(routine).max(soak).map(Need::Again)
}

/// The addresses of the physical GPUs to keep from new pods, out of those that are `untested` and otherwise `open`.
///
/// Only a full node withholds busy GPUs: the scheduler counts a running pod against what is left, so on any other
/// node that would waste an idle GPU. One that has fallen idle stays withheld until it is tested.
pub fn withhold(
    withheld: &BTreeSet<String>,
    open: &[&Gpu],
    untested: &BTreeSet<&str>,
    busy: &[&Gpu],
    limit: usize,
) -> BTreeSet<String> {
    let idle = || {
        open.iter()
            .filter(|gpu| busy.iter().all(|busy| busy.id != gpu.id))
    };
    let node_is_full = idle().next().is_none();
    let rest_is_full = idle().all(|gpu| withheld.contains(&gpu.address));

    let addresses: BTreeSet<&String> = open.iter().map(|gpu| &gpu.address).collect();
    let (mut kept, mut others): (Vec<&String>, Vec<&String>) = addresses
        .into_iter()
        .filter(|address| untested.contains(address.as_str()))
        .partition(|address| withheld.contains(*address));
    kept.retain(|address| rest_is_full || busy.iter().all(|gpu| gpu.address != **address));
    others.retain(|_| node_is_full);
    kept.into_iter()
        .chain(others)
        .take(limit)
        .cloned()
        .collect()
}
