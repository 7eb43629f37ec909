//! What a pod's own object says of why it does not run.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rocm_contract::dra::DRIVER;
use rocm_crds::{HELD_ANNOTATION, IMAGE_GATE, pod::SlimPod};

use crate::{
    finding::{Finding, OUR_PODS},
    output::{count, joined},
};

/// `kubectl VERB` for this pod.
pub fn command(verb: &str, pod: &Pod) -> String {
    let namespace = pod.namespace().unwrap_or_default();
    format!("kubectl {verb} pod -n {namespace} {}", pod.name_any())
}

pub fn phase(pod: &Pod) -> &str {
    let phase = pod.status.as_ref().and_then(|now| now.phase.as_deref());
    phase.unwrap_or("Pending")
}

pub fn summary(pod: &Pod) -> String {
    let slim = SlimPod::from(pod);
    let wants = slim.gpus_wanted();
    let asked = joined(wants.iter().map(|(&resource, &number)| match resource {
        DRIVER => format!("{} on {DRIVER}", count(number, "claim")),
        _ => format!("{number} {resource}"),
    }));
    match slim.node_name() {
        _ if wants.is_empty() && slim.has_claims() => {
            format!("has no claim that is known to be on {DRIVER}")
        }
        _ if wants.is_empty() => "asks for no AMD GPU, so rocm-contract leaves it alone".to_owned(),
        Some(node) => format!("{} on node {node}, asking for {asked}", phase(pod)),
        None => format!("waiting for a node with {asked}"),
    }
}

/// A pod that was created before its claim is recognised only when the scheduler finds that a GPU.
pub fn unmarked(pod: &Pod) -> Vec<Finding> {
    let slim = SlimPod::from(pod);
    Vec::from_iter(scheduler(pod).filter(|_| slim.has_claims() && slim.node_name().is_none()))
}

/// What the kubelet says of a pod that has a node.
pub fn placed(pod: &Pod) -> Vec<Finding> {
    let status = pod.status.clone().unwrap_or_default();
    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
    let mut findings = Vec::new();
    if let Some((reason, node)) = status.reason.as_ref().zip(node) {
        let finding = Finding::new(reason, status.message.clone().unwrap_or_default());
        findings.push(
            finding
                .then(format!("kubectl rocm explain node/{node}"))
                .then(command("delete", pod)),
        );
    }
    let containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    for (name, waiting) in
        containers.filter_map(|one| Some((&one.name, one.state.as_ref()?.waiting.as_ref()?)))
    {
        let usual = if SlimPod::from(pod).has_claims() {
            "the container has not started; the pod's Events say if its claim was refused"
        } else {
            "the pod has its GPUs; the container has not started"
        };
        let message = waiting.message.as_deref().unwrap_or(usual);
        let finding =
            Finding::new(waiting.reason.as_deref().unwrap_or("Waiting"), message).about([name]);
        findings.push(finding.then(command("describe", pod)));
    }
    findings
}

pub fn gates(pod: &Pod) -> Vec<Finding> {
    let gates = pod.spec.iter().flat_map(|spec| &spec.scheduling_gates);
    let (ours, others): (Vec<_>, Vec<_>) = gates
        .flatten()
        .map(|gate| &gate.name)
        .partition(|name| *name == IMAGE_GATE);
    let mut findings = Vec::new();
    if !ours.is_empty() {
        findings.push(match pod.annotations().get(HELD_ANNOTATION) {
            Some(why) => Finding {
                details: vec!["the pod starts by itself once that is fixed".to_owned()],
                ..Finding::new("Refused", why)
            },
            None => Finding::new(
                "ReadingImage",
                "the pod waits until the operator has read its image",
            )
            .then(command("describe", pod))
            .then(OUR_PODS),
        });
    }
    if !others.is_empty() {
        let message =
            "the scheduler does not look at the pod until whoever set these gates removes them";
        findings.push(Finding::new("SchedulingGated", message).about(others));
    }
    findings
}

pub fn scheduler(pod: &Pod) -> Option<Finding> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let scheduled = conditions.find(|condition| condition.type_ == "PodScheduled")?;
    Some(Finding::new("Scheduler", scheduled.message.as_ref()?))
}
