//! What a contract says of the links between a node's physical GPUs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::results::Failure;

/// The links between the node's physical GPUs. Each pair of them has one, which is tested in both directions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Links {
    /// How many have a result.
    pub tested: u32,
    /// How many there are.
    pub total: u32,
    /// The slowest of those that passed. Bandwidth closes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slowest: Option<LinkRate>,
    /// The fastest of those that passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fastest: Option<LinkRate>,
    /// Those that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub failed: Vec<FailedLinks>,
    /// The IDs of the GPUs that are closed because all their links are bad.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub isolated: Vec<String>,
}

/// One link's bandwidth.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LinkRate {
    /// The PCI addresses of its two GPUs.
    pub between: Vec<String>,
    /// The rate of copies in its slower direction, in MB/s.
    pub mbps: u64,
}

/// Links of one GPU that failed in the same way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedLinks {
    /// The GPU's PCI address.
    pub address: String,
    /// The PCI addresses at the links' other ends.
    pub peers: Vec<String>,
    /// The name of the toolchain that was probed.
    pub toolchain_name: String,
    /// The combination's name.
    pub fingerprint: String,
    /// The cases that failed. Only the node's first carries a detail.
    pub failures: Vec<Failure>,
    /// Whether the failure counts, so that no container is given both ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts: bool,
}
