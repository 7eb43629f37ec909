//! Which agents say that their node has no AMD GPU.

use std::fs;

use rocm_daemon::NO_GPU_LABEL;
use rocm_kubelet::Plugin;
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::support::{CONTRACTS, Cluster, FIRST, NODE, STATE};

fn label(cluster: &Cluster) -> Value {
    cluster.api.get(CONTRACTS, NODE)["metadata"]["labels"][NO_GPU_LABEL].take()
}

fn boot_without_gpus(cluster: &Cluster) {
    let machine = &cluster.rig.machine;
    for folder in ["sys/bus", "sys/class", "sys/devices", "sys/module"] {
        fs::remove_dir_all(machine.path(folder)).unwrap();
    }
    machine
        .write("sys/devices/system/cpu/online", "0\n")
        .unwrap();
    machine
        .write("proc/sys/kernel/random/boot_id", "7\n")
        .unwrap();
}

fn add_card_without_driver(cluster: &Cluster) {
    for (file, text) in [("class", "0x120000\n"), ("vendor", "0x1002\n")] {
        let path = format!("sys/bus/pci/devices/{FIRST}/{file}");
        cluster.rig.machine.write(&path, text).unwrap();
    }
}

/// An agent that agreed with the label would leave it as it is.
fn takes_back_a_false_label(cluster: &Cluster) -> Plugin {
    let agent = cluster.agent("");
    cluster.spec("no driver", |spec| {
        spec["problems"].to_string().contains("NoDriver")
    });
    let claim = json!({"metadata": {"labels": {NO_GPU_LABEL: "boot-7"}}});
    cluster.api.merge(CONTRACTS, NODE, &claim);
    until("the label to go", || label(cluster), Value::is_null);
    agent
}

#[test]
fn a_node_without_gpus_says_so_keeps_no_history_and_lets_its_contract_go() {
    let cluster = Cluster::new();
    boot_without_gpus(&cluster);
    let _agent = cluster.agent("");
    until("the label", || label(&cluster), |label| label == "boot-7");
    assert!(cluster.api.list("rocmhistories").is_empty());

    // The next look finds no contract to label, which shows that none was made meanwhile.
    let seen = cluster.api.requests().len();
    cluster.api.delete(CONTRACTS, NODE);
    let later = || cluster.api.requests().split_off(seen);
    until("another look", later, |requests| {
        let mut bodies = requests.iter().map(|request| &request.body);
        bodies.any(|body| body["metadata"]["labels"].is_object())
    });
    assert!(cluster.api.get(CONTRACTS, NODE).is_null());
}

#[test]
fn a_card_whose_driver_has_not_come_is_a_gpu() {
    let cluster = Cluster::new();
    boot_without_gpus(&cluster);
    add_card_without_driver(&cluster);
    takes_back_a_false_label(&cluster);
}

#[test]
fn a_node_that_has_lost_its_gpus_remembers_them_by_its_state_or_else_by_its_history() {
    let (cluster, agent) = Cluster::open("");
    until(
        "a history",
        || cluster.api.list("rocmhistories"),
        |all| !all.is_empty(),
    );
    drop(agent);
    boot_without_gpus(&cluster);
    drop(takes_back_a_false_label(&cluster));

    fs::remove_dir_all(cluster.rig.machine.path(STATE)).unwrap();
    cluster.api.delete(CONTRACTS, NODE);
    takes_back_a_false_label(&cluster);
}
