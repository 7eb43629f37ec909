use std::fs;

use rocm_hardware::{Node, Partition};
use rocm_kubelet::{Exporter, Machine, eventually, stand_in::Behaviour};
use tonic::Code;

use crate::support::{BOTH, FIRST, GPU, KFD, Rig, SECOND, judges, profile, serves};

#[test]
fn a_gpu_with_errors_stays_closed_through_a_restart_until_it_passes_a_test() {
    let rig = Rig::with_rocm("mi300x");
    let agent = rig.agent("");
    judges(&agent, SECOND, "Unreviewed");
    rig.set_errors(SECOND, 2);
    assert_eq!(rig.offers(&[FIRST]).ids(), BOTH);
    judges(&agent, SECOND, "Unhealthy");
    serves(
        &agent,
        "/metrics",
        r#"rocm_agent_uncorrectable_errors_total{gpu="0000:25:00.0",node=""} 2"#,
    );
    let refusal = rig.kubelet.allocate(GPU, &BOTH).unwrap_err();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
    assert!(
        refusal
            .message()
            .contains("0000:25:00.0 is closed (Unhealthy): RAS counts 2"),
        "{refusal}"
    );
    assert!(agent.stop().unwrap().success());

    // A reboot clears the counters.
    rig.set_errors(SECOND, 0);
    rig.machine.begin(SECOND, Behaviour::Hang).unwrap();
    let agent = rig.agent("");
    assert_eq!(rig.first_list().healthy(), [FIRST]);
    agent.logged("waiting for a passing test").unwrap();
    rig.machine.end(SECOND, Behaviour::Hang).unwrap();
    rig.offers(&BOTH);
    assert_eq!(
        BOTH.map(|gpu| rig.machine.probe_events("passed", gpu)),
        [1, 2]
    );
}

#[test]
fn a_counter_that_cannot_be_read_is_not_taken_for_zero() {
    let rig = Rig::new("mi300x");
    rig.set_errors(SECOND, 2);
    let agent = rig.agent("");
    assert_eq!(rig.first_list().healthy(), [FIRST]);
    fs::write(
        rig.card(SECOND).join("ras/umc_err_count"),
        "Query currently inaccessible\n",
    )
    .unwrap();
    agent
        .logged("HealthUnreadable: the RAS counters of 0000:25:00.0")
        .unwrap();
    rig.set_errors(FIRST, 1);
    rig.offers(&[]);
    serves(
        &agent,
        "/metrics",
        r#"rocm_agent_uncorrectable_errors_total{gpu="0000:25:00.0",node=""} 2"#,
    );
    agent.stop().unwrap();

    let agent = rig.agent("");
    let closed = agent.logged(&format!("gpus=\"{SECOND}\"")).unwrap();
    assert!(
        closed.contains("closed as Unhealthy: RAS counts 2"),
        "{closed}"
    );
}

#[test]
fn deferred_errors_are_counted_and_reported() {
    let rig = Rig::new("mi300x");
    fs::write(
        rig.card(SECOND).join("ras/umc_err_count"),
        "ue: 0\nce: 0\nde: 3\n",
    )
    .unwrap();
    let agent = rig.agent("");
    agent
        .logged("DeferredErrors on 0000:25:00.0: deferred errors: 3")
        .unwrap();
    serves(
        &agent,
        "/metrics",
        r#"rocm_agent_deferred_errors_total{gpu="0000:25:00.0",node=""} 3"#,
    );
}

#[test]
fn new_firmware_brings_a_test_of_its_gpu() {
    let rig = Rig::with_rocm("mi300x");
    let agent = rig.agent("");
    judges(&agent, SECOND, "Unreviewed");
    rig.machine.begin(SECOND, Behaviour::Wrong).unwrap();
    let file = format!("sys/bus/pci/devices/{SECOND}/fw_version/mec_fw_version");
    rig.machine.write(&file, "0x00000999\n").unwrap();
    judges(&agent, SECOND, "Failed");
    assert_eq!(rig.machine.probe_events("start", FIRST), 1);
}

#[test]
fn only_the_exporters_word_unhealthy_closes_a_gpu_and_then_all_its_partitions() {
    let rig = Rig::on(
        Machine::with(&Node {
            partition: Partition::Dpx,
            ..profile("mi300x")
        })
        .unwrap(),
    );
    rig.install_rocm();
    let exporter = Exporter::start(rig.machine.root()).unwrap();
    exporter.report(&[(FIRST, ""), (SECOND, "unknown")]);
    let agent = rig.agent("");
    assert_eq!(rig.first_list().healthy().len(), 4);

    exporter.report(&[(SECOND, "unhealthy")]);
    rig.offers(&[FIRST, "amdgpu_xcp_0"]);
    exporter.fail();
    exporter.wait_until_heard().unwrap();
    agent.logged("ExporterSilent").unwrap();
    assert!(!agent.log().contains("waiting for a passing test"));
    drop(exporter);
    rig.offers(&[FIRST, "amdgpu_xcp_0", SECOND, "amdgpu_xcp_7"]);
}

#[test]
fn a_lost_gpu_is_listed_as_unhealthy_and_tested_when_it_returns() {
    let rig = Rig::with_rocm("mi300x");
    let agent = rig.agent("");
    judges(&agent, SECOND, "Unreviewed");
    let (node, aside) = (
        rig.machine.path(&format!("{KFD}/topology/nodes/2")),
        rig.machine.path("aside"),
    );
    fs::rename(&node, &aside).unwrap();
    assert_eq!(rig.offers(&[FIRST]).ids(), BOTH);
    agent
        .logged("the AMD GPU at 0000:25:00.0 (device 0x74a1) cannot compute")
        .unwrap();

    rig.machine.begin(SECOND, Behaviour::Hang).unwrap();
    fs::rename(&aside, &node).unwrap();
    eventually("a second test", || {
        (rig.machine.probe_events("start", SECOND) == 2).then_some(())
    })
    .unwrap();
    rig.offers(&[FIRST]);
    rig.machine.end(SECOND, Behaviour::Hang).unwrap();
    rig.offers(&BOTH);
}
