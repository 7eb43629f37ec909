//! Each drift reason, from its cause to a firing alert and back. `ResultsChanged` is in `gate.rs`.

use rocm_cluster_tests::{Node, WholeCluster, attempt, query, run, until};
use serde_json::json;

use crate::BUSYBOX;

const DRIFT: &str = "RocmContractDrift";

#[test]
#[ignore = "needs the local cluster"]
fn a_driver_change_is_drift_until_it_is_approved_or_undone() {
    let node = Node::take("radeon");
    node.open();
    node.shell("e2e/rig/hardware radeon --driver-version 6.12.12");
    node.until_alert(
        DRIFT,
        r#"reason="IdentityChanged", change=~".*driverVersion 6.10.5 -> driverVersion 6.12.12""#,
        true,
    );
    node.until_event("driverVersion 6.10.5 -> driverVersion 6.12.12");
    node.until_allocatable(0);
    node.until_closed("Unreviewed");
    node.open();
    node.until_alert(DRIFT, "", false);

    node.shell("e2e/rig/hardware radeon --driver-version 6.14.14");
    node.until_alert(DRIFT, r#"change=~".*6.12.12 -> .*6.14.14""#, true);
    node.shell("e2e/rig/hardware radeon --driver-version 6.12.12");
    node.until_alert(DRIFT, "", false);
    node.until_allocatable(1);
}

#[test]
#[ignore = "needs the local cluster"]
fn a_lost_gpu_is_drift_and_keeps_its_labels() {
    let node = Node::take("mi300x");
    node.open();
    let labels = node.until_label("rocmcontract.io/reviewed", "true");
    node.shell("cd /sys/class/kfd/kfd/topology; rm -r nodes/$(ls nodes | sort -n | tail -1)");
    node.until_alert(
        DRIFT,
        r#"reason="DeviceLost", change=~"0000:25:00.0: present -> gone""#,
        true,
    );
    node.until_allocatable(1);
    assert_eq!(node.labels(), labels);

    node.shell("e2e/rig/hardware mi300x");
    node.until_alert(DRIFT, "", false);
    node.until_allocatable(2);
}

#[test]
#[ignore = "needs the local cluster"]
fn new_firmware_is_drift_until_acknowledged_and_an_uncorrectable_error_closes_one_gpu() {
    let node = Node::take("mi210");
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    let card = "/sys/bus/pci/devices/0000:65:00.0";
    node.shell(&format!(
        "echo 0x00000999 >{card}/fw_version/mec_fw_version; printf 'ue: 2\\nce: 0\\n' >{card}/ras/umc_err_count"
    ));

    assert_eq!(
        node.until_closed("Unhealthy")["ids"],
        json!(["0000:65:00.0"])
    );
    node.until_allocatable(3);
    node.until_event("0000:65:00.0: RAS counts 2 uncorrectable errors");
    let metric = r#"rocm_agent_gpu_offered{gpu="0000:65:00.0", verdict="Unhealthy"} == 0"#;
    until(metric, || query(metric), |series| !series.is_empty());

    node.until_alert(
        DRIFT,
        r#"reason="FirmwareChanged", change=~"0000:65:00.0: mec .* -> mec 2457""#,
        true,
    );
    run("kubectl rocm acknowledge mi210");
    node.until_alert(DRIFT, "", false);

    // The counter starts again after a reset, and then a passing test opens the GPU.
    node.shell("e2e/rig/hardware mi210");
    node.until_allocatable(4);
    node.until_alert(DRIFT, r#"reason="FirmwareChanged""#, true);
    job_lives();
}

#[test]
#[ignore = "needs the local cluster"]
fn a_slow_gpu_and_old_evidence_are_drift() {
    let cluster = WholeCluster::take();
    let node = &cluster.radeon;
    cluster.helm("--set drift.staleAfter=1s");
    node.until_alert(DRIFT, r#"reason="EvidenceStale""#, true);
    cluster.helm("--set drift.slowdownPercent=18");
    node.until_alert(DRIFT, r#"reason="EvidenceStale""#, false);

    // A simulated GPU's speed is the host's, so it is the past that is made faster.
    let speed_up_the_past = "kubectl get rocmcontract radeon -o json |
        jq '.status.accepted.results[].rates.launchNs[] = 1' | kubectl replace --subresource status -f -";
    until("the edit", || attempt(speed_up_the_past), Result::is_ok).ok();
    node.until_alert(
        DRIFT,
        r#"reason="PerformanceMoved", change=~".*its own.*""#,
        true,
    );
    run("kubectl rocm acknowledge radeon");
    node.until_alert(DRIFT, r#"reason="PerformanceMoved""#, false);
}
