use rocm_contract::{
    node::{ClosedGpus, Inconclusive, NodeReport, ProbeRequest},
    verdict::Verdict,
};
use rocm_crds::{ContractSpec, ContractStatus, RocmContract};
use rocm_operator::rules::fleet::{Trouble, judge};

use crate::fixtures::{combination, gpu_id, node};

fn tested() -> NodeReport {
    node(&combination("gfx942", "6.3"), 1)
}

fn untested() -> NodeReport {
    NodeReport {
        evidence: Vec::new(),
        closed: vec![ClosedGpus {
            ids: vec![gpu_id(0)],
            reason: Verdict::Untested,
            message: String::new(),
        }],
        ..tested()
    }
}

fn trouble(reports: Vec<NodeReport>) -> Option<Trouble> {
    let answered = |report| RocmContract {
        status: Some(ContractStatus::default()),
        ..RocmContract::new("a", ContractSpec { report })
    };
    let contracts: Vec<_> = reports.into_iter().map(answered).collect();
    judge(&contracts, Some(contracts.len())).err()
}

#[test]
fn the_test_waits_for_a_toolchains_first_probe_and_not_for_the_whole_fleet() {
    let waiting = Some(Trouble::NotProbedYet("a".to_owned()));
    assert_eq!(trouble(vec![untested()]), waiting);
    assert_eq!(trouble(vec![untested(), tested()]), None);
    let mut asking = tested();
    asking.probe_request = Some(ProbeRequest {
        id: "1".to_owned(),
        toolchain: "default".to_owned(),
        revision: String::new(),
        soak_seconds: None,
    });
    assert_eq!(trouble(vec![asking]), waiting);
}

#[test]
fn a_node_with_nothing_to_probe_with_fails_and_a_busy_one_does_not() {
    let mut bare = untested();
    bare.toolchains.clear();
    assert_eq!(
        trouble(vec![bare, tested()]),
        Some(Trouble::NoToolchain("a".to_owned()))
    );
    let mut busy = untested();
    busy.inconclusive.push(Inconclusive {
        toolchain: "host".to_owned(),
        ids: vec![gpu_id(0)],
        reason: "the GPU is in use".to_owned(),
    });
    assert_eq!(trouble(vec![busy]), None);
}
