//! The checks that follow the steering of a pod: after other webhooks, and as the scheduler gives it a node.

use rocm_cluster_tests::{Node, apply, get, run, until, until_prints};
use serde_json::json;

use crate::{BUSYBOX, HIP_6_0};

#[test]
#[ignore = "needs the local cluster"]
fn a_pod_that_was_pending_when_its_toolchain_was_revoked_waits_and_says_why() {
    let node = Node::take("radeon");
    let image = node.rocm_image("6.0.2", "pending");
    let toolchain = node.declare("pending", json!({"image": image}));
    node.until_probed(&toolchain, HIP_6_0);
    node.approve(&format!("--toolchain {toolchain}"));
    node.open();
    node.start(&node.pod("first", BUSYBOX, 1));
    let pod = node.pod("pending", &image, 1);
    until("the pod to be admitted", || apply(&pod, ""), Result::is_ok).unwrap();

    let revocation = run(&format!(
        "kubectl rocm revoke node/radeon --toolchain {toolchain} --reason test --yes -o json 2>/dev/null | jq -r .metadata.name"
    ));
    let another = node.pod("another", &image, 1);
    until(
        "the revocation",
        || apply(&another, "--dry-run=server"),
        Result::is_err,
    )
    .ok();
    node.delete_pod("first");
    until_prints(
        "kubectl -n radeon get pod pending -o jsonpath={.status.conditions}",
        "is revoked",
    );
    assert!(get("-n radeon pod pending")["spec"]["nodeName"].is_null());
    assert!(run("kubectl rocm explain -n radeon pod/pending").contains("NotApprovedHere"));

    run(&format!("kubectl delete rocmreview {revocation}"));
    node.until_running("pending");
}

#[test]
#[ignore = "needs the local cluster"]
fn a_gpu_that_a_later_webhook_adds_does_not_get_past_ours() {
    let node = Node::take("mi300x");
    node.open();
    let bundle = run(
        "openssl req -x509 -noenc -newkey rsa:2048 -subj /CN=later -addext subjectAltName=IP:127.0.0.1 \
             -keyout /run/later.key -out /run/later.crt 2>/dev/null
         setsid -f timeout 300 python3 e2e/tests/tests/cluster/add_gpu.py 9443 /run/later.{crt,key} &>/dev/null </dev/null
         base64 -w0 /run/later.crt",
    );
    // Mutating webhooks are called in the order of their names.
    let later = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "z-later"},
        "webhooks": [{
            "name": "later.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:9443", "caBundle": bundle},
            "objectSelector": {"matchLabels": {"add-gpu": "yes"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        }],
    });
    apply(&later, "").unwrap();
    let mut pod = node.pod("late", BUSYBOX, 0);
    pod["metadata"]["labels"] = json!({"add-gpu": "yes", "rocmcontract.io/toolchain": "host"});
    until(
        "the refusal",
        || apply(&pod, "--dry-run=server"),
        |outcome| {
            outcome
                .as_ref()
                .is_err_and(|why| why.contains("another webhook added its GPU"))
        },
    )
    .ok();
    run("kubectl delete mutatingwebhookconfiguration z-later");
}
