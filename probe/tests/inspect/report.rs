//! The report's contents and formats, and the requirements.

use std::{fs::File, process::Stdio};

use rocm_hardware::{Card, Model, Node};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{column, inspect, install, node, probe, run, write};

#[test]
fn the_json_has_the_promised_names() {
    let root = node("radeon");
    let report = run(&mut inspect(&root)).json();
    assert_eq!(
        (&report["available"], &report["driver"]["version"]),
        (&json!(true), &json!("6.10.5"))
    );
    let expected = json!({"id": "0000:03:00.0", "gfx": "gfx1101", "computeUnits": 60, "vramBytes": 17_163_091_968_u64,
        "wavefrontSize": 32, "pciAddress": "0000:03:00.0", "renderMinor": 128, "integrated": false, "selected": true});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&report["devices"][0][field], value, "{field}");
    }
    let toolchain = &report["toolchains"][0];
    assert_eq!(
        ["hipVersion", "clangVersion", "rocmVersion"].map(|name| &toolchain[name]),
        ["6.3.42134", "19.1", "6.3.3"]
    );
    assert_eq!(
        column(&report["fingerprints"], "fingerprint"),
        [&report["labels"]["rocmcontract.io/fingerprint"]]
    );
    assert_eq!(report["labels"]["rocmcontract.io/gfx"], "gfx1101");
    assert!(!report.to_string().contains("null"));
}

#[test]
fn the_fingerprint_is_the_agents() {
    let root = node("mi300x");
    let scanned = rocm_host::scan(root.path());
    let overrides = rocm_host::installs::Overrides::among([("HSA_XNACK".into(), "1".into())]);
    let toolchain = rocm_host::installs::find(root.path(), &[])
        .unwrap()
        .unwrap()
        .toolchain(&overrides)
        .unwrap();
    let combination = rocm_contract::identity::Combination::new(
        &scanned.devices[0].platform(&scanned.driver),
        &toolchain,
    );
    let report = run(inspect(&root).env("HSA_XNACK", "1")).json();
    assert_eq!(
        report["fingerprints"][0]["fingerprint"],
        combination.fingerprint()
    );
}

#[test]
fn a_machine_with_no_gpu_is_unavailable_with_the_reason() {
    let root = TempDir::new().unwrap();
    let ran = run(&mut inspect(&root));
    assert_eq!((ran.status, &ran.json()["available"]), (0, &json!(false)));
    assert_eq!(
        column(&ran.json()["problems"], "reason"),
        ["NoDriver", "NoRocm"]
    );
}

#[test]
fn availability_needs_a_device_a_driver_version_and_hip() {
    for removed in [
        &["opt"][..],
        &["sys/devices/virtual/kfd"],
        &["sys/module", "proc"],
    ] {
        let root = node("gfx90a");
        for path in removed {
            std::fs::remove_dir_all(root.path().join(path)).unwrap();
        }
        let report = run(&mut inspect(&root)).json();
        assert_eq!(
            (&report["available"], &report["fingerprints"]),
            (&json!(false), &json!([])),
            "{removed:?}"
        );
    }
}

#[test]
fn the_primary_device_is_discrete_then_largest_then_widest_then_first() {
    let base = Model::for_gfx("gfx1101").unwrap();
    let wider = Model {
        compute_units: 96,
        ..base
    };
    let larger = Model {
        vram_bytes: 20 << 30,
        compute_units: 8,
        ..base
    };
    let apu = Model::for_gfx("gfx1036").unwrap();
    for models in [
        [apu, base, base],
        [base, wider, wider],
        [wider, larger, apu],
    ] {
        let root = TempDir::new().unwrap();
        Node::new(
            models
                .into_iter()
                .zip(3..)
                .map(|(model, bus)| Card::new(model, bus))
                .collect(),
        )
        .write(root.path())
        .unwrap();
        assert_eq!(
            column(&run(&mut inspect(&root)).json()["devices"], "selected"),
            [false, true, false]
        );
    }
}

#[test]
fn every_format_tells_the_same_and_names_stay_text() {
    let root = node("gfx90a");
    write(
        root.path(),
        "sys/bus/pci/devices/0000:03:00.0/product_name",
        "a|b <i>\x1b[2J",
    );
    write(
        root.path(),
        "sys/bus/pci/devices/0000:03:00.0/ras/umc_err_count",
        "ue: 1\nce: 3\nde: 2\n",
    );
    let as_format = |format| {
        run(probe("inspect")
            .args(["-o", format, "--host-root"])
            .arg(root.path()))
        .stdout
    };
    let report = run(&mut inspect(&root)).json();
    assert_eq!(
        serde_saphyr::from_str::<Value>(&as_format("yaml")).unwrap(),
        report
    );
    for text in [as_format("table"), as_format("markdown")] {
        assert!(
            text.contains(report["fingerprints"][0]["fingerprint"].as_str().unwrap())
                && !text.contains('\x1b')
        );
        assert!(
            ["Sources", "Without ROCm", "does not claim"]
                .iter()
                .all(|title| text.contains(title))
        );
    }
    assert!(as_format("table").contains(" 1/2/3 "));
    assert!(as_format("markdown").contains(r"a\|b \<i\>"));
}

#[test]
fn requirements_pass_warn_or_fail() {
    let root = node("radeon");
    install(root.path(), "opt/rocm-5.7.1", "5.7.1-98", "5.7.31921");
    write(
        root.path(),
        "sys/bus/pci/devices/0000:03:00.0/product_name",
        "AMD Radeon RX 7800 XT",
    );
    let cases: [(&[&str], i32, &str); 10] = [
        (
            &["--require-rocm", "6.3.3", "--require-hip-patch", "42134"],
            0,
            "",
        ),
        (
            &["--require-rocm", "5.7.1", "--require-hip-patch", "31921"],
            0,
            "",
        ),
        (
            &["--require-rocm", "6.2.2"],
            0,
            "warning: ROCm 6.2.2 is required; using 6.3.3",
        ),
        (&["--require-rocm", "7.0"], 1, "found 6.3.3, 5.7.1-98"),
        (&["--require-rocm", "latest"], 2, "expected a version"),
        (
            &["--require-hip-patch", "4213"],
            1,
            "the HIP version is 6.3.42134",
        ),
        (&["--require-device", "rx 7800 xt"], 0, ""),
        (&["--require-device", "gfx1101"], 0, ""),
        (&["--require-device", "gfx110"], 1, "the primary device is"),
        (&["--require-device", "gfx1036"], 1, "the primary device is"),
    ];
    for (arguments, status, message) in cases {
        let ran = run(inspect(&root).args(arguments));
        assert_eq!(
            (ran.status, ran.stderr.is_empty()),
            (status, message.is_empty()),
            "{arguments:?}"
        );
        assert!(ran.stderr.contains(message), "{}", ran.stderr);
    }
}

#[test]
fn the_flag_and_the_variables_are_searched_in_order() {
    let root = node("gfx90a");
    for name in ["flag", "cubecl", "rocm", "hip"] {
        install(root.path(), name, "6.0.0", "6.0.1");
    }
    let variables = [
        ("HIP_PATH", "/hip"),
        ("ROCM_PATH", "/rocm"),
        ("CUBECL_ROCM_PATH", "/cubecl"),
    ];
    let report = run(inspect(&root)
        .args(["--rocm-path", "/flag"])
        .envs(variables))
    .json();
    assert_eq!(
        column(&report["toolchains"], "path"),
        ["/flag", "/cubecl", "/rocm", "/hip", "/opt/rocm-6.3.3"]
    );
    let wrong = run(inspect(&root).env("ROCM_PATH", "/proc"));
    assert!(
        wrong.status == 2
            && wrong
                .stderr
                .contains("ROCM_PATH names /proc, which holds no ROCm")
    );
}

#[test]
fn saved_output_comes_from_files_and_standard_input() {
    let scratch = TempDir::new().unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{}", crate::tools::HIPCC)
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    write(scratch.path(), "hipcc", utf16);
    write(scratch.path(), "rocminfo", crate::tools::ROCMINFO);
    write(
        scratch.path(),
        "failed",
        "ERROR:root:Driver not initialized",
    );
    File::create(scratch.path().join("huge"))
        .unwrap()
        .set_len((16 << 20) + 1)
        .unwrap();
    let from = |files: &[&str]| {
        let stdin = Stdio::from(File::open(scratch.path().join("rocminfo")).unwrap());
        let arguments = files.iter().flat_map(|file| ["--from", file]);
        run(probe("inspect")
            .args(["-o", "json"])
            .args(arguments)
            .current_dir(&scratch)
            .stdin(stdin))
    };
    let report = from(&["-", "hipcc"]).json();
    assert_eq!(
        (&report["available"], &report["devices"][0]["gfx"]),
        (&json!(true), &json!("gfx1100"))
    );
    assert_eq!(from(&["-", "hipcc", "failed"]).json()["available"], false);
    for (file, cause) in [("huge", "16 MiB"), ("absent", "No such file")] {
        let ran = from(&[file]);
        assert!(
            ran.status == 2 && ran.stderr.contains(file) && ran.stderr.contains(cause),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn labels_never_rest_on_unknown_facts() {
    let scratch = TempDir::new().unwrap();
    write(
        scratch.path(),
        "smi",
        r#"{"card0": {"Card series": "MI210"}, "system": {"Driver version": "6.8.5"}}"#,
    );
    let report = run(probe("inspect")
        .args(["-o", "json", "--from", "smi"])
        .current_dir(&scratch))
    .json();
    assert_eq!(
        report["labels"],
        json!({"rocmcontract.io/product": "MI210", "rocmcontract.io/driver-version": "6.8.5"})
    );
}

#[test]
fn an_install_of_this_machine_is_never_taken_for_the_nodes() {
    let (root, here) = (node("radeon"), TempDir::new().unwrap());
    install(here.path(), "rocm", "6.4.0", "6.4.1");
    let local = here.path().join("rocm");
    for command in [
        inspect(&root).arg("--rocm-path").arg(&local),
        inspect(&root).env("ROCM_PATH", &local),
    ] {
        let ran = run(command);
        assert!(
            ran.status == 2 && ran.stderr.contains("--try-local-rocm"),
            "{}",
            ran.stderr
        );
    }
    let report = run(inspect(&root).arg("--try-local-rocm").arg(&local)).json();
    assert_eq!(
        column(&report["toolchains"], "hipVersion"),
        ["6.4.1", "6.3.42134"]
    );
    assert_eq!(
        report["toolchains"][0]["sources"][0],
        "found by --try-local-rocm"
    );
}

#[test]
fn a_named_install_that_cannot_run_is_an_error() {
    let root = node("radeon");
    write(root.path(), "srv/rocm/.info/version", "6.4.0");
    let ran = run(inspect(&root).args(["--rocm-path", "/srv/rocm"]));
    assert!(
        ran.status == 2 && ran.stderr.contains("no libamdhip64.so"),
        "{}",
        ran.stderr
    );
}
