//! One incident, as `docs/incident.md` walks it.

use rocm_cluster_tests::{Node, User, apply, assert_refused, attempt, parse, run, until_prints};
use serde_json::json;

use crate::BUSYBOX;

const GPUS: [&str; 4] = [
    "0000:05:00.0",
    "0000:25:00.0",
    "0000:45:00.0",
    "0000:65:00.0",
];
const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology";
const WARNINGS: [&str; 8] = [
    "RocmGpuDeferredErrors",
    "RocmGpuBadPages",
    "RocmGpuCorrectedErrors",
    "RocmGpuPcieDegraded",
    "RocmGpuPcieErrors",
    "RocmGpuXgmiDegraded",
    "RocmGpuReset",
    "RocmGpuThrottled",
];

/// Starts the Job `train`, which holds a GPU until it finds `/tmp/done`, and returns its pod's name.
fn start_training(node: &Node) -> String {
    let mut spec = node.pod("train", BUSYBOX, 1)["spec"].take();
    spec["restartPolicy"] = json!("Never");
    spec["containers"][0]["command"] =
        json!(["sh", "-c", "until [ -e /tmp/done ]; do sleep 1; done"]);
    let metadata = json!({"name": "train", "namespace": node.name});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": spec}}});
    apply(&job, "").expect("the Job is valid");
    let running =
        "kubectl -n mi210 get pods -l job-name=train --field-selector status.phase=Running -o name";
    until_prints(running, "pod/train-").replace("pod/", "")
}

/// Gives the GPU every sign of trouble that has an alert.
fn wear_out(node: &Node, gpu: &str, kfd_node: u32) {
    node.shell(&format!(
        r"cd /sys/bus/pci/devices/{gpu}
          printf 'ue: 0\nce: 50000\nde: 1\n' >ras/umc_err_count
          echo '0x00001a2b : 0x00001000 : R' >ras/gpu_vram_bad_pages
          echo 1 >current_link_width
          echo 'TOTAL_ERR_NONFATAL 2' >aer_dev_nonfatal
          echo 115000 | tee hwmon/hwmon*/temp2_input
          sed -i 's/^type 11$/type 2/' {TOPOLOGY}/nodes/{kfd_node}/io_links/*/properties
          date +%s%N >{TOPOLOGY}/generation_id
          echo '6,1,1000000,-;amdgpu {gpu}: amdgpu: GPU reset(1) succeeded!' >>/dev/kmsg"
    ));
}

/// Leaves the node with the hardware that `flags` describe, as the driver would on finding a card in that slot.
fn swap_card(node: &Node, gpu: &str, flags: &str) {
    node.shell(&format!(
        "rm -f /sys/simulator/faults/* /sys/bus/pci/devices/{gpu}/aer_dev_nonfatal
         e2e/rig/hardware mi210 {flags}
         echo '6,2,2000000,-;[drm] Initialized amdgpu 3.59.0 for {gpu} on minor 0' >>/dev/kmsg
         date +%s >{TOPOLOGY}/generation_id"
    ));
}

#[test]
#[ignore = "needs the local cluster"]
fn a_card_with_a_rare_fault_goes_from_an_alert_to_its_replacement() {
    let node = Node::take("mi210");
    node.open();
    let pod = start_training(&node);
    let gpu = node.exec(&pod, "echo $ROCM_CONTRACT_DEVICE_IDS");
    let slot = (0..).zip(GPUS).find(|(_, one)| *one == gpu).unwrap().0;
    node.set_fault(128 + slot, "wrong chip_f32 simd=7 every=4");
    wear_out(&node, &gpu, 1 + slot);

    let of_gpu = format!(r#"change=~"{gpu}.*""#);
    node.until_alert("RocmGpuCorrectedErrors", &of_gpu, true);
    let history = format!("kubectl rocm history mi210 --gpu {gpu}");
    until_prints(&history, &format!("mi210/{pod}, still running"));
    let of_node = run("kubectl rocm history mi210");
    assert!(GPUS.iter().all(|gpu| of_node.contains(gpu)), "{of_node}");

    let alice = User::reviewer("alice");
    let forged = "kubectl annotate --overwrite rocmcontract mi210 rocmcontract.io/cordon.0000-05-00.0='1 cordon x by=bob'";
    assert_refused(alice.attempt(forged), "your own user name");
    let cordon = format!("kubectl rocm cordon mi210 --gpu {gpu} --reason NaNs --timeout 150s");
    let said = alice.attempt(&cordon).unwrap();
    assert!(
        said.contains(&format!("mi210/{pod} is running on it")),
        "{said}"
    );
    assert!(
        node.until_closed("Cordoned")["message"]
            .to_string()
            .contains("by alice")
    );
    node.until_allocatable(3);
    // The pod may end before this has answered.
    attempt(&format!("kubectl -n mi210 exec {pod} -- touch /tmp/done")).ok();
    until_prints("kubectl -n mi210 get job train", "Complete");

    let soak = run(&format!(
        "kubectl rocm retest mi210 --gpu {gpu} --soak 10m --wait --timeout 5m || echo status $?"
    ));
    assert!(
        soak.contains("status 1") && soak.contains(", SIMD "),
        "{soak}"
    );
    node.until_alert("RocmConformanceFailed", "", true);
    let told = until_prints(&history, "Results in doubt");
    assert!(
        told.split("Results in doubt")
            .last()
            .unwrap()
            .contains(&pod),
        "{told}"
    );
    until_prints("kubectl -n mi210 events --for job/train", "ResultsInDoubt");
    for alert in WARNINGS {
        node.until_alert(alert, &of_gpu, true);
    }

    let bundle = run(
        "cd $(mktemp -d -p /run); kubectl rocm bundle mi210 --out mi210.tar.gz; tar xzf mi210.tar.gz; cd rocm-bundle
         cat gpus/*/reproduce.txt; ls -s gpus/*/{failed,last-pass}.record.json logs/*.log metrics.txt
         grep -h -e 'GPU reset' -e serialNumber gpus/*/gpu.json",
    );
    for text in [
        &format!("rocm-probe soak --device {gpu} --seed "),
        "GPU reset(1)",
        "serialNumber",
    ] {
        assert!(bundle.contains(text), "no {text} in {bundle}");
    }

    swap_card(&node, &gpu, &format!("--replaced {gpu}"));
    until_prints(&history, "no longer in the node");
    node.until_closed("Cordoned");
    // With --gpu the node's other three are left out, which saves their time.
    let soak = run(&format!(
        "kubectl rocm retest -l kubernetes.io/hostname=mi210 --soak 1s --wait -o json --gpu {gpu} --timeout 5m 2>/dev/null"
    ));
    assert!(parse(&soak).to_string().contains("Passed"), "{soak}");
    alice
        .attempt(&format!(
            "kubectl rocm uncordon mi210 --gpu {gpu} --reason replaced --timeout 150s"
        ))
        .unwrap();
    node.until_allocatable(4);
    until_prints(&history, "CordonEnded");

    // The old card is known again by its fault, which remediation tools are then told of.
    swap_card(&node, &gpu, "");
    until_prints(
        r#"kubectl get node mi210 -o jsonpath='{.status.conditions[?(@.type=="RocmGpuFault")].reason}'"#,
        "WrongAnswers",
    );
}
