//! The portable back end, on whatever Vulkan device the machine has. Mesa's lavapipe is enough.

use serde_json::{Value, json};

use crate::support::{probe, stdout, suite, text};

#[test]
fn the_portable_subset_passes() {
    let (lines, summary) = suite(&mut probe("conformance --backend vulkan"), 0);
    for line in &lines {
        let is_portable = rocm_probe::suite::harness::shader(text(line, "name")).is_some();
        assert_eq!(
            text(line, "status"),
            if is_portable { "pass" } else { "unsupported" },
            "{line}"
        );
    }
    assert!(summary["pass"].as_u64() >= Some(10));
}

#[test]
fn it_still_answers_with_no_vendor_stack() {
    let file = tempfile::NamedTempFile::new().unwrap();
    stdout(
        probe("accept --backend vulkan --crossover-budget 0.2 --out")
            .arg(file.path())
            .env_remove("ROCM_PATH"),
        0,
    );
    let record: Value = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
    assert_eq!(record["provider"], "wgpu");
    assert_eq!(
        record["vendorAbsent"],
        json!({"byName": "not-available", "auto": "cpu/absent", "portableAnswers": true})
    );
}

#[test]
fn no_driver_is_a_skip() {
    let mut command = probe("conformance --backend vulkan");
    let (lines, _) = suite(
        command
            .env("VK_ICD_FILENAMES", "/dev/null")
            .env("VK_DRIVER_FILES", "/dev/null"),
        1,
    );
    assert_eq!(lines[0]["type"], "skip");
}
