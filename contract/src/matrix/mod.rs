//! The portability matrix: every platform against the toolchains that its nodes have.

mod build;

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::build::{NodeView, build};
use crate::{
    identity::{Platform, Toolchain},
    results::Crossover,
    verdict::Verdict,
};

/// One reviewed combination shows that code runs. It takes two to show that it is portable.
pub const COMBINATIONS_FOR_CLAIM: usize = 2;
/// This keeps the resource far below what etcd stores.
pub const MAX_STORED_ROWS: usize = 128;

/// Every combination in the cluster, and whether they demonstrate portability.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Matrix {
    /// One row for each combination, and one for each platform that a toolchain selects and has not been tested on.
    pub rows: Vec<Row>,
    /// How many rows were left out because the resource cannot hold them. Those without nodes go first. kubectl rocm matrix shows them all.
    pub omitted_rows: usize,
    /// How many people an approval takes, from the chart's reviews.required.
    pub required_reviews: usize,
    /// Nodes with an eligible GPU.
    pub nodes: usize,
    /// Combinations that are approved and that a GPU in the cluster has passed.
    pub reviewed_passing: usize,
    /// Whether portability is demonstrated: at least two combinations are approved and passing. It is a report, and
    /// blocks nothing.
    pub claim_allowed: bool,
    /// What is missing for portability to be demonstrated.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claim_blockers: Vec<String>,
}

/// One platform with one toolchain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Row {
    /// The combination's name. Absent while the toolchain's versions are unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The value of the platform label on nodes that have only this platform.
    pub platform_id: String,
    /// The device and its driver.
    pub platform: Platform,
    /// A product name of this platform.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub product: Option<String>,
    /// The names under which the toolchain is known.
    pub toolchain_names: BTreeSet<String>,
    /// The toolchain's versions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<Toolchain>,
    /// The best verdict among the GPUs. A faulty GPU is counted in failedGpus, and does not change this verdict.
    pub verdict: Verdict,
    /// Whether an approval of the combination is in force.
    pub reviewed: bool,
    /// When that approval ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// Nodes that have this platform and toolchain.
    pub nodes: usize,
    /// GPUs that passed, waived cases aside.
    pub passed_gpus: usize,
    /// GPUs that failed.
    pub failed_gpus: usize,
    /// GPUs with no evidence.
    pub untested_gpus: usize,
    /// A few of the nodes.
    pub example_nodes: Vec<String>,
    /// The best GPU's count of passed cases, such as 71/71.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conformance: Option<String>,
    /// The version of the suite that the best GPU ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite_version: Option<u32>,
    /// The build of the compiler that the best GPU was tested with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiler_build: Option<String>,
    /// The first few cases that any GPU failed, waived ones included.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_cases: BTreeSet<String>,
    /// Features that the best GPU proved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// The best GPU's crossover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crossover: Option<Crossover>,
}

impl Matrix {
    /// As much as the `PortabilityMatrix` resource holds.
    #[must_use]
    pub fn for_storing(&self) -> Self {
        Self {
            rows: self.rows.iter().take(MAX_STORED_ROWS).cloned().collect(),
            omitted_rows: self.rows.len().saturating_sub(MAX_STORED_ROWS),
            claim_blockers: self.claim_blockers.clone(),
            ..*self
        }
    }
}
