//! Cordons, the history and warnings.

use std::fs;

use rocm_kubelet::stand_in::Behaviour;
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::support::{BOTH, CONTRACTS, Cluster, FIRST, GPU, NODE, SECOND, STATE, serves};

const HISTORIES: &str = "rocmhistories";

fn order(cluster: &Cluster, value: &str) {
    let patch =
        json!({"metadata": {"annotations": {"rocmcontract.io/cordon.0000-25-00.0": value}}});
    cluster.api.merge(CONTRACTS, NODE, &patch);
}

fn history(cluster: &Cluster, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    until(what, || cluster.api.get(HISTORIES, NODE), holds)
}

#[test]
fn a_cordon_outlives_the_loss_of_both_the_state_and_the_contract() {
    let (cluster, agent) = Cluster::open("");
    order(&cluster, "1 cordon NaNs by=alice");
    cluster.rig.offers(&[FIRST]);
    history(&cluster, "a cordon that no Node owns", |history| {
        history["spec"]["cordons"][0]["by"] == "alice"
            && history["metadata"]["ownerReferences"][0].is_null()
    });
    agent.stop().unwrap();

    fs::remove_file(cluster.rig.machine.path(&format!("{STATE}/state.json"))).unwrap();
    cluster.api.delete(CONTRACTS, NODE);
    let _agent = cluster.agent("");
    let spec = cluster.spec("the other GPU", |spec| spec["offered"].is_array());
    assert_eq!(
        (&spec["offered"], &spec["cordons"][0]["reason"]),
        (&json!([FIRST]), &json!("NaNs"))
    );
    order(&cluster, "2 uncordon by=bob");
    cluster.rig.offers(&BOTH);
    history(&cluster, "an owner again", |history| {
        history["metadata"]["ownerReferences"][0]["kind"] == "Node"
    });
}

#[test]
fn a_failure_is_published_with_its_record_its_last_pass_and_the_pod_between_them() {
    let (cluster, _agent) = Cluster::open("");
    let rig = &cluster.rig;
    rig.kubelet.pods().set(&[(GPU, SECOND)]);
    rig.kubelet.allocate(GPU, &[SECOND]).unwrap();
    rig.kubelet.pre_start(GPU, &[SECOND]).unwrap();
    history(&cluster, "the pod", |history| {
        history["spec"]["cards"][1]["pods"].is_array()
    });
    rig.kubelet.pods().set(&[]);
    rig.machine.begin(SECOND, Behaviour::Wrong).unwrap();
    cluster.retest(&format!("1 gpus={SECOND}"));
    let spec = cluster.spec("the doubt", |spec| spec["inDoubt"].is_array());
    assert_eq!(spec["inDoubt"][0]["pods"], json!(["team/on-0000-25-00.0"]));
    history(&cluster, "both records", |history| {
        let spec = &history["spec"];
        ["lastFailure", "passBeforeFailure"].iter().all(|test| {
            let digest = spec["cards"][1][test]["recordDigest"].as_str();
            digest.is_some_and(|digest| spec["records"][digest].is_string())
        })
    });
}

#[test]
fn a_narrow_link_and_a_reset_are_warnings_and_metrics_that_name_the_node() {
    let cluster = Cluster::new();
    let rig = &cluster.rig;
    fs::write(rig.card(SECOND).join("current_link_width"), "1\n").unwrap();
    let reset = format!("6,1,5000000,-;amdgpu {FIRST}: amdgpu: GPU reset(2) succeeded!\n");
    rig.machine.write("dev/kmsg", &reset).unwrap();
    let agent = cluster.agent("");
    let spec = cluster.spec("two warnings", |spec| spec["warnings"][1].is_object());
    let messages = [0, 1].map(|at| &spec["warnings"][at]["message"]);
    assert_eq!(messages, ["resets: 2", "PCIe link at x1 of x16"]);
    for line in [
        r#"rocm_agent_pcie_lanes{gpu="0000:25:00.0",link="current",node="test"} 1"#,
        r#"rocm_agent_gpu_resets_total{gpu="0000:05:00.0",node="test"} 2"#,
    ] {
        serves(&agent, "/metrics", line);
    }
}

#[test]
fn a_link_that_leaves_the_topology_is_a_warning() {
    let cluster = Cluster::on("mi210");
    let _agent = cluster.agent("");
    cluster.spec("the links", |spec| spec["xgmiPeers"] == 1);

    let topology = cluster.rig.machine.path("sys/class/kfd/kfd/topology");
    fs::remove_dir_all(topology.join("nodes/1/io_links")).unwrap();
    fs::write(topology.join("generation_id"), "100\n").unwrap();
    let spec = cluster.spec("a warning", |spec| spec["warnings"].is_array());
    let warning = &spec["warnings"][0];
    assert_eq!(
        [&warning["reason"], &warning["address"]],
        ["XgmiDegraded", FIRST]
    );
}
