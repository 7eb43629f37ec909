//! `RocmContract`: one node's GPUs. Its agent writes the spec and the operator the status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use rocm_contract::{baseline::Baseline, drift::Drift, new_cases::NewCases, node::NodeReport};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the node's agent found, and which GPUs it offers. Only that agent writes it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocmcontract.io",
    version = "v1alpha1",
    kind = "RocmContract",
    shortname = "rocmc",
    category = "rocm"
)]
#[kube(
    status = "ContractStatus",
    doc = "One node's AMD GPUs: what they are, what they have proven, and which are offered to pods."
)]
#[kube(printcolumn = r#"{"name":"Gfx","type":"string","jsonPath":".status.summary.gfx"}"#)]
#[kube(printcolumn = r#"{"name":"GPUs","type":"integer","jsonPath":".status.summary.gpus"}"#)]
#[kube(printcolumn = r#"{"name":"Offered","type":"integer","jsonPath":".status.summary.offered"}"#)]
#[kube(printcolumn = r#"{"name":"HIP","type":"string","jsonPath":".status.summary.hipVersion"}"#)]
#[kube(printcolumn = r#"{"name":"Driver","type":"string","jsonPath":".spec.driver.version"}"#)]
#[kube(
    printcolumn = r#"{"name":"Conformance","type":"string","jsonPath":".status.summary.conformance"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Crossover","type":"string","priority":1,"jsonPath":".status.summary.crossover"}"#
)]
#[kube(printcolumn = r#"{"name":"Verdict","type":"string","jsonPath":".status.summary.verdict"}"#)]
#[kube(
    printcolumn = r#"{"name":"Fingerprint","type":"string","priority":1,"jsonPath":".status.summary.fingerprint"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Drift","type":"string","priority":1,"jsonPath":".status.drift[0].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct ContractSpec {
    #[serde(flatten)]
    pub report: NodeReport,
}

/// What the operator derives from the spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContractStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The columns of kubectl get.
    pub summary: Summary,
    /// Ready, Healthy, Conformant, Reviewed and Drifted, and Problems while the agent reports any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How the node differs from its baseline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    /// The node's baseline, against which drift is measured.
    pub accepted: Baseline,
    /// The toolchain images that this node is to probe.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub toolchains: Vec<Assignment>,
    /// How the last probe pod ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeOutcome>,
    /// Node labels that keep an old value because a running pod requires it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_labels: Vec<String>,
    /// Whether the node's outdated platform label would attract pods whose toolchain is not approved here. If so, the
    /// GPUs are closed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held_label_misleads: bool,
    /// The Node's platform label as the operator left it. The agent uses it to tell which pods can be scheduled here,
    /// even while no operator runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform_label: Option<String>,
    /// Whether the Node is cordoned. No probe pod runs on it meanwhile.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cordoned: bool,
    /// The whole fleet's results for the cases that are newer than the approvals of this node's combinations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_cases: Vec<NewCases>,
    /// The entries of spec.inDoubt whose pods have been sent an Event, each as ADDRESS@TIME.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts_told: Vec<String>,
}

/// A node at a glance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// The gfx targets of the eligible GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gfx: Option<String>,
    /// Eligible GPUs.
    pub gpus: usize,
    /// GPUs that new pods may be given.
    pub offered: usize,
    /// The HIP version of the host toolchain, or else of the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hip_version: Option<String>,
    /// The fingerprint of the node's platform with that toolchain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The worst GPU's count of passed cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conformance: Option<String>,
    /// The crossover label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crossover: Option<String>,
    /// The GPUs' worst verdict; Degraded when some are approved and some are not; Unavailable when there are none.
    pub verdict: String,
}

/// A toolchain image that a node is to probe.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// The RocmToolchain's name.
    pub name: String,
    /// Changes when the image or its environment does, which calls for a new probe.
    pub revision: String,
    /// Whether it is the default toolchain.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default: bool,
    /// Whether this node skips the toolchain for now, because another node probes it or this one is cordoned. The node
    /// keeps its evidence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub standby: bool,
}

/// How a probe pod ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProbeOutcome {
    /// The ID of the request that it answers.
    pub id: String,
    /// The digest of the image that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_digest: Option<String>,
    /// Why the pod did not run to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}
