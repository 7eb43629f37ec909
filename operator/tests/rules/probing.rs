use jiff::SignedDuration;
use rocm_contract::{
    node::{ClosedGpus, NodeReport},
    verdict::Verdict,
};
use rocm_crds::{RocmToolchain, ToolchainSpec};
use rocm_operator::rules::{
    probe_pod::outcome,
    probe_queue::ProbeQueue,
    toolchains::{Candidate, representatives, status},
};
use serde_json::{Value, json};

use crate::fixtures::{combination, day, node};

#[test]
fn a_probe_pod_ends_by_exit_a_failed_pull_or_a_deadline() {
    let failure = |node: Value, state: Value, minutes| {
        let container = json!({"name": "probe", "image": "", "imageID": "docker.io/a@sha256:1", "ready": false, "restartCount": 0, "state": state});
        let pod = json!({
            "metadata": {"creationTimestamp": day(0), "labels": {"rocmcontract.io/probe-id": "1"}},
            "spec": {"containers": [], "nodeName": node},
            "status": {"containerStatuses": [container]},
        });
        let ended = outcome(
            &serde_json::from_value(pod).unwrap(),
            SignedDuration::from_hours(1),
            day(0) + SignedDuration::from_mins(minutes),
        )?;
        assert_eq!(ended.image_digest.as_deref(), Some("sha256:1"));
        Some(ended.failure.unwrap_or_default())
    };
    let pulling = || json!({"waiting": {"reason": "ContainerCreating"}});
    assert_eq!(failure(json!("n"), pulling(), 59), None);
    assert_eq!(
        failure(json!("n"), pulling(), 61).unwrap(),
        "the probe pod did not end within 1h"
    );
    assert_eq!(
        failure(Value::Null, json!({}), 3).unwrap(),
        "the probe pod could not be scheduled"
    );
    assert_eq!(
        failure(
            json!("n"),
            json!({"waiting": {"reason": "ErrImagePull", "message": "401"}}),
            0
        )
        .unwrap(),
        "ErrImagePull: 401"
    );
    assert_eq!(
        failure(json!("n"), json!({"terminated": {"exitCode": 0}}), 99).unwrap(),
        ""
    );
}

#[test]
fn one_node_of_each_platform_probes_and_keeps_the_job() {
    let (a, b) = (
        node(&combination("gfx942", ""), 8),
        node(&combination("gfx90a", ""), 8),
    );
    let candidate = |name, report, is_assigned, gpu_pods| Candidate {
        name,
        report,
        is_assigned,
        gpu_pods,
    };
    let nodes = [
        candidate("busy", &a, false, 8),
        candidate("idle", &a, false, 0),
        candidate("new", &b, false, 0),
        candidate("old", &b, true, 8),
    ];
    assert_eq!(representatives(nodes), ["old", "idle"]);
}

#[test]
fn a_toolchain_remembers_what_its_image_held_until_the_image_is_another() {
    let mut toolchain = RocmToolchain::new(
        "host",
        ToolchainSpec {
            image: "base:1".to_owned(),
            ..ToolchainSpec::default()
        },
    );
    let revision = toolchain.spec.revision();
    let probed = |hip, today| {
        let mut report = node(&combination("gfx942", hip), 1);
        (report.evidence[0].revision, report.evidence[0].tested_at) =
            (revision.clone(), day(today));
        report
    };
    let observe = |toolchain: &mut RocmToolchain, nodes: &[NodeReport]| -> Vec<String> {
        toolchain.status = Some(status(
            "host",
            toolchain,
            nodes.iter().map(|report| ("node", report)),
        ));
        toolchain
            .observed()
            .iter()
            .map(|seen| seen.toolchain.hip_version.clone())
            .collect()
    };
    assert_eq!(observe(&mut toolchain, &[probed("6.3", 0)]), ["6.3"]);
    assert_eq!(
        observe(&mut toolchain, &[probed("6.3", 0), probed("6.4", 1)]),
        ["6.4", "6.3"]
    );
    assert_eq!(
        observe(&mut toolchain, &[probed("6.3", 2), probed("6.4", 1)]),
        ["6.4", "6.3"],
        "a node with an old copy"
    );
    assert_eq!(
        observe(&mut toolchain, &[probed("6.3", 2)]),
        ["6.4", "6.3"],
        "the node with the new one has left"
    );
    assert_eq!(
        observe(&mut toolchain, &[]),
        ["6.4", "6.3"],
        "scaled to zero"
    );
    assert_eq!(
        observe(&mut toolchain, &[probed("6.3", 3)]),
        ["6.3", "6.4"],
        "the tag has moved back"
    );
    toolchain.spec.image = "base:2".to_owned();
    assert_eq!(
        toolchain.declared(&rocm_crds::Images::default()).observed,
        []
    );
    assert_eq!(observe(&mut toolchain, &[probed("6.3", 3)]), [""; 0]);
}

#[test]
fn nodes_that_wait_for_their_test_go_first_and_the_others_in_the_order_they_came() {
    let closed_as = |reason| NodeReport {
        closed: vec![ClosedGpus {
            ids: Vec::new(),
            reason,
            message: String::new(),
        }],
        ..NodeReport::default()
    };
    let (open, failed, new) = (
        NodeReport::default(),
        closed_as(Verdict::Failed),
        closed_as(Verdict::Untested),
    );
    let mut queue = ProbeQueue::default();
    queue.in_turn([("m", &open)]);
    assert_eq!(
        queue.in_turn([("a", &open), ("m", &open), ("y", &failed), ("z", &new)]),
        ["z", "y", "m", "a"]
    );
    queue.in_turn([("a", &open)]);
    assert_eq!(queue.in_turn([("a", &open), ("m", &open)]), ["a", "m"]);
}
