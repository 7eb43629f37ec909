//! The whole install at a glance.

mod findings;
pub mod pending;
mod text;
pub mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use rocm_contract::{
    node::{ClosedGpus, Mode, NodeReport},
    review::Standing,
    verdict::Verdict,
};
use rocm_crds::RocmToolchain;
use serde::Serialize;

use crate::{
    cluster::Cluster,
    finding::{Finding, OUR_PODS},
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub components: Vec<Component>,
    /// How many agents run in each mode.
    pub modes: BTreeMap<&'static str, usize>,
    /// Nodes with an eligible GPU.
    pub nodes: usize,
    pub gpus: usize,
    pub offered: usize,
    pub closed: Vec<Closed>,
    /// What enforce mode would close on the nodes that audit.
    pub would_close: Vec<Closed>,
    /// How many reviewed combinations have each standing.
    pub reviews: BTreeMap<&'static str, usize>,
    pub claim_allowed: bool,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Serialize)]
pub struct Component {
    pub name: &'static str,
    pub ready: i32,
    pub desired: i32,
    /// Why the counts are unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Closed {
    pub reason: Verdict,
    pub gpus: usize,
    pub nodes: BTreeSet<String>,
}

impl Component {
    pub fn of_deployments(found: Result<Vec<Deployment>, impl Display>) -> Self {
        Self::summed("operator", found, |one| {
            Some((
                one.status.as_ref()?.ready_replicas.unwrap_or(0),
                one.spec.as_ref()?.replicas?,
            ))
        })
    }

    pub fn of_daemon_sets(found: Result<Vec<DaemonSet>, impl Display>) -> Self {
        Self::summed("agents", found, |one| {
            one.status
                .as_ref()
                .map(|now| (now.number_ready, now.desired_number_scheduled))
        })
    }

    fn summed<T>(
        name: &'static str,
        found: Result<Vec<T>, impl Display>,
        counts: fn(&T) -> Option<(i32, i32)>,
    ) -> Self {
        let (ready, desired) = found
            .iter()
            .flatten()
            .filter_map(counts)
            .fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        Self {
            name,
            ready,
            desired,
            error: found.err().map(|error| error.to_string()),
        }
    }
}

pub fn status(
    cluster: &Cluster,
    toolchains: &[RocmToolchain],
    components: Vec<Component>,
) -> Status {
    let reports = || cluster.nodes.values().map(|contract| &contract.report);
    let standings = cluster.standings();
    // Worked out here, so that it is right while the operator is down.
    let matrix = cluster.matrix();
    let reviewed: BTreeSet<&String> = cluster
        .reviews
        .values()
        .map(|review| &review.fingerprint)
        .collect();
    let reviews = reviewed
        .into_iter()
        .filter_map(|fingerprint| match standings.of(fingerprint) {
            Standing::Approved(_) => Some("approved"),
            Standing::Waiting(_) => Some("waiting"),
            Standing::Revoked => Some("revoked"),
            Standing::Expired => Some("expired"),
            Standing::Unreviewed => None,
        });
    let mut findings = component_findings(&components);
    findings.extend(findings::of_reviews(cluster, &standings, &matrix.rows));
    findings.extend(findings::of_unreadable(cluster));
    findings.extend(findings::of_nodes(cluster, &standings));
    findings.extend(toolchains.iter().filter_map(findings::of_toolchain));
    Status {
        components,
        modes: tally(reports().map(|report| {
            if report.mode == Mode::Audit {
                "audit"
            } else {
                "enforce"
            }
        })),
        nodes: matrix.nodes,
        gpus: reports().map(NodeReport::gpu_count).sum(),
        offered: reports().map(|report| report.offered.len()).sum(),
        closed: by_reason(cluster, |report| &report.closed),
        would_close: by_reason(cluster, |report| &report.would_close),
        reviews: tally(reviews),
        claim_allowed: matrix.claim_allowed,
        findings,
    }
}

fn tally(names: impl Iterator<Item = &'static str>) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}

fn by_reason(cluster: &Cluster, of: fn(&NodeReport) -> &Vec<ClosedGpus>) -> Vec<Closed> {
    let mut totals: BTreeMap<Verdict, Closed> = BTreeMap::new();
    for (name, contract) in &cluster.nodes {
        for ClosedGpus { ids, reason, .. } in of(&contract.report) {
            let closed = totals.entry(*reason).or_insert_with(|| Closed {
                reason: *reason,
                ..Closed::default()
            });
            closed.gpus += ids.len();
            closed.nodes.insert(name.clone());
        }
    }
    totals.into_values().rev().collect()
}

fn component_findings(components: &[Component]) -> Vec<Finding> {
    let finding = |one: &Component| match &one.error {
        Some(error) => Some(Finding::new("Unknown", error).about([one.name])),
        None if one.ready >= one.desired && one.desired > 0 => None,
        None => Some(
            Finding::new(
                "NotReady",
                format!(
                    "{} of {} pods are ready, so what is shown may be stale",
                    one.ready, one.desired
                ),
            )
            .about([one.name])
            .then(OUR_PODS),
        ),
    };
    components.iter().filter_map(finding).collect()
}
