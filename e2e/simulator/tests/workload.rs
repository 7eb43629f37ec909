//! A real HIP program on simulated GPUs, through `e2e/simulate`.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

fn simulate(arguments: &[&str]) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../simulate"));
    command.args(arguments);
    command
}

/// What it printed on both streams, and how it ended.
fn run(command: &mut Command) -> (String, std::process::ExitStatus) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().expect("e2e/simulate starts");
    (
        String::from_utf8_lossy(&[stdout, stderr].concat()).into(),
        status,
    )
}

#[test]
fn a_process_sees_only_its_gpus_and_a_fault_strikes_only_one() {
    let (text, status) = run(&mut simulate(&[
        "--only",
        "129",
        "--only",
        "131",
        "--fault",
        "131:wrong",
        "mi210",
        "hip-workload",
    ]));
    assert_eq!(
        text,
        "gfx90a 0000:25:00.0 vector add: right\ngfx90a 0000:65:00.0 vector add: WRONG\n"
    );
    assert_eq!(status.code(), Some(1));
}

#[test]
fn a_process_with_no_gpu_fails() {
    let (text, status) = run(&mut simulate(&["--only", "200", "gfx942", "hip-workload"]));
    assert!(
        text.contains("hipGetDeviceCount failed with error 100") && status.code() == Some(1),
        "{text}"
    );
}

#[test]
fn each_partition_is_a_gpu() {
    let (text, status) = run(&mut simulate(&[
        "--partition",
        "qpx",
        "mi300x",
        "hip-workload",
    ]));
    assert!(
        status.success() && text.matches("vector add: right").count() == 8,
        "{text}"
    );
}

#[test]
fn a_fault_spares_other_kernels_and_other_runtimes() {
    let faults = ["--fault", "128:crash gemm", "--fault", "129:crash hip=6.0"];
    let (text, status) = run(simulate(&faults).args(["radeon", "hip-workload"]));
    assert!(
        status.success() && text.starts_with("gfx1101 0000:03:00.0 vector add: right\ngfx1036"),
        "{text}"
    );
}

#[test]
fn a_crash_ends_the_process() {
    let (text, status) = run(&mut simulate(&[
        "--fault",
        "crash vector_add hip=6.3",
        "gfx1030",
        "hip-workload",
    ]));
    assert!(
        text.contains("memory access fault") && status.signal() == Some(libc::SIGABRT),
        "{text}"
    );
}

#[test]
fn a_hang_lasts_until_its_fault_is_removed() {
    // The first GPU's line shows that the second is about to start.
    let script =
        "hip-workload | { read -r; read -r -t 2 || echo hung; rm /sys/simulator/faults/*; cat; }";
    let (text, _) = run(&mut simulate(&[
        "--fault", "136:hang", "mi300x", "bash", "-c", script,
    ]));
    assert_eq!(text, "hung\ngfx942 0000:25:00.0 vector add: right\n");
}

#[test]
fn an_unknown_opcode_is_an_error() {
    // Gives the workload's kernel another body. hiprtc splits its options at spaces.
    let options = r#"-Dvector_add=vector_add(int*,int*,int*){asm("s_ttracedata");}__global__/**/void/**/unused"#;
    let (text, status) =
        run(simulate(&["gfx942", "hip-workload"]).env("HIPRTC_COMPILE_OPTIONS_APPEND", options));
    assert!(
        text.contains("unsupported instruction `s_ttracedata`")
            && status.signal() == Some(libc::SIGABRT),
        "{text}"
    );
}
