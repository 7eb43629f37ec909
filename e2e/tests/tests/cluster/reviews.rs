//! Who wrote a review, approvals that take two people, and pods that are queued through a driver upgrade.

use rocm_cluster_tests::{
    Node, User, WholeCluster, apply, assert_refused, get, parse, run, until, until_prints,
};
use serde_json::{Value, json};

use crate::BUSYBOX;

const DRAFT: &str = "kubectl rocm approve node/radeon --reason test --dry-run -o json 2>/dev/null";

#[track_caller]
fn until_state(review: &str, state: &str) -> Value {
    let look = || get(&format!("rocmreview {review}"));
    until(&format!("{review} to be {state}"), look, |review| {
        let status = &review["status"];
        status["state"] == state && status["observedGeneration"] == review["metadata"]["generation"]
    })
}

/// A write fails while the API server has not yet found the webhook again, as after one of the two has restarted.
#[track_caller]
fn write(user: &User, script: &str) -> String {
    until(script, || user.attempt(script), Result::is_ok).unwrap_or_default()
}

#[test]
#[ignore = "needs the local cluster"]
fn a_review_names_who_wrote_and_changed_it_whatever_they_claim() {
    let _node = Node::take("radeon");
    let [alice, bob, sync] =
        ["alice", "bob", "system:serviceaccount:gitops:sync"].map(User::reviewer);
    let mut draft = parse(&run(DRAFT));
    draft["metadata"]["name"] = json!("signed");
    let authorship = || get("rocmreview signed")["spec"]["authorship"].take();

    let mut forged = draft.clone();
    forged["spec"]["authorship"] = json!({"createdBy": "cto"});
    write(&alice, &format!("echo '{forged}' | kubectl create -f -"));
    let status = until_state("signed", "Approved")["status"].take();
    assert_eq!(status["exampleNodes"], json!(["radeon"]));
    for spec in ["null", r#"{"createdBy": "cto"}"#] {
        let patch = format!(r#"{{"spec": {{"authorship": {spec}}}}}"#);
        write(
            &bob,
            &format!("kubectl patch rocmreview signed --type merge -p '{patch}'"),
        );
        assert_eq!(authorship(), json!({"createdBy": "alice"}));
    }
    let patch = r#"{"spec": {"reviewer": "cto", "authorship": {"changedBy": "cto", "changedAt": "2000-01-01T00:00:00Z"}}}"#;
    write(
        &bob,
        &format!("kubectl patch rocmreview signed --type merge -p '{patch}'"),
    );
    let changed = get("rocmreview signed");
    let stamp = &changed["spec"]["authorship"];
    assert_eq!([&stamp["createdBy"], &stamp["changedBy"]], ["alice", "bob"]);
    assert!(stamp["changedAt"].as_str() >= changed["metadata"]["creationTimestamp"].as_str());
    until_prints(
        "kubectl events --for rocmreview/signed",
        "last changed by bob",
    );
    assert_refused(
        bob.attempt(r#"kubectl patch rocmreview signed --subresource status --type merge -p '{"status": {"gpus": 9}}'"#),
        "cannot",
    );
    run("kubectl delete rocmreview signed");

    // A sync applies the same manifest again and again.
    for verb in ["apply --server-side", "apply --server-side", "replace"] {
        write(&sync, &format!("echo '{draft}' | kubectl {verb} -f -"));
    }
    let synced = get("rocmreview signed");
    assert_eq!(synced["metadata"]["generation"], 1);
    assert_eq!(authorship(), json!({"createdBy": sync.name}));

    draft["metadata"]["name"] = json!("muddled");
    draft["spec"]["combination"]["platform"]["driverVersion"] = json!("1.0");
    write(&alice, &format!("echo '{draft}' | kubectl create -f -"));
    until_state("muddled", "Invalid");
    assert!(!run("kubectl get rocmreview muddled -o wide").contains("Approved"));
    until_prints(
        "kubectl events --for rocmreview/muddled",
        "spec.fingerprint names another",
    );
}

/// Returns the name of the review.
#[track_caller]
fn approve(user: &User) -> String {
    write(
        user,
        "kubectl rocm approve node/radeon --reason test --yes -o json 2>/dev/null | jq -r .metadata.name",
    )
}

fn until_waiting_for_another(node: &Node) {
    node.until("the agent to wait for another person", |contract| {
        let closed = contract["spec"]["closed"].to_string();
        closed.contains("waits until 2 people")
    });
}

/// The steps of "Upgrading a fleet's driver" in `docs/reviewing.md`.
fn approve_the_canary(node: &Node, people @ [alice, bob]: &[User; 2]) {
    let differences = run("kubectl rocm diff node/mi210 node/radeon");
    assert!(differences.contains("6.12.12"), "{differences}");
    write(
        alice,
        "kubectl rocm approve -l rocmcontract.io/driver-version=6.12.12 --reason canary --expires 1d",
    );
    until_prints("kubectl get rocmreviews", "Waiting");
    until_waiting_for_another(node);
    write(
        bob,
        "kubectl rocm approve -l rocmcontract.io/driver-version=6.12.12 --reason 'the results match'",
    );
    node.until_allocatable(1);
    for person in people {
        let said = write(
            person,
            "kubectl rocm approve -l rocmcontract.io/driver-version=6.12.12 --reason 'the canary ran well' --expires 90d",
        );
        assert!(said.contains("It moves the expiry"), "{said}");
    }
}

fn approve_with_two_people(node: &Node, [alice, bob]: &[User; 2]) {
    let first = approve(alice);
    until_state(&first, "Waiting");
    until_waiting_for_another(node);
    assert_eq!(approve(alice), first);
    assert_ne!(approve(bob), first);
    until_state(&first, "Approved");
    node.until_allocatable(1);
}

#[test]
#[ignore = "needs the local cluster"]
fn two_people_approve_a_new_driver_and_the_job_that_was_queued_starts() {
    let cluster = WholeCluster::take();
    let (node, people) = (&cluster.radeon, ["alice", "bob"].map(User::reviewer));
    cluster.helm("--set reviews.required=2");
    until_prints(
        "kubectl get portabilitymatrix cluster -o jsonpath={.status.requiredReviews}",
        "2",
    );
    approve_with_two_people(node, &people);

    // It has affinity of its own and waits behind the gate, where a pod can be given no further term.
    let mut pod = node.pod("queued", BUSYBOX, 1);
    let on_linux = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]});
    pod["spec"]["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_linux]}}});
    pod["spec"]["restartPolicy"] = json!("Never");
    let template =
        json!({"metadata": {"labels": {"rocmcontract.io/toolchain": "host"}}, "spec": pod["spec"]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": pod["metadata"], "spec": {"backoffLimit": 0, "template": template}});
    run("kubectl cordon radeon");
    apply(&job, "").unwrap();
    let look = || get("-n radeon pods -l job-name=queued")["items"][0].take();
    let queued = until("the pod to be steered", look, |pod| {
        pod["spec"]["affinity"]
            .to_string()
            .contains("rocmcontract.io/platform")
    });
    let name = queued["metadata"]["name"].as_str().unwrap();

    node.shell("e2e/rig/hardware radeon --driver-version 6.12.12");
    node.until_label("rocmcontract.io/driver-version", "6.12.12");
    run("kubectl uncordon radeon");
    until_prints(
        &format!("kubectl -n radeon events --for pod/{name}"),
        "it starts when one has",
    );
    node.until_closed("Unreviewed");
    until_prints("kubectl rocm status", "radeon/job/queued");
    until_prints(
        "kubectl rocm explain job/queued -n radeon",
        "SteeredElsewhere",
    );
    // The pod has one try, so its kubelet must not be going by old labels.
    node.kill_kubelet();
    approve_the_canary(node, &people);
    let container = node.until_running(name);

    write(
        &people[0],
        "kubectl rocm revoke node/radeon --reason test --yes",
    );
    node.until_closed("Revoked");
    node.kill_kubelet();
    assert_eq!(node.until_running(name), container);
    run("kubectl -n radeon delete job queued");
    until(
        "the label to go with its pod",
        || node.labels().to_string(),
        |labels| !labels.contains("rocmcontract.io/approved."),
    );
}
