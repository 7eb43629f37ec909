//! Abilities that a passing case proves, and the targets that have them.

use rocm_contract::gfx::{self, MatrixCores};
use rocm_gpu::Target;

use super::fp8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Fp16,
    Bf16,
    Fp64,
    Mfma,
    MfmaFp64,
    Wmma,
    Fp8,
    HostAtomics,
    BlasFp16,
    BlasBf16,
    BlasFp32,
    BlasFp64,
    BlasInt8,
}

impl Feature {
    /// The last part of the node label `rocmcontract.io/feature.<name>`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fp16 => "fp16",
            Self::Bf16 => "bf16",
            Self::Fp64 => "fp64",
            Self::Mfma => "mfma",
            Self::MfmaFp64 => "mfma-fp64",
            Self::Wmma => "wmma",
            Self::Fp8 => "fp8",
            Self::HostAtomics => "host-atomics",
            Self::BlasFp16 => "blas-fp16",
            Self::BlasBf16 => "blas-bf16",
            Self::BlasFp32 => "blas-fp32",
            Self::BlasFp64 => "blas-fp64",
            Self::BlasInt8 => "blas-int8",
        }
    }

    /// Where this is false, the compiler must refuse the cases that need the feature.
    pub fn exists_on(self, target: &Target) -> bool {
        let cores = gfx::facts(target.processor()).matrix_cores;
        match self {
            Self::Mfma => matches!(cores, MatrixCores::Mfma | MatrixCores::MfmaFp64),
            Self::MfmaFp64 => cores == MatrixCores::MfmaFp64,
            Self::Wmma => cores == MatrixCores::Wmma,
            Self::Fp8 => fp8::family(target).is_some(),
            _ => true,
        }
    }
}
