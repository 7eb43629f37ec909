//! The per-pod gate under DRA: a pod is marked as it is created, and judged as a claim is reserved for it.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc, time::Duration};

use axum::{Json, extract::State};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Pod, PodResourceClaim};
use kube::{
    Api, ResourceExt,
    api::Patch,
    core::admission::{AdmissionResponse, AdmissionReview},
};
use rocm_contract::{dra::DRIVER, node::Mode};
use rocm_crds::{
    claim::{ClaimSpec, Consumer, SlimClaim, SlimClaimTemplate, SlimDeviceClass},
    pod::SlimPod,
};
use rocm_daemon::call::{CallError, add, call_within};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    pods,
    reply::{self, Reply},
};
use crate::{
    api::{WriteError, patch_params},
    context::Context,
    rules::{
        admission::Stage,
        claims::{self, NotReserved},
    },
};

/// The API server waits five seconds for the webhook, and a claim and its class are read in turn.
const READ_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum Objection {
    #[error(transparent)]
    Rule(#[from] NotReserved),
    #[error("{0}")]
    Admission(String),
    #[error(transparent)]
    Unread(#[from] CallError),
    #[error(
        "admitting the pod, which was created before its claim or while the operator was down: {0}"
    )]
    NotMarked(#[from] WriteError),
}

/// The mutating webhook for every vendor's pods with claims. It refuses none, and may be down.
pub async fn mark(
    State(context): State<Arc<Context>>,
    Json(review): Json<AdmissionReview<SlimPod>>,
) -> Reply {
    let (request, pod) = pods::open(review)?;
    let namespace = pod.namespace().unwrap_or_default();
    let all = pod.spec.resource_claims.iter().flatten();
    let checks = all.map(|claim| name_if_ours(&context, &namespace, claim));
    let names = try_join_all(checks).await?.into_iter().flatten().collect();
    reply::allow((&request).into(), claims::mark(&pod, &names))
}

/// A request that another vendor's device may meet does not count, since steering would take that choice away.
async fn name_if_ours(
    context: &Context,
    namespace: &str,
    claim: &PodResourceClaim,
) -> Result<Option<String>, CallError> {
    let spec = spec_of(context, namespace, claim).await?;
    for alternatives in spec.classes() {
        let mut is_ours = !alternatives.is_empty();
        for name in alternatives.into_iter().filter(|name| *name != DRIVER) {
            let classes = Api::<SlimDeviceClass>::all(context.api.client());
            is_ours = is_ours && read(classes, name).await?.is_ours();
        }
        if is_ours {
            return Ok(Some(claim.name.clone()));
        }
    }
    Ok(None)
}

async fn spec_of(
    context: &Context,
    namespace: &str,
    claim: &PodResourceClaim,
) -> Result<ClaimSpec, CallError> {
    let client = context.api.client();
    if let Some(name) = &claim.resource_claim_template_name {
        let templates = Api::<SlimClaimTemplate>::namespaced(client, namespace);
        return Ok(read(templates, name).await?.spec.spec);
    }
    let name = claim.resource_claim_name.as_deref().unwrap_or_default();
    let claims = Api::<SlimClaim>::namespaced(client, namespace);
    Ok(read(claims, name).await?.spec)
}

/// One that does not exist yet is empty. So is one under an impossible name: the pod has not been validated.
async fn read<K>(api: Api<K>, name: &str) -> Result<K, CallError>
where
    K: Clone + Debug + Default + DeserializeOwned,
{
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_of_name) {
        return Ok(K::default());
    }
    let found = call_within(READ_DEADLINE, "reading a pod's claim", api.get_opt(name));
    Ok(found.await?.unwrap_or_default())
}

/// The validating webhook for claims that have been given our GPUs. The API server tells those from others by itself.
pub async fn reserve(
    State(context): State<Arc<Context>>,
    Json(review): Json<AdmissionReview<SlimClaim>>,
) -> Reply {
    let (request, mut claim) = reply::open(review)?;
    claim.metadata.namespace.clone_from(&request.namespace);
    let response = AdmissionResponse::from(&request);
    let earlier = request.old_object.unwrap_or_default().status.reserved_for;
    let consumers = claim.status.reserved_for.iter();
    for consumer in consumers.filter(|consumer| !earlier.contains(consumer)) {
        let judging = Box::pin(judge(&context, &claim, consumer, request.dry_run));
        if let Err(objection) = judging.await {
            return Ok(reply::refuse(response, &objection));
        }
    }
    reply::allow(response, Vec::new())
}

async fn judge(
    context: &Context,
    claim: &SlimClaim,
    consumer: &Consumer,
    is_dry_run: bool,
) -> Result<(), Objection> {
    let Some(node) = claim.our_devices().next().map(|device| &device.pool) else {
        return Ok(());
    };
    {
        let cache = context.cache();
        claims::check_open(claim, |node| Some(&cache.contracts.get(node)?.report))?;
    }
    let namespace = claim.namespace().unwrap_or_default();
    let pod = marked_pod(context, claim, consumer, is_dry_run).await;
    if context.policy_in(Some(&namespace)).mode == Mode::Audit {
        return Ok(());
    }
    let refusal = pods::refusal_of(context, &pod?, Stage::Bind, Some(node));
    refusal.map_or(Ok(()), |why| Err(Objection::Admission(why)))
}

/// A mark that is added now goes through the webhooks for pods, which have the images read and pin their digests.
async fn marked_pod(
    context: &Context,
    claim: &SlimClaim,
    consumer: &Consumer,
    is_dry_run: bool,
) -> Result<SlimPod, Objection> {
    if !consumer.is_pod() {
        return Err(NotReserved::NoPod.into());
    }
    let namespace = claim.namespace().unwrap_or_default();
    let pods = Api::<Pod>::namespaced(context.api.client(), &namespace);
    let pod = call_within(READ_DEADLINE, "reading the pod", pods.get(&consumer.name)).await?;
    if pod.metadata.uid.as_ref() != Some(&consumer.uid) {
        return Err(NotReserved::NoPod.into());
    }
    let names: BTreeSet<String> = claims::names_in(&pod, &claim.name_any())?;
    let slim = SlimPod::from(&pod);
    let mut patch = claims::mark(&slim, &names);
    if patch.is_empty() {
        return Ok(slim);
    }
    let version = json!(pod.resource_version());
    patch.insert(0, add(&["metadata", "resourceVersion"], version));
    let patch = Patch::<()>::Json(json_patch::Patch(patch));
    let mut parameters = patch_params();
    parameters.dry_run = is_dry_run;
    let marking = pods.patch(&consumer.name, &parameters, &patch);
    Ok(SlimPod::from(&context.api.write("pod", marking).await?))
}
