//! What one node's labels, taints and contract status should be.

use k8s_openapi::api::core::v1::Taint;
use rocm_contract::{
    baseline::Baseline,
    drift,
    labels::{Labels, PLATFORM},
    new_cases::NewCases,
    node::NodeReport,
    steering::label_is_safe,
};
use rocm_crds::{Assignment, ContractStatus, ProbeOutcome};

use super::{
    incident,
    labelling::{LabelChanges, Situation, relabel},
    pending::Awaited,
    probe_pod, status,
    workload::Workload,
};

/// A node and its contract as they are.
pub struct Facts<'a> {
    pub report: &'a NodeReport,
    pub generation: Option<i64>,
    pub acknowledgement: Option<&'a str>,
    pub status: Option<&'a ContractStatus>,
    pub labels: &'a Labels,
    pub is_cordoned: bool,
    pub pods: &'a [&'a Workload],
    pub assignments: Vec<Assignment>,
    pub probe: Option<ProbeOutcome>,
    /// Those of the whole fleet.
    pub new_cases: &'a [NewCases],
    pub awaited: &'a Awaited,
}

pub struct Wanted {
    pub label_changes: LabelChanges,
    pub status: ContractStatus,
}

pub fn wanted(facts: Facts, context: drift::Context, with_amd_labels: bool) -> Wanted {
    let (report, standings, nothing) = (facts.report, context.standings, Baseline::default());
    let accepted = facts
        .status
        .map(|before| &before.accepted)
        .or(report.last_accepted.as_ref())
        .unwrap_or(&nothing);
    let (accepted, drift) = drift::assess(report, accepted, facts.acknowledgement, context);
    let mut status = ContractStatus {
        observed_generation: facts.generation,
        summary: status::summary(report, standings),
        drift,
        accepted,
        toolchains: facts.assignments,
        probe: facts.probe,
        cordoned: facts.is_cordoned,
        new_cases: concerning(report, facts.new_cases),
        doubts_told: report.in_doubt.iter().map(incident::doubt_key).collect(),
        ..ContractStatus::default()
    };
    if facts.is_cordoned {
        call_off_probes(&mut status, report);
    }
    let conditions = facts.status.map_or(&[][..], |before| &before.conditions);
    status.conditions = status::conditions(report, standings, &status, conditions, context.now);

    let situation = Situation {
        awaited: facts.awaited,
        is_reviewed: status::is_reviewed(&status),
        has_lost_gpus: report.devices.is_empty() && !status.accepted.devices.is_empty(),
    };
    let relabelling = relabel(facts.labels, report, situation, with_amd_labels, facts.pods);
    status.platform_label = match relabelling.changes.get(PLATFORM) {
        Some(changed) => changed.clone(),
        None => facts.labels.get(PLATFORM).cloned(),
    };
    let is_platform_held = relabelling.held.iter().any(|key| key == PLATFORM);
    let misleads = |label: &String| !label_is_safe(standings, label, &report.platforms());
    status.held_label_misleads =
        is_platform_held && status.platform_label.as_ref().is_some_and(misleads);
    status.held_labels = relabelling.held;
    Wanted {
        label_changes: relabelling.changes,
        status,
    }
}

/// They are sent before the node has run the newer suite, so that a GPU which fails it closes at once.
fn concerning(report: &NodeReport, of_fleet: &[NewCases]) -> Vec<NewCases> {
    let is_tested_here = |cases: &&NewCases| {
        let mut evidence = report.evidence.iter();
        evidence.any(|found| found.fingerprint == cases.fingerprint)
    };
    of_fleet.iter().filter(is_tested_here).cloned().collect()
}

/// AMD's GPU operator sets these while it replaces a node's driver, and while its GPUs are partitioned.
pub fn is_maintenance_taint(taint: &Taint) -> bool {
    matches!(taint.key.as_str(), "amd-gpu-driver-upgrade" | "amd-dcm")
}

/// A probe pod would hold up a drain, and keep the driver from being unloaded.
fn call_off_probes(status: &mut ContractStatus, report: &NodeReport) {
    for assignment in &mut status.toolchains {
        assignment.standby = true;
    }
    if let (Some(request), None) = (&report.probe_request, &status.probe) {
        status.probe = Some(probe_pod::failed(&request.id, "the node is cordoned"));
    }
}

/// The taints to leave, if the one with `startup_key` is due to go: it stays until the node offers a GPU.
pub fn untainted<'a>(
    taints: &'a [Taint],
    startup_key: &str,
    report: &NodeReport,
) -> Option<Vec<&'a Taint>> {
    let others: Vec<&Taint> = taints
        .iter()
        .filter(|taint| taint.key != startup_key)
        .collect();
    (!report.offered.is_empty() && others.len() < taints.len()).then_some(others)
}
