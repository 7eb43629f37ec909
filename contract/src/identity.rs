//! What is tested and reviewed: platforms, toolchains, their combinations, and the names of all three.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The name of the toolchain that is installed on the node itself.
pub const HOST_TOOLCHAIN: &str = "host";
pub const FINGERPRINT_PREFIX: &str = "rocmhip-";

/// What a node brings to a combination.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct Platform {
    /// The gfx target, such as gfx942.
    #[schemars(length(min = 1, max = 32))]
    pub gfx: String,
    /// Whether SRAM ECC is on. Absent on targets that have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sramecc: Option<bool>,
    /// The PCI device ID, such as 0x74a1.
    #[schemars(length(max = 8))]
    pub device_id: String,
    /// The PCI revision, such as 0x00.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8))]
    pub revision: Option<String>,
    /// Compute units of one device: a partition's share when the GPU is partitioned.
    pub compute_units: u32,
    /// The compute and memory partition mode, such as cpx_nps4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub partition_mode: Option<String>,
    /// The amdgpu module's version, or the kernel release for the in-tree driver.
    #[schemars(length(max = 128))]
    pub driver_version: String,
}

/// What user space brings to a combination.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct Toolchain {
    /// The HIP version, such as 6.3.42134.
    #[schemars(length(min = 1, max = 128))]
    pub hip_version: String,
    /// The suffix that tells builds of one HIP version apart, such as a9a80e791.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub hip_build: Option<String>,
    /// The version of the compiler behind hiprtc.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub compiler_version: Option<String>,
    /// The rocBLAS version, where it is installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub blas_version: Option<String>,
    /// The value of HSA_OVERRIDE_GFX_VERSION, where it is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub gfx_override: Option<String>,
    /// The value of HSA_XNACK, where it is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub xnack: Option<String>,
}

/// A platform with a toolchain.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Combination {
    /// The device and its kernel driver.
    pub platform: Platform,
    /// The HIP runtime, compiler and libraries.
    pub toolchain: Toolchain,
}

/// A named part of an identity. Names and their order are part of the fingerprint format.
pub type Field = (&'static str, Option<String>);

impl Platform {
    pub fn fields(&self) -> Vec<Field> {
        vec![
            ("gfx", Some(self.gfx.clone())),
            ("sramecc", self.sramecc.map(|on| on.to_string())),
            ("deviceId", Some(self.device_id.clone())),
            ("revision", self.revision.clone()),
            ("computeUnits", Some(self.compute_units.to_string())),
            ("partitionMode", self.partition_mode.clone()),
            ("driverVersion", Some(self.driver_version.clone())),
        ]
    }

    /// The value of the `platform` label, such as `gfx942-3f9c0a7be1d24c55`.
    pub fn id(&self) -> String {
        let gfx: String = self
            .gfx
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(32)
            .collect();
        let gfx = if gfx.is_empty() { "gfx" } else { &gfx };
        format!("{gfx}-{}", digest_fields("platform/v1", self.fields()))
    }
}

impl Toolchain {
    /// With a compiler version such as `19+27623a2218181d0f`.
    #[must_use]
    pub fn with_compiler_build(&self, build: &str) -> Self {
        let plain = self.without_compiler_build(build);
        let version = plain.compiler_version.as_deref().unwrap_or_default();
        Self {
            compiler_version: Some(format!("{version}+{build}")),
            ..plain
        }
    }

    #[must_use]
    pub fn without_compiler_build(&self, build: &str) -> Self {
        let version = self.compiler_version.as_deref().unwrap_or_default();
        let plain = version.trim_end_matches(&format!("+{build}"));
        Self {
            compiler_version: (!plain.is_empty()).then(|| plain.to_owned()),
            ..self.clone()
        }
    }

    pub fn fields(&self) -> Vec<Field> {
        vec![
            ("hipVersion", Some(self.hip_version.clone())),
            ("hipBuild", self.hip_build.clone()),
            ("compilerVersion", self.compiler_version.clone()),
            ("blasVersion", self.blas_version.clone()),
            ("gfxOverride", self.gfx_override.clone()),
            ("xnack", self.xnack.clone()),
        ]
    }
}

impl Combination {
    pub fn new(platform: &Platform, toolchain: &Toolchain) -> Self {
        Self {
            platform: platform.clone(),
            toolchain: toolchain.clone(),
        }
    }

    pub fn fields(&self) -> Vec<Field> {
        [self.platform.fields(), self.toolchain.fields()].concat()
    }

    pub fn fingerprint(&self) -> String {
        format!(
            "{FINGERPRINT_PREFIX}{}",
            digest_fields("combination/v1", self.fields())
        )
    }
}

/// One name for a set of platform IDs or fingerprints. A set of one keeps its member's name.
pub fn set_name(names: &BTreeSet<String>) -> Option<String> {
    match names.len() {
        0 | 1 => names.first().cloned(),
        _ => Some(format!("set-{}", short_digest("set/v1", names))),
    }
}

/// 16 hex digits of SHA-256 over `domain` and `parts`, each behind its length as a big-endian u64.
pub fn short_digest(domain: &str, parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hash = Sha256::new();
    let mut feed = |text: &str| {
        hash.update((text.len() as u64).to_be_bytes());
        hash.update(text);
    };
    feed(domain);
    for part in parts {
        feed(part.as_ref());
    }
    hex::encode(&hash.finalize()[..8])
}

// Absent fields are left out, so a field added later leaves existing fingerprints as they are.
fn digest_fields(domain: &str, fields: Vec<Field>) -> String {
    short_digest(
        domain,
        fields
            .into_iter()
            .filter_map(|(name, value)| Some([name.to_owned(), value?]))
            .flatten(),
    )
}
