//! The probe and the main job under ROCm 7 with its rocBLAS. `make test-rocm7` runs these.

use rocm_cluster_tests::{Node, on_host, parse, run, until};
use serde_json::{Value, json};

/// Standard output alone: ROCr writes warnings as it exits.
fn simulate(arguments: &str) -> Result<String, String> {
    on_host(
        &format!("e2e/simulate --rocm 7 {arguments} 2>/dev/null"),
        "",
    )
}

#[test]
#[ignore = "needs ROCm 7"]
fn the_whole_suite_passes() {
    let targets = [
        ("gfx942", "mfma"),
        ("gfx90a", "mfma"),
        ("gfx950", "mfma"),
        ("gfx1201", "wmma"),
        ("gfx1151", "wmma"),
    ];
    for (gfx, matrix_unit) in targets {
        // Debian's rocBLAS has no kernels for gfx950, so there its cases fail and the run with them.
        let output =
            simulate(&format!("{gfx} rocm-probe conformance -o jsonl || true")).expect(gfx);
        let lines: Vec<Value> = output.lines().map(parse).collect();
        let (summary, cases) = lines.split_last().expect(gfx);
        assert_eq!(summary["skip"], 0, "{gfx}");
        assert_eq!(summary["total"], cases.len(), "{gfx}");
        for case in cases.iter().filter(|case| case["status"] != "pass") {
            let name = case["name"].as_str().expect("a case has a name");
            let is_for_other_hardware = (name.starts_with("matrix.")
                && !name.contains(matrix_unit))
                || (matrix_unit == "wmma"
                    && ["chip.matrix-f32", "chip.matrix-f64"].contains(&name))
                || (name.starts_with("fp8.") && ["gfx90a", "gfx1151"].contains(&gfx))
                || (name == "copy.past-4g" && gfx == "gfx1151");
            // One must be refused by the compiler, one needs a faster GPU, and the others a second one.
            let cannot_pass = ["compiler.host-call", "api.copy-peer", "copy.over-4g"]
                .contains(&name)
                || name.starts_with("link.peer-");
            let is_excused = (is_for_other_hardware || cannot_pass) && case["status"] != "fail";
            assert!(
                is_excused || (gfx == "gfx950" && name.starts_with("blas.")),
                "{gfx}: {case}"
            );
        }
    }
}

#[test]
#[ignore = "needs ROCm 7"]
fn the_crossover_passes_through_rocblas() {
    for gfx in ["gfx942", "gfx1201"] {
        let command = format!("{gfx} rocm-probe crossover --crossover-budget 3 -o json");
        let crossover = parse(&simulate(&command).expect(gfx));
        assert_eq!(crossover["provider"], "rocblas");
        assert_eq!(crossover["measurements"][1]["n"], 32, "{crossover}");
    }
}

#[test]
#[ignore = "needs ROCm 7"]
fn a_wrong_answer_from_one_of_tensiles_kernels_is_caught() {
    let faulty = "--fault 'wrong Cijk' gfx942";
    let job = simulate(&format!("{faulty} hip-workload --gemm")).unwrap_err();
    assert!(job.ends_with("gemm: WRONG"), "{job}");
    let crossover = format!("e2e/simulate --rocm 7 {faulty} rocm-probe crossover");
    let complaint = on_host(&crossover, "").unwrap_err();
    assert!(complaint.contains("the product is off"), "{complaint}");
    let types = simulate(&format!("{faulty} rocm-probe conformance --case 'blas.*'")).unwrap_err();
    assert!(types.contains("0 passed, 5 failed"), "{types}");
}

#[test]
#[ignore = "needs the local cluster and ROCm 7"]
fn a_node_with_only_a_driver_runs_the_main_job() {
    let node = Node::take("mi300x");
    node.shell("rm /opt/rocm");
    node.until_closed("Untested");

    let image = node.rocm_image("7", "7");
    let toolchain = node.declare("rocm7", json!({"image": image, "default": true}));
    let contract = node.until("both GPUs to be tested", |contract| {
        let evidence = &contract["spec"]["evidence"][0];
        evidence["toolchainName"] == toolchain.as_str() && evidence["ids"][1].is_string()
    });
    let evidence = &contract["spec"]["evidence"][0];
    assert_eq!(evidence["outcome"], "Passed", "{evidence}");
    assert_eq!(evidence["crossover"]["provider"], "rocblas", "{evidence}");
    let versions = &evidence["combination"]["toolchain"];
    let hip = versions["hipVersion"].as_str().expect("HIP has a version");
    assert!(hip.starts_with("7."), "{versions}");
    assert!(versions["blasVersion"].is_string(), "{versions}");
    node.until_probed(&toolchain, hip);
    node.until_closed("Unreviewed");

    node.open();
    let mut job = node.pod("job", &image, 1);
    job["spec"]["containers"][0]["command"] = json!(["hip-workload", "--gemm", "--forever"]);
    let job_lives = node.start_as_job(&job);
    let products = || {
        run("kubectl -n mi300x logs job")
            .matches("gemm: right")
            .count()
    };
    let until_more_than = |count: usize| until("a checked product", products, |now| *now > count);
    until_more_than(0);

    node.shell("e2e/rig/hardware mi300x --driver-version 6.12.12");
    node.until_alert("RocmContractDrift", r#"reason="IdentityChanged""#, true);
    node.until_allocatable(0);
    until_more_than(products());
    job_lives();
}
