//! What every back end offers.

use std::any::Any;

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    kernel::{Code, Kernel, KernelOutput},
    target::{Backend, Target},
};

/// As [`Any`], it leads to what only its own back end can do, such as the calls of HIP and CUDA.
pub trait Gpu: Any {
    fn identity(&self) -> Result<Identity>;
    /// Does what is slow in getting ready. The caller compiles meanwhile.
    fn open(&mut self) -> Result<()>;
    fn run(&mut self, kernel: &Kernel) -> Result<KernelOutput>;
    /// `own_kernel` is for the providers that are no vendor's library. It takes A, B, C and n, in blocks of 16 x 16.
    fn load_provider(&mut self, provider: Provider, own_kernel: Code) -> Result<()>;
    /// `a` and `b` have n x n elements each.
    fn gemm(&self, n: usize, a: &[f32], b: &[f32]) -> Result<Box<dyn Gemm + '_>>;
    fn readings(&self) -> Readings;
}

/// What computes a [`Gemm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Rocblas,
    Cublas,
    /// The probe's own kernel, for HIP and CUDA.
    Tiled,
    /// The probe's own shader, for Vulkan and Metal.
    Wgpu,
}

impl Provider {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rocblas => "rocblas",
            Self::Cublas => "cublas",
            Self::Tiled => "tiled",
            Self::Wgpu => "wgpu",
        }
    }

    pub fn preferred(backend: Backend) -> Self {
        match backend {
            Backend::Hip => Self::Rocblas,
            Backend::Cuda => Self::Cublas,
            Backend::Vulkan | Backend::Metal => Self::Wgpu,
        }
    }

    pub fn runs_on(self, backend: Backend) -> bool {
        self == Self::preferred(backend) || (self == Self::Tiled && !backend.is_portable())
    }
}

/// Column-major C = A B at one size, with a copy of each matrix on the host and on the device.
pub trait Gemm {
    /// Fills the device's C with NaN.
    fn poison(&self) -> Result<()>;
    fn upload(&self) -> Result<()>;
    /// Returns when C is complete.
    fn multiply(&self) -> Result<()>;
    fn download(&mut self) -> Result<()>;
    /// The host's C.
    fn result(&self) -> &[f32];
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub target: Target,
    /// `amd`, `nvidia` and so on.
    pub vendor: String,
    pub adapter: String,
    pub runtime: String,
    /// As the runtime counts them. Both are 0 on a portable back end.
    pub multiprocessors: u32,
    pub memory_bytes: u64,
}

impl Identity {
    /// Such as `gpu:amd/gfx1151`.
    pub fn qualified_target(&self) -> String {
        format!("gpu:{}/{}", self.vendor, self.target)
    }
}

/// What the driver says of a GPU, where it says anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    pub driver: Option<String>,
    pub power_watts: Option<f64>,
    pub temperature_celsius: Option<f64>,
    pub clock_mhz: Option<u32>,
    /// The limits that hold the clock down just now.
    pub throttled_by: Vec<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Power,
    Temperature,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Power => "power",
            Self::Temperature => "temperature",
        }
    }
}
