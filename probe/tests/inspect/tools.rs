//! `--tools`, with scripts in the tools' places.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{column, inspect, install, node, probe, run, write};

pub const HIPCC: &str = "HIP version: 6.3.42134-9a63ab0\nclang version 19.1.7\n";
/// The generated RX 7800 XT, under `HSA_OVERRIDE_GFX_VERSION=11.0.0`.
pub const ROCMINFO: &str = "ROCk module version 6.10.5 is loaded\nAgent 1\nName: gfx1100\nDevice Type: GPU\n\
    Chip ID: 29822(0x747e)\nBDFID: 768\nCompute Unit: 60\n*** Done ***\n";

fn add_script(root: &Path, path: &str, script: &str) {
    write(root, "script", format!("#!/bin/sh\n{script}\n"));
    // Another process writes the program: one that this process wrote could still be open in a forked test.
    let mut install = std::process::Command::new("install");
    assert!(
        install
            .arg("-D")
            .arg(root.join("script"))
            .arg(root.join(path))
            .status()
            .unwrap()
            .success()
    );
}

/// The report, when the only tools on PATH are these shell scripts.
fn with_tools(root: &Path, scripts: &[(&str, String)], timeout: &str) -> Value {
    for (name, script) in scripts {
        add_script(root, &format!("bin/{name}"), script);
    }
    run(inspect(root)
        .args(["--tools", "--tool-timeout", timeout])
        .env("PATH", root.join("bin")))
    .json()
}

fn prints(text: &str) -> String {
    format!("printf '%s' '{text}'")
}

fn messages(report: &Value) -> String {
    json!(column(&report["problems"], "message")).to_string()
}

#[test]
fn tools_that_agree_raise_nothing() {
    let root = node("gfx1101");
    let scripts = [
        ("rocminfo", prints(&ROCMINFO.replace("gfx1100", "gfx1101"))),
        ("hipcc", prints(HIPCC)),
    ];
    let report = with_tools(root.path(), &scripts, "60");
    assert_eq!(
        (&report["available"], &report["problems"]),
        (&json!(true), &json!([]))
    );
    assert_eq!(
        report["fingerprints"],
        run(&mut inspect(&root)).json()["fingerprints"]
    );
}

#[test]
fn disagreements_are_reported_and_sysfs_stands() {
    let root = node("radeon");
    let rocminfo = prints(&ROCMINFO.replace("6.10.5", "6.12.12"));
    let report = with_tools(
        root.path(),
        &[
            ("rocminfo", rocminfo),
            ("hipcc", prints(&HIPCC.replace("6.3.", "6.4."))),
        ],
        "60",
    );
    assert_eq!(report["devices"][0]["gfx"], "gfx1101");
    for words in [
        "0000:03:00.0: gfx is gfx1101 in sysfs but gfx1100 in rocminfo, as under HSA_OVERRIDE_GFX_VERSION",
        "sysfs has 2 devices and rocminfo lists 1",
        "but 6.12.12 in rocminfo",
        "with HIP 6.4.42134",
    ] {
        assert!(messages(&report).contains(words), "{}", messages(&report));
    }
}

#[test]
fn a_tool_that_fails_with_status_zero_has_failed() {
    let root = node("gfx1101");
    let report = with_tools(
        root.path(),
        &[(
            "rocm-smi",
            "echo 'ERROR:root:Driver not initialized' >&2".into(),
        )],
        "60",
    );
    assert_eq!(report["available"], false);
    assert!(messages(&report).contains("rocm-smi failed: ERROR:root:Driver not initialized"));
}

#[test]
fn a_tool_that_hangs_is_stopped_with_its_children() {
    let root = node("gfx1101");
    let pid_file = root.path().join("pid");
    let script = format!("/bin/sleep 600 & echo $! > {}; wait", pid_file.display());
    let report = with_tools(root.path(), &[("rocminfo", script)], "2");
    assert_eq!(report["available"], false);
    assert!(messages(&report).contains("rocminfo failed: it timed out after 2 s"));
    let command_line = format!(
        "/proc/{}/cmdline",
        fs::read_to_string(pid_file).unwrap().trim()
    );
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        fs::read(&command_line).unwrap_or_default().is_empty()
    };
    assert!((0..600).any(has_ended));
}

#[test]
fn with_no_tools_the_report_says_that_nothing_was_compared() {
    let report = with_tools(node("gfx1101").path(), &[], "60");
    assert_eq!(column(&report["problems"], "reason"), ["ToolsMissing"]);
}

#[test]
fn the_tools_are_those_of_the_required_install() {
    let here = tempfile::TempDir::new().unwrap();
    for (folder, version) in [("five", "5.7.1"), ("seven", "7.0.2")] {
        install(here.path(), folder, version, version);
        add_script(
            here.path(),
            &format!("{folder}/bin/hipcc"),
            &prints(&format!("HIP version: {version}\n")),
        );
    }
    let mut command = probe("inspect");
    command.args(["-o", "json"]);
    command
        .args(["--tools", "--require-rocm", "7", "--rocm-path"])
        .arg(here.path().join("five"));
    let report = run(command
        .env("ROCM_PATH", here.path().join("seven"))
        .env("PATH", ""))
    .json();
    assert!(
        report["sources"].to_string().contains("seven/bin/hipcc"),
        "{}",
        report["sources"]
    );
}
