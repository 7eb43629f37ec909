//! The times of one size.

use serde::{Deserialize, Serialize};

use super::sample::Timing;

pub const SIZES: [u32; 9] = [16, 32, 64, 128, 256, 512, 1024, 2048, 4096];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Measurement {
    pub n: u32,
    /// Absent once the GPU has clearly won.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Timing>,
    pub gpu_with_copies: Timing,
    pub gpu_resident: Timing,
    pub max_abs_error: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct GpuTimes {
    pub(super) with_copies: Timing,
    pub(super) resident: Timing,
    pub(super) max_abs_error: f64,
}

impl Measurement {
    pub fn new(n: u32, cpu: Option<Timing>, gpu: GpuTimes) -> Self {
        Self {
            n,
            cpu,
            gpu_with_copies: gpu.with_copies,
            gpu_resident: gpu.resident,
            max_abs_error: gpu.max_abs_error,
        }
    }
}
