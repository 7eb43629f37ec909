//! Which nodes keep their agent.

use rocm_cluster_tests::{Node, get, run, until, until_prints};
use serde_json::Value;

use crate::BUSYBOX;

const LABEL: &str = "rocmcontract.io/no-gpu";
const AGENT: &str = "kubectl -n rocm-contract get pods -l app.kubernetes.io/component=agent --field-selector spec.nodeName=cpu";

fn on_node(script: &str) -> String {
    run(&format!("e2e/run --node cpu bash -e -c '{script}'"))
}

fn labels() -> Value {
    get("node cpu")["metadata"]["labels"].take()
}

fn until_spec_has(text: &str) {
    until_prints("kubectl get rocmcontract cpu -o jsonpath={.spec}", text);
}

fn until_left_alone(boot: &str) {
    until("the label", labels, |labels| {
        labels[LABEL] == format!("boot-{boot}")
    });
    until_prints(AGENT, "No resources");
    until_prints("kubectl get rocmcontract cpu", "not found");
    until_prints("kubectl get rocmhistory cpu", "not found");
}

/// As far as a kubelet shows it: a new kubelet, with a new boot ID.
fn reboot(boot: &str) {
    on_node(&format!(
        "echo {boot} >/run/{boot}; mount --bind /run/{boot} /proc/sys/kernel/random/boot_id
         kill -KILL $(cat /run/kubelet.pid)"
    ));
    until_prints(
        "kubectl get node cpu -o jsonpath={.status.nodeInfo.bootID}",
        boot,
    );
}

/// Claims on the agent's behalf that there is no GPU, and waits until the agent has looked for itself and disagreed.
fn assert_agent_stays(boot: &str) {
    until_prints(AGENT, "1/1");
    run(&format!(
        "kubectl label rocmcontract cpu {LABEL}=boot-{boot}"
    ));
    let claim = || get("rocmcontract cpu")["metadata"].take();
    until("the claim to be taken back", claim, |metadata| {
        metadata["name"] == "cpu" && metadata["labels"][LABEL].is_null()
    });
    assert!(labels()[LABEL].is_null());
    assert!(run(AGENT).contains("Running"));
}

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn a_node_is_left_alone_until_it_has_a_gpu_and_then_keeps_its_agent_whatever_it_loses() {
    until_left_alone(&on_node("cat /proc/sys/kernel/random/boot_id"));

    // Node Feature Discovery sees a card that is added without a reboot.
    run("kubectl label node cpu feature.node.kubernetes.io/pci-0300_1002.present=true");
    until_spec_has("NoDriver");
    assert!(labels()[LABEL].is_null());
    run("kubectl label node cpu feature.node.kubernetes.io/pci-0300_1002.present-");
    until_left_alone(&on_node("cat /proc/sys/kernel/random/boot_id"));

    // It comes back with a card, whose driver is late.
    on_node(
        "card=/sys/bus/pci/devices/0000:03:00.0; mkdir -p $card; echo 0x1002 >$card/vendor; echo 0x030000 >$card/class",
    );
    reboot("second");
    until_spec_has("DeviceNotBound");
    assert_agent_stays("second");
    on_node("e2e/rig/hardware gfx1100");
    until_spec_has("Unreviewed");
    until("its labels", labels, |labels| {
        labels["rocmcontract.io/hip-version"].is_string()
    });
    let before = labels();

    // The card falls off the bus under its driver, and the next boot finds neither.
    on_node(
        "rm -r /sys/bus/pci/devices/* /sys/bus/pci/drivers/amdgpu/0000* /sys/class/drm/* /sys/class/kfd/kfd/topology/nodes/[1-9]*",
    );
    until_spec_has("\"faults\"");
    on_node("rm -r /sys/bus/pci /sys/class/kfd /sys/devices/virtual/kfd /sys/module/amdgpu");
    reboot("third");
    run(&AGENT.replace(" get ", " delete "));
    until_spec_has("NoDriver");
    assert_agent_stays("third");
    until_spec_has("\"faults\"");
    for key in ["rocmcontract.io/gfx", "rocmcontract.io/platform"] {
        assert_eq!(labels()[key], before[key]);
    }

    // So that the other tests find no node in trouble.
    on_node("e2e/rig/hardware gfx1100");
    until_spec_has("Unreviewed");
}

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn a_node_that_is_created_again_under_a_job_is_served() {
    let node = Node::take("mi300x");
    node.only_warn();
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    node.recreate();
    job_lives();
    node.until_allocatable(2);
    node.start(&node.pod("second", BUSYBOX, 1));
    assert!(node.labels()[LABEL].is_null());
}
