//! Which files decide where an image can run.

use rocm_image::testing::{Elf, Layer, TestImage, bundle, gpu_binary};
use serde_json::{Value, json};

use crate::support::{HIP, layer, read, targets, try_read};

const SITE: &str = "opt/venv/lib/python3.12/site-packages";

fn targets_with(layers: &[Layer], process: &Value) -> String {
    targets(&try_read(&TestImage::configured(layers, process)).unwrap())
}

fn rocm_with_blas(data: &[&str]) -> Layer {
    let code = gpu_binary(&["gfx90a", "gfx942", "gfx1100"]);
    let rocm = layer()
        .rocm("opt/rocm", HIP, "a")
        .file("opt/rocm/lib/librocblas.so.4.3", code);
    data.iter().fold(rocm, |layer, name| {
        layer.file(&format!("opt/rocm/lib/rocblas/library/{name}"), "")
    })
}

#[test]
fn rocms_own_libraries_limit_nothing() {
    let report = read(&[rocm_with_blas(&[]).file("usr/lib/librccl.so.1", gpu_binary(&["gfx906"]))]);
    assert_eq!(targets(&report), "any");
    assert_eq!(report.binaries.len(), 2);
    assert!(report.binaries.iter().all(|binary| !binary.required));
}

#[test]
fn the_entrypoint_decides_and_without_one_any_program_may_be_the_job() {
    let layers = [layer()
        .program("usr/bin/train", gpu_binary(&["gfx90a"]))
        .program("work/serve", gpu_binary(&["gfx942"]))
        .symlink("bin", "usr/bin")];
    for (process, expected) in [
        (json!({"Cmd": ["bash"]}), "gfx90a gfx942"),
        (
            json!({"Entrypoint": ["train"], "Cmd": ["/work/serve"], "Env": ["PATH=/bin"]}),
            "gfx90a",
        ),
        (
            json!({"Entrypoint": null, "Cmd": ["./serve"], "WorkingDir": "/work"}),
            "gfx942",
        ),
    ] {
        assert_eq!(targets_with(&layers, &process), expected, "{process}");
    }
}

#[test]
fn every_framework_must_have_code_and_other_extensions_need_not() {
    let python = layer()
        .file(
            &format!("{SITE}/torch/lib/libtorch_hip.so"),
            gpu_binary(&["gfx90a", "gfx9-4-generic"]),
        )
        .file(&format!("{SITE}/aiter/module.so"), gpu_binary(&["gfx950"]));
    assert_eq!(
        targets(&read(std::slice::from_ref(&python))),
        "gfx9-4-generic gfx90a"
    );
    let with_vllm = |target| {
        let vllm = layer().file(&format!("{SITE}/vllm/_C.abi3.so"), gpu_binary(&[target]));
        targets(&read(&[python.clone(), vllm]))
    };
    assert_eq!(with_vllm("gfx942"), "gfx942");
    assert_eq!(with_vllm("gfx1100"), "");
}

#[test]
fn of_two_pythons_the_one_on_the_path_decides() {
    let other = "opt/old/lib/python3.9/site-packages";
    let layers = [layer()
        .program("opt/venv/bin/python3", "")
        .file(
            &format!("{SITE}/torch/lib/libtorch_hip.so"),
            gpu_binary(&["gfx942"]),
        )
        .file(
            &format!("{other}/torch/lib/libtorch_hip.so"),
            gpu_binary(&["gfx906"]),
        )
        .file(&format!("{other}/vllm/_C.abi3.so"), gpu_binary(&["gfx906"]))];
    assert_eq!(
        targets_with(&layers, &json!({"Env": ["PATH=/opt/venv/bin"]})),
        "gfx942"
    );
}

#[test]
fn a_program_that_links_rocblas_needs_its_code_and_its_data() {
    let code = Elf::default().with(bundle(&["gfx906", "gfx90a", "gfx942"]));
    let with = |data: &[&str], program: &Elf| {
        targets(&read(&[
            rocm_with_blas(data).program("app", program.bytes())
        ]))
    };
    let linked = code.clone().linking("libc.so.6").linking("libhipblas.so.2");
    let lazy = [
        "TensileLibrary_lazy_gfx942.dat",
        "Kernels.so-000-gfx90a-xnack-.hsaco",
    ];
    assert_eq!(with(&lazy, &linked), "gfx942");
    assert_eq!(with(&["TensileLibrary.dat", lazy[1]], &linked), "gfx90a");
    assert_eq!(with(&[], &linked), "gfx90a gfx942");
    assert_eq!(with(&lazy, &code), "gfx906 gfx90a gfx942");
}

#[test]
fn a_report_stays_small_however_many_binaries_there_are() {
    let code = gpu_binary(&["gfx942"]);
    let many = (0..300).fold(layer(), |layer, number| {
        layer.file(&format!("{}/lib{number}.so", "folder/".repeat(100)), &code)
    });
    let report = read(&[many]);
    assert!(serde_json::to_vec(&report).unwrap().len() < 64 << 10);
    assert!(
        report.notes[0].contains("of the 300 files"),
        "{:?}",
        report.notes
    );
    assert_eq!(targets(&report), "gfx942");
}
