//! Reports that are spoilt, cut short or too large.

use proptest::prelude::*;
use rocm_contract::{
    probe::{Finding, Report, Tested},
    verdict::Verdict::{self, Approved, Failed},
};

use crate::{
    fixtures::{
        HIP, HOST, IMAGE, NEW_DRIVER, case, fail, found, gpu, id, pass, platform, results, seeded,
        timed, toolchain,
    },
    rig::Node,
};

#[test]
fn a_pass_that_cannot_be_believed_is_inconclusive_and_ends_no_failure() {
    type Spoil = fn(&mut Report, &mut Node);
    let table: [(&str, Spoil, &str); 10] = [
        (HOST, |report, _| report.version = 2, "version 2"),
        (
            HOST,
            |report, _| report.toolchain = None,
            "names no toolchain",
        ),
        (
            HOST,
            |report, _| report.gpus[0].id = id(2),
            "leaves this GPU out",
        ),
        (
            HOST,
            |report, _| report.gpus[0].finding = Finding::Inconclusive("busy".into()),
            "busy",
        ),
        (
            HOST,
            |report, _| report.gpus[0].finding = found(Tested::default()),
            "ran no case",
        ),
        (
            HOST,
            |report, _| report.toolchain = Some(toolchain("7.0.0")),
            "install changed",
        ),
        (
            HOST,
            |_, node| node.change_gpus(|gpu| gpu.render_minor += 1),
            "GPU or its driver changed",
        ),
        (
            IMAGE,
            |report, _| report.toolchain = Some(toolchain("")),
            "empty",
        ),
        (
            IMAGE,
            |report, _| report.toolchain = Some(toolchain("6.3\n")),
            "not plain text",
        ),
        (
            IMAGE,
            |report, _| report.toolchain = Some(toolchain(&"6".repeat(129))),
            "too long",
        ),
    ];
    for (name, spoil, reason) in table {
        let mut node = Node::new(vec![gpu(1)]);
        node.assign(IMAGE);
        node.probe(HOST, HIP, fail);
        node.probe(IMAGE, HIP, fail);
        let before = node.report.evidence.clone();
        node.retest(&[]);
        if name == IMAGE {
            node.probe(HOST, HIP, fail);
        }
        let job = node.job(name).unwrap();
        let mut report = node.report_of(&job, HIP, pass);
        spoil(&mut report, &mut node);
        node.finish(&job, report);
        assert!(
            node.report.inconclusive[0].reason.contains(reason),
            "{:?}",
            node.report.inconclusive
        );
        assert_eq!(node.report.evidence, before, "{reason}");
    }
}

#[test]
fn a_pass_counts_for_nothing_if_what_was_tested_changed_meanwhile() {
    let changes: [fn(&mut Node); 3] = [
        |node| node.change_gpus(|gpu| gpu.unique_id = Some(99)),
        |node| node.change_gpus(|gpu| gpu.model.platform = platform(NEW_DRIVER)),
        |node| {
            // The report is already on its way when the core hears of the change.
            node.probes_linger = true;
            node.change_status(|status| status.images[0].revision = "newer".into());
        },
    ];
    for change in changes {
        let mut node = Node::off(vec![gpu(1)]);
        node.host_hip = None;
        node.start(rocm_agent_core::Saved::Absent);
        node.assign(IMAGE);
        let job = node.job(IMAGE).unwrap();
        let report = node.report_of(&job, HIP, pass);
        change(&mut node);
        node.finish(&job, report);
        assert_eq!(
            (node.report.evidence.len(), node.report.toolchains.len()),
            (0, 0)
        );
    }
}

#[test]
fn an_images_digest_goes_only_to_what_its_own_pod_found() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.assign(IMAGE);
    node.probe(IMAGE, HIP, pass);
    let evidence = node.report.evidence.iter();
    let with_digest = evidence.filter(|found| found.image_digest.is_some());
    let names: Vec<&String> = with_digest.map(|found| &found.toolchain_name).collect();
    assert_eq!(names, [IMAGE]);
}

/// After a first pass if `is_proven`.
fn verdict_on(tested: &Tested, waived: u32, is_proven: bool) -> Verdict {
    let mut node = Node::new(vec![gpu(1)]);
    if is_proven {
        node.probe(HOST, HIP, pass);
        node.retest(&[]);
    }
    node.reviews[0].waived_cases = (0..waived).map(case).collect();
    node.sync_reviews();
    node.probe(HOST, HIP, |_| found(tested.clone()));
    node.verdict(&id(1))
}

#[test]
fn a_run_of_no_case_or_of_no_suite_opens_nothing() {
    let (mut no_case, mut no_suite) = (results(0), results(0));
    no_case.conformance.passed = 0;
    no_suite.conformance.suite_version = 0;
    for tested in [no_case, no_suite] {
        assert_eq!(verdict_on(&tested, 0, false), Verdict::Untested);
    }
}

#[test]
fn failures_past_the_limit_cannot_be_waived() {
    for (failed, verdict) in [(512, Approved), (513, Failed)] {
        let mut tested = results(failed);
        tested.conformance.passed = 1;
        assert_eq!(verdict_on(&tested, failed, false), verdict);
    }
}

#[test]
fn a_case_newer_than_the_review_is_excused_only_if_the_suite_is_newer_too() {
    for (suite_version, verdict) in [(2, Approved), (1, Failed)] {
        let mut tested = results(1);
        tested.conformance.suite_version = suite_version;
        tested.conformance.failures[0].since = 2;
        assert_eq!(verdict_on(&tested, 0, false), verdict);
    }
}

#[test]
fn a_run_that_was_cut_short_closes_a_gpu_only_for_a_failure_that_is_not_waived() {
    for (failed_before_the_stop, verdict) in [(1, Approved), (2, Failed)] {
        let mut tested = results(20);
        tested.cut_short_after = Some(failed_before_the_stop);
        assert_eq!(verdict_on(&tested, 1, true), verdict);
    }
}

#[test]
fn timings_close_no_gpu() {
    let mut crawling = timed(results(0));
    crawling.rates.gemm_mflops = Some(1);
    crawling.crossover.as_mut().unwrap().label = "not-observed-through-n4096".into();
    assert_eq!(verdict_on(&crawling, 0, true), Approved);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn whatever_a_probe_reports_is_published_small_plain_and_failed(
        text in "[a-z\n\u{1b}é]{0,600}", failed in 1..700_u32, number in (1_u64 << 63)..,
    ) {
        let mut tested = timed(results(failed));
        for failure in &mut tested.conformance.failures {
            (failure.case, failure.detail) = (text.clone(), text.clone());
        }
        (tested.conformance.digest, tested.record_digest) = (text.clone(), Some(text.clone()));
        tested.conformance.features = vec![text.clone(); 100];
        tested.rates.launch_ns = Some(number);
        let crossover = tested.crossover.as_mut().unwrap();
        (crossover.provider, crossover.curve[0].gpu_ns) = (text, number);
        crossover.curve = crossover.curve.repeat(100);

        let mut node = Node::new(vec![gpu(1)]);
        node.probe(HOST, HIP, |_| found(tested.clone()));
        let published = serde_json::to_string(&*node.report).unwrap();
        prop_assert_eq!(node.verdicts(), [Failed]);
        prop_assert!(published.len() < 12 << 10 && !published.contains('\\') && !published.contains(&number.to_string()));
    }
}
