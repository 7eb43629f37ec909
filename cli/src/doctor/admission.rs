//! What dry runs show: whether the cluster admits our pods, and whether its API server reaches our webhook.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Pod, PodTemplateSpec},
};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::{Facts, Install, Outcome, Ruling, Unread, Webhook};
use crate::explain::Trial;

const POD_SECURITY: &str = "violates PodSecurity";
const NO_QUOTA: &str = "insufficient quota to match these scopes";
/// Nothing is pulled for a dry run.
const IMAGE: &str = "localhost/rocm-contract:trial";

/// A pod of the agent and one of the operator. Before an install, they have only what a cluster may object to.
pub fn trial_pods(
    namespace: &str,
    agent: Option<&DaemonSet>,
    operator: Option<&Deployment>,
) -> serde_json::Result<[Pod; 2]> {
    let pod = |installed: Option<&PodTemplateSpec>, likeness: Value| {
        let template = match installed {
            Some(template) => template.clone(),
            None => serde_json::from_value(json!({"spec": likeness}))?,
        };
        let metadata = ObjectMeta {
            generate_name: Some("rocm-contract-doctor-".to_owned()),
            namespace: Some(namespace.to_owned()),
            ..template.metadata.unwrap_or_default()
        };
        Ok::<_, serde_json::Error>(Pod {
            metadata,
            spec: template.spec,
            status: None,
        })
    };
    let privileged = json!({
        "containers": [{"name": "agent", "image": IMAGE, "securityContext": {"privileged": true}}],
        "volumes": [{"name": "root", "hostPath": {"path": "/"}}],
    });
    let critical = json!({
        "priorityClassName": "system-cluster-critical",
        "containers": [{"name": "operator", "image": IMAGE, "securityContext": {
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }}],
    });
    Ok([
        pod(
            agent.and_then(|set| Some(&set.spec.as_ref()?.template)),
            privileged,
        )?,
        pod(
            operator.and_then(|one| Some(&one.spec.as_ref()?.template)),
            critical,
        )?,
    ])
}

/// A revocation of nothing, with no author. It is admitted in any mode, and has an author only if the webhook answered.
pub fn trial_review() -> Value {
    json!({
        "apiVersion": "rocmcontract.io/v1alpha1",
        "kind": "RocmReview",
        "metadata": {"generateName": "doctor-"},
        "spec": {
            "fingerprint": "rocmhip-0000000000000000",
            "combination": {
                "platform": {"gfx": "gfx000", "deviceId": "0x0000", "computeUnits": 0, "driverVersion": "0"},
                "toolchain": {"hipVersion": "0"},
            },
            "decision": "Revoked",
            "reviewer": "kubectl rocm doctor",
            "reason": "A dry run, to see whether the webhook answers.",
            "suiteVersion": 1,
        },
    })
}

fn is_refused_with(trial: &Trial, words: &str) -> bool {
    trial
        .refusal
        .as_ref()
        .is_some_and(|why| why.contains(words))
}

fn unanswered(refusal: &str) -> Unread {
    Unread(format!(
        "A dry run of a pod was refused for another reason: {refusal}"
    ))
}

pub(super) fn pod_security(facts: &Facts) -> Ruling {
    let (trials, namespace) = (facts.trials.as_ref()?, &facts.namespace);
    let place = match &trials.stand_in {
        Some(other) => {
            format!("The namespace {other}, which stands in for {namespace} until that exists,")
        }
        None => format!("The namespace {namespace}"),
    };
    if is_refused_with(&trials.agent, POD_SECURITY) {
        let mut answer = Outcome::Failed
            .because(format!(
                "{place} refuses privileged pods, and the agent is one."
            ))
            .advise(format!(
                "Give {namespace} the privileged Pod Security level."
            ));
        if trials.stand_in.is_some() {
            answer = answer.then(format!("kubectl create namespace {namespace}"));
        }
        return Ok(answer.then(format!(
            "kubectl label namespace {namespace} --overwrite pod-security.kubernetes.io/enforce=privileged"
        )));
    }
    match &trials.agent.refusal {
        // Quota is the last step of admission, so a pod that it refuses has passed the others.
        Some(why) if !why.contains(NO_QUOTA) => Err(unanswered(why)),
        _ => Ok(Outcome::Ok.because(format!("{place} admits privileged pods."))),
    }
}

pub(super) fn priority_classes(facts: &Facts) -> Ruling {
    let trials = facts.trials.as_ref()?;
    let both = [&trials.agent, &trials.operator];
    let lacks_quota = both.iter().any(|trial| is_refused_with(trial, NO_QUOTA));
    if lacks_quota && facts.is_installed()? {
        return Ok(Outcome::Failed
            .because("This cluster admits a pod of a critical priority class only under a ResourceQuota, and none covers ours.")
            .advise("Upgrade the chart with priorityQuota=true, or set agent.priorityClassName and operator.priorityClassName to classes of your own."));
    }
    if lacks_quota {
        return Ok(Outcome::Ok.because("This cluster wants a ResourceQuota for critical priority classes, and the chart brings one."));
    }
    match &trials.operator.refusal {
        Some(why) => Err(unanswered(why)),
        None => Ok(
            Outcome::Ok.because("Pods may have the priority classes that the chart gives them.")
        ),
    }
}

pub(super) fn webhook(facts: &Facts, install: &Install) -> Ruling {
    Ok(match install.webhook.as_ref()? {
        Webhook::Answered => Outcome::Ok.because("The API server reaches the webhook."),
        Webhook::NotConfigured => Outcome::Warning
            .because("There is no webhook, so a pod gets an approved GPU whatever ROCm its image holds.")
            .advise("Set webhook.enabled=true."),
        Webhook::Silent => Outcome::Failed
            .because("The API server gets no answer from the webhook. In enforce mode it refuses every new GPU pod, and in audit mode it checks none.")
            .advise(format!("If the operator is ready, let the control plane reach {} of its pods. Where the control plane has no route to pods, give Helm --values examples/values-eks-overlay.yaml.", webhook_port(facts)))
    })
}

fn webhook_port(facts: &Facts) -> String {
    let containers = facts
        .operator_spec()
        .ok()
        .flatten()
        .into_iter()
        .flat_map(|spec| &spec.containers);
    let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
    match ports.find(|port| port.name.as_deref() == Some("webhook")) {
        Some(port) => format!("port {}", port.container_port),
        None => "the webhook's port".to_owned(),
    }
}
