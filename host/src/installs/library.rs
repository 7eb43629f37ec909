//! An install's shared libraries: which file stands for each, and what its name says.

use std::cmp::Reverse;

use super::{
    install::LibraryFiles,
    versions::{non_empty, numbers},
};
use crate::{elf::LibraryFacts, files::NodePath};

pub(super) const HIP: &str = "libamdhip64.so";
pub(super) const COMGR: &str = "libamd_comgr.so";
pub(super) const BLAS: &str = "librocblas.so";

/// The file that the loader would open. An upgrade can leave older files beside it, so symlinks decide.
pub(super) fn find<'a>(dir: &NodePath<'a>, name: &str) -> Option<NodePath<'a>> {
    /// Real folders have a few names for each library.
    const MAX_NAMES: usize = 64;
    let mut entries = dir.entries(name);
    entries.sort_by_cached_key(|entry| (entry.name().len(), Reverse(numbers(entry.name()))));
    let files: Vec<NodePath> = entries
        .iter()
        .take(MAX_NAMES)
        .filter_map(|entry| dir.resolve(entry.name()))
        .collect();
    let fully_versioned =
        |file: &&NodePath| version_in_name(file).is_some_and(|version| version.contains('.'));
    files.iter().find(fully_versioned).or(files.last()).cloned()
}

pub(super) fn version_in_name(file: &NodePath) -> Option<String> {
    after_so(file.name())
}

/// For a file that was copied under its bare name, the major version that it was linked with.
pub(super) fn version_in_soname(file: &NodePath) -> Option<String> {
    after_so(&facts(file).soname?)
}

fn after_so(name: &str) -> Option<String> {
    non_empty(name.split_once(".so.")?.1)
}

/// Empty for a file that is no shared object.
pub(super) fn facts(file: &NodePath) -> LibraryFacts {
    let text = file.files.library_facts(&file.path).unwrap_or_default();
    LibraryFacts::from_text(&text)
}

pub(super) fn files_in(dir: &NodePath) -> LibraryFiles {
    let path = |name: &str| find(dir, name).map(|file| file.on_node());
    let hip = find(dir, HIP);
    // Two major versions can share a folder, and the compiler must be the runtime's own.
    let hip_version = hip.as_ref().and_then(version_in_name).unwrap_or_default();
    let major = numbers(&hip_version).first().copied();
    let own_hiprtc = major.and_then(|major| path(&format!("libhiprtc.so.{major}")));
    let hip = hip.map(|file| file.on_node());
    // Debian 13's HIP 5.7 has the compiler's functions in the runtime alone.
    let in_runtime = hip.clone().filter(|_| major == Some(5));
    LibraryFiles {
        hip,
        hiprtc: own_hiprtc.or(in_runtime).or_else(|| path("libhiprtc.so")),
        hsa: path("libhsa-runtime64.so"),
        comgr: path(COMGR),
        blas: path(BLAS),
    }
}
