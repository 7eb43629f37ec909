//! Works out the labels that pending pods await, and tells each pod that is stranded, once for each cause.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use rocm_contract::steering::Catalog;

use crate::{
    context::Context,
    rules::{pending::Queue, status::Notice, workload::Workload},
};

/// More would keep the next pass waiting, and with it the pods that an approval has just let start.
const EVENTS_PER_PASS: usize = 50;

/// By the pod's UID.
type Stranded = BTreeMap<String, (ObjectReference, Notice)>;

pub async fn run(context: Arc<Context>) {
    let pass = &context.queue.pending_pods;
    let mut told = BTreeMap::new();
    loop {
        pass.until_due(|| context.derived.catalog.get().is_some())
            .await;
        let reconcile = Box::pin(reconcile(&context, &mut told));
        context
            .instruments
            .reconcile("pending_pods", None, reconcile)
            .await;
    }
}

/// `told` has the last message that each pod was given, by its UID.
async fn reconcile(context: &Context, told: &mut BTreeMap<String, String>) {
    let Some(catalog) = context.derived.catalog.get() else {
        return;
    };
    let pass = &context.queue.pending_pods;
    let mut stranded = pass.run(|| go_through(context, &catalog));
    told.retain(|uid, _| stranded.contains_key(uid));
    if !context.may_write() {
        return;
    }
    stranded.retain(|uid, (_, notice)| told.get(uid) != Some(&notice.message));
    if stranded.len() > EVENTS_PER_PASS {
        pass.request();
    }
    for (uid, (about, notice)) in stranded.into_iter().take(EVENTS_PER_PASS) {
        told.insert(uid, notice.message.clone());
        context.api.announce(&about, notice).await;
    }
}

fn go_through(context: &Context, catalog: &Catalog) -> Stranded {
    // Copies, so that the webhook does not wait for this pass.
    let pods = context.cache().pending_pods();
    let containers = pods.iter().flat_map(|(_, pod)| &pod.containers);
    let images = context.images().only(containers.map(|one| &one.image_key));

    let mut queue = Queue::new(catalog, &images, Timestamp::now());
    let mut stranded = Stranded::new();
    for (key, pod) in &pods {
        if let (Some(notice), Some(uid)) = (queue.add(pod), &pod.uid) {
            stranded.insert(uid.clone(), (reference(key, pod), notice));
        }
    }
    let awaited = Arc::new(queue.awaited);
    context.derived.stranded_pods.replace(stranded.len().into());
    let old = context.derived.awaited.replace(awaited.clone());
    if old.is_none_or(|old| old.by_platform != awaited.by_platform) {
        context.sweep(&context.cache());
    }
    stranded
}

fn reference(key: &str, pod: &Workload) -> ObjectReference {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("Pod".to_owned()),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        uid: pod.uid.clone(),
        ..ObjectReference::default()
    }
}
