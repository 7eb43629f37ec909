//! Every unit, the VRAM, the links and a user's own checks, from the probe to the scheduler.

use rocm_cluster_tests::{Node, apply, run, until, until_prints};
use serde_json::json;

use crate::{BUSYBOX, HIP_6_3};

const FIRST: &str = "0000:05:00.0";
const SECOND: &str = "0000:25:00.0";

#[test]
#[ignore = "needs the local cluster"]
fn a_bad_link_keeps_its_gpus_out_of_one_pod_and_both_in_service() {
    let node = Node::take("mi300x");
    node.open();
    let contract = node.contract();
    let covered = &contract["spec"]["evidence"][0]["coverage"];
    assert_eq!(covered["unitsTested"], 304, "{covered}");
    assert_eq!(covered["vramTestedBytes"], 2 << 20, "{covered}");
    let explained = run("kubectl rocm explain node/mi300x");
    assert!(
        explained.contains("304 of 304 compute units and 2 MiB"),
        "{explained}"
    );
    node.until_label("rocmcontract.io/feature.fp8", "true");

    // Only one GPU is tested, and the other is lent as the link's far end.
    node.set_fault(136, "lossy-link every=3");
    node.retest_gpu(FIRST);
    node.until("a bad link between two open GPUs", |contract| {
        contract["spec"]["links"]["failed"][0]["counts"] == true
            && contract["spec"]["offered"] == json!([FIRST, SECOND])
    });
    node.clear_faults();
    node.kill_agent();
    node.until_allocatable(2);

    let create = |name| {
        let pod = node.pod(name, BUSYBOX, 2);
        until("the pod to be admitted", || apply(&pod, ""), Result::is_ok).ok();
    };
    create("refused");
    until_prints(
        "kubectl -n mi300x get pod refused -o jsonpath={.status.message}",
        "is bad",
    );
    node.until_allocatable(1);
    for name in ["one", "other"] {
        node.start(&node.pod(name, BUSYBOX, 1));
    }
    run("kubectl -n mi300x delete pods --all");

    // The next pod of that size waits for the repair, and is not failed too.
    node.until_allocatable(1);
    create("patient");
    until_prints(
        "kubectl -n mi300x events --for pod/patient",
        "Insufficient amd.com/gpu",
    );
    node.retest_gpu(SECOND);
    node.until_running("patient");
    node.delete_pod("patient");
}

#[test]
#[ignore = "needs the local cluster"]
fn a_toolchains_checks_run_in_its_image_as_cases() {
    let node = Node::take("radeon");
    let checks = json!([
        {"name": "workload", "command": ["hip-workload"], "timeout": "10m"},
        {"name": "smoke", "command": ["sh", "-c", "echo 'error: $(HOME) is no loss'; exit 1"]},
    ]);
    let image = node.rocm_image("6.3.3", "checked");
    let toolchain = node.declare("checked", json!({"image": image, "checks": checks}));
    node.until_probed(&toolchain, HIP_6_3);
    let contract = node.contract();
    let mut evidence = contract["spec"]["evidence"]
        .as_array()
        .into_iter()
        .flatten();
    let found = evidence.find(|found| found["toolchainName"] == toolchain);
    let detail = "exit status: 1: error: $(HOME) is no loss";
    assert_eq!(
        found.expect("it was probed")["conformance"]["failures"],
        json!([{"case": "check.smoke", "since": 2, "detail": detail}])
    );
}
