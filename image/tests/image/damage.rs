//! Images that are damaged, oversized or no images at all.

use std::{fs, time::Duration};

use proptest::prelude::*;
use rocm_image::{
    ErrorKind::{Invalid, NotFound, TooLarge},
    Limits, NoCache, Reader, Settings,
    testing::{Compression, TestImage, gpu_binary},
};
use serde_json::json;

use crate::support::{app, assert_fails, layer, read_within, seeded, try_read, with_job};

#[test]
fn a_change_to_any_part_is_caught() {
    let mut plain = layer().file("data", "x");
    plain.compression = Compression::None;
    let image = TestImage::index(&[("amd64", &TestImage::of(&[plain]))]);
    for digest in image.blobs.keys() {
        let mut changed = image.clone();
        *changed.blobs.get_mut(digest).unwrap().last_mut().unwrap() ^= 1;
        assert_fails(try_read(&changed), Invalid, &format!("not {digest}"));
    }
}

/// A runtime that has the layer which the configuration names would run that, and not the one that was read.
#[test]
fn a_layer_that_is_not_the_one_in_the_configuration_is_refused() {
    let (mut image, other) = (app("gfx942"), app("gfx906"));
    let mut manifest = image.manifest();
    manifest["config"] = other.manifest()["config"].clone();
    image.blobs.extend(other.blobs);
    assert_fails(
        try_read(&image.topped_with(&manifest)),
        Invalid,
        "layer 1 of 1: it is damaged",
    );
}

#[test]
fn a_blob_is_checked_even_if_it_unpacks_to_the_right_layer() {
    let mut image = app("gfx942");
    let digest = image.manifest()["layers"][0]["digest"]
        .as_str()
        .unwrap()
        .to_owned();
    // The time in gzip's header.
    image.blobs.get_mut(&digest).unwrap()[4] ^= 1;
    assert_fails(try_read(&image), Invalid, &format!("not {digest}"));
}

#[test]
fn each_limit_is_named() {
    let image = TestImage::of(&[
        layer().file("zeros", vec![0; 3 << 20]),
        layer().folder("a/b/c"),
    ]);
    let usual = Limits::default();
    for (limits, words) in [
        (
            Limits { layers: 1, ..usual },
            "2 layers, and the limit is 1",
        ),
        (
            Limits {
                compressed_bytes: 100,
                ..usual
            },
            "its layers take",
        ),
        (
            Limits {
                unpacked_bytes: 2 << 20,
                ..usual
            },
            "more than the limit of 2 MiB",
        ),
        (
            Limits { files: 1, ..usual },
            "more files than the limit of 1",
        ),
        (
            Limits {
                kept_bytes: 100,
                ..usual
            },
            "limit on memory",
        ),
        (
            Limits {
                kept_bytes: 200,
                ..usual
            },
            "limit on memory",
        ),
        (
            Limits {
                time: Duration::ZERO,
                ..usual
            },
            "takes longer",
        ),
    ] {
        assert_fails(read_within(limits, &image), TooLarge, words);
    }
    let no_time = Limits {
        time: Duration::ZERO,
        ..usual
    };
    assert_fails(
        read_within(no_time, &TestImage::of(&[])),
        TooLarge,
        "takes longer",
    );
    try_read(&image).unwrap();
}

#[test]
fn endless_names_documents_and_indexes_are_refused() {
    let named = |bytes: usize| TestImage::of(&[layer().file(&"n".repeat(bytes), "")]);
    assert_fails(try_read(&named(5000)), TooLarge, "path longer than");
    assert_fails(try_read(&named(3 << 20)), TooLarge, "name and attributes");
    let padded = TestImage::configured(&[], &json!({"Labels": "x".repeat(5 << 20)}));
    assert_fails(
        try_read(&padded),
        TooLarge,
        "the configuration: it is larger",
    );
    let nested = (0..5).fold(app("gfx942"), |image, _| {
        TestImage::index(&[("amd64", &image)])
    });
    assert_fails(try_read(&nested), TooLarge, "nested deeper");
}

#[test]
fn what_is_no_image_is_called_so() {
    let mut chart = TestImage::default();
    let config = chart.add(br#"{"name": "chart"}"#.to_vec());
    let chart = chart.topped_with(&json!({"config": config, "layers": []}));
    assert_fails(try_read(&chart), Invalid, "not a container image");
    let escaping = json!({"config": {"digest": "sha256:../../x", "size": 1}});
    assert_fails(
        try_read(&TestImage::default().topped_with(&escaping)),
        Invalid,
        "not a SHA-256",
    );

    let reader = Reader::new(Settings::default()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: Vec<u8>, name| {
        fs::write(&file, bytes).unwrap();
        with_job(&NoCache, |job| reader.read_archive(file.path(), name, job))
    };
    assert_fails(read(vec![b'x'; 2000], None), Invalid, "decompress it first");
    assert_fails(
        read(layer().file("manifest.json", "[]").tar, None),
        Invalid,
        "no index.json",
    );
    assert_fails(
        read(app("gfx942").archive("one"), Some("two")),
        NotFound,
        "it has [one]",
    );
    read(app("gfx942").archive("one"), Some("one")).unwrap();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_archive_gives_a_report_or_says_that_it_is_damaged(
        changes in prop::collection::vec((0..2048_usize, any::<u8>()), 0..4),
        length in 0..12_000_usize,
    ) {
        let mut layer = layer().folder("a").symlink("b", "a").program("a/app", gpu_binary(&["gfx942"]));
        for (offset, value) in changes {
            layer.tar[offset] = value;
        }
        layer.tar.truncate(length);
        if let Err(error) = try_read(&TestImage::of(&[layer])) {
            prop_assert!(error.message.contains("it is damaged"), "{error}");
            prop_assert!(!error.message.contains(char::is_control));
        }
    }
}
