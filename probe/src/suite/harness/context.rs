//! What a case's host code is given.

use std::{path::Path, time::Duration};

use rocm_gpu::{
    Libraries, Readings, Result, Target,
    native::{Device, Function, Module},
};
use serde::{Deserialize, Serialize};

use super::{case::Case, kept::Kept, outcome::Outcome, random::Random};
use crate::machine::SysfsGpu;

pub type Check = fn(&Context) -> Result<()>;
pub type Drive = fn(&Context) -> Result<Outcome>;

#[derive(Debug)]
pub struct Context<'a> {
    pub device: Device,
    pub target: &'a Target,
    pub libraries: &'a Libraries,
    pub expected: &'a Expected,
    pub case: &'a Case,
    pub options: Options,
    pub kept: &'a Kept,
    /// The case's own code if it has any, and otherwise the support kernels.
    pub support: &'a Module,
    pub support_file: &'a Path,
}

impl Context<'_> {
    /// The kernel in the case's own source.
    pub fn kernel(&self) -> Result<Function<'_>> {
        self.support.function(&self.case.symbol())
    }

    /// Data that follows from the case and the run's seed.
    pub fn random(&self) -> Random {
        Random::named(&format!("{} {}", self.case.name, self.options.seed))
    }

    pub fn readings(&self) -> Readings {
        match &self.expected.sysfs {
            Some(sysfs) => sysfs.readings(),
            None => self.device.readings(self.libraries),
        }
    }
}

/// What differs from run to run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Options {
    pub seed: u32,
    pub vram_limit: Option<u64>,
    /// Whether a job holds memory on the same physical GPU.
    pub shares_chip: bool,
    /// How long a case may take before it counts as hung.
    pub case_timeout: Duration,
}

impl Options {
    /// How much work a case may plan, and still not count as hung on a busy node.
    pub fn safe_time(&self) -> Duration {
        self.case_timeout / 4
    }
}

/// What the node's files say, with which the runtime must agree. Only HIP has any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expected {
    pub version: Option<StatedVersion>,
    /// Whether `HSA_OVERRIDE_GFX_VERSION` makes the runtime name another target than sysfs.
    pub overrides_gfx: bool,
    pub sysfs: Option<SysfsGpu>,
    /// The GPUs that a worker which tests links sees after that one.
    pub peers: Vec<SysfsGpu>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatedVersion {
    /// Such as `6.3.42134`.
    pub hip: String,
    /// It is from a library's name, which in AMD's packages ends in ROCm's release and not in HIP's patch number.
    pub patch_is_uncertain: bool,
}
