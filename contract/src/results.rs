//! What one run of the suites found on one GPU.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The conformance suite's results.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Conformance {
    /// The version of the suite that ran. It rises whenever a case is added or changed.
    pub suite_version: u32,
    /// How many cases ran on the GPU and passed.
    pub passed: u32,
    /// The cases that failed. Only the first few carry a detail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// How many further cases failed, left out to keep the contract small. No review excuses them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unlisted_failures: u32,
    /// Features proven by a passing case, such as bf16 or mfma.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// A digest of every case's status and, where the output is deterministic, its checksum.
    pub digest: String,
    /// A digest that tells builds of the compiler apart, where its version does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler_build: Option<String>,
}

impl Conformance {
    pub fn failed(&self) -> usize {
        self.failures.len() + self.unlisted_failures as usize
    }

    pub fn total(&self) -> usize {
        self.passed as usize + self.failed()
    }

    /// Lists only the first `limit` failures, and counts the rest.
    pub fn list_at_most(&mut self, limit: usize) {
        self.unlisted_failures = (self.failed() - self.failures.len().min(limit))
            .try_into()
            .unwrap_or(u32::MAX);
        self.failures.truncate(limit);
    }

    /// The counts as people read them, such as `70/71`.
    pub fn score(&self) -> String {
        format!("{}/{}", self.passed, self.total())
    }
}

#[expect(
    clippy::trivially_copy_pass_by_ref,
    reason = "serde passes a reference"
)]
fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// How much of one GPU a run tested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// The compute units on which every SIMD ran.
    pub units_tested: u32,
    /// The GPU's compute units.
    pub units_total: u32,
    /// The VRAM that was written and checked.
    pub vram_tested_bytes: u64,
    /// The GPU's VRAM, free or not.
    pub vram_total_bytes: u64,
    /// The links to other physical GPUs that data was checked over.
    pub links_tested: u32,
    /// The other physical GPUs that were in the run. The link to the host is always tested.
    pub links_total: u32,
}

/// A case that failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The case's name, by which a review can waive it.
    pub case: String,
    /// The suite version that introduced the case.
    pub since: u32,
    /// Whether another GPU of the combination has passed the case. It then counts even if it is newer than the review.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub others_pass: bool,
    /// What went wrong.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

/// From what size an FP32 GEMM is faster on the GPU than on the CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Crossover {
    /// n<size> if the GPU beats the CPU from that matrix size on. not-observed-through-n<last> if the CPU won at the
    /// last size that was timed, which is not an error.
    pub label: String,
    /// What computed the GPU's side, such as rocblas.
    pub provider: String,
    /// Median times by size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub curve: Vec<CurvePoint>,
}

/// Median times for one matrix size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CurvePoint {
    /// The side of the square matrices.
    pub n: u32,
    /// The CPU's time. Absent once the GPU has clearly won.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_ns: Option<u64>,
    /// The GPU's time, copies included.
    pub gpu_ns: u64,
}

/// How fast one GPU was. Rates feed drift and never close a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rates {
    /// The peak FP32 GEMM rate, in MFLOP/s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gemm_mflops: Option<u64>,
    /// Device memory bandwidth, in MB/s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_mbps: Option<u64>,
    /// Host-to-device copy bandwidth, in MB/s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload_mbps: Option<u64>,
    /// Device-to-host copy bandwidth, in MB/s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub download_mbps: Option<u64>,
    /// The time to launch an empty kernel and wait for it, in nanoseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_ns: Option<u64>,
}
