//! A GPU pod as the users of its namespace see it, who may read neither Nodes nor our resources.

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use rocm_contract::{labels::node_labels, outlook};
use rocm_crds::pod::SlimPod;

use super::{
    reported::{gates, placed, scheduler, summary, unmarked},
    scheduling::accepts_but_for_platform,
    trial::{Trial, of_warning},
    workload::wants_gpu,
};
use crate::{
    cluster::Cluster,
    finding::{Explanation, Finding, OUR_PODS},
};

/// Whether only the webhook can say more of this pod: it waits for the scheduler, and for no gate.
pub fn needs_trial(pod: &Pod) -> bool {
    let slim = SlimPod::from(pod);
    wants_gpu(pod) && slim.node_name().is_none() && gates(pod).is_empty()
}

/// `cluster` is there for a user who may read our resources, though not Nodes.
pub fn pod_in_namespace(
    pod: &Pod,
    events: &[Event],
    trial: Option<&Trial>,
    cluster: Option<&Cluster>,
) -> Explanation {
    let mut findings = if !wants_gpu(pod) {
        unmarked(pod)
    } else if needs_trial(pod) {
        waiting(pod, events, trial, cluster)
    } else if SlimPod::from(pod).node_name().is_some() {
        placed(pod)
    } else {
        gates(pod)
    };
    // These reach beyond the namespace, and would be forbidden.
    let is_allowed = |command: &String| command != OUR_PODS && !command.contains("explain node/");
    for finding in &mut findings {
        finding.next.retain(is_allowed);
    }
    Explanation {
        subject: format!("pod/{}", pod.name_any()),
        summary: summary(pod),
        findings,
    }
}

fn waiting(
    pod: &Pod,
    events: &[Event],
    trial: Option<&Trial>,
    cluster: Option<&Cluster>,
) -> Vec<Finding> {
    let mut findings = Vec::from_iter(operators_word(pod, events));
    match (trial.filter(|trial| !trial.was_not_allowed()), cluster) {
        (Some(trial), _) => {
            // A quota may have no room for a second such pod, which says nothing of this one.
            let is_ours = |why: &String| why.contains(".rocmcontract.io\" denied");
            let own = Trial {
                refusal: trial.refusal.clone().filter(is_ours),
                warnings: trial.warnings.clone(),
            };
            findings.extend(own.findings());
        }
        (None, Some(cluster)) => {
            let requirements = SlimPod::from(pod).requirements();
            let reports = cluster.nodes.values().map(|contract| &contract.report);
            let lines = outlook::of(reports.filter(|report| accepts_but_for_platform(&requirements, &node_labels(report))));
            findings.extend(lines.iter().map(|line| of_warning(line)));
        }
        (None, None) => findings.push(Finding::new(
            "Unknown",
            "to see the state of the GPUs, you need the right to create pods here or to read rocmcontracts",
        )),
    }
    findings.extend(scheduler(pod));
    findings
}

/// The operator's latest warning about the pod, but for a refusal at the gate, which the pod has since passed.
fn operators_word(pod: &Pod, events: &[Event]) -> Option<Finding> {
    let is_ours = |event: &&Event| {
        let reporter = event.reporting_component.as_deref().unwrap_or_default();
        event.involved_object.uid == pod.metadata.uid
            && reporter.starts_with("rocm")
            && event.type_.as_deref() == Some("Warning")
            && event.reason.as_deref() != Some("Refused")
    };
    let ours = events.iter().filter(is_ours);
    let latest = ours.max_by_key(|event| &event.event_time)?;
    Some(Finding::new(
        latest.reason.as_ref()?,
        latest.message.as_ref()?,
    ))
}

/// Adds whose job it is, where a message quotes a command that the namespace's users may not run.
pub fn leave_to_reviewers(findings: &mut [Finding]) {
    for finding in findings {
        if finding.message.contains("kubectl ") {
            let whose = "that command is for the cluster's reviewers, so pass this on to them";
            finding.details.push(whose.to_owned());
        }
    }
}
