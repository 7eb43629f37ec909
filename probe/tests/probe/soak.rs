//! `rocm-probe soak`. One that should fail is given an hour, and ends at its first wrong answer.

use serde_json::{Value, json};

use crate::support::{
    build_rocblas, probe, rocm_copy, simulated, simulated_after, stdout, suite, text,
};

const UNTIL_IT_FAILS: &str = "soak --duration 1h --vram-limit 3Mi";

fn failures(lines: &[Value]) -> Vec<(&str, &str)> {
    let failed = lines.iter().filter(|line| line["status"] == "fail");
    failed
        .map(|line| (text(line, "name"), text(line, "detail")))
        .collect()
}

#[test]
fn a_hot_gpu_passes_and_its_throttling_is_shown() {
    let script =
        "cd /sys/class/hwmon/hwmon0; cp temp2_crit temp2_input; cp power1_cap power1_average
        echo 900000000 >freq1_input; exec";
    let (lines, summary) = suite(
        &mut simulated_after(&["gfx1101"], script, "soak --duration 1ms --vram-limit 1Mi"),
        0,
    );
    let shown = [
        "type",
        "throttled_by",
        "clock_mhz",
        "power_watts",
        "hottest_celsius",
        "tflops",
    ]
    .map(|key| &lines[0][key]);
    assert_eq!(
        json!(shown),
        json!(["progress", ["power", "temperature"], 900, 300.0, 38.0, null])
    );
    assert!(lines[1]["name"] == "soak.gemm" && lines[1]["status"] == "unsupported");
    let coverage = &summary["coverage"][0];
    assert_eq!(
        [&coverage["units_tested"], &coverage["vram_tested_bytes"]],
        [60, 1 << 20]
    );
}

#[test]
fn faults_too_rare_for_one_run_of_the_suite_are_caught_and_named() {
    for (fault, named) in [
        (
            "wrong chip_f32 simd=7 every=4",
            "die 0, engine 0, array 1, CU 1, SIMD 1",
        ),
        (
            "stuck-bit soak_vram byte=77777 every=9",
            "offset 77777 (0x12fd1) bits 0x01",
        ),
    ] {
        let (lines, _) = suite(
            &mut simulated(&["--fault", fault, "gfx1101"], UNTIL_IT_FAILS),
            1,
        );
        assert!(
            matches!(failures(&lines)[..], [(_, detail)] if detail.ends_with(named)),
            "{lines:?}"
        );
    }
}

#[test]
fn one_product_that_is_wrong_or_left_out_is_caught() {
    let install = rocm_copy();
    build_rocblas(&install.path().join("lib/librocblas.so.4"));
    let run = |fault, arguments, status| {
        let mut command = simulated(&["gfx1030"], arguments);
        command
            .arg("--rocm-path")
            .arg(install.path())
            .env("STAND_IN_FAULT", fault);
        suite(&mut command, status).0
    };
    let sound = run("none", "soak --duration 1ms --vram-limit 1Mi", 0);
    assert!(sound[0]["tflops"].as_f64() > Some(0.0), "{sound:?}");
    for fault in ["one-wrong-product", "one-product-left-out"] {
        let lines = run(fault, "soak --duration 1h --vram-limit 1Mi --seed 1", 1);
        assert!(
            matches!(failures(&lines)[..], [("soak.gemm", detail)] if detail.contains("checksum")),
            "{lines:?}"
        );
    }
}

#[test]
fn a_bad_duration_runs_nothing_and_no_gpu_is_no_success() {
    for duration in ["600", "0s", "ten minutes", "999h"] {
        assert_eq!(stdout(probe("soak --duration").arg(duration), 2), "");
    }
    assert_eq!(suite(&mut probe("soak --duration 10m"), 1).1["skip"], 1);
}
