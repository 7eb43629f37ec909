//! What the agent does with its state on disk, above all while it enforces and the API server does not answer.

use std::{fs, io::Write, path::Path};

use jiff::{SignedDuration, Timestamp};
use rocm_kubelet::{Plugin, eventually, stand_in::Behaviour};
use rocm_mock_api::until;

use crate::support::{AGENT, BOTH, Cluster, FIRST, GPU, Rig, SECOND, STATE, judges};

/// A node whose GPUs have passed and are approved, with no agent and an API server that never answers.
fn cut_off() -> Cluster {
    let (cluster, agent) = Cluster::open("");
    agent.stop().unwrap();
    cluster.cut_off();
    cluster
}

/// A routine test has failed on the first GPU, and cannot report while it hangs on the second.
fn with_an_unreported_failure(cluster: &Cluster) -> Plugin {
    let rig = &cluster.rig;
    rig.machine.begin(FIRST, Behaviour::Wrong).unwrap();
    rig.machine.begin(SECOND, Behaviour::Hang).unwrap();
    let agent = cluster.agent("--retest-interval 1ms");
    rig.probe_did("failed", FIRST);
    agent
}

#[test]
fn the_first_list_comes_from_stored_evidence_unless_the_driver_has_changed() {
    let cluster @ Cluster { rig, .. } = &cut_off();
    let agent = cluster.agent("");
    assert_eq!(rig.first_list().healthy(), BOTH);
    rig.kubelet.allocate(GPU, &[SECOND]).unwrap();
    assert_eq!(rig.machine.probe_events("start", FIRST), 1);
    drop(agent);

    rig.change_driver();
    let agent = cluster.agent("");
    assert_eq!(rig.first_list().healthy(), [""; 0]);
    judges(&agent, FIRST, "Unreviewed");
    let refusal = rig.kubelet.allocate(GPU, &[FIRST]).unwrap_err();
    assert!(
        refusal.message().contains("no one has reviewed"),
        "{refusal}"
    );
}

#[test]
fn an_approval_ends_on_time_with_no_api_server() {
    let (cluster, agent) = Cluster::open("");
    let end = Timestamp::now() + SignedDuration::from_secs(5);
    cluster.review("approval", "Approved", Some(end));
    let state = || fs::read_to_string(cluster.rig.machine.path(STATE).join("state.json")).unwrap();
    until("the expiry to be saved", state, |state| {
        state.contains("expiresAt")
    });
    cluster.cut_off();
    judges(&agent, FIRST, "Expired");
    cluster.rig.offers(&[]);
    assert!(Timestamp::now() >= end);
}

#[test]
fn allocate_refuses_a_gpu_that_has_just_failed_while_its_neighbour_is_still_being_probed() {
    let cluster @ Cluster { rig, .. } = &cut_off();
    let agent = with_an_unreported_failure(cluster);
    assert_eq!(
        rig.offers(&BOTH).ids(),
        BOTH,
        "a routine test closes nothing by itself"
    );
    let refusal = rig.kubelet.allocate(GPU, &[FIRST]).unwrap_err();
    assert!(refusal.message().contains("(Failed)"), "{refusal}");
    agent.stop().unwrap();

    let _agent = cluster.agent("");
    assert_eq!(rig.first_list().healthy(), [SECOND]);
}

#[test]
fn a_failure_that_a_killed_agent_never_read_opens_nothing_after_the_restart() {
    let cluster @ Cluster { rig, .. } = &cut_off();
    let agent = with_an_unreported_failure(cluster);
    drop(agent);

    let agent = cluster.agent("");
    rig.first_list();
    assert!(rig.kubelet.allocate(GPU, &[FIRST]).is_err());
    judges(&agent, FIRST, "Failed");
}

#[test]
fn a_cut_off_state_opens_nothing_and_is_reported() {
    let cluster @ Cluster { rig, .. } = &cut_off();
    let state = rig.machine.path(STATE).join("state.json");
    fs::File::options()
        .write(true)
        .open(state)
        .unwrap()
        .set_len(900)
        .unwrap();
    let agent = cluster.agent("");
    assert_eq!(rig.first_list().healthy(), [""; 0]);
    agent.logged("StateUnreadable").unwrap();
    judges(&agent, FIRST, "Unreviewed");
}

#[test]
fn on_a_read_only_disk_a_restart_opens_nothing_until_the_api_server_confirms_it() {
    let cluster @ Cluster { rig, .. } = &cut_off();
    let read_only = r#"state=$0/var/lib/rocm-contract; mount --bind "$state" "$state" &&
        mount -o remount,bind,ro "$state" && exec "$@" --host-root "$0""#;
    rig.kubelet.forget_plugins();
    let mut command = rig.machine.command(Path::new("sh"));
    command
        .args(["-c", read_only])
        .arg(rig.machine.root())
        .arg(AGENT);
    let agent = cluster.join(&mut command);
    assert_eq!(rig.first_list().healthy(), [""; 0]);
    agent.logged("Read-only file system").unwrap();
    cluster.api.allow_all();
    rig.offers(&BOTH);
}

#[test]
fn an_agent_that_is_killed_in_mid_probe_leaves_its_successor_to_end_it() {
    let rig = Rig::with_rocm("mi300x");
    rig.machine.begin(FIRST, Behaviour::Hang).unwrap();
    let agent = rig.agent("");
    rig.probe_did("start", FIRST);
    drop(agent);
    rig.kubelet.pods().set(&[(GPU, FIRST)]);
    let _agent = rig.agent("");
    rig.first_list();
    rig.kubelet.allocate(GPU, &[FIRST]).unwrap();
    assert_eq!(rig.machine.probe_events("stopped", FIRST), 1);
}

#[test]
fn on_a_full_disk_the_agent_serves_on_and_leaves_no_stale_state_in_force() {
    let rig = Rig::new("mi300x");
    let small_disk = r#"mount -t tmpfs -o size=64k small "$0/var/lib/rocm-contract" && exec "$@" --host-root "$0""#;
    fs::create_dir(rig.machine.path(STATE)).unwrap();
    let mut command = rig.machine.command(Path::new("sh"));
    command
        .args(["-c", small_disk])
        .arg(rig.machine.root())
        .args([AGENT, "--standalone", "--pulse=1"]);
    let agent = Plugin::start(&mut command).unwrap();
    let disk = agent
        .process()
        .join("root")
        .join(rig.machine.path(STATE).strip_prefix("/").unwrap());
    let saved = || {
        eventually("a saved state", || {
            disk.join("state.json").exists().then_some(())
        })
        .unwrap();
    };
    saved();

    fs::File::create(disk.join("filler"))
        .unwrap()
        .write_all(&vec![1; 128 << 10])
        .unwrap_err();
    rig.set_errors(SECOND, 1);
    rig.offers(&[FIRST]);
    assert!(
        agent
            .logged("StateNotSaved")
            .unwrap()
            .contains("No space left")
    );
    assert!(!disk.join("state.json").exists() && disk.join("state.outdated.json").exists());

    fs::remove_file(disk.join("filler")).unwrap();
    saved();
    let state = fs::read_to_string(disk.join("state.json")).unwrap();
    assert!(state.contains("RAS counts 1"), "{state}");
}
