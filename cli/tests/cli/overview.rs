//! `diff` and `status`.

use kubectl_rocm::{
    diff::diff,
    status::{Component, status},
};
use rocm_contract::{
    drift::{Drift, DriftReason},
    node::{Mode, NodeReport, Problem},
};
use serde_json::json;

use crate::fleet::{after, approval, approved, cluster, fingerprint, mixed, node, revocation};

#[test]
fn a_diff_marks_what_needs_its_own_review() {
    let mut canary = node("gfx90a", &[&[]]);
    canary.devices[0].model.platform.driver_version = "6.12.12".into();
    canary.devices[0].model.firmware.insert("mec".into(), 93);
    (canary.evidence, canary.toolchains) = Default::default();
    crate::fleet::add_toolchain(&mut canary, "host", "6.3.42134", &[&[]]);
    let cluster = cluster([("old", node("gfx90a", &[&[]])), ("canary", canary)]);
    let fields = |left: &str, right: &str| -> Vec<_> {
        diff(&cluster, left, right, None)
            .unwrap()
            .differences
            .into_iter()
            .map(|one| (one.field, one.in_fingerprint))
            .collect()
    };
    let expected = [
        ("fingerprint", false),
        ("driverVersion", true),
        ("firmware.mec", false),
    ]
    .map(|(f, m)| (f.to_owned(), m));
    assert_eq!(fields("old", "node/canary"), expected);
    assert_eq!(
        fields(&fingerprint(&cluster, "old"), "canary"),
        expected[..2]
    );
    assert!(
        diff(&cluster, "old", "old", None)
            .unwrap()
            .to_string()
            .starts_with("No differences")
    );
    assert!(diff(&cluster, "old", "canary", Some("torch")).is_err());
}

#[test]
fn a_diff_shows_results_that_differ_under_one_fingerprint() {
    let text = diff(&mixed(), "good", "faulty", None).unwrap().to_string();
    assert!(
        text.lines()
            .any(|line| line.split_whitespace().eq(["failedCases", "-", "gemm"]))
            && !text.contains('*'),
        "{text}"
    );
}

#[test]
fn audit_mode_shows_what_enforce_would_close() {
    let auditing = |gpus| NodeReport {
        mode: Mode::Audit,
        ..node("gfx90a", gpus)
    };
    let fleet = cluster([("a", auditing(&[&[], &["gemm"]])), ("b", auditing(&[&[]]))]);
    let found = status(&fleet, &[], vec![]);
    assert_eq!((found.offered, found.closed.len()), (3, 0));
    assert_eq!(
        json!(found.would_close),
        json!([{"reason": "Failed", "gpus": 1, "nodes": ["a"]}, {"reason": "Unreviewed", "gpus": 2, "nodes": ["a", "b"]}])
    );
    assert!(found.to_string().contains("Enforce mode would close:"));
    let clean = approved(&cluster([("b", auditing(&[&[]]))]), "b");
    assert!(
        status(&clean, &[], vec![])
            .to_string()
            .contains("would close nothing more")
    );
}

#[test]
fn status_lists_what_needs_a_person() {
    let mut proposal = approval(&mixed(), "good", &[]).unwrap();
    proposal.review.expires_at = Some("2030-01-05T00:00:00Z".parse().unwrap());
    let mut fleet = after(&mixed(), &proposal);
    fleet.add_review("damaged", &json!({"decision": "Approved"}));
    let drift = Drift {
        reason: DriftReason::FirmwareChanged,
        subject: "gpu0".into(),
        before: "92".into(),
        after: "93".into(),
    };
    fleet
        .nodes
        .get_mut("good")
        .unwrap()
        .status
        .drift
        .push(drift);
    fleet
        .nodes
        .entry("cpu-only".into())
        .or_default()
        .report
        .problems
        .push(Problem::new("NoDriver", "none"));
    let components = vec![
        Component::of_deployments(Ok::<_, &str>(vec![])),
        Component::of_daemon_sets(Err("forbidden")),
    ];
    let found = status(&fleet, &[], components);
    let reasons: Vec<&str> = found
        .findings
        .iter()
        .map(|finding| finding.reason.as_str())
        .collect();
    assert_eq!(
        reasons,
        [
            "NotReady",
            "Unknown",
            "Expiring",
            "Invalid",
            "FirmwareChanged"
        ]
    );
    assert_eq!(
        (found.nodes, found.gpus, found.offered, found.claim_allowed),
        (3, 5, 3, false)
    );
}

#[test]
fn status_shows_trouble_on_a_node_whose_gpus_are_all_offered() {
    let mut fleet = approved(&cluster([("n", node("gfx90a", &[&[]]))]), "n");
    let reasons = |fleet: &kubectl_rocm::Cluster| {
        let found = status(fleet, &[], vec![]);
        assert_eq!(found.offered, found.gpus);
        found
            .findings
            .into_iter()
            .map(|finding| finding.reason)
            .collect::<Vec<_>>()
    };
    assert_eq!(reasons(&fleet), [""; 0]);

    let problem = Problem::new("ProbeFailing", "the probe exited with 2");
    fleet
        .nodes
        .get_mut("n")
        .unwrap()
        .report
        .problems
        .push(problem);
    assert_eq!(reasons(&fleet), ["ProbeFailing"]);

    let unheard = revocation(&fleet, "n");
    fleet.reviews.insert(unheard.name, unheard.review);
    assert_eq!(reasons(&fleet), ["AgentBehind", "ProbeFailing"]);
}
