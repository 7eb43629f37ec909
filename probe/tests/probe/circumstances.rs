//! A node that is short of disk, threads or permission. None of it is a GPU's fault.

use std::{fs, path::PathBuf, process};

use rocm_contract::probe::Finding;

use crate::{
    request::{Folder, failed_cases, inconclusive, tested},
    support::{eventually, simulated_after, stdout},
};

fn qualify_after(folder: &Folder, node: &[&str], script: &str) {
    stdout(&mut simulated_after(node, script, &folder.arguments()), 0);
}

#[test]
fn a_full_disk_fails_no_case() {
    let folder = Folder::new(&[128]);
    let script =
        "mkdir /dev/small; mount -t tmpfs -o size=1m small /dev/small; TMPDIR=/dev/small exec";
    qualify_after(&folder, &["gfx942"], script);
    assert!(inconclusive(&folder.report(), 0).contains("MiB free"));
}

#[test]
fn a_disk_that_fills_during_the_run_explains_a_crash_and_never_a_wrong_answer() {
    // It fills once the first code is there, which is after the probe has looked at it.
    let script = "mkdir /dev/small; mount -t tmpfs -o size=256m small /dev/small; export TMPDIR=/dev/small
        (until ls /dev/small/*/*.code; do kill -0 $$; sleep 0.02; done; fallocate -l 180m /dev/small/filler) >/dev/null 2>&1 &
        exec";
    let folder = Folder::new(&[128, 129]);
    let node = [
        "--fault",
        "128:crash support_gemm",
        "--fault",
        "129:wrong support_gemm",
        "mi210",
    ];
    qualify_after(&folder, &node, script);
    let report = folder.report();
    assert!(inconclusive(&report, 0).contains("MiB free"));
    assert_eq!(failed_cases(tested(&report, 1)), ["crossover.gemm"]);
}

/// A cgroup that limits its processes and threads, as a pod's does. Making one needs root, as `make test` does.
struct PidLimit(PathBuf);

impl PidLimit {
    fn new(limit: u32) -> Self {
        let version_1 = PathBuf::from("/sys/fs/cgroup/pids");
        let top = if version_1.exists() {
            version_1
        } else {
            "/sys/fs/cgroup".into()
        };
        let folder = top.join(format!("rocm-probe-test-{}", process::id()));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("pids.max"), limit.to_string()).unwrap();
        Self(folder)
    }
}

impl Drop for PidLimit {
    fn drop(&mut self) {
        eventually("the cgroup is empty", || fs::remove_dir(&self.0).is_ok());
    }
}

#[test]
fn a_limit_on_threads_fails_no_case_and_a_fair_one_tests_every_gpu_in_turn() {
    for (limit, is_enough) in [(3, false), (12, false), (24, false), (40, true)] {
        let (folder, cgroup) = (Folder::new(&[128, 129]), PidLimit::new(limit));
        qualify_after(
            &folder,
            &["mi210"],
            &format!("echo 0 >{}/cgroup.procs; exec", cgroup.0.display()),
        );
        for gpu in folder.report().gpus {
            match gpu.finding {
                Finding::Tested(tested) => assert!(
                    is_enough && failed_cases(&tested).is_empty(),
                    "{limit}: {tested:?}"
                ),
                Finding::Inconclusive(why) => {
                    assert!(!is_enough && why.contains("threads"), "{limit}: {why}");
                }
            }
        }
    }
}

#[test]
fn a_device_that_may_not_be_opened_is_explained_by_its_group() {
    for device in ["/dev/dri/renderD128", "/dev/kfd"] {
        let folder = Folder::new(&[128]);
        qualify_after(
            &folder,
            &["gfx942"],
            &format!("chmod 060 {device}; exec setpriv --bounding-set=-all"),
        );
        let report = folder.report();
        let why = inconclusive(&report, 0);
        assert!(
            why.contains(device) && why.contains("mode 060 and group 0"),
            "{why}"
        );
    }
}
