//! A contract says what its agent last said. Whether that agent is still there is told by its pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use rocm_contract::{
    node::{ClosedGpus, NodeReport, Problem},
    verdict::Verdict,
};

use crate::cluster::Cluster;

const NO_AGENT: &str = "no agent runs on the node, so the kubelet gives no pod a GPU";

/// Corrects the contracts of nodes on which none of the agent `pods` runs, or none is ready.
pub fn discount_absent(cluster: &mut Cluster, pods: &[Pod]) {
    let mut is_ready_on: BTreeMap<&str, bool> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| is_running(pod)) {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        *is_ready_on.entry(node.unwrap_or_default()).or_default() |= is_ready(pod);
    }
    for (name, contract) in &mut cluster.nodes {
        let report = &mut contract.report;
        match is_ready_on.get(name.as_str()) {
            _ if report.devices.is_empty() => {}
            Some(true) => {}
            Some(false) => {
                let message = "the agent is not ready, so what it last reported may be out of date";
                report.problems.push(Problem::new("AgentNotReady", message));
            }
            None => withdraw_offers(report),
        }
    }
}

fn withdraw_offers(report: &mut NodeReport) {
    report.problems.push(Problem::new("NoAgent", NO_AGENT));
    report.would_close.clear();
    let ids = std::mem::take(&mut report.offered);
    if !ids.is_empty() {
        report.closed.push(ClosedGpus {
            ids,
            reason: Verdict::Withheld,
            message: NO_AGENT.to_owned(),
        });
    }
}

pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let statuses = pod
        .status
        .iter()
        .flat_map(|status| &status.container_statuses);
    statuses.flatten()
}

fn is_running(pod: &Pod) -> bool {
    let mut states = containers(pod).flat_map(|container| &container.state);
    states.any(|state| state.running.is_some())
}

/// When a node falls silent, only this condition changes.
fn is_ready(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| &status.conditions);
    conditions
        .flatten()
        .any(|one| one.type_ == "Ready" && one.status == "True")
}
