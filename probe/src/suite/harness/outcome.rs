//! What became of one case.

use std::{fmt, time::Duration};

use rocm_gpu::Readings;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    /// The target cannot run the case, as declared.
    Unsupported,
    /// The compiler refused a wrong program, as it should.
    Invalid,
    /// It compiled for the target, and did not run.
    Assembled,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How a kernel's output compared with its reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    /// The first thing that was wrong.
    pub problem: Option<String>,
    pub checksum: String,
    /// The largest finite error.
    pub max_abs_error: f64,
    /// The largest error that any element was allowed.
    pub tolerance: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub detail: String,
    /// This case's share of the time that its batch took to compile.
    pub compile_ns: u64,
    pub launch_read_ns: u64,
    pub checksum: Option<String>,
    pub max_abs_error: Option<f64>,
    pub tolerance: Option<f64>,
    #[serde(flatten)]
    pub covered: Covered,
    /// Taken under load, by the soak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readings: Option<Readings>,
}

/// How much of the GPU a case tested, in the ways that it is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Covered {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub units_tested: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vram_tested_bytes: Option<u64>,
    /// The floating-point operations in the soak's products.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operations: Option<u64>,
}

impl Outcome {
    pub fn new(status: Status, detail: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
            compile_ns: 0,
            launch_read_ns: 0,
            checksum: None,
            max_abs_error: None,
            tolerance: None,
            covered: Covered::default(),
            readings: None,
        }
    }

    pub fn failed(detail: impl Into<String>) -> Self {
        Self::new(Status::Fail, detail)
    }
}

impl From<Checked> for Outcome {
    fn from(checked: Checked) -> Self {
        Self {
            checksum: Some(checked.checksum),
            max_abs_error: Some(checked.max_abs_error),
            tolerance: Some(checked.tolerance),
            ..checked
                .problem
                .map_or_else(|| Self::new(Status::Pass, ""), Self::failed)
        }
    }
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Such as `8.00 MiB`.
pub fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}
