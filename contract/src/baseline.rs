//! What was last accepted on a node, as its contract's status stores it. Drift is judged against this.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    identity::{Platform, Toolchain},
    performance::RateColumns,
    vitals::Warning,
};

/// What was last accepted on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Baseline {
    /// The GPUs, with their platforms and firmware.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<AcceptedDevices>,
    /// The toolchains, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub toolchains: BTreeMap<String, Toolchain>,
    /// Results and rates, by combination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<AcceptedResults>,
    /// The most XGMI peers that a GPU of the node has had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xgmi_peers: Option<u32>,
    /// The last acknowledgement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acknowledged: Option<Acknowledgement>,
}

/// A person's acceptance of a node as it was at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Acknowledgement {
    /// The value of the annotation that asked for it.
    pub token: String,
    /// When it was made. The age of evidence counts from here.
    pub at: Timestamp,
    /// Cards that were known to be unusable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unusable_cards: Vec<String>,
    /// GPUs that were known to be slower than their peers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slow_gpus: Vec<String>,
    /// The warnings that were known, and have lasted since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// The node's XGMI peers, if it was known to have fewer than like nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub few_xgmi_peers: Option<u32>,
}

/// Identical GPUs as they were accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AcceptedDevices {
    /// The GPUs' IDs.
    pub ids: Vec<String>,
    /// Their platform.
    pub platform: Platform,
    /// Their VBIOS and firmware versions, by block.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub firmware: BTreeMap<String, String>,
}

/// Results as they were accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AcceptedResults {
    #[serde(flatten)]
    pub answers: Answers,
    /// The GPUs' IDs.
    pub ids: Vec<String>,
    /// Each GPU's rates, in the order of ids.
    #[serde(default)]
    pub rates: RateColumns,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answers {
    /// The combination's name.
    pub fingerprint: String,
    /// The suite version that ran.
    pub suite_version: u32,
    /// The cases that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    /// The digest of the results.
    pub digest: String,
}
