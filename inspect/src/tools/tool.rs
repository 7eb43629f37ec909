//! AMD's programs.

use std::fmt;

/// In the order of trust: where two disagree, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Rocminfo,
    AmdSmi,
    RocmSmi,
    Hipcc,
    Hipconfig,
    VersionFile,
}

impl Tool {
    pub const PROGRAMS: [Self; 5] = [
        Self::Rocminfo,
        Self::AmdSmi,
        Self::RocmSmi,
        Self::Hipcc,
        Self::Hipconfig,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rocminfo => "rocminfo",
            Self::AmdSmi => "amd-smi",
            Self::RocmSmi => "rocm-smi",
            Self::Hipcc => "hipcc",
            Self::Hipconfig => "hipconfig",
            Self::VersionFile => "version file",
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
