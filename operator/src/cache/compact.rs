//! Contracts and Nodes in the forms in which thousands of them are kept.

use k8s_openapi::api::core::v1::{self, Taint};
use kube::{Resource, api::ObjectMeta};
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec};
use rocm_contract::{
    drift::Drift,
    labels::Labels,
    node::{NodeReport, ProbeRequest},
};
use rocm_crds::{ACKNOWLEDGE_ANNOTATION, Assignment, ContractStatus, ProbeOutcome, RocmContract};
use rocm_daemon::NO_GPU_LABEL;
use serde::Deserialize;

use crate::rules::{
    incident::{NODE_CONDITION, NodeCondition},
    node::is_maintenance_taint,
};

pub struct CachedContract {
    pub version: String,
    pub generation: Option<i64>,
    pub acknowledgement: Option<String>,
    pub no_gpu_label: Option<String>,
    pub report: NodeReport,
    pub status: Option<Box<PackedStatus>>,
    /// The operator has written over this version, and the watch has not yet brought that back.
    pub is_superseded: bool,
}

impl From<RocmContract> for CachedContract {
    fn from(contract: RocmContract) -> Self {
        let mut annotations = contract.metadata.annotations.unwrap_or_default();
        let mut labels = contract.metadata.labels.unwrap_or_default();
        Self {
            version: contract.metadata.resource_version.unwrap_or_default(),
            generation: contract.metadata.generation,
            acknowledgement: annotations.remove(ACKNOWLEDGE_ANNOTATION),
            no_gpu_label: labels.remove(NO_GPU_LABEL),
            // Cloning gives each list just the room that it needs, which parsing does not.
            report: contract.spec.report.clone(),
            status: contract
                .status
                .map(|status| Box::new(PackedStatus::new(&status))),
            is_superseded: false,
        }
    }
}

impl CachedContract {
    /// The status's answer to the agent's present request.
    pub fn probe_outcome(&self) -> Option<&ProbeOutcome> {
        let request = self.report.probe_request.as_ref()?;
        let outcome = self.status.as_ref()?.probe.as_ref();
        outcome.filter(|outcome| outcome.id == request.id)
    }

    pub fn unanswered_request(&self) -> Option<&ProbeRequest> {
        let request = self.report.probe_request.as_ref();
        request.filter(|_| self.probe_outcome().is_none())
    }
}

/// A status whose bulk, which only its reconciler reads, is deflated: parsed, it is half of the operator's memory.
pub struct PackedStatus {
    pub drift: Vec<Drift>,
    pub toolchains: Vec<Assignment>,
    probe: Option<ProbeOutcome>,
    whole: Box<[u8]>,
}

impl PackedStatus {
    fn new(status: &ContractStatus) -> Self {
        let json = serde_json::to_vec(status).unwrap_or_default();
        Self {
            drift: status.drift.clone(),
            toolchains: status.toolchains.clone(),
            probe: status.probe.clone(),
            whole: compress_to_vec(&json, 1).as_slice().into(),
        }
    }

    pub fn unpack(&self) -> Option<ContractStatus> {
        serde_json::from_slice(&decompress_to_vec(&self.whole).ok()?).ok()
    }
}

/// A Node as it is parsed: with next to nothing of its status, which is most of it.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = v1::Node)]
pub struct SlimNode {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: SlimNodeSpec,
    #[serde(default)]
    status: SlimNodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SlimNodeSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SlimNodeStatus {
    allocatable: Allocatable,
    conditions: Vec<SlimCondition>,
    node_info: NodeInfo,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    #[serde(rename = "bootID")]
    boot_id: String,
    container_runtime_version: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SlimCondition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

impl SlimNodeStatus {
    fn our_condition(&self) -> Option<NodeCondition> {
        let ours = self
            .conditions
            .iter()
            .find(|one| one.r#type == NODE_CONDITION)?;
        match ours.status.as_str() {
            "False" => Some(NodeCondition::Sound),
            "True" => Some(NodeCondition::Faulty {
                reason: ours.reason.as_str().into(),
                message: ours.message.as_str().into(),
            }),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    cpu: String,
}

impl Allocatable {
    /// A kubelet gives whole cores, or millicores with an `m`.
    fn millicores(&self) -> Option<usize> {
        match self.cpu.strip_suffix('m') {
            Some(millicores) => millicores.parse().ok(),
            None => self.cpu.parse::<usize>().ok()?.checked_mul(1000),
        }
    }
}

pub struct CachedNode {
    pub version: String,
    /// `key=value` lines: a map of thirty labels takes four times the room, on each of thousands of nodes.
    packed_labels: Box<str>,
    pub taints: Vec<Taint>,
    /// Also by a taint of AMD's GPU operator, which does not cordon the nodes that it works on.
    pub is_cordoned: bool,
    pub boot_id: Box<str>,
    pub runs_cri_o: bool,
    pub millicores: Option<usize>,
    pub condition: Option<NodeCondition>,
    /// As in [`CachedContract`].
    pub is_superseded: bool,
}

impl From<SlimNode> for CachedNode {
    fn from(node: SlimNode) -> Self {
        let labels = node.metadata.labels.iter().flatten();
        let packed: String = labels
            .flat_map(|(key, value)| [key, "=", value, "\n"])
            .collect();
        Self {
            version: node.metadata.resource_version.unwrap_or_default(),
            packed_labels: packed.into(),
            is_cordoned: node.spec.unschedulable
                || node.spec.taints.iter().any(is_maintenance_taint),
            taints: node.spec.taints,
            boot_id: node.status.node_info.boot_id.as_str().into(),
            runs_cri_o: node
                .status
                .node_info
                .container_runtime_version
                .starts_with("cri-o:"),
            millicores: node.status.allocatable.millicores(),
            condition: node.status.our_condition(),
            is_superseded: false,
        }
    }
}

impl CachedNode {
    fn label_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.packed_labels
            .lines()
            .filter_map(|line| line.split_once('='))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.label_pairs()
            .find(|(other, _)| *other == key)
            .map(|(_, value)| value)
    }

    pub fn labels(&self) -> Labels {
        self.label_pairs()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    pub fn matches(&self, selector: &Labels) -> bool {
        selector
            .iter()
            .all(|(key, value)| self.label(key) == Some(value))
    }

    /// The operator has written over a version, and the API server has answered with another or the same.
    pub fn note_write(&mut self, over_version: &str, new_version: Option<&str>) {
        if self.version == over_version {
            self.is_superseded = new_version != Some(over_version);
        }
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.packed_labels == other.packed_labels
            && self.taints == other.taints
            && self.is_cordoned == other.is_cordoned
            && self.boot_id == other.boot_id
            && self.condition == other.condition
    }
}
