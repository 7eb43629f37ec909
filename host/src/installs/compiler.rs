//! The compiler behind an install's hiprtc: comgr, and the LLVM that is in it or linked to it.

use rocm_contract::identity::short_digest;

use super::{
    library::{self, COMGR},
    versions::{non_empty, numbers},
};
use crate::files::NodePath;

const BUNDLED_LLVM_DIRS: [&str; 3] = ["lib/llvm", "llvm", "lib64/rocm/llvm"];

/// The name of the bundled clang's resource folder, which from LLVM 16 is the major version alone.
pub(super) fn bundled_clang(prefix: &NodePath) -> Option<String> {
    let resource_dirs = BUNDLED_LLVM_DIRS
        .into_iter()
        .find_map(|llvm| prefix.resolve(format!("{llvm}/lib/clang")))?;
    resource_dirs
        .entries("")
        .into_iter()
        .map(|dir| dir.name().to_owned())
        .filter(|version| !numbers(version).is_empty())
        .max_by_key(|version| numbers(version))
}

/// The version of the LLVM that comgr links. A distribution may hold others, which must not count.
pub(super) fn linked_llvm(library_dir: &NodePath) -> Option<String> {
    let comgr = library::facts(&library::find(library_dir, COMGR)?);
    let name = comgr
        .needed
        .iter()
        .find_map(|name| name.strip_prefix("libLLVM"))?;
    // Either `libLLVM-15.so.1` or `libLLVM.so.19.1`.
    let version = name.split(".so").find(|part| !part.is_empty())?;
    non_empty(version.get(1..)?)
}

/// A digest of the builds of comgr and of the LLVM and clang libraries beside it that it links.
pub(super) fn build(library_dir: &NodePath) -> Option<String> {
    let comgr = library::find(library_dir, COMGR)?;
    let linked = linked_by(&comgr, library_dir);
    let of_linked = linked.iter().filter_map(|file| library::facts(file).build);
    let builds = [library::facts(&comgr).build?].into_iter().chain(of_linked);
    Some(short_digest("compiler/v1", builds))
}

/// The LLVM and clang libraries beside comgr that it links.
pub(super) fn linked_by<'a>(comgr: &NodePath, library_dir: &NodePath<'a>) -> Vec<NodePath<'a>> {
    library::facts(comgr)
        .needed
        .iter()
        .filter(|name| name.starts_with("libLLVM") || name.starts_with("libclang"))
        .take(8)
        .filter_map(|name| {
            let in_bundle = || library_dir.resolve(format!("llvm/lib/{name}"));
            library_dir.resolve(name).or_else(in_bundle)
        })
        .collect()
}
