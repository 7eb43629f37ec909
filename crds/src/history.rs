//! `RocmHistory`: what has happened to one node's GPUs. It is apart from the contract, so that the operator need not hold it.

use kube::CustomResource;
use rocm_contract::history::History;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tests, faults and pods of each GPU. Only the node's agent writes it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocmcontract.io",
    version = "v1alpha1",
    kind = "RocmHistory",
    plural = "rocmhistories"
)]
#[kube(doc = "What has happened to one node's AMD GPUs. kubectl rocm history shows it.")]
pub struct HistorySpec {
    #[serde(flatten)]
    pub history: History,
}
