//! The kernel cases, compiled by the real hiprtc and run on each simulated target.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::Value;

use crate::support::{simulated, suite, text};

/// Each target, with parts of the names of the cases whose instructions it lacks.
const TARGETS: [(&str, &[&str]); 6] = [
    ("gfx90a", &["wmma", "fp8."]),
    ("gfx942", &["wmma"]),
    ("gfx1030", &["mfma", "wmma", "chip.matrix", "fp8."]),
    ("gfx1100", &["mfma", "matrix-f32", "matrix-f64", "fp8."]),
    ("gfx1101", &["mfma", "matrix-f32", "matrix-f64", "fp8."]),
    ("gfx1201", &["mfma", "matrix-f32", "matrix-f64"]),
];

/// They need a second GPU, one that is fast enough, and rocBLAS.
const LEFT_OUT: [&str; 4] = ["api.copy-peer", "link.peer-", "copy.over-4g", "blas."];

/// The case lines of the whole suite on each target.
pub static RUNS: LazyLock<BTreeMap<&str, Vec<Value>>> = LazyLock::new(|| {
    TARGETS
        .map(|(gfx, _)| (gfx, suite(&mut simulated(&[gfx], "conformance"), 0).0))
        .into()
});

#[test]
fn every_case_passes_on_every_target_that_can_run_it() {
    let all = rocm_probe::suite::all().map(|case| case.name);
    let mut all: Vec<_> = all.filter(|&name| name != "crossover.gemm").collect();
    // The links between GPUs are tested once every GPU has finished.
    all.sort_by_key(|name| name.starts_with("link.peer-"));
    for (gfx, lacking) in TARGETS {
        let names: Vec<_> = RUNS[gfx].iter().map(|case| text(case, "name")).collect();
        assert_eq!(names, all, "{gfx}");
        for case in &RUNS[gfx] {
            let (name, detail) = (text(case, "name"), text(case, "detail"));
            let lacks = lacking.iter().any(|unit| name.contains(unit));
            let expected = match name {
                "compiler.host-call" => "invalid",
                _ if lacks || LEFT_OUT.iter().any(|start| name.starts_with(start)) => "unsupported",
                _ => "pass",
            };
            assert_eq!(case["status"], expected, "{case}");
            // The reason is the missing instruction or wavefront size, and no mistake in the case.
            assert!(
                !lacks || detail.contains("needs target feature") || detail.starts_with("needs "),
                "{case}"
            );
        }
    }
}

#[test]
fn every_kernel_case_catches_a_gpu_that_computes_wrong_answers() {
    for gfx in ["gfx942", "gfx1201"] {
        let (cases, _) = suite(
            &mut simulated(&["--fault", "wrong case_", gfx], "conformance"),
            1,
        );
        let caught: Vec<_> = cases
            .iter()
            .map(|case| {
                [
                    " wrong; ",
                    "wrong answers",
                    "wrong words",
                    "tiles as done",
                    "the host's memory",
                ]
                .iter()
                .any(|words| text(case, "detail").contains(words))
            })
            .collect();
        let has_kernel = |case: &Value| {
            rocm_probe::suite::named(text(case, "name"))
                .unwrap()
                .source()
                .is_some()
        };
        // The long copy runs its kernel before it finds the GPU too slow.
        let has_output: Vec<_> = RUNS[gfx]
            .iter()
            .map(|case| {
                has_kernel(case) && (case["status"] == "pass" || case["name"] == "copy.over-4g")
            })
            .collect();
        assert!(caught.contains(&true));
        assert_eq!(caught, has_output, "{gfx}");
    }
}

#[test]
fn a_slow_gpu_still_passes() {
    let (cases, _) = suite(
        &mut simulated(&["--fault", "slow", "gfx1100"], "conformance --case bits.*"),
        0,
    );
    for case in cases {
        assert!(
            case["status"] == "pass" && case["launch_read_ns"].as_u64() >= Some(20_000_000),
            "{case}"
        );
    }
}
