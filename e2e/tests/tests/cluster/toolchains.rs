//! Toolchain images, probe pods and the webhook.

use rocm_cluster_tests::{
    Node, WholeCluster, apply, assert_refused, attempt, get, parse, run, until, until_prints,
};
use serde_json::{Value, json};

use crate::{BUSYBOX, HIP_6_0, HIP_6_3};

const DRY: &str = "--dry-run=server";
const PLATFORM: &str = "rocmcontract.io/platform";

fn until_inconclusive(node: &Node, toolchain: &str, text: &str) {
    node.until(
        &format!("{toolchain} to be inconclusive with {text:?}"),
        |contract| {
            let mut all = contract["spec"]["inconclusive"]
                .as_array()
                .into_iter()
                .flatten();
            all.any(|one| {
                one["toolchain"] == toolchain
                    && one["reason"]
                        .as_str()
                        .is_some_and(|reason| reason.contains(text))
            })
        },
    );
}

#[test]
#[ignore = "needs the local cluster"]
fn a_node_with_no_rocm_is_qualified_by_a_probe_pod_and_a_moved_tag_closes_nothing() {
    let node = Node::take("mi300x");
    node.shell("rm /opt/rocm");
    node.until_closed("Untested");
    assert_eq!(node.contract()["spec"]["problems"][0]["reason"], "NoRocm");

    let image = node.rocm_image("6.3.3", "moving");
    let toolchain = node.declare("default", json!({"image": image, "default": true}));
    node.until_probed(&toolchain, HIP_6_3);
    node.open();
    until_prints(
        "kubectl -n rocm-contract get pods -l app.kubernetes.io/component=probe --field-selector spec.nodeName=mi300x",
        "No resources",
    );
    node.until_label("rocmcontract.io/hip-version", HIP_6_3);
    assert!(
        node.shell(&format!(
            "rocm-probe verify /var/lib/rocm-contract/records/{toolchain}/0000:05:00.0.json"
        ))
        .contains("sha256")
    );
    let evidence = node.contract()["spec"]["evidence"].take();
    node.kill_agent();
    node.start(&node.pod("job", &image, 1));
    assert!(node.exec("job", "hip-workload").ends_with("right"));
    assert_eq!(node.contract()["spec"]["evidence"], evidence);
    node.delete_pod("job");

    run("kubectl rocm acknowledge mi300x");
    node.rocm_image("6.0.2", "moving");
    node.retest();
    node.until_probed(&toolchain, HIP_6_0);
    node.until_alert(
        "RocmContractDrift",
        r#"reason="IdentityChanged", change=~"toolchain mi300x-default: hipVersion 6.3.*-> hipVersion 6.0.*""#,
        true,
    );
    assert_eq!(node.contract()["status"]["summary"]["offered"], 2);
    assert_refused(apply(&node.pod("moved", &image, 1), DRY), "needs a review");
}

#[test]
#[ignore = "needs the local cluster"]
fn each_pod_is_admitted_by_its_own_toolchain() {
    let node = Node::take("mi210");
    let (new_image, old_image) = (
        node.rocm_image("6.3.3", "new"),
        node.rocm_image("6.0.2", "old"),
    );
    let new = node.declare("new", json!({"image": new_image}));
    let old = node.declare(
        "old",
        json!({"image": old_image, "workloadImages": ["localhost/team/old-*"]}),
    );
    node.until_probed(&new, HIP_6_3);
    node.until_probed(&old, HIP_6_0);
    node.approve(&format!("--toolchain {new}"));

    let job_lives = node.start_job(&new_image);
    assert!(
        get("-n mi210 pod job")["spec"]["affinity"]
            .to_string()
            .contains(node.labels()[PLATFORM].as_str().unwrap())
    );
    assert!(node.exec("job", "hip-workload").ends_with("right"));
    let refused = |pod: &Value| {
        assert_refused(
            apply(pod, DRY),
            "toolchain mi210-old on gfx90a needs a review (kubectl rocm approve rocmhip-",
        );
    };
    refused(&node.pod("other", &old_image, 1));
    refused(&node.pod("other", "localhost/team/old-model:v2", 1));
    let mut in_init = node.pod("other", BUSYBOX, 0);
    in_init["spec"]["initContainers"] =
        node.pod("other", &old_image, 1)["spec"]["containers"].take();
    in_init["spec"]["initContainers"][0]["name"] = json!("init");
    refused(&in_init);
    let mut bound = node.pod("other", &old_image, 1);
    bound["spec"]["nodeName"] = json!("mi210");
    refused(&bound);
    assert_refused(
        attempt(&format!(
            "kubectl -n mi210 set image pod/job job={old_image}"
        )),
        "needs a review",
    );
    apply(&node.pod("no-gpu", &old_image, 0), DRY).unwrap();
    let mut labelled = node.pod("unknown", "localhost/busybox:e2e", 1);
    labelled["metadata"]["labels"] = json!({"rocmcontract.io/toolchain": new});
    assert_refused(apply(&labelled, DRY), "cannot be read");
    let mut prober = node.pod("prober", BUSYBOX, 0);
    prober["spec"]["containers"][0]["resources"] = json!({"limits": {"rocmcontract.io/probe": 1}});
    assert_refused(
        apply(&prober, DRY),
        "only pods in the namespace rocm-contract",
    );

    // One GPU passes the first toolchain and fails the second. That closes it once the second is approved.
    node.set_fault(131, "wrong hip=6.0");
    node.retest_gpu("0000:65:00.0");
    let has_failure = |contract: &Value| {
        contract["spec"]["evidence"]
            .to_string()
            .contains(r#""outcome":"Failed""#)
    };
    node.until("the failure to close nothing", |contract| {
        has_failure(contract) && contract["spec"]["closed"].is_null()
    });
    node.approve(&format!("--toolchain {old}"));
    assert_eq!(node.until_closed("Failed")["ids"], json!(["0000:65:00.0"]));
    node.until_allocatable(3);
    until(
        "the second toolchain's pod to be admitted",
        || apply(&node.pod("other", &old_image, 1), DRY),
        Result::is_ok,
    )
    .unwrap();
    job_lives();
}

#[test]
#[ignore = "needs the local cluster"]
fn a_revocation_and_a_driver_change_spare_a_steered_pod_through_kubelet_restarts() {
    let node = Node::take("mi300x");
    let image = node.rocm_image("6.3.3", "steered");
    let toolchain = node.declare("steered", json!({"image": image}));
    node.until_probed(&toolchain, HIP_6_3);
    node.open();
    let job_lives = node.start_job(&image);
    let platform = node.labels()[PLATFORM].take();
    apply(&node.pod("too-large", &image, 3), "").unwrap();

    run("kubectl rocm revoke node/mi300x --reason test --yes");
    node.until_allocatable(0);
    node.until_alert("RocmPodsOnRevokedCombination", "", true);
    node.kill_kubelet();
    job_lives();
    run(
        "kubectl delete $(kubectl get rocmreviews -o name | grep \"$(kubectl get rocmcontract mi300x -o jsonpath={.status.summary.fingerprint})-revoked\")",
    );

    node.shell("e2e/rig/hardware mi300x --driver-version 6.12.12");
    node.until("the label to be held", |contract| {
        contract["status"]["heldLabels"] == json!([PLATFORM])
            && contract["status"]["heldLabelMisleads"] == true
    });
    node.until_label("rocmcontract.io/driver-version", "6.12.12");
    node.kill_kubelet();
    job_lives();
    assert_eq!(node.labels()[PLATFORM], platform);

    // A pod that skips the scheduler is refused too, by its own nodeName or by a binding.
    node.delete_pod("job");
    until(
        "the label to move",
        || node.labels(),
        |labels| labels[PLATFORM] != platform,
    );
    until_prints(
        "kubectl -n mi300x events --for pod/too-large",
        "PlatformsGone",
    );
    let mut bound = node.pod("bound", &image, 1);
    bound["spec"]["nodeName"] = json!("mi300x");
    assert_refused(apply(&bound, DRY), "of node mi300x");
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "too-large"}, "target": {"kind": "Node", "name": "mi300x"}});
    assert_refused(
        attempt(&format!("echo '{binding}' | kubectl -n mi300x create -f -")),
        "of node mi300x",
    );
}

#[test]
#[ignore = "needs the local cluster"]
fn an_image_that_cannot_be_probed_is_inconclusive_and_closes_nothing() {
    let node = Node::take("radeon");
    node.open();
    let absent = node.declare(
        "absent",
        json!({"image": "localhost/absent:1", "imagePullPolicy": "Never"}),
    );
    node.shell("ctr -n k8s.io images tag --force localhost/busybox:e2e localhost/radeon/empty:1");
    let empty = node.declare("empty", json!({"image": "localhost/radeon/empty:1"}));
    until_inconclusive(&node, &absent, "ErrImageNeverPull");
    until_inconclusive(&node, &empty, "the probe exited");
    until_prints(
        &format!("kubectl get rocmtoolchain {absent}"),
        "radeon: ErrImageNeverPull",
    );
    assert_eq!(node.contract()["status"]["summary"]["offered"], 1);
    until_prints(
        &format!("kubectl rocm matrix | grep {absent} | grep gfx1101"),
        "Untested",
    );
}

#[test]
#[ignore = "needs the local cluster"]
fn a_full_node_is_qualified_when_its_pod_ends_and_a_pod_pre_empts_a_probe() {
    let node = Node::take("radeon");
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    let toolchain = node.declare(
        "busy",
        json!({"image": node.rocm_image("6.3.3", "busy"), "coverage": "OnePerPlatform"}),
    );
    until_inconclusive(&node, &toolchain, "in use");
    node.until_closed("Withheld");
    node.until_allocatable(0);
    apply(&node.pod("next", BUSYBOX, 1), "").unwrap();
    job_lives();
    node.delete_pod("job");
    node.until_running("next");
    node.until_probed(&toolchain, HIP_6_3);
    node.delete_pod("next");

    // The agent takes some seconds to see that a pod has gone, and until then it would withhold the GPU for a new
    // toolchain. A probe that has run shows that it knows.
    let image = node.rocm_image("6.3.3", "second");
    let second = node.declare("second", json!({"image": image}));
    node.until_probed(&second, HIP_6_3);

    node.set_fault(128, "hang");
    let interrupted = node.declare("third", json!({"image": image}));
    node.until_probing();
    node.start(&node.pod("urgent", BUSYBOX, 1));
    assert!(
        node.attempt("pgrep -f 'worke[r]'").is_err(),
        "a probe is still on the pod's GPU"
    );
    let evidence = node.contract()["spec"]["evidence"].to_string();
    assert!(
        evidence.contains(&second) && !evidence.contains(&interrupted),
        "{evidence}"
    );
}

#[test]
#[ignore = "needs the local cluster"]
fn with_the_operator_down_other_pods_start_and_the_gpu_gate_holds() {
    let cluster = WholeCluster::take();
    let node = &cluster.mi300x;
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    cluster.stop_operator();

    node.start(&node.pod("no-gpu", BUSYBOX, 0));
    assert_refused(
        apply(&node.pod("gpu", BUSYBOX, 1), DRY),
        "failed calling webhook",
    );
    run("kubectl -n mi300x label pod job unrelated=change");
    // Nothing stamps a review now, and still none is stored without its true writer. Only a revocation may have none.
    let draft = "kubectl rocm approve node/radeon --reason test --dry-run -o json 2>/dev/null";
    let mut review = parse(&run(draft));
    assert_refused(apply(&review, DRY), "must name its writer");
    review["spec"]["authorship"] = json!({"createdBy": "cto"});
    assert_refused(apply(&review, DRY), "must name its writer");
    review["spec"]["authorship"].take();
    review["spec"]["decision"] = json!("Revoked");
    apply(&review, DRY).unwrap();
    cluster.radeon.open();
    let edit = r#"--type merge -p '{"spec": {"reason": "another"}}'"#;
    let name = &review["metadata"]["name"];
    assert_refused(
        attempt(&format!("kubectl patch rocmreview {name} {edit}")),
        "failed calling webhook",
    );
    run("kubectl rocm revoke node/mi300x --reason test --yes");
    node.until_allocatable(0);

    cluster.start_operator();
    node.until("the status to catch up", |contract| {
        contract["status"]["summary"]["verdict"] == "Revoked"
    });
    job_lives();
}
