//! Fingerprints and labels, from whole trees.

use std::collections::BTreeSet;

use proptest::prelude::*;
use rocm_contract::{
    identity::Combination,
    labels::{Labels, node_labels},
    node::{DeviceGroup, NodeReport},
};
use rocm_hardware::{Card, Model, Node};
use rocm_host::installs::{self, Overrides};

use crate::{
    installs::official,
    support::{Tree, pci, seeded},
};

const FIRST: &str = "0000:05:00.0";

fn fingerprints(tree: &Tree, overrides: &Overrides) -> BTreeSet<String> {
    let toolchain = installs::find(tree.root(), &[])
        .unwrap()
        .unwrap()
        .toolchain(overrides)
        .unwrap();
    let node = tree.scan();
    node.devices
        .iter()
        .map(|one| Combination::new(&one.platform(&node.driver), &toolchain).fingerprint())
        .collect()
}

fn labels(tree: &Tree) -> Labels {
    let node = tree.scan();
    let group = |one: &rocm_host::Device| DeviceGroup {
        model: one.model(&node.driver),
        ids: vec![one.id.clone()],
        lost: vec![],
    };
    node_labels(&NodeReport {
        devices: node.devices.iter().map(group).collect(),
        ..NodeReport::default()
    })
}

fn card(gfx: &str, bus: u8) -> Card {
    Card::new(Model::for_gfx(gfx).unwrap(), bus)
}

#[test]
fn fingerprints_ignore_order_count_addresses_serials_names_firmware_and_paths() {
    let plain = Tree::of(&Node::new(vec![card("gfx90a", 3), card("gfx1101", 4)]));
    official(&plain, "opt/rocm", "6.3.3", "6.3.42134");
    let expected = fingerprints(&plain, &Overrides::default());
    let targets = Just(vec!["gfx90a", "gfx90a", "gfx1101"]).prop_shuffle();
    proptest!(seeded(12), |(targets in targets, bus in 1..200_u8, serial: u64, firmware: u16, folder in "[a-z0-9]{4}")| {
        let vary = |(gfx, step): (&str, u8)| {
            let card = card(gfx, bus + 16 * step);
            let model = Model { mec_firmware: firmware.into(), vbios: "x", product_name: Some("y"), ..card.model };
            Card { model, unique_id: serial, numa_node: step.into(), ..card }
        };
        let node = Node::new(targets.into_iter().zip(0..).map(vary).collect());
        let tree = Tree::of(&Node { kernel_release: folder.clone(), ..node });
        official(&tree, &format!("opt/rocm-{folder}"), "6.3.3", "6.3.42134");
        prop_assert_eq!(&fingerprints(&tree, &Overrides::default()), &expected);
    });
}

#[test]
fn each_reviewed_fact_changes_the_fingerprint() {
    let tree = Tree::of(&Node::new(vec![card("gfx942", 5)]));
    official(&tree, "opt/rocm", "6.3.3", "6.3.42134");
    let file = |name: &str, text: &str| tree.write(&format!("{}/{name}", pci(FIRST)), text);
    let changes: [&dyn Fn(); 13] = [
        &|| tree.set(1, "gfx_target_version", Some(90_500)),
        &|| tree.set(1, "capability", Some(0)),
        &|| tree.set(1, "device_id", Some(0x74a5)),
        &|| tree.set(1, "simd_count", Some(1200)),
        &|| file("revision", "0x01"),
        &|| file("current_compute_partition", "DPX"),
        &|| file("current_memory_partition", "NPS4"),
        &|| tree.write("sys/module/amdgpu/version", "6.12.12"),
        &|| tree.remove("sys/module/amdgpu/version"),
        &|| tree.write("proc/sys/kernel/osrelease", "6.8.0-53-generic"),
        &|| {
            tree.write(
                "opt/rocm/share/hip/version",
                "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=3\nHIP_VERSION_PATCH=42135",
            );
        },
        &|| {
            tree.rename(
                "opt/rocm/lib/llvm/lib/clang/18",
                "opt/rocm/lib/llvm/lib/clang/19",
            );
        },
        &|| {
            tree.rename(
                "opt/rocm/lib/librocblas.so.4.3.60303",
                "opt/rocm/lib/librocblas.so.4.3.60304",
            );
        },
    ];
    let mut seen = fingerprints(&tree, &Overrides::default());
    for (step, change) in changes.iter().enumerate() {
        change();
        assert!(
            seen.insert(
                fingerprints(&tree, &Overrides::default())
                    .pop_first()
                    .unwrap()
            ),
            "change {step}"
        );
    }
    for name in [
        "HSA_OVERRIDE_GFX_VERSION",
        "HSA_OVERRIDE_GFX_VERSION_1",
        "HSA_XNACK",
    ] {
        let overrides = Overrides::among([(name.into(), "1".into())]);
        assert!(
            seen.insert(fingerprints(&tree, &overrides).pop_first().unwrap()),
            "{name}"
        );
    }
}

#[test]
fn any_product_name_gives_valid_labels() {
    let tree = Tree::of(&Node::new(vec![card("gfx90a", 5)]));
    let is_valid = |text: &str| {
        text.len() <= 63
            && text.trim_matches(|c: char| !c.is_ascii_alphanumeric()) == text
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    proptest!(seeded(128), |(name in prop_oneof![".{0,90}", "[A-Z _/().-]{40,80}"])| {
        tree.write(&format!("{}/product_name", pci(FIRST)), &name);
        let labels = labels(&tree);
        prop_assert_eq!(&labels["rocmcontract.io/gfx"], "gfx90a");
        prop_assert!(labels.iter().all(|(key, value)| is_valid(&key["rocmcontract.io/".len()..]) && is_valid(value)));
    });
}

#[test]
fn product_labels_keep_amds_spelling_and_long_ones_stay_apart() {
    let tree = Tree::of(&Node::new(vec![card("gfx90a", 5)]));
    let product = |name: &str| {
        tree.write(&format!("{}/product_name", pci(FIRST)), name);
        labels(&tree).remove("rocmcontract.io/product").unwrap()
    };
    assert_eq!(
        product("AMD Instinct MI250X / MI250"),
        "AMD_Instinct_MI250X___MI250"
    );
    assert_eq!(
        product("AMD INSTINCT MI250X (MCM) OAM AC MBA MSFT"),
        "AMD_INSTINCT_MI250X_MCM_OAM_AC_MBA_MSFT"
    );
    for length in [46, 47, 63] {
        assert_eq!(product(&"x".repeat(length)), "x".repeat(length));
    }
    let long = |end: &str| format!("{} {}{end}", "x".repeat(53), "y".repeat(9));
    assert_eq!(product(&long("1")), product(&long("1")));
    assert_ne!(product(&long("1")), product(&long("2")));
}

#[test]
fn two_models_get_a_count_each_and_no_single_value() {
    let labels = labels(&Tree::of(&Node::new(vec![
        card("gfx90a", 3),
        card("gfx1100", 4),
        card("gfx1100", 5),
    ])));
    assert_eq!(
        (
            &*labels["rocmcontract.io/gfx.gfx90a"],
            &*labels["rocmcontract.io/gfx.gfx1100"]
        ),
        ("1", "2")
    );
    assert!(
        !labels.contains_key("rocmcontract.io/gfx")
            && !labels.contains_key("rocmcontract.io/product")
    );
}
