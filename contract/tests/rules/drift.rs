use jiff::SignedDuration;
use rocm_contract::{
    baseline::Baseline,
    drift::{Context, DriftReason, assess},
    evidence::summarize,
    node::{NodeReport, Problem},
    performance::Peers,
    review::Standings,
    vitals::Warning,
};

use crate::fixtures::{approving, combination, day, gpu_id, node, tested};

fn drift(
    report: &NodeReport,
    accepted: &Baseline,
    token: Option<&str>,
    standings: &Standings,
) -> (Baseline, Vec<String>) {
    let peers = Peers::of(&report.evidence);
    let context = Context {
        standings,
        peers: &peers,
        slowdown_percent: 12,
        stale_after: SignedDuration::from_hours(720),
        now: day(1),
    };
    let (next, drift) = assess(report, accepted, token, context);
    (
        next,
        drift
            .iter()
            .map(|drift| format!("{} {drift}", drift.reason))
            .collect(),
    )
}

fn original() -> NodeReport {
    node(&combination("gfx942", "6.3"), 8)
}

fn retested(change: fn(&mut rocm_contract::evidence::GpuEvidence)) -> NodeReport {
    let mut evidence: Vec<_> = (0..8)
        .map(|gpu| tested(gpu, &combination("gfx942", "6.3"), &[]))
        .collect();
    change(&mut evidence[7]);
    NodeReport {
        evidence: summarize(&evidence),
        ..original()
    }
}

fn edited(change: fn(&mut NodeReport)) -> NodeReport {
    let mut report = original();
    change(&mut report);
    report
}

#[test]
fn each_change_is_drift_that_lasts_until_it_is_undone_or_acknowledged() {
    let unbound = |report: &mut NodeReport| {
        report.problems.push(Problem {
            card: Some(gpu_id(9)),
            ..Problem::new("DeviceNotBound", "")
        });
    };
    let changes = [
        (
            edited(|report| report.devices[0].model.platform.driver_version = "7".to_owned()),
            "IdentityChanged 0000:00:00.0, 0000:01:00.0, 0000:02:00.0 and 5 more: driverVersion 6.10.5 -> driverVersion 7",
        ),
        (
            edited(|report| report.toolchains[0].toolchain.xnack = Some("1".to_owned())),
            "IdentityChanged toolchain host: xnack none -> xnack 1",
        ),
        (
            edited(|report| report.devices[0].lost = vec![gpu_id(3)]),
            "DeviceLost 0000:03:00.0: present -> gone",
        ),
        (
            edited(unbound),
            "DeviceLost 0000:09:00.0: on the PCI bus -> DeviceNotBound",
        ),
        (
            edited(|report| {
                _ = report.devices[0]
                    .model
                    .firmware
                    .insert("mec".to_owned(), 200);
            }),
            "mec 177 -> mec 200",
        ),
        (
            retested(|one| *one = tested(7, &one.combination, &["fma"])),
            "ResultsChanged 0000:07:00.0: passed (results d) -> failed fma (results dfma)",
        ),
        (
            retested(|one| one.tested.conformance.digest = "other".to_owned()),
            "passed (results d) -> passed (results other)",
        ),
        (
            retested(|one| one.tested.rates.gemm_mflops = Some(80_000_000)),
            "PerformanceMoved 0000:07:00.0: its own gemmMflops 100000000 -> gemmMflops 80000000",
        ),
        (retested(|one| one.tested_at = day(-30)), "-> over 720h old"),
    ];
    let none = Standings::default();
    let (accepted, at_first) = drift(&original(), &Baseline::default(), None, &none);
    assert_eq!(at_first, [""; 0]);
    for (changed, expected) in changes {
        let (kept, found) = drift(&changed, &accepted, None, &none);
        assert!(
            found.len() == 1 && found[0].ends_with(expected),
            "{found:?}"
        );
        assert_eq!(
            drift(&changed, &kept, None, &none),
            (kept.clone(), found),
            "a second look changes nothing"
        );
        assert_eq!(
            drift(&original(), &kept, None, &none).1,
            [""; 0],
            "undone: {expected}"
        );

        let (acknowledged, found) = drift(&changed, &kept, Some("t"), &none);
        assert_eq!(found, [""; 0], "acknowledged: {expected}");
        let upgraded = node(&combination("gfx942", "7.0"), 8);
        assert!(
            drift(&upgraded, &acknowledged, Some("t"), &none)
                .1
                .concat()
                .contains("hipVersion 7.0"),
            "an old acknowledgement covers no new change"
        );
    }
}

#[test]
fn an_approval_accepts_a_new_identity_and_our_own_upgrade_is_no_drift() {
    let none = Standings::default();
    let (accepted, _) = drift(&original(), &Baseline::default(), None, &none);
    let mut new = combination("gfx942", "7.0");
    new.platform.partition_mode = Some("cpx_nps4".to_owned());
    assert_eq!(drift(&node(&new, 8), &accepted, None, &none).1.len(), 2);
    let (moved, found) = drift(
        &node(&new, 8),
        &accepted,
        None,
        &approving(std::slice::from_ref(&new)),
    );
    assert_eq!(found, [""; 0]);
    assert_eq!(drift(&node(&new, 8), &moved, None, &none).1, [""; 0]);

    let newer_suite = retested(|one| {
        (
            one.tested.conformance.suite_version,
            one.tested.conformance.digest,
        ) = (2, "other".to_owned());
    });
    assert_eq!(drift(&newer_suite, &accepted, None, &none).1, [""; 0]);
}

#[test]
fn a_gpu_that_was_always_slow_stands_out_among_its_peers() {
    let report = retested(|one| one.tested.rates.gemm_mflops = Some(80_000_000));
    let (_, found) = drift(&report, &Baseline::default(), None, &Standings::default());
    assert_eq!(
        found,
        ["PerformanceMoved 0000:07:00.0: its peers' gemmMflops 100000000 -> gemmMflops 80000000"]
    );
}

#[test]
fn results_are_still_compared_after_evidence_was_lost() {
    let none = Standings::default();
    let (accepted, _) = drift(&original(), &Baseline::default(), None, &none);
    let (kept, _) = drift(
        &edited(|report| report.evidence.clear()),
        &accepted,
        None,
        &none,
    );
    assert_eq!(
        drift(
            &retested(|one| *one = tested(7, &one.combination, &["fma"])),
            &kept,
            None,
            &none
        )
        .1
        .len(),
        1
    );
}

#[test]
fn evidence_that_cannot_be_renewed_or_that_a_twin_has_renewed_is_no_drift() {
    for hip in ["6.3", "6.2"] {
        let mut older = tested(0, &combination("gfx942", hip), &[]);
        (
            older.toolchain_name,
            older.tested_at,
            older.tested.rates.gemm_mflops,
        ) = ("image".to_owned(), day(-40), Some(1));
        let mut report = node(&combination("gfx942", "6.3"), 1);
        report.evidence.extend(summarize([&older]));
        let (accepted, _) = drift(&report, &Baseline::default(), None, &Standings::default());
        assert_eq!(
            drift(&report, &accepted, None, &Standings::default()).1,
            [""; 0]
        );
    }
}

#[test]
fn a_warning_is_drift_from_the_start_and_again_when_it_worsens_or_returns() {
    let with_pages = |count: u32| NodeReport {
        warnings: vec![Warning {
            address: gpu_id(1),
            reason: DriftReason::BadPages,
            message: format!("bad pages: {count}"),
        }],
        ..original()
    };
    let (none, token) = (Standings::default(), Some("1"));
    let (accepted, found) = drift(&with_pages(2), &Baseline::default(), None, &none);
    assert_eq!(found, ["BadPages 0000:01:00.0: sound -> bad pages: 2"]);
    let (accepted, found) = drift(&with_pages(2), &accepted, token, &none);
    assert_eq!(found, [""; 0]);
    assert_eq!(drift(&with_pages(3), &accepted, token, &none).1.len(), 1);
    let (accepted, _) = drift(&original(), &accepted, token, &none);
    assert_eq!(drift(&with_pages(2), &accepted, token, &none).1.len(), 1);
}

#[test]
fn fewer_xgmi_peers_than_before_or_than_like_nodes_are_drift() {
    let linked = |peers| NodeReport {
        xgmi_peers: Some(peers),
        ..original()
    };
    let none = Standings::default();
    let (accepted, _) = drift(&linked(7), &Baseline::default(), None, &none);
    let (_, found) = drift(&linked(3), &accepted, None, &none);
    assert_eq!(found, ["XgmiDegraded XGMI peers: its own 7 -> 3"]);

    let fleet = [linked(7), linked(0), linked(7)];
    let context = Context {
        standings: &none,
        peers: &Peers::of(&[]).with_links(&fleet),
        slowdown_percent: 12,
        stale_after: SignedDuration::from_hours(720),
        now: day(1),
    };
    let found = fleet
        .each_ref()
        .map(|report| assess(report, &Baseline::default(), None, context).1.len());
    assert_eq!(found, [0, 1, 0]);
}
