use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use rocm_contract::probe::{REQUEST_FILE, lock_file};
use rocm_kubelet::{Machine, Plugin, eventually, stand_in::Behaviour};

use crate::support::{AGENT, BOTH, FIRST, GPU, KFD, Rig, SECOND, STATE, judges, serves, sibling};

#[test]
fn a_gpu_that_a_pod_holds_is_probed_only_when_the_pod_has_ended() {
    let rig = Rig::with_rocm("mi300x");
    // The reply is larger than gRPC's usual limit.
    let other = "x".repeat(4800);
    rig.kubelet.pods().set(
        &[
            vec![("example.com/nic", other.as_str()); 1000],
            vec![(GPU, SECOND)],
        ]
        .concat(),
    );
    let agent = rig.agent("");
    judges(&agent, FIRST, "Unreviewed");
    judges(&agent, SECOND, "Untested");
    assert_eq!(rig.machine.probe_events("start", SECOND), 0);
    rig.kubelet.pods().set(&[]);
    judges(&agent, SECOND, "Unreviewed");
    let record = rig
        .machine
        .path(&format!("{STATE}/records/host/{SECOND}.json"));
    eventually("the record", || record.exists().then_some(())).unwrap();
    let lists = rig.kubelet.lists(GPU);
    assert!(
        lists.iter().all(|list| list.healthy() == BOTH),
        "audit closes nothing"
    );
}

#[test]
fn a_gpu_that_a_stray_process_holds_is_reported_and_not_probed() {
    let rig = Rig::with_rocm("mi300x");
    rig.hold(2);
    let agent = rig.agent("");
    agent
        .logged("HeldOutsidePods: a process holds 0000:25:00.0,")
        .unwrap();
    judges(&agent, FIRST, "Unreviewed");
    assert_eq!(rig.machine.probe_events("start", SECOND), 0);
}

#[test]
fn only_a_process_that_came_from_a_pod_withholds_the_gpu_that_it_holds() {
    let rig = Rig::new("mi300x");
    rig.hold(2);
    let in_group = |group: &str| {
        rig.machine
            .write("proc/4242/cgroup", &format!("0::{group}\n"))
            .unwrap();
    };
    in_group("/user.slice/user-1000.slice/session-2.scope");
    let agent = rig.agent("");
    agent.logged("HeldOutsidePods").unwrap();
    rig.kubelet.allocate(GPU, &[SECOND]).unwrap();
    drop(agent);

    in_group("/kubepods.slice/kubepods-pod6d1b_aa.slice/cri-containerd-12.scope");
    let _agent = rig.agent("");
    rig.offers(&[FIRST]);
    fs::remove_dir_all(rig.machine.path(&format!("{KFD}/proc/4242"))).unwrap();
    rig.offers(&BOTH);
}

#[test]
fn a_gpu_that_an_init_container_holds_is_probed_only_when_its_pod_has_ended() {
    let rig = Rig::with_rocm("mi300x");
    rig.kubelet.pods().set_init_containers(&[(GPU, SECOND)]);
    let agent = rig.agent("");
    judges(&agent, FIRST, "Unreviewed");
    agent.logged("not tested: the GPU is in use").unwrap();
    assert_eq!(rig.machine.probe_events("start", SECOND), 0);
    rig.kubelet.pods().set_init_containers(&[]);
    judges(&agent, SECOND, "Unreviewed");
}

#[test]
fn on_doubt_every_gpu_is_in_use_and_none_is_withheld() {
    type Raise = fn(&Rig);
    let doubts: [(Raise, &str); 2] = [
        (
            |rig| rig.kubelet.pods().refuse_to_list(),
            "may be in use: asking the kubelet",
        ),
        (
            |rig| fs::remove_dir(rig.machine.path(&format!("{KFD}/proc"))).unwrap(),
            "may be in use: reading KFD's",
        ),
    ];
    for (raise, reason) in doubts {
        let rig = Rig::with_rocm("mi300x");
        raise(&rig);
        let agent = rig.agent("--withhold 1");
        let untested = agent
            .logged(&format!("not tested: the GPU {reason}"))
            .unwrap();
        assert!(untested.contains(&BOTH.join(",")));
        assert_eq!(rig.first_list().healthy(), BOTH);
        judges(&agent, FIRST, "Untested");
        assert!(!rig.machine.path(&format!("{STATE}/probes")).exists());
    }
}

#[test]
fn a_full_node_withholds_one_gpu_until_it_is_tested() {
    let rig = Rig::with_rocm("mi300x");
    rig.kubelet.pods().set(&BOTH.map(|gpu| (GPU, gpu)));
    let _agent = rig.agent("--withhold 1");
    rig.offers(&[SECOND]);
    rig.kubelet.pods().set(&[(GPU, SECOND)]);
    rig.offers(&BOTH);
    assert_eq!(
        BOTH.map(|gpu| rig.machine.probe_events("passed", gpu)),
        [1, 0]
    );
}

#[test]
fn allocate_stops_the_probe_of_its_gpu_and_waits_for_it() {
    let rig = Rig::with_rocm("mi300x");
    for gpu in BOTH {
        rig.machine.begin(gpu, Behaviour::Hang).unwrap();
    }
    let agent = rig.agent("");
    rig.first_list();
    rig.probe_did("start", FIRST);
    rig.kubelet.allocate(GPU, &[FIRST]).unwrap();
    assert_eq!(
        BOTH.map(|gpu| rig.machine.probe_events("stopped", gpu)),
        [1, 0]
    );
    rig.machine.end(SECOND, Behaviour::Hang).unwrap();
    judges(&agent, SECOND, "Unreviewed");
    judges(&agent, FIRST, "Untested");
}

#[test]
fn allocate_waits_until_the_driver_has_freed_the_probes_memory() {
    let rig = Rig::with_rocm("mi300x");
    rig.machine.begin(FIRST, Behaviour::Hang).unwrap();
    let _agent = rig.agent("--vram-limit 4Gi");
    rig.first_list();
    rig.probe_did("start", FIRST);
    rig.probe_did("passed", SECOND);
    let mut jobs = fs::read_dir(rig.machine.path(STATE).join("probes")).unwrap();
    let request = fs::read_to_string(jobs.next().unwrap().unwrap().path().join(REQUEST_FILE));
    assert!(request.unwrap().contains(r#""vramLimit":4294967296"#));

    let counter = format!("sys/bus/pci/devices/{FIRST}/mem_info_vram_used");
    let set_used = |bytes: u64| {
        rig.machine.write("staged", &format!("{bytes}\n")).unwrap();
        fs::rename(rig.machine.path("staged"), rig.machine.path(&counter)).unwrap();
    };
    set_used(4 << 30);
    std::thread::scope(|scope| {
        let allocation = scope.spawn(|| rig.kubelet.allocate(GPU, &[FIRST]).unwrap());
        rig.probe_did("stopped", FIRST);
        // The other GPU finished long ago, and its record is kept only after the report has been read.
        let record = rig
            .machine
            .path(&format!("{STATE}/records/host/{SECOND}.json"));
        eventually("the report to be read", || record.exists().then_some(())).unwrap();
        assert!(!allocation.is_finished());
        set_used(12 << 20);
    });
}

#[test]
fn a_pod_that_the_kubelet_admits_without_allocate_also_stops_the_probe() {
    let rig = Rig::with_rocm("mi300x");
    rig.machine.begin(FIRST, Behaviour::Hang).unwrap();
    let _agent = rig.agent("");
    rig.probe_did("start", FIRST);
    rig.kubelet.pods().set(&[(GPU, FIRST)]);
    rig.probe_did("stopped", FIRST);
}

#[test]
fn a_probe_that_hangs_is_ended_and_fails_no_gpu() {
    let rig = Rig::with_rocm("mi300x");
    rig.machine.begin(FIRST, Behaviour::Hang).unwrap();
    let agent = rig.agent("--probe-deadline 1s");
    agent
        .logged("not tested: the probe did not end within 1s")
        .unwrap();
    judges(&agent, FIRST, "Untested");
    rig.first_list();
    rig.kubelet.allocate(GPU, &BOTH).unwrap();
    // A job's folder goes only when nothing holds its locks.
    let jobs = || {
        fs::read_dir(rig.machine.path(STATE).join("probes"))
            .unwrap()
            .count()
    };
    eventually("the probe to be gone", || (jobs() == 0).then_some(())).unwrap();
}

#[test]
fn a_probe_that_crashes_fails_no_gpu_and_its_last_words_are_kept() {
    let rig = Rig::with_rocm("mi300x");
    rig.machine.crash_probes().unwrap();
    let agent = rig.agent("");
    let problem = agent.logged("ProbeFailing").unwrap();
    assert!(
        problem.contains("SIGABRT") && problem.ends_with("the runtime fell over"),
        "{problem}"
    );
    judges(&agent, FIRST, "Untested");
    assert_eq!(rig.first_list().healthy(), BOTH);
}

#[test]
fn arguments_that_the_real_probe_refuses_keep_the_agent_unready_though_no_test_is_due() {
    let rig = Rig::new("mi300x");
    let probe = sibling("rocm-probe");
    let agent = rig.agent(&format!(
        "--probe-binary {} --probe-arg=--duration=4h",
        probe.display()
    ));
    serves(&agent, "/readyz", "unexpected argument '--duration'");
}

/// An agent with the real probe, on two simulated GPUs of which one has this fault.
fn with_the_real_probe(fault: &str) -> (Rig, Plugin) {
    let probe = sibling("rocm-probe");
    let rig = Rig::on(Machine::empty().unwrap());
    // The agent passes its probe no environment, and the simulator is preloaded through it.
    let simulator = probe.with_file_name("librocm_simulator.so");
    let script = format!(
        "#!/bin/sh\nLD_PRELOAD='{}' exec '{}' \"$@\"\n",
        simulator.display(),
        probe.display()
    );
    rig.machine.write("probe", &script).unwrap();
    fs::set_permissions(rig.machine.path("probe"), fs::Permissions::from_mode(0o755)).unwrap();

    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/simulate"));
    command.args(["--fault", fault, "mi300x"]);
    command.args([
        "sh",
        "-c",
        r#"echo && read -r _ && exec "$@""#,
        "sh",
        AGENT,
        "--standalone",
    ]);
    command.args(["--listen=127.0.0.1:0", "--probe-arg=--crossover-budget=0.1"]);
    for (flag, path) in [
        ("--kubelet-dir", "var/lib/kubelet/device-plugins"),
        ("--state-dir", STATE),
        ("--exporter-socket", "no-exporter"),
        ("--probe-binary", "probe"),
    ] {
        command.arg(flag).arg(rig.machine.path(path));
    }
    (rig, Plugin::start(&mut command).unwrap())
}

#[test]
fn the_real_probe_tells_a_gpu_that_computes_wrong_answers_from_its_neighbour() {
    let (_rig, agent) = with_the_real_probe("136:wrong case_int_divide");
    judges(&agent, FIRST, "Unreviewed");
    judges(&agent, SECOND, "Failed");
}

#[test]
fn the_real_probe_leaves_a_gpu_that_a_pod_is_given() {
    let (rig, agent) = with_the_real_probe("136:hang");
    let open_lock = || {
        let job = fs::read_dir(rig.machine.path(STATE).join("probes"))
            .ok()?
            .next()?
            .ok()?;
        fs::File::open(job.path().join(lock_file(SECOND))).ok()
    };
    let lock = eventually("the probe's folder", open_lock).unwrap();
    let is_held = || lock.try_lock().map(|()| lock.unlock()).is_err();
    eventually("the probe to begin", || is_held().then_some(())).unwrap();
    rig.first_list();
    rig.kubelet.pods().set(&[(GPU, SECOND)]);
    rig.kubelet.allocate(GPU, &[SECOND]).unwrap();
    assert!(!is_held());
    judges(&agent, FIRST, "Unreviewed");
    judges(&agent, SECOND, "Untested");
}
