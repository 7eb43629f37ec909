//! Reads and writes that never return. No test here measures time: a call that waited for one would never end.

use std::fs;

use rocm_kubelet::eventually;

use crate::support::{BOTH, Cluster, FIRST, GPU, Rig, SECOND, STATE, serves};

#[test]
fn one_gpus_stuck_counter_hides_no_other_gpus_errors() {
    let rig = Rig::new("mi300x");
    let agent = rig.agent("");
    rig.first_list();
    rig.make_stuck(&format!("sys/bus/pci/devices/{FIRST}/ras/umc_err_count"));
    let problem = agent.logged("HealthUnreadable").unwrap();
    assert!(
        problem.contains(FIRST) && problem.ends_with("a read has not returned"),
        "{problem}"
    );
    rig.set_errors(SECOND, 9);
    rig.offers(&[FIRST]);
}

#[test]
fn allocate_and_a_revocation_wait_for_neither_the_disk_nor_sysfs() {
    let (cluster, agent) = Cluster::open("");
    let rig = &cluster.rig;
    let state = || fs::read_to_string(rig.machine.path(STATE).join("state.json")).unwrap();
    eventually("the approval to be saved", || {
        state().contains("admin").then_some(())
    })
    .unwrap();
    for file in [
        &format!("{STATE}/state.json.new"),
        "sys/module/amdgpu/version",
        &format!("sys/bus/pci/devices/{FIRST}/ras/umc_err_count"),
        "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
    ] {
        rig.make_stuck(file);
    }
    let saved = state();
    for gpu in BOTH {
        rig.kubelet.allocate(GPU, &[gpu]).unwrap();
    }
    serves(&agent, "/readyz", "a read of sysfs to return");
    cluster.review("revocation", "Revoked", None);
    rig.offers(&[]);
    assert!(
        rig.kubelet
            .allocate(GPU, &[FIRST])
            .unwrap_err()
            .message()
            .contains("Revoked")
    );
    assert_eq!(state(), saved, "the disk was not stuck");
}
