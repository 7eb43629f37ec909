//! Where a pod may go: to platforms on which its toolchains are approved and its GPU code can run.

use std::collections::{BTreeMap, BTreeSet};

use rocm_contract::{
    code::Loader,
    identity::{HOST_TOOLCHAIN, Platform},
    labels::{GFX, PLATFORM, is_later_approval},
    steering::{Catalog, NodeKind},
    text::{clip, some_of},
};
use rocm_crds::{
    affinity::{Known, Requirements},
    demand::Demand,
    pod::SlimPod,
};

use super::refusal::Refusal;

pub struct Course {
    /// The values of the platform label that the pod is to require.
    pub platforms: Vec<String>,
    /// The label by which it is to accept a platform that is approved while it waits.
    pub later_label: String,
    /// For a pod that uses its node's ROCm, the values of the fingerprint label on the nodes where that is approved.
    /// They are only preferred: a label that a running pod requires cannot change.
    pub hosts: Vec<String>,
    /// The names of its toolchains, with commas between them.
    pub toolchains: String,
}

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub name: &'a str,
    /// Absent if the node has reported no GPU.
    pub kind: Option<&'a NodeKind>,
}

/// Platforms by the value of the platform label.
pub type Allowed<'a> = BTreeMap<String, BTreeSet<&'a Platform>>;

/// Whether a node is taken to have the labels of later approvals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Later {
    Given,
    Absent,
}

/// With no toolchain to approve, the per-GPU gate is all that is needed.
pub fn allowed<'a>(catalog: &'a Catalog, demand: &Demand) -> Allowed<'a> {
    let mut allowed = if demand.needs.is_empty() {
        catalog.known_platforms()
    } else {
        catalog.allowed(&demand.needs)
    };
    let mut has_code_for = BTreeMap::new();
    allowed.retain(|_, platforms| {
        platforms.iter().all(|platform| {
            let known = has_code_for.entry(Loader::of(platform));
            *known.or_insert_with(|| demand.lacking_code([*platform]).is_none())
        })
    });
    allowed
}

pub fn plan(pod: &SlimPod, catalog: &Catalog, demand: &Demand) -> Result<Course, Refusal> {
    let (allowed, requirements) = (allowed(catalog, demand), pod.requirements());
    let mut candidates = allowed.iter();
    if !candidates.any(|(label, platforms)| accepts(&requirements, label, platforms, Later::Given))
    {
        return Err(why_nowhere(&requirements, catalog, demand));
    }
    let names = demand.toolchain_names();
    Ok(Course {
        platforms: allowed.into_keys().collect(),
        later_label: demand.later_label(),
        hosts: if names.contains(HOST_TOOLCHAIN) {
            catalog.approved_hosts()
        } else {
            Vec::new()
        },
        toolchains: Vec::from_iter(names).join(","),
    })
}

/// Missing code comes first, since no review would mend it.
fn why_nowhere(requirements: &Requirements, catalog: &Catalog, demand: &Demand) -> Refusal {
    let can_run = |label: &str, platforms: &BTreeSet<&Platform>| {
        accepts(requirements, label, platforms, Later::Given)
            && demand.lacking_code(platforms.iter().copied()).is_none()
    };
    let mut accepted = catalog.known_platforms();
    accepted.retain(|label, platforms| accepts(requirements, label, platforms, Later::Given));
    let runs_somewhere = accepted.iter().any(|(label, set)| can_run(label, set));
    let lacking = demand.lacking_code(accepted.values().flatten().copied());
    if !runs_somewhere && let Some(code) = lacking.or(demand.code.first()) {
        return Refusal::NoCode(code.to_string());
    }
    let toolchains = some_of(demand.toolchain_names());
    let missing = catalog.missing_reviews(&demand.needs, can_run);
    if catalog.allowed(&demand.needs).is_empty() {
        Refusal::ApprovedNowhere {
            toolchains,
            missing,
        }
    } else {
        Refusal::ApprovedElsewhere {
            toolchains,
            missing,
        }
    }
}

/// It goes by the node's contract, since its labels may be held at old values.
pub fn check_node(node: Target, catalog: &Catalog, demand: &Demand) -> Result<(), Refusal> {
    let name = || clip(node.name, 253);
    let missing = match node.kind {
        Some(kind) => {
            if let Some(code) = demand.lacking_code(&kind.platforms) {
                let (code, node) = (code.to_string(), name());
                return Err(Refusal::NoCodeForNode { code, node });
            }
            catalog.missing_on(kind, &demand.needs)
        }
        None => Some("the node has reported no GPU".to_owned()),
    };
    missing.map_or(Ok(()), |missing| {
        Err(Refusal::NotOnNode {
            toolchains: some_of(demand.toolchain_names()),
            node: name(),
            missing,
        })
    })
}

/// Whether the pod can already go only where it may, for when its affinity can no longer be edited.
pub fn is_confined(pod: &SlimPod, catalog: &Catalog, demand: &Demand) -> bool {
    let (allowed, requirements) = (allowed(catalog, demand), pod.requirements());
    let own = demand.later_label();
    let confining = requirements.confining_platforms_beside(|label| label == own);
    confining.is_some_and(|platforms| {
        platforms
            .into_iter()
            .all(|platform| allowed.contains_key(platform))
    })
}

/// Whether the pod's own requirements allow a node with these platforms, going by the labels that follow from them.
pub fn accepts(
    requirements: &Requirements,
    label: &str,
    platforms: &BTreeSet<&Platform>,
    later: Later,
) -> bool {
    let targets: BTreeSet<&str> = platforms
        .iter()
        .map(|platform| platform.gfx.as_str())
        .collect();
    let only_target = targets.first().copied().filter(|_| targets.len() == 1);
    let counts_another_target = |key: &str| {
        let counted = key
            .strip_prefix(GFX)
            .and_then(|rest| rest.strip_prefix('.'));
        counted.is_some_and(|target| !targets.contains(target))
    };
    requirements.admit(|key| match key {
        PLATFORM => Known::Is(label),
        GFX => only_target.into(),
        _ if counts_another_target(key) => Known::Absent,
        _ if later == Later::Absent && is_later_approval(key) => Known::Absent,
        _ => Known::Unknown,
    })
}
