use rocm_contract::{
    evidence::summarize,
    node::{NodeReport, Problem},
    review::Standings,
};
use rocm_crds::ContractStatus;
use rocm_operator::rules::status::{conditions, notices, summary};

use crate::fixtures::{approving, combination, day, node, tested};

fn status(
    report: &NodeReport,
    standings: &Standings,
    before: Option<&ContractStatus>,
    today: i64,
) -> ContractStatus {
    let mut status = ContractStatus {
        summary: summary(report, standings),
        ..ContractStatus::default()
    };
    status.conditions = conditions(
        report,
        standings,
        &status,
        before.map_or(&[], |before| &before.conditions),
        day(today),
    );
    status
}

#[test]
fn nothing_changes_at_rest_and_each_change_is_announced_once() {
    let own = combination("gfx942", "6.3");
    let (report, approved) = (node(&own, 2), approving(std::slice::from_ref(&own)));
    let first = status(&report, &Standings::default(), None, 0);
    assert_eq!(first.summary.verdict, "Unreviewed");
    assert_eq!(notices(None, &first), []);
    assert_eq!(
        status(&report, &Standings::default(), Some(&first), 1),
        first
    );

    let faulty = NodeReport {
        evidence: summarize(&[tested(0, &own, &[]), tested(1, &own, &["fma"])]),
        ..report
    };
    let second = status(&faulty, &approved, Some(&first), 2);
    assert_eq!(
        (
            second.summary.verdict.as_str(),
            second.summary.conformance.as_deref()
        ),
        ("Degraded", Some("70/71"))
    );
    let told: Vec<_> = notices(Some(&first), &second)
        .into_iter()
        .map(|notice| (notice.is_warning, notice.reason))
        .collect();
    assert_eq!(
        told,
        [
            (true, "ConformanceFailed".to_owned()),
            (false, "Approved".to_owned())
        ]
    );
    let moved: Vec<_> = second
        .conditions
        .iter()
        .filter(|one| one.last_transition_time.0 == day(2))
        .map(|one| one.type_.as_str())
        .collect();
    assert_eq!(moved, ["Conformant", "Reviewed"]);
    assert_eq!(
        status(&NodeReport::default(), &approved, None, 0)
            .summary
            .verdict,
        "Unavailable"
    );
}

#[test]
fn health_that_cannot_be_read_is_unknown() {
    let healthy = |reason| {
        let mut report = node(&combination("gfx942", "6.3"), 1);
        report.problems.push(Problem::new(reason, "why"));
        status(&report, &Standings::default(), None, 0)
            .conditions
            .remove(1)
            .status
    };
    assert_eq!(
        [healthy("HealthUnreadable"), healthy("StateNotSaved")],
        ["Unknown", "True"]
    );
}
