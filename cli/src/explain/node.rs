//! Why a node's GPUs are offered or closed, and what else is amiss there.

use std::fmt::Display;

use k8s_openapi::api::core::v1::Pod;
use rocm_contract::{
    group_ids,
    node::{DeviceGroup, Mode, NodeReport},
    review::Standings,
    text::some_of,
    verdict::{Verdict, node_rulings},
};

use super::{
    closed::{on_gpus, pods_on, why_closed},
    coverage,
};
use crate::{
    cluster::{Cluster, Contract},
    finding::{Explanation, Finding, OUR_PODS},
    incident::agents,
    output::{count, joined},
};

/// The same as [`node`], corrected by what the node's `agents` show.
pub fn node_under(
    cluster: &mut Cluster,
    name: &str,
    agents: Result<Vec<Pod>, impl Display>,
) -> Explanation {
    if let Ok(pods) = &agents {
        agents::discount_absent(cluster, pods);
    }
    let mut explanation = node(cluster, name);
    if let Err(error) = agents {
        let message =
            format!("this is what the agent last reported, and it may no longer run: {error}");
        explanation.findings.push(Finding::new("Unknown", message));
    }
    explanation
}

pub fn node(cluster: &Cluster, name: &str) -> Explanation {
    let subject = format!("node/{name}");
    let Some(contract) = cluster.nodes.get(name) else {
        return Explanation {
            subject,
            summary: "no contract".to_owned(),
            findings: vec![no_contract(cluster, name)],
        };
    };
    let (report, standings) = (&contract.report, cluster.standings());
    let mut findings = Vec::new();
    for closed in &report.closed {
        findings.push(why_closed(cluster, name, closed, &standings));
    }
    for closed in &report.would_close {
        let mut finding = why_closed(cluster, name, closed, &standings);
        finding
            .message
            .insert_str(0, "offered in audit mode; enforce mode would close: ");
        findings.push(finding);
    }
    findings.extend(in_doubt(name, report));
    findings.extend(against_reviews(report, &standings));
    findings.extend(coverage::failed_links(name, report));
    findings.extend(beside_the_gate(name, contract));
    findings.extend(coverage::covered(report));

    let mode = if report.mode == Mode::Audit {
        ", in audit mode"
    } else {
        ""
    };
    let (offered, gpus) = (report.offered.len(), count(report.gpu_count(), "GPU"));
    Explanation {
        subject,
        summary: format!("{offered} of {gpus} offered{mode}"),
        findings,
    }
}

fn no_contract(cluster: &Cluster, name: &str) -> Finding {
    let finding = match cluster.unreadable_contracts.get(name) {
        Some(why) => Finding::new(
            "UnreadableContract",
            format!("this kubectl-rocm cannot read it: {why}"),
        ),
        None => Finding::new(
            "NoContract",
            "no agent has reported; check its pod, node selector and tolerations",
        ),
    };
    finding.then(OUR_PODS)
}

fn in_doubt(name: &str, report: &NodeReport) -> impl Iterator<Item = Finding> {
    report.in_doubt.iter().map(move |doubt| {
        let message = format!(
            "since its last pass it has been used by {}",
            some_of(&doubt.pods)
        );
        let gpu = std::slice::from_ref(&doubt.address);
        Finding::new("ResultsInDoubt", message)
            .about(gpu)
            .then(on_gpus("history", name, gpu))
    })
}

/// The offered GPUs, and those on which the agent has not caught up with the reviews.
fn against_reviews(report: &NodeReport, standings: &Standings) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (id, ruling) in node_rulings(report, standings) {
        if is_behind(report, id, ruling.verdict) {
            let message = format!(
                "the reviews now give {}, but the agent has not reported it yet",
                ruling.verdict
            );
            findings.push((
                id.to_owned(),
                Finding::new("AgentBehind", message).then(OUR_PODS),
            ));
        } else if reported_verdict(report, id) == Verdict::Approved {
            findings.push((id.to_owned(), Finding::new("Offered", ruling.message)));
        }
    }
    group_ids(findings)
        .into_iter()
        .map(|(finding, ids)| finding.about(ids))
        .collect()
}

fn reported_verdict(report: &NodeReport, id: &str) -> Verdict {
    let mut all = report.closed.iter().chain(&report.would_close);
    let closed = all.find(|closed| closed.ids.iter().any(|other| other == id));
    closed.map_or(Verdict::Approved, |closed| closed.reason)
}

/// Whether the agent offers a GPU that the reviews close, or still waits for a review that is there.
pub fn is_behind(report: &NodeReport, id: &str, by_reviews: Verdict) -> bool {
    match reported_verdict(report, id) {
        Verdict::Approved => by_reviews != Verdict::Approved,
        Verdict::Unreviewed | Verdict::Expired | Verdict::Revoked => {
            by_reviews == Verdict::Approved
        }
        _ => false,
    }
}

fn beside_the_gate(name: &str, Contract { report, status }: &Contract) -> Vec<Finding> {
    let mut findings = Vec::new();
    for test in &report.inconclusive {
        let message = format!(
            "no result under toolchain {}: {}",
            test.toolchain, test.reason
        );
        let finding = Finding::new("Inconclusive", message).about(&test.ids);
        findings.push(finding.then(format!("kubectl rocm retest {name}")));
    }
    findings.extend(
        report
            .devices
            .iter()
            .filter(|group| !group.model.eligible)
            .map(not_eligible),
    );
    for problem in &report.problems {
        let finding = Finding::new(&problem.reason, &problem.message).about(&problem.card);
        let is_of_pod = matches!(problem.reason.as_str(), "NoAgent" | "AgentNotReady");
        findings.push(if is_of_pod {
            finding.then(OUR_PODS)
        } else {
            finding
        });
    }
    for drift in &status.drift {
        let finding = Finding::new(drift.reason, format!("drift: {drift}"));
        findings.push(finding.then(format!("kubectl rocm acknowledge {name}")));
    }
    if !status.held_labels.is_empty() {
        let labels = joined(&status.held_labels);
        let message = format!("{labels} keeps its old value while a running pod requires it");
        findings.push(Finding::new("HeldLabels", message).then(pods_on(name)));
    }
    if status.cordoned {
        let finding = Finding::new("Cordoned", "no probe pod runs while the node is cordoned");
        findings.push(finding.then(format!("kubectl uncordon {name}")));
    }
    findings
}

fn not_eligible(group: &DeviceGroup) -> Finding {
    let message = if group.model.integrated {
        "not served: an integrated GPU beside a discrete one, or excluded by the agent's settings"
    } else {
        "not served: excluded by the agent's settings"
    };
    Finding::new("NotEligible", message).about(&group.ids)
}
