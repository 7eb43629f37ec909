//! When GPUs are tested, and which are kept free for it.

use jiff::SignedDuration;
use rocm_agent_core::Event;
use rocm_contract::verdict::Verdict::{Approved, Failed, Withheld};

use crate::{
    fixtures::{
        HIP, HOST, IMAGE, NEW_DRIVER, NEW_HIP, fail, gpu, id, inconclusive, partitions, pass,
        platform,
    },
    rig::Node,
};

const WEEK: u64 = 7 * 24 * 3600;

/// The toolchains under which tests run, until none is due.
fn tests_run(node: &mut Node) -> Vec<&'static str> {
    let mut run = Vec::new();
    while let Some(name) = [HOST, IMAGE]
        .into_iter()
        .find(|name| node.job(name).is_some())
    {
        node.probe(name, node.host_hip.unwrap_or(HIP), pass);
        run.push(name);
        assert!(run.len() < 9, "tests never end");
    }
    run
}

#[test]
fn a_gpu_is_tested_when_something_has_changed_and_only_then() {
    type Change = fn(&mut Node);
    let table: [(Change, &[&str]); 10] = [
        (|node| node.wait(WEEK - 1), &[]),
        (Node::restart, &[]),
        (|node| node.wait(WEEK), &[HOST, IMAGE]),
        (|node| node.retest(&[]), &[HOST, IMAGE]),
        (|node| node.retest(&["no such GPU"]), &[]),
        (
            |node| node.change_gpus(|gpu| gpu.model.platform = platform(NEW_DRIVER)),
            &[HOST, IMAGE],
        ),
        (
            |node| {
                node.host_hip = Some(NEW_HIP);
                node.scan();
            },
            &[HOST],
        ),
        (
            |node| node.change_status(|status| status.images[0].revision = "new".into()),
            &[IMAGE],
        ),
        (
            |node| {
                node.change_status(|status| status.images[0].standby = true);
                node.retest(&[]);
            },
            &[HOST],
        ),
        (
            |node| {
                node.settings.retest_interval = SignedDuration::ZERO;
                node.restart();
                node.wait(100 * WEEK);
            },
            &[],
        ),
    ];
    for (row, (change, expected)) in table.into_iter().enumerate() {
        let mut node = Node::proven(vec![gpu(1)]);
        node.assign(IMAGE);
        node.probe(IMAGE, HIP, pass);
        change(&mut node);
        assert_eq!(tests_run(&mut node), expected, "row {row}");
    }
}

#[test]
fn new_firmware_withholds_its_gpu_until_it_is_tested_and_firmware_that_goes_unread_does_not() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.gpus[0].model.firmware.clear();
    node.gpus[1].model.firmware.insert("newly read".into(), 1);
    node.scan();
    assert_eq!((node.verdicts(), node.job(HOST)), (vec![Approved; 2], None));

    node.gpus[0].model.firmware.insert("mec".into(), 178);
    node.restart();
    assert_eq!(node.verdicts(), [Withheld, Approved]);
    node.probe(HOST, HIP, fail);
    assert_eq!(node.verdicts(), [Failed, Approved]);
}

#[test]
fn a_test_under_a_clock_that_was_ahead_holds_up_no_later_one() {
    for is_asked in [true, false] {
        let mut node = Node::off(vec![gpu(1)]);
        node.now.wall += SignedDuration::from_hours(8 * 24);
        if is_asked {
            node.settings.retest_interval = SignedDuration::ZERO;
        }
        node.start(rocm_agent_core::Saved::Absent);
        node.probe(HOST, HIP, pass);
        node.now.wall -= SignedDuration::from_hours(8 * 24);
        if is_asked {
            node.retest(&[]);
        } else {
            node.send(Event::Tick);
        }
        node.probe(HOST, HIP, fail);
        assert_eq!(node.verdicts(), [Failed]);
    }
}

#[test]
fn a_probe_that_learns_nothing_closes_nothing_shows_and_waits_ever_longer() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.retest(&[]);
    for pause in [10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600] {
        node.probe(HOST, HIP, inconclusive);
        assert_eq!(
            (node.verdicts(), node.problems()),
            (vec![Approved], vec!["ProbeFailing"])
        );
        assert_eq!(node.report.inconclusive[0].reason, "no space left");
        node.wait(pause - 1);
        assert_eq!(node.job(HOST), None);
        node.wait(1);
    }
    node.probe(HOST, HIP, inconclusive);
    node.retest(&[]);
    assert_eq!(
        node.verdicts(),
        [Withheld],
        "a person's request does not wait"
    );
    node.probe(HOST, HIP, pass);
    assert_eq!(node.problems(), [""; 0]);
}

#[test]
fn a_full_node_gives_up_one_chip_after_another() {
    let mut node = Node::proven([partitions(1, 2), partitions(2, 2)].concat());
    let ids: Vec<String> = node.gpus.iter().map(|gpu| gpu.id.clone()).collect();
    ids[1..].iter().for_each(|id| node.run_pod(id));
    node.assign(IMAGE);
    assert_eq!(node.verdicts(), [Approved; 4], "a device is free");
    node.run_pod(&ids[0]);
    assert_eq!(node.verdicts(), [Withheld, Withheld, Approved, Approved]);
    for ended in &ids[..2] {
        assert_eq!(node.job(IMAGE), None);
        node.usage.allocated.retain(|device| device.id != *ended);
        node.wait(10);
        assert_eq!(node.verdicts(), [Withheld, Withheld, Approved, Approved]);
    }
    node.probe(IMAGE, HIP, pass);
    assert_eq!(node.verdicts(), [Approved; 4]);
    ids[..2].iter().for_each(|id| node.run_pod(id));
    assert_eq!(node.verdicts(), [Approved, Approved, Withheld, Withheld]);
    node.usage.allocated.retain(|device| device.id != ids[0]);
    node.wait(10);
    assert_eq!(node.verdicts(), [Approved; 4], "the node is no longer full");
}

#[test]
fn a_gpu_is_withheld_for_five_minutes_for_a_probe_pod_that_does_not_come() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.run_pod(&id(1));
    node.assign(IMAGE);
    node.end_pods();
    node.wait(299);
    assert_eq!(node.verdicts(), [Withheld]);
    node.wait(2);
    assert_eq!(node.verdicts(), [Approved]);
    node.wait(2 * 3600);
    assert!(
        node.report.inconclusive[0]
            .reason
            .contains("no probe pod in time")
    );
}

#[test]
fn absent_images_cost_a_node_one_try_and_never_overtake_a_toolchain_that_is_untried() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.run_pod(&id(1));
    let names: Vec<String> = (0..50).map(|number| format!("image-{number:02}")).collect();
    for name in &names {
        node.assign(name);
    }
    node.end_pods();
    assert_eq!(node.verdicts(), [Withheld]);
    for absent in &names[..40] {
        assert_eq!(&node.fail_pull(), absent);
        assert_eq!(node.verdicts(), [Approved]);
        node.wait(6);
    }
    for present in &names[40..] {
        node.probe(present, HIP, pass);
    }
}

#[test]
fn a_cordoned_node_is_tested_only_when_a_person_asks() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.change_status(|status| status.cordoned = true);
    node.change_gpus(|gpu| gpu.model.platform = platform(NEW_DRIVER));
    assert_eq!(tests_run(&mut node), [""; 0]);
    node.retest(&[]);
    assert_eq!(tests_run(&mut node), [HOST]);
    node.wait(WEEK);
    assert_eq!(tests_run(&mut node), [""; 0]);
    node.change_status(|status| status.cordoned = false);
    assert_eq!(tests_run(&mut node), [HOST]);
}

#[test]
fn a_node_at_rest_asks_about_usage_once_a_minute_and_saves_and_publishes_nothing() {
    let mut node = Node::proven(vec![gpu(1)]);
    let before = (node.usage_readings, node.saved.clone(), node.report.clone());
    for _ in 0..600 {
        node.wait(1);
        node.set_ras(&id(1), 0, true);
    }
    assert_eq!(node.usage_readings - before.0, 10);
    assert!(std::sync::Arc::ptr_eq(&node.saved, &before.1));
    assert!(std::sync::Arc::ptr_eq(&node.report, &before.2));
}
