//! The webhooks, over TLS.

use rocm_contract::{
    labels::PLATFORM,
    review::Decision::{Approved, Revoked},
};
use rocm_crds::ToolchainSpec;
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::{
    fixtures::{combination, node},
    rig::{Cluster, MUTATING, NAME, Operator, gpu_pod, patched},
};

/// These pods' image is in no registry, so they go by their label.
const BY_LABEL: &str = "--unknown-images=warn";

/// One node, `a`, whose own install is approved.
fn approved_cluster() -> (Cluster, Operator) {
    let (cluster, own) = (Cluster::new(), combination("gfx942", "6.3"));
    cluster.add_node("a", &node(&own, 1));
    cluster.review(&own, Approved);
    let operator = cluster.start_operator(&[BY_LABEL]);
    operator.until_ready(true);
    (cluster, operator)
}

#[track_caller]
fn until_refused(operator: &Operator, path: &str, object: &Value, words: &str) {
    until(
        words,
        || operator.admit(path, object),
        |response| {
            let status = &response["status"];
            response["allowed"] == false
                && status["code"] == 403
                && status["message"].to_string().contains(words)
        },
    );
}

fn binding(pod: &str, node: &str) -> Value {
    json!({"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}})
}

#[test]
fn only_a_pod_that_was_steered_is_stored() {
    let (_cluster, operator) = approved_cluster();
    let steered = patched(gpu_pod("job"), &operator.admit("/pods", &gpu_pod("job")));
    assert_eq!(operator.admit("/pods/final", &steered)["allowed"], true);
    until_refused(&operator, "/pods/final", &gpu_pod("job"), "another webhook");
    operator.until_metric(r#"rocm_operator_admissions_total{decision="steered"} 1"#);
    operator
        .until_metric(r#"rocm_operator_admission_duration_seconds_count{path="/pods/final"} 2"#);
}

#[test]
fn a_pending_pod_gets_no_node_after_a_change_of_its_rocm_or_a_revocation() {
    let (cluster, operator) = approved_cluster();
    cluster.api.put("pods", gpu_pod("job"));
    cluster.api.put(
        "pods",
        json!({"metadata": {"name": "web", "namespace": "team"}}),
    );
    assert_eq!(
        operator.admit("/bindings", &binding("job", "a"))["allowed"],
        true
    );

    cluster.add_node("changed", &node(&combination("gfx942", "7.0"), 1));
    until_refused(
        &operator,
        "/bindings",
        &binding("job", "changed"),
        "needs a review",
    );
    cluster.review(&combination("gfx942", "6.3"), Revoked);
    until_refused(&operator, "/bindings", &binding("job", "a"), "is revoked");

    assert_eq!(
        operator.admit("/bindings", &binding("web", "a"))["allowed"],
        true
    );
    cluster.api.ignore("get", "pods");
    until_refused(
        &operator,
        "/bindings",
        &binding("job", "a"),
        "no answer from the API server",
    );
    assert_eq!(
        operator.admit("/bindings", &binding("web", "no-gpus"))["allowed"],
        true
    );
}

#[test]
fn an_operator_that_cannot_watch_reviews_is_not_ready_and_admits_no_gpu_pod() {
    let (cluster, operator) = approved_cluster();
    cluster.api.refuse("watch", "rocmreviews", 403);
    operator.until_metric(r#"rocm_operator_watch_up{watch="reviews"} 0"#);
    operator.until_ready(false);
    until_refused(
        &operator,
        "/pods",
        &gpu_pod("job"),
        "cannot read the reviews",
    );
    cluster.api.allow_all();
    operator.until_ready(true);
    assert_eq!(operator.admit("/pods", &gpu_pod("job"))["allowed"], true);
}

#[test]
fn a_recreated_node_gets_its_labels_back_only_while_a_pod_is_bound_to_it() {
    let (cluster, operator) = approved_cluster();
    let mut job = gpu_pod("job");
    job["spec"]["nodeName"] = json!("a");
    cluster.api.put("pods", job);
    cluster.review(&combination("gfx942", "6.3"), Revoked);
    operator.until_metric(r#"rocm_contract_pods_on_revoked{node="a"} 1"#);
    let labelled = cluster.until("nodes", "a", |node| {
        node["metadata"]["labels"][PLATFORM].is_string()
    });
    cluster.api.delete("nodes", "a");
    // Nodes are watched in order, so the deletion has been seen once the next Node is labelled.
    cluster.add_node("b", &node(&combination("gfx942", "6.3"), 1));
    cluster.until("nodes", "b", |node| node["metadata"]["labels"].is_object());

    let bare = json!({"metadata": {"name": "a"}});
    let restored = patched(bare.clone(), &operator.admit("/nodes", &bare));
    assert_eq!(
        restored["metadata"]["labels"][PLATFORM],
        labelled["metadata"]["labels"][PLATFORM]
    );
    cluster.api.delete("pods", "job");
    until(
        "no patch",
        || operator.admit("/nodes", &bare),
        |response| response["patch"].is_null(),
    );
}

#[test]
fn an_emptied_secret_gets_its_authority_back_also_while_another_replica_starts() {
    let (cluster, first) = approved_cluster();
    let secret = cluster.api.get("secrets", NAME)["data"].take();
    let configuration = cluster.api.get(MUTATING, NAME);
    cluster.api.merge("secrets", NAME, &json!({"data": null}));
    let second = cluster.start_operator(&[BY_LABEL]);
    second.until_ready(true);
    assert_eq!(cluster.api.get("secrets", NAME)["data"], secret);
    assert_eq!(cluster.api.get(MUTATING, NAME), configuration);
    for operator in [first, second] {
        assert_eq!(operator.admit("/pods", &gpu_pod("job"))["allowed"], true);
    }
}

#[test]
fn a_gpu_pod_gets_no_node_on_which_another_driver_would_serve_it() {
    let (cluster, operator) = approved_cluster();
    cluster.api.put("pods", gpu_pod("job"));
    let plain = json!({"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    cluster.api.put("pods", plain);
    assert_eq!(
        operator.admit("/bindings", &binding("job", "a"))["allowed"],
        true
    );
    let problems = json!({"spec": {"problems": [{"reason": "OtherDriver", "message": ""}]}});
    cluster.api.merge("rocmcontracts", "a", &problems);
    until_refused(
        &operator,
        "/bindings",
        &binding("job", "a"),
        "another driver",
    );
    assert_eq!(
        operator.admit("/bindings", &binding("plain", "a"))["allowed"],
        true
    );
}

#[test]
fn a_short_name_without_a_digest_gets_no_node_with_cri_o() {
    let (cluster, own) = (Cluster::new(), combination("gfx942", "6.3"));
    let spec = ToolchainSpec {
        image: "localhost/base".to_owned(),
        workload_images: vec!["team/*".to_owned()],
        ..ToolchainSpec::default()
    };
    let mut report = node(&own, 1);
    report.evidence[0].revision = spec.revision();
    report.toolchains[0].name = "base".to_owned();
    report.evidence[0].toolchain_name = "base".to_owned();
    cluster.add_node("a", &report);
    cluster.review(&own, Approved);
    cluster.api.put(
        "rocmtoolchains",
        json!({"metadata": {"name": "base"}, "spec": spec}),
    );
    let operator = cluster.start_operator(&["--no-inspect-images"]);
    operator.until_ready(true);
    let is_bound = |image: &str| {
        let mut pod = gpu_pod("job");
        pod["metadata"]["labels"] = json!({});
        pod["spec"]["containers"][0]["image"] = json!(image);
        cluster.api.put("pods", pod);
        operator.admit("/bindings", &binding("job", "a"))["allowed"] == true
    };
    until("a node without CRI-O", || is_bound("team/job:1"), |is| *is);

    let status = json!({"status": {"nodeInfo": {"containerRuntimeVersion": "cri-o://1.33.0"}}});
    cluster.api.merge("nodes", "a", &status);
    until_refused(
        &operator,
        "/bindings",
        &binding("job", "a"),
        "names no registry",
    );
    assert!(is_bound("docker.io/team/job:1"));
    assert!(is_bound(&format!("team/job@sha256:{}", "0".repeat(64))));
}
