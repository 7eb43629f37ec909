//! The Node's condition, and the Events for pods in doubt.

use rocm_contract::{
    cordon::Cordon,
    history::Doubt,
    node::{Fault, NodeReport},
};
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::{
    fixtures::{combination, day, gpu_id, node},
    rig::{Cluster, gpu_pod},
};

fn faulty() -> NodeReport {
    NodeReport {
        faults: vec![Fault {
            address: gpu_id(1),
            unique_id: None,
            ids: vec![gpu_id(1)],
            failed_toolchain: Some("host".to_owned()),
            cause: "it failed chip.f32".to_owned(),
        }],
        ..node(&combination("gfx942", "6.3"), 2)
    }
}

#[test]
fn the_nodes_condition_is_true_while_a_faulty_gpu_has_no_cordon() {
    let cluster = Cluster::new();
    cluster.add_node("a", &node(&combination("gfx942", "6.3"), 2));
    let _operator = cluster.start_operator(&[]);
    let until_condition = |status: &str, reason: &str| {
        cluster.until("nodes", "a", |node| {
            let condition = &node["status"]["conditions"][0];
            ["type", "status", "reason"].map(|key| &condition[key])
                == ["RocmGpuFault", status, reason]
        });
    };
    until_condition("False", "NoFault");
    let mut report = faulty();
    cluster
        .api
        .merge("rocmcontracts", "a", &json!({"spec": report}));
    until_condition("True", "WrongAnswers");
    report.faults[0].failed_toolchain = None;
    cluster
        .api
        .merge("rocmcontracts", "a", &json!({"spec": report}));
    until_condition("True", "GpuUnhealthy");
    report.cordons.push(Cordon {
        address: gpu_id(1),
        ids: vec![gpu_id(1)],
        ..Cordon::default()
    });
    cluster
        .api
        .merge("rocmcontracts", "a", &json!({"spec": report}));
    until_condition("False", "NoFault");
}

#[test]
fn a_pod_in_doubt_and_its_owner_are_told_and_a_namesake_on_another_node_is_not() {
    let cluster = Cluster::new();
    for (name, node) in [("namesake", "b"), ("train-1", "a")] {
        let mut pod = gpu_pod(name);
        pod["spec"]["nodeName"] = json!(node);
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": true}]);
        cluster.api.put("pods", pod);
    }
    let mut report = faulty();
    report.in_doubt.push(Doubt {
        address: gpu_id(1),
        failed_at: day(10_000),
        pods: ["team/deleted", "team/namesake", "team/train-1"]
            .map(String::from)
            .into(),
    });
    cluster.add_node("a", &report);
    let _operator = cluster.start_operator(&[]);
    let told = || -> Vec<Value> {
        let bodies = cluster
            .writes_to("events")
            .into_iter()
            .map(|write| write.body);
        let doubts = bodies.filter(|event| event["reason"] == "ResultsInDoubt");
        doubts
            .map(|event| event["regarding"]["name"].clone())
            .collect()
    };
    assert_eq!(
        until("two Events", told, |told| told.len() >= 2),
        ["train-1", "train"]
    );
    cluster.until("rocmcontracts", "a", |contract| {
        contract["status"]["doubtsTold"].is_array()
    });
}
