//! The per-pod gate: a GPU pod is steered or gated as it is created, checked as it is stored, and checked as it gets a node.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Binding;
use kube::{
    Api, ResourceExt,
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use rocm_contract::{node::Mode, outlook, steering::NodeKind};
use rocm_crds::pod::SlimPod;
use rocm_daemon::call::call_within;

use super::reply::{self, Reply};
use crate::{
    context::Context,
    rules::{
        admission::{Answer, Decision, Request, Stage, decide},
        course::Target,
        policy::UnknownImages,
        refusal::Refusal,
        runtime,
    },
};

/// After five seconds the API server stops waiting for the webhook, and lets a binding through.
const READ_DEADLINE: Duration = Duration::from_secs(3);
const OUT_OF_TOUCH: &str = "the rocm-contract operator cannot read the reviews, toolchains, contracts or namespaces at present, \
                            so it admits no GPU pod; see its log";

/// The mutating webhook.
pub async fn steer(
    State(context): State<Arc<Context>>,
    Json(review): Json<AdmissionReview<SlimPod>>,
) -> Reply {
    let (request, pod) = open(review)?;
    let stage = request
        .old_object
        .as_ref()
        .map_or(Stage::Create, |old| Stage::Update { old });
    let Some(mut answer) = answer(&context, &pod, stage, pod.node_name()) else {
        return out_of_touch(&context, (&request).into(), &pod);
    };
    if !request.dry_run && !answer.lookups.is_empty() {
        context
            .queue
            .request_lookups(std::mem::take(&mut answer.lookups));
    }
    if request.dry_run && pod.annotations().contains_key(outlook::ANNOTATION) {
        answer.warnings.extend(outlook_for(&context, &pod));
    }
    context.instruments.count_admission(answer.decision);
    send((&request).into(), answer)
}

fn outlook_for(context: &Context, pod: &SlimPod) -> Vec<String> {
    let (requirements, cache) = (pod.requirements(), context.cache());
    let is_accepted = |name: &str| {
        let node = cache.nodes.get(name);
        node.is_some_and(|node| requirements.admit(|key| node.label(key).into()))
    };
    let accepted = cache.reports().filter(|(name, _)| is_accepted(name));
    outlook::of(accepted.map(|(_, report)| report))
}

/// The namespace is the request's, whatever the pod says.
pub fn open(
    review: AdmissionReview<SlimPod>,
) -> Result<(AdmissionRequest<SlimPod>, SlimPod), reply::Error> {
    let (request, mut pod) = reply::open(review)?;
    pod.metadata.namespace.clone_from(&request.namespace);
    Ok((request, pod))
}

/// The validating webhook, which sees the pod after every mutating one has had its turn.
pub async fn confirm(
    State(context): State<Arc<Context>>,
    Json(review): Json<AdmissionReview<SlimPod>>,
) -> Reply {
    let (request, pod) = open(review)?;
    let stage = request
        .old_object
        .as_ref()
        .map_or(Stage::Confirm, |old| Stage::ConfirmUpdate { old });
    check_again(&context, (&request).into(), &pod, stage, pod.node_name())
}

/// A binding names its pod and node, and no more. So every binding comes here, GPU or not.
pub async fn bind(
    State(context): State<Arc<Context>>,
    Json(review): Json<AdmissionReview<Binding>>,
) -> Reply {
    let (request, binding) = reply::open(review)?;
    let response = AdmissionResponse::from(&request);
    let node = binding.target.name.unwrap_or_default();
    if !may_have_gpus(&context, &node) {
        return reply::allow(response, Vec::new());
    }
    // The cache may not have the pod yet, and has no images.
    let namespace = request.namespace.unwrap_or_default();
    let name = binding.metadata.name.unwrap_or(request.name);
    let pods = Api::<SlimPod>::namespaced(context.api.client(), &namespace);
    match call_within(
        READ_DEADLINE,
        "reading the pod that is being bound",
        pods.get(&name),
    )
    .await
    {
        Ok(pod) => check_again(&context, response, &pod, Stage::Bind, Some(&node)),
        Err(error) if awaits_gpu(&context, &format!("{namespace}/{name}")) => {
            Ok(reply::refuse(response, &error))
        }
        Err(error) => Err(error.into()),
    }
}

fn awaits_gpu(context: &Context, pod: &str) -> bool {
    let cache = context.cache();
    cache
        .workloads
        .unscheduled()
        .get(pod)
        .is_some_and(|pod| pod.uses_gpu())
}

fn may_have_gpus(context: &Context, node: &str) -> bool {
    let is_in_touch = context.watches.blocking_admission().next().is_none();
    let cache = context.cache();
    let has_gpus = cache
        .contracts
        .get(node)
        .is_some_and(|contract| contract.report.gpu_count() > 0);
    has_gpus || !is_in_touch || cache.unreadable_contracts.contains(node)
}

fn check_again(
    context: &Context,
    response: AdmissionResponse,
    pod: &SlimPod,
    stage: Stage,
    node: Option<&str>,
) -> Reply {
    match refusal_of(context, pod, stage, node) {
        Some(why) => Ok(reply::refuse(response, &why)),
        None => reply::allow(response, Vec::new()),
    }
}

/// At a stage at which nothing can be changed. A pod that passes has been counted once already.
pub fn refusal_of(
    context: &Context,
    pod: &SlimPod,
    stage: Stage,
    node: Option<&str>,
) -> Option<String> {
    if context.policy_for(pod).mode == Mode::Audit {
        return None;
    }
    let why = match answer(context, pod, stage, node) {
        Some(answer) => {
            let of_node = || check_runtime(context, pod, stage, node?).err();
            answer.refusal.or_else(of_node)?.to_string()
        }
        None => pod
            .gpu_containers()
            .next()
            .map(|_| OUT_OF_TOUCH.to_owned())?,
    };
    context.instruments.count_admission(Decision::Refused);
    Some(why)
}

/// Only as a pod gets its node. One that is there already is left alone.
fn check_runtime(
    context: &Context,
    pod: &SlimPod,
    stage: Stage,
    node: &str,
) -> Result<(), Refusal> {
    if !matches!(stage, Stage::Bind | Stage::Confirm) {
        return Ok(());
    }
    let must_know_image = context.policy_for(pod).unknown_images == UnknownImages::Deny;
    let cache = context.cache();
    if let Some(contract) = cache.contracts.get(node) {
        runtime::check_driver(pod, node, &contract.report)?;
    }
    if must_know_image && cache.nodes.get(node).is_some_and(|node| node.runs_cri_o) {
        runtime::check_names(pod, node)?;
    }
    Ok(())
}

/// There is none while a revocation might have been missed.
fn answer(context: &Context, pod: &SlimPod, stage: Stage, node: Option<&str>) -> Option<Answer> {
    let is_in_touch = context.watches.blocking_admission().next().is_none();
    let catalog = context.derived.catalog.get().filter(|_| is_in_touch)?;
    let kind = node.and_then(|name| NodeKind::of(&context.cache().contracts.get(name)?.report));
    let node = node.map(|name| Target {
        name,
        kind: kind.as_ref(),
    });
    let (now, policy) = (Timestamp::now(), context.policy_for(pod));
    let request = Request {
        pod,
        stage,
        node,
        now,
    };
    Some(decide(request, &catalog, &context.images(), policy))
}

fn out_of_touch(context: &Context, response: AdmissionResponse, pod: &SlimPod) -> Reply {
    if context.policy_for(pod).mode == Mode::Audit || pod.gpu_containers().next().is_none() {
        return reply::allow(response, Vec::new());
    }
    context.instruments.count_admission(Decision::Refused);
    Ok(reply::refuse(response, &OUT_OF_TOUCH))
}

fn send(mut response: AdmissionResponse, answer: Answer) -> Reply {
    response.warnings = Some(answer.warnings);
    match &answer.refusal {
        Some(refusal) => Ok(reply::refuse(response, refusal)),
        None => reply::allow(response, answer.patch),
    }
}
