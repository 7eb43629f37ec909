use std::fs;

use rocm_hardware::{Node, Partition};
use rocm_kubelet::{Machine, Plugin, stand_in::Behaviour};

use crate::support::{BOTH, FIRST, GPU, KFD, Rig, SECOND, judges, profile, serves};

fn split(partition: Partition) -> Node {
    Node {
        partition,
        ..profile("mi300x")
    }
}

#[test]
fn all_64_partitions_are_listed_with_amds_ids_also_after_a_restart() {
    let rig = Rig::new("mi300x8-cpx");
    let of_board = |board: usize| {
        let others = (7 * board..7 * board + 7).map(|number| format!("amdgpu_xcp_{number}"));
        std::iter::once(format!("0000:{:02x}:00.0", 5 + 0x20 * board)).chain(others)
    };
    let expected: Vec<String> = (0..8).flat_map(of_board).collect();
    for _ in 0..2 {
        let agent = rig.agent("");
        let list = rig.first_list();
        assert_eq!(list.healthy(), expected);
        let hints = list
            .devices
            .iter()
            .map(|device| device.topology.as_ref().unwrap().nodes[0].id);
        assert_eq!(hints.collect::<Vec<_>>(), [[0; 32], [1; 32]].concat());
        serves(
            &agent,
            "/metrics",
            r#"rocm_agent_kubelet_connected{resource="amd.com/gpu"} 1"#,
        );
        let preferred = rig
            .kubelet
            .prefer(GPU, &list.ids(), &["amdgpu_xcp_55"], 32)
            .unwrap();
        assert!(
            preferred.len() == 32 && preferred.iter().all(|id| expected[32..].contains(id)),
            "{preferred:?}"
        );
    }
}

#[test]
fn partitions_are_found_with_dotted_names_ids_of_their_own_and_no_numa_node() {
    let rig = Rig::on(Machine::with(&split(Partition::Dpx)).unwrap());
    for number in [0, 7] {
        let folder = |separator| {
            rig.machine.path(&format!(
                "sys/devices/platform/amdgpu_xcp{separator}{number}"
            ))
        };
        fs::rename(folder('_'), folder('.')).unwrap();
    }
    let properties = rig
        .machine
        .path(&format!("{KFD}/topology/nodes/2/properties"));
    let shared = format!("unique_id {}", profile("mi300x").cards[0].unique_id);
    let text = fs::read_to_string(&properties).unwrap();
    assert!(text.contains(&shared));
    fs::write(&properties, text.replace(&shared, "unique_id 77")).unwrap();
    fs::write(rig.card(FIRST).join("numa_node"), "-1\n").unwrap();
    fs::remove_file(rig.card(SECOND).join("numa_node")).unwrap();

    let _agent = rig.agent("");
    let list = rig.first_list();
    assert_eq!(
        list.healthy(),
        [FIRST, "amdgpu_xcp.0", SECOND, "amdgpu_xcp.7"]
    );
    assert!(list.devices.iter().all(|device| device.topology.is_none()));
    assert_eq!(
        rig.kubelet
            .prefer(GPU, &list.ids(), &["amdgpu_xcp.0"], 2)
            .unwrap(),
        ["amdgpu_xcp.0", FIRST]
    );
}

#[test]
fn a_gpu_that_lacks_a_partition_is_served_and_reported() {
    let rig = Rig::on(Machine::with(&split(Partition::Cpx)).unwrap());
    fs::remove_dir_all(rig.machine.path(&format!("{KFD}/topology/nodes/16"))).unwrap();
    let agent = rig.agent("");
    assert_eq!(rig.first_list().healthy().len(), 15);
    agent
        .logged("PartitionsMissing: 0000:25:00.0 has 7 of 8")
        .unwrap();
}

#[test]
fn the_agent_says_what_is_missing_and_serves_each_gpu_as_it_appears() {
    let rig = Rig::on(Machine::empty().unwrap());
    let agent = rig.agent("");
    agent.logged("NoDriver").unwrap();
    serves(&agent, "/readyz", "200 OK");

    let whole = Machine::with(&profile("mi300x")).unwrap();
    let drm = format!("sys/bus/pci/devices/{SECOND}/drm");
    for (late, aside) in [
        (KFD, "kfd-link"),
        ("sys/devices/virtual/kfd", "kfd"),
        (&drm, "drm"),
    ] {
        fs::rename(whole.path(late), whole.path(aside)).unwrap();
    }
    fs::rename(whole.path("sys"), rig.machine.path("sys/next")).unwrap();
    for entry in fs::read_dir(rig.machine.path("sys/next"))
        .unwrap()
        .flatten()
    {
        fs::rename(
            entry.path(),
            rig.machine.path("sys").join(entry.file_name()),
        )
        .unwrap();
    }
    agent.logged("NoKfd").unwrap();
    assert_eq!(rig.kubelet.resources(), [""; 0]);

    fs::rename(
        whole.path("kfd"),
        rig.machine.path("sys/devices/virtual/kfd"),
    )
    .unwrap();
    rig.offers(&[FIRST]);
    agent.logged("NoRocm").unwrap();
    fs::rename(whole.path("drm"), rig.machine.path(&drm)).unwrap();
    rig.offers(&BOTH);
    rig.install_rocm();
    judges(&agent, SECOND, "Unreviewed");
}

#[test]
fn repartitioning_moves_the_resources_and_calls_for_a_new_test() {
    let rig = Rig::with_rocm("mi300x");
    let agent = rig.agent("-resource_naming_strategy=mixed");
    assert_eq!(
        rig.kubelet
            .first_list("amd.com/spx_nps1")
            .unwrap()
            .healthy(),
        BOTH
    );
    judges(&agent, FIRST, "Unreviewed");

    // The new test does not end yet, so the old evidence is all that there is.
    rig.machine.begin("amdgpu_xcp_0", Behaviour::Hang).unwrap();
    split(Partition::Dpx).write(rig.machine.root()).unwrap();
    rig.kubelet
        .wait_for("amd.com/dpx_nps1", |list| list.devices.len() == 4)
        .unwrap();
    rig.kubelet
        .wait_for("amd.com/spx_nps1", |list| list.devices.is_empty())
        .unwrap();
    judges(&agent, "amdgpu_xcp_0", "Untested");
    let old_socket = rig
        .machine
        .path("var/lib/kubelet/device-plugins/amd.com_spx_nps1");
    rocm_kubelet::eventually("the old socket to go", || {
        (!old_socket.exists()).then_some(())
    })
    .unwrap();
    rig.machine.end("amdgpu_xcp_0", Behaviour::Hang).unwrap();
    rig.kubelet
        .wait_for("amd.com/dpx_nps1", |list| list.healthy().len() == 4)
        .unwrap();
    judges(&agent, "amdgpu_xcp_0", "Unreviewed");
    judges(&agent, FIRST, "Unreviewed");
    assert!(rig.machine.probe_events("passed", FIRST) >= 2);
}

#[test]
fn a_node_with_two_partition_modes_is_served_under_every_strategy() {
    let rig = Rig::on(Machine::with(&split(Partition::Cpx)).unwrap());
    for node in 10..=16 {
        fs::remove_dir_all(rig.machine.path(&format!("{KFD}/topology/nodes/{node}"))).unwrap();
    }
    fs::write(rig.card(SECOND).join("current_compute_partition"), "SPX\n").unwrap();
    let table: [(&str, &[(&str, usize)]); 3] = [
        ("single", &[("gpu", 9)]),
        ("mixed", &[("cpx_nps1", 8), ("spx_nps1", 1)]),
        ("gfx", &[("gfx942", 9)]),
    ];
    for (strategy, expected) in table {
        let _agent = rig.agent(&format!("-resource_naming_strategy {strategy}"));
        for (name, count) in expected {
            let resource = format!("amd.com/{name}");
            assert_eq!(
                rig.kubelet.first_list(&resource).unwrap().healthy().len(),
                *count
            );
            assert_eq!(
                rig.kubelet.registration(&resource).unwrap().0,
                format!("amd.com_{name}")
            );
        }
    }
}

#[test]
fn the_device_count_that_amd_documents_is_honoured() {
    let rig = Rig::new("mi210");
    let _agent =
        Plugin::start(rig.command("--standalone").env("AMD_GPU_DEVICE_COUNT", "2")).unwrap();
    assert_eq!(rig.first_list().ids(), BOTH);
}

#[test]
fn an_integrated_gpu_beside_a_discrete_one_is_served_only_if_asked_for() {
    let rig = Rig::new("radeon");
    for (flags, expected) in [
        ("", "0000:03:00.0"),
        (
            "--include integrated,discrete --exclude gfx1101",
            "0000:12:00.0",
        ),
    ] {
        let _agent = rig.agent(flags);
        assert_eq!(rig.first_list().ids(), [expected]);
    }
}

#[test]
fn the_group_that_a_pod_needs_is_that_of_the_kfd_device() {
    let rig = Rig::new("mi300x");
    rig.machine.write("dev/kfd", "").unwrap();
    let agent = rig.agent("");
    // The agent's user namespace shows this process's group as 0.
    agent.logged("device_group_id=0").unwrap();
}
