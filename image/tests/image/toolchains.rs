//! Which ROCm an image loads, and when two images load the same.

use std::{cell::RefCell, fs, ops::ControlFlow, path::Path};

use rocm_contract::image::{PROBED_INSTALL_VARIABLE, guides_search};
use rocm_host::installs::{self, Overrides};
use rocm_image::{
    ImageToolchain, Job, Keyring, NoCache, Reader,
    testing::{Elf, Layer, MockRegistry, TestImage},
};
use serde_json::json;

use crate::support::{HIP, layer, read, try_read};

const HIP_FILE: &str = "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=4\nHIP_VERSION_PATCH=43484\nHIP_VERSION_GITHASH=123eb\n";

fn content(layers: &[Layer]) -> String {
    read(layers).toolchain.unwrap().content
}

/// One layer for each way in which the search learns a version.
fn layouts() -> Vec<Layer> {
    let library = Elf::default().bytes();
    let site = "opt/venv/lib/python3.12/site-packages";
    let header = "#define ROCM_VERSION_MAJOR 6\n#define ROCM_VERSION_MINOR 2\n#define ROCM_VERSION_PATCH 1\n";
    vec![
        layer()
            .rocm("opt/rocm-6.4.3", "6.4.60403", "a")
            .symlink("opt/rocm", "/opt/rocm-6.4.3")
            .file("opt/rocm-6.4.3/.info/version", "6.4.3-128\n")
            .file("opt/rocm-6.4.3/share/hip/version", HIP_FILE)
            .file("opt/rocm-6.4.3/lib/librocblas.so.4.4.60403", &library)
            .folder("opt/rocm-6.4.3/lib/llvm/lib/clang/19"),
        layer().rocm("usr", "5.7.31921", "a").file(
            "var/lib/dpkg/status",
            "Package: bash\nVersion: 5\n\nPackage: libamdhip64-5\nVersion: 5.7.1-6\n\nPackage: zsh\nVersion: 9\n",
        ),
        layer().rocm("usr", HIP, "a").file("usr/include/rocm_version.h", header),
        layer()
            .rocm("usr/local", HIP, "a")
            .file("usr/local/conda-meta/hip-runtime-amd-6.3.3-h1.json", "{}"),
        layer()
            .file(&format!("{site}/torch/lib/libamdhip64.so"), &library)
            .file(&format!("{site}/torch/version.py"), "__version__ = '2.8+rocm6.4'\nhip = '6.4.43482-0f'\n"),
        layer()
            .rocm(&format!("{site}/_rocm_sdk_core"), "7.1.25424", "a")
            .folder(&format!("{site}/rocm_sdk_core-7.10.0.dist-info")),
    ]
}

#[test]
fn an_image_has_the_toolchain_that_inspect_finds_in_its_files() {
    for layer in layouts() {
        let folder = tempfile::tempdir().unwrap();
        tar::Archive::new(&layer.tar[..]).unpack(&folder).unwrap();
        let found = installs::discover(folder.path(), &[]).unwrap();
        let install = installs::usable(&[], found).unwrap().unwrap();
        let toolchain = read(&[layer]).toolchain.unwrap();
        assert!(install.rocm_version.is_some(), "{install:?}");
        assert_eq!(
            (
                Some(toolchain.versions),
                Path::new(&toolchain.path),
                toolchain.rocm_version
            ),
            (
                install.toolchain(&Overrides::default()),
                &*install.path,
                install.rocm_version
            )
        );
    }
}

/// Real linkers' output, which no builder of ours imitates.
#[test]
fn a_real_library_says_the_same_in_one_pass_as_it_does_on_disk() {
    let real = fs::read("/bin/sh").unwrap();
    let layer = layer()
        .rocm("opt/rocm", HIP, "a")
        .file("opt/rocm/lib/libamd_comgr.so.2", real);
    let folder = tempfile::tempdir().unwrap();
    tar::Archive::new(&layer.tar[..]).unpack(&folder).unwrap();
    let on_disk = installs::find(folder.path(), &[])
        .unwrap()
        .unwrap()
        .compiler_build;
    assert!(on_disk.is_some());
    assert_eq!(read(&[layer]).toolchain.unwrap().compiler_build, on_disk);
}

#[test]
fn the_images_variables_choose_among_its_installs() {
    let site = "opt/venv/lib/python3.12/site-packages";
    let layers = [layer()
        .rocm("opt/rocm", HIP, "a")
        .rocm("srv/old", "6.0.32830", "b")
        .rocm(&format!("{site}/_rocm_sdk_core"), "7.1.25424", "c")
        .symlink("opt/venv/bin/python3", "/usr/bin/python3")
        .program("usr/bin/python3", "")];
    let with =
        |env: &[&str]| try_read(&TestImage::configured(&layers, &json!({"Env": env}))).unwrap();
    for (env, hip) in [
        (&[][..], HIP),
        (&["ROCM_PATH=/srv/old"], "6.0.32830"),
        (&["ROCM_PATH=/srv/old", "PATH=/opt/venv/bin"], "7.1.25424"),
    ] {
        let report = with(env);
        assert_eq!(report.toolchain.unwrap().versions.hip_version, hip);
        assert_eq!(report.other_runtimes.len(), 2);
    }
    let misled = with(&["ROCM_PATH=/absent", "HSA_XNACK=1", "TOKEN=secret"]);
    assert!(misled.toolchain.is_none() && misled.has_rocm());
    assert!(misled.notes[0].starts_with("ROCM_PATH names /absent"));
    assert_eq!(json!(misled.env), json!({"HSA_XNACK": "1"}));
}

#[test]
fn only_the_caller_can_name_the_install_to_probe() {
    let layers = [layer()
        .rocm("opt/rocm", HIP, "a")
        .rocm("srv/old", "6.0.32830", "b")];
    let process = json!({"Env": [format!("{PROBED_INSTALL_VARIABLE}=/srv/old")]});
    let registry = MockRegistry::start();
    let name = registry.push("app:1", &TestImage::configured(&layers, &process));
    let reader = Reader::new(registry.settings()).unwrap();
    let path_with = |env: &[(String, String)]| {
        let job = Job {
            cache: &NoCache,
            env,
            progress: &mut |_| ControlFlow::Continue(()),
        };
        reader
            .read(&name, &Keyring::default(), job)
            .unwrap()
            .toolchain
            .unwrap()
            .path
    };
    assert_eq!(path_with(&[]), "/opt/rocm");
    assert_eq!(
        path_with(&[(PROBED_INSTALL_VARIABLE.into(), "/srv/old".into())]),
        "/srv/old"
    );
}

/// Admission keeps one result for each value of those variables, and passes on no others.
#[test]
fn the_search_reads_only_the_variables_that_are_said_to_guide_it() {
    let (root, asked) = (tempfile::tempdir().unwrap(), RefCell::new(Vec::new()));
    let record = |name: &str| {
        asked.borrow_mut().push(name.to_owned());
        None
    };
    installs::paths_for_jobs_in(&root.path(), &record, None);
    let asked = asked.into_inner();
    assert!(
        asked.len() > 1 && asked.iter().all(|name| guides_search(name)),
        "{asked:?}"
    );
}

#[test]
fn content_follows_the_bytes_of_runtime_and_compiler_and_nothing_else() {
    let linking = Elf::default().linking("libLLVM.so.19.1").bytes();
    let with_llvm = |prefix: &str, llvm: &str| {
        layer()
            .rocm(prefix, HIP, "a")
            .file(&format!("{prefix}/lib/libamd_comgr.so.2"), &linking)
            .file(&format!("{prefix}/lib/libLLVM.so.19.1"), llvm)
    };
    let base = with_llvm("opt/rocm", "one");
    let same = content(std::slice::from_ref(&base));
    assert_eq!(content(&[with_llvm("usr", "one")]), same);
    assert_eq!(
        content(&[base.clone(), layer().file("opt/rocm/lib/libLLVM.so.15", "")]),
        same
    );
    assert_ne!(content(&[with_llvm("opt/rocm", "two")]), same);
    for library in [
        &format!("libamdhip64.so.{HIP}"),
        "libamd_comgr.so.2",
        "libhiprtc.so.6",
    ] {
        let patch = layer().file(&format!("opt/rocm/lib/{library}"), "patched");
        assert_ne!(content(&[base.clone(), patch]), same, "{library}");
    }
}

#[test]
fn a_compiler_under_another_name_is_like_no_other() {
    let renamed = |bytes: &str| {
        layer()
            .rocm("opt/rocm", HIP, "a")
            .file("opt/rocm/lib/libmine.so", bytes)
            .symlink("opt/rocm/lib/libamd_comgr.so.2", "libmine.so")
    };
    assert_ne!(content(&[renamed("one")]), content(&[renamed("two")]));
}

#[test]
fn a_rocm_in_an_odd_place_never_passes_for_none() {
    assert!(!read(&[layer().program("bin/sh", "")]).has_rocm());
    let in_conda = read(&[layer().rocm("opt/conda/envs/gpu", HIP, "a")])
        .toolchain
        .unwrap();
    assert_eq!(
        (&*in_conda.path, &*in_conda.found_by),
        ("/opt/conda/envs/gpu", ImageToolchain::FOUND_BY_SEARCH)
    );
    let bare = read(&[layer().file("app/private/libamdhip64.so.6", "")]);
    assert!(bare.toolchain.is_none());
    assert_eq!(bare.other_runtimes, ["/app/private/libamdhip64.so.6"]);
}
