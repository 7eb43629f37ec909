//! What is known of one install.

use std::path::PathBuf;

use rocm_contract::{identity::Toolchain, overrides::Overrides};

use super::{choice::Candidate, versions::HipVersion};

/// Every path is one on the node, with symlinks resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Install {
    pub path: PathBuf,
    pub layout: Layout,
    /// The flag, variable or usual place that led to it.
    pub found_by: String,
    /// The folder that holds `libamdhip64.so`. An install without one can run nothing.
    pub library_dir: Option<PathBuf>,
    pub libraries: LibraryFiles,
    pub rocm_version: Option<String>,
    pub hip: Option<HipVersion>,
    /// The file whose text or name gave the HIP version.
    pub hip_source: Option<PathBuf>,
    /// The version came from a library's name that may end in ROCm's release in place of HIP's patch number.
    pub hip_patch_is_uncertain: bool,
    pub compiler_version: Option<String>,
    /// A digest that tells builds of one compiler version apart.
    pub compiler_build: Option<String>,
    pub blas_version: Option<String>,
    pub has_headers: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// `lib/`, `share/` and so on under one folder, as AMD's packages, conda and distributions have it.
    #[default]
    Prefix,
    /// PyTorch's own copies in `torch/lib`.
    TorchWheel,
    /// TheRock's `_rocm_sdk_core`, with the maths libraries in a package beside it.
    SdkWheels,
}

/// The files that the versions describe, and so the only ones that a test may load.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LibraryFiles {
    pub hip: Option<PathBuf>,
    pub hiprtc: Option<PathBuf>,
    pub hsa: Option<PathBuf>,
    pub comgr: Option<PathBuf>,
    pub blas: Option<PathBuf>,
}

/// A path that is taken before the usual places, and the flag or variable that led to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedPath {
    pub named_by: String,
    pub path: PathBuf,
}

impl Install {
    /// Absent if the install does not state its HIP version.
    pub fn toolchain(&self, overrides: &Overrides) -> Option<Toolchain> {
        let hip = self.hip.clone()?;
        // The core package names the toolchain by itself: pip pins the maths libraries to its version.
        let blas_counts = self.layout != Layout::SdkWheels;
        Some(overrides.applied_to(Toolchain {
            hip_version: hip.version,
            hip_build: hip.build,
            compiler_version: self.compiler_version.clone(),
            blas_version: self.blas_version.clone().filter(|_| blas_counts),
            ..Toolchain::default()
        }))
    }

    pub fn is_runnable(&self) -> bool {
        self.candidate().is_runnable()
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate {
            rocm_version: self.rocm_version.as_deref(),
            has_hip_version: self.hip.is_some(),
            has_runtime: self.library_dir.is_some(),
        }
    }
}
