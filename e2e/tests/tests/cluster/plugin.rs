//! The device plugin under a real kubelet and containerd.

use rocm_cluster_tests::{Node, WholeCluster, apply, get, run, until, until_prints};
use serde_json::json;

use crate::BUSYBOX;

#[test]
#[ignore = "needs the local cluster"]
fn a_kubelet_restart_spares_a_gpu_pod_and_the_agent_registers_again_without_restarting() {
    let node = Node::take("mi210");
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    let agent = node.shell("pgrep -f '^rocm-device-plugin '");
    node.kill_kubelet();
    job_lives();
    node.until_allocatable(4);
    node.start(&node.pod("pair", BUSYBOX, 2));
    assert_eq!(
        node.exec("pair", "echo $ROCM_CONTRACT_DEVICE_IDS"),
        "0000:45:00.0,0000:65:00.0",
        "the other XGMI hive"
    );
    assert_eq!(node.shell("pgrep -f '^rocm-device-plugin '"), agent);
}

#[test]
#[ignore = "needs the local cluster"]
fn partitions_are_a_new_platform_and_each_is_a_device() {
    let node = Node::take("mi300x");
    node.open();
    node.shell("e2e/rig/hardware mi300x --partition dpx");
    node.until("four tested partitions", |contract| {
        let summary = &contract["status"]["summary"];
        summary["gpus"] == 4
            && summary["offered"] == 0
            && summary["verdict"] == "Unreviewed"
            && contract["spec"]["closed"][1].is_null()
    });
    node.approve("");
    node.until_allocatable(4);
    node.until_label("amd.com/gpu.compute-memory-partition", "dpx_nps1");

    node.only_warn();
    node.start(&node.pod("halves", &node.rocm_image("6.3.3", "plain"), 2));
    assert!(
        node.exec("halves", "echo $ROCM_CONTRACT_DEVICE_IDS")
            .starts_with("0000:05:00.0,amdgpu_xcp_")
    );
    let answers = node.exec("halves", "hip-workload");
    assert!(
        answers.lines().count() == 2
            && answers
                .lines()
                .all(|line| line.contains("0000:05:00.") && line.ends_with("right")),
        "{answers}"
    );
}

#[test]
#[ignore = "needs the local cluster"]
fn sharing_cdi_gfx_names_a_start_up_taint_and_lenient_images_work_together() {
    let cluster = WholeCluster::take();
    let node = &cluster.radeon;
    let taint = "startup-taint.cluster-autoscaler.kubernetes.io/rocm-contract";
    run(&format!(
        "kubectl taint node radeon --overwrite {taint}:NoSchedule"
    ));
    cluster.helm("-f examples/values-autoscaling.yaml --set agent.replicas=2,agent.cdi=true,agent.resourceNamingStrategy=gfx,unknownImages=warn");
    assert!(
        get("node radeon")["spec"]["taints"]
            .to_string()
            .contains(taint)
    );
    node.approve("");
    until(
        "the taint to go",
        || get("node radeon")["spec"]["taints"].take(),
        serde_json::Value::is_null,
    );

    let image = node.rocm_image("6.3.3", "plain");
    let sharer = |name: &str| {
        let mut pod = node.pod(name, &image, 0);
        pod["spec"]["containers"][0]["resources"] = json!({"limits": {"amd.com/gfx1101": 1}});
        pod
    };
    let warning = apply(&sharer("unknown"), "--dry-run=server").unwrap();
    assert!(warning.contains("Warning: image"), "{warning}");
    for name in ["first", "second", "third"] {
        let mut pod = sharer(name);
        pod["metadata"]["labels"] = json!({"rocmcontract.io/toolchain": "host"});
        if name == "third" {
            apply(&pod, "").unwrap();
            until_prints(
                "kubectl -n radeon describe pod third",
                "Insufficient amd.com/gfx1101",
            );
        } else {
            node.start(&pod);
            assert_eq!(
                node.exec(name, "hip-workload"),
                "gfx1101 0000:03:00.0 vector add: right"
            );
        }
    }
    assert!(node.shell("grep -ac rocmcontract.io/gpu=0000:03:00.0 <(jq -r '.Data.PodDeviceEntries[].AllocResp | @base64d' /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint)") != "0");
}
