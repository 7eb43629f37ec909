//! The per-GPU gate, and who may write what.

use rocm_cluster_tests::{Node, apply, assert_refused, attempt, get, run, until_prints};
use serde_json::json;

use crate::BUSYBOX;

#[test]
#[ignore = "needs the local cluster"]
fn one_wrong_gpu_of_four_alone_stays_closed() {
    let node = Node::take("mi210");
    node.open();
    node.set_fault(130, "wrong");
    node.retest();

    let failed = node.until_closed("Failed");
    assert_eq!(failed["ids"], json!(["0000:45:00.0"]));
    assert!(
        failed["message"].as_str().unwrap().contains("; failed "),
        "{failed}"
    );
    node.until_allocatable(3);
    node.until("the verdict", |contract| {
        contract["status"]["summary"]["verdict"] == "Degraded"
    });
    // As kubectl shows it, without the API server's managedFields.
    let size = get("rocmcontract mi210").to_string().len();
    assert!(size < 8 << 10, "{size} bytes");
    assert!(run("kubectl rocm explain node/mi210").contains("0000:45:00.0"));
    node.until_event("0000:45:00.0 failed");
    node.until_alert("RocmConformanceFailed", "", true);
    node.until_alert(
        "RocmContractDrift",
        r#"reason="ResultsChanged", change=~"0000:45:00.0: passed.* -> failed.*""#,
        true,
    );

    node.clear_faults();
    node.kill_agent();
    node.start(&node.pod("three", BUSYBOX, 3));
    assert_eq!(
        node.exec("three", "echo /dev/dri/render*"),
        "/dev/dri/renderD128 /dev/dri/renderD129 /dev/dri/renderD131"
    );
    apply(&node.pod("fourth", BUSYBOX, 1), "").unwrap();
    until_prints(
        "kubectl -n mi210 describe pod fourth",
        "Insufficient amd.com/gpu",
    );
    assert!(run("kubectl rocm explain -n mi210 pod/fourth").contains("mi210"));

    node.retest_gpu("0000:45:00.0");
    node.until_running("fourth");
    node.until_alert("RocmConformanceFailed", "", false);
    node.until_alert("RocmContractDrift", "", false);
}

#[test]
#[ignore = "needs the local cluster"]
fn a_failed_case_needs_a_waiver_and_an_approval_ends_on_time() {
    let node = Node::take("radeon");
    node.set_fault(128, "wrong case_int_divide");
    node.retest();
    node.until_closed("Failed");
    let failures = node.contract()["spec"]["evidence"][0]["conformance"]["failures"].take();
    assert_refused(
        attempt("kubectl rocm approve node/radeon --reason test --yes"),
        failures[0]["case"].as_str().unwrap(),
    );

    let waivers: Vec<String> = failures
        .as_array()
        .unwrap()
        .iter()
        .map(|failure| format!("--waive {}", failure["case"]))
        .collect();
    node.approve(&waivers.join(" "));
    // It had passed before, so the waiver alone does not reopen it.
    node.retest();
    node.until_allocatable(1);
    node.until("the waiver to approve the drift", |contract| {
        contract["status"]["drift"].is_null()
    });
    node.until_label("rocmcontract.io/reviewed", "true");

    node.approve("--expires 5s");
    node.until_allocatable(0);
    node.until("the review to expire", |contract| {
        contract["status"]["conditions"][3]["reason"] == "Expired"
    });
}

#[test]
#[ignore = "needs the local cluster"]
fn a_review_cannot_be_edited_or_made_to_say_one_thing_and_approve_another() {
    let node = Node::take("radeon");
    let text = run("kubectl rocm approve node/radeon --reason test --dry-run -o json 2>/dev/null");
    let honest: serde_json::Value = serde_json::from_str(&text).unwrap();
    let mut misleading = honest.clone();
    misleading["metadata"]["name"] = json!("misleading");
    misleading["spec"]["combination"]["platform"]["driverVersion"] = json!("1.0");
    let name = honest["metadata"]["name"].as_str().unwrap();
    apply(&honest, "").unwrap();
    node.until_allocatable(1);
    // Reviews arrive in order, so the GPU closes only if the misleading one counts for nothing.
    apply(&misleading, "").unwrap();
    run(&format!("kubectl delete rocmreview {name}"));
    node.until_closed("Unreviewed");
    until_prints("kubectl rocm status", "rocmreview/misleading");

    apply(&honest, "").unwrap();
    node.until_allocatable(1);
    let edit = |spec: &str| {
        attempt(&format!(
            "kubectl patch rocmreview {name} --type merge -p '{{\"spec\": {spec}}}'"
        ))
    };
    assert_refused(
        edit(r#"{"combination": {"toolchain": {"hipVersion": "7"}}}"#),
        "cannot be edited",
    );
    assert_refused(edit(r#"{"decision": "Revoked"}"#), "cannot be edited");

    // A revocation wins however often GitOps applies the approval again.
    run("kubectl rocm revoke node/radeon --reason test --yes");
    apply(&honest, "").unwrap();
    node.until_closed("Revoked");
    run(&format!("kubectl delete rocmreview {name}-revoked"));
    node.until("the GPU to open again", |contract| {
        contract["status"]["summary"]["offered"] == 1
    });
}

#[test]
#[ignore = "needs the local cluster"]
fn an_agent_writes_only_its_own_contract_and_the_operator_no_review() {
    let _node = Node::take("radeon");
    let pods = get(
        "-n rocm-contract pods -l app.kubernetes.io/component=agent --field-selector spec.nodeName=radeon",
    );
    let bound = format!(
        "--bound-object-kind Pod --bound-object-name {}",
        pods["items"][0]["metadata"]["name"]
    );
    let as_account = |account: &str, binding: &str, command: &str| {
        attempt(&format!(
            "token=$(kubectl -n rocm-contract create token rocm-contract-{account} {binding})
             server=$(kubectl config view -o jsonpath='{{.clusters[0].cluster.server}}')
             kubectl rocm approve node/radeon --reason test --dry-run -o json 2>/dev/null >/run/review.json
             kubectl --kubeconfig /dev/null -s $server --certificate-authority $ROCM_E2E_CLUSTER/pki/ca.crt --token $token {command}"
        ))
    };
    let patch = |what: &str| {
        format!(
            r#"patch {what} --dry-run=server --type merge -p '{{"spec": {{"offered": ["x"]}}}}'"#
        )
    };
    // kubectl reads an object before it patches it.
    run("kubectl create clusterrolebinding test-agent-reads --clusterrole test-agent-reads --serviceaccount rocm-contract:rocm-contract-agent
         kubectl create clusterrole test-agent-reads --verb get --resource rocmcontracts,rocmcontracts/status");
    let outcomes = [
        as_account("agent", &bound, &patch("rocmcontract radeon")),
        as_account("agent", &bound, &patch("rocmcontract mi210")),
        as_account("agent", "", &patch("rocmcontract radeon")),
        as_account(
            "agent",
            &bound,
            "annotate rocmcontract radeon --overwrite rocmcontract.io/acknowledge=self",
        ),
        as_account(
            "agent",
            &bound,
            &patch("rocmcontract radeon --subresource status"),
        ),
    ];
    run("kubectl delete clusterrolebinding,clusterrole test-agent-reads");
    let [own, another, unbound, acknowledgement, status] = outcomes;
    own.unwrap();
    assert_refused(another, "only its own node's contract");
    assert_refused(unbound, "only its own node's contract");
    assert_refused(acknowledgement, "may not acknowledge");
    assert_refused(status, "cannot patch");
    assert_refused(
        as_account("agent", &bound, "label node radeon a=b"),
        "cannot patch",
    );
    for account in ["agent", "operator"] {
        assert_refused(
            as_account(account, "", "create --validate=false -f /run/review.json"),
            "cannot create",
        );
    }
}
