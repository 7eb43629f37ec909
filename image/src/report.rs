//! What an image was found to hold.

use std::collections::BTreeMap;

use rocm_contract::{identity::Toolchain, overrides::Overrides};
use serde::{Deserialize, Serialize};

/// Rises whenever the same image could give another report, so that stored ones are made again.
pub const REPORT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// What the reference names: the index's digest, where the image has one.
    pub digest: String,
    /// The ROCm that a job in the image loads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<ImageToolchain>,
    /// HIP runtimes that differ from the toolchain's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_runtimes: Vec<String>,
    /// The overrides among the image's own variables.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The files with GPU code, the required ones first.
    #[serde(default)]
    pub binaries: Vec<Binary>,
    /// Where the image can run. Absent if nothing limits that, and empty if its parts share no target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub targets: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageToolchain {
    /// Without the image's overrides.
    #[serde(flatten)]
    pub versions: Toolchain,
    pub path: String,
    /// The variable or usual place that led to it.
    pub found_by: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rocm_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler_build: Option<String>,
    /// A digest of the bytes of the runtime and the compiler, wherever they lie.
    pub content: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binary {
    pub path: String,
    pub targets: Vec<String>,
    /// Whether it has a part in the image's `targets`.
    #[serde(default)]
    pub required: bool,
}

impl ImageToolchain {
    /// The `found_by` of an install that is in no usual place. A probe needs `ROCM_PATH` to find it.
    pub const FOUND_BY_SEARCH: &str = "a search of the image";
}

impl Report {
    /// With no `toolchain`, the ROCm is one whose version cannot be told.
    pub fn has_rocm(&self) -> bool {
        self.toolchain.is_some() || !self.other_runtimes.is_empty()
    }

    /// The overrides of a container that sets these variables.
    pub fn overrides(&self, container: impl IntoIterator<Item = (String, String)>) -> Overrides {
        Overrides::among(self.env.clone().into_iter().chain(container))
    }
}
