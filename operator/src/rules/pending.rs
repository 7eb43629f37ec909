//! Pending pods follow reviews: the labels that open a newly approved platform to them, and who is left waiting.
//!
//! A steered pod accepts a node whose label `approved.DEMAND` is greater than the second at which it was steered. So a
//! label is of use only to the pods that were waiting when it was set. One that a running pod holds draws no later pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use jiff::Timestamp;
use rocm_contract::{
    identity::Platform,
    labels::{Labels, PLATFORM, is_later_approval},
    steering::Catalog,
};
use rocm_crds::{Images, affinity::Requirements, demand::Demand, pod::GpuContainer};

use super::{
    course::{self, Allowed, Later},
    status::Notice,
    workload::Workload,
};

/// How far the clock of the replica that steered a pod may be ahead of this one's.
const CLOCK_SKEW_SECONDS: i64 = 300;

/// What the pending pods ask of the nodes' labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Awaited {
    /// By the value of the platform label: the least value that each label must have there.
    pub by_platform: BTreeMap<String, BTreeMap<String, i64>>,
    /// By label: when the first of the pods that ask for it was steered.
    pub since: BTreeMap<String, i64>,
}

impl Awaited {
    /// The later approvals that a node should have, given its `current` labels and the label that its platforms give.
    pub fn labels(&self, platform: Option<&String>, current: &Labels) -> Labels {
        let Some(needed) = platform.and_then(|platform| self.by_platform.get(platform)) else {
            return Labels::new();
        };
        // These go together once none is needed, so that a long queue does not write every node once for each image.
        let mut labels = current.clone();
        labels.retain(|key, _| is_later_approval(key) && !self.draws_pods(key, current));
        for (key, least) in needed {
            let value = number(current, key).map_or(*least, |value| value.max(*least));
            labels.insert(key.clone(), value.to_string());
        }
        labels
    }

    /// Whether a pending pod could be given the node by its label `key`.
    pub fn draws_pods(&self, key: &str, labels: &Labels) -> bool {
        let both = number(labels, key).zip(self.since.get(key));
        both.is_some_and(|(value, since)| value > *since)
    }
}

fn number(labels: &Labels, key: &str) -> Option<i64> {
    labels.get(key)?.parse().ok()
}

/// Goes through the pending pods, and adds up what they await.
pub struct Queue<'a> {
    catalog: &'a Catalog,
    images: &'a Images,
    present: Allowed<'a>,
    /// When a pod can have been steered. Any other time is its author's, and must not reach a label.
    seconds: Range<i64>,
    /// Pods with the same containers have the same demand.
    demands: BTreeMap<&'a [Arc<GpuContainer>], Judged<'a>>,
    pub awaited: Awaited,
}

struct Judged<'a> {
    demand: Demand<'a>,
    label: String,
    allowed: BTreeSet<String>,
}

impl<'a> Queue<'a> {
    pub fn new(catalog: &'a Catalog, images: &'a Images, now: Timestamp) -> Self {
        Self {
            catalog,
            images,
            present: catalog.present_platforms(),
            seconds: 0..now.as_second() + CLOCK_SKEW_SECONDS,
            demands: BTreeMap::new(),
            awaited: Awaited::default(),
        }
    }

    /// Returns what to tell the pod, if no node that is there can take it until someone acts.
    pub fn add(&mut self, pod: &'a Workload) -> Option<Notice> {
        let (catalog, images, requirements) = (self.catalog, self.images, &pod.requirements);
        if !requirements.mentions(PLATFORM) {
            return None;
        }
        let judged = self.demands.entry(&pod.containers).or_insert_with(|| {
            let demand = Demand::as_admitted(&pod.containers, images, catalog);
            Judged {
                label: demand.later_label(),
                allowed: course::allowed(catalog, &demand).into_keys().collect(),
                demand,
            }
        });
        for (label, since) in requirements.later_approvals() {
            let first = self.awaited.since.entry(label.to_owned()).or_insert(since);
            *first = since.min(*first);
        }
        // The label must be that of what the pod demands now, whatever its author or an earlier steering has written.
        let own = requirements
            .later_approvals()
            .filter(|(label, _)| *label == judged.label);
        let since = own.map(|(_, since)| since).max();
        let since = since.filter(|since| self.seconds.contains(since));

        let (mut is_listed, mut can_start) = (false, false);
        for (platform, members) in &self.present {
            let accepts = |later| course::accepts(requirements, platform, members, later);
            let is_allowed = judged.demand.is_empty() || judged.allowed.contains(platform);
            if accepts(Later::Absent) {
                is_listed = true;
                can_start |= is_allowed;
            } else if let Some(since) = since.filter(|_| is_allowed && accepts(Later::Given)) {
                let labels = self.awaited.by_platform.entry(platform.clone());
                let least = labels.or_default().entry(judged.label.clone());
                let least = least.or_default();
                *least = (since + 1).max(*least);
                can_start = true;
            }
        }
        if can_start {
            return None;
        }
        Some(match (since, is_listed) {
            (None, false) => gone_for_good(),
            _ => awaits_review(requirements, &judged.demand, catalog, is_listed),
        })
    }
}

fn gone_for_good() -> Notice {
    let message = "no node that this pod accepts has a platform that it was steered to, and it cannot follow later \
                   approvals; unless such a node is coming, create the pod again";
    Notice {
        is_warning: true,
        reason: "PlatformsGone".to_owned(),
        message: message.to_owned(),
    }
}

fn awaits_review(
    requirements: &Requirements,
    demand: &Demand,
    catalog: &Catalog,
    is_listed: bool,
) -> Notice {
    let would_do = |label: &str, platforms: &BTreeSet<&Platform>| {
        course::accepts(requirements, label, platforms, Later::Given)
            && demand.lacking_code(platforms.iter().copied()).is_none()
    };
    let missing = catalog.missing_reviews(&demand.needs, would_do);
    let reason = if is_listed {
        "NotApproved"
    } else {
        "PlatformsGone"
    };
    Notice {
        is_warning: true,
        reason: reason.to_owned(),
        message: format!(
            "no node that this pod accepts has a platform that is approved for it, and it starts when one has: {missing}"
        ),
    }
}
