//! An install under one folder: AMD's packages and archives, conda's, and the distributions'.

use std::path::Path;

use super::{
    compiler,
    install::{Install, Layout},
    library::{self, BLAS, HIP},
    versions::{HipVersion, defined, hip_version_in, non_empty},
};
use crate::files::NodePath;

pub(super) const DISTRIBUTION_PREFIXES: [&str; 2] = ["/usr", "/usr/local"];
const LIBRARY_DIRS: [&str; 4] = [
    "lib",
    "lib64",
    "lib/x86_64-linux-gnu",
    "lib/aarch64-linux-gnu",
];
pub(super) const HIP_VERSION_FILES: [&str; 4] = [
    "share/hip/version",
    "bin/.hipVersion",
    "lib/.hipVersion",
    "include/hip/hip_version.h",
];
pub(super) const ROCM_VERSION_FILES: [&str; 2] = [".info/version", ".info/version-dev"];
pub(super) const ROCM_VERSION_HEADERS: [&str; 2] =
    ["include/rocm-core/rocm_version.h", "include/rocm_version.h"];
pub(super) const HIP_HEADER: &str = "include/hip/hip_runtime.h";
pub(super) const CONDA_PACKAGE: &str = "hip-runtime-amd-";
pub(super) const DEBIAN_DATABASE: &str = "/var/lib/dpkg/status";
pub(super) const DEBIAN_HEADING: &str = "Package: libamdhip64-";

/// Absent if nothing under `prefix` belongs to ROCm.
pub(super) fn read(prefix: &NodePath) -> Option<Install> {
    let mut install = Install {
        path: prefix.on_node(),
        layout: Layout::Prefix,
        rocm_version: stated_rocm_version(prefix).or_else(|| conda_package_version(prefix)),
        compiler_version: compiler::bundled_clang(prefix),
        has_headers: prefix.resolve(HIP_HEADER).is_some(),
        ..Install::default()
    };
    (install.hip, install.hip_source) = hip_version_file(prefix)
        .map(|(hip, file)| (hip, file.on_node()))
        .unzip();
    let runtime = LIBRARY_DIRS.into_iter().find_map(|dir| {
        let dir = prefix.resolve(dir)?;
        Some((library::find(&dir, HIP)?, dir))
    });
    match runtime {
        Some((hip, dir)) => Some(with_libraries(install, prefix, &dir, &hip)),
        None => (install.rocm_version.is_some() || install.hip.is_some()).then_some(install),
    }
}

fn with_libraries(
    mut install: Install,
    prefix: &NodePath,
    dir: &NodePath,
    hip: &NodePath,
) -> Install {
    if install.hip.is_none()
        && let Some(name) = library::version_in_name(hip)
    {
        install.hip = HipVersion::parse(&name);
        install.hip_source = install.hip.as_ref().map(|_| hip.on_node());
        // HIP's own version is followed by a dash and its commit. A packager's number is not.
        install.hip_patch_is_uncertain = !name.contains('-');
    }
    let is_distribution = DISTRIBUTION_PREFIXES
        .iter()
        .any(|shared| install.path == Path::new(shared));
    let private_llvm = || {
        let llvm = library::find(dir, "libLLVM.so").filter(|_| !is_distribution)?;
        library::version_in_name(&llvm)
    };
    Install {
        library_dir: Some(dir.on_node()),
        libraries: library::files_in(dir),
        rocm_version: install
            .rocm_version
            // /opt/rocm can be a folder of links into /opt/rocm/core-X.Y.
            .or_else(|| stated_rocm_version(&dir.resolve("..")?))
            .or_else(|| header_rocm_version(prefix))
            .or_else(|| is_distribution.then(|| debian_package_version(prefix, hip))?),
        compiler_version: install
            .compiler_version
            .or_else(|| compiler::linked_llvm(dir))
            .or_else(private_llvm),
        compiler_build: compiler::build(dir),
        blas_version: library::find(dir, BLAS).and_then(|file| library::version_in_name(&file)),
        ..install
    }
}

fn hip_version_file<'a>(prefix: &NodePath<'a>) -> Option<(HipVersion, NodePath<'a>)> {
    HIP_VERSION_FILES.into_iter().find_map(|path| {
        let file = prefix.resolve(path)?;
        Some((hip_version_in(&file.text()?)?, file))
    })
}

fn stated_rocm_version(prefix: &NodePath) -> Option<String> {
    let text = ROCM_VERSION_FILES
        .into_iter()
        .find_map(|path| prefix.resolve(path)?.text())?;
    non_empty(text.lines().next()?.trim())
}

/// rocm-core's header, which is all that Fedora and Gentoo keep.
fn header_rocm_version(prefix: &NodePath) -> Option<String> {
    let text = ROCM_VERSION_HEADERS
        .into_iter()
        .find_map(|path| prefix.resolve(path)?.text())?;
    let [major, minor, patch] =
        ["MAJOR", "MINOR", "PATCH"].map(|part| defined(&text, &format!("ROCM_VERSION_{part}")));
    Some(format!("{}.{}.{}", major?, minor?, patch?))
}

/// conda-forge versions the HIP runtime's package by its ROCm release.
fn conda_package_version(prefix: &NodePath) -> Option<String> {
    let package = prefix.resolve("conda-meta")?.entries(CONDA_PACKAGE).pop()?;
    non_empty(
        package
            .name()
            .strip_prefix(CONDA_PACKAGE)?
            .split_once('-')?
            .0,
    )
}

/// So do Debian and Ubuntu.
fn debian_package_version(prefix: &NodePath, hip: &NodePath) -> Option<String> {
    let version = library::version_in_name(hip)?;
    let heading = format!("{DEBIAN_HEADING}{}", version.split('.').next()?);
    let status = prefix.resolve(DEBIAN_DATABASE)?;
    let mut is_ours = false;
    // The heading is kept too, so that what a snapshot keeps is a valid database.
    let keep = |line: &str| {
        if line.starts_with("Package: ") {
            is_ours = line == heading;
            return is_ours;
        }
        is_ours && line.starts_with("Version: ")
    };
    let entry = status.read_matching(keep);
    let version = entry
        .lines()
        .find_map(|line| line.strip_prefix("Version: "))?;
    let without_epoch = version.rsplit(':').next()?;
    non_empty(without_epoch.split(['-', '+', '~']).next()?)
}
