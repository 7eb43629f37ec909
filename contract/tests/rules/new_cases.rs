use rocm_contract::{
    evidence::{GpuEvidence, summarize},
    new_cases::{mark_failures, survey},
    review::{Review, Standings},
    verdict::passes,
};

use crate::fixtures::{approval, combination, day, tested};

fn in_suite(gpu: usize, suite_version: u32, failed: &[&str]) -> GpuEvidence {
    let mut one = tested(gpu, &combination("gfx942", "6.3"), failed);
    one.tested.conformance.suite_version = suite_version;
    for failure in &mut one.tested.conformance.failures {
        failure.since = suite_version;
    }
    one
}

/// Whether a GPU that fails the case `new` of this suite is excused, with `peer` in the fleet.
fn is_excused(suite_version: u32, peer: &GpuEvidence, review: Review) -> bool {
    let mut own = in_suite(0, suite_version, &["new"]);
    let (fingerprint, standings) = (
        own.combination.fingerprint(),
        Standings::at(day(0), 1, &[review]),
    );
    let peers = survey(&summarize([&own, peer]), &standings);
    mark_failures(&mut own.tested.conformance, &fingerprint, &peers);
    passes(&own.tested.conformance, standings.of(&fingerprint))
}

#[test]
fn a_case_that_is_newer_than_the_review_counts_only_where_a_peer_passes_it() {
    let approved = || approval(&combination("gfx942", "6.3"));
    let mut other_toolchain = in_suite(1, 2, &[]);
    other_toolchain.combination = combination("gfx942", "6.4");
    let mut cut_short = in_suite(1, 2, &["other"]);
    cut_short.tested.conformance.unlisted_failures = 1;
    for (peer, expected) in [
        (in_suite(1, 2, &[]), false),
        (in_suite(1, 2, &["other"]), false),
        (in_suite(1, 3, &[]), false),
        (in_suite(1, 2, &["new"]), true),
        (in_suite(1, 1, &[]), true),
        (other_toolchain, true),
        (cut_short, true),
    ] {
        assert_eq!(is_excused(2, &peer, approved()), expected, "{peer:?}");
    }
    assert!(is_excused(3, &in_suite(1, 2, &[]), approved()));

    let waiver = Review {
        waived_cases: vec!["new".to_owned()],
        ..approved()
    };
    assert!(is_excused(2, &in_suite(1, 2, &[]), waiver));
}

#[test]
fn a_suite_that_was_reviewed_needs_no_survey() {
    let evidence = summarize([&in_suite(0, 1, &[])]);
    let reviews = [approval(&combination("gfx942", "6.3"))];
    assert_eq!(survey(&evidence, &Standings::at(day(0), 1, &reviews)), []);
}
