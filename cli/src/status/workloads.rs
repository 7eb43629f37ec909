//! The running workloads whose next pod the per-pod gate would refuse, where it is enforced.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use rocm_contract::steering::{Catalog, NodeKind};
use rocm_crds::{Images, RocmToolchain, demand::Demand, pod::SlimPod};

use crate::{cluster::Cluster, finding::Finding};

/// One finding for each cause.
pub fn refused(
    cluster: &Cluster,
    toolchains: &[RocmToolchain],
    images: &Images,
    pods: &[SlimPod],
) -> Vec<Finding> {
    let catalog = cluster.catalog(toolchains, images);
    let mut by_cause: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for pod in pods {
        if let Some(cause) = cause(cluster, &catalog, images, pod) {
            by_cause.entry(cause).or_default().insert(workload(pod));
        }
    }
    let finding = |(cause, workloads): (String, BTreeSet<String>)| {
        Finding {
        details: vec![cause],
        ..Finding::new(
            "WouldBeRefused",
            "its running pods go on, but a new pod on the same node would be refused if its namespace's policy is enforced",
        )
        .about(workloads)
    }
    };
    by_cause.into_iter().map(finding).collect()
}

fn cause(cluster: &Cluster, catalog: &Catalog, images: &Images, pod: &SlimPod) -> Option<String> {
    let node = pod.node_name()?;
    let (demand, unknown) = Demand::of_pod(pod, images, catalog);
    if let Some(unknown) = unknown.first() {
        return Some(unknown.to_string());
    }
    let node = NodeKind::of(&cluster.nodes.get(node)?.report)?;
    demand.obstacle_on(&node, catalog)
}

/// `NAMESPACE/KIND/NAME` of the pod's controller, or else of the pod.
pub(super) fn workload(pod: &SlimPod) -> String {
    let mut owners = pod.owner_references().iter();
    let (kind, name) = match owners.find(|owner| owner.controller == Some(true)) {
        Some(owner) => (owner.kind.to_lowercase(), owner.name.clone()),
        None => ("pod".to_owned(), pod.name_any()),
    };
    format!("{}/{kind}/{name}", pod.namespace().unwrap_or_default())
}
