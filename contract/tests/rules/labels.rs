use proptest::prelude::*;
use rocm_contract::{
    amd_labels::{amd_labels, is_labellers},
    labels::{Labels, is_ours, label_text, node_labels},
};

use crate::fixtures::{combination, group, node, platform, seeded};

fn lines(labels: &Labels) -> String {
    labels
        .iter()
        .flat_map(|(key, value)| [key, "=", value, "\n"])
        .collect()
}

/// Manifests select on these, so the golden copy may only grow.
#[test]
fn a_plain_node_has_the_published_labels() {
    let report = node(&combination("gfx942", "6.3.42134"), 8);
    let written = lines(&node_labels(&report)) + &lines(&amd_labels(&report));
    assert_eq!(written, include_str!("../golden/labels.txt"));
}

#[test]
fn a_mixed_node_has_no_label_that_is_true_of_only_some_gpus() {
    let mut report = node(&combination("gfx942", "6.3"), 2);
    let mut other = group(&platform("gfx1100"), 2..3);
    (
        other.model.product,
        other.model.vram_bytes,
        other.model.wavefront_size,
    ) = (Some("Radeon".to_owned()), Some(24 << 30), 32);
    report.devices.push(other);
    let (ours, amd) = (node_labels(&report), amd_labels(&report));
    for absent in ["gfx", "product", "wavefront-size", "feature.bf16"] {
        assert!(
            !ours.contains_key(&format!("rocmcontract.io/{absent}")),
            "{absent}"
        );
    }
    assert_eq!(
        [
            &ours["rocmcontract.io/gfx.gfx942"],
            &ours["rocmcontract.io/gfx.gfx1100"],
            &ours["rocmcontract.io/vram-gib"]
        ],
        ["2", "1", "24"]
    );
    assert!(
        ours["rocmcontract.io/platform"].starts_with("set-")
            && ours["rocmcontract.io/fingerprint"].starts_with("set-")
    );
    assert_eq!(
        [
            &amd["amd.com/gpu.vram.24G"],
            &amd["beta.amd.com/gpu.vram.192G"]
        ],
        ["1", "2"]
    );
    assert!(!amd.contains_key("amd.com/gpu.vram"));

    report.devices[1].model.eligible = false;
    assert_eq!(
        node_labels(&report),
        node_labels(&node(&combination("gfx942", "6.3"), 2))
    );
}

#[test]
fn names_are_spelt_as_amds_labeller_spells_them() {
    assert_eq!(
        label_text("AMD Instinct MI250X / MI250", 63),
        "AMD_Instinct_MI250X___MI250"
    );
    assert_eq!(
        label_text("AMD INSTINCT MI250X (MCM) OAM AC MBA MSFT", 63),
        "AMD_INSTINCT_MI250X_MCM_OAM_AC_MBA_MSFT"
    );
    let mut report = node(&combination("gfx942", "6.3"), 1);
    report.driver.as_mut().unwrap().in_tree = true;
    assert_eq!(amd_labels(&report)["amd.com/gpu.driver-version"], "");
    for (bytes, label) in [
        (68_702_699_520, "64G"),
        (256 << 20, "0G"),
        (512 << 20, "1G"),
    ] {
        report.devices[0].model.vram_bytes = Some(bytes);
        assert_eq!(amd_labels(&report)["amd.com/gpu.vram"], label);
    }
    assert!(
        ["amd.com/gpu", "amd.com/gpu.mode", "rocmcontract.io/mine"]
            .iter()
            .all(|key| !is_labellers(key) && !is_ours(key))
    );
}

fn is_valid(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn labels_are_valid_and_recognised_whatever_the_node_says(text in prop_oneof![".{0,90}", "[a _/(]{40,70}"], gfx in "gfx.{1,70}") {
        let mut own = combination(&gfx, &text);
        own.platform.driver_version.clone_from(&text);
        own.platform.partition_mode = Some(text.clone());
        let mut report = node(&own, 2);
        report.devices[0].model.product = Some(text);
        for (key, value) in node_labels(&report).into_iter().chain(amd_labels(&report)) {
            prop_assert!(is_valid(key.split_once('/').unwrap().1) && (value.is_empty() || is_valid(&value)), "{key}={value}");
            prop_assert!(is_ours(&key) || is_labellers(&key), "{key}");
        }
    }

    #[test]
    fn long_names_stay_apart_and_short_ones_stay_whole(stem in "[A-Z][a-z_]{30,80}") {
        let [a, b] = ["1", "2"].map(|end| format!("{stem}{end}"));
        prop_assert_ne!(label_text(&a, 46), label_text(&b, 46));
        prop_assert_eq!(label_text(&a, 63) == a, a.len() <= 63);
    }
}
