//! `kubectl rocm` in the hands of a reviewer and of a namespace's editor, each with no more than their role.

use rocm_cluster_tests::{Node, User, apply, assert_refused, parse, run, until};
use serde_json::{Value, json};

use crate::BUSYBOX;

#[track_caller]
fn until_told(user: &User, script: &str, words: &str) -> String {
    let look = || user.attempt(script);
    let is_told =
        |said: &Result<String, String>| said.as_ref().is_ok_and(|text| text.contains(words));
    until(
        &format!("{} to be told {words:?}", user.name),
        look,
        is_told,
    )
    .expect("it has succeeded")
}

fn job(name: &str, mut pod: Value) -> Value {
    pod["spec"]["restartPolicy"] = json!("Never");
    let metadata = json!({"name": name, "namespace": pod["metadata"]["namespace"]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod["spec"]}}})
}

fn move_to_driver(node: &Node, version: &str) {
    node.shell(&format!(
        "e2e/rig/hardware {} --driver-version {version}",
        node.name
    ));
    node.until(
        &format!("results under driver {version} alone"),
        |contract| {
            let evidence = &contract["spec"]["evidence"];
            evidence[0]["combination"]["platform"]["driverVersion"] == version
                && evidence[1].is_null()
        },
    );
}

#[test]
#[ignore = "needs the local cluster"]
fn an_editor_learns_why_jobs_wait_and_a_reviewer_opens_their_node_from_an_export() {
    let node = Node::take("radeon");
    let (editor, reviewer) = (User::new("erin"), User::reviewer("rhea"));
    run(
        "kubectl -n radeon create rolebinding erin --clusterrole edit --user erin --dry-run=client -o json | kubectl apply -f -",
    );
    let fingerprint = node.contract()["status"]["summary"]["fingerprint"].take();
    let fingerprint = fingerprint.as_str().unwrap();

    // The webhook refuses one job's pods, so it has none. The other's pod waits for a closed GPU.
    apply(
        &job("refused", node.pod("", "localhost/busybox:e2e", 1)),
        "",
    )
    .unwrap();
    apply(&job("train", node.pod("", BUSYBOX, 1)), "").unwrap();
    let refused = until_told(
        &editor,
        "kubectl rocm explain -n radeon job/refused",
        "cannot be read",
    );
    assert!(refused.starts_with("job/refused: has no pod"), "{refused}");
    let explain = "kubectl rocm explain -n radeon job/train";
    until_told(&editor, explain, "has 1 pod: 1 Pending");
    let waiting = until_told(
        &editor,
        explain,
        &format!("ask a reviewer about {fingerprint}"),
    );
    assert!(waiting.contains("\nUnreviewed\n"), "{waiting}");
    until_told(
        &reviewer,
        explain,
        &format!("kubectl rocm approve {fingerprint}"),
    );
    until_told(&reviewer, "kubectl rocm status", "radeon/job/train");
    for beyond in [
        "get rocmimages",
        "get rocmcontracts",
        "rocm explain -n default job/train",
    ] {
        assert_refused(editor.attempt(&format!("kubectl {beyond}")), "forbidden");
    }
    until_told(
        &editor,
        "kubectl -n radeon auth can-i --list",
        "rocmcontracts.rocmcontract.io",
    );

    // The node is exported under another driver, which it then loses.
    move_to_driver(&node, "6.14.2");
    run("kubectl get rocmcontract radeon -o yaml >/run/radeon-export.yaml");
    move_to_driver(&node, "6.10.5");
    let approve =
        "kubectl rocm approve -f /run/radeon-export.yaml --reason test -o json 2>/dev/null";
    let early = parse(&reviewer.attempt(approve).unwrap());
    let early = early["spec"]["fingerprint"].as_str().unwrap();
    assert_ne!(early, fingerprint);
    move_to_driver(&node, "6.14.2");
    until_told(&editor, explain, "has 1 pod: 1 Running");

    // Without a terminal, a selector closes nothing unless it is told to.
    let selector = "-l rocmcontract.io/gfx=gfx1101 --reason test";
    let renew = format!("kubectl rocm approve {selector} --expires 30d");
    until_told(&reviewer, &renew, &format!("{early} configured"));
    assert_refused(
        reviewer.attempt(&format!("kubectl rocm revoke {selector}")),
        "add --yes",
    );
    reviewer
        .attempt(&format!("kubectl rocm revoke {selector} --yes"))
        .unwrap();
    node.until_closed("Revoked");
    let writers = run(&format!(
        "kubectl get rocmreview {early} {early}-revoked -o jsonpath='{{.items[*].spec.authorship.createdBy}}'"
    ));
    assert_eq!(writers, "rhea rhea");
}
