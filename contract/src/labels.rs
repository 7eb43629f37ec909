//! The node labels under `rocmcontract.io/`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    evidence::crossover_size,
    identity::{Platform, set_name, short_digest},
    node::{Model, NodeReport},
};

pub const PREFIX: &str = "rocmcontract.io/";
pub const FINGERPRINT: &str = "rocmcontract.io/fingerprint";
pub const GFX: &str = "rocmcontract.io/gfx";
pub const PLATFORM: &str = "rocmcontract.io/platform";
pub const REVIEWED: &str = "rocmcontract.io/reviewed";
/// Followed by the digest of a pod's demand: the node's platform was approved for that after such pods were steered.
pub const LATER_APPROVAL_PREFIX: &str = "rocmcontract.io/approved.";
/// On a pod: the toolchain of those of its GPU containers whose images match none.
pub const TOOLCHAIN: &str = "rocmcontract.io/toolchain";
/// The longest label value, and the longest name in a label key.
pub const MAX_LENGTH: usize = 63;

pub type Labels = BTreeMap<String, String>;

/// The labels that describe a node's eligible GPUs, whatever their verdict. `reviewed` is the operator's to add.
pub fn node_labels(report: &NodeReport) -> Labels {
    let mut labels = Labels::new();
    let mut put = |name: &str, value: Option<String>| {
        let value = value
            .map(|text| label_text(&text, MAX_LENGTH))
            .filter(|value| !value.is_empty());
        labels.extend(
            value.map(|value| (format!("{PREFIX}{}", label_text(name, MAX_LENGTH)), value)),
        );
    };
    let models = || report.eligible().map(|group| &group.model);
    let least =
        |read: fn(&Model) -> Option<u64>| models().map(read).min().flatten().map(|n| n.to_string());

    put(
        "gfx",
        shared(models().map(|model| Some(model.platform.gfx.clone()))),
    );
    put(
        "product",
        shared(models().map(|model| model.product.clone())),
    );
    put(
        "driver-version",
        shared(models().map(|model| Some(model.platform.driver_version.clone()))),
    );
    put(
        "wavefront-size",
        shared(models().map(|model| Some(model.wavefront_size.to_string()))),
    );
    // A pod that asks for "more than N" may be given any of the GPUs, so the smallest speaks for them all.
    put("vram-gib", least(|model| model.vram_bytes.map(rounded_gib)));
    put(
        "compute-units",
        least(|model| Some(model.platform.compute_units.into())),
    );
    for (gfx, count) in count_by(report, |model| Some(model.platform.gfx.clone())) {
        put(&format!("gfx.{gfx}"), Some(count.to_string()));
    }

    let platforms = report.platforms();
    put("platform", platform_label(&platforms));
    if let Some(main) = report.main_toolchain().filter(|_| !platforms.is_empty()) {
        put("fingerprint", report.main_fingerprint());
        put("hip-version", Some(main.toolchain.hip_version.clone()));
    }
    for feature in proven_features(report) {
        put(&format!("feature.{feature}"), Some("true".to_owned()));
    }
    put("crossover", crossover_label(report));
    labels
}

pub fn platform_label(platforms: &BTreeSet<&Platform>) -> Option<String> {
    set_name(&platforms.iter().map(|platform| platform.id()).collect())
}

/// The latest crossover among the node's GPUs: from that size on, each of them wins.
pub fn crossover_label(report: &NodeReport) -> Option<String> {
    let labels = report
        .main_evidence()
        .filter_map(|found| Some(&found.crossover.as_ref()?.label));
    labels.max_by_key(|label| crossover_size(label)).cloned()
}

/// Features proven on every platform of the node. One faulty GPU is closed, and takes no feature away.
fn proven_features(report: &NodeReport) -> BTreeSet<&String> {
    let of_platform = |platform: &Platform| -> BTreeSet<&String> {
        let evidence = report
            .main_evidence()
            .filter(|found| found.combination.platform == *platform);
        evidence
            .flat_map(|found| &found.conformance.features)
            .collect()
    };
    report
        .platforms()
        .into_iter()
        .map(of_platform)
        .reduce(|a, b| &a & &b)
        .unwrap_or_default()
}

/// Whether `key` is one that [`node_labels`] or the operator writes. Other keys under the prefix are a user's.
pub fn is_ours(key: &str) -> bool {
    const PLAIN: [&str; 9] = [
        "gfx",
        "product",
        "driver-version",
        "wavefront-size",
        "vram-gib",
        "compute-units",
        "platform",
        "reviewed",
        "crossover",
    ];
    comes_from_probing(key)
        || is_later_approval(key)
        || key
            .strip_prefix(PREFIX)
            .is_some_and(|name| PLAIN.contains(&name) || name.starts_with("gfx."))
}

pub fn is_later_approval(key: &str) -> bool {
    key.starts_with(LATER_APPROVAL_PREFIX)
}

/// Whether `key` takes its value from a probe, and so should keep it while a node waits for the next one.
pub fn comes_from_probing(key: &str) -> bool {
    let is_probed = |name: &str| {
        matches!(name, "crossover" | "fingerprint" | "hip-version") || name.starts_with("feature.")
    };
    key.strip_prefix(PREFIX).is_some_and(is_probed)
}

/// `text` as a valid label value of at most `max` characters, empty if it holds no letter or digit.
/// A name that is too long ends in a digest of itself, so that two long names stay apart.
pub fn label_text(text: &str, max: usize) -> String {
    let replace = |c: char| {
        if c.is_ascii_alphanumeric() || "-_.".contains(c) {
            c
        } else {
            '_'
        }
    };
    let clean: String = text
        .trim()
        .chars()
        .filter(|c| !"()".contains(*c))
        .map(replace)
        .collect();
    let trim = |part: &str| {
        part.trim_matches(|c: char| !c.is_ascii_alphanumeric())
            .to_owned()
    };
    let clean = trim(&clean);
    if clean.len() <= max {
        return clean;
    }
    let digest = short_digest("label/v1", [&clean]);
    trim(&format!(
        "{}-{}",
        trim(&clean[..max.saturating_sub(9)]),
        &digest[..8]
    ))
}

pub(crate) fn rounded_gib(bytes: u64) -> u64 {
    ((bytes >> 20) + 512) >> 10
}

/// How many eligible devices have each value.
pub(crate) fn count_by(
    report: &NodeReport,
    read: impl Fn(&Model) -> Option<String>,
) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for group in report.eligible() {
        if let Some(value) = read(&group.model) {
            *counts.entry(value).or_default() += group.ids.len();
        }
    }
    counts
}

/// The value that all of `values` have, if there is one.
pub(crate) fn shared(mut values: impl Iterator<Item = Option<String>>) -> Option<String> {
    let first = values.next()?;
    values
        .all(|value| value == first)
        .then_some(first)
        .flatten()
}
