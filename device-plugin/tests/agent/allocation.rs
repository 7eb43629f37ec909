use std::fs;

use rocm_device_plugin::wire::device_plugin::ContainerAllocateResponse;
use rocm_hardware::{Node, Partition};
use rocm_kubelet::{Machine, eventually};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{BOTH, Cluster, FIRST, GPU, Rig, SECOND, judges, profile, serves};

fn files(grant: &ContainerAllocateResponse) -> Vec<&str> {
    assert!(
        grant
            .devices
            .iter()
            .all(|file| file.host_path == file.container_path && file.permissions == "rw")
    );
    grant
        .devices
        .iter()
        .map(|file| file.host_path.as_str())
        .collect()
}

#[test]
fn a_container_gets_amds_device_files_and_is_told_which_gpus_are_its_own() {
    let rig = Rig::on(
        Machine::with(&Node {
            partition: Partition::Dpx,
            ..profile("mi300x")
        })
        .unwrap(),
    );
    rig.install_rocm();
    let agent = rig.agent("");
    rig.first_list();
    judges(&agent, SECOND, "Unreviewed");
    let grant = rig
        .kubelet
        .allocate(GPU, &[SECOND, "amdgpu_xcp_0"])
        .unwrap();
    assert_eq!(
        files(&grant),
        [
            "/dev/kfd",
            "/dev/dri/card1",
            "/dev/dri/renderD129",
            "/dev/dri/card8",
            "/dev/dri/renderD136"
        ]
    );
    assert!(grant.mounts.is_empty() && grant.cdi_devices.is_empty());
    assert_eq!(
        grant.envs["ROCM_CONTRACT_DEVICE_IDS"],
        "amdgpu_xcp_0,0000:25:00.0"
    );
    let fingerprint = &grant.envs["ROCM_CONTRACT_FINGERPRINTS"];
    assert!(
        fingerprint.starts_with("rocmhip-") && fingerprint.len() == 24,
        "{fingerprint}"
    );
}

#[test]
fn an_unknown_id_is_refused_and_a_preference_never_is() {
    let rig = Rig::new("mi210");
    let agent = rig.agent("--exclude 25:00.0");
    rig.first_list();
    for unknown in ["0000:99:00.0", SECOND, "0000:05:00.0-slice-0", ""] {
        assert_eq!(
            rig.kubelet
                .allocate(GPU, &[FIRST, unknown])
                .unwrap_err()
                .code(),
            Code::NotFound,
            "{unknown}"
        );
    }
    serves(
        &agent,
        "/metrics",
        r#"rocm_agent_allocations_total{outcome="refused"} 4"#,
    );
    serves(
        &agent,
        "/metrics",
        "rocm_agent_allocate_duration_seconds_count 4",
    );
    assert!(agent.logged("refused: ").unwrap().contains("allocate{ids="));
    for (free, required, size, length) in [
        (&BOTH[..], &[][..], -1, 0),
        (&BOTH, &[], 9, 2),
        (&[], &BOTH, 1, 2),
        (&["unknown"], &[], 1, 1),
    ] {
        assert_eq!(
            rig.kubelet.prefer(GPU, free, required, size).unwrap().len(),
            length
        );
    }
}

#[test]
fn the_preferred_pair_shares_a_hive() {
    let rig = Rig::new("mi210");
    let _agent = rig.agent("");
    let list = rig.first_list();
    assert_eq!(
        rig.kubelet.prefer(GPU, &list.ids()[1..], &[], 2).unwrap(),
        ["0000:45:00.0", "0000:65:00.0"]
    );
}

#[test]
fn shares_of_a_gpu_have_its_device_files_once_and_its_health() {
    let rig = Rig::new("gfx90a");
    let _agent = rig.agent("-replicas 4");
    let shares = [0, 1, 2, 3].map(|slice| format!("0000:03:00.0-slice-{slice}"));
    assert_eq!(rig.first_list().healthy(), shares);
    let grant = rig
        .kubelet
        .allocate(GPU, &[&shares[0], &shares[3]])
        .unwrap();
    assert_eq!(
        files(&grant),
        ["/dev/kfd", "/dev/dri/card0", "/dev/dri/renderD128"]
    );
    rig.set_errors("0000:03:00.0", 1);
    assert_eq!(rig.offers(&[]).ids(), shares);
}

#[test]
fn cdi_names_come_with_the_device_files_and_only_while_their_spec_is_on_disk() {
    let rig = Rig::new("mi300x");
    rig.machine
        .write("run/cdi", "a file is in the folder's way")
        .unwrap();
    let agent = rig.agent("--cdi-dir /run/cdi");
    rig.first_list();
    agent.logged("CdiSpecNotWritten").unwrap();
    let without = rig.kubelet.allocate(GPU, &[SECOND]).unwrap();
    assert_eq!((files(&without).len(), without.cdi_devices.len()), (3, 0));

    fs::remove_file(rig.machine.path("run/cdi")).unwrap();
    let grant = eventually("CDI", || {
        rig.kubelet
            .allocate(GPU, &[SECOND])
            .ok()
            .filter(|grant| !grant.cdi_devices.is_empty())
    })
    .unwrap();
    assert_eq!(
        grant.cdi_devices[0].name,
        "rocmcontract.io/gpu=0000:25:00.0"
    );
    assert_eq!(files(&grant), files(&without), "for a runtime without CDI");
    let spec: Value =
        serde_json::from_slice(&fs::read(rig.machine.path("run/cdi/rocm-contract.json")).unwrap())
            .unwrap();
    let nodes = ["/dev/kfd", "/dev/dri/card8", "/dev/dri/renderD136"]
        .map(|path| json!({"path": path, "permissions": "rw"}));
    assert_eq!(spec["kind"], "rocmcontract.io/gpu");
    assert_eq!(
        spec["devices"][1],
        json!({"name": SECOND, "containerEdits": {"deviceNodes": nodes}})
    );
}

#[test]
fn a_driver_that_changed_a_moment_ago_is_seen_before_a_container_gets_its_gpu() {
    let (cluster, _agent) = Cluster::open("--pulse=3600");
    let rig = &cluster.rig;
    // No test runs, so the verdict stands still.
    rig.kubelet.pods().set(&BOTH.map(|gpu| (GPU, gpu)));
    rig.kubelet.allocate(GPU, &BOTH).unwrap();
    rig.change_driver();
    let refusal = rig.kubelet.pre_start(GPU, &BOTH).unwrap_err();
    assert!(refusal.message().contains("(Untested)"), "{refusal}");
    assert!(rig.kubelet.allocate(GPU, &[FIRST]).is_err());
}

#[test]
fn a_container_starts_again_after_a_revocation_and_not_after_a_fault() {
    let (cluster, _agent) = Cluster::open("--pulse=3600");
    let rig = &cluster.rig;
    rig.kubelet.allocate(GPU, &[FIRST]).unwrap();
    rig.kubelet.pre_start(GPU, &[FIRST]).unwrap();
    cluster.review("revocation", "Revoked", None);
    rig.offers(&[]);
    rig.kubelet.pre_start(GPU, &[FIRST]).unwrap();
    rig.set_errors(FIRST, 1);
    let refusal = rig.kubelet.pre_start(GPU, &[FIRST]).unwrap_err();
    assert!(refusal.message().contains("RAS counts 1"), "{refusal}");
}

#[test]
fn a_gpu_that_a_pod_got_under_another_name_is_in_no_list_until_that_pod_ends() {
    let rig = Rig::new("mi300x");
    rig.kubelet.pods().set(&[(GPU, FIRST)]);
    let _agent = rig.agent("--resource-naming-strategy gfx");
    let renamed = "amd.com/gfx942";
    assert_eq!(rig.kubelet.first_list(renamed).unwrap().healthy(), [SECOND]);
    assert!(rig.kubelet.allocate(renamed, &[FIRST]).is_err());
    rig.kubelet.pods().set(&[]);
    rig.kubelet
        .wait_for(renamed, |list| list.healthy() == BOTH)
        .unwrap();
}
