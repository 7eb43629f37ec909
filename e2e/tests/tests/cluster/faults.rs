//! Faults. In each, no running pod dies, no closed GPU is handed out, no label flaps and nothing is forgotten.

use rocm_cluster_tests::{
    Node, WholeCluster, apply, attempt, get, query, run, until, until_prints,
};
use serde_json::{Value, json};

use crate::BUSYBOX;

const STATE: &str = "/var/lib/rocm-contract";

/// Records every set of labels that the node has from now on, and returns a check that there was only one.
/// `reviewed` follows the reviews, and the simulator's crossover follows the load on the machine.
fn watch_labels(node: &Node) -> impl Fn() {
    let name = node.name;
    let log = format!("/run/labels-{name}");
    let watch = format!("kubectl get node {name} --watch -o jsonpath=\"{{.metadata.labels}}\"");
    run(&format!(
        "setsid -f timeout 600 sh -c 'while [ -e {log} ]; do {watch}; sleep 1; done' >{log} 2>/dev/null </dev/null"
    ));
    until_prints(&format!("cat {log}"), "rocmcontract.io/platform");
    move || {
        let steady = r#"del(.["rocmcontract.io/reviewed", "rocmcontract.io/crossover"])"#;
        let seen = run(&format!(
            "jq -cS '{steady}' {log} | sort -u; rm {log}; pkill -f '^kubectl get node {name} --watch' || true"
        ));
        assert_eq!(seen.lines().count(), 1, "{seen}");
    }
}

/// Gives the node's approval an end, and cuts the node off after it has heard of that and before it has come.
fn cut_off_before_expiry(node: &Node) {
    let name = node.name;
    for seconds in [10, 30, 90] {
        let end = run(&format!(
            "ip link set {name} up
             kubectl rocm approve node/{name} --reason test --yes --expires {seconds}s -o json 2>/dev/null | jq -r .spec.expiresAt"
        ));
        let has_heard = || node.attempt(&format!("grep -qF {end} {STATE}/state.json"));
        until("the agent to keep the expiry", has_heard, Result::is_ok).ok();
        if attempt(&format!(
            "ip link set {name} down; (($(date +%s) < $(date +%s -d {end})))"
        ))
        .is_ok()
        {
            return;
        }
    }
    panic!("every approval ended before the node was cut off");
}

fn replace_agent_pod(node: &Node) {
    run(&format!(
        "kubectl -n rocm-contract delete pod -l app.kubernetes.io/component=agent --field-selector spec.nodeName={}",
        node.name
    ));
}

#[test]
#[ignore = "needs the local cluster"]
fn killing_everything_in_mid_probe_loses_nothing() {
    let cluster = WholeCluster::take();
    let (node, other) = (&cluster.mi300x, &cluster.radeon);
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    other.shell("e2e/rig/hardware radeon --driver-version 6.12.12");
    let drift =
        other.until("drift", |contract| contract["status"]["drift"].is_array())["status"]["drift"]
            .take();
    let (reviews, labels_held) = (get("rocmreviews")["items"].take(), watch_labels(node));

    node.set_fault(136, "hang");
    node.retest_gpu("0000:25:00.0");
    node.until_probing();
    // The API server dies under a stream of writes, and stays away while the agent and the operators restart.
    run("(while kubectl annotate --overwrite rocmcontract mi300x test=$RANDOM; do :; done) >/dev/null 2>&1 &
         sleep 1; touch /run/apiserver.stopped; kill -KILL $(cat /run/apiserver.pid); wait; pkill -KILL -x rocm-operator");
    node.kill_agent();
    node.until_agent_says(
        r#"rocm_agent_gpu_offered{gpu="0000:05:00.0",node="mi300x",verdict="Approved"} 1"#,
    );
    node.until_agent_says(r#"rocm_agent_ready{node="mi300x"} 0"#);
    other.until_agent_says(
        r#"rocm_agent_gpu_offered{gpu="0000:03:00.0",node="radeon",verdict="Unreviewed"} 0"#,
    );
    // A case that hangs until its deadline would be a lasting fault.
    node.clear_faults();
    node.kill_agent();

    run("rm /run/apiserver.stopped");
    until_prints("kubectl get --raw /readyz", "ok");
    node.kill_kubelet();
    WholeCluster::until_settled();
    node.until_allocatable(2);
    job_lives();
    assert_eq!(get("rocmreviews")["items"], reviews);
    assert_eq!(other.contract()["status"]["drift"], drift);
    labels_held();
    // A new leader writes again.
    other.approve("");
    other.until("the drift to clear", |contract| {
        contract["status"]["drift"].is_null()
    });
}

#[test]
#[ignore = "needs the local cluster"]
fn a_node_that_is_cut_off_closes_when_its_review_expires_and_a_recreated_node_keeps_its_job_and_drift()
 {
    let cluster = WholeCluster::take();
    let node = &cluster.mi300x;
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    let labels_held = watch_labels(node);
    cut_off_before_expiry(node);
    node.until_agent_says(
        r#"rocm_agent_gpu_offered{gpu="0000:25:00.0",node="mi300x",verdict="Expired"} 0"#,
    );
    run("ip link set mi300x up");
    node.until_closed("Expired");
    job_lives();
    labels_held();

    let node = &cluster.radeon;
    node.open();
    // It requires the platform label, which is then held at a value that the contract no longer gives.
    let mut pod = node.pod("job", BUSYBOX, 1);
    pod["metadata"]["labels"] = json!({"rocmcontract.io/toolchain": "host"});
    let job_lives = node.start_as_job(&pod);
    node.shell("e2e/rig/hardware radeon --driver-version 6.12.12");
    node.until_closed("Untested");
    // It fires after an hour, which the rules' own tests show.
    let alert = r#"ALERTS{alertname="RocmGpuUntested", node="radeon"}"#;
    until(alert, || query(alert), |series| !series.is_empty());
    let before = node.until("drift", |contract| {
        contract["status"]["heldLabels"].is_array()
    });
    node.until_label("rocmcontract.io/driver-version", "6.12.12");
    let labels_held = watch_labels(node);
    node.recreate();
    let after = node.until("a new contract", |contract| {
        contract["metadata"]["uid"] != before["metadata"]["uid"] && contract["status"].is_object()
    });
    assert_eq!(
        after["metadata"]["ownerReferences"][0]["uid"],
        get("node radeon")["metadata"]["uid"]
    );
    assert_eq!(after["status"]["drift"], before["status"]["drift"]);
    job_lives();
    labels_held();
    WholeCluster::until_settled();
}

#[test]
#[ignore = "needs the local cluster"]
fn a_corrupt_state_file_forgets_no_failure_and_a_full_disk_hides_no_revocation() {
    let node = Node::take("mi300x");
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    let labels_held = watch_labels(&node);
    let (busy, set_faults) = (
        json!([node.exec("job", "echo $ROCM_CONTRACT_DEVICE_IDS")]),
        |fault| {
            node.set_fault(128, fault);
            node.set_fault(136, fault);
        },
    );
    set_faults("wrong case_int_divide");
    node.retest();
    let failed = node.until_closed("Failed");
    // No test ends now, so only the contract can tell the next agent of the failure.
    set_faults("hang");
    // The agent is stopped first, so that it cannot save over the damage.
    node.shell(&format!(
        "pkill -STOP -f '^rocm-device-plugin '; truncate -s 500 {STATE}/state.json"
    ));
    node.kill_agent();
    node.until("the loss of the state", |contract| {
        contract["spec"]["problems"][0]["reason"] == "StateUnreadable"
    });
    node.until_probing();
    let evidence = node.contract()["spec"]["evidence"].take();
    assert_eq!(
        (&evidence[0]["outcome"], &evidence[0]["ids"]),
        (&json!("Failed"), &failed["ids"])
    );
    assert!(evidence[1].is_null(), "{evidence}");
    node.clear_faults();
    node.kill_agent();
    node.until_agent_says(r#"rocm_agent_ready{node="mi300x"} 1"#);
    node.retest_gpu(failed["ids"][0].as_str().unwrap());
    let contract = node.until("the idle GPU to be tested again", |contract| {
        contract["status"]["summary"]["offered"] == 1
    });
    assert_eq!(contract["spec"]["closed"][0]["ids"], busy);
    labels_held();

    node.shell(&format!("cp {STATE}/state.json /run/; mount -t tmpfs -o size=64k tmpfs {STATE}; cp /run/state.json {STATE}/; cat /dev/zero >{STATE}/filler || true"));
    replace_agent_pod(&node);
    node.until_agent_says(r#"rocm_agent_ready{node="mi300x"} 1"#);
    run("kubectl rocm revoke node/mi300x --reason test --yes");
    // A write may already have failed before the revocation.
    let contract = node.until("the revocation and a failed write", |contract| {
        let spec = &contract["spec"];
        spec["closed"].to_string().contains("Revoked")
            && spec["problems"].to_string().contains("StateNotSaved")
    });
    let stale_file_is_gone = node.attempt(&format!("test ! -e {STATE}/state.json"));
    node.shell(&format!("umount --lazy {STATE}"));
    replace_agent_pod(&node);
    assert!(
        contract["spec"]["offered"].is_null() && stale_file_is_gone.is_ok(),
        "{contract}"
    );
    job_lives();
}

#[test]
#[ignore = "needs the local cluster"]
fn a_hung_or_crashing_case_fails_and_the_rest_run() {
    let node = Node::take("mi210");
    node.open();
    node.set_fault(128, "hang case_int_divide_constant");
    node.set_fault(129, "crash case_int_divide_constant");
    node.retest();
    let contract = node.until("both GPUs to fail", |contract| {
        let closed = contract["spec"]["closed"].as_array().into_iter().flatten();
        let failed = closed.filter(|closed| closed["reason"] == "Failed");
        let ids = failed.filter_map(|closed| closed["ids"].as_array());
        ids.flatten().count() == 2
    });
    node.until_allocatable(2);
    for found in contract["spec"]["evidence"].as_array().unwrap() {
        assert!(
            found["conformance"]["passed"].as_u64().unwrap() > 100,
            "{found}"
        );
    }
}

#[test]
#[ignore = "needs the local cluster"]
fn a_malformed_or_oversized_resource_stops_no_watch() {
    let node = Node::take("radeon");
    let contract = |name: &str, spec: Value| json!({"apiVersion": "rocmcontract.io/v1alpha1", "kind": "RocmContract", "metadata": {"name": name}, "spec": spec});
    // The API server takes this for a time, and no calendar has it.
    let mut spec = node.contract()["spec"].take();
    spec["evidence"][0]["testedAt"] = json!("9999-12-31T23:59:59-23:00");
    apply(&contract("malformed", spec), "--server-side").unwrap();
    apply(
        &contract(
            "oversized",
            json!({"problems": [{"reason": "Large", "message": "x".repeat(1 << 20)}]}),
        ),
        "--server-side",
    )
    .unwrap();
    let unreadable = r#"rocm_operator_unreadable_objects{kind="RocmContract"} == 1"#;
    until(
        unreadable,
        || query(unreadable),
        |series| !series.is_empty(),
    );
    node.open();
    node.until("the status", |contract| {
        contract["status"]["summary"]["verdict"] == "Approved"
    });
    assert!(attempt("kubectl rocm status").is_ok());
    run("kubectl delete rocmcontract malformed oversized");
}
