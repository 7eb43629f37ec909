//! ROCm inside Python's packages.

use std::path::Path;

use rocm_host::installs::{Install, discover, find};

use crate::{
    installs::{named, official, texts, versions},
    support::{Tree, Watched},
};

const SITE: &str = "opt/venv/lib/python3.12/site-packages";

fn named_install(tree: &Tree, path: &str) -> Install {
    find(&Watched(tree.root(), |_: &Path| Ok(())), &[named(path)])
        .unwrap()
        .unwrap()
}

#[test]
fn pytorchs_own_libraries_have_all_four_versions() {
    let tree = Tree::empty();
    let write = |file: &str, text: &str| tree.write(&format!("{SITE}/torch/{file}"), text);
    write("lib/libamdhip64.so", "");
    write("lib/libamd_comgr.so", "build: 01");
    write(
        "lib/librocblas.so",
        "soname: librocblas.so.5\nclang: 22.0.0",
    );
    for (text, rocm) in [
        (
            "__version__ = '2.9.1+rocm7.2'\ncuda = None\nhip = '7.2.53211-e1a6bc5'\n",
            "7.2",
        ),
        (
            "__all__ = ['hip']\n__version__ = '2.10.0+rocm7.2.1.git1a2b'\nhip: Optional[str] = '7.2.53211-e1a6bc5'\nrocm: Optional[str] = None\n",
            "7.2.1",
        ),
        (
            "__version__ = \"2.11.0\"\r\nhip = \"7.2.53211-e1a6bc5\"\r\nrocm = \"7.2.4\"\r\n",
            "7.2.4",
        ),
    ] {
        write("version.py", text);
        for path in [&format!("/{SITE}/torch"), &format!("/{SITE}"), "/opt/venv"] {
            assert_eq!(
                versions(&named_install(&tree, path)),
                texts([rocm, "7.2.53211", "e1a6bc5", "22.0.0", "5"])
            );
        }
    }
}

#[test]
fn therocks_wheels_have_their_maths_libraries_in_another_package() {
    let tree = Tree::empty();
    for (file, text) in [
        ("_rocm_sdk_core/lib/libamdhip64.so.7", ""),
        ("_rocm_sdk_core/lib/llvm/lib/clang/23/include/stddef.h", ""),
        (
            "_rocm_sdk_core/share/hip/version",
            "HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=14\nHIP_VERSION_PATCH=60850",
        ),
        ("_rocm_sdk_libraries_gfx94X_dcgpu/lib/librocblas.so.5", ""),
        ("rocm_sdk_core-7.14.0.dist-info/RECORD", ""),
        ("torch/version.py", "hip = '7.14.60850'"),
        ("torch/lib/libtorch_hip.so", ""),
    ] {
        tree.write(&format!("{SITE}/{file}"), text);
    }
    let install = named_install(&tree, "/opt/venv");
    assert_eq!(
        versions(&install),
        texts(["7.14.0", "7.14.60850", "", "23", ""])
    );
    assert_eq!(install.blas_version.as_deref(), Some("5"));
    assert!(
        install
            .libraries
            .blas
            .unwrap()
            .ends_with("_rocm_sdk_libraries_gfx94X_dcgpu/lib/librocblas.so.5")
    );
}

#[test]
fn a_wheel_is_listed_last_and_is_not_the_nodes_own_unless_named() {
    let tree = Tree::empty();
    tree.write(&format!("{SITE}/torch/lib/libamdhip64.so"), "");
    tree.write(&format!("{SITE}/torch/version.py"), "hip = '6.4.43484'");
    assert_eq!(find(tree.root(), &[]).unwrap(), None);
    official(&tree, "opt/rocm", "6.3.3", "6.3.42134");
    let paths: Vec<_> = discover(tree.root(), &[])
        .unwrap()
        .into_iter()
        .map(|one| one.path)
        .collect();
    assert_eq!(
        paths,
        ["/opt/rocm", &format!("/{SITE}/torch")].map(Path::new)
    );
}
