//! The pod that probes a toolchain image on one node, and what its state amounts to.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{
        Affinity, Capabilities, Container, EnvVar, LocalObjectReference, NodeAffinity,
        NodeSelector, NodeSelectorTerm, Pod, PodSecurityContext, PodSpec, ResourceRequirements,
        SeccompProfile, SecurityContext, Taint, Toleration,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::OwnerReference},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use rocm_contract::{
    check::Check,
    node::{NodeReport, ProbeRequest},
    probe::{busy_cores, peak_memory_mib},
    text::clip,
};
use rocm_crds::{
    PROBE_BINARY, PROBE_MOUNT, PROBE_RESOURCE, ProbeOutcome, RocmToolchain, affinity::one_of,
};

pub const ID_LABEL: &str = "rocmcontract.io/probe-id";
/// An annotation, since a node's name can be too long for a label.
const NODE_ANNOTATION: &str = "rocmcontract.io/node";
/// A pod that no node takes must not hold one of the few places for the whole deadline.
const SCHEDULING_DEADLINE: SignedDuration = SignedDuration::from_mins(2);
const NOBODY: i64 = 65532;
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const MAX_FAILURE: usize = 300;

/// An agent's request, with all that its pod is made from.
pub struct Order<'a> {
    pub node: &'a str,
    pub taints: &'a [Taint],
    pub node_millicores: Option<usize>,
    /// The most that the agent could give the pod.
    pub idle_gpus: usize,
    pub report: &'a NodeReport,
    pub request: &'a ProbeRequest,
    pub toolchain: &'a RocmToolchain,
}

pub fn name(request: &ProbeRequest) -> String {
    format!("rocm-probe-{}", request.id)
}

pub fn node_of(pod: &Pod) -> &str {
    pod.annotations()
        .get(NODE_ANNOTATION)
        .map_or("", String::as_str)
}

pub fn request_id(pod: &Pod) -> &str {
    pod.labels().get(ID_LABEL).map_or("", String::as_str)
}

/// It meets the restricted Pod Security level and has no token. The agent supplies the GPUs, the program and a folder.
///
/// `kubectl drain` stops at a pod that has an `emptyDir` or no controller, so it has a controller and no volume.
pub fn manifest(order: &Order, arguments: &[String]) -> Pod {
    let owner = order.toolchain.owner_ref(&()).map(|owner| OwnerReference {
        controller: Some(true),
        ..owner
    });
    let labels = [
        (ID_LABEL, order.request.id.as_str()),
        ("app.kubernetes.io/name", "rocm-contract"),
        ("app.kubernetes.io/component", "probe"),
    ];
    let secrets = order.toolchain.spec.image_pull_secrets.iter();
    let secrets = secrets.map(|secret| LocalObjectReference {
        name: secret.name.clone(),
    });
    Pod {
        metadata: ObjectMeta {
            name: Some(name(order.request)),
            labels: Some(
                labels
                    .map(|(key, value)| (key.to_owned(), value.to_owned()))
                    .into(),
            ),
            annotations: Some([(NODE_ANNOTATION.to_owned(), order.node.to_owned())].into()),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: Some(PodSpec {
            restart_policy: Some("Never".to_owned()),
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            termination_grace_period_seconds: Some(1),
            image_pull_secrets: Some(secrets.collect()),
            affinity: Some(only_on(order.node)),
            tolerations: Some(tolerations(order.taints)),
            security_context: Some(as_nobody(order.report)),
            containers: vec![container(order, arguments)],
            ..PodSpec::default()
        }),
        status: None,
    }
}

/// Through the scheduler, which waits until the kubelet has published the probe resource.
fn only_on(node: &str) -> Affinity {
    let term = NodeSelectorTerm {
        match_expressions: None,
        match_fields: Some(vec![one_of("metadata.name", [node.to_owned()])]),
    };
    Affinity {
        node_affinity: Some(NodeAffinity {
            required_during_scheduling_ignored_during_execution: Some(NodeSelector {
                node_selector_terms: vec![term],
            }),
            ..NodeAffinity::default()
        }),
        ..Affinity::default()
    }
}

/// The node's taints are named one by one, since tolerating every taint would tolerate a cordon too.
fn tolerations(taints: &[Taint]) -> Vec<Toleration> {
    let tolerate = |taint: &Taint| Toleration {
        key: Some(taint.key.clone()),
        operator: Some("Exists".to_owned()),
        ..Toleration::default()
    };
    taints
        .iter()
        .filter(|taint| taint.key != CORDON_TAINT)
        .map(tolerate)
        .collect()
}

fn as_nobody(report: &NodeReport) -> PodSecurityContext {
    let groups = report
        .device_group_id
        .iter()
        .chain(&report.render_group_ids);
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(NOBODY),
        run_as_group: Some(NOBODY),
        supplemental_groups: Some(groups.map(|group| i64::from(*group)).collect()),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".to_owned(),
            localhost_profile: None,
        }),
        ..PodSecurityContext::default()
    }
}

fn container(order: &Order, arguments: &[String]) -> Container {
    let spec = &order.toolchain.spec;
    let folder = format!("{PROBE_MOUNT}/{}", order.request.id);
    let variable = |name: &str, value: &str| EnvVar {
        name: name.to_owned(),
        value: Some(value.to_owned()),
        value_from: None,
    };
    let mut env = vec![variable("HOME", &folder), variable("TMPDIR", &folder)];
    env.extend(spec.env.iter().map(|one| variable(&one.name, &one.value)));
    Container {
        name: "probe".to_owned(),
        image: Some(spec.image.clone()),
        image_pull_policy: spec.image_pull_policy.clone(),
        command: Some(
            [PROBE_BINARY, "qualify", "--dir", &folder]
                .map(str::to_owned)
                .into(),
        ),
        args: Some(
            arguments
                .iter()
                .cloned()
                .chain(spec.checks.iter().map(check_argument))
                .collect(),
        ),
        env: Some(env),
        resources: Some(resources(order)),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities {
                add: None,
                drop: Some(vec!["ALL".to_owned()]),
            }),
            ..SecurityContext::default()
        }),
        ..Container::default()
    }
}

/// The kubelet would expand `$(NAME)` in it, and takes `$$` for a plain dollar sign.
fn check_argument(check: &Check) -> String {
    format!("--check={}", serde_json::json!(check)).replace('$', "$$")
}

/// Memory has no limit, since a probe that is killed has learnt nothing.
fn resources(order: &Order) -> ResourceRequirements {
    // With fewer cores the probe is only slower, and on a small node a pod that asked for them all would never fit.
    let quarter_of_node = order.node_millicores.map_or(usize::MAX, |all| all / 4);
    let millicores = (busy_cores(order.idle_gpus) * 1000).min(quarter_of_node);
    let quantity = |name: &str, amount: String| (name.to_owned(), Quantity(amount));
    ResourceRequirements {
        requests: Some(BTreeMap::from([
            quantity("cpu", format!("{millicores}m")),
            quantity("memory", format!("{}Mi", peak_memory_mib(order.idle_gpus))),
        ])),
        limits: Some(BTreeMap::from([quantity(PROBE_RESOURCE, "1".to_owned())])),
        ..ResourceRequirements::default()
    }
}

/// The outcome of a request for which no pod ran to its end.
pub fn failed(request_id: &str, why: &str) -> ProbeOutcome {
    ProbeOutcome {
        id: request_id.to_owned(),
        image_digest: None,
        failure: Some(clip(why, MAX_FAILURE)),
    }
}

/// The `usual` one, and the time for the request's soaks.
pub fn deadline(request: &ProbeRequest, usual: SignedDuration) -> SignedDuration {
    usual.saturating_add(SignedDuration::from_secs(
        request.soak_seconds.unwrap_or(0).into(),
    ))
}

/// How the pod ended, once it has or never will.
pub fn outcome(pod: &Pod, deadline: SignedDuration, now: Timestamp) -> Option<ProbeOutcome> {
    let status = pod.status.as_ref()?;
    let container = status.container_statuses.iter().flatten().next();
    let state = container.and_then(|container| container.state.as_ref());
    let explain = |reason: &Option<String>, message: &Option<String>| {
        reason
            .iter()
            .chain(message)
            .cloned()
            .collect::<Vec<_>>()
            .join(": ")
    };
    let stuck = state
        .and_then(|state| state.waiting.as_ref())
        .filter(|waiting| {
            waiting.reason.as_ref().is_some_and(|reason| {
                !matches!(reason.as_str(), "ContainerCreating" | "PodInitializing")
            })
        });
    let age = now.duration_since(pod.creation_timestamp().map_or(now, |created| created.0));
    let is_scheduled = pod
        .spec
        .as_ref()
        .is_some_and(|spec| spec.node_name.is_some());

    let failure = match (state.and_then(|state| state.terminated.as_ref()), stuck) {
        (Some(ended), _) if ended.exit_code == 0 => None,
        _ if status.phase.as_deref() == Some("Failed") && status.reason.is_some() => {
            Some(explain(&status.reason, &status.message))
        }
        (Some(ended), _) => Some(format!(
            "the probe exited with {}: {}",
            ended.exit_code,
            explain(&ended.reason, &ended.message)
        )),
        (None, Some(waiting)) => Some(explain(&waiting.reason, &waiting.message)),
        _ if age > deadline => Some(format!("the probe pod did not end within {deadline:#}")),
        _ if !is_scheduled && age > SCHEDULING_DEADLINE => {
            Some("the probe pod could not be scheduled".to_owned())
        }
        _ => return None,
    };
    let image_id = container
        .and_then(|container| container.image_id.rsplit('@').next())
        .filter(|id| !id.is_empty());
    Some(ProbeOutcome {
        id: request_id(pod).to_owned(),
        image_digest: image_id.map(|id| clip(id, 160)),
        failure: failure.map(|failure| clip(&failure, MAX_FAILURE)),
    })
}
