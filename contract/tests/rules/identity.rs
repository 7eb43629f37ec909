use std::collections::BTreeSet;

use proptest::prelude::*;
use rocm_contract::identity::{Combination, set_name};

use crate::fixtures::{combination, seeded, toolchain};

/// Reviews are stored under these names. The values come from an independent reading of docs/formats.md.
#[test]
fn names_never_change() {
    let known = combination("gfx942", "6.3.42134");
    assert_eq!(known.fingerprint(), "rocmhip-d7643175595231ec");
    assert_eq!(known.platform.id(), "gfx942-cbae2730102e61e2");
    assert_eq!(
        set_name(&["a", "b"].map(String::from).into()).unwrap(),
        "set-d4e4d529b272f78c"
    );
    assert_eq!(set_name(&["a".to_owned()].into()).unwrap(), "a");
}

#[test]
fn text_cannot_move_from_one_field_to_the_next() {
    let with = |hip: &str, build: Option<&str>| {
        let mut one = combination("gfx942", hip);
        one.toolchain.hip_build = build.map(str::to_owned);
        one.fingerprint()
    };
    let all = [
        with("6.3", Some("4")),
        with("6.34", Some("")),
        with("6.34", None),
        with("6.3hipBuild4", None),
    ];
    assert_eq!(BTreeSet::from(all).len(), 4);
}

#[test]
fn a_compilers_build_is_added_to_its_version_once_and_can_be_taken_off() {
    let plain = toolchain("6.3");
    let exact = plain.with_compiler_build("abc");
    assert_eq!(exact.compiler_version.as_deref(), Some("19.1+abc"));
    assert_eq!(exact.hip_version, "6.3");
    assert_eq!(exact.with_compiler_build("abc"), exact);
    assert_eq!(exact.without_compiler_build("abc"), plain);
    assert_eq!(exact.without_compiler_build("other"), exact);
}

const EDITS: [fn(&mut Combination, String); 13] = [
    |one, text| one.platform.gfx += &text,
    |one, _| one.platform.sramecc = Some(false),
    |one, text| one.platform.device_id += &text,
    |one, text| one.platform.revision = Some(format!("0x00{text}")),
    |one, _| one.platform.compute_units += 1,
    |one, _| one.platform.partition_mode = None,
    |one, text| one.platform.driver_version += &text,
    |one, text| one.toolchain.hip_version += &text,
    |one, text| one.toolchain.hip_build = Some(text),
    |one, text| one.toolchain.compiler_version = Some(format!("19.1{text}")),
    |one, text| one.toolchain.blas_version = Some(text),
    |one, text| one.toolchain.gfx_override = Some(text),
    |one, text| one.toolchain.xnack = Some(text),
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_field_changes_the_fingerprint_in_its_own_way(text in ".{1,8}") {
        let original = combination("gfx942", "6.3.42134");
        let mut fingerprints = BTreeSet::from([original.fingerprint()]);
        for edit in EDITS {
            let mut edited = original.clone();
            edit(&mut edited, text.clone());
            prop_assert!(fingerprints.insert(edited.fingerprint()));
            prop_assert_eq!(edited.platform.id() == original.platform.id(), edited.platform == original.platform);
        }
    }
}
