use proptest::prelude::*;
use rocm_contract::{
    evidence::{GpuEvidence, steady_crossover_label, summarize},
    node::{ClosedGpus, Fault, NodeReport},
    review::{Decision, Review, Standings},
    verdict::{Verdict, gpu_verdict, node_rulings},
};

use crate::fixtures::{approval, combination, day, gpu_id, node, seeded, tested};

fn verdict(evidence: &[GpuEvidence], reviews: &[Review]) -> Verdict {
    verdict_with(None, evidence, reviews)
}

/// Of the first GPU.
fn verdict_with(fault: Option<&str>, evidence: &[GpuEvidence], reviews: &[Review]) -> Verdict {
    let report = NodeReport {
        evidence: summarize(evidence),
        ..NodeReport::default()
    };
    gpu_verdict(
        &gpu_id(0),
        fault,
        &report,
        &Standings::at(day(0), 1, reviews),
    )
    .verdict
}

#[test]
fn a_gpu_opens_on_a_pass_and_a_live_approval_of_exactly_that_combination() {
    let own = combination("gfx942", "4.5.2");
    let (passed, failed, approved) = (
        [tested(0, &own, &[])],
        [tested(0, &own, &["fma"])],
        approval(&own),
    );
    let neighbours = ["4.1.0", "5.0"].map(|hip| approval(&combination("gfx942", hip)));
    let with = |change: fn(&mut Review)| {
        let mut review = approved.clone();
        change(&mut review);
        [review]
    };
    assert_eq!(verdict(&passed, &with(|_| ())), Verdict::Approved);
    assert_eq!(verdict(&[], &with(|_| ())), Verdict::Untested);
    assert_eq!(verdict(&passed, &neighbours), Verdict::Unreviewed);
    assert_eq!(verdict(&failed, &with(|_| ())), Verdict::Failed);
    assert_eq!(
        verdict(
            &failed,
            &with(|review| review.waived_cases = vec!["fma".to_owned()])
        ),
        Verdict::Approved
    );
    assert_eq!(
        verdict(
            &failed,
            &with(|review| review.waived_cases = vec!["*".to_owned()])
        ),
        Verdict::Failed
    );
    assert_eq!(
        verdict(&passed, &with(|review| review.expires_at = Some(day(0)))),
        Verdict::Expired
    );
    assert_eq!(
        verdict(&passed, &with(|review| review.expires_at = Some(day(1)))),
        Verdict::Approved
    );
    assert_eq!(
        verdict(
            &passed,
            &with(|review| review.combination.platform.compute_units = 1)
        ),
        Verdict::Unreviewed
    );
    let revocation = Review {
        decision: Decision::Revoked,
        expires_at: Some(day(-1)),
        ..approved.clone()
    };
    assert_eq!(
        verdict(&passed, &[revocation, approved.clone()]),
        Verdict::Revoked
    );
    assert_eq!(
        verdict_with(Some("RAS"), &passed, &[approved]),
        Verdict::Unhealthy
    );
}

#[test]
fn a_case_that_is_newer_than_the_review_and_that_all_fail_closes_nothing_until_it_is_reviewed() {
    let own = combination("gfx942", "6.3");
    let mut evidence = [tested(0, &own, &["new"])];
    evidence[0].tested.conformance.failures[0].since = 2;
    assert_eq!(verdict(&evidence, &[approval(&own)]), Verdict::Approved);
    assert_eq!(
        verdict(
            &evidence,
            &[
                approval(&own),
                Review {
                    suite_version: 2,
                    ..approval(&own)
                }
            ]
        ),
        Verdict::Failed
    );
}

#[test]
fn a_crossover_label_moves_only_by_more_than_one_size() {
    assert_eq!(steady_crossover_label("n256", "n512"), "n256");
    assert_eq!(
        steady_crossover_label("n256", "not-observed-through-n256"),
        "n256"
    );
    assert_eq!(steady_crossover_label("n256", "n1024"), "n1024");
}

proptest! {
    #![proptest_config(seeded())]

    /// Each toolchain has passed, failed or not run, and has any mix of a live, an expired and a revoking review.
    #[test]
    fn the_gate_is_the_sentence_in_the_design(toolchains in prop::collection::vec(any::<(Option<bool>, [bool; 3])>(), 0..5)) {
        let (mut evidence, mut reviews, mut approved_outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (outcome, [live, expired, revoked])) in toolchains.into_iter().enumerate() {
            let own = combination("gfx942", &at.to_string());
            evidence.extend(outcome.map(|passed| tested(0, &own, if passed { &[] } else { &["fma"] })));
            reviews.extend(live.then(|| approval(&own)));
            reviews.extend(expired.then(|| Review { expires_at: Some(day(-1)), waived_cases: vec!["fma".to_owned()], ..approval(&own) }));
            reviews.extend(revoked.then(|| Review { decision: Decision::Revoked, ..approval(&own) }));
            approved_outcomes.extend(outcome.filter(|_| live && !revoked));
        }
        let should_open = approved_outcomes.contains(&true) && !approved_outcomes.contains(&false);
        prop_assert_eq!(verdict(&evidence, &reviews) == Verdict::Approved, should_open);
    }
}

#[test]
fn a_published_fault_closes_its_own_gpu_and_no_other() {
    let own = combination("gfx942", "6.3");
    let mut report = node(&own, 3);
    report.faults.push(Fault {
        ids: vec![gpu_id(0)],
        failed_toolchain: Some("host".to_owned()),
        ..Fault::default()
    });
    report.closed.push(ClosedGpus {
        ids: vec![gpu_id(1)],
        reason: Verdict::Unhealthy,
        message: "gone".to_owned(),
    });
    let rulings = node_rulings(&report, &Standings::at(day(0), 1, [&approval(&own)]));
    let verdicts: Vec<Verdict> = rulings.iter().map(|(_, ruling)| ruling.verdict).collect();
    assert_eq!(
        verdicts,
        [Verdict::Failed, Verdict::Unhealthy, Verdict::Approved]
    );
}
