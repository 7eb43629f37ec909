use proptest::prelude::*;
use rocm_contract::image::{Image, Pattern};

use crate::fixtures::seeded;

#[test]
fn images_match_as_a_runtime_resolves_them() {
    let table = [
        ("ubuntu", "docker.io/library/ubuntu:latest", true),
        ("index.docker.io/rocm/pytorch", "rocm/pytorch", true),
        ("rocm/pytorch:6.3", "rocm/pytorch", false),
        ("rocm/pytorch:rocm6.3_py3", "rocm/pytorch:rocm6.3*", true),
        (
            "rocm/pytorch:rocm6.3@sha256:ab",
            "rocm/pytorch:rocm6.3*",
            true,
        ),
        ("rocm/pytorch@sha256:ab", "rocm/pytorch:rocm6.3*", false),
        ("rocm/pytorch@sha256:ab", "rocm/pytorch", false),
        ("rocm/pytorch@sha256:ab", "rocm/pytorch@sha256:cd", false),
        ("ubuntu:24.04", "ub*", false),
        ("team.a/b:1", "team*/b:1", true),
        ("rocm/pytorch:any@sha256:ab", "rocm/pytorch@sha256:ab", true),
        ("rocm/pytorch@sha256:ab", "rocm/pytorch:*", true),
        ("rocm/pytorch:1", "rocm/*", true),
        ("quay.io/rocm/pytorch:1", "rocm/*", false),
        (
            "Registry.example:5000/team/a",
            "registry.example:5000/team/a:latest",
            true,
        ),
        ("localhost/a:1", "docker.io/localhost/a:1", false),
        ("quay.io/a/pytorch:1", "*pytorch*", true),
        ("eu.gcr.io/a/b:1", "*.gcr.io/a/*", true),
    ];
    for (image, pattern, expected) in table {
        assert_eq!(
            Pattern::parse(pattern).matches(&Image::parse(image)),
            expected,
            "{image} against {pattern}"
        );
    }
}

#[test]
fn a_digest_is_the_same_image_anywhere_and_a_tag_only_in_its_repository() {
    let same = |a, b| Image::parse(a).is_same_as(&Image::parse(b));
    assert!(same("base", "docker.io/library/base:latest"));
    assert!(same("base:1@sha256:a", "mirror.example/copy@sha256:a"));
    assert!(!same("base:1", "base:2") && !same("base:1", "other:1"));
    assert!(!same("base:1@sha256:a", "base:1@sha256:b") && !same("base:1@sha256:a", "base:1"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_name_matches_itself(name in prop_oneof![".{0,40}", "[a-c/:@.*]{0,16}"]) {
        let name = name.to_lowercase();
        prop_assert!(Pattern::parse(&name).matches(&Image::parse(&name)));
    }
}
