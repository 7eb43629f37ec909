//! Links between GPUs: which are tested, which failures count, and what they do to pods.

use rocm_agent_core::{Grant, KfdProcess, Refusal, Request, Saved};
use rocm_contract::{
    links::Links,
    node::Mode,
    verdict::Verdict::{Approved, Failed, Withheld},
};

use crate::{
    fixtures::{
        HIP, HOST, IMAGE, NEW_HIP, device, fail, found, gpu, id, partitions, pass, results,
    },
    rig::Node,
};

impl Node {
    /// Sets the links that are lossy, by their GPUs' buses, and has the node tested.
    fn test_with_lossy(&mut self, links: &[[usize; 2]]) {
        self.lossy_links = links.iter().map(|ends| ends.map(id).into()).collect();
        self.retest(&[]);
        self.probe(HOST, HIP, pass);
    }

    fn allocate_all(&mut self, buses: &[usize]) -> Result<Grant, Refusal> {
        let devices: Vec<_> = buses.iter().map(|bus| device(&id(*bus))).collect();
        let grant = self.ask(Request::Allocate(devices.clone()))?;
        self.usage.allocated.extend(devices);
        Ok(grant)
    }

    fn is_parted(&self, one: usize, other: usize) -> bool {
        !self.bad_links().between(&[id(one), id(other)]).is_empty()
    }

    fn links(&self) -> &Links {
        self.report.links.as_ref().unwrap()
    }
}

fn four_gpus_with_lossy(links: &[[usize; 2]]) -> Node {
    let mut node = Node::proven((1..=4).map(gpu).collect());
    node.test_with_lossy(links);
    node
}

#[test]
fn a_bad_link_closes_neither_gpu_and_no_pod_gets_both() {
    let mut node = four_gpus_with_lossy(&[[1, 2]]);
    assert_eq!(node.verdicts(), [Approved; 4]);
    assert_eq!(node.problems(), ["LinkFailed"]);
    assert_eq!(
        node.allocate_all(&[1, 2, 3]),
        Err(Refusal::BadLink(id(1), id(2)))
    );
    node.allocate_all(&[1, 3]).unwrap();
    node.allocate_all(&[2, 4]).unwrap();
    let both = vec![device(&id(1)), device(&id(2))];
    assert!(node.ask(Request::Start(both)).is_err());
}

#[test]
fn after_a_refusal_the_scheduler_is_never_shown_both_ends_free() {
    let mut node = four_gpus_with_lossy(&[[1, 2]]);
    node.allocate_all(&[1, 2, 3, 4]).unwrap_err();
    node.restart();
    assert_eq!(node.verdicts(), [Approved, Withheld, Approved, Approved]);
    node.run_pod(&id(1));
    assert_eq!(node.verdicts(), [Approved; 4]);
    node.end_pods();
    assert_eq!(node.verdicts(), [Approved, Withheld, Approved, Approved]);
    // A pod that was bound just before is not failed for it.
    node.run_pod(&id(2));
    node.end_pods();
    node.test_with_lossy(&[]);
    node.allocate_all(&[1, 2, 3, 4]).unwrap();
}

#[test]
fn only_a_gpu_whose_links_are_all_bad_among_good_ones_is_closed() {
    let mut node = four_gpus_with_lossy(&[[1, 2], [2, 3]]);
    assert_eq!(node.verdicts(), [Approved; 4]);
    node.test_with_lossy(&[[1, 2], [2, 3], [2, 4]]);
    assert_eq!(node.verdicts(), [Approved, Failed, Approved, Approved]);
    assert_eq!(node.verdicts_elsewhere(), node.verdicts());
    node.test_with_lossy(&[[1, 2], [1, 3], [1, 4], [2, 3], [2, 4], [3, 4]]);
    assert_eq!(node.verdicts(), [Approved; 4]);
    assert!(node.is_parted(3, 4));

    let mut two = Node::proven(vec![gpu(1), gpu(2)]);
    two.test_with_lossy(&[[1, 2]]);
    assert_eq!(
        (two.verdicts(), two.is_parted(1, 2)),
        (vec![Approved; 2], true)
    );
}

#[test]
fn a_bad_link_outlasts_automatic_passes_and_a_lost_state_until_a_retest_passes() {
    let mut node = four_gpus_with_lossy(&[[1, 2]]);
    node.lossy_links.clear();
    node.wait(8 * 24 * 3600);
    node.probe(HOST, HIP, pass);
    assert!(node.is_parted(1, 2));
    node.start(Saved::Unreadable("cut off".into()));
    while node.job(HOST).is_some() {
        node.probe(HOST, HIP, pass);
    }
    assert!(node.is_parted(1, 2));
    node.retest(&[&id(3)]);
    node.probe(HOST, HIP, pass);
    assert!(node.is_parted(1, 2));
    node.retest(&[&id(2)]);
    node.probe(HOST, HIP, pass);
    assert!(!node.is_parted(1, 2) && node.problems().is_empty());
}

#[test]
fn a_link_that_a_person_asked_for_is_tried_once_when_both_its_ends_are_idle() {
    for is_reported in [true, false] {
        let mut node = four_gpus_with_lossy(&[[1, 2]]);
        node.lossy_links.clear();
        node.run_pod(&id(1));
        node.retest(&[&id(2)]);
        node.probe(HOST, HIP, pass);
        assert_eq!((node.job(HOST), node.is_parted(1, 2)), (None, true));
        node.end_pods();
        let job = node.job(HOST).unwrap();
        assert_eq!(node.verdicts(), [Approved; 4]);
        let mut report = node.report_of(&job, HIP, pass);
        report.links.retain(|_| is_reported);
        node.finish(&job, report);
        assert_eq!((node.job(HOST), node.is_parted(1, 2)), (None, !is_reported));
    }
}

#[test]
fn gpus_that_are_tested_one_after_the_other_have_their_link_tested() {
    let mut node = Node::off(vec![gpu(1), gpu(2)]);
    node.usage.allocated.insert(device(&id(2)));
    node.start(Saved::Absent);
    node.end_pods();
    node.probe(HOST, HIP, pass);
    assert_eq!((node.links().tested, node.links().total), (0, 1));
    node.probe(HOST, HIP, pass);
    assert_eq!(node.links().tested, 1);
}

#[test]
fn a_bad_link_follows_its_cards_and_a_new_card_inherits_none() {
    let mut node = four_gpus_with_lossy(&[[1, 2]]);
    (node.gpus[1].unique_id, node.gpus[2].unique_id) = (Some(3), Some(2));
    node.restart();
    assert_eq!((node.is_parted(1, 2), node.is_parted(1, 3)), (false, true));
    node.gpus[2].unique_id = Some(99);
    node.restart();
    assert!(!node.is_parted(1, 3) && node.links().failed.is_empty());
}

#[test]
fn nothing_unreviewed_or_waived_parts_a_pair_and_audit_refuses_none() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.lossy_links.insert([id(1), id(2)].into());
    for (name, hip) in [(IMAGE, NEW_HIP), ("same-versions", HIP)] {
        node.reviews[0].toolchain_name = Some(HOST.into());
        node.sync_reviews();
        node.assign(name);
        node.probe(name, hip, pass);
        assert!(!node.is_parted(1, 2), "{name}");
    }
    assert_eq!(node.problems(), ["LinkFailed"]);

    let mut node = four_gpus_with_lossy(&[[1, 2]]);
    node.settings.mode = Mode::Audit;
    node.restart();
    node.allocate_all(&[1, 2]).unwrap();
    assert!(node.is_parted(1, 2));
    node.reviews[0].waived_cases = vec!["link.peer-copy".into()];
    node.sync_reviews();
    assert!(!node.is_parted(1, 2));
}

#[test]
fn a_link_case_newer_than_the_review_counts_only_where_some_link_has_passed_it() {
    let all = [[1, 2], [1, 3], [2, 3]];
    for (lossy, counts) in [(&all[..], false), (&all[..2], true)] {
        let mut node = Node::off((1..=3).map(gpu).collect());
        node.settings.suite_version = 2;
        node.lossy_links = lossy.iter().map(|ends| ends.map(id).into()).collect();
        node.start(Saved::Absent);
        node.probe(HOST, HIP, |_| {
            let mut tested = results(0);
            tested.conformance.suite_version = 2;
            found(tested)
        });
        assert_eq!(node.is_parted(1, 2), counts);
    }
}

#[test]
fn one_device_of_each_idle_and_sound_chip_is_lent_and_stays_on_offer() {
    let mut node = Node::new((1..=4).flat_map(|bus| partitions(bus, 2)).collect());
    node.probe(HOST, HIP, |gpu| {
        if gpu.address == id(4) {
            fail(gpu)
        } else {
            pass(gpu)
        }
    });
    assert_eq!((node.links().tested, node.links().total), (6, 6));
    node.run_pod(&partitions(3, 2)[1].id);
    node.retest(&[&id(1)]);
    let job = node.job(HOST).unwrap();
    assert_eq!(job.peers, partitions(2, 2)[..1]);
    assert_eq!(node.verdict(&id(2)), Approved);
    node.run_pod(&partitions(2, 2)[1].id);
    assert!(!node.is_on(&job, &job.peers[0]) && node.is_on(&job, &job.gpus[0]));
}

#[test]
fn a_report_on_links_that_the_probe_was_not_given_is_ignored() {
    let mut node = Node::proven((1..=3).map(gpu).collect());
    node.run_pod(&id(3));
    node.lossy_links.insert([id(1), id(2)].into());
    node.retest(&[&id(1)]);
    let job = node.job(HOST).unwrap();
    let mut report = node.report_of(&job, HIP, pass);
    report.links.push(report.links[0].clone());
    (report.links[0].ends[1], report.links[1].ends[1]) = (id(3), id(1));
    node.finish(&job, report);
    assert!(node.links().failed.is_empty());
}

#[test]
fn a_chips_memory_goes_to_one_probe_at_a_time_and_back_to_any_job_on_it() {
    let mut node = Node::off(partitions(1, 2));
    node.settings.selection.limit = Some(1);
    node.start(Saved::Absent);
    let job = node.job(HOST).unwrap();
    node.assign(IMAGE);
    assert_eq!(node.job(IMAGE), None);
    node.usage.processes.push(KfdProcess {
        kfd_id: node.gpus[1].kfd_id.unwrap(),
        is_from_pod: false,
    });
    node.wait(2);
    assert!(!node.is_on(&job, &job.gpus[0]));
}
