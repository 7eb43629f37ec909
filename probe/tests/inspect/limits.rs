//! Input whose cost would grow faster than its size, read with 1 GiB of address space and a minute of CPU.

use std::{fmt::Write, path::Path, process::Command};

use serde_json::json;
use tempfile::TempDir;

use crate::{Ran, run, write};

fn limited(flag: &str, input: &Path) -> Ran {
    let mut command = Command::new("/usr/bin/prlimit");
    command.env_clear().args([
        "--as=1073741824",
        "--cpu=60",
        env!("CARGO_BIN_EXE_rocm-probe"),
    ]);
    run(command.args(["inspect", "-o", "json", flag]).arg(input))
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, number| {
        _ = write!(text, "{}", item(number));
        text
    })
}

#[test]
fn tool_output_is_read_or_refused_within_the_limits() {
    let long = "A".repeat(1 << 20);
    let keys = numbered(100_000, |number| format!("KEY{number}: 1\n"));
    let members = numbered(100_000, |number| format!("\"k{number}\":1,"));
    let scratch = TempDir::new().unwrap();
    for (text, status, words) in [
        (format!("GPU: 0\n{long}:\n{keys}"), 2, "limit of 128 bytes"),
        (format!("GPU: 0\n{}:\n{keys}", &long[..128]), 0, ""),
        (
            format!("[{{\"gpu\":0,\"{long}\":{{{members}\"k\":1}}}}]"),
            0,
            "",
        ),
        ("{\"a\":1}".repeat(400_000), 2, "not recognised"),
        (
            format!("[{{}}{}]", ",0".repeat(4 << 20)),
            2,
            "limit of 500000",
        ),
    ] {
        write(scratch.path(), "text", text);
        let ran = limited("--from", &scratch.path().join("text"));
        assert!(
            ran.status == status && ran.stderr.contains(words),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_snapshot_that_names_too_many_installs_is_refused() {
    let scratch = TempDir::new().unwrap();
    let paths: Vec<_> = (0..200_000)
        .map(|number| ("ROCM_PATH", format!("/{number}")))
        .collect();
    write(
        scratch.path(),
        "snapshot.json",
        json!({"version": 1, "namedPaths": paths}).to_string(),
    );
    let mut tar = Command::new("tar");
    run(tar
        .args(["-czf", "many", "snapshot.json"])
        .current_dir(&scratch));
    let ran = limited("--host-root", &scratch.path().join("many"));
    assert!(
        ran.status == 2 && ran.stderr.contains("the limit is 256"),
        "{}",
        ran.stderr
    );
}
