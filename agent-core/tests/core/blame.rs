//! Whose fault a failed test is, and what then reopens the GPU.

use jiff::SignedDuration;
use rocm_agent_core::Gpu;
use rocm_contract::{
    new_cases::NewCases,
    node::Mode,
    probe::Finding,
    review::Review,
    verdict::Verdict::{Approved, Failed, Unreviewed, Untested, Withheld},
};

use crate::{
    fixtures::{
        DRIVER, HIP, HOST, IMAGE, NEW_DRIVER, NEW_HIP, approval, case, fail, found, gpu, id,
        inconclusive, partitions, pass, platform, results,
    },
    rig::Node,
};

const WEEK: u64 = 7 * 24 * 3600;

fn named(name: &str, hip: &str) -> Review {
    Review {
        toolchain_name: Some(name.into()),
        ..approval(&platform(DRIVER), hip)
    }
}

#[test]
fn a_gpu_that_has_never_passed_opens_on_any_pass_or_a_waiver() {
    let failed = || {
        let mut node = Node::new(vec![gpu(1)]);
        node.probe(HOST, HIP, fail);
        assert_eq!(node.verdicts(), [Failed]);
        node
    };
    let mut node = failed();
    node.wait(WEEK);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Approved]);

    let mut node = failed();
    node.reviews[0].waived_cases = vec![case(0)];
    node.sync_reviews();
    assert_eq!(node.verdicts(), [Approved]);
}

#[test]
fn a_pass_from_before_a_rollback_opens_nothing_and_makes_a_failure_the_gpus_own() {
    /// Goes to the new version or back, and returns the HIP version that the node then has.
    type Change = fn(&mut Node, bool) -> &'static str;
    let driver: Change = |node, is_new| {
        let version = if is_new { NEW_DRIVER } else { DRIVER };
        node.change_gpus(|gpu| gpu.model.platform = platform(version));
        HIP
    };
    let rocm: Change = |node, is_new| {
        let hip = if is_new { NEW_HIP } else { HIP };
        node.host_hip = Some(hip);
        node.scan();
        hip
    };
    for change in [driver, rocm] {
        let mut node = Node::proven(vec![gpu(1)]);
        let hip = change(&mut node, true);
        node.probe(HOST, hip, pass);
        change(&mut node, false);
        assert_eq!(node.verdicts(), [Untested]);
        node.probe(HOST, HIP, fail);
        node.wait(WEEK);
        node.probe(HOST, HIP, pass);
        assert_eq!(node.verdicts(), [Failed]);
        node.retest(&[]);
        node.probe(HOST, HIP, pass);
        assert_eq!(node.verdicts(), [Approved]);
    }
}

#[test]
fn a_gpu_that_fails_what_it_had_passed_stays_closed_until_a_test_that_a_person_asked_for_passes() {
    let mut node = Node::proven([partitions(1, 2), partitions(2, 2)].concat());
    let only_second = |gpu: &Gpu| {
        if gpu.id == "amdgpu_xcp_9" {
            fail(gpu)
        } else {
            pass(gpu)
        }
    };
    let stays_closed = |node: &Node| {
        assert_eq!(node.verdicts(), [Failed, Failed, Approved, Approved]);
        assert_eq!(node.verdicts_elsewhere(), node.verdicts());
    };
    node.wait(WEEK);
    node.probe(HOST, HIP, only_second);
    stays_closed(&node);
    assert!(
        node.objection(&id(1))
            .unwrap()
            .1
            .contains(&format!("; failed {}", case(0)))
    );

    node.wait(WEEK);
    node.probe(HOST, HIP, pass);
    node.restart();
    stays_closed(&node);

    node.retest(&[&id(1)]);
    node.probe(HOST, HIP, only_second);
    node.wait(WEEK);
    node.probe(HOST, HIP, pass);
    stays_closed(&node);

    node.retest(&[&id(1)]);
    node.probe(HOST, HIP, |gpu| {
        if gpu.partition == 0 {
            pass(gpu)
        } else {
            inconclusive(gpu)
        }
    });
    stays_closed(&node);
    node.wait(10);
    node.probe(HOST, HIP, pass);
    assert_eq!(
        (node.verdicts(), node.report.faults.len()),
        (vec![Approved; 4], 0)
    );
}

#[test]
fn wrong_answers_are_settled_neither_by_a_waiver_nor_under_another_toolchain_or_driver() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.assign(IMAGE);
    node.probe(IMAGE, HIP, pass);
    node.retest(&[]);
    node.probe(HOST, HIP, pass);
    node.probe(IMAGE, HIP, fail);
    node.reviews[0].waived_cases = vec![case(0)];
    node.review(approval(&platform(NEW_DRIVER), HIP));
    assert_eq!(node.verdicts(), [Failed]);

    node.change_gpus(|gpu| gpu.model.platform = platform(NEW_DRIVER));
    node.probe(HOST, HIP, pass);
    node.probe(IMAGE, HIP, pass);
    node.retest(&[]);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Failed]);
    node.probe(IMAGE, HIP, pass);
    assert_eq!(node.verdicts(), [Approved]);
}

#[test]
fn wrong_answers_follow_the_card_to_another_slot_and_stay_off_its_replacement() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.retest(&[]);
    node.probe(HOST, HIP, fail);
    node.gpus = vec![
        Gpu {
            unique_id: Some(99),
            ..gpu(1)
        },
        Gpu {
            unique_id: gpu(1).unique_id,
            ..gpu(2)
        },
    ];
    node.restart();
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Approved, Failed]);
}

#[test]
fn the_end_of_an_approval_does_not_reopen_a_gpu_that_failed_it() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.assign(IMAGE);
    node.probe(IMAGE, NEW_HIP, |_| found(results(111)));
    assert_eq!(
        node.verdicts(),
        [Approved],
        "nothing unreviewed closes a GPU"
    );
    node.probe(HOST, HIP, pass);
    node.review(Review {
        expires_at: Some(node.now.wall + SignedDuration::from_hours(1)),
        ..approval(&platform(DRIVER), NEW_HIP)
    });
    assert_eq!(node.verdicts(), [Failed]);
    node.wait(3600);
    node.restart();
    assert_eq!(
        (node.verdicts(), node.verdicts_elsewhere()),
        (vec![Failed], vec![Failed])
    );

    node.retest(&[]);
    node.probe(HOST, HIP, pass);
    node.probe(IMAGE, NEW_HIP, fail);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Failed]);
    node.wait(WEEK);
    node.probe(HOST, HIP, pass);
    node.probe(IMAGE, NEW_HIP, pass);
    assert_eq!(node.verdicts(), [Approved]);
}

#[test]
fn a_broken_image_that_no_review_names_closes_nothing_and_brings_a_test_under_the_reviewed_toolchain()
 {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.reviews = vec![named(HOST, HIP)];
    node.sync_reviews();
    node.assign(IMAGE);
    node.probe(IMAGE, HIP, |_| found(results(133)));
    assert_eq!(
        (node.verdicts(), node.verdicts_elsewhere()),
        (vec![Approved; 2], vec![Approved; 2])
    );

    node.probe(HOST, HIP, |gpu| {
        if gpu.id == id(1) {
            fail(gpu)
        } else {
            pass(gpu)
        }
    });
    assert_eq!(node.verdicts(), [Failed, Approved]);
    node.review(named(IMAGE, HIP));
    assert_eq!(node.verdict(&id(2)), Failed, "a review names the image now");
}

#[test]
fn only_a_pass_of_the_same_combination_excuses_a_failure_of_an_approved_one() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.review(named("elsewhere", NEW_HIP));
    node.assign(IMAGE);
    node.probe(IMAGE, NEW_HIP, fail);
    assert_eq!(node.verdicts(), [Failed]);
}

#[test]
fn an_edited_image_or_a_new_case_that_fails_is_not_held_against_the_gpu() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.assign(IMAGE);
    node.probe(IMAGE, HIP, pass);
    node.change_status(|status| status.images[0].revision = "edited".into());
    node.probe(IMAGE, HIP, fail);
    assert_eq!(
        (node.verdicts(), node.report.faults.len()),
        (vec![Failed], 0)
    );

    let mut node = Node::proven(vec![gpu(1)]);
    node.reviews.clear();
    node.sync_reviews();
    node.wait(WEEK);
    let mut newer = results(1);
    (
        newer.conformance.suite_version,
        newer.conformance.failures[0].since,
    ) = (2, 2);
    node.probe(HOST, HIP, |_| found(newer.clone()));
    assert_eq!(
        (node.verdicts(), node.report.faults.len()),
        (vec![Failed], 0)
    );
}

/// Results of the second suite, of whose new cases `failed` fail.
fn in_new_suite(failed: u32) -> Finding {
    let mut tested = results(failed);
    tested.conformance.suite_version = 2;
    for failure in &mut tested.conformance.failures {
        failure.since = 2;
    }
    found(tested)
}

#[test]
fn a_new_case_closes_a_gpu_whose_neighbour_passes_it() {
    let mut node = Node::new(vec![gpu(1), gpu(2)]);
    node.probe(HOST, HIP, |gpu| in_new_suite(u32::from(gpu.id == id(1))));
    assert_eq!(node.verdicts(), [Failed, Approved]);
    assert_eq!(node.verdicts_elsewhere(), node.verdicts());
}

#[test]
fn a_new_case_closes_a_gpu_once_another_nodes_gpu_passes_it_and_until_it_passes_itself() {
    let mut node = Node::new(vec![gpu(1)]);
    let fingerprint = node.reviews[0].fingerprint.clone();
    let fleet = |failed_by_all| {
        vec![NewCases {
            fingerprint: fingerprint.clone(),
            suite_version: 2,
            failed_by_all,
        }]
    };
    node.probe(HOST, HIP, |_| in_new_suite(1));
    node.change_status(|status| status.new_cases = fleet(vec![case(0)]));
    assert_eq!(node.verdicts(), [Approved]);

    node.change_status(|status| status.new_cases = fleet(Vec::new()));
    assert_eq!(node.verdicts(), [Failed]);
    assert_eq!(node.verdicts_elsewhere(), [Failed]);

    // The node that passed leaves the cluster.
    node.change_status(|status| status.new_cases.clear());
    node.restart();
    for (failed, verdict) in [(1, Failed), (0, Approved)] {
        node.retest(&[]);
        node.probe(HOST, HIP, |_| in_new_suite(failed));
        assert_eq!(node.verdicts(), [verdict]);
    }
}

#[test]
fn a_failure_under_a_toolchain_that_is_gone_ends_only_with_a_pass_that_a_person_asked_for() {
    let mut node = Node::new(vec![gpu(1)]);
    node.review(approval(&platform(DRIVER), NEW_HIP));
    node.probe(HOST, HIP, fail);
    node.host_hip = Some(NEW_HIP);
    node.scan();
    node.probe(HOST, NEW_HIP, pass);
    assert_eq!(node.verdicts(), [Failed]);
    node.retest(&[]);
    node.probe(HOST, NEW_HIP, pass);
    assert_eq!(node.verdicts(), [Approved]);
}

#[test]
fn a_gpu_inherits_no_pass_from_another_card_partitioning_driver_or_install() {
    let changes: [fn(&mut Node); 4] = [
        |node| node.gpus[0].unique_id = Some(99),
        |node| node.gpus[0].model.platform.partition_mode = Some("dpx_nps1".into()),
        |node| node.gpus[0].model.platform = platform(NEW_DRIVER),
        |node| node.host_hip = Some(NEW_HIP),
    ];
    for change in changes {
        let mut node = Node::proven(vec![gpu(1)]);
        change(&mut node);
        node.scan();
        assert_eq!(node.verdicts(), [Untested]);
    }
}

#[test]
fn a_moved_image_tag_closes_nothing_until_the_old_review_ends() {
    let mut node = Node::off(vec![gpu(1)]);
    node.host_hip = None;
    node.start(rocm_agent_core::Saved::Absent);
    node.assign(IMAGE);
    node.probe(IMAGE, HIP, pass);
    assert_eq!(
        node.report.evidence[0].image_digest.as_deref(),
        Some("sha256:11")
    );
    node.retest(&[]);
    assert_eq!(node.verdicts(), [Withheld]);
    node.probe(IMAGE, NEW_HIP, pass);
    assert_eq!(node.verdicts(), [Approved]);
    node.reviews.clear();
    node.sync_reviews();
    assert_eq!(node.verdicts(), [Unreviewed]);
}

#[test]
fn audit_offers_a_failing_gpu_and_says_that_it_would_not() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.retest(&[&id(1)]);
    node.probe(HOST, HIP, fail);
    let closed = node.report.closed.clone();
    node.settings.mode = Mode::Audit;
    node.restart();
    node.retest(&[]);
    assert_eq!(
        (node.report.offered.len(), &node.report.would_close),
        (2, &closed)
    );
    node.run_pod(&id(1));
    node.start_container(&id(1)).unwrap();
}

#[test]
fn a_test_that_was_asked_for_and_fails_leaves_no_later_pass_to_end_the_fault() {
    let mut node = Node::proven(vec![gpu(1)]);
    for _ in 0..2 {
        node.retest(&[]);
        node.probe(HOST, HIP, fail);
    }
    node.wait(WEEK);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Failed]);
}

#[test]
fn a_fault_of_the_hardware_that_comes_and_goes_does_not_end_one_for_wrong_answers() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.retest(&[]);
    node.probe(HOST, HIP, fail);
    for errors in [1, 2] {
        node.set_ras(&id(1), errors, true);
        assert_eq!(node.report.faults.len(), 2);
    }
    node.set_ras(&id(1), 0, true);
    node.probe(HOST, HIP, pass);
    assert_eq!(
        (node.verdicts(), node.report.faults.len()),
        (vec![Failed], 1)
    );
}

#[test]
fn a_failure_outlasts_the_acknowledged_loss_of_its_gpu() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.assign(IMAGE);
    node.probe(IMAGE, HIP, fail);
    node.gpus.clear();
    node.scan();
    node.contract.acknowledgement = Some("1".into());
    node.sync_contract();
    node.gpus.push(gpu(1));
    node.scan();
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Failed]);
}

#[test]
fn a_driver_that_is_rolled_back_after_a_test_under_the_new_one_is_tested_again() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.change_gpus(|gpu| gpu.model.platform = platform(NEW_DRIVER));
    node.probe(HOST, HIP, fail);
    node.change_gpus(|gpu| gpu.model.platform = platform(DRIVER));
    assert_eq!(node.verdicts(), [Untested]);
}
