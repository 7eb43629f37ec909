//! `rocm-probe crossover`, and the rocBLAS binding against a stand-in library.

use crate::support::{build_rocblas, json, probe, rocm_copy, simulated, stdout, text};

const BRIEFLY: &str = "crossover --crossover-budget 0.01";

#[test]
fn rocblas_is_used_where_installed_and_never_trusted() {
    let install = rocm_copy();
    // A major version that no release has had yet.
    build_rocblas(&install.path().join("lib/librocblas.so.12"));
    let with_fault = |fault, status| {
        let mut command = simulated(&["gfx942"], BRIEFLY);
        json(
            command
                .arg("--rocm-path")
                .arg(install.path())
                .env("STAND_IN_FAULT", fault),
            status,
        )
    };
    let sound = with_fault("none", 0);
    assert_eq!(
        (text(&sound, "provider"), text(&sound, "target")),
        ("rocblas", "gpu:amd/gfx942")
    );
    for (fault, label, reason) in [
        ("idle", "failed", "never written"),
        ("idle-after-warm-up", "failed", "never written"),
        ("row-major", "failed", "is off by"),
        (
            "abort",
            "failed",
            "rocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat",
        ),
        (
            "complain",
            "failed",
            "returned error 11: rocBLAS error: No Tensile solution",
        ),
        ("out-of-memory", "inconclusive", "rocblas_sgemm"),
    ] {
        let answer = with_fault(fault, 1);
        assert!(
            answer["label"] == label && text(&answer, "reason").contains(reason),
            "{fault}: {answer}"
        );
        assert!(answer.get("measurements").is_none());
    }
}

#[test]
fn without_rocblas_the_tiled_kernel_is_timed_unless_rocblas_was_named() {
    let answer = json(&mut simulated(&["gfx1100"], BRIEFLY), 0);
    assert_eq!(text(&answer, "provider"), "tiled");
    assert_eq!(
        answer["measurements"].as_array().unwrap().len(),
        2,
        "the budget ends the sweep"
    );
    assert!(answer["powerWatts"].is_number() && answer["rates"]["launchNs"].is_number());
    let named = json(
        simulated(&["gfx1100"], BRIEFLY).args(["--provider", "rocblas"]),
        1,
    );
    assert_eq!(text(&named, "label"), "not-available");
}

#[test]
fn with_no_gpu_a_named_provider_is_not_available_and_auto_is_the_cpu() {
    for provider in ["rocblas", "cublas", "tiled"] {
        assert_eq!(
            json(probe("crossover --provider").arg(provider), 1)["label"],
            "not-available"
        );
    }
    assert_eq!(json(&mut probe("crossover"), 0)["label"], "cpu/absent");
    stdout(&mut probe("crossover --backend hip --provider cublas"), 2);
}

#[test]
fn a_gpu_that_could_not_be_timed_is_not_called_absent() {
    let answer = json(
        simulated(&["gfx1100"], BRIEFLY)
            .arg("--rocm-path")
            .arg(without_runtime().path()),
        1,
    );
    assert!(
        answer["label"] == "inconclusive" && text(&answer, "reason").contains("cannot load"),
        "{answer}"
    );
}

fn without_runtime() -> tempfile::TempDir {
    let install = rocm_copy();
    let library = |end: &str| install.path().join(format!("lib/libamdhip64.so{end}"));
    for end in ["", ".6", ".6.3.42134-9a63ab0"] {
        std::fs::remove_file(library(end)).unwrap();
    }
    std::fs::write(library(".6.3.42134"), "cut off").unwrap();
    install
}

#[test]
fn a_rocblas_that_will_not_load_fails_in_the_loaders_words() {
    let install = rocm_copy();
    std::fs::write(install.path().join("lib/librocblas.so.4"), "cut off").unwrap();
    let answer = json(
        simulated(&["gfx1100"], BRIEFLY)
            .arg("--rocm-path")
            .arg(install.path()),
        1,
    );
    assert!(
        answer["label"] == "failed" && text(&answer, "reason").contains("file too short"),
        "{answer}"
    );
}

#[test]
fn the_table_has_a_row_for_each_size() {
    let table = stdout(&mut simulated(&["gfx1100"], BRIEFLY), 0);
    let rows: Vec<_> = table.lines().filter(|line| line.contains('±')).collect();
    let sizes: Vec<_> = rows
        .iter()
        .filter_map(|row| row.split_whitespace().next())
        .collect();
    assert_eq!(sizes, ["16", "32"], "{table}");
}
