use std::{fs, path::Path, process::Command};

use rocm_agent_core::inventory::Selector;
use rocm_device_plugin::options::parse_selector;
use rocm_device_plugin::wire::device_plugin::DevicePluginOptions;
use rocm_kubelet::{Plugin, eventually};

use crate::support::{AGENT, BOTH, GPU, Rig, serves};

fn open_files(agent: &Plugin) -> Vec<String> {
    let entries = fs::read_dir(agent.process().join("fd")).unwrap().flatten();
    entries
        .filter_map(|entry| Some(entry.path().read_link().ok()?.display().to_string()))
        .collect()
}

#[test]
fn the_arguments_of_amds_manifests_are_accepted() {
    let rig = Rig::new("mi300x");
    for flags in [
        "-logtostderr=true -stderrthreshold=INFO -v=5",
        "-logtostderr=true -stderrthreshold=INFO -v=5 -pulse=30 -resource_naming_strategy=single",
        "-pulse 0 -v 5 -alsologtostderr -vmodule plugin=2 --log_dir /tmp -log_link=x -logbuflevel -1 -log_backtrace_at a.go:1",
    ] {
        let agent = rig.agent(flags);
        assert_eq!(rig.first_list().healthy(), BOTH);
        let options = DevicePluginOptions {
            pre_start_required: true,
            get_preferred_allocation_available: true,
        };
        assert_eq!(
            rig.kubelet.registration(GPU).unwrap(),
            ("amd.com_gpu".to_owned(), options)
        );
        assert!(agent.stop().unwrap().success());
    }
}

#[test]
fn a_wrong_flag_is_named_and_exits_with_2() {
    let rig = Rig::new("mi300x");
    for (flags, named) in [
        ("-resource_naming_strategy=both", "both"),
        ("-pulse soon", "soon"),
        ("-replicas=0", "1..=256"),
        ("--include MI300X", "PCI address"),
    ] {
        let mut agent = rig.agent(flags);
        assert_eq!(agent.wait().unwrap().code(), Some(2));
        assert!(agent.log().contains(named), "{}", agent.log());
    }
    assert!(
        Command::new(AGENT)
            .arg("-help")
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn a_dropped_stream_and_a_deleted_socket_each_bring_a_new_registration() {
    let rig = Rig::new("mi300x");
    let _agent = rig.agent("");
    rig.first_list();
    rig.kubelet.forget_plugins();
    let earlier = rig.first_list();
    assert_eq!(earlier.healthy(), BOTH);

    fs::remove_file(
        rig.machine
            .path("var/lib/kubelet/device-plugins/amd.com_gpu"),
    )
    .unwrap();
    let later = rig
        .kubelet
        .wait_for(GPU, |list| list.received_at > earlier.received_at)
        .unwrap();
    assert_eq!(later.healthy(), BOTH);
    rig.kubelet.allocate(GPU, &BOTH).unwrap();
}

#[test]
fn twenty_kubelet_restarts_each_get_the_whole_list_and_leak_nothing() {
    let mut rig = Rig::new("mi300x");
    let agent = rig.agent("");
    rig.first_list();
    let watches = |files: &Vec<String>| files.iter().any(|file| file.contains("inotify"));
    let before = eventually("a watch", || Some(open_files(&agent)).filter(watches)).unwrap();
    for _ in 0..20 {
        drop(rig.kubelet);
        rig.kubelet = rig.machine.start_kubelet().unwrap();
        assert_eq!(rig.first_list().healthy(), BOTH);
    }
    eventually("files to be closed", || {
        (open_files(&agent).len() <= before.len()).then_some(())
    })
    .unwrap();
}

#[test]
fn an_agent_is_not_ready_until_a_late_kubelet_reads_its_list() {
    let rig = Rig::new("mi300x");
    let mut command = rig.command("--standalone");
    drop(rig.kubelet);
    fs::remove_dir_all(rig.machine.path("var/lib/kubelet")).unwrap();
    let agent = Plugin::start(&mut command).unwrap();
    agent.logged("KubeletUnreachable").unwrap();
    serves(
        &agent,
        "/readyz",
        "waiting for the kubelet to list amd.com/gpu",
    );
    let kubelet = rig.machine.start_kubelet().unwrap();
    assert_eq!(kubelet.first_list(GPU).unwrap().healthy(), BOTH);
    serves(&agent, "/readyz", "200 OK");
}

#[test]
fn a_deleted_socket_is_noticed_on_a_node_that_has_run_out_of_inotify_instances() {
    let rig = Rig::new("mi300x");
    // The limit is that of the agent's own user namespace.
    let exhaust = r#"echo 0 >/proc/sys/user/max_inotify_instances && exec "$@" --host-root "$0""#;
    let mut command = rig.machine.command(Path::new("sh"));
    command
        .args(["-c", exhaust])
        .arg(rig.machine.root())
        .args([AGENT, "--standalone"]);
    let agent = Plugin::start(&mut command).unwrap();
    let earlier = rig.first_list();
    fs::remove_file(
        rig.machine
            .path("var/lib/kubelet/device-plugins/amd.com_gpu"),
    )
    .unwrap();
    rig.kubelet
        .wait_for(GPU, |list| list.received_at > earlier.received_at)
        .unwrap();
    assert!(
        open_files(&agent)
            .iter()
            .all(|file| !file.contains("inotify"))
    );
}

#[test]
fn gpus_are_named_as_people_copy_them() {
    let address = |text: &str| Some(Selector::Address(text.into()));
    for (text, expected) in [
        (" GFX1036 ", Some(Selector::Gfx("gfx1036".into()))),
        ("0A:00.0", address("0000:0a:00.0")),
        ("0000:03:00.0", address("0000:03:00.0")),
        ("Discrete", Some(Selector::Integrated(false))),
        ("", None),
        ("MI300X", None),
        ("0000:05", None),
        ("5", None),
        ("amdgpu_xcp_1", None),
    ] {
        assert_eq!(parse_selector(text).ok(), expected, "{text:?}");
    }
}
