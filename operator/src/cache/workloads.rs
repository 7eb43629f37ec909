//! The pods that matter to the operator, by node.

use std::{collections::BTreeMap, sync::Arc};

use rocm_crds::{affinity::Requirement, pod::GpuContainer, pool::Pool};

use crate::rules::workload::Workload;

/// Pods go by `namespace/name`.
#[derive(Default)]
pub struct Workloads {
    bound: BTreeMap<String, BTreeMap<String, Arc<Workload>>>,
    node_of: BTreeMap<String, String>,
    unscheduled: BTreeMap<String, Arc<Workload>>,
    requirements: Pool<Requirement>,
    containers: Pool<GpuContainer>,
}

/// A workload with its node, if it has one yet.
pub type Placed = (Option<String>, Arc<Workload>);

impl Workloads {
    pub fn on(&self, node: &str) -> impl Iterator<Item = &Workload> {
        let pods = self.bound.get(node).into_iter();
        pods.flat_map(BTreeMap::values).map(Arc::as_ref)
    }

    pub fn all(&self) -> impl Iterator<Item = &Workload> {
        let bound = self.bound.values().flat_map(BTreeMap::values);
        bound.chain(self.unscheduled.values()).map(Arc::as_ref)
    }

    pub fn unscheduled(&self) -> &BTreeMap<String, Arc<Workload>> {
        &self.unscheduled
    }

    /// `workload` in the form in which thousands are kept.
    pub fn compact(&mut self, mut workload: Workload) -> Arc<Workload> {
        workload.requirements.share(&mut self.requirements);
        for container in &mut workload.containers {
            self.containers.share(container);
        }
        workload.toolchains.shrink_to_fit();
        Arc::new(workload)
    }

    pub fn insert(&mut self, pod: String, (node, workload): Placed) {
        let Some(node) = node else {
            self.unscheduled.insert(pod, workload);
            return;
        };
        self.node_of.insert(pod.clone(), node.clone());
        self.bound.entry(node).or_default().insert(pod, workload);
    }

    pub fn remove(&mut self, pod: &str) -> Option<Placed> {
        let Some(node) = self.node_of.remove(pod) else {
            return Some((None, self.unscheduled.remove(pod)?));
        };
        let pods = self.bound.get_mut(&node)?;
        let workload = pods.remove(pod)?;
        if pods.is_empty() {
            self.bound.remove(&node);
        }
        Some((Some(node), workload))
    }
}
