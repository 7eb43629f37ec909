//! How the agent and `rocm-probe qualify --dir DIR` talk: through files in one folder.
//!
//! The folder is all that they share, so the probe may be the agent's child or an unprivileged pod.
//!
//! 1. The agent writes [`REQUEST_FILE`] and, for each GPU in it, an empty [`lock_file`].
//! 2. The probe takes an exclusive `flock` on that file, *then* looks for the GPU's [`stop_file`]. It holds the
//!    lock until every process that uses the GPU has ended, and ends them as soon as the stop file appears.
//! 3. To take a GPU back, the agent creates the stop file, *then* waits for the lock.
//! 4. The probe writes one [`record_file`] for each GPU that it finished.
//! 5. It tests the links between them, under their locks as in step 2, and writes [`REPORT_FILE`] by rename.

use serde::{Deserialize, Serialize};

use crate::{
    identity::Toolchain,
    results::{Conformance, Coverage, Crossover, Failure, Rates},
};

pub const PROTOCOL_VERSION: u32 = 1;
/// Rises in each release that adds a case, or changes what one computes.
pub const SUITE_VERSION: u32 = 2;
pub const REQUEST_FILE: &str = "request.json";
pub const REPORT_FILE: &str = "report.json";

/// However many are asked for, the probe tests no more than this at a time.
pub const MAX_GPUS_AT_ONCE: usize = 8;

/// The most host memory that the probe takes to test this many GPUs, in MiB. `docs/probe.md` has the measurements.
pub fn peak_memory_mib(gpus: usize) -> usize {
    // The libraries' pages, the compilers, and the matrices that the CPU is timed with.
    const SHARED: usize = 768;
    const EACH_GPU: usize = 768;
    SHARED + EACH_GPU * gpus.clamp(1, MAX_GPUS_AT_ONCE)
}

/// The cores that it keeps busy: a worker spins while it waits for its GPU.
pub fn busy_cores(gpus: usize) -> usize {
    gpus.clamp(1, MAX_GPUS_AT_ONCE)
}

pub fn parse_vram_limit(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text.trim())
        .ok()
        .filter(|&bytes| bytes >= 1 << 20)
        .ok_or("expected a size of at least 1Mi, such as 64Mi, 8GiB or 67108864")
}

pub fn lock_file(gpu_id: &str) -> String {
    format!("{gpu_id}.lock")
}

pub fn stop_file(gpu_id: &str) -> String {
    format!("{gpu_id}.stop")
}

pub fn record_file(gpu_id: &str) -> String {
    format!("{gpu_id}.record.json")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub version: u32,
    pub gpus: Vec<RequestedGpu>,
    /// Idle GPUs that are not to be tested themselves, and are lent as the other ends of links. They have locks too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<RequestedGpu>,
    /// The most VRAM to test on each GPU, in bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_limit: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestedGpu {
    /// The ID that the kubelet knows.
    pub id: String,
    /// Names the GPU wherever the probe runs, since node and device numbers differ inside a container.
    pub render_minor: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Soak>,
}

/// A burn-in after the suite. A case that fails in it counts as a failure of the test.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Soak {
    pub seconds: u32,
    /// The cases that a review excuses. The soak leaves them out, and follows a suite in which no other has failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub version: u32,
    /// The toolchain that was tested, absent when none was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<Toolchain>,
    /// One entry for each requested GPU.
    pub gpus: Vec<GpuReport>,
    /// One entry for each pair of physical GPUs that passed in both directions, or failed in either.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkReport {
    /// The IDs of the devices at its ends.
    pub ends: [String; 2],
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// The rate of copies in the slower direction, in MB/s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mbps: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuReport {
    pub id: String,
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Finding {
    /// The suite ran to its end on this GPU. Code that was only assembled is never reported here.
    Tested(Box<Tested>),
    /// Nothing was learnt: the GPU was busy, stopped or out of memory, or there is no ROCm that can
    /// compile and load a kernel for it.
    Inconclusive(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tested {
    pub conformance: Conformance,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// If the run was stopped or ran out of memory after a failure: how many cases had failed by then. The other
    /// failures are cases that did not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_short_after: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crossover: Option<Crossover>,
    #[serde(default)]
    pub rates: Rates,
    /// The digest of the acceptance record in the GPU's [`record_file`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_digest: Option<String>,
    /// Of the data that differs from run to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    /// How long the [`Soak`] ran, if it began. A failure ends it early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soaked_seconds: Option<u32>,
}
