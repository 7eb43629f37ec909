//! Nodes and texts that follow users' public reports.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{column, inspect, probe, run, unpack, write};

const TORCH: &str = "/opt/venv/lib/python3.12/site-packages/torch";

fn input(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/inputs")
        .join(name)
}

fn tree(name: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    unpack(&input(&format!("{name}.tar.gz")), root.path());
    root
}

fn saved(name: &str) -> Value {
    run(probe("inspect")
        .args(["-o", "json", "--from"])
        .arg(input(name)))
    .json()
}

#[test]
fn a_named_wheel_is_the_one_selected() {
    let root = tree("torch-wheel");
    let report = run(inspect(&root).args(["--rocm-path", TORCH])).json();
    let selected = ["path", "hipVersion", "rocmVersion"].map(|key| &report["toolchains"][0][key]);
    assert_eq!(selected, [TORCH, "6.4.43484", "6.4"]);
}

#[test]
fn the_wheel_of_the_python_on_path_outranks_the_variables_and_not_the_flag() {
    let root = tree("torch-wheel");
    write(root.path(), "usr/bin/python3.12", "");
    std::fs::create_dir(root.path().join("opt/venv/bin")).unwrap();
    std::os::unix::fs::symlink(
        "/usr/bin/python3.12",
        root.path().join("opt/venv/bin/python3"),
    )
    .unwrap();
    let selected = |variables: &[(&str, &str)]| {
        let report = run(inspect(&root)
            .env("ROCM_PATH", "/opt/rocm")
            .envs(variables.iter().copied()))
        .json();
        report["toolchains"][0]["path"].clone()
    };
    let in_venv = ("PATH", "/bin:/opt/venv/bin:/usr/bin");
    assert_eq!(selected(&[in_venv]), TORCH);
    assert_eq!(
        selected(&[("PYTHONPATH", TORCH.trim_end_matches("/torch"))]),
        TORCH
    );
    assert_eq!(selected(&[("PATH", "/usr/bin")]), "/opt/rocm");
    assert_eq!(
        selected(&[in_venv, ("ROCM_PROBE_ROCM_PATH", "/opt/rocm")]),
        "/opt/rocm"
    );
}

#[test]
fn a_core_install_has_its_rocm_version() {
    let root = tree("rocm-core-7.14");
    let ran = run(inspect(&root).args(["--require-rocm", "7.14.0"]));
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    assert_eq!(column(&ran.json()["toolchains"], "clangVersion"), ["23"]);
}

#[test]
fn wsl_is_called_by_its_name() {
    let root = tree("wsl");
    let report = run(&mut inspect(&root)).json();
    assert!(
        report["problems"][0]["message"]
            .to_string()
            .contains("WSL, which is not served")
    );
}

#[test]
fn an_mi325x_in_a_virtual_machine_has_its_name() {
    let root = tree("mi325x-vf");
    let report = run(&mut inspect(&root)).json();
    let device = &report["devices"][0];
    assert_eq!(
        (&device["name"], &device["virtualFunction"]),
        (&json!("AMD Instinct MI325X VF"), &json!(true))
    );
    assert_eq!(
        report["labels"]["rocmcontract.io/product"],
        "AMD_Instinct_MI325X_VF"
    );
}

#[test]
fn amd_smis_failure_is_its_own() {
    let problem = &saved("amd-smi-no-driver.txt")["problems"][0];
    assert_eq!(problem["reason"], "ToolFailed");
    assert!(
        problem["message"]
            .to_string()
            .contains("amd-smi failed: ERROR:root:Drivers not loaded")
    );
}

#[test]
fn a_table_above_usable_output_is_passed_over() {
    let report = saved("amd-smi-table-then-static.txt");
    let facts = [
        &report["devices"][0]["gfx"],
        &report["driver"]["version"],
        &report["toolchains"][0]["hipVersion"],
    ];
    assert_eq!(facts, ["gfx1201", "6.16.6", "7.1.52802"]);
}

#[test]
fn partitions_take_the_mode_that_is_printed_once() {
    let report = saved("amd-smi-cpx-mode-once.txt");
    assert_eq!(column(&report["fingerprints"], "deviceCount"), [8]);
    assert_eq!(
        report["fingerprints"][0]["platform"]["partitionMode"],
        "cpx_nps4"
    );
}

fn problems(report: &Value) -> Vec<String> {
    let text =
        |problem: &Value| format!("{} {}", problem["reason"], problem["message"]).replace('"', "");
    report["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect()
}

#[test]
fn bad_pages_and_a_narrow_link_are_problems_of_their_gpu() {
    for (name, expected) in [
        (
            "bad-pages",
            "GpuUnhealthy 0000:26:00.0: 2 of its 130 bad pages cannot be retired",
        ),
        (
            "pcie-x8-of-x16",
            "PcieDegraded 0000:26:00.0: PCIe link at x8 of x16",
        ),
    ] {
        let root = tree(name);
        let found = problems(&run(&mut inspect(&root)).json());
        assert!(
            found.iter().any(|one| one.starts_with(expected)),
            "{found:?}"
        );
        assert!(
            found.iter().all(|one| !one.contains("0000:05:00.0")),
            "{found:?}"
        );
    }
    let found = problems(&saved("amd-smi-bad-pages.txt"));
    assert!(
        found
            .iter()
            .any(|one| one.contains("bad pages exceed the threshold")),
        "{found:?}"
    );
}
