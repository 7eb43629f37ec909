//! Looks up the images that pods, toolchains and the webhook want, stores what is found, and forgets what is unused.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::{Api, api::DeleteParams};
use rocm_crds::{ImageKey, ImageSpec, ImageStatus, Images, RocmImage, RocmToolchain};
use rocm_daemon::{call::replacement, lock};
use tokio::task::JoinHandle;

use crate::{
    api::{WriteError, patch_params, post_params},
    cache::Cache,
    context::Context,
    registry::Registries,
    rules::images::{self, Lookup, Want},
};

/// For collecting, and for noticing that another replica has become the leader.
const LONGEST_REST: Duration = Duration::from_mins(1);
/// More would keep new pods waiting. The watch brings the next pass.
const DELETIONS_PER_PASS: usize = 20;

type Wanted = BTreeMap<ImageKey, Want>;

struct Reconciler {
    context: Arc<Context>,
    registries: Arc<Registries>,
    running: BTreeMap<ImageKey, JoinHandle<()>>,
    /// Uses are not written down, so every image counts as used when this replica started.
    started_at: Timestamp,
    used_at: BTreeMap<ImageKey, Timestamp>,
}

pub async fn run(context: Arc<Context>) {
    let mut reconciler = Reconciler {
        context: context.clone(),
        registries: Arc::default(),
        running: BTreeMap::new(),
        started_at: Timestamp::now(),
        used_at: BTreeMap::new(),
    };
    let mut next_due = None;
    loop {
        context.queue.images.until_due_or(next_due).await;
        let rest_ends = Instant::now() + LONGEST_REST;
        next_due = Some(rest_ends);
        if context.may_write() {
            let reconcile = Box::pin(reconciler.reconcile());
            let due = context
                .instruments
                .reconcile("images", None, reconcile)
                .await;
            next_due = due.map(|due| due.min(rest_ends)).or(next_due);
        } else if !context.leadership.is_held() {
            reconciler.stop_all_but(&Wanted::new());
        }
    }
}

impl Reconciler {
    /// Returns when the next lookup is due.
    async fn reconcile(&mut self) -> Option<Instant> {
        let context = self.context.clone();
        let (next_due, forgotten) = context.queue.images.run(|| {
            let wanted = wanted(&context);
            self.stop_all_but(&wanted);
            (self.start_due(&wanted), self.forgotten(&wanted))
        });
        let (api, parameters) = (
            Api::<RocmImage>::all(context.api.client()),
            DeleteParams::default(),
        );
        for name in forgotten {
            let _ = context.write("image", api.delete(&name, &parameters)).await;
        }
        next_due
    }

    fn stop_all_but(&mut self, wanted: &Wanted) {
        self.running.retain(|key, task| {
            if !wanted.contains_key(key) {
                task.abort();
            }
            wanted.contains_key(key) && !task.is_finished()
        });
        lock(&self.context.derived.lookups).retain(|key, _| wanted.contains_key(key));
    }

    fn start_due(&mut self, wanted: &Wanted) -> Option<Instant> {
        let (now, images) = (Instant::now(), self.context.images());
        let mut lookups = lock(&self.context.derived.lookups);
        // The images of pods that already run are read one at a time, so that no waiting pod queues behind them all.
        let mut is_at_leisure = self.running.keys().any(|key| !wanted[key].is_urgent(key));
        let mut later = Vec::new();
        for (key, want) in wanted {
            let lookup = lookups
                .entry(key.clone())
                .or_insert_with(|| Lookup::new(now));
            let is_urgent = want.is_urgent(key);
            match lookup.due(key, *want, &images) {
                _ if self.running.contains_key(key) => {}
                Some(due) if due > now => later.push(due),
                Some(_) if is_urgent || !is_at_leisure => {
                    is_at_leisure |= !is_urgent;
                    let (context, registries) = (self.context.clone(), self.registries.clone());
                    let task = attempt(context, registries, key.clone(), lookup.failures);
                    self.running.insert(key.clone(), tokio::spawn(task));
                }
                _ => {}
            }
        }
        // A task that has asked for this pass may not quite have ended.
        let soon = (!self.running.is_empty()).then(|| now + Duration::from_secs(1));
        later.into_iter().chain(soon).min()
    }

    /// The names of the `RocmImage`s to delete.
    fn forgotten(&mut self, wanted: &Wanted) -> Vec<String> {
        let (now, images) = (Timestamp::now(), self.context.images());
        self.used_at
            .retain(|key, _| images.stored.contains_key(key));
        let mut unused = Vec::new();
        for (key, stored) in &images.stored {
            if wanted.contains_key(key) {
                self.used_at.insert(key.clone(), now);
            } else {
                let used_at = self.used_at.get(key).copied();
                unused.push((
                    key,
                    used_at.unwrap_or(stored.created_at.max(self.started_at)),
                ));
            }
        }
        let keys = if images.is_off {
            images.stored.keys().collect()
        } else {
            images::to_forget(unused, now)
        };
        let names = keys.into_iter().map(|key| images.stored[key].name.clone());
        names.take(DELETIONS_PER_PASS).collect()
    }
}

fn wanted(context: &Context) -> Wanted {
    let mut wanted = in_use(&context.cache());
    let images = context.images();
    for (key, _) in images.stored.iter().filter(|(_, one)| one.awaits_answer()) {
        wanted.entry(key.clone()).or_default().is_requested = true;
    }
    wanted.retain(|key, _| images.never_read(key).is_none());
    wanted
}

fn in_use(cache: &Cache) -> Wanted {
    let mut wanted = Wanted::new();
    let containers = cache.workloads.all().flat_map(|pod| &pod.containers);
    for key in containers.map(|container| &container.image_key) {
        if !wanted.contains_key(key) {
            wanted.insert(key.clone(), Want::default());
        }
    }
    let of_toolchains = cache.toolchains.values().flat_map(RocmToolchain::images);
    wanted.extend(of_toolchains.map(|(key, _)| (key, Want::default())));
    for gated in cache.gated.values() {
        for key in &gated.images {
            let since = &mut wanted.entry(key.clone()).or_default().gated_since;
            *since = Some(gated.since).max(*since);
        }
    }
    wanted
}

/// One try at one image.
async fn attempt(context: Arc<Context>, registries: Arc<Registries>, key: ImageKey, failures: u32) {
    let began = Instant::now();
    let old = context.images().stored.get(&key).cloned();
    let (answers, old) = old.map_or((None, None), |old| (old.requested_at, old.status));
    let (status, retry_after) = match Box::pin(registries.look_up(&context, &key)).await {
        Ok(status) => (Some(status), None),
        Err(failure) => {
            tracing::info!(key.namespace, key.image, error = %failure.error, "an image could not be read");
            let status = images::after_failure(&key, old.as_ref(), &failure, failures);
            (status, failure.error.retry_after)
        }
    };
    let mut answer = status.map(|status| ImageStatus { answers, ..status });
    if let Some(status) = &answer
        && Box::pin(store_with_digest(&context, &key, status))
            .await
            .is_err()
    {
        answer = None;
    }
    if let Some(lookup) = lock(&context.derived.lookups).get_mut(&key) {
        lookup.last_ended = Some(Instant::now());
        lookup.retry_after = retry_after.unwrap_or_default();
        lookup.progress = None;
        match answer {
            Some(status) => (lookup.answer, lookup.failures) = (Some((began, status)), 0),
            None => lookup.failures += 1,
        }
    }
    context.queue.gates.request();
    context.queue.images.request();
}

/// A pod that is pinned to the digest is judged by the digest's own record, so that is written first.
async fn store_with_digest(
    context: &Context,
    key: &ImageKey,
    status: &ImageStatus,
) -> Result<(), WriteError> {
    if let (Some(digest), Some(_), false) = (&status.digest, &status.contents, key.is_pinned()) {
        let pinned = key.pinned_to(digest);
        let answers = requested_at(&context.images(), &pinned);
        let status = ImageStatus {
            answers,
            ..status.clone()
        };
        store(context, &pinned, &status).await?;
    }
    store(context, key, status).await
}

fn requested_at(images: &Images, key: &ImageKey) -> Option<Timestamp> {
    images.stored.get(key)?.requested_at
}

async fn store(context: &Context, key: &ImageKey, status: &ImageStatus) -> Result<(), WriteError> {
    let (api, name) = (Api::<RocmImage>::all(context.api.client()), key.name());
    let stored = context
        .images()
        .stored
        .get(key)
        .map(|one| one.status.clone());
    if let Some(stored) = stored {
        if stored.as_ref() != Some(status) {
            let (parameters, patch) = (patch_params(), replacement("status", status, None));
            context
                .write("image", api.patch(&name, &parameters, &patch))
                .await?;
        }
        return Ok(());
    }
    let spec = ImageSpec {
        key: key.clone(),
        requested_at: None,
    };
    let mut new = RocmImage::new(&name, spec);
    new.status = Some(status.clone());
    context
        .write("image", api.create(&post_params(), &new))
        .await?;
    Ok(())
}
