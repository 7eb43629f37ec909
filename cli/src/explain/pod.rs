//! Why a GPU pod is waiting.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod, PodSpec};
use kube::ResourceExt;
use rocm_contract::{
    dra::DRIVER,
    group_ids,
    steering::{Catalog, NodeKind},
};
use rocm_crds::{
    Images, RocmToolchain,
    affinity::Requirements,
    demand::{Demand, Unknown},
    pod::SlimPod,
};

use super::{
    closed::why_closed,
    reported::{command, gates, phase, placed, scheduler, summary, unmarked},
    scheduling::{Mismatch, mismatch},
};
use crate::{
    cluster::Cluster,
    finding::{Explanation, Finding, OUR_PODS},
    output::count,
};

const NOT_SELECTED: &str = "NotSelected";

/// A pod, and what it asks of the cluster.
struct Subject<'a> {
    cluster: &'a Cluster,
    catalog: &'a Catalog,
    spec: &'a PodSpec,
    requirements: Requirements,
    wants: BTreeMap<&'a str, usize>,
    demand: Demand<'a>,
    unknown: Vec<Unknown>,
    pod: &'a Pod,
}

pub fn pod(
    cluster: &Cluster,
    pod: &Pod,
    nodes: &[Node],
    toolchains: &[RocmToolchain],
    images: &Images,
) -> Explanation {
    let catalog = cluster.catalog(toolchains, images);
    let spec = pod.spec.clone().unwrap_or_default();
    let slim = SlimPod::from(pod);
    let (demand, unknown) = Demand::of_pod(&slim, images, &catalog);
    let subject = Subject {
        cluster,
        catalog: &catalog,
        spec: &spec,
        requirements: slim.requirements(),
        wants: slim.gpus_wanted(),
        demand,
        unknown,
        pod,
    };
    let findings = match slim.node_name() {
        _ if subject.wants.is_empty() => unmarked(pod),
        Some(node) => subject.placed(node),
        None => subject.waiting(nodes),
    };
    Explanation {
        subject: format!("pod/{}", pod.name_any()),
        summary: summary(pod),
        findings,
    }
}

impl Subject<'_> {
    fn placed(&self, node: &str) -> Vec<Finding> {
        let mut findings = placed(self.pod);
        // The kubelet tells only the pod's Events that Prepare was refused.
        if self.wants.contains_key(DRIVER) && phase(self.pod) == "Pending" {
            findings.extend(self.closures(node));
        }
        let unknown = self.unknown.iter();
        findings.extend(unknown.map(|why| Finding::new("UnknownImage", why.to_string())));
        if let Some(missing) = self.obstacle(node) {
            findings.push(Finding::new(
                "NotApprovedHere",
                format!("it is not evicted, but {missing}"),
            ));
        }
        findings
    }

    /// What keeps the pod's toolchains or its GPU code off this node.
    fn obstacle(&self, node: &str) -> Option<String> {
        let kind = NodeKind::of(&self.cluster.nodes.get(node)?.report)?;
        self.demand.obstacle_on(&kind, self.catalog)
    }

    fn waiting(&self, nodes: &[Node]) -> Vec<Finding> {
        let gated = gates(self.pod);
        if !gated.is_empty() {
            return gated;
        }
        let has_gpus = |node: &&Node| {
            self.cluster
                .nodes
                .get(&node.name_any())
                .is_some_and(|one| one.report.gpu_count() > 0)
        };
        let per_node = nodes.iter().filter(has_gpus).flat_map(|node| {
            self.obstacles(node)
                .into_iter()
                .map(|why| (node.name_any(), why))
        });
        let mut findings: Vec<Finding> = group_ids(per_node)
            .into_iter()
            .map(|(why, nodes)| why.about(nodes))
            .collect();
        // The nodes that the pod does not want are the least of its troubles.
        findings.sort_by_key(|finding| finding.reason == NOT_SELECTED);
        if findings.is_empty() {
            findings
                .push(Finding::new("NoGpuNodes", "no node has reported an AMD GPU").then(OUR_PODS));
        }
        findings.extend(scheduler(self.pod));
        findings
    }

    fn obstacles(&self, node: &Node) -> Vec<Finding> {
        let name = node.name_any();
        let finding = match mismatch(self.spec, &self.requirements, node) {
            None => return self.shortages(node),
            Some(Mismatch::Selector(rule)) => {
                Finding::new(NOT_SELECTED, format!("the pod requires {rule}"))
            }
            Some(Mismatch::Cordoned) => {
                Finding::new("Cordoned", "the node is cordoned").then("kubectl uncordon NODE")
            }
            Some(Mismatch::Taint(key)) => Finding::new(
                "Tainted",
                format!("the pod does not tolerate the taint {key}"),
            ),
            Some(Mismatch::Platform) => self.steered_elsewhere(&name),
        };
        vec![finding]
    }

    fn steered_elsewhere(&self, node: &str) -> Finding {
        let obstacle = self.obstacle(node);
        if self.requirements.follows_reviews() {
            let message = "the pod was admitted for other platforms, and can also run here once this node's platform \
                           is approved for it";
            let detail = obstacle.unwrap_or_else(|| {
                "it is approved now, and the operator has yet to label the node".to_owned()
            });
            return Finding {
                details: vec![detail],
                ..Finding::new("SteeredElsewhere", message)
            };
        }
        let fixed =
            "the pod's platforms were fixed when it was created, and this node's is not among them";
        let details = match obstacle {
            Some(missing) => vec![missing, "after that, create the pod again".to_owned()],
            None => vec![
                "nothing now keeps a new pod off this platform, so create the pod again".to_owned(),
            ],
        };
        Finding {
            details,
            ..Finding::new("SteeredElsewhere", fixed).then(command("delete", self.pod))
        }
    }

    fn with_enough_gpus(&self, node: &str) -> Finding {
        if let Some(missing) = self.obstacle(node) {
            return Finding::new(
                "NotApprovedHere",
                format!("the pod is not given this node: {missing}"),
            );
        }
        let message = "rocm-contract is not what keeps the pod waiting: other pods are using the GPUs, or the node \
                       lacks something else, such as CPU or memory";
        Finding::new("NotTheGate", message).then(command("describe", self.pod))
    }

    fn shortages(&self, node: &Node) -> Vec<Finding> {
        let name = node.name_any();
        let report = &self.cluster.nodes[&name].report;
        match (self.wants.contains_key(DRIVER), report.claimable.is_some()) {
            (true, true) => return self.obstacles_to_claims(&name),
            (true, false) => return vec![other_api("resources such as amd.com/gpu", "a claim")],
            (false, true) => return vec![other_api("resource claims", "a resource")],
            (false, false) => {}
        }
        let allocatable = node
            .status
            .as_ref()
            .and_then(|status| status.allocatable.as_ref());
        let offers = |resource: &str| {
            let quantity = allocatable.and_then(|all| all.get(resource));
            quantity
                .and_then(|quantity| quantity.0.parse().ok())
                .unwrap_or(0_usize)
        };
        let shortage = self
            .wants
            .iter()
            .find(|(resource, wanted)| offers(resource) < **wanted);
        let Some((&resource, &wanted)) = shortage else {
            return vec![self.with_enough_gpus(&name)];
        };
        if report.closed.is_empty() || report.gpu_count() < wanted {
            let message = format!(
                "the node has {} and offers {} {resource}",
                count(report.gpu_count(), "GPU"),
                offers(resource)
            );
            return vec![Finding::new("TooFewGpus", message)];
        }
        self.closures(&name)
    }

    /// The pod does not say how many GPUs its claims need, so any that is closed may be the one.
    fn obstacles_to_claims(&self, node: &str) -> Vec<Finding> {
        let closures = self.closures(node);
        if closures.is_empty() {
            return vec![self.with_enough_gpus(node)];
        }
        closures
    }

    fn closures(&self, node: &str) -> Vec<Finding> {
        let contract = self.cluster.nodes.get(node).into_iter();
        contract
            .flat_map(|contract| &contract.report.closed)
            .map(|closed| why_closed(self.cluster, node, closed, &self.catalog.standings))
            .map(|finding| Finding {
                about: Vec::new(),
                ..finding
            })
            .collect()
    }
}

fn other_api(served: &str, asked: &str) -> Finding {
    let message =
        format!("the node serves its GPUs through {served}, and the pod asks for {asked}");
    Finding::new("OtherApi", message)
}
