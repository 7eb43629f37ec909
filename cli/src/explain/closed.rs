//! Why some GPUs are closed. Commands are built from names that were checked, never from a node's own text.

use std::collections::BTreeSet;

use rocm_contract::{
    evidence::Evidence,
    node::{ClosedGpus, NodeReport},
    review::Standings,
    text::clip,
    verdict::{Verdict, counted_failures, evidence_verdict, passes},
};

use crate::{cluster::Cluster, finding::Finding, incident::is_plain, output::count};

const MAX_DETAILS: usize = 8;

pub fn pods_on(node: &str) -> String {
    format!("kubectl get pods -A --field-selector spec.nodeName={node}")
}

/// The command that does something to these GPUs and no other.
pub fn on_gpus(command: &str, node: &str, ids: &[String]) -> String {
    let ids = if ids.iter().all(|id| is_plain(id)) {
        ids.join(",")
    } else {
        "ID".to_owned()
    };
    format!("kubectl rocm {command} {node} --gpu {ids}")
}

pub fn why_closed(
    cluster: &Cluster,
    node: &str,
    closed: &ClosedGpus,
    standings: &Standings,
) -> Finding {
    let report = &cluster.nodes[node].report;
    let mut finding = Finding::new(closed.reason, &closed.message).about(&closed.ids);
    match closed.reason {
        Verdict::Untested if report.toolchains.is_empty() => {
            let advice = "install ROCm on the node, or declare an image in a RocmToolchain";
            finding.details.push(advice.to_owned());
            finding.next.push("kubectl get rocmtoolchains".to_owned());
        }
        Verdict::Untested => finding.next.push(format!("kubectl rocm retest {node}")),
        Verdict::Failed | Verdict::Unhealthy => {
            finding.next.push(on_gpus("retest", node, &closed.ids));
        }
        Verdict::Cordoned => add_cordon(&mut finding, node, report, &closed.ids),
        Verdict::Withheld | Verdict::LabelHeld => finding.next.push(pods_on(node)),
        _ => {}
    }
    let is_cause = |evidence: &&Evidence| {
        let verdict = evidence_verdict(&evidence.conformance, standings.of(&evidence.fingerprint));
        let is_under_cordon = (verdict, closed.reason) == (Verdict::Failed, Verdict::Cordoned);
        (verdict == closed.reason || is_under_cordon)
            && evidence.ids.iter().any(|id| closed.ids.contains(id))
    };
    for evidence in report.evidence.iter().filter(is_cause) {
        let fingerprint = evidence.combination.fingerprint();
        let approve = format!("kubectl rocm approve {fingerprint} --reason TEXT");
        match closed.reason {
            Verdict::Revoked => {
                let names = cluster.revocations(&fingerprint).join(" ");
                finding
                    .next
                    .push(format!("kubectl delete rocmreview {names}"));
            }
            Verdict::Failed => {
                add_failures(&mut finding, evidence, standings);
                add_blame(&mut finding, cluster, node, evidence, standings);
            }
            Verdict::Cordoned => add_failures(&mut finding, evidence, standings),
            Verdict::Expired => finding.next.push(format!("{approve} --expires WHEN")),
            _ => finding.next.push(approve),
        }
    }
    // Each toolchain under which a GPU fails would say the same.
    for lines in [&mut finding.details, &mut finding.next] {
        let mut seen = BTreeSet::new();
        lines.retain(|line| seen.insert(line.clone()));
    }
    finding
}

/// A cordon hides what else is held against its GPU.
fn add_cordon(finding: &mut Finding, node: &str, report: &NodeReport, ids: &[String]) {
    let is_among = |others: &[String]| others.iter().any(|id| ids.contains(id));
    let faults = report.faults.iter().filter(|fault| is_among(&fault.ids));
    finding
        .details
        .extend(faults.map(|fault| format!("it also has a fault: {}", fault.cause)));
    for cordon in report.cordons.iter().filter(|cordon| is_among(&cordon.ids)) {
        let command = if cordon.uncordoned_by.is_none() {
            "uncordon"
        } else {
            "history"
        };
        finding.next.push(on_gpus(
            command,
            node,
            std::slice::from_ref(&cordon.address),
        ));
    }
}

fn add_failures(finding: &mut Finding, evidence: &Evidence, standings: &Standings) {
    let standing = standings.of(&evidence.fingerprint);
    let counted: Vec<&str> = counted_failures(&evidence.conformance, standing).collect();
    let failures = evidence
        .conformance
        .failures
        .iter()
        .filter(|one| counted.contains(&one.case.as_str()));
    let with_detail = failures
        .filter(|failure| !failure.detail.is_empty())
        .take(MAX_DETAILS);
    // Wrong values differ from run to run, so a case that is there already is not given again.
    let is_told = |case: &str| {
        finding
            .details
            .iter()
            .any(|line| line.starts_with(&format!("{case}: ")))
    };
    let with_detail: Vec<_> = with_detail
        .filter(|failure| !is_told(&failure.case))
        .collect();
    finding.details.extend(
        with_detail
            .iter()
            .map(|failure| format!("{}: {}", failure.case, clip(&failure.detail, 200))),
    );
}

/// The GPUs that pass the combination, and have not failed it under any toolchain's name or at an earlier test.
fn passing_gpus(cluster: &Cluster, fingerprint: &str, standings: &Standings) -> usize {
    let (mut passing, mut failing) = (BTreeSet::new(), BTreeSet::new());
    for (node, found) in cluster.evidence(fingerprint) {
        let has_passed = passes(&found.conformance, standings.of(fingerprint));
        for id in &found.ids {
            let is_sound = has_passed && !has_failed_after_passing(&cluster.nodes[node].report, id);
            if is_sound { &mut passing } else { &mut failing }.insert((node, id));
        }
    }
    passing.difference(&failing).count()
}

fn has_failed_after_passing(report: &NodeReport, id: &String) -> bool {
    let mut faults = report.faults.iter();
    faults.any(|fault| fault.failed_toolchain.is_some() && fault.ids.contains(id))
}

/// A waiver holds for the whole fleet and would let a faulty GPU compute wrong answers, so it is the last thing suggested.
fn add_blame(
    finding: &mut Finding,
    cluster: &Cluster,
    node: &str,
    evidence: &Evidence,
    standings: &Standings,
) {
    let report = &cluster.nodes[node].report;
    let others = passing_gpus(cluster, &evidence.fingerprint, standings);
    if others > 0 {
        let others = count(others, "other GPU");
        finding.details.push(format!(
            "{others} passed the same combination, so suspect this hardware"
        ));
    } else if finding
        .about
        .iter()
        .any(|id| has_failed_after_passing(report, id))
    {
        let advice =
            "it passed this combination before, so suspect its hardware, or a change on the node";
        finding.details.push(advice.to_owned());
    } else if evidence.conformance.passed > 0 {
        finding.details.push(
            "no GPU passes this combination; waive a case only if no job depends on it".to_owned(),
        );
        let fingerprint = evidence.combination.fingerprint();
        finding.next.push(format!(
            "kubectl rocm approve {fingerprint} --waive CASE --reason TEXT"
        ));
    }
}
