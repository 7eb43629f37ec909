//! The pods behind our scheduling gate: each is told how the reading goes, and is then admitted or told why not.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use json_patch::PatchOperation;
use kube::{Api, Resource, ResourceExt, api::Patch};
use rocm_contract::{node::Mode, steering::Catalog, text::clip};
use rocm_crds::{HELD_ANNOTATION, ImageKey, demand::MAX_IMAGE_CHARS, pod::SlimPod};
use rocm_daemon::{call::add, lock};
use rocm_image::Progress;
use serde_json::json;

use crate::{
    api::{WriteError, patch_params},
    cache::GatedPod,
    context::Context,
    rules::{
        admission::{Request, Stage, decide},
        status::Notice,
        steer,
    },
};

const WRITES_AT_ONCE: usize = 8;
const RETRY: Duration = Duration::from_secs(1);

/// What is to be done for one pod. The notices are given once the patch, if there is one, has been made.
#[derive(Default)]
struct Step {
    patch: Vec<PatchOperation>,
    notices: Vec<Notice>,
}

/// What a pod was last told, and whether its patch is to be tried again.
#[derive(Default)]
struct Done {
    told: Option<String>,
    has_failed: bool,
}

pub async fn run(context: Arc<Context>) {
    let mut done: BTreeMap<String, Done> = BTreeMap::new();
    loop {
        let has_failed = done.values().any(|one| one.has_failed);
        let retry_at = has_failed.then(|| Instant::now() + RETRY);
        context.queue.gates.until_due_or(retry_at).await;
        if let Some(catalog) = context
            .derived
            .catalog
            .get()
            .filter(|_| context.may_write())
        {
            let reconcile = Box::pin(reconcile(&context, &catalog, done));
            done = context
                .instruments
                .reconcile("gates", None, reconcile)
                .await;
        }
    }
}

/// `before` and the result go by each pod's UID.
async fn reconcile(
    context: &Context,
    catalog: &Catalog,
    mut before: BTreeMap<String, Done>,
) -> BTreeMap<String, Done> {
    let pods: Vec<Arc<GatedPod>> = context.cache().gated.values().cloned().collect();
    let mut steps = Vec::new();
    context.queue.gates.run(|| {
        for gated in pods {
            let uid = gated.pod.uid().unwrap_or_default();
            let (step, before) = (plan(context, catalog, &gated), before.remove(&uid));
            steps.push(async move {
                let done = take(context, &gated.pod, step, before.unwrap_or_default());
                (uid, done.await)
            });
        }
    });
    stream::iter(steps)
        .buffer_unordered(WRITES_AT_ONCE)
        .collect()
        .await
}

fn plan(context: &Context, catalog: &Catalog, gated: &GatedPod) -> Step {
    let (pod, policy) = (&gated.pod, context.policy_for(&gated.pod));
    let images = context.images();
    if policy.mode == Mode::Enforce {
        // The registry must have been asked since the pod came, or it could run what its tag named before a push.
        let lookups = lock(&context.derived.lookups);
        for key in gated.images.iter().filter(|key| !images.is_settled(key)) {
            let lookup = lookups.get(key);
            if !lookup.is_some_and(|lookup| lookup.vouches_for(images.status(key), gated.since)) {
                let progress = lookup.and_then(|lookup| lookup.progress);
                return Step::telling(progress.map(|progress| reading(key, progress)));
            }
        }
    }
    let request = Request {
        pod,
        stage: Stage::Release,
        node: None,
        now: Timestamp::now(),
    };
    let answer = decide(request, catalog, &images, policy);
    match answer.refusal {
        Some(refusal) if refusal.awaits_reading() => {
            Step::telling(Some(notice(false, "ReadingImage", refusal.to_string())))
        }
        Some(refusal) => {
            let why = refusal.to_string();
            if pod.annotations().get(HELD_ANNOTATION) == Some(&why) {
                return Step::default();
            }
            Step {
                patch: steer::annotate(pod, HELD_ANNOTATION, &why),
                notices: vec![notice(true, "Refused", why)],
            }
        }
        None => {
            let warnings = answer.warnings.into_iter();
            Step {
                patch: [answer.patch, steer::ungate(pod)].concat(),
                notices: warnings
                    .map(|text| notice(true, "AdmittedWithWarning", text))
                    .collect(),
            }
        }
    }
}

impl Step {
    fn telling(notice: Option<Notice>) -> Self {
        Self {
            patch: Vec::new(),
            notices: Vec::from_iter(notice),
        }
    }
}

fn notice(is_warning: bool, reason: &str, message: String) -> Notice {
    Notice {
        is_warning,
        reason: reason.to_owned(),
        message,
    }
}

/// In quarters, since each of a thousand pods gets an Event whenever the text changes.
fn reading(key: &ImageKey, progress: Progress) -> Notice {
    let image = clip(&key.image, MAX_IMAGE_CHARS);
    let message = match progress
        .bytes
        .saturating_mul(4)
        .checked_div(progress.total_bytes)
    {
        None => format!("the pod waits until image {image} has been read"),
        Some(quarters) => {
            let (percent, size) = (quarters * 25, progress.total_bytes.div_ceil(1 << 20));
            format!("reading image {image}: {percent}% of {size} MiB")
        }
    };
    notice(false, "ReadingImage", message)
}

async fn take(context: &Context, pod: &SlimPod, step: Step, before: Done) -> Done {
    let mut done = Done {
        told: before.told,
        has_failed: false,
    };
    let notices = match apply(context, pod, step.patch).await {
        Ok(()) => step.notices,
        // The watch brings the pod as it is now, or the right to write comes back, and either brings a pass.
        Err(WriteError::Conflict(_) | WriteError::NotAllowed) => Vec::new(),
        Err(WriteError::Failed(error)) => {
            done.has_failed = true;
            // The replica that checks the patch may lag behind this one for a moment.
            let lasts = before.has_failed.then(|| error.to_string());
            Vec::from_iter(lasts.map(|why| notice(true, "GateNotRemoved", why)))
        }
    };
    for notice in notices {
        if done.told.as_ref() != Some(&notice.message) {
            done.told = Some(notice.message.clone());
            context.api.announce(&pod.object_ref(&()), notice).await;
        }
    }
    done
}

/// Only the version that was judged is patched.
async fn apply(
    context: &Context,
    pod: &SlimPod,
    mut patch: Vec<PatchOperation>,
) -> Result<(), WriteError> {
    if patch.is_empty() {
        return Ok(());
    }
    let version = json!(pod.resource_version());
    patch.insert(0, add(&["metadata", "resourceVersion"], version));
    let patch = Patch::<()>::Json(json_patch::Patch(patch));
    let pods =
        Api::<SlimPod>::namespaced(context.api.client(), &pod.namespace().unwrap_or_default());
    let (name, parameters) = (pod.name_any(), patch_params());
    context
        .write("pod", pods.patch(&name, &parameters, &patch))
        .await?;
    Ok(())
}
