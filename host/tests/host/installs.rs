//! Finding ROCm in the layouts of AMD, conda-forge and distributions.

use std::path::Path;

use rocm_host::{
    Files,
    installs::{
        DiscoveryError, Install, MAX_INSTALLS, Match, NamedPath, Overrides, discover, find,
        hip_version_in, with_major_version,
    },
};

use crate::support::{Tree, Watched};

/// An install as AMD's packages lay it out.
pub fn official(tree: &Tree, prefix: &str, rocm: &str, hip: &str) {
    let parts = ["MAJOR", "MINOR", "PATCH"].into_iter().zip(hip.split('.'));
    let lines: Vec<String> = parts
        .map(|(name, number)| format!("HIP_VERSION_{name}={number}\n"))
        .collect();
    tree.write(
        &format!("{prefix}/share/hip/version"),
        lines.concat() + "HIP_VERSION_GITHASH=a9a80e791\n",
    );
    tree.write(&format!("{prefix}/.info/version"), format!("{rocm}\n"));
    for file in [
        "lib/libamdhip64.so.6.3.60303",
        "lib/librocblas.so.4.3.60303",
        "lib/llvm/lib/clang/18/include/stddef.h",
        "include/hip/hip_runtime.h",
    ] {
        tree.write(&format!("{prefix}/{file}"), "");
    }
}

pub fn named(path: &str) -> NamedPath {
    NamedPath {
        named_by: "ROCM_PATH".into(),
        path: path.into(),
    }
}

pub fn versions(install: &Install) -> [Option<String>; 5] {
    let toolchain = install.toolchain(&Overrides::default()).unwrap();
    let rocm = install.rocm_version.clone();
    [
        rocm,
        Some(toolchain.hip_version),
        toolchain.hip_build,
        toolchain.compiler_version,
        toolchain.blas_version,
    ]
}

pub fn texts(expected: [&str; 5]) -> [Option<String>; 5] {
    expected.map(|text| (!text.is_empty()).then(|| text.to_owned()))
}

#[test]
fn absolute_symlinks_resolve_inside_the_root() {
    let tree = Tree::empty();
    official(&tree, "opt/rocm-6.3.3", "6.3.3-74", "6.3.42134");
    tree.link("opt/rocm", "/etc/alternatives/rocm");
    tree.link("etc/alternatives/rocm", "../../../../opt/rocm-6.3.3");
    tree.link("opt/rocm-loop", "/opt/rocm-loop");
    let [install] = &discover(tree.root(), &[]).unwrap()[..] else {
        panic!("one install, once")
    };
    assert_eq!(
        install.library_dir.as_deref(),
        Some(Path::new("/opt/rocm-6.3.3/lib"))
    );
    assert_eq!(
        versions(install),
        texts(["6.3.3-74", "6.3.42134", "a9a80e791", "18", "4.3.60303"])
    );
    assert!(install.has_headers);
}

#[test]
fn named_paths_come_first_then_opt_rocm_then_the_newest() {
    let tree = Tree::empty();
    for prefix in [
        "opt/rocm-7.2.0",
        "opt/rocm-7.14.0",
        "opt/rocm",
        "srv/mine",
        "usr",
    ] {
        official(&tree, prefix, "7.0.0", "7.0.1");
    }
    let paths: Vec<_> = discover(tree.root(), &[named("/srv/mine")])
        .unwrap()
        .into_iter()
        .map(|one| one.path)
        .collect();
    assert_eq!(
        paths,
        [
            "/srv/mine",
            "/opt/rocm",
            "/opt/rocm-7.14.0",
            "/opt/rocm-7.2.0",
            "/usr"
        ]
        .map(Path::new)
    );
    tree.remove("opt/rocm/lib");
    assert_eq!(
        find(tree.root(), &[]).unwrap().unwrap().path,
        Path::new("/opt/rocm-7.14.0")
    );
}

#[test]
fn a_named_path_without_rocm_is_an_error_even_beside_a_good_install() {
    let tree = Tree::empty();
    official(&tree, "opt/rocm", "6.3.3", "6.3.42134");
    let message = |path| {
        discover(tree.root(), &[named(path)])
            .unwrap_err()
            .to_string()
    };
    assert!(message("/opt").starts_with("ROCM_PATH names /opt, which holds no ROCm"));
    assert!(message("/nowhere").starts_with("ROCM_PATH names /nowhere, which does not exist"));
}

#[test]
fn conda_forges_versions_are_in_its_file_names() {
    let tree = Tree::empty();
    for file in [
        "lib/libamdhip64.so.6.3.42134-9a63ab0",
        "lib/libamdhip64.so.6.2.1",
        "lib/libLLVM.so.19.1",
        "conda-meta/hip-runtime-amd-6.3.3-hecca717_2.json",
    ] {
        tree.write(&format!("opt/rocm/{file}"), "");
    }
    tree.link(
        "opt/rocm/lib/libamdhip64.so.6",
        "libamdhip64.so.6.3.42134-9a63ab0",
    );
    let install = find(tree.root(), &[]).unwrap().unwrap();
    assert_eq!(
        versions(&install),
        texts(["6.3.3", "6.3.42134", "9a63ab0", "19.1", ""])
    );
    assert!(!install.has_headers);
}

#[test]
fn a_distributions_compiler_is_the_llvm_that_comgr_links() {
    let tree = Tree::empty();
    let library =
        |name: &str, needs: &str| tree.write(&format!("usr/lib/x86_64-linux-gnu/{name}"), needs);
    library("libLLVM.so.20.1", "");
    assert_eq!(discover(tree.root(), &[]).unwrap(), []);
    library("libamdhip64.so.5.2.21153-", "");
    let found = || {
        versions(
            &find(&Watched(tree.root(), |_: &Path| Ok(())), &[])
                .unwrap()
                .unwrap(),
        )
    };
    assert_eq!(found(), texts(["", "5.2.21153", "", "", ""]));
    for (linked, version) in [("libLLVM-15.so.1", "15"), ("libLLVM.so.19.1", "19.1")] {
        library("libamd_comgr.so.2", &format!("libc.so.6\n{linked}"));
        assert_eq!(found(), texts(["", "5.2.21153", "", version, ""]));
    }
}

#[test]
fn facts_are_read_from_real_objects_only() {
    let facts = Path::new("/")
        .library_facts(&std::env::current_exe().unwrap())
        .unwrap();
    assert!(
        facts.lines().any(|name| name.starts_with("libc.")),
        "{facts}"
    );
    assert!(
        facts.lines().any(|line| line.starts_with("build: ")),
        "{facts}"
    );
    assert!(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .library_facts(Path::new("Cargo.toml"))
            .is_err()
    );
}

#[test]
fn a_header_gives_the_hip_version_too() {
    let header = "#define HIP_VERSION_MAJOR 7\r\n#define HIP_VERSION_MINOR 0\r\n#define HIP_VERSION_PATCH 51831\r\n\
                  #define HIP_VERSION_GITHASH \"\"\r\n";
    let hip = hip_version_in(header).unwrap();
    assert_eq!((hip.version.as_str(), hip.build), ("7.0.51831", None));
    assert_eq!(hip_version_in("#define HIP_VERSION_MAJOR 7"), None);
}

#[test]
fn a_requirement_takes_the_first_install_with_its_major_version() {
    let installed = [None, Some("7.0.2"), Some("6.2.20-1"), Some("6.2.2")];
    assert_eq!(
        with_major_version(installed, "6.2.2"),
        Some(Match {
            index: 2,
            exact: false
        })
    );
    assert_eq!(
        with_major_version(installed, "6.2"),
        Some(Match {
            index: 2,
            exact: true
        })
    );
    assert_eq!(with_major_version(installed, "5.7.1"), None);
}

#[test]
fn a_named_install_that_cannot_run_is_an_error_and_no_other_stands_in() {
    let tree = Tree::empty();
    official(&tree, "opt/rocm", "6.3.3", "6.3.42134");
    tree.write("srv/headers/.info/version", "6.4.0");
    tree.write("srv/bare/lib/libamdhip64.so", "");
    for (path, lack) in [
        ("/srv/headers", "no libamdhip64.so"),
        ("/srv/bare", "no HIP version"),
    ] {
        let message = find(tree.root(), &[named(path)]).unwrap_err().to_string();
        assert!(
            message.contains(path) && message.ends_with(lack),
            "{message}"
        );
    }
}

#[test]
fn the_files_to_load_are_of_any_major_version_and_the_compiler_is_the_runtimes() {
    let tree = Tree::empty();
    for name in [
        "amdhip64.so.10.0.1",
        "hiprtc.so.7.2.1",
        "hiprtc.so.10.0.1",
        "rocblas.so.9.1",
        "hsa-runtime64.so.2",
    ] {
        tree.write(&format!("opt/rocm/lib/lib{name}"), "");
    }
    let files = find(tree.root(), &[]).unwrap().unwrap().libraries;
    let expected = [
        "amdhip64.so.10.0.1",
        "hiprtc.so.10.0.1",
        "rocblas.so.9.1",
        "hsa-runtime64.so.2",
    ];
    assert_eq!(
        [files.hip, files.hiprtc, files.blas, files.hsa],
        expected.map(|name| Some(format!("/opt/rocm/lib/lib{name}").into()))
    );
}

#[test]
fn each_distribution_has_its_own_place_for_rocms_version() {
    let status = "Package: libamdhip64-5\nVersion: 5.7.1-6\n\nPackage: libamdhip64-7\nStatus: install ok installed\n\
                  Version: 1:7.2.4+dfsg-1~exp2\n\nPackage: zsh\nVersion: 5.9-4\n";
    let header = "#define ROCM_VERSION_MAJOR   7\n#define ROCM_VERSION_MINOR   2\n#define ROCM_VERSION_PATCH   4\n";
    for (dir, file, text) in [
        ("lib/x86_64-linux-gnu", "var/lib/dpkg/status", status),
        ("lib64", "usr/include/rocm_version.h", header),
    ] {
        let tree = Tree::empty();
        tree.write(file, text);
        assert_eq!(
            discover(tree.root(), &[]).unwrap(),
            [],
            "a version alone is no install"
        );
        tree.write(&format!("usr/{dir}/libamdhip64.so.7.2.53211"), "");
        let install = find(tree.root(), &[]).unwrap().unwrap();
        assert_eq!(
            versions(&install),
            texts(["7.2.4", "7.2.53211", "", "", ""])
        );
    }
}

#[test]
fn two_builds_of_one_compiler_version_are_told_apart_outside_the_fingerprint() {
    let tree = Tree::empty();
    official(&tree, "opt/rocm", "6.3.3", "6.3.42134");
    let with_llvm = |build: &str| {
        tree.write("opt/rocm/lib/libamd_comgr.so.2", "libLLVM.so.18\nbuild: 01");
        tree.write("opt/rocm/lib/libLLVM.so.18", format!("build: {build}"));
        let install = find(&Watched(tree.root(), |_: &Path| Ok(())), &[])
            .unwrap()
            .unwrap();
        (
            install.toolchain(&Overrides::default()),
            install.compiler_build.unwrap(),
        )
    };
    let (first, second) = (with_llvm("aa"), with_llvm("bb"));
    assert_eq!(first, with_llvm("aa"));
    assert!(first.0 == second.0 && first.1 != second.1);
}

#[test]
fn too_many_places_are_refused_before_any_is_read() {
    let tree = Tree::empty();
    for number in 0..MAX_INSTALLS {
        tree.write(&format!("opt/rocm-{number}/.info/version"), "6.3.3");
    }
    let unread = Watched(tree.root(), |path: &Path| panic!("read {}", path.display()));
    assert!(matches!(
        discover(&unread, &[]),
        Err(DiscoveryError::TooMany(_))
    ));
    let paths = vec![named("/opt/rocm-0"); 200_000];
    assert!(matches!(
        find(Tree::empty().root(), &paths),
        Err(DiscoveryError::TooMany(_))
    ));
}
