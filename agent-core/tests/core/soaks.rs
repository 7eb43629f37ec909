//! Soaks, and how far a person's request has come.

use rocm_agent_core::Gpu;
use rocm_contract::{
    probe::{Finding, Tested},
    retest::Stage,
    verdict::Verdict::{Approved, Failed, Withheld},
};

use crate::{
    fixtures::{HIP, HOST, found, gpu, id, inconclusive, pass, results},
    rig::Node,
};

fn ask_for_soak(node: &mut Node) {
    node.contract.retest = Some(format!("1 gpus={} soak=10m by=alice", id(1)));
    node.sync_contract();
}

fn soaked(seconds: u32, failed: u32) -> impl Fn(&Gpu) -> Finding {
    move |_| {
        found(Tested {
            soaked_seconds: Some(seconds),
            ..results(failed)
        })
    }
}

fn stage(node: &Node) -> Stage {
    node.history.retest.as_ref().unwrap().gpus[0].stage
}

#[test]
fn a_soak_waits_for_the_job_and_reopens_the_gpu_when_it_has_lasted() {
    let mut node = Node::proven(vec![gpu(1), gpu(2)]);
    node.run_pod(&id(1));
    ask_for_soak(&mut node);
    assert_eq!(stage(&node), Stage::Waiting);
    node.end_pods();
    assert_eq!(stage(&node), Stage::Testing);
    let job = node.job(HOST).unwrap();
    assert_eq!((job.soaks[&id(1)].seconds, job.devices().count()), (600, 1));
    assert_eq!(node.verdicts(), [Withheld, Approved]);
    node.probe(HOST, HIP, soaked(600, 0));
    assert_eq!(
        (stage(&node), node.verdicts()),
        (Stage::Passed, vec![Approved; 2])
    );
}

#[test]
fn a_wrong_answer_in_a_soak_is_the_gpus_fault() {
    let mut node = Node::proven(vec![gpu(1)]);
    ask_for_soak(&mut node);
    node.probe(HOST, HIP, soaked(7, 1));
    assert_eq!(
        (stage(&node), node.verdicts()),
        (Stage::Failed, vec![Failed])
    );
    assert_eq!(node.report.faults[0].ids, [id(1)]);
}

#[test]
fn a_soak_that_is_cut_short_is_no_pass_and_is_owed_after_a_restart() {
    for finding in [pass, inconclusive] {
        let mut node = Node::proven(vec![gpu(1)]);
        ask_for_soak(&mut node);
        node.probe(HOST, HIP, finding);
        assert_eq!(stage(&node), Stage::Inconclusive);
        node.restart();
        assert_eq!(node.job(HOST).unwrap().soaks.len(), 1);
    }
}

#[test]
fn a_plain_request_takes_the_place_of_a_soak() {
    let mut node = Node::proven(vec![gpu(1)]);
    ask_for_soak(&mut node);
    node.retest(&[&id(1)]);
    node.probe(HOST, HIP, pass);
    node.wait(60);
    node.probe(HOST, HIP, pass);
    assert!(node.started.last().unwrap().soaks.is_empty());
    assert_eq!(
        (stage(&node), node.verdicts()),
        (Stage::Passed, vec![Approved])
    );
}
