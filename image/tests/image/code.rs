//! The forms that GPU code takes in a file.

use std::io::Write;

use flate2::write::ZlibEncoder;
use proptest::prelude::*;
use rocm_image::testing::{Elf, bundle, gpu_binary};
use serde_json::json;

use crate::support::{layer, noise, read, seeded, targets};

fn targets_of(file: &Elf) -> String {
    targets(&read(&[layer().program("app", file.bytes())]))
}

fn compressed(version: u8, is_zstd: bool, plain: &[u8]) -> Vec<u8> {
    let data = if is_zstd {
        zstd::encode_all(plain, 1).unwrap()
    } else {
        let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let size = |size: usize, bytes: usize| size.to_le_bytes()[..bytes].to_vec();
    let sizes = match version {
        1 => size(plain.len(), 4),
        2 => [size(data.len() + 24, 4), size(plain.len(), 4)].concat(),
        _ => [size(data.len() + 32, 8), size(plain.len(), 8)].concat(),
    };
    let kind = [version, 0, is_zstd.into(), 0];
    [&b"CCOB"[..], &kind, &sizes, &[0; 8], &data].concat()
}

#[test]
fn every_spelling_of_a_target_is_read() {
    for (id, target) in [
        ("hip-amdgcn-amd-amdhsa-gfx906", "gfx906"),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx906", "gfx906"),
        ("gfx90a:xnack-:sramecc+", "gfx90a:sramecc+:xnack-"),
        (
            "hip-amdgpu9.4-amd-amdhsa--gfx9-4-generic:xnack+",
            "gfx9-4-generic:xnack+",
        ),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", "any"),
    ] {
        assert_eq!(targets_of(&Elf::default().with(bundle(&[id]))), target);
    }
}

#[test]
fn every_version_of_a_compressed_bundle_is_read_and_so_is_the_next_bundle() {
    let large = [bundle(&["gfx942"]), noise(300_000)].concat();
    for version in 1..=3 {
        for is_zstd in [false, true] {
            let file = Elf::default()
                .with(compressed(version, is_zstd, &large))
                .with(compressed(version, is_zstd, &bundle(&["gfx950"])))
                .with(bundle(&["gfx90a"]));
            assert_eq!(
                targets_of(&file),
                "gfx90a gfx942 gfx950",
                "version {version}"
            );
        }
    }
}

#[test]
fn a_magic_between_pages_or_outside_an_elf_file_is_no_bundle() {
    let in_a_string = [vec![0; 8], bundle(&["gfx90a"])].concat();
    let report = read(&[layer()
        .program("tool", Elf::default().with(in_a_string).bytes())
        .program("data", bundle(&["gfx90a"]))]);
    assert_eq!((report.binaries, report.notes), (vec![], vec![]));
}

#[test]
fn code_that_cannot_be_read_limits_nothing_and_is_named() {
    let newer = compressed(4, true, &bundle(&["gfx942"]));
    let file = Elf::default().with(bundle(&["gfx90a"])).with(newer);
    let report = read(&[layer().program("app", file.bytes())]);
    assert_eq!(targets(&report), "any");
    assert!(
        report.notes[0].contains("/app cannot be read"),
        "{report:?}"
    );
}

#[test]
fn kpacks_supply_the_code_of_an_emptied_library() {
    let kpack = |target: &str| {
        let index = json!({"gfx_arches": [target], "toc": {
            "torch/lib/libtorch_hip.so.2#0": {target: {"ordinal": 0}},
            "torch/lib/libother.so#0": {"gfx1100": {"ordinal": 1}},
        }});
        let index = rmp_serde::to_vec_named(&index).unwrap();
        [
            &b"KPAK\x01\0\0\0"[..],
            &64_u64.to_le_bytes(),
            &[0; 48],
            &index,
        ]
        .concat()
    };
    let library = layer().file("torch/lib/libtorch_hip.so", Elf::default().bytes());
    let devices = layer()
        .file("torch/.kpack/torch_gfx942.kpack", kpack("gfx942"))
        .file("torch/.kpack/torch_gfx950.kpack", kpack("gfx950"));
    assert_eq!(targets(&read(&[library, devices])), "gfx942 gfx950");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_binary_never_spoils_the_image(
        changes in prop::collection::vec((0..3_usize, 0..200_usize, any::<u8>()), 1..12),
    ) {
        let mut bytes = Elf::default()
            .linking("librocblas.so.4")
            .with(bundle(&["gfx90a"]))
            .with(compressed(3, true, &bundle(&["gfx942"])))
            .bytes();
        for (page, offset, value) in changes {
            bytes[page * 4096 + offset] = value;
        }
        let report = read(&[layer().file("libdamaged.so", bytes).program("whole", gpu_binary(&["gfx906"]))]);
        prop_assert!(report.binaries.iter().any(|binary| binary.targets == ["gfx906"]));
    }
}
