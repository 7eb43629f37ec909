//! The report, as its JSON and YAML give it. What is unknown is left out.
#![expect(
    clippy::struct_field_names,
    reason = "the fields are named as in the JSON"
)]

use std::collections::BTreeMap;

use rocm_contract::{
    identity::{Platform, Toolchain},
    labels::Labels,
    node::Problem,
    vitals::Vitals,
};
use serde::Serialize;
use serde_with::skip_serializing_none;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub schema_version: u32,
    /// There is a usable device, a driver version and a HIP version, and no source failed.
    pub available: bool,
    pub driver: Driver,
    pub devices: Vec<Device>,
    pub toolchains: Vec<ReportedToolchain>,
    pub fingerprints: Vec<Fingerprint>,
    pub labels: Labels,
    pub problems: Vec<Problem>,
    pub sources: Vec<Source>,
    pub without_rocm: &'static str,
    pub not_claimed: Vec<&'static str>,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Driver {
    pub version: Option<String>,
    pub in_tree: Option<bool>,
    pub source_version: Option<String>,
    pub kernel_release: Option<String>,
    pub source: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub id: Option<String>,
    pub gfx: Option<String>,
    /// The chip's own target, where a tool printed another.
    pub hardware_gfx: Option<&'static str>,
    pub name: Option<String>,
    pub compute_units: Option<u32>,
    pub vram_bytes: Option<u64>,
    pub unified_memory: Option<UnifiedMemory>,
    pub wavefront_size: Option<u32>,
    pub pci_address: Option<String>,
    /// Bus, device and function, where the domain is unknown.
    pub pci_location: Option<String>,
    pub render_minor: Option<u32>,
    pub integrated: Option<bool>,
    pub eligible: bool,
    pub selected: bool,
    pub device_id: Option<String>,
    pub revision: Option<String>,
    pub sramecc: Option<bool>,
    pub virtual_function: Option<bool>,
    pub partition_mode: Option<String>,
    pub partition: Option<u32>,
    pub numa_node: Option<u32>,
    pub card: Option<u32>,
    pub kfd_node: Option<u32>,
    pub gpu_id: Option<u32>,
    pub unique_id: Option<String>,
    /// Text, since it exceeds what JSON readers keep exact.
    pub hive_id: Option<String>,
    pub vbios: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub firmware: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ras: BTreeMap<String, ErrorCounts>,
    #[serde(flatten)]
    pub vitals: Vitals,
    /// Present for a GPU that is powered down, of which only what cannot wake it was read.
    pub asleep: Option<bool>,
    pub power_watts: Option<f64>,
    pub power_cap_watts: Option<f64>,
    pub temperature_celsius: Option<f64>,
    /// The IDs of other devices, by the kind of link to them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<&'static str, Vec<String>>,
    pub sources: Vec<String>,
}

/// An APU's two pools. Both are system memory, and their sum means nothing.
#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnifiedMemory {
    pub carve_out_bytes: Option<u64>,
    pub gtt_bytes: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
pub struct ErrorCounts {
    pub uncorrectable: u64,
    pub correctable: u64,
    pub deferred: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportedToolchain {
    pub hip_version: Option<String>,
    pub hip_build: Option<String>,
    pub clang_version: Option<String>,
    pub compiler_build: Option<String>,
    pub rocm_version: Option<String>,
    pub blas_version: Option<String>,
    pub gfx_override: Option<String>,
    pub xnack: Option<String>,
    pub path: Option<String>,
    pub library_dir: Option<String>,
    pub headers: Option<bool>,
    /// The labels describe this toolchain.
    pub selected: bool,
    pub sources: Vec<String>,
    /// What goes into fingerprints. A tool may add to the fields above, and never to this.
    #[serde(skip)]
    pub identity: Option<Toolchain>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fingerprint {
    pub fingerprint: String,
    pub platform: Platform,
    pub toolchain: Toolchain,
    pub device_count: usize,
}

#[derive(Debug, Serialize)]
pub struct Source {
    pub name: String,
    pub origin: String,
    pub status: SourceStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum SourceStatus {
    Read,
    Failed,
    NotInstalled,
}
