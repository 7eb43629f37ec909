//! The agent and the API server.

use std::fs;

use rocm_contract::probe::{Finding, GpuReport, PROTOCOL_VERSION, REPORT_FILE, Report};
use rocm_crds::{PROBE_BINARY, PROBE_MOUNT, PROBE_RESOURCE};
use rocm_kubelet::stand_in::{Behaviour, results, toolchain};
use serde_json::{Value, json};

use crate::support::{BOTH, CONTRACTS, Cluster, FIRST, GPU, NODE, REVIEWS, SECOND, STATE, serves};

fn has_problem(reason: &str) -> impl Fn(&Value) -> bool {
    move |spec| spec["problems"].to_string().contains(reason)
}

fn offers_both(spec: &Value) -> bool {
    spec["offered"] == json!(BOTH)
}

#[test]
fn the_contract_is_made_for_its_node_and_follows_the_reviews() {
    let (cluster, agent) = Cluster::open("");
    cluster.spec("both GPUs", offers_both);
    serves(&agent, "/readyz", "200 OK");
    let owner = cluster.api.get(CONTRACTS, NODE)["metadata"]["ownerReferences"][0].take();
    assert_eq!(
        owner["uid"],
        cluster.api.get("nodes", NODE)["metadata"]["uid"]
    );

    cluster.review("revocation", "Revoked", None);
    cluster.spec("the revocation", |spec| {
        spec["closed"][0]["reason"] == "Revoked"
    });
    cluster.api.delete(REVIEWS, "revocation");
    cluster.spec("both GPUs again", offers_both);
}

#[test]
fn a_contract_that_is_edited_or_deleted_is_put_right_with_one_write_each() {
    let (cluster, _agent) = Cluster::open("");
    let spec = cluster.spec("both GPUs", offers_both);
    let writes = || {
        let requests = cluster.api.requests().into_iter();
        requests
            .filter(|request| {
                ["create", "patch"].contains(&request.verb) && request.plural == CONTRACTS
            })
            .count()
    };
    let before = writes();
    cluster
        .api
        .merge(CONTRACTS, NODE, &json!({"spec": {"offered": ["forged"]}}));
    assert_eq!(cluster.spec("the edit to be undone", offers_both), spec);
    cluster.api.delete(CONTRACTS, NODE);
    assert_eq!(cluster.spec("a new contract", offers_both), spec);
    assert_eq!(writes() - before, 2);
}

#[test]
fn an_agent_that_cannot_write_is_not_ready_and_still_closes_its_gpus() {
    let (cluster, agent) = Cluster::open("");
    cluster.spec("both GPUs", offers_both);
    cluster.api.refuse("patch", CONTRACTS, 403);
    cluster.review("revocation", "Revoked", None);
    cluster.rig.offers(&[]);
    serves(&agent, "/metrics", "rocm_agent_contract_published 0");
    serves(&agent, "/readyz", "waiting for a write to succeed");
    cluster.api.allow_all();
    cluster.spec("the revocation", |spec| spec["offered"].is_null());
}

#[test]
fn an_agent_that_may_not_watch_reviews_says_so_and_is_not_ready() {
    let (cluster, agent) = Cluster::open("");
    cluster.api.refuse("*", REVIEWS, 403);
    cluster.spec("the problem", has_problem("ReviewsStale"));
    serves(&agent, "/readyz", "waiting for the list of reviews");
    cluster.review("revocation", "Revoked", None);
    cluster.api.allow_all();
    cluster.spec("the revocation", |spec| {
        spec["offered"].is_null() && spec["problems"].is_null()
    });
}

#[test]
fn wrong_answers_outlive_a_corrupt_state_until_a_retest_passes() {
    let (cluster, agent) = Cluster::open("");
    let rig = &cluster.rig;
    rig.machine.begin(SECOND, Behaviour::Wrong).unwrap();
    cluster.retest(&format!("1 gpus={SECOND}"));
    cluster.spec("the fault", |spec| {
        spec["faults"][0]["ids"] == json!([SECOND])
    });
    assert_eq!(rig.machine.probe_events("start", FIRST), 1);
    agent.stop().unwrap();

    rig.machine.end(SECOND, Behaviour::Wrong).unwrap();
    rig.machine
        .write(&format!("{STATE}/state.json"), "{")
        .unwrap();
    let _agent = cluster.agent("");
    let spec = cluster.spec("automatic passes", |spec| {
        spec["evidence"][0]["ids"] == json!(BOTH)
    });
    assert_eq!(spec["closed"][0]["ids"], json!([SECOND]));
    cluster.retest("2");
    rig.offers(&BOTH);
}

#[test]
fn a_probe_pod_is_asked_for_given_the_idle_gpus_and_believed() {
    let (cluster, _agent) = Cluster::open("");
    let rig = &cluster.rig;
    rig.kubelet.pods().set(&[(GPU, FIRST)]);
    rig.kubelet.allocate(GPU, &[FIRST]).unwrap();
    rig.kubelet.first_list(PROBE_RESOURCE).unwrap();
    assert!(rig.kubelet.allocate(PROBE_RESOURCE, &["probe"]).is_err());

    let set_status = |status: Value| {
        cluster
            .api
            .merge(CONTRACTS, NODE, &json!({"status": status}));
    };
    set_status(json!({"toolchains": [{"name": "image", "revision": "1"}]}));
    let request =
        cluster.spec("a request", |spec| spec["probeRequest"].is_object())["probeRequest"].take();
    let id = request["id"].as_str().unwrap();
    let grant = rig.kubelet.allocate(PROBE_RESOURCE, &["probe"]).unwrap();
    let mounts = grant
        .mounts
        .iter()
        .map(|mount| (mount.container_path.as_str(), mount.read_only));
    assert_eq!(
        mounts.collect::<Vec<_>>(),
        [
            (format!("{PROBE_MOUNT}/{id}").as_str(), false),
            (PROBE_BINARY, true)
        ]
    );
    assert_eq!(
        grant.devices.last().unwrap().host_path,
        "/dev/dri/renderD136"
    );
    assert_eq!(grant.devices.len(), 3);

    // The pod claims a pass of the GPU that it was not given, too.
    let passed = |id: &str| GpuReport {
        id: id.into(),
        finding: Finding::Tested(Box::new(results(0))),
    };
    let report = Report {
        version: PROTOCOL_VERSION,
        toolchain: Some(toolchain()),
        gpus: BOTH.map(passed).into(),
        links: Vec::new(),
    };
    let folder = grant.mounts[0].host_path.trim_start_matches('/');
    rig.machine
        .write(
            &format!("{folder}/{REPORT_FILE}"),
            &serde_json::to_string(&report).unwrap(),
        )
        .unwrap();
    set_status(json!({"probe": {"id": id, "imageDigest": "sha256:11"}}));
    let spec = cluster.spec("the image's evidence", |spec| {
        spec["evidence"][1]["imageDigest"] == "sha256:11"
    });
    assert_eq!(
        (&spec["evidence"][1]["ids"], &spec["probeRequest"]),
        (&json!([SECOND]), &Value::Null)
    );
    let is_gone = || fs::metadata(rig.machine.path(folder)).err();
    rocm_kubelet::eventually("the folder to go", is_gone).unwrap();
}

#[test]
fn the_kubelet_is_steered_round_a_bad_link_and_refused_both_its_ends() {
    let cluster = Cluster::on("mi210");
    let rig = &cluster.rig;
    rig.machine.begin(FIRST, Behaviour::Lossy).unwrap();
    let _agent = cluster.agent("");
    cluster.review("approval", "Approved", None);
    let all = [FIRST, SECOND, "0000:45:00.0", "0000:65:00.0"];
    rig.offers(&all);
    // The two are in one hive, and would otherwise be the first choice.
    let chosen = rig.kubelet.prefer(GPU, &all[..3], &[], 2).unwrap();
    assert!(chosen.iter().any(|id| id == all[2]), "{chosen:?}");
    let refusal = rig.kubelet.allocate(GPU, &BOTH).unwrap_err();
    assert!(refusal.message().contains("link"), "{refusal}");
    cluster.spec("the bad link", |spec| {
        spec["links"]["failed"][0]["peers"][0] == SECOND
    });
}
