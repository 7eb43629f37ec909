//! What all of the plugin's endpoints share: the device lists, and who is reading them.

use std::{collections::BTreeMap, sync::Arc};

use rocm_agent_core::offers::{Device, Resources};
use rocm_contract::dra::DRIVER;
use rocm_crds::PROBE_RESOURCE;
use rocm_daemon::metrics::{Counter, Definition, Latency};
use tokio::sync::watch;

use crate::{agent::Agent, hardware::Hardware};

pub const ALLOCATIONS: Definition = Definition::counter(
    "rocm_agent_allocations_total",
    &["outcome"],
    "Containers that were granted or refused GPUs.",
);
pub const ALLOCATE_SECONDS: Definition = Definition::histogram(
    "rocm_agent_allocate_duration_seconds",
    &[],
    "How long Allocate took to answer for one container, with any wait for a probe to leave.",
);

pub struct Kubelet {
    pub(super) agent: Arc<Agent>,
    pub(super) hardware: Arc<Hardware>,
    pub(super) lists: watch::Sender<Lists>,
    /// How many readers each device list has, by resource. A list with none has no entry.
    pub(super) readers: watch::Sender<BTreeMap<String, usize>>,
    pub allocations: Counter,
    pub allocate_latency: Latency,
}

#[derive(Clone, Default)]
pub(super) struct Lists {
    pub resources: Arc<Resources>,
    /// Rises when the lists are to be sent although they are unchanged.
    pub resends: u64,
}

/// Counts as a reader of a list for as long as it lives.
pub(super) struct Reader {
    kubelet: Arc<Kubelet>,
    resource: String,
}

impl Kubelet {
    pub fn new(agent: Arc<Agent>, hardware: Arc<Hardware>) -> Arc<Self> {
        let allocations = Counter::new(&ALLOCATIONS);
        allocations.add(&["granted"], 0);
        allocations.add(&["refused"], 0);
        Arc::new(Self {
            agent,
            hardware,
            lists: watch::Sender::default(),
            readers: watch::Sender::default(),
            allocations,
            allocate_latency: Latency::new(&ALLOCATE_SECONDS),
        })
    }

    /// Each resource, and whether the kubelet is reading its list.
    pub fn connections(&self) -> Vec<(String, bool)> {
        let (lists, readers) = (self.lists.borrow(), self.readers.borrow());
        let resources = lists.resources.keys();
        resources
            .map(|name| (name.clone(), readers.contains_key(name)))
            .collect()
    }

    pub fn resend_lists(&self) {
        self.lists.send_modify(|lists| lists.resends += 1);
    }

    /// Beside its GPUs, a node in a cluster offers the resource that a probe pod asks for.
    pub(super) fn list(&self, mut resources: Resources) {
        if !resources.is_empty() && !self.agent.options.standalone {
            let device = Device {
                id: "probe".to_owned(),
                healthy: true,
                numa_node: None,
            };
            resources.insert(PROBE_RESOURCE.to_owned(), vec![device]);
        }
        resources.remove(DRIVER);
        self.lists
            .send_modify(|lists| lists.resources = Arc::new(resources));
    }
}

impl Reader {
    pub fn new(kubelet: Arc<Kubelet>, resource: String) -> Self {
        let count =
            |readers: &mut BTreeMap<_, _>| *readers.entry(resource.clone()).or_default() += 1;
        kubelet.readers.send_modify(count);
        Self { kubelet, resource }
    }

    pub fn resource(&self) -> &str {
        &self.resource
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.kubelet.readers.send_modify(|readers| {
            readers
                .entry(self.resource.clone())
                .and_modify(|count| *count -= 1);
            readers.retain(|_, count| *count > 0);
        });
    }
}
