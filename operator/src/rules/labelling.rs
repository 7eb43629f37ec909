//! Which of a node's labels to change.

use std::collections::BTreeMap;

use rocm_contract::{
    amd_labels::{amd_labels, is_labellers},
    labels::{
        Labels, PLATFORM, REVIEWED, comes_from_probing, is_later_approval, is_ours, node_labels,
    },
    node::NodeReport,
};

use super::{pending::Awaited, workload::Workload};

/// `None` removes a label.
pub type LabelChanges = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Relabelling {
    pub changes: LabelChanges,
    /// Labels that would change, but that a running pod requires.
    pub held: Vec<String>,
}

/// What the operator knows of a node beyond its report.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub awaited: &'a Awaited,
    pub is_reviewed: bool,
    /// The GPUs that were accepted are all missing, and no one has acknowledged that. They may be back in a moment.
    pub has_lost_gpus: bool,
}

fn is_managed(key: &str, with_amd: bool) -> bool {
    is_ours(key) || (with_amd && is_labellers(key))
}

/// The labels `given` to a new Node, with those of ours that the `former` Node of its name had.
pub fn restored(given: Labels, former: Labels, with_amd: bool) -> Labels {
    former
        .into_iter()
        .filter(|(key, _)| is_managed(key, with_amd))
        .chain(given)
        .collect()
}

/// Only keys that we write are touched, and none whose change would make a restarting kubelet kill a pod.
pub fn relabel(
    current: &Labels,
    report: &NodeReport,
    situation: Situation,
    with_amd: bool,
    pods: &[&Workload],
) -> Relabelling {
    let mut wanted = node_labels(report);
    if report.gpu_count() > 0 {
        wanted.insert(REVIEWED.to_owned(), situation.is_reviewed.to_string());
    }
    wanted.extend(situation.awaited.labels(wanted.get(PLATFORM), current));
    if with_amd {
        wanted.extend(amd_labels(report));
    }
    let awaits_probe = report.eligible().any(|group| {
        report
            .main_evidence()
            .all(|found| found.combination.platform != group.model.platform)
    });
    let is_stale = |key: &&String| {
        let is_kept = wanted.contains_key(*key)
            || situation.has_lost_gpus
            || (awaits_probe && comes_from_probing(key));
        is_managed(key, with_amd) && !is_kept
    };
    let mut changes: LabelChanges = current
        .keys()
        .filter(is_stale)
        .map(|key| (key.clone(), None))
        .collect();
    changes.extend(
        wanted
            .into_iter()
            .filter(|(key, value)| current.get(key) != Some(value))
            .map(|(key, value)| (key, Some(value))),
    );

    let mut held = Vec::new();
    // Holding a label for one pod can matter to another's alternatives, so this runs until nothing more is held.
    while let Some(keys) = pods
        .iter()
        .map(|pod| breaking_keys(pod, current, &changes))
        .find(|keys| !keys.is_empty())
    {
        changes.retain(|key, _| !keys.contains(key));
        held.extend(keys);
    }
    // A later approval that is held speaks of the old platform, so the node must go on saying that it has that one.
    let draws_pods = |key: &String| situation.awaited.draws_pods(key, current);
    if held.iter().any(draws_pods) && changes.remove(PLATFORM).is_some() {
        held.push(PLATFORM.to_owned());
    }
    held.retain(|key| !is_later_approval(key));
    held.sort();
    Relabelling { changes, held }
}

/// The changes to leave out so that `pod` still matches its node.
fn breaking_keys(pod: &Workload, current: &Labels, changes: &LabelChanges) -> Vec<String> {
    let may_use_gpu = pod.uses_gpu() || pod.has_claims;
    let mentioned = changes
        .keys()
        .filter(|key| (may_use_gpu || *key == PLATFORM) && pod.requirements.mentions(key));
    let mentioned: Vec<&String> = mentioned.collect();
    let breaks = |keys: &[&String]| {
        let mut labels = current.clone();
        for key in keys {
            labels.remove(*key);
            labels.extend(changes[*key].clone().map(|value| ((*key).clone(), value)));
        }
        !pod.requirements.admit_labels(&labels)
    };
    if mentioned.is_empty() || breaks(&[]) || !breaks(&mentioned) {
        return Vec::new();
    }
    let alone: Vec<&String> = mentioned
        .iter()
        .copied()
        .filter(|key| breaks(&[key]))
        .collect();
    let breaking = if alone.is_empty() { mentioned } else { alone };
    breaking.into_iter().cloned().collect()
}
