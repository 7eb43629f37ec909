//! Faults of the hardware, and silence.

use rocm_agent_core::{Event, Saved, Scan};
use rocm_contract::{
    node::Mode,
    verdict::Verdict::{Approved, Unhealthy},
};

use crate::{
    fixtures::{HIP, HOST, fail, gpu, id, partitions, pass, toolchain},
    rig::Node,
};

#[test]
fn a_fault_closes_every_partition_of_its_gpu_and_no_other_in_both_modes() {
    type Raise = fn(&mut Node);
    let causes: [(Raise, &str); 2] = [
        (
            |node| node.set_ras(&id(1), 2, true),
            "2 uncorrectable errors, which only reloading the driver",
        ),
        (
            |node| node.send(Event::Exporter([id(1)].into())),
            "exporter",
        ),
    ];
    for (raise, cause) in causes {
        for mode in [Mode::Enforce, Mode::Audit] {
            let mut node = Node::proven([partitions(1, 2), vec![gpu(2)]].concat());
            node.settings.mode = mode;
            node.restart();
            raise(&mut node);
            assert_eq!(node.verdicts(), [Unhealthy, Unhealthy, Approved]);
            assert!(
                node.allocate("amdgpu_xcp_9")
                    .unwrap_err()
                    .to_string()
                    .contains(cause)
            );
        }
    }
}

#[test]
fn only_a_pass_that_began_after_the_cause_had_gone_ends_a_fault() {
    let mut node = Node::new(vec![gpu(1)]);
    node.set_ras(&id(1), 1, true);
    node.set_ras(&id(1), 0, true);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Unhealthy]);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Approved]);

    node.set_ras(&id(1), 1, true);
    node.retest(&[]);
    assert_eq!(node.job(HOST), None, "a test would prove nothing");
    node.set_ras(&id(1), 0, true);
    node.probe(HOST, HIP, fail);
    assert_eq!(node.verdicts(), [Unhealthy]);
}

#[test]
fn only_a_retest_that_names_a_gpu_looks_past_its_errors_and_never_past_new_ones() {
    // The second is a new error after the driver has reset its counters.
    for later_count in [501, 1] {
        let mut node = Node::proven(vec![gpu(1), gpu(3)]);
        node.set_ras(&id(1), 500, true);
        for others in [&[][..], &[id(3).as_str()]] {
            node.retest(others);
            node.probe(HOST, HIP, pass);
            assert_eq!(node.verdicts(), [Unhealthy, Approved]);
        }
        node.retest(&[&id(1)]);
        assert_eq!(node.verdicts(), [Unhealthy, Approved]);
        node.probe(HOST, HIP, pass);
        node.restart();
        assert_eq!(node.verdicts(), [Approved; 2]);
        node.set_ras(&id(1), later_count, true);
        assert_eq!(node.verdicts(), [Unhealthy, Approved]);
    }
}

#[test]
fn counters_that_cannot_be_read_show_at_once_and_close_their_gpu_after_two_minutes() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.wait(30);
    node.set_ras(&id(1), 0, false);
    assert_eq!(node.problems(), ["HealthUnreadable"]);
    node.wait(119);
    node.set_ras(&id(1), 0, false);
    assert_eq!(node.verdicts(), [Approved; 2]);
    node.wait(1);
    assert_eq!(node.verdicts(), [Unhealthy, Approved]);
    node.set_ras(&id(1), 0, true);
    node.probe(HOST, HIP, pass);
    assert_eq!(
        (node.verdicts(), node.problems()),
        (vec![Approved; 2], vec![])
    );
}

#[test]
fn errors_are_not_forgotten_when_their_counter_falls_silent_and_the_agent_restarts() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.set_ras(&id(1), 7, true);
    node.set_ras(&id(1), 0, false);
    node.restart();
    node.wait(60);
    assert_eq!((node.verdicts(), node.job(HOST)), (vec![Unhealthy], None));
}

#[test]
fn a_scan_that_is_stuck_shows_at_once_and_closes_every_gpu_after_two_minutes() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.send(Event::ScanStuck(true));
    assert_eq!(
        (node.problems(), node.waiting_for().len()),
        (vec!["SysfsStuck"], 1)
    );
    node.wait(119);
    assert_eq!(node.verdicts(), [Approved]);
    node.wait(1);
    assert_eq!((node.verdicts(), node.job(HOST)), (vec![Unhealthy], None));
}

#[test]
fn a_fault_follows_the_physical_gpu_when_a_reboot_renames_its_partitions() {
    for has_unique_ids in [true, false] {
        let mut gpus = [partitions(1, 8), partitions(2, 8)].concat();
        for gpu in &mut gpus {
            gpu.unique_id = gpu.unique_id.filter(|_| has_unique_ids);
        }
        let mut node = Node::proven(gpus);
        node.set_ras(&id(1), 1, true);
        node.ras.clear();
        for at in 1..8 {
            let (a, b) = (node.gpus[at].id.clone(), node.gpus[at + 8].id.clone());
            (node.gpus[at].id, node.gpus[at + 8].id) = (b, a);
        }
        node.restart();
        assert_eq!(node.verdicts(), [[Unhealthy; 8], [Approved; 8]].concat());
        assert!(
            node.job(HOST)
                .unwrap()
                .gpus
                .iter()
                .all(|gpu| gpu.address == id(1))
        );
    }
}

#[test]
fn a_fault_outlasts_the_acknowledged_loss_of_its_gpu() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.gpus.pop();
    node.scan();
    assert_eq!(node.verdicts(), [Approved, Unhealthy]);
    node.contract.acknowledgement = Some("1".into());
    node.retest(&[]);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Approved]);
    node.gpus.push(gpu(2));
    node.scan();
    assert_eq!(node.verdicts(), [Approved, Unhealthy]);
}

#[test]
fn a_gpu_is_not_at_fault_for_a_late_or_unloaded_driver_or_an_incomplete_scan() {
    let scan_of_none = |driver_is_loaded, is_complete| {
        Event::Scanned(Box::new(Scan {
            driver_is_loaded,
            is_complete,
            host_toolchain: Some(toolchain(HIP)),
            ..Scan::default()
        }))
    };
    let mut node = Node::proven(vec![gpu(1)]);
    let gpus = std::mem::take(&mut node.gpus);
    node.start(Saved::Current(node.state_on_disk()));
    node.gpus = gpus;
    for absence in [
        vec![(true, true)],
        vec![(true, false)],
        vec![(false, true), (true, true)],
    ] {
        for (driver_is_loaded, is_complete) in absence {
            node.send(scan_of_none(driver_is_loaded, is_complete));
            assert_eq!(node.verdicts(), [Unhealthy]);
        }
        node.scan();
        assert_eq!(node.verdicts(), [Approved]);
    }
}

#[test]
fn a_gpu_that_has_lost_a_partition_stays_closed_until_a_new_acknowledgement_and_a_test() {
    let mut node = Node::proven([partitions(1, 2), vec![gpu(2)]].concat());
    node.contract.acknowledgement = Some("earlier".into());
    node.sync_contract();
    node.gpus.remove(1);
    node.scan();
    node.restart();
    assert_eq!(
        (node.verdicts(), node.job(HOST)),
        (vec![Unhealthy, Unhealthy, Approved], None)
    );
    assert!(
        node.objection(&id(1))
            .unwrap()
            .1
            .starts_with("the GPU disappeared")
    );

    node.contract.acknowledgement = Some("now".into());
    node.sync_contract();
    assert_eq!(node.verdicts(), [Unhealthy, Approved]);
    assert!(
        node.objection(&id(1))
            .unwrap()
            .1
            .starts_with("waiting for a passing test")
    );
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Approved; 2]);
}
