//! Real ROCm in other layouts and versions than that of the other tests.

use std::{fs, os::unix::fs::symlink, path::Path};

use tempfile::TempDir;

use crate::{
    request::{Folder, failed_cases, tested},
    support::{
        build_rocblas, rocm, rocm_copy, simulated, simulated_after, stdout, suite, text, tool,
    },
};

/// ROCm 6.3.3 as PyTorch packs it: copies under their bare names, and no version but that in `version.py`.
fn pack_as_torch(torch: &Path) {
    let (from, to) = (rocm().join("lib"), torch.join("lib"));
    fs::create_dir_all(&to).unwrap();
    fs::write(torch.join("version.py"), "hip = '6.3.42134-9a63ab0'\n").unwrap();
    let bundled = [
        "libamdhip64.so",
        "libhiprtc.so",
        "libhsa-runtime64.so",
        "libamd_comgr.so",
    ];
    for name in bundled {
        fs::copy(from.join(name), to.join(name)).unwrap();
    }
    for entry in fs::read_dir(&from).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if !bundled.iter().any(|bare| name.starts_with(bare)) {
            symlink(entry.path(), to.join(name)).unwrap();
        }
    }
    build_rocblas(&to.join("librocblas.so"));
}

#[test]
fn the_libraries_in_a_wheel_are_tested_in_place_of_rocm_path() {
    let site = TempDir::new().unwrap();
    pack_as_torch(&site.path().join("torch"));
    let folder = Folder::new(&[128]);
    stdout(folder.on(&["gfx942"]).env("PYTHONPATH", site.path()), 0);
    let report = folder.report();
    let tested = tested(&report, 0);
    assert_eq!(failed_cases(tested), [""; 0]);
    assert_eq!(tested.crossover.as_ref().unwrap().provider, "rocblas");
}

#[test]
fn a_library_from_another_install_is_noticed() {
    let comgr = tool("rocm-6.0.2/lib/libamd_comgr.so.2");
    let script = format!("LD_PRELOAD=$LD_PRELOAD:{} exec", comgr.display());
    let (lines, _) = suite(
        &mut simulated_after(&["gfx942"], &script, "conformance --case api.init"),
        1,
    );
    let reason = text(&lines[0], "reason");
    assert!(
        reason.contains("rocm-6.0.2/lib/libamd_comgr") && reason.contains("in place of"),
        "{reason}"
    );
}

#[test]
fn a_false_version_in_a_librarys_name_fails() {
    let install = rocm_copy();
    let library = |end: &str| install.path().join(format!("lib/libamdhip64.so{end}"));
    for end in ["", ".6", ".6.3.42134-9a63ab0"] {
        fs::remove_file(library(end)).unwrap();
    }
    fs::copy(rocm().join("lib/libamdhip64.so"), library(".6.4.60401")).unwrap();
    let mut command = simulated(&["gfx942"], "conformance --case api.version --rocm-path");
    let (lines, _) = suite(command.arg(install.path()), 1);
    assert_eq!(
        text(&lines[0], "detail"),
        "the runtime is 6.3.42134, but its files say 6.4.60401"
    );
}

#[test]
fn debian_13s_hip_5_7_passes() {
    // It needs its own C library, and finds its device libraries under /usr/lib.
    let usr = tool("hip-5.7.1/usr");
    let script = format!(
        "libraries={usr}/lib/x86_64-linux-gnu
        mount --bind $libraries/ld-linux-x86-64.so.2 /lib64/ld-linux-x86-64.so.2
        ROCM_PATH={usr} LD_LIBRARY_PATH=$libraries exec",
        usr = usr.display()
    );
    let (_, summary) = suite(&mut simulated_after(&["gfx90a"], &script, "conformance"), 0);
    assert_eq!(summary["pass"], 147);
}
