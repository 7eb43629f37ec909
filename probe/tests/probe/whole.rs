//! The cases that prove the whole GPU: a fault at any one place is caught and named.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    build_rocblas, probe, rocm_copy, simulated, simulated_after, stdout, suite, text,
};

const MIB: u64 = 1 << 20;

/// The probe on a node whose GPUs, given by their render minors, each have a fault.
fn with_faults(node: &str, faults: &[(u32, String)], arguments: &str) -> Command {
    let options: Vec<String> = faults
        .iter()
        .map(|(minor, fault)| format!("--fault\n{minor}:{fault}"))
        .collect();
    let options = options.iter().flat_map(|option| option.lines());
    simulated(
        &options.chain(node.split(' ')).collect::<Vec<_>>(),
        arguments,
    )
}

/// A run's only case, on each GPU in turn.
fn by_device(mut lines: Vec<Value>) -> Vec<Value> {
    lines.sort_by_key(|line| text(line, "device").to_owned());
    lines
}

/// The name of a SIMD by the numbering in `docs/simulator.md`, on an Instinct.
fn on_instinct(simd: u32, units_in_a_die: u32, engines: u32) -> String {
    let (die, unit) = (simd / 4 / units_in_a_die, simd / 4 % units_in_a_die);
    format!(
        "die {die}, engine {}, array 0, CU {}, SIMD {}",
        unit % engines,
        unit / engines,
        simd % 4
    )
}

fn on_radeon(simd: u32, arrays: u32) -> String {
    let (array, unit) = (simd / 4 % arrays, simd / 4 / arrays * 2 + simd % 2);
    format!(
        "die 0, engine {}, array {}, CU {unit}, SIMD {}",
        array / 2,
        array % 2,
        simd % 4 / 2
    )
}

#[test]
fn a_wrong_simd_is_named_wherever_it_is() {
    type Name = fn(u32) -> String;
    let nodes: [(&str, &[u32], u32, Name); 5] = [
        ("mi210", &[128, 129, 130, 131], 416, |simd| {
            on_instinct(simd, 104, 8)
        }),
        ("mi300x", &[128, 136], 1216, |simd| on_instinct(simd, 38, 4)),
        (
            "--partition dpx mi300x",
            &[128, 129, 136, 137],
            608,
            |simd| on_instinct(simd, 38, 4),
        ),
        ("gfx1030", &[128], 160, |simd| on_radeon(simd, 8)),
        ("gfx1100", &[128], 192, |simd| on_radeon(simd, 12)),
    ];
    let mut random = fastrand::Rng::with_seed(16);
    for (node, minors, simds, name) in nodes {
        let places: Vec<u32> = minors.iter().map(|_| random.u32(..simds)).collect();
        let faults: Vec<_> = (minors.iter().zip(&places))
            .map(|(&minor, simd)| (minor, format!("wrong simd={simd}")))
            .collect();
        let (lines, _) = suite(
            &mut with_faults(node, &faults, "conformance --case chip.int"),
            1,
        );
        let mut details: Vec<_> = lines.iter().map(|line| text(line, "detail")).collect();
        let mut expected: Vec<_> = places
            .iter()
            .map(|&simd| format!("wrong answers from {}", name(simd)))
            .collect();
        details.sort_unstable();
        expected.sort_unstable();
        assert_eq!(details, expected, "{node}");
    }
}

#[test]
fn every_case_finds_the_last_simd_and_some_find_one_that_is_seldom_wrong() {
    let arguments = "conformance --case chip.* --case fp8.matrix-*";
    let faults = [
        (128, "wrong simd=1215".into()),
        (136, "wrong simd=1215 every=5".into()),
    ];
    let (lines, _) = suite(&mut with_faults("mi300x", &faults, arguments), 1);
    let lines = by_device(lines);
    let (always, seldom) = lines.split_at(lines.len() / 2);
    let names_it = |line: &&Value| {
        line["detail"] == "wrong answers from die 7, engine 1, array 0, CU 9, SIMD 3"
    };
    assert_eq!(
        always.iter().filter(names_it).count(),
        always.len(),
        "{always:?}"
    );
    let (caught, others): (Vec<_>, Vec<_>) = seldom.iter().partition(names_it);
    assert!(
        !caught.is_empty() && others.iter().all(|line| line["status"] == "pass"),
        "{seldom:?}"
    );
}

#[test]
fn a_stuck_bit_is_named_wherever_it_is() {
    let mut random = fastrand::Rng::with_seed(16);
    let mut anywhere = || random.u64(..3 * MIB);
    for offsets in [
        [0, 3 * MIB - 1, anywhere(), anywhere()],
        [(); 4].map(|()| anywhere()),
    ] {
        let faults = (128..).zip(offsets).zip([1, 1, 2, 5]);
        let faults: Vec<_> = faults
            .map(|((minor, byte), every)| (minor, format!("stuck-bit byte={byte} every={every}")))
            .collect();
        let (lines, _) = suite(
            &mut with_faults(
                "mi210",
                &faults,
                "conformance --case vram.* --vram-limit 3Mi",
            ),
            1,
        );
        let details: Vec<_> = by_device(lines)
            .iter()
            .map(|line| line["detail"].clone())
            .collect();
        assert_eq!(
            details,
            offsets.map(|byte| format!("1 wrong word: offset {byte} ({byte:#x}) bits 0x01"))
        );
    }
}

#[test]
fn the_summary_says_what_was_covered_and_a_fault_past_the_limit_is_not() {
    let node = ["--fault", "stuck-bit byte=3145728", "gfx1201"];
    let run = |more: &str| {
        let arguments =
            format!("conformance --case chip.f32 --case vram.* --vram-limit 3MiB {more}");
        suite(&mut simulated(&node, &arguments), 0).1
    };
    let summary = run("");
    let expected = json!({
        "device": summary["coverage"][0]["device"].as_str().unwrap(),
        "units_tested": 64, "units_total": 64,
        "vram_tested_bytes": 3 * MIB, "vram_total_bytes": (16 << 30) - 16 * MIB,
        "links_tested": 0, "links_total": 0,
    });
    assert_eq!(summary["coverage"], json!([expected]));
    assert_ne!(run("")["seed"], summary["seed"]);
    assert_eq!(run("--seed 7")["seed"], 7);
}

#[test]
fn a_unit_that_is_out_of_reach_is_inconclusive() {
    let mut command = simulated(&["gfx90a"], "conformance --case chip.f32");
    let (lines, summary) = suite(command.env("HSA_CU_MASK", "0:0-102"), 1);
    assert!(
        text(&lines[0], "reason").contains("reached only 412 of 416 SIMDs"),
        "{lines:?}"
    );
    assert_eq!(
        [
            &summary["pass"],
            &summary["fail"],
            &summary["coverage"][0]["units_tested"]
        ],
        [0; 3]
    );
}

#[test]
fn little_memory_is_taken_beside_a_job_on_the_same_chip_or_on_an_apu() {
    // The job is on the first partition of the first GPU, which is KFD's first node after the CPUs.
    let script = "cd /sys/class/kfd/kfd; mkdir proc/77
        echo 4096 >proc/77/vram_$(cat topology/nodes/*/gpu_id | grep -vx 0 | head -1); exec";
    let arguments = "conformance --case copy.past-4g";
    let (lines, _) = suite(
        &mut simulated_after(&["--partition", "dpx", "mi300x"], script, arguments),
        0,
    );
    let beside_the_job = |line: &&Value| {
        text(line, "detail").ends_with("64.00 MiB may be taken (a job holds memory on this GPU)")
    };
    let (bounded, free): (Vec<_>, Vec<_>) = lines.iter().partition(beside_the_job);
    assert!(
        bounded.len() == 2 && free.iter().all(|line| line["status"] == "pass"),
        "{lines:?}"
    );

    let (lines, _) = suite(&mut simulated(&["gfx1151"], arguments), 0);
    assert!(text(&lines[0], "detail").contains("an APU shares the host's memory"));
}

#[test]
fn each_type_of_the_librarys_product_is_judged_by_itself() {
    let install = rocm_copy();
    build_rocblas(&install.path().join("lib/librocblas.so.4"));
    let mut command = simulated(&["gfx90a"], "conformance --case blas.*");
    command
        .arg("--rocm-path")
        .arg(install.path())
        .env("STAND_IN_FAULT", "uneven-types");
    let (lines, _) = suite(&mut command, 1);
    let statuses: Vec<_> = lines.iter().map(|line| text(line, "status")).collect();
    assert_eq!(
        statuses,
        ["pass", "fail", "pass", "unsupported", "pass"],
        "{lines:?}"
    );
    assert!(text(&lines[1], "detail").starts_with("NT: row 77, column 0"));
}

#[test]
fn a_limit_that_is_no_size_or_would_test_nothing_is_refused() {
    for limit in ["0", "64", "lots", "1e99"] {
        assert_eq!(stdout(probe("conformance --vram-limit").arg(limit), 2), "");
    }
}
