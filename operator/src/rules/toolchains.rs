//! Which nodes probe a toolchain image, and what they have found in it.

use std::collections::BTreeMap;

use rocm_contract::{
    evidence::Evidence, node::NodeReport, text::clip, toolchains::Observed, verdict::Verdict,
};
use rocm_crds::{Assignment, Coverage, RocmToolchain, ToolchainSpec, ToolchainStatus};

const MAX_OBSERVED: usize = 8;
/// A contract holds at most 64 toolchains, the host's among them.
const MAX_ASSIGNMENTS: usize = 63;

/// The images that a node is to probe: those that `select` it, on standby where it is not their representative.
pub fn assignments(
    toolchains: &BTreeMap<String, RocmToolchain>,
    select: impl Fn(&ToolchainSpec) -> bool,
    is_representative: impl Fn(&str) -> bool,
) -> Vec<Assignment> {
    let default = toolchains
        .iter()
        .find(|(_, toolchain)| toolchain.spec.default)
        .map(|(name, _)| name);
    let selecting = toolchains
        .iter()
        .filter(|(_, toolchain)| select(&toolchain.spec));
    let assignments = selecting.map(|(name, toolchain)| Assignment {
        name: name.clone(),
        revision: toolchain.spec.revision(),
        default: Some(name) == default,
        standby: toolchain.spec.coverage == Coverage::OnePerPlatform && !is_representative(name),
    });
    assignments.take(MAX_ASSIGNMENTS).collect()
}

/// A node that could probe a one-per-platform toolchain.
pub struct Candidate<'a> {
    pub name: &'a str,
    pub report: &'a NodeReport,
    pub is_assigned: bool,
    pub gpu_pods: usize,
}

/// One node for each set of platforms: one without faults, then the one that has the job, then the least busy.
pub fn representatives<'a>(candidates: impl IntoIterator<Item = Candidate<'a>>) -> Vec<&'a str> {
    let mut best = BTreeMap::new();
    for node in candidates {
        let has_fault = node
            .report
            .closed
            .iter()
            .any(|closure| closure.reason == Verdict::Unhealthy);
        let rank = (has_fault, !node.is_assigned, node.gpu_pods, node.name);
        best.entry(node.report.platforms())
            .and_modify(|other| *other = rank.min(*other))
            .or_insert(rank);
    }
    best.into_values().map(|(.., name)| name).collect()
}

pub fn status<'a>(
    name: &str,
    toolchain: &RocmToolchain,
    nodes: impl IntoIterator<Item = (&'a str, &'a NodeReport)>,
) -> ToolchainStatus {
    let mut status = ToolchainStatus {
        revision: toolchain.spec.revision(),
        observed: toolchain.observed().to_vec(),
        ..ToolchainStatus::default()
    };
    status.probed_at = toolchain.status.as_ref().and_then(|old| old.probed_at);
    let mut current: Vec<&Evidence> = Vec::new();
    for (node, report) in nodes {
        let is_current = |found: &&Evidence| {
            found.toolchain_name == name
                && found.revision == status.revision
                && report.is_current(found)
        };
        let before = current.len();
        current.extend(report.evidence.iter().filter(is_current));
        status.probed_nodes += usize::from(current.len() > before);
        if let Some(inconclusive) = report
            .inconclusive
            .iter()
            .find(|one| status.problem.is_none() && one.toolchain == name)
        {
            status.problem = Some(clip(&format!("{node}: {}", inconclusive.reason), 300));
        }
    }
    current.sort_by_key(|found| found.tested_at);
    for found in &current {
        remember(&mut status.observed, found, &current);
    }
    if let Some(latest) = current.last()
        && Some(latest.tested_at) > status.probed_at
    {
        follow_tag_back(&mut status.observed, latest, &current);
        status.probed_at = Some(latest.tested_at);
    }
    status
}

/// What is new goes first. What is known keeps its place, or a node with an old copy of the image would reorder them.
fn remember(observed: &mut Vec<Observed>, found: &Evidence, current: &[&Evidence]) {
    let seen = Observed {
        toolchain: found.combination.toolchain.clone(),
        image_digest: found.image_digest.clone(),
    };
    let is_same = |old: &&mut Observed| {
        let digests = old.image_digest.as_ref().zip(seen.image_digest.as_ref());
        old.toolchain == seen.toolchain && digests.is_none_or(|(old, new)| old == new)
    };
    if let Some(old) = observed.iter_mut().find(is_same) {
        old.image_digest = old.image_digest.take().or(seen.image_digest);
    } else if observed.len() < MAX_OBSERVED {
        observed.insert(0, seen);
    } else {
        replace_unused(observed, seen, current);
    }
}

/// A tag that has moved back shows as a new probe that finds older versions, while no node has the newest.
fn follow_tag_back(observed: &mut [Observed], latest: &Evidence, current: &[&Evidence]) {
    let position = |found: &Evidence| {
        observed
            .iter()
            .position(|old| old.toolchain == found.combination.toolchain)
    };
    let newest_is_gone = current.iter().all(|found| position(found) != Some(0));
    if let Some(at) = position(latest).filter(|_| newest_is_gone) {
        observed[..=at].rotate_right(1);
    }
}

/// Makes room in a full list by dropping the oldest entry that no node has.
fn replace_unused(observed: &mut Vec<Observed>, seen: Observed, current: &[&Evidence]) {
    let is_in_use = |old: &Observed| {
        current.iter().any(|found| {
            found.combination.toolchain == old.toolchain && found.image_digest == old.image_digest
        })
    };
    if let Some(unused) = observed.iter().rposition(|old| !is_in_use(old)) {
        observed.remove(unused);
        observed.insert(0, seen);
    }
}
