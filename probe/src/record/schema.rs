//! A record's fields, and what follows from them.

use rocm_contract::{
    identity::{Combination, short_digest},
    results::{Coverage, Rates},
    seal,
};
use rocm_gpu::{Backend, Provider};
use serde::{Deserialize, Serialize};

use crate::{
    crossover::{FULL_REFERENCE_LIMIT, Measurement},
    suite::harness::Status,
};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    pub version: u32,
    /// Absent from a binary that was built outside a checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_commit: Option<String>,
    pub harness_hash: String,
    pub manifest_hash: String,
    pub suite_version: u32,
    /// Such as `gpu:amd/gfx1151`.
    pub target: String,
    pub adapter: String,
    pub provider: Provider,
    pub runtime: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// Only an AMD GPU under ROCm has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub combination: Option<Combination>,
    pub fingerprint: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_watts: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature_celsius: Option<f64>,
    pub differential: Differential,
    pub cpu: Cpu,
    /// The fewest samples behind any time.
    pub sample_count: u32,
    pub measurements: Vec<Measurement>,
    pub rates: Rates,
    pub crossover: String,
    pub vendor_absent: VendorAbsent,
    /// Of the data that differs from run to run. This and the coverage are absent from records of suite version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    pub cases: Vec<CaseEntry>,
    /// A short hash of each field, so that an edit can be named.
    pub seals: seal::Seals,
    pub digest: String,
}

/// The largest product of which every element was compared with an f64 reference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Differential {
    pub size: u32,
    pub max_abs_error: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cpu {
    pub library: String,
    /// The cores that affinity and the cgroup allowed, up to 64.
    pub quota_cores: usize,
}

/// What the probe answered when it was asked for the crossover with the vendor's library hidden from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VendorAbsent {
    pub by_name: String,
    pub auto: String,
    /// Whether the portable back end found a device. Absent where it was not asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub portable_answers: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CaseEntry {
    pub name: String,
    pub hash: String,
    pub status: Status,
}

impl Record {
    pub fn seal(&mut self) {
        let value = serde_json::json!(self);
        self.seals = seal::seals(&value);
        self.digest = seal::digest(&value);
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    pub(super) fn own_fingerprint(&self, backend: Backend) -> String {
        if let Some(combination) = &self.combination {
            return combination.fingerprint();
        }
        let parts = [&self.target, &self.adapter, &self.runtime]
            .into_iter()
            .chain(&self.driver);
        format!("{}-{}", backend.name(), short_digest("adapter/v1", parts))
    }
}

pub(super) fn manifest_hash(cases: &[CaseEntry]) -> String {
    short_digest(
        "manifest/v1",
        cases.iter().flat_map(|case| [&case.name, &case.hash]),
    )
}

pub(super) fn differential(measurements: &[Measurement]) -> Differential {
    let largest = measurements
        .iter()
        .rfind(|measured| measured.n <= FULL_REFERENCE_LIMIT);
    largest
        .map(|measured| Differential {
            size: measured.n,
            max_abs_error: measured.max_abs_error,
        })
        .unwrap_or_default()
}

pub(super) fn sample_count(measurements: &[Measurement]) -> u32 {
    let timings = measurements
        .iter()
        .flat_map(|one| [one.cpu, Some(one.gpu_with_copies), Some(one.gpu_resident)]);
    timings
        .flatten()
        .map(|timing| timing.samples)
        .min()
        .unwrap_or_default()
}
