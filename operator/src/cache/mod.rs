//! The cluster as the watches have told it, cut down to what the operator uses. Nothing here is worked out.

mod compact;
mod reviews;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use k8s_openapi::api::core::v1::Pod;
use rocm_contract::{labels::Labels, matrix::Matrix, node::NodeReport};
use rocm_crds::{ImageKey, RocmToolchain, pod::SlimPod};
use rocm_daemon::reviews::Reviews;

pub use self::{
    compact::{CachedContract, CachedNode, SlimNode},
    reviews::{CachedReview, SlimReview},
    workloads::Workloads,
};
use crate::rules::workload::Workload;

#[derive(Default)]
pub struct Cache {
    pub contracts: BTreeMap<String, Box<CachedContract>>,
    pub nodes: BTreeMap<String, CachedNode>,
    /// Deleted Nodes that pods are still bound to.
    pub departed_nodes: BTreeMap<String, CachedNode>,
    pub workloads: Workloads,
    /// The pods behind our scheduling gate, by `namespace/name`.
    pub gated: BTreeMap<String, Arc<GatedPod>>,
    pub probe_pods: BTreeMap<String, Pod>,
    pub toolchains: BTreeMap<String, RocmToolchain>,
    pub reviews: Reviews,
    /// The same one by one, with their status.
    pub stored_reviews: BTreeMap<String, Arc<CachedReview>>,
    pub matrix: Option<StoredMatrix>,
    /// The names of the objects that could not be read, and so count as absent.
    pub unreadable_contracts: BTreeSet<String>,
    pub unreadable_toolchains: BTreeSet<String>,
}

pub struct GatedPod {
    pub pod: SlimPod,
    pub images: Vec<ImageKey>,
    /// When this replica first saw it with those images.
    pub since: Instant,
}

pub struct StoredMatrix {
    pub version: Option<String>,
    /// Empty if it has no status, or none that can be read.
    pub status: Matrix,
}

impl Cache {
    /// Each node's name and report, in name order.
    pub fn reports(&self) -> impl Iterator<Item = (&str, &NodeReport)> {
        let contracts = self.contracts.iter();
        contracts.map(|(name, contract)| (name.as_str(), &contract.report))
    }

    /// Those that wait for the scheduler, by `namespace/name`.
    pub fn pending_pods(&self) -> Vec<(String, Arc<Workload>)> {
        let unscheduled = self.workloads.unscheduled().iter();
        let pending = unscheduled.filter(|(key, _)| !self.gated.contains_key(*key));
        pending
            .map(|(key, pod)| (key.clone(), pod.clone()))
            .collect()
    }

    /// The labels that the pods bound to `node` have been running under, whether or not the Node still exists.
    pub fn labels_under_pods(&self, node: &str) -> Option<Labels> {
        self.workloads.on(node).next()?;
        let node = self.nodes.get(node).or(self.departed_nodes.get(node))?;
        Some(node.labels())
    }
}
