//! `rocm-probe qualify`, driven as the agent drives it.

use std::{
    fs::{self, File},
    path::Path,
    process::Child,
};

use rocm_contract::probe::{REQUEST_FILE, lock_file, record_file, stop_file};
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    request::{Folder, failed_cases, inconclusive, tested},
    support::{eventually, probe, rocm_copy, stdout},
};

impl Folder {
    pub fn is_locked(&self, id: &str) -> bool {
        File::open(self.file(&lock_file(id)))
            .unwrap()
            .try_lock()
            .is_err()
    }

    /// Starts a probe whose GPU hangs, and waits for the worker that has that GPU.
    fn start_hanging(&self) -> (Child, Pid) {
        let child = self.on(&["--fault", "hang", "gfx942"]).spawn().unwrap();
        let worker = self.gpu_worker(&child, None);
        assert!(self.is_locked("128"));
        (child, worker)
    }

    /// Waits for a process, other than `earlier`, that holds the lock and has loaded HIP.
    fn gpu_worker(&self, probe: &Child, earlier: Option<Pid>) -> Pid {
        let has_hip = |pid: &Pid| {
            fs::read_to_string(format!("/proc/{pid}/maps"))
                .is_ok_and(|maps| maps.contains("libamdhip64"))
        };
        let mut worker = None;
        eventually("a worker holds the lock", || {
            let lock = self.file(&lock_file("128"));
            worker = holders_of(&lock)
                .filter(|pid| *pid != Pid::from_child(probe) && Some(*pid) != earlier)
                .find(has_hip);
            worker.is_some()
        });
        worker.unwrap()
    }
}

pub fn holders_of(file: &Path) -> impl Iterator<Item = Pid> {
    let holds = move |pid: &Pid| {
        let mut open = fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        open.any(|link| fs::read_link(link.path()).is_ok_and(|target| target == file))
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(holds)
}

#[test]
fn in_a_pod_each_requested_gpu_gets_its_own_finding() {
    let folder = Folder::new(&[131, 130, 128]);
    // 128 is withheld from the pod. 129 was not asked for, and any kernel sent to it would crash.
    let node = [
        "--only",
        "129",
        "--only",
        "130",
        "--only",
        "131",
        "--fault",
        "129:crash",
        "--fault",
        "130:wrong support_gemm",
        "mi210",
    ];
    stdout(
        folder
            .on(&node)
            .env("HIP_VISIBLE_DEVICES", "5")
            .env("ROCR_VISIBLE_DEVICES", "0"),
        0,
    );
    let report = folder.report();
    assert_eq!(report.toolchain.as_ref().unwrap().hip_version, "6.3.42134");

    let sound = tested(&report, 0);
    assert_eq!(failed_cases(sound), [""; 0]);
    assert!(
        sound.conformance.features.contains(&"mfma".into())
            && !sound.conformance.features.contains(&"wmma".into())
    );
    assert_eq!(sound.crossover.as_ref().unwrap().provider, "tiled");
    assert_eq!(
        sound.conformance.digest, "f25235ff1f225507",
        "accepted results would drift"
    );
    assert_eq!(sound.conformance.compiler_build.as_ref().unwrap().len(), 16);
    let verified = stdout(probe("verify").arg(folder.file(&record_file("131"))), 0);
    assert!(verified.contains(sound.record_digest.as_ref().unwrap()));

    let wrong = tested(&report, 1);
    assert_eq!(
        (failed_cases(wrong), &wrong.crossover),
        (vec!["crossover.gemm"], &None)
    );
    assert_ne!(wrong.conformance.digest, sound.conformance.digest);
    assert!(
        stdout(probe("verify").arg(folder.file(&record_file("130"))), 1)
            .contains("cases[crossover.gemm]: failed")
    );

    let record = fs::read_to_string(folder.file(&record_file("130"))).unwrap();
    assert!(
        record.contains(r#""provider": "tiled""#),
        "there is no rocBLAS here"
    );

    assert!(inconclusive(&report, 2).contains("renderD128"));
}

#[test]
fn one_partition_is_told_from_its_sibling_and_a_false_version_file_fails() {
    let install = rocm_copy();
    fs::create_dir_all(install.path().join("share/hip")).unwrap();
    let version = "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=4\nHIP_VERSION_PATCH=43482\n";
    fs::write(install.path().join("share/hip/version"), version).unwrap();
    let folder = Folder::new(&[129]);
    let node = ["--partition", "dpx", "--fault", "128:crash", "mi300x"];
    stdout(
        folder
            .on(&node)
            .arg("--rocm-path")
            .arg(install.path())
            .env("HSA_XNACK", "0"),
        0,
    );
    let report = folder.report();
    assert_eq!(failed_cases(tested(&report, 0)), ["api.version"]);
    assert_eq!(report.toolchain.unwrap().xnack.as_deref(), Some("0"));
}

#[test]
fn a_stop_file_frees_a_hung_gpu() {
    let folder = Folder::new(&[128]);
    let (mut child, _) = folder.start_hanging();
    File::create(folder.file(&stop_file("128"))).unwrap();
    assert!(child.wait().unwrap().success());
    eventually("the lock is free", || !folder.is_locked("128"));
    assert!(inconclusive(&folder.report(), 0).starts_with("stopped"));
}

#[test]
fn a_failure_outlasts_a_stop() {
    let folder = Folder::new(&[128]);
    let mut child = folder
        .on(&["--fault", "crash case_int_divide", "gfx942"])
        .spawn()
        .unwrap();
    // A second worker on the GPU means that a case has failed. Frozen, it can never finish the run.
    let first = folder.gpu_worker(&child, None);
    kill_process(folder.gpu_worker(&child, Some(first)), Signal::STOP).unwrap();
    File::create(folder.file(&stop_file("128"))).unwrap();
    eventually("the lock is free", || !folder.is_locked("128"));
    assert!(folder.file(&record_file("128")).exists());
    assert!(child.wait().unwrap().success());
    let report = folder.report();
    let failed = failed_cases(tested(&report, 0));
    assert_eq!(
        (failed.first(), failed.last()),
        (Some(&"int.divide"), Some(&"blas.i8"))
    );
    assert!(
        tested(&report, 0)
            .cut_short_after
            .is_some_and(|seen| (1..=4).contains(&seen))
    );
}

#[test]
fn the_lock_lasts_until_the_worker_has_followed_its_parent() {
    let folder = Folder::new(&[128]);
    let (mut child, worker) = folder.start_hanging();
    kill_process(worker, Signal::STOP).unwrap();
    eventually("the worker stops", || {
        fs::read_to_string(format!("/proc/{worker}/stat"))
            .unwrap()
            .contains(") T ")
    });
    child.kill().unwrap();
    child.wait().unwrap();
    let held_by_the_worker = folder.is_locked("128");
    kill_process(worker, Signal::CONT).unwrap();
    assert!(held_by_the_worker);
    eventually("the lock is free", || !folder.is_locked("128"));
}

#[test]
fn a_worker_killed_for_memory_is_no_failure() {
    let folder = Folder::new(&[128]);
    let (mut child, worker) = folder.start_hanging();
    kill_process(worker, Signal::KILL).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(inconclusive(&folder.report(), 0).starts_with("out of memory"));
}

#[test]
fn a_gpu_that_is_already_stopped_is_never_opened() {
    let folder = Folder::new(&[128]);
    File::create(folder.file(&stop_file("128"))).unwrap();
    stdout(&mut folder.on(&["--fault", "crash", "gfx942"]), 0);
    assert!(inconclusive(&folder.report(), 0).starts_with("stopped"));
}

#[test]
fn no_rocm_is_a_report_and_an_unknown_request_an_error() {
    let folder = Folder::new(&[128]);
    for rocm_path in [&[][..], &["--rocm-path", "/proc"]] {
        stdout(
            probe(&folder.arguments())
                .args(rocm_path)
                .env_remove("ROCM_PATH"),
            0,
        );
        let report = folder.report();
        assert!(report.toolchain.is_none() && inconclusive(&report, 0).contains("no ROCm"));
    }
    fs::write(folder.file(REQUEST_FILE), r#"{"version": 2, "gpus": []}"#).unwrap();
    stdout(&mut probe(&folder.arguments()), 2);
}

#[test]
fn a_toolchain_that_builds_nothing_fails_no_gpu() {
    let folder = Folder::new(&[128]);
    stdout(
        folder
            .on(&["gfx942"])
            .env("HIPRTC_COMPILE_OPTIONS_APPEND", "--no-such-flag"),
        0,
    );
    let report = folder.report();
    let why = inconclusive(&report, 0);
    assert!(
        why.contains("builds or loads nothing for gfx942") && why.contains("--no-such-flag"),
        "{why}"
    );
}

#[test]
fn a_soak_follows_the_suite_and_says_how_long_it_lasted() {
    let folder = Folder::new(&[128]);
    folder.ask_for_soak(1);
    stdout(&mut folder.on(&["gfx1101"]), 0);
    let report = folder.report();
    let soaked = tested(&report, 0);
    assert_eq!(failed_cases(soaked), [""; 0]);
    assert!(soaked.soaked_seconds >= Some(1), "{soaked:?}");
}
