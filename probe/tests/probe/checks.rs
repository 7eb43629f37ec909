//! Users' commands as cases.

use std::fs::{self, File};

use rocm_contract::probe::{record_file, stop_file};
use serde_json::json;

use crate::{
    request::{Folder, inconclusive, tested},
    support::{eventually, probe, stdout},
};

fn check(name: &str, script: &str, timeout: &str) -> String {
    let check = json!({"name": name, "command": ["sh", "-c", script], "timeout": timeout});
    format!("--check={check}")
}

#[test]
fn a_check_sees_its_own_gpu_and_fails_by_its_exit_status_or_its_timeout() {
    let folder = Folder::new(&[136]);
    let checks = [
        check(
            "sees-its-gpu",
            "test $ROCR_VISIBLE_DEVICES = 1 && hip-workload",
            "5m",
        ),
        check(
            "fails",
            "echo starting; echo RuntimeError: loss is NaN >&2; exit 3",
            "5m",
        ),
        check("hangs", "sleep 1000 & sleep 1000", "1s"),
    ];
    // The other GPU would crash the workload.
    stdout(
        folder.on(&["--fault", "128:crash", "mi300x"]).args(checks),
        0,
    );
    let report = folder.report();
    let failures = tested(&report, 0).conformance.failures.iter();
    let failures: Vec<_> = failures
        .map(|one| (&one.case[..], &one.detail[..]))
        .collect();
    let expected = [
        ("check.fails", "exit status: 3: RuntimeError: loss is NaN"),
        ("check.hangs", "hung: no answer in 1 s"),
    ];
    assert_eq!(failures, expected);
    eventually("all that the check started has gone", || {
        !folder.is_locked("136")
    });
    let record = folder.file(&record_file("136"));
    assert!(
        fs::read_to_string(&record)
            .unwrap()
            .contains("check.sees-its-gpu")
    );
    assert!(stdout(probe("verify").arg(record), 1).contains("cases[check.fails]: failed"));
}

#[test]
fn a_gpu_is_taken_back_from_a_check() {
    let folder = Folder::new(&[128]);
    let slow = check("slow", "touch $TMPDIR/began; sleep 1000", "1h");
    let mut child = folder.on(&["gfx942"]).arg(slow).spawn().unwrap();
    eventually("the check begins", || folder.file("began").exists());
    File::create(folder.file(&stop_file("128"))).unwrap();
    assert!(child.wait().unwrap().success());
    eventually("the lock is free", || !folder.is_locked("128"));
    assert!(inconclusive(&folder.report(), 0).starts_with("stopped"));
}

#[test]
fn a_check_that_cannot_be_read_is_refused() {
    let folder = Folder::new(&[128]);
    for argument in [
        "--check=true".to_owned(),
        check("a", "true", "0s"),
        check("a", "true", "soon"),
    ] {
        stdout(probe(&folder.arguments()).arg(argument), 2);
    }
}
