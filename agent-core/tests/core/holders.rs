//! Allocation, the start of containers, and who else may be on a GPU.

use rocm_agent_core::{
    Event, KfdProcess, ProbeEvent, Refusal, Request, Saved,
    offers::{Naming, Offering},
};
use rocm_contract::{
    review::Decision,
    verdict::Verdict::{self, Approved, Failed, Revoked, Unhealthy, Untested, Withheld},
};

use crate::{
    fixtures::{
        HIP, HOST, IMAGE, NEW_DRIVER, device, fail, gpu, id, inconclusive, partitions, pass,
        platform,
    },
    rig::Node,
};

const WEEK: u64 = 7 * 24 * 3600;

fn verdict_in<T: std::fmt::Debug>(answer: Result<T, Refusal>) -> Verdict {
    match answer {
        Ok(_) => Approved,
        Err(Refusal::Closed { verdict, .. }) => verdict,
        Err(other) => panic!("{other}"),
    }
}

fn process_on(bus: usize, is_from_pod: bool) -> KfdProcess {
    let kfd_id = gpu(bus).kfd_id.unwrap();
    KfdProcess {
        kfd_id,
        is_from_pod,
    }
}

#[test]
fn a_first_start_meets_the_whole_gate_and_a_restart_only_a_fault() {
    type Change = fn(&mut Node);
    let revoke: Change = |node| {
        node.reviews[0].decision = Decision::Revoked;
        node.sync_reviews();
    };
    let table: [(Change, Verdict, Verdict); 5] = [
        (|_| (), Approved, Approved),
        (revoke, Revoked, Approved),
        (
            |node| node.change_gpus(|gpu| gpu.model.platform = platform(NEW_DRIVER)),
            Untested,
            Approved,
        ),
        (|node| node.retest(&[]), Withheld, Approved),
        (|node| node.set_ras(&id(1), 1, true), Unhealthy, Unhealthy),
    ];
    for (change, first_start, restart) in table {
        for (has_started, expected) in [(false, first_start), (true, restart)] {
            let mut node = Node::proven(vec![gpu(1)]);
            node.allocate(&id(1)).unwrap();
            if has_started {
                node.start_container(&id(1)).unwrap();
            }
            change(&mut node);
            node.restart();
            assert_eq!(verdict_in(node.start_container(&id(1))), expected);
        }
    }
}

#[test]
fn a_first_start_is_still_one_after_a_restart_at_which_the_kubelet_does_not_answer() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.allocate(&id(1)).unwrap();
    node.usage.allocated.clear();
    node.usage.doubt = Some("the kubelet is down".into());
    node.reviews[0].decision = Decision::Revoked;
    node.restart();
    assert_eq!(verdict_in(node.start_container(&id(1))), Revoked);
}

#[test]
fn a_container_that_is_refused_leaves_its_gpu_to_be_tested_and_starts_when_that_passes() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.run_pod(&id(1));
    node.set_ras(&id(1), 1, true);
    node.retest(&[&id(1)]);
    node.wait(20);
    assert_eq!(node.job(HOST), None);

    assert_eq!(verdict_in(node.start_container(&id(1))), Unhealthy);
    node.probe(HOST, HIP, pass);
    node.start_container(&id(1)).unwrap();
    node.wait(WEEK);
    assert_eq!(node.job(HOST), None);
}

#[test]
fn a_container_does_not_restart_on_a_gpu_that_has_since_computed_wrong_answers() {
    for had_passed in [true, false] {
        let mut node = Node::proven(vec![gpu(1)]);
        let toolchain = if had_passed { HOST } else { IMAGE };
        if had_passed {
            node.retest(&[]);
        } else {
            node.assign(IMAGE);
        }
        node.probe(toolchain, HIP, fail);
        // The kubelet has admitted its pod again, as after a reboot.
        node.usage.allocated.insert(device(&id(1)));
        node.reviews.clear();
        node.restart();
        assert_eq!(verdict_in(node.start_container(&id(1))), Failed);
    }
}

#[test]
fn a_retest_keeps_a_busy_gpu_from_the_next_pod_until_it_has_run() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.run_pod(&id(1));
    node.retest(&[&id(1)]);
    assert_eq!(node.verdicts(), [Withheld, Approved]);
    assert_eq!(node.report.inconclusive[0].reason, "the GPU is in use");
    node.usage.allocated.clear();
    assert_eq!(verdict_in(node.allocate(&id(1))), Withheld);
    node.wait(10);
    node.probe(HOST, HIP, fail);
    assert_eq!(node.verdicts(), [Failed, Approved]);
}

#[test]
fn a_gpu_that_a_pod_holds_under_other_settings_is_withheld_from_the_first_list_on() {
    let settings = [(Naming::ByTarget, 1), (Naming::Single, 2)];
    for (naming, replicas) in settings {
        let mut node = Node::proven(vec![gpu(1), gpu(2)]);
        node.run_pod(&id(1));
        node.settings.offering = Offering { naming, replicas };
        node.restart();
        assert_eq!(
            [1, 2].map(|bus| node.verdict(&id(bus))),
            [Withheld, Approved]
        );
        let (resource, devices) = node.resources.first_key_value().unwrap();
        let mut renamed = device(&devices[0].id);
        renamed.resource.clone_from(resource);
        assert_eq!(verdict_in(node.allocate_device(renamed)), Withheld);
        node.start_container(&id(1)).unwrap();

        node.usage.doubt = Some("the kubelet is down".into());
        node.end_pods();
        assert_eq!(node.verdict(&id(1)), Withheld);
        node.usage.doubt = None;
        node.wait(2);
        assert_eq!(node.verdict(&id(1)), Approved);
    }
}

#[test]
fn a_dead_pods_process_withholds_its_gpu_and_a_process_of_the_nodes_does_not() {
    let mut node = Node::proven(vec![gpu(1), gpu(2), gpu(3)]);
    node.run_pod(&id(3));
    node.usage.processes = vec![
        process_on(1, true),
        process_on(2, false),
        process_on(3, true),
    ];
    node.wait(10);
    assert_eq!(
        node.verdicts(),
        [Approved; 3],
        "one look may catch a pod as it ends"
    );
    node.wait(2);
    assert_eq!(node.verdicts(), [Withheld, Approved, Approved]);
    assert_eq!(verdict_in(node.allocate(&id(1))), Withheld);
    assert_eq!(node.problems(), ["HeldOutsidePods"]);
    node.usage.processes.remove(0);
    node.wait(2);
    assert_eq!(node.verdicts(), [Approved; 3]);
}

#[test]
fn a_process_that_was_seen_before_the_first_scan_gets_its_second_look() {
    let mut node = Node::off(vec![gpu(1)]);
    node.host_hip = None;
    node.usage.processes = vec![process_on(1, true)];
    node.start(Saved::Absent);
    node.wait(2);
    node.wait(2);
    assert_eq!(node.problems(), ["HeldOutsidePods"]);
}

#[test]
fn no_probe_runs_on_a_chip_of_which_one_partition_is_in_use() {
    let holders: [fn(&mut Node); 2] = [
        |node| node.run_pod("amdgpu_xcp_9"),
        |node| node.usage.processes.push(process_on(1, false)),
    ];
    for hold in holders {
        let mut node = Node::proven([partitions(1, 8), partitions(2, 8)].concat());
        hold(&mut node);
        node.wait(60);
        node.retest(&[]);
        assert_eq!(node.job(HOST).unwrap().gpus, partitions(2, 8));
    }
}

#[test]
fn an_allocation_counts_for_ten_seconds_whatever_the_kubelet_lists() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.ask(Request::Allocate(vec![device(&id(1))])).unwrap();
    node.retest(&[]);
    node.wait(9);
    assert_eq!(node.job(HOST), None);
    node.wait(2);
    assert!(node.job(HOST).is_some());
}

fn being_tested_again() -> Node {
    let mut node = Node::proven([partitions(1, 2), partitions(2, 2)].concat());
    node.wait(WEEK);
    node.probes_linger = true;
    node
}

#[test]
fn a_pod_waits_until_the_probe_has_left_its_whole_chip_and_for_twenty_seconds_at_most() {
    let mut node = being_tested_again();
    let job = node.job(HOST).unwrap();
    let [first, second] = [1, 2].map(|bus| node.request(Request::Allocate(vec![device(&id(bus))])));
    for gpu in [id(1), "amdgpu_xcp_9".to_owned()] {
        assert_eq!(node.reply(first), None);
        let left = ProbeEvent::Left {
            gpu,
            has_result: false,
        };
        node.send(Event::Probe(job.id.clone(), left));
    }
    assert_eq!(node.reply(first).unwrap().unwrap().gpus[0].id, id(1));
    node.wait(19);
    assert_eq!(node.reply(second), None);
    node.wait(1);
    assert!(node.reply(second).unwrap().is_ok());
}

#[test]
fn a_result_that_the_probe_has_not_yet_reported_counts_before_the_pod_gets_the_gpu() {
    let mut node = being_tested_again();
    let job = node.job(HOST).unwrap();
    let request = node.request(Request::Allocate(vec![device(&id(1))]));
    node.probes_linger = false;
    let report = node.report_of(&job, HIP, fail);
    for gpu in [id(1), "amdgpu_xcp_9".to_owned()] {
        let left = ProbeEvent::Left {
            gpu,
            has_result: true,
        };
        node.send(Event::Probe(job.id.clone(), left));
    }
    assert_eq!(node.reply(request), None);
    assert!(
        !node.is_on(&job, &node.gpus[2]),
        "it is hurried off its other GPUs"
    );
    node.finish(&job, report);
    assert_eq!(verdict_in(node.reply(request).unwrap()), Failed);
}

#[test]
fn a_pod_waits_for_the_probe_that_an_earlier_agent_left_and_a_result_that_was_lost_withholds_its_gpu()
 {
    for (has_result, verdict) in [(false, Approved), (true, Withheld)] {
        let mut node = Node::proven(vec![gpu(1)]);
        node.probes_linger = true;
        node.send(Event::Probe("old".into(), ProbeEvent::Found(vec![id(1)])));
        let request = node.request(Request::Allocate(vec![device(&id(1))]));
        assert_eq!(node.reply(request), None);
        node.send(Event::Probe(
            "old".into(),
            ProbeEvent::Left {
                gpu: id(1),
                has_result,
            },
        ));
        assert_eq!(verdict_in(node.reply(request).unwrap()), verdict);
        node.wait(10);
        assert_eq!(node.job(HOST).is_some(), has_result);
    }
}

#[test]
fn a_pod_that_the_kubelet_admits_without_allocate_stops_the_probe() {
    let mut node = Node::new(vec![gpu(1), gpu(2)]);
    let job = node.job(HOST).unwrap();
    node.usage.allocated.insert(device(&id(1)));
    node.wait(2);
    assert_eq!([1, 2].map(|bus| node.is_on(&job, &gpu(bus))), [false, true]);
    node.probe(HOST, HIP, pass);
    assert_eq!(
        node.problems(),
        [""; 0],
        "that is no failure of the probe's"
    );
}

#[test]
fn on_doubt_every_gpu_is_in_use_and_none_is_withheld() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.usage.doubt = Some("asking the kubelet".into());
    node.wait(60);
    node.assign(IMAGE);
    assert_eq!((node.job(IMAGE), node.verdicts()), (None, vec![Approved]));
    assert_eq!(node.problems(), ["UsageUnknown"]);
    assert!(
        node.report.inconclusive[0]
            .reason
            .ends_with("may be in use: asking the kubelet")
    );
}

#[test]
fn a_device_that_is_not_listed_and_a_probe_pod_that_is_not_wanted_are_refused() {
    let mut node = Node::off(vec![gpu(1), gpu(2)]);
    node.settings.selection.limit = Some(1);
    node.start(Saved::Absent);
    node.probe(HOST, HIP, pass);
    for unknown in [id(2), id(9), format!("{}-slice-0", id(1))] {
        assert!(matches!(
            node.allocate(&unknown),
            Err(Refusal::UnknownDevice { .. })
        ));
    }
    assert_eq!(node.ask(Request::ProbePod), Err(Refusal::NoProbeWanted));
    node.assign(IMAGE);
    assert_eq!(node.ask(Request::ProbePod).unwrap().gpus, [gpu(1)]);
    assert_eq!(node.ask(Request::ProbePod), Err(Refusal::NoProbeWanted));
}

#[test]
fn a_nodes_only_gpu_gets_no_second_holder_either() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.run_pod(&id(1));
    node.settings.offering.replicas = 2;
    node.restart();
    assert_eq!(node.verdict(&id(1)), Withheld);
}

#[test]
fn a_test_that_learns_nothing_of_one_gpu_ends_no_hold_on_another() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.run_pod(&id(1));
    node.retest(&[]);
    node.probe(HOST, HIP, inconclusive);
    assert_eq!(node.verdicts(), [Withheld, Approved]);
}
