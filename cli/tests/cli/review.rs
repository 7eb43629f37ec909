//! Selecting, approving and revoking.

use kubectl_rocm::{
    Cluster,
    review::{Expiry, Refusal, Terms, TermsError, approve},
    select::{SelectError, combination},
};
use proptest::prelude::*;
use rocm_contract::{
    results::{Coverage, Rates},
    review::Decision,
};

use crate::fleet::{
    add_toolchain, after, approval, approval_on, approved, cluster, effects, fingerprint, mixed,
    node, now, revocation, seeded, signature, summary, waiving,
};

fn offered(cluster: &Cluster) -> usize {
    cluster
        .nodes
        .values()
        .map(|contract| contract.report.offered.len())
        .sum()
}

#[test]
fn a_combination_is_named_by_fingerprint_prefix_or_node() {
    let cluster = mixed();
    let whole = fingerprint(&cluster, "good");
    for target in [
        &whole,
        &whole[..12],
        &whole[8..12],
        &whole.to_uppercase(),
        "node/faulty",
        "Nodes/good",
        " node/GOOD\r",
        &format!("rocmreview.rocmcontract.io/{whole}"),
    ] {
        assert_eq!(fingerprint(&cluster, target), whole, "{target}");
    }
    let error = |target| combination(&cluster, target, None).unwrap_err();
    assert!(matches!(error("node/absent"), SelectError::NoSuchNode(_)));
    assert!(matches!(error("absent"), SelectError::NoMatch(_)));
    assert!(matches!(
        (error("rocmhip-"), error("")),
        (SelectError::TooShort(_), SelectError::TooShort(_))
    ));
    assert_eq!(
        combination(&cluster, &whole, Some("other")),
        Err(SelectError::ToolchainWithFingerprint)
    );
}

#[test]
fn a_node_means_its_main_toolchain_and_is_never_guessed_at() {
    let mut report = node("gfx90a", &[&[]]);
    add_toolchain(&mut report, "torch", "7.0.51831", &[&[]]);
    let mut two_platforms = report.clone();
    two_platforms.devices.extend(node("gfx942", &[&[]]).devices);
    let cluster = cluster([("one", report), ("two", two_platforms)]);
    let hip = |toolchain| {
        combination(&cluster, "one", toolchain).map(|found| found.combination.toolchain.hip_version)
    };
    assert_eq!(
        (hip(None).unwrap(), hip(Some("torch")).unwrap()),
        ("6.3.42134".into(), "7.0.51831".into())
    );
    assert!(matches!(
        hip(Some("jax")),
        Err(SelectError::NothingOnNode { .. })
    ));
    let message = combination(&cluster, "two", None).unwrap_err().to_string();
    assert!(
        message.contains(&fingerprint(&cluster, "one")) && message.contains("gfx942"),
        "{message}"
    );
}

#[test]
fn an_approval_copies_the_evidence_and_says_what_opens_and_what_stays_closed() {
    let cluster = mixed();
    let proposal = approval(&cluster, "faulty", &[]).unwrap();
    let review = &proposal.review;
    assert!(
        review.is_consistent()
            && proposal.name == review.fingerprint
            && review.decision == Decision::Approved
    );
    assert_eq!(
        (review.suite_version, review.toolchain_name.as_deref()),
        (2, Some("host"))
    );
    assert_eq!(review.record_digest.as_deref(), Some("record-of-gpu0"));
    let text = summary(&cluster, &proposal);
    for words in [
        "10/10 cases of suite 2 on 3 GPUs on 2 nodes",
        "gemm: 3 of 64 wrong",
        "This opens 3 GPUs on 2 nodes (faulty, good).",
        "stay closed: 1 GPU on 1 node (faulty).",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn failing_evidence_is_refused_until_every_case_is_waived() {
    let cluster = mixed();
    let refusal = |waived| {
        approval(&cluster, "radeon", waived)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&[]).ends_with("--waive fp16,wmma"));
    assert!(refusal(&["fp16"]).ends_with("--waive wmma"));
    let proposal = approval(&cluster, "radeon", &["fp16", "wmma", "typo"]).unwrap();
    assert_eq!(
        (
            effects(&cluster, &proposal).opens.count(),
            effects(&cluster, &proposal).failing.count()
        ),
        (1, 0)
    );
    assert!(summary(&cluster, &proposal).contains("No GPU fails typo"));
}

#[test]
fn a_waiver_that_would_open_a_faulty_gpu_is_called_out() {
    let proposal = approval(&mixed(), "good", &["gemm"]).unwrap();
    assert!(summary(&mixed(), &proposal).contains("Other GPUs pass gemm"));
}

#[test]
fn no_evidence_and_no_passed_case_are_refused() {
    let mut report = node("gfx90a", &[&["all"]]);
    report.evidence[0].conformance.passed = 0;
    assert!(matches!(
        approval(&cluster([("n", report.clone())]), "n", &["all"]),
        Err(Refusal::NothingPassed(_))
    ));
    report.evidence.clear();
    assert!(matches!(
        approval(&cluster([("n", report)]), "n", &[]),
        Err(Refusal::Untested(_))
    ));
}

#[test]
fn a_failure_in_a_newer_suite_is_not_excused_by_older_evidence() {
    let mut newer = node("gfx90a", &[&["new-case"]]);
    newer.evidence[0].conformance.suite_version = 3;
    newer.evidence[0].conformance.failures[0].since = 3;
    let cluster = cluster([("old", node("gfx90a", &[&[]])), ("new", newer)]);
    let proposal = approval(&cluster, "old", &[]).unwrap();
    let effects = effects(&cluster, &proposal);
    assert_eq!(
        (
            proposal.review.suite_version,
            effects.opens.count(),
            effects.failing.count()
        ),
        (3, 1, 1)
    );
}

#[test]
fn approving_again_keeps_what_it_does_not_change_and_says_what_it_does() {
    let for_90_days = Terms {
        expiry: "90d".parse().ok(),
        ..waiving(&["gemm"])
    };
    let first = approval_on(&mixed(), "good", &for_90_days).unwrap();
    let cluster = after(&mixed(), &first);

    let same = approval(&cluster, "good", &[]).unwrap();
    assert_eq!(same.review, first.review);
    let text = summary(&cluster, &same);
    assert!(
        text.contains("keeps the waiver of gemm")
            && text.contains("keeps the expiry at 2030-04-01"),
        "{text}"
    );

    let changes = Terms {
        unwaive: ["gemm".to_owned()].into(),
        expiry: Some(Expiry::Never),
        ..waiving(&["fma"])
    };
    let text = summary(&cluster, &approval_on(&cluster, "good", &changes).unwrap());
    for words in [
        "drops the waiver of gemm",
        "adds the waiver of fma",
        "from 2030-04-01T00:00:00Z to never",
        "This closes 1 GPU on 1 node",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn an_ended_approval_is_not_renewed_for_ever_by_silence_and_a_mistyped_unwaive_is_refused() {
    let mut earlier = approval(&mixed(), "good", &["gemm"]).unwrap();
    earlier.review.expires_at = Some(now());
    let cluster = after(&mixed(), &earlier);
    let error = |terms| match approval_on(&cluster, "good", &terms) {
        Err(Refusal::Terms { error, .. }) => error,
        other => panic!("{other:?}"),
    };
    assert_eq!(error(Terms::default()), TermsError::Ended(now()));
    let mistyped = Terms {
        unwaive: ["gem".to_owned()].into(),
        ..Terms::default()
    };
    assert_eq!(error(mistyped), TermsError::NotWaived("gem".into()));
}

#[test]
fn approving_an_image_with_the_hosts_fingerprint_leaves_host_approved() {
    let mut report = node("gfx90a", &[&[]]);
    add_toolchain(&mut report, "team", "6.3.42134", &[&[]]);
    let cluster = approved(&cluster([("n", report)]), "n");
    let team = combination(&cluster, "n", Some("team")).unwrap();
    let proposal = approve(&cluster, &team, &signature(), &Terms::default()).unwrap();
    assert_eq!(proposal.review.toolchain_name.as_deref(), Some("host"));
}

#[test]
fn a_revocation_is_its_own_review_and_blocks_approval_even_when_unreadable() {
    let cluster = approved(&mixed(), "good");
    let (proposal, name) = (revocation(&cluster, "good"), fingerprint(&cluster, "good"));
    assert_eq!(
        (&proposal.name, effects(&cluster, &proposal).closes.count()),
        (&format!("{name}-revoked"), 3)
    );
    let mut cluster = after(&cluster, &proposal);
    cluster.add_review(
        "damaged",
        &serde_json::json!({"fingerprint": name, "decision": "Revoked"}),
    );
    let refusal = approval(&cluster, "good", &[]).unwrap_err().to_string();
    assert!(
        refusal.ends_with(&format!("kubectl delete rocmreview damaged {name}-revoked")),
        "{refusal}"
    );
}

#[test]
fn expiry_takes_spans_dates_and_times() {
    let end = |text: &str| {
        Ok::<_, String>(
            text.parse::<Expiry>()
                .and_then(|e| e.seen_from(now()))
                .map_err(|e| e.to_string())?
                .map_or("none".to_owned(), |end| end.to_string()),
        )
    };
    for (text, expected) in [
        (" Never", "none"),
        ("5s", "2030-01-01T00:00:05Z"),
        ("90d", "2030-04-01T00:00:00Z"),
        ("90D", "2030-04-01T00:00:00Z"),
        ("in 2 Weeks", "2030-01-15T00:00:00Z"),
        ("3 months", "2030-04-01T00:00:00Z"),
        ("2030/06/30", "2030-06-30T00:00:00Z"),
        ("2030-06-30 12:00 UTC", "2030-06-30T12:00:00Z"),
        ("1h30m", "2030-01-01T01:30:00Z"),
        ("2030-06-30", "2030-06-30T00:00:00Z"),
        ("2030-06-30T12:00:00.2+02:00", "2030-06-30T10:00:01Z"),
    ] {
        assert_eq!(end(text).unwrap(), expected);
    }
    for (text, cause) in [
        ("0s", "future"),
        ("2029-01-01", "future"),
        ("9000y", "too far"),
        ("90", "needs a unit"),
        ("3M", "minutes or months"),
        ("2030-06-30T12:00", "needs its zone"),
        ("2030-02-30", "no such day"),
        ("06/07/2030", "expected"),
    ] {
        assert!(end(text).unwrap_err().contains(cause), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn the_promised_count_is_what_the_agents_then_offer(
        gpus in prop::collection::vec(prop::sample::subsequence(vec!["a", "b"], 0..=2), 2..6),
        waivers in [prop::sample::subsequence(vec!["a", "b"], 0..=2), prop::sample::subsequence(vec!["a", "b"], 0..=2)],
    ) {
        let gpus: Vec<&[&str]> = gpus.iter().map(Vec::as_slice).collect();
        let mut fleet = cluster([("one", node("gfx90a", &gpus[..1])), ("two", node("gfx90a", &gpus[1..]))]);
        let mut kept = Vec::new();
        for added in waivers {
            let waived = [kept.clone(), added.clone()].concat();
            let passing = gpus.iter().filter(|cases| cases.iter().all(|case| waived.contains(case))).count();
            let Ok(proposal) = approval(&fleet, "one", &added) else {
                prop_assert_eq!(passing, 0);
                continue;
            };
            let effects = effects(&fleet, &proposal);
            let promised = offered(&fleet) + effects.opens.count() - effects.closes.count();
            fleet = after(&fleet, &proposal);
            kept = waived;
            prop_assert!(passing > 0);
            prop_assert_eq!((offered(&fleet), promised, effects.failing.count()), (passing, passing, gpus.len() - passing));
        }
    }

    #[test]
    fn any_expiry_is_refused_or_a_whole_second_in_the_future(text in "-?[0-9]{1,5}(ms|s|h|d|y)|20[23][09]-01-0[12]|.{0,12}") {
        if let Ok(Some(end)) = text.parse::<Expiry>().and_then(|expiry| expiry.seen_from(now())) {
            prop_assert!(end > now() && end.subsec_nanosecond() == 0);
        }
    }

    #[test]
    fn a_combination_is_selected_only_by_a_true_prefix_of_its_fingerprint(length in 0..=16_usize, tail in "[0-9a-f]?|.{0,4}") {
        let cluster = mixed();
        let whole = fingerprint(&cluster, "good");
        let text = format!("{}{tail}", &whole[..8 + length]);
        let given = text.trim().to_lowercase();
        let is_prefix = whole.starts_with(&given) && given.len() >= 12;
        let selected = combination(&cluster, &text, None).ok().map(|found| found.fingerprint);
        prop_assert_eq!(selected, is_prefix.then_some(whole));
    }
}

#[test]
fn an_approval_names_the_nodes_compiler_build_and_approving_again_keeps_it() {
    let built = |build: &str| {
        let mut report = node("gfx90a", &[&[]]);
        report.evidence[0].conformance.compiler_build = Some(build.into());
        report
    };
    let before = cluster([("one", built("aaaa")), ("two", built("bbbb"))]);
    for (target, build) in [("one", "aaaa"), ("two", "bbbb")] {
        let proposal = approval(&before, target, &[]).unwrap();
        assert_eq!(proposal.review.compiler_build.as_deref(), Some(build));
        assert_eq!(
            effects(&before, &proposal)
                .opens
                .nodes()
                .collect::<Vec<_>>(),
            [target]
        );
        assert!(summary(&before, &proposal).contains("Another build of this compiler"));
    }
    let again = approval(&approved(&before, "one"), "two", &[]).unwrap();
    assert_eq!(again.review.compiler_build.as_deref(), Some("aaaa"));
}

#[test]
fn a_gpu_counts_once_under_two_names_for_one_toolchain() {
    let mut report = node("gfx90a", &[&[], &[], &["gemm"]]);
    add_toolchain(&mut report, "team", "6.3.42134", &[&[], &[], &["gemm"]]);
    let cluster = cluster([("n", report)]);
    let text = summary(&cluster, &approval(&cluster, "n", &[]).unwrap());
    for words in ["suite 2 on 2 GPUs", "opens 2 GPUs", "stay closed: 1 GPU "] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn failures_that_are_not_all_listed_bring_no_advice_to_waive() {
    let mut report = node("gfx90a", &[&["a"]]);
    report.evidence[0].conformance.unlisted_failures = 1;
    let refusal = approval(&cluster([("n", report)]), "n", &[]);
    assert!(matches!(refusal, Err(Refusal::UnlistedFailures(_))));
}

#[test]
fn a_reviewer_sees_how_versions_cases_coverage_and_speed_differ_from_the_nearest_approval() {
    let tested = |gfx, hip, failed: &[&str], units_tested, gemm| {
        let mut report = node(gfx, &[&[]]);
        (report.evidence, report.toolchains) = Default::default();
        add_toolchain(&mut report, "host", hip, &[failed]);
        let rates = Rates {
            gemm_mflops: Some(gemm),
            ..Rates::default()
        };
        report.evidence[0].rates = [rates].into_iter().collect();
        report.evidence[0].coverage = Some(Coverage {
            units_tested,
            units_total: 104,
            ..Coverage::default()
        });
        report
    };
    let fleet = cluster([
        ("old", tested("gfx90a", "6.3", &[], 104, 1000)),
        ("other", tested("gfx1101", "7.0", &[], 104, 50)),
        ("new", tested("gfx90a", "7.0", &["fma"], 100, 800)),
    ]);
    let shown = |fleet: &Cluster| summary(fleet, &approval(fleet, "new", &["fma"]).unwrap());
    assert!(!shown(&fleet).contains("nearest"));
    let mut fleet = approved(&approved(&fleet, "other"), "old");
    let text = shown(&fleet);
    assert!(
        text.contains(&format!("combination is {}", fingerprint(&fleet, "old"))),
        "{text}"
    );
    let has_row = |text: &str, row: &str| {
        text.lines()
            .any(|line| line.split_whitespace().eq(row.split(' ')))
    };
    for row in [
        "hipVersion * 6.3 7.0",
        "conformance 10/10 9/10",
        "failedCases - fma",
        "coverage.computeUnits 104/104 100/104",
        "gemmMflops 1000 800 (-20%)",
    ] {
        assert!(has_row(&text, row), "no {row} in {text}");
    }
    fleet.nodes.remove("old");
    let text = shown(&fleet);
    assert!(
        has_row(&text, "hipVersion * 6.3 7.0") && !text.contains("gemmMflops"),
        "{text}"
    );
}
