//! `rocm-probe conformance` with the real hiprtc, HIP and ROCr.

use std::collections::BTreeSet;

use crate::support::{probe, simulated, stdout, suite, text};

#[test]
fn a_case_line_has_every_promised_field() {
    let (lines, summary) = suite(
        &mut simulated(&["gfx942"], "conformance --case math.expf"),
        0,
    );
    let line = &lines[0];
    let words =
        ["type", "name", "category", "target", "status", "detail"].map(|key| text(line, key));
    assert_eq!(words, ["case", "math.expf", "math", "gfx942", "pass", ""]);
    assert_eq!(text(line, "checksum").len(), 16);
    let number = |key: &str| line[key].as_f64().unwrap();
    assert!(0.0 < number("max_abs_error") && number("max_abs_error") <= number("tolerance"));
    for key in ["compile_ns", "launch_read_ns"] {
        assert!(number(key) > 0.0 && summary[key] == line[key]);
    }
}

#[test]
fn a_fault_is_charged_to_its_case_and_its_gpu_alone() {
    let node = [
        "--fault",
        "128:wrong case_int_divide",
        "--fault",
        "129:crash case_int_divide",
        "--fault",
        "130:hang case_int_divide",
        "mi210",
    ];
    let arguments =
        "conformance --case-timeout 6 --case int.divide --case f32.add --case atomic.add";
    let (lines, summary) = suite(&mut simulated(&node, arguments), 1);
    let mut failures: Vec<_> = lines
        .iter()
        .filter(|line| line["status"] == "fail")
        .collect();
    failures.sort_by_key(|line| text(line, "device"));
    for (line, cause) in failures.iter().zip(["wrong", "crashed", "hung"]) {
        assert!(
            line["name"] == "int.divide" && text(line, "detail").contains(cause),
            "{line}"
        );
    }
    assert_eq!((failures.len(), &summary["pass"]), (3, &9.into()));
}

#[test]
fn a_gpu_that_keeps_hanging_is_given_up() {
    let node = ["--fault", "hang", "gfx942"];
    let (lines, summary) = suite(
        &mut simulated(
            &node,
            "conformance --case-timeout 0.5 --case api.module-* --case api.launch-*  --case int.divide",
        ),
        1,
    );
    assert_eq!(
        lines
            .iter()
            .filter(|line| text(line, "detail").starts_with("hung"))
            .count(),
        3
    );
    assert!(text(lines.last().unwrap(), "detail").starts_with("not run"));
    assert_eq!(summary["fail"], summary["total"]);
}

#[test]
fn every_partition_is_tested_and_copies_to_a_peer() {
    let node = ["--partition", "dpx", "mi300x"];
    let (lines, summary) = suite(
        &mut simulated(
            &node,
            "conformance --case api.copy-peer --case api.attributes",
        ),
        0,
    );
    assert_eq!(
        lines
            .iter()
            .map(|line| text(line, "device"))
            .collect::<BTreeSet<_>>()
            .len(),
        4
    );
    assert_eq!(summary["pass"], 8);
}

#[test]
fn the_users_choice_of_visible_gpus_is_kept() {
    let mut command = simulated(&["mi210"], "conformance --case api.properties");
    assert_eq!(
        suite(
            command
                .env("ROCR_VISIBLE_DEVICES", "3,1")
                .env("HIP_VISIBLE_DEVICES", "1"),
            0
        )
        .1["total"],
        1
    );
}

#[test]
fn with_no_gpu_it_assembles_and_a_target_that_kills_the_compiler_is_a_result() {
    let (lines, summary) = suite(
        &mut probe("conformance --target gfx950,gfx1151 --case int.divide --case matrix.mfma-f32"),
        1,
    );
    let statuses: Vec<_> = lines.iter().map(|line| text(line, "status")).collect();
    assert_eq!(statuses, ["fail", "fail", "assembled", "unsupported"]);
    assert!(text(&lines[0], "detail").contains("the compiler fails on this target"));
    assert_eq!(
        (text(&summary, "mode"), &summary["pass"]),
        ("assemble", &0.into())
    );
}

#[test]
fn a_missing_runtime_or_gpu_is_a_skip_and_no_success() {
    let mut no_rocm = probe("conformance");
    no_rocm.env_remove("ROCM_PATH");
    for command in [
        &mut no_rocm,
        &mut probe("conformance --mode execute"),
        &mut probe("conformance --backend cuda"),
    ] {
        let (lines, summary) = suite(command, 1);
        assert_eq!(
            (lines.len(), text(&lines[0], "type"), &summary["total"]),
            (1, "skip", &0.into())
        );
    }
}

#[test]
fn wrong_usage_runs_nothing() {
    for arguments in [
        "--case nothing.*",
        "--target mi300x",
        "--backend cuda --target gfx942",
        "--case-timeout 0",
        "--device 7",
        "--rocm-path /proc",
    ] {
        assert_eq!(
            stdout(&mut probe(&format!("conformance {arguments}")), 2),
            ""
        );
    }
}

#[test]
fn a_gpu_with_no_peer_is_not_said_to_copy_to_one() {
    let (lines, _) = suite(
        &mut simulated(&["gfx942"], "conformance --case api.copy-peer"),
        0,
    );
    assert!(
        lines[0]["status"] == "unsupported" && text(&lines[0], "detail").contains("second GPU")
    );
}

#[test]
#[cfg_attr(
    feature = "vulkan",
    ignore = "it is about the build that ships, which has no features"
)]
fn the_build_that_ships_says_that_it_has_no_vulkan() {
    let (lines, _) = suite(&mut probe("conformance --backend vulkan"), 1);
    assert!(text(&lines[0], "reason").contains("built without the vulkan feature"));
}
