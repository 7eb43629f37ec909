//! ROCm inside Python packages.

use super::{
    compiler,
    install::{Install, Layout},
    library::{self, BLAS, COMGR, HIP},
    prefix,
    versions::{HipVersion, non_empty},
};
use crate::files::NodePath;

const SDK_CORE: &str = "_rocm_sdk_core";
const SDK_LIBRARIES: &str = "_rocm_sdk_libraries";

/// The package in a `site-packages` folder whose ROCm a job loads. PyTorch's own copies win by RPATH.
pub(super) fn package_in<'a>(site: &NodePath<'a>) -> Option<NodePath<'a>> {
    let has_runtime = |package: &NodePath| {
        let dir = package.resolve("lib");
        dir.is_some_and(|dir| library::find(&dir, HIP).is_some())
    };
    site.resolve("torch")
        .into_iter()
        .chain(site.entries(SDK_CORE))
        .find(has_runtime)
}

/// Absent if `package` is no Python package with ROCm in it.
pub(super) fn read(package: &NodePath) -> Option<Install> {
    if package.name().starts_with(SDK_CORE) {
        sdk(package)
    } else {
        torch(package)
    }
}

fn sdk(core: &NodePath) -> Option<Install> {
    let mut install = prefix::read(core)?;
    let site = core.resolve("..")?;
    if install.libraries.blas.is_none() {
        let blas = site
            .entries(SDK_LIBRARIES)
            .iter()
            .find_map(|package| library::find(&package.resolve("lib")?, BLAS));
        install.layout = Layout::SdkWheels;
        install.blas_version = blas.as_ref().and_then(library::version_in_name);
        install.libraries.blas = blas.map(|file| file.on_node());
    }
    install.rocm_version = install.rocm_version.or_else(|| {
        const RECORD: &str = "rocm_sdk_core-";
        let record = site.entries(RECORD).pop()?;
        non_empty(record.name()[RECORD.len()..].strip_suffix(".dist-info")?)
    });
    Some(install)
}

/// The libraries have bare names here, so the versions come from `version.py` and from inside the files.
fn torch(package: &NodePath) -> Option<Install> {
    let version_file = package.resolve("version.py")?;
    let text = version_file.text()?;
    let dir = package.resolve("lib")?;
    library::find(&dir, HIP)?;
    let in_local_version = || assigned(&text, "__version__")?.split_once("+rocm");
    let rocm_version = assigned(&text, "rocm")
        .or_else(|| Some(in_local_version()?.1))
        .map(leading_version);
    let blas = library::find(&dir, BLAS);
    Some(Install {
        path: package.on_node(),
        layout: Layout::TorchWheel,
        library_dir: Some(dir.on_node()),
        libraries: library::files_in(&dir),
        rocm_version,
        hip: assigned(&text, "hip").and_then(HipVersion::parse),
        hip_source: Some(version_file.on_node()),
        compiler_version: compiler::linked_llvm(&dir).or_else(|| stamped_clang(&dir)),
        compiler_build: compiler::build(&dir),
        blas_version: blas.and_then(|file| {
            library::version_in_name(&file).or_else(|| library::version_in_soname(&file))
        }),
        ..Install::default()
    })
}

/// The string in a line such as `hip: Optional[str] = '6.4.43484-123eb5128'`.
fn assigned<'a>(python: &'a str, name: &str) -> Option<&'a str> {
    python.lines().find_map(|line| {
        let (target, value) = line.split_once('=')?;
        let is_ours = target.split(':').next()?.trim() == name;
        is_ours.then(|| value.split(['\'', '"']).nth(1))?
    })
}

/// `7.2.1` of `7.2.1.git1a2b3c`.
fn leading_version(text: &str) -> String {
    let is_number = |part: &&str| part.parse::<u32>().is_ok();
    let numbers: Vec<&str> = text.split('.').take_while(is_number).collect();
    numbers.join(".")
}

/// A release is built with its own clang, which signs each library. The wheel holds no other trace of it.
fn stamped_clang(dir: &NodePath) -> Option<String> {
    [COMGR, BLAS, HIP]
        .into_iter()
        .find_map(|name| library::facts(&library::find(dir, name)?).clang_version)
}
