//! Evidence: one GPU's results under one toolchain, and the summary of many that a contract carries.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    identity::Combination,
    performance::RateColumns,
    probe::Tested,
    results::{Conformance, Coverage, Crossover},
};

/// One GPU's results under one toolchain, as the agent keeps them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuEvidence {
    pub id: String,
    pub toolchain_name: String,
    /// The toolchain's revision. Empty for the host's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    pub combination: Combination,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_digest: Option<String>,
    pub tested: Tested,
    pub tested_at: Timestamp,
    /// See [`Evidence::disqualifies`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disqualifies: bool,
}

/// The results that several GPUs share under one combination.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// The combination's name.
    pub fingerprint: String,
    /// The name of the toolchain that was probed.
    pub toolchain_name: String,
    /// The revision of that RocmToolchain's image and environment.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// What was tested.
    pub combination: Combination,
    /// The digest of the image that was probed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_digest: Option<String>,
    /// The GPUs that gave these results.
    pub ids: Vec<String>,
    /// Passed or Failed, before any waiver.
    pub outcome: Outcome,
    /// Whether the GPUs failed while the combination was approved. If so, they stay closed after the approval ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disqualifies: bool,
    /// The conformance suite's results.
    pub conformance: Conformance,
    /// How much of each GPU was tested, at least. Absent from results of suite 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// The first GPU's crossover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crossover: Option<Crossover>,
    /// Each GPU's rates, in the order of ids.
    #[serde(default)]
    pub rates: RateColumns,
    /// The digest of the first GPU's acceptance record, which its agent keeps on disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_digest: Option<String>,
    /// When the GPU that was tested longest ago was tested.
    pub tested_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Passed,
    #[default]
    Failed,
}

/// Groups GPUs whose results are the same, timings and the wording of failures aside.
pub fn summarize<'a>(all: impl IntoIterator<Item = &'a GpuEvidence>) -> Vec<Evidence> {
    let mut sorted: Vec<&GpuEvidence> = all.into_iter().collect();
    sorted.sort_by_key(|one| (summary_key(one), &one.id));
    sorted
        .chunk_by(|a, b| summary_key(a) == summary_key(b))
        .map(summary)
        .collect()
}

fn summary_key(one: &GpuEvidence) -> impl Ord {
    let conformance = &one.tested.conformance;
    let failed: Vec<(&String, bool)> = conformance
        .failures
        .iter()
        .map(|failure| (&failure.case, failure.others_pass))
        .collect();
    (
        &one.toolchain_name,
        &one.revision,
        &one.combination,
        &conformance.digest,
        &conformance.compiler_build,
        failed,
        &one.image_digest,
        one.disqualifies,
    )
}

fn summary(same: &[&GpuEvidence]) -> Evidence {
    let first = same[0];
    let conformance = first.tested.conformance.clone();
    Evidence {
        fingerprint: first.combination.fingerprint(),
        toolchain_name: first.toolchain_name.clone(),
        revision: first.revision.clone(),
        combination: first.combination.clone(),
        image_digest: first.image_digest.clone(),
        ids: same.iter().map(|one| one.id.clone()).collect(),
        outcome: if conformance.passed > 0 && conformance.failed() == 0 {
            Outcome::Passed
        } else {
            Outcome::Failed
        },
        disqualifies: first.disqualifies,
        conformance,
        coverage: same
            .iter()
            .map(|one| one.tested.coverage)
            .reduce(least_coverage)
            .flatten(),
        crossover: first.tested.crossover.clone(),
        rates: same.iter().map(|one| one.tested.rates).collect(),
        record_digest: first.tested.record_digest.clone(),
        tested_at: same
            .iter()
            .map(|one| one.tested_at)
            .min()
            .unwrap_or(first.tested_at),
    }
}

fn least_coverage(one: Option<Coverage>, other: Option<Coverage>) -> Option<Coverage> {
    let (one, other) = (one?, other?);
    Some(Coverage {
        units_tested: one.units_tested.min(other.units_tested),
        units_total: one.units_total.max(other.units_total),
        vram_tested_bytes: one.vram_tested_bytes.min(other.vram_tested_bytes),
        vram_total_bytes: one.vram_total_bytes.max(other.vram_total_bytes),
        links_tested: one.links_tested.min(other.links_tested),
        links_total: one.links_total.max(other.links_total),
    })
}

/// The crossover label to publish after a re-test. A move to the next size is within noise, so the label stays.
pub fn steady_crossover_label<'a>(published: &'a str, measured: &'a str) -> &'a str {
    let (before, after) = (crossover_size(published), crossover_size(measured));
    if before
        .zip(after)
        .is_some_and(|(a, b)| a.max(b) <= a.min(b).saturating_mul(2))
    {
        published
    } else {
        measured
    }
}

/// The least size at which the GPU may win: `n256` gives 256, and `not-observed-through-n64` gives 128.
pub fn crossover_size(label: &str) -> Option<u64> {
    match label.strip_prefix("not-observed-through-n") {
        Some(last) => last.parse::<u64>().ok()?.checked_mul(2),
        None => label.strip_prefix('n')?.parse().ok(),
    }
}
