//! The watches. Each change goes into the cache, and what it has outdated onto the queue.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc, time::Instant};

use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{Api, Resource, ResourceExt, core::DeserializeGuard, runtime::watcher::Config};
use rocm_contract::steering::bears_on_catalog;
use rocm_crds::{
    MATRIX_NAME, POLICY_LABEL, PortabilityMatrix, RocmContract, RocmImage, RocmToolchain,
    pod::SlimPod,
};
use rocm_daemon::{
    lifecycle::Tasks,
    lock,
    reviews::{ReviewUpdate, follow_reviews},
    watch::{Change, follow},
};
use serde::de::DeserializeOwned;

use crate::{
    cache::{Cache, CachedContract, CachedNode, GatedPod, SlimNode, SlimReview, StoredMatrix},
    context::Context,
    rules::{probe_pod, workload::Workload},
    watch_health::Watch,
};

pub fn start(tasks: &mut Tasks, context: &Arc<Context>) {
    let client = || context.api.client();
    let all = Config::default;
    let unfinished = all().fields("status.phase!=Succeeded,status.phase!=Failed");
    let the_matrix = all().fields(&format!("metadata.name={MATRIX_NAME}"));
    let probe_pods = Api::namespaced(client(), &context.options.namespace);
    let with_probe_id = all().labels(probe_pod::ID_LABEL);
    let with_policy = all().labels(POLICY_LABEL);

    let mut watches = Spawner { tasks, context };
    watches.spawn(Watch::Contracts, Api::all(client()), all(), set_contract);
    watches.spawn(Watch::Nodes, Api::all(client()), all(), set_node);
    watches.spawn(Watch::Pods, Api::all(client()), unfinished, set_pod);
    watches.spawn(Watch::ProbePods, probe_pods, with_probe_id, set_probe_pod);
    watches.spawn(Watch::Toolchains, Api::all(client()), all(), set_toolchain);
    watches.spawn(Watch::Matrix, Api::all(client()), the_matrix, set_matrix);
    watches.spawn(Watch::Images, Api::all(client()), all(), set_image);
    watches.spawn(
        Watch::Namespaces,
        Api::all(client()),
        with_policy,
        set_namespace,
    );
    watches.spawn(
        Watch::ReviewStatuses,
        Api::all(client()),
        all(),
        set_stored_review,
    );

    let context = context.clone();
    let reviews = follow_reviews(context.api.client(), move |update| {
        set_reviews(&context, update);
    });
    tasks.spawn(Watch::Reviews.name(), reviews);
}

struct Spawner<'a> {
    tasks: &'a mut Tasks,
    context: &'a Arc<Context>,
}

impl Spawner<'_> {
    /// Calls `set` with each object of `api`, and with `None` for one that is gone.
    fn spawn<K>(
        &mut self,
        watch: Watch,
        api: Api<K>,
        config: Config,
        set: fn(&Context, &str, Option<K>),
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let context = self.context.clone();
        let apply = move |change| match change {
            Change::Applied(key, object) => set(&context, &key, Some(object)),
            Change::Deleted(key) => set(&context, &key, None),
            Change::Listing => {}
            Change::Synced => set_listed(&context, watch),
            Change::Failed(_) => context.watches.set_failed(watch),
            Change::Recovered => set_recovered(&context, watch),
        };
        self.tasks.spawn(watch.name(), follow(api, config, apply));
    }
}

fn set_listed(context: &Context, watch: Watch) {
    if context.watches.set_listed(watch) {
        context.queue_everything();
    }
}

fn set_recovered(context: &Context, watch: Watch) {
    context.watches.set_recovered(watch);
    context.queue_everything();
}

/// An object that cannot be read counts as absent, and stops no other.
fn readable<K>(
    unreadable: &mut BTreeSet<String>,
    name: &str,
    object: Option<DeserializeGuard<K>>,
) -> Option<K>
where
    K: Resource<DynamicType = ()>,
{
    unreadable.remove(name);
    match object?.0 {
        Ok(object) => Some(object),
        Err(invalid) => {
            let (kind, error) = (K::kind(&()), invalid.error);
            tracing::warn!(%kind, name, error, "ignoring an object that cannot be read");
            unreadable.insert(name.to_owned());
            None
        }
    }
}

fn set_reviews(context: &Context, update: ReviewUpdate) {
    match update {
        ReviewUpdate::Changed(reviews) => {
            context.cache().reviews = reviews.clone();
            context.queue.catalog.request();
            set_listed(context, Watch::Reviews);
        }
        ReviewUpdate::Failed(_) => context.watches.set_failed(Watch::Reviews),
        ReviewUpdate::Recovered => set_recovered(context, Watch::Reviews),
    }
}

fn set_stored_review(context: &Context, name: &str, review: Option<SlimReview>) {
    let reviews = &mut context.cache().stored_reviews;
    match review {
        Some(review) => reviews.insert(name.to_owned(), Arc::new(review.into())),
        None => reviews.remove(name),
    };
    context.queue.reviews.request();
}

fn set_contract(context: &Context, name: &str, contract: Option<DeserializeGuard<RocmContract>>) {
    let (mut cache, queue) = (context.cache(), &context.queue);
    let old = cache.contracts.remove(name);
    let new = readable(&mut cache.unreadable_contracts, name, contract).map(CachedContract::from);
    let (before, after) = (
        old.as_ref().map(|old| &old.report),
        new.as_ref().map(|new| &new.report),
    );
    let [was_assigned, is_assigned] =
        [old.as_deref(), new.as_ref()].map(|one| Some(&one?.status.as_ref()?.toolchains));
    if was_assigned != is_assigned {
        queue.survey.request();
    }
    if before != after {
        queue.survey.request();
        queue.representatives.request();
        if bears_on_catalog(before, after) {
            queue.catalog.request();
        }
    }
    if let Some(new) = new {
        cache.contracts.insert(name.to_owned(), Box::new(new));
        queue.nodes.add(name);
    }
}

fn set_node(context: &Context, name: &str, node: Option<SlimNode>) {
    let (mut cache, queue) = (context.cache(), &context.queue);
    let (old, new) = (cache.nodes.remove(name), node.map(CachedNode::from));
    // Most changes to a Node are its kubelet's, to the status.
    let is_news = match (&old, &new) {
        (Some(old), Some(new)) => old.is_superseded || !old.says_the_same_as(new),
        _ => true,
    };
    if is_news {
        queue.nodes.add(name);
        queue.representatives.request();
    }
    if let Some(new) = new {
        cache.departed_nodes.remove(name);
        cache.nodes.insert(name.to_owned(), new);
    } else if let Some(old) = old
        && cache.workloads.on(name).next().is_some()
    {
        cache.departed_nodes.insert(name.to_owned(), old);
    }
}

fn set_pod(context: &Context, key: &str, pod: Option<SlimPod>) {
    let workload = pod.as_ref().and_then(Workload::of);
    let node = pod.as_ref().and_then(SlimPod::node_name).map(str::to_owned);
    let mut cache = context.cache();
    let new = workload.map(|workload| (node, cache.workloads.compact(workload)));
    set_gated_pod(context, &mut cache, key, pod);
    let old = cache.workloads.remove(key);
    if old.as_ref().map(|(_, old)| &old.containers) != new.as_ref().map(|(_, new)| &new.containers)
    {
        context.queue.images.request();
    }
    if old != new {
        for (node, _) in old.iter().chain(&new) {
            match node {
                Some(node) => context.queue.nodes.add(node),
                None => context.queue.pending_pods.request(),
            }
        }
    }
    if let Some(new) = new {
        cache.workloads.insert(key.to_owned(), new);
    }
    if let Some((Some(node), _)) = old
        && cache.workloads.on(&node).next().is_none()
    {
        cache.departed_nodes.remove(&node);
    }
}

fn set_gated_pod(context: &Context, cache: &mut Cache, key: &str, pod: Option<SlimPod>) {
    let old = cache.gated.remove(key);
    let Some(pod) = pod.filter(|pod| pod.image_gate().is_some()) else {
        return;
    };
    let images: Vec<_> = pod.image_keys().collect();
    let same = old.filter(|old| old.images == images && old.pod.metadata.uid == pod.metadata.uid);
    let since = same.map_or_else(Instant::now, |old| old.since);
    let gated = GatedPod { pod, images, since };
    cache.gated.insert(key.to_owned(), Arc::new(gated));
    context.queue.images.request();
    context.queue.gates.request();
}

fn set_image(context: &Context, name: &str, image: Option<DeserializeGuard<RocmImage>>) {
    let image = image.and_then(|image| image.0.ok());
    let mut images = context.images();
    let is_of_a_pod = image
        .as_ref()
        .is_some_and(|new| new.spec.key.namespace.is_some());
    images.stored.retain(|_, stored| stored.name != name);
    if let Some(image) = image {
        images.insert(image);
    }
    if !is_of_a_pod {
        context.queue.catalog.request();
    }
    context.queue.images.request();
    context.queue.gates.request();
    context.queue.pending_pods.request();
}

fn set_namespace(context: &Context, name: &str, namespace: Option<Namespace>) {
    let mut labels = lock(&context.policy_labels);
    match namespace.and_then(|namespace| namespace.metadata.labels?.remove(POLICY_LABEL)) {
        Some(policy) => labels.insert(name.to_owned(), policy),
        None => labels.remove(name),
    };
    context.queue.gates.request();
}

fn set_probe_pod(context: &Context, key: &str, pod: Option<Pod>) {
    let name = key.rsplit('/').next().unwrap_or_default();
    let mut cache = context.cache();
    cache.probe_pods.remove(name);
    if let Some(pod) = pod {
        context.queue.nodes.add(probe_pod::node_of(&pod));
        cache.probe_pods.insert(name.to_owned(), pod);
    }
}

fn set_toolchain(
    context: &Context,
    name: &str,
    toolchain: Option<DeserializeGuard<RocmToolchain>>,
) {
    let (mut cache, queue) = (context.cache(), &context.queue);
    let old = cache.toolchains.remove(name);
    let new = readable(&mut cache.unreadable_toolchains, name, toolchain);
    if old.as_ref().map(|old| &old.spec) != new.as_ref().map(|new| &new.spec) {
        context.sweep(&cache);
        queue.representatives.request();
    }
    if let Some(new) = new {
        cache.toolchains.insert(name.to_owned(), new);
    }
    queue.catalog.request();
    queue.survey.request();
    queue.chart_toolchains.request();
    queue.images.request();
}

fn set_matrix(context: &Context, _: &str, matrix: Option<DeserializeGuard<PortabilityMatrix>>) {
    let stored = matrix.map(|matrix| StoredMatrix {
        version: matrix.resource_version(),
        status: matrix
            .0
            .ok()
            .and_then(|matrix| matrix.status)
            .unwrap_or_default(),
    });
    let mut cache = context.cache();
    let wanted = context
        .derived
        .matrix
        .get()
        .map(|whole| whole.for_storing());
    if wanted.as_ref() != stored.as_ref().map(|stored| &stored.status) {
        context.queue.survey.request();
    }
    cache.matrix = stored;
}
