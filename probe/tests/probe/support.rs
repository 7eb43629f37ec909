//! Runs rocm-probe with real ROCm, on simulated GPUs or on none.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Output},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub const PROBE: &str = env!("CARGO_BIN_EXE_rocm-probe");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Something that `e2e/install-tools` installs.
pub fn tool(name: &str) -> PathBuf {
    let default = || env::home_dir().unwrap().join(".cache/rocm-contract");
    let path = env::var_os("ROCM_CONTRACT_TOOLS")
        .map_or_else(default, PathBuf::from)
        .join(name);
    assert!(
        path.exists(),
        "{} is missing: run e2e/install-tools",
        path.display()
    );
    path
}

pub fn rocm() -> PathBuf {
    tool("rocm-6.3.3")
}

/// The real install, linked into a folder that a test may add to.
pub fn rocm_copy() -> TempDir {
    let copy = TempDir::new().unwrap();
    fs::create_dir(copy.path().join("lib")).unwrap();
    for entry in fs::read_dir(rocm().join("lib"))
        .unwrap()
        .map(Result::unwrap)
    {
        symlink(
            entry.path(),
            copy.path().join("lib").join(entry.file_name()),
        )
        .unwrap();
    }
    copy
}

/// The probe on a machine with no GPU.
pub fn probe(arguments: &str) -> Command {
    let mut command = Command::new(PROBE);
    command
        .args(arguments.split_whitespace())
        .env("ROCM_PATH", rocm());
    command
}

/// The probe under `e2e/simulate`, whose own arguments are `node`.
pub fn simulated(node: &[&str], arguments: &str) -> Command {
    let mut command = Command::new(repository().join("e2e/simulate"));
    command
        .args(node)
        .arg(PROBE)
        .args(arguments.split_whitespace());
    command
}

/// Runs the command, checks its exit status, and returns what it printed.
pub fn stdout(command: &mut Command, expected: i32) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let (stdout, stderr) = (
        String::from_utf8(stdout).unwrap(),
        String::from_utf8_lossy(&stderr),
    );
    assert_eq!(
        status.code(),
        Some(expected),
        "{command:?}\n{stdout}\n{stderr}"
    );
    stdout
}

pub fn json(command: &mut Command, expected: i32) -> Value {
    serde_json::from_str(&stdout(command.args(["-o", "json"]), expected)).unwrap()
}

/// The lines of `conformance` before its summary, and the summary.
pub fn suite(command: &mut Command, expected: i32) -> (Vec<Value>, Value) {
    let text = stdout(command.args(["-o", "jsonl"]), expected);
    let mut lines: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let summary = lines.pop().unwrap();
    assert_eq!(summary["type"], "summary");
    (lines, summary)
}

pub fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key]
        .as_str()
        .unwrap_or_else(|| panic!("no {key} in {value}"))
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_mins(2),
            "never happened: {what}"
        );
        thread::sleep(Duration::from_millis(20));
    }
}

/// The probe under `e2e/simulate`, after a shell script that changes the simulated node. It ends in `exec`.
pub fn simulated_after(node: &[&str], script: &str, arguments: &str) -> Command {
    let mut command = Command::new(repository().join("e2e/simulate"));
    command
        .args(node)
        .args(["sh", "-ec", &format!("{script} \"$@\""), "sh", PROBE])
        .args(arguments.split_whitespace());
    command
}

/// Builds the stand-in for rocBLAS at `path`.
pub fn build_rocblas(path: &Path) {
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "--crate-type=cdylib", "-L"])
        .arg(rocm().join("lib"));
    rustc
        .arg(repository().join("probe/tests/stand_in/rocblas.rs"))
        .arg("-o")
        .arg(path);
    stdout(&mut rustc, 0);
}
