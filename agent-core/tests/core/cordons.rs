//! A GPU that a person has taken out of service stays out until a person puts it back.

use rocm_agent_core::{Event, Saved};
use rocm_contract::{
    node::{Mode, NodeReport},
    verdict::Verdict::{Approved, Cordoned},
};

use crate::{
    fixtures::{HIP, HOST, fail, gpu, id, partitions, pass},
    rig::Node,
};

impl Node {
    pub fn order(&mut self, bus: usize, annotation: &str) {
        self.contract
            .cordon_orders
            .insert(id(bus), annotation.to_owned());
        self.sync_contract();
    }

    pub fn cordon(&mut self, bus: usize) {
        self.order(bus, "1 cordon NaNs by=alice");
    }

    pub fn uncordon(&mut self, bus: usize) {
        self.order(bus, "2 uncordon mended by=bob");
    }
}

fn cordoned(mode: Mode) -> Node {
    let mut node = Node::off(vec![gpu(1), gpu(2)]);
    node.settings.mode = mode;
    node.start(Saved::Absent);
    node.probe(HOST, HIP, pass);
    node.cordon(1);
    node
}

#[test]
fn a_cordon_holds_in_both_modes_through_restarts_and_passes() {
    for mode in [Mode::Enforce, Mode::Audit] {
        let mut node = cordoned(mode);
        let (_, message) = node.objection(&id(1)).unwrap();
        assert_eq!(message, "cordoned by alice at 2026-01-01T01:00:00Z: NaNs");
        assert!(node.allocate(&id(1)).is_err());
        node.contract.cordon_orders.clear();
        node.restart();
        node.retest(&[&id(1)]);
        node.probe(HOST, HIP, pass);
        assert_eq!(node.verdicts(), [Cordoned, Approved]);
        assert_eq!(node.verdicts_elsewhere(), [Cordoned, Approved]);
    }
}

#[test]
fn the_job_on_a_cordoned_gpu_may_start_again() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.run_pod(&id(1));
    node.cordon(1);
    assert!(node.start_container(&id(1)).is_ok() && node.jobs.is_empty());
}

#[test]
fn a_cordon_closes_every_partition_of_its_gpu() {
    let mut node = Node::proven([partitions(1, 2), partitions(2, 2)].concat());
    node.cordon(1);
    assert_eq!(node.verdicts(), [Cordoned, Cordoned, Approved, Approved]);
}

#[test]
fn an_uncordoned_gpu_returns_only_by_passing_a_test() {
    for mode in [Mode::Enforce, Mode::Audit] {
        let mut node = cordoned(mode);
        node.uncordon(1);
        assert_eq!(node.verdict(&id(1)), Cordoned);
        node.probe(HOST, HIP, fail);
        assert_eq!(node.report.cordons[0].uncordoned_by, None);
        node.order(1, "3 uncordon by=bob");
        node.probe(HOST, HIP, pass);
        assert_eq!(node.verdicts(), [Approved; 2]);
        assert_eq!(node.report.cordons, []);
    }
}

#[test]
fn any_one_of_the_order_the_contract_and_the_history_restores_a_cordon() {
    for mode in [Mode::Enforce, Mode::Audit] {
        for kept in ["order", "contract", "history"] {
            let mut node = cordoned(mode);
            let history = Event::History(Box::new((*node.history).clone()));
            if kept != "order" {
                node.contract.cordon_orders.clear();
            }
            if kept != "contract" {
                node.contract.spec = NodeReport::default();
            }
            node.api_is_up = false;
            node.start(Saved::Absent);
            assert!(node.allocate(&id(1)).is_err(), "{mode:?}, {kept}");
            if kept == "history" {
                node.send(history);
            }
            node.connect();
            node.probe(HOST, HIP, pass);
            assert_eq!(node.verdicts(), [Cordoned, Approved], "{mode:?}, {kept}");
        }
    }
}

#[test]
fn a_cordon_covers_the_card_that_takes_the_slot_and_follows_the_one_that_leaves() {
    let mut node = cordoned(Mode::Audit);
    (node.gpus[0].unique_id, node.gpus[1].unique_id) = (Some(9), Some(1));
    node.scan();
    assert_eq!(node.verdicts(), [Cordoned, Cordoned]);
}

#[test]
fn a_replaced_card_returns_to_service_and_the_old_one_keeps_its_fault() {
    let mut node = cordoned(Mode::Enforce);
    node.retest(&[&id(1)]);
    node.probe(HOST, HIP, fail);
    node.gpus[0].unique_id = Some(9);
    node.restart();
    assert_eq!((node.verdict(&id(1)), node.jobs.len()), (Cordoned, 0));
    node.uncordon(1);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Approved; 2]);
    node.gpus[0].unique_id = Some(1);
    node.restart();
    assert_eq!(node.report.faults[0].ids, [id(1)]);
}
