//! `rocm-probe inspect` and `snapshot`, run as a user runs them.
#![allow(clippy::unwrap_used)]

mod captures;
mod limits;
mod report;
mod reported_inputs;
mod snapshot;
mod tools;

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }
}

/// The probe with an empty environment, so that this machine's ROCm settings play no part.
fn probe(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rocm-probe"));
    command.env_clear().arg(subcommand);
    command
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn inspect(root: impl AsRef<Path>) -> Command {
    let mut command = probe("inspect");
    command
        .args(["-o", "json", "--host-root"])
        .arg(root.as_ref());
    command
}

fn write(root: &Path, path: &str, text: impl AsRef<[u8]>) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn install(root: &Path, prefix: &str, rocm: &str, hip: &str) {
    write(root, &format!("{prefix}/.info/version"), rocm);
    write(root, &format!("{prefix}/lib/libamdhip64.so.{hip}"), "");
    write(root, &format!("{prefix}/lib/libLLVM.so.19.1"), "");
}

/// A generated node with ROCm 6.3.3.
fn node(profile: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    rocm_hardware::Node::profile(profile)
        .unwrap()
        .write(root.path())
        .unwrap();
    install(root.path(), "opt/rocm-6.3.3", "6.3.3", "6.3.42134");
    std::os::unix::fs::symlink("/opt/rocm-6.3.3", root.path().join("opt/rocm")).unwrap();
    root
}

/// One field of each element of a list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|element| &element[field])
        .collect()
}

fn unpack(archive: &Path, into: &Path) {
    fs::create_dir_all(into).unwrap();
    assert!(
        Command::new("tar")
            .arg("-xzf")
            .arg(archive)
            .arg("-C")
            .arg(into)
            .status()
            .unwrap()
            .success()
    );
}
