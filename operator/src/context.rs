//! What the operator's tasks share.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, atomic::AtomicBool},
};

use kube::Client;
use rocm_crds::{Images, pod::SlimPod};
use rocm_daemon::{NO_GPU_LABEL, lock};

use crate::{
    api::{ApiServer, WriteError},
    cache::Cache,
    derived::Derived,
    leader::Leadership,
    metrics::Instruments,
    options::Options,
    queue::Queue,
    rules::policy::Policy,
    watch_health::WatchHealth,
};

pub struct Context {
    pub options: Options,
    pub api: ApiServer,
    cache: Mutex<Cache>,
    /// These two are apart from the cache, so that the webhook never waits for a pass over that.
    images: Mutex<Images>,
    /// By namespace: the value of its policy label.
    pub policy_labels: Mutex<BTreeMap<String, String>>,
    pub watches: WatchHealth,
    pub derived: Derived,
    pub queue: Queue,
    pub leadership: Leadership,
    pub serves_webhook: AtomicBool,
    pub instruments: Instruments,
}

impl Context {
    pub fn new(options: Options, client: Client, queue: Queue) -> Self {
        let instruments = Instruments::default();
        let images = Images {
            is_off: options.no_inspect_images || options.webhook_listen.is_none(),
            ..Images::default()
        };
        Self {
            options,
            images: Mutex::new(images),
            policy_labels: Mutex::default(),
            api: ApiServer::new(client, instruments.writes.clone()),
            cache: Mutex::default(),
            watches: WatchHealth::default(),
            derived: Derived::default(),
            queue,
            leadership: Leadership::default(),
            serves_webhook: AtomicBool::new(false),
            instruments,
        }
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }

    /// Locks are taken in this order: the cache, the images, the lookups.
    pub fn images(&self) -> MutexGuard<'_, Images> {
        lock(&self.images)
    }

    pub fn policy_for(&self, pod: &SlimPod) -> Policy {
        self.policy_in(pod.metadata.namespace.as_ref())
    }

    pub fn policy_in(&self, namespace: Option<&String>) -> Policy {
        let of_cluster = Policy {
            mode: self.options.mode,
            unknown_images: self.options.unknown_images,
        };
        if self.options.webhook_listen.is_none() {
            // The pods that were gated while there was a webhook are let go.
            return of_cluster.under_label(Some("warn"));
        }
        let labels = lock(&self.policy_labels);
        let label = namespace.and_then(|namespace| labels.get(namespace));
        of_cluster.under_label(label.map(String::as_str))
    }

    /// Whether this replica leads and sees the cluster as it is. From an old list of pods, it could change a label
    /// that a running one requires.
    pub fn may_write(&self) -> bool {
        self.leadership.is_held() && self.watches.are_all_live()
    }

    /// Makes one of the leader's writes, unless the right to it has gone since it was planned.
    pub async fn write<T>(
        &self,
        what: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        if !self.may_write() {
            return Err(WriteError::NotAllowed);
        }
        self.api.write(what, request).await
    }

    /// Begins as the leader. The last one may have chosen other representatives meanwhile.
    pub fn take_over(&self) {
        self.derived.representatives.clear();
        self.queue_everything();
    }

    /// Work is dropped while this replica may not write, so all of it is queued whenever that may have ended.
    pub fn queue_everything(&self) {
        self.queue.request_every_pass();
        let cache = self.cache();
        self.sweep(&cache);
        // These have no contract, and may have rebooted meanwhile.
        let nodes = cache.nodes.iter();
        let without_gpus = nodes.filter(|(_, node)| node.label(NO_GPU_LABEL).is_some());
        self.queue
            .nodes
            .add_to_sweep(without_gpus.map(|(name, _)| name));
    }

    /// Queues every node, after a change that may bear on any.
    pub fn sweep(&self, cache: &Cache) {
        if self.may_write() {
            self.queue.nodes.add_to_sweep(cache.contracts.keys());
        }
    }
}
