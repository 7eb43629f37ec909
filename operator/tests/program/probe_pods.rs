//! Probe pods, from an agent's request to their removal.

use rocm_contract::{
    node::{ClosedGpus, NodeReport, ProbeRequest},
    verdict::Verdict,
};
use rocm_crds::ToolchainSpec;
use serde_json::{Value, json};

use crate::{
    fixtures::{combination, gpu_id, node},
    rig::{Cluster, gpu_pod},
};

/// Declares a toolchain, and gives the report of a node that asks for a probe of it.
fn asking(cluster: &Cluster, id: &str) -> NodeReport {
    let spec = ToolchainSpec {
        image: "base:1".to_owned(),
        ..ToolchainSpec::default()
    };
    cluster.api.put(
        "rocmtoolchains",
        json!({"metadata": {"name": "base"}, "spec": spec}),
    );
    NodeReport {
        probe_request: Some(ProbeRequest {
            id: id.to_owned(),
            toolchain: "base".to_owned(),
            revision: spec.revision(),
            soak_seconds: None,
        }),
        device_group_id: Some(44),
        render_group_ids: vec![109],
        ..node(&combination("gfx942", "6.3"), 2)
    }
}

#[test]
fn a_closed_node_is_probed_before_an_open_one_and_its_pod_goes_when_it_has_ended() {
    let cluster = Cluster::new();
    let mut closed = asking(&cluster, "new");
    closed.closed.push(ClosedGpus {
        ids: vec![gpu_id(0)],
        reason: Verdict::Untested,
        message: String::new(),
    });
    cluster.add_node("a", &asking(&cluster, "weekly"));
    cluster.add_node("z", &closed);
    let _operator = cluster.start_operator(&["--probe-concurrency=1"]);
    cluster.until("pods", "rocm-probe-new", Value::is_object);
    assert_eq!(cluster.api.list("pods").len(), 1);

    let state = json!({"terminated": {"exitCode": 0}});
    let container = json!({"name": "probe", "image": "", "imageID": "base@sha256:1", "ready": false, "restartCount": 0, "state": state});
    cluster.api.merge(
        "pods",
        "rocm-probe-new",
        &json!({"status": {"containerStatuses": [container]}}),
    );
    cluster.until("rocmcontracts", "z", |contract| {
        contract["status"]["probe"]["imageDigest"] == "sha256:1"
    });
    cluster.until("pods", "rocm-probe-new", Value::is_null);
    cluster.until("pods", "rocm-probe-weekly", Value::is_object);
}

#[test]
fn a_probe_pod_holds_up_no_drain_and_none_runs_on_a_cordoned_node() {
    let cluster = Cluster::new();
    cluster.add_node("a", &asking(&cluster, "first"));
    cluster.api.merge(
        "nodes",
        "a",
        &json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}),
    );
    let _operator = cluster.start_operator(&[]);
    let pod = cluster.until("pods", "rocm-probe-first", Value::is_object);
    assert_eq!(
        pod["spec"]["tolerations"],
        json!([{"key": "gpu", "operator": "Exists"}])
    );
    assert!(
        pod["spec"]["volumes"].is_null()
            && pod["metadata"]["ownerReferences"][0]["controller"] == true
    );

    cluster
        .api
        .merge("nodes", "a", &json!({"spec": {"unschedulable": true}}));
    cluster.until("pods", "rocm-probe-first", Value::is_null);
    cluster.api.merge(
        "rocmcontracts",
        "a",
        &json!({"spec": asking(&cluster, "second")}),
    );
    let contract = cluster.until("rocmcontracts", "a", |contract| {
        contract["status"]["probe"]["id"] == "second"
    });
    let status = &contract["status"];
    assert_eq!(status["probe"]["failure"], "the node is cordoned");
    assert!(status["cordoned"] == true && status["toolchains"][0]["standby"] == true);

    cluster
        .api
        .merge("nodes", "a", &json!({"spec": {"unschedulable": null}}));
    cluster.until("rocmcontracts", "a", |contract| {
        contract["status"]["toolchains"][0]["standby"].is_null()
    });
    let mut writes = cluster.writes_to("pods").into_iter();
    assert!(writes.all(|write| write.body["metadata"]["name"] != "rocm-probe-second"));
}

#[test]
fn a_pod_that_the_api_server_refuses_is_the_probes_result() {
    let cluster = Cluster::new();
    cluster.add_node("a", &asking(&cluster, "1"));
    cluster.api.refuse("create", "pods", 403);
    let _operator = cluster.start_operator(&[]);
    cluster.until("rocmcontracts", "a", |contract| {
        contract["status"]["probe"]["failure"]
            .as_str()
            .is_some_and(|why| why.contains("Forbidden"))
    });
}

#[test]
fn a_probe_pod_has_the_devices_groups_and_requests_what_the_idle_gpus_take() {
    let cluster = Cluster::new();
    for (name, cpu) in [("idle", "64"), ("busy", "64"), ("small", "1900m")] {
        cluster.add_node(name, &asking(&cluster, name));
        cluster.api.merge(
            "nodes",
            name,
            &json!({"status": {"allocatable": {"cpu": cpu}}}),
        );
    }
    let mut job = gpu_pod("job");
    job["spec"]["nodeName"] = json!("busy");
    cluster.api.put("pods", job);
    let _operator = cluster.start_operator(&[]);
    for (name, cpu, memory) in [
        ("idle", "2000m", "2304Mi"),
        ("busy", "1000m", "1536Mi"),
        ("small", "475m", "2304Mi"),
    ] {
        let spec =
            cluster.until("pods", &format!("rocm-probe-{name}"), Value::is_object)["spec"].take();
        assert_eq!(
            spec["containers"][0]["resources"]["requests"],
            json!({"cpu": cpu, "memory": memory})
        );
        assert_eq!(
            spec["securityContext"]["supplementalGroups"],
            json!([44, 109])
        );
    }
}

#[test]
fn no_probe_pod_runs_while_amds_operator_works_on_the_node() {
    let cluster = Cluster::new();
    let _operator = cluster.start_operator(&[]);
    for key in ["amd-gpu-driver-upgrade", "amd-dcm"] {
        cluster.add_node(key, &asking(&cluster, key));
        let pod = format!("rocm-probe-{key}");
        cluster.until("pods", &pod, Value::is_object);
        let taints = json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}});
        cluster.api.merge("nodes", key, &taints);
        cluster.until("pods", &pod, Value::is_null);
        cluster.until("rocmcontracts", key, |contract| {
            contract["status"]["cordoned"] == true
        });
    }
}
