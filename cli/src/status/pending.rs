//! Pending GPU pods that wait for a person: for a review, or because their platforms have gone.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use rocm_contract::{
    labels::{Labels, PLATFORM, node_labels},
    steering::{Catalog, NodeKind},
    text::some_of,
    verdict::Verdict,
};
use rocm_crds::{HELD_ANNOTATION, Images, RocmToolchain, demand::Demand, pod::SlimPod};

use super::workloads::workload;
use crate::{cluster::Cluster, explain::accepts_but_for_platform, finding::Finding};

/// Nodes that are alike to a pod. Even a large fleet has few such pools.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pool {
    labels: Labels,
    kind: NodeKind,
    offers_gpus: bool,
    /// Why its GPUs are closed, if that is for want of a review.
    awaits_review: Option<String>,
}

/// One finding for each cause.
pub fn waiting(
    cluster: &Cluster,
    toolchains: &[RocmToolchain],
    images: &Images,
    pods: &[SlimPod],
) -> Vec<Finding> {
    let (catalog, pools) = (cluster.catalog(toolchains, images), pools(cluster));
    let mut by_cause: BTreeMap<_, (&SlimPod, BTreeSet<String>)> = BTreeMap::new();
    for pod in pods {
        let is_waiting = pod.node_name().is_none() && pod.gpu_containers().next().is_some();
        if is_waiting && let Some(cause) = cause(pod, &pools, &catalog, images) {
            let (_, workloads) = by_cause.entry(cause).or_insert((pod, BTreeSet::new()));
            workloads.insert(workload(pod));
        }
    }
    let mut findings = Vec::new();
    for ((reason, message), (example, workloads)) in by_cause {
        let (namespace, name) = (example.namespace().unwrap_or_default(), example.name_any());
        let explain = format!("kubectl rocm explain -n {namespace} pod/{name}");
        findings.push(Finding::new(reason, message).about(workloads).then(explain));
    }
    findings
}

fn pools(cluster: &Cluster) -> BTreeSet<Pool> {
    let reports = cluster.nodes.values().map(|contract| &contract.report);
    let pools = reports.filter_map(|report| {
        let mut closed = report.closed.iter();
        let unreviewed = closed.find(|gpus| {
            matches!(
                gpus.reason,
                Verdict::Unreviewed | Verdict::Expired | Verdict::Revoked
            )
        });
        Some(Pool {
            labels: node_labels(report),
            kind: NodeKind::of(report)?,
            offers_gpus: !report.offered.is_empty(),
            awaits_review: unreviewed.map(|gpus| format!("the GPUs are closed: {}", gpus.message)),
        })
    });
    pools.collect()
}

fn cause(
    pod: &SlimPod,
    pools: &BTreeSet<Pool>,
    catalog: &Catalog,
    images: &Images,
) -> Option<(&'static str, String)> {
    if pod.image_gate().is_some() {
        return Some((
            "PodsRefused",
            pod.annotations().get(HELD_ANNOTATION)?.clone(),
        ));
    }
    let requirements = pod.requirements();
    let steered_to = requirements.confining_platforms();
    let is_steered_to = |pool: &&Pool| {
        let label = pool.labels.get(PLATFORM).map_or("", String::as_str);
        steered_to.as_ref().is_none_or(|all| all.contains(label))
    };
    let accepted = pools
        .iter()
        .filter(|pool| accepts_but_for_platform(&requirements, &pool.labels));
    let (demand, _) = Demand::of_pod(pod, images, catalog);
    let within_reach = accepted
        .filter(|pool| is_steered_to(pool) || requirements.follows_reviews())
        .filter(|pool| demand.lacking_code(&pool.kind.platforms).is_none());

    let (mut missing, mut is_any_left) = (None, false);
    for pool in within_reach {
        is_any_left = true;
        let review = catalog.missing_on(&pool.kind, &demand.needs);
        if review.is_none() && pool.offers_gpus {
            return None;
        }
        missing = missing.or(review).or_else(|| pool.awaits_review.clone());
    }
    if is_any_left {
        return Some(("PodsWaitForReview", missing?));
    }
    let platforms = some_of(steered_to?);
    let advice = if requirements.follows_reviews() {
        "they start when a node that they accept is approved"
    } else {
        "unless such a node is coming, create them again"
    };
    let message = format!(
        "no node that these pods accept has a platform that they were steered to ({platforms}); {advice}"
    );
    Some(("PlatformsGone", message))
}
