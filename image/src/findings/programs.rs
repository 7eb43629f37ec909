//! The programs and libraries that have GPU code or call rocBLAS's, and what part each plays.

use std::collections::BTreeMap;

use crate::{
    binary::{MAX_TARGETS, stem},
    layer::Targets,
    tree::{Tree, split},
};

const FRAMEWORK_LIBRARIES: [&str; 3] = ["libtorch_hip", "libggml-hip", "xla_rocm_plugin"];
/// The main extensions of vLLM and SGLang: each package's folder, and how the name begins.
const FRAMEWORK_EXTENSIONS: [(&str, &str); 2] = [("vllm", "_C."), ("sgl_kernel", "common_ops.")];
const ROCM_FOLDERS: [&str; 2] = ["opt/rocm", "usr/libexec/rocm/"];
const ROCM_LIBRARIES: [&str; 8] = [
    "libroc",
    "libhip",
    "libhsa",
    "libamd",
    "librccl",
    "librpp",
    "libMIOpen",
    "libmigraphx",
];

pub(super) struct Program<'a> {
    pub path: &'a str,
    /// Of all its bundles together, since some kernels are built for only a few targets.
    pub targets: &'a Targets,
    pub is_unreadable: bool,
    pub links_blas: bool,
}

/// The targets that kpacks hold, by the stem of a binary's name.
pub(super) fn packed(tree: &Tree) -> BTreeMap<&str, Targets> {
    let mut packed: BTreeMap<&str, Targets> = BTreeMap::new();
    for (name, targets) in tree.files().flat_map(|(_, file)| &file.packed) {
        let all = packed.entry(name).or_default();
        if all.len() <= MAX_TARGETS {
            all.extend(targets.iter().cloned());
        }
    }
    packed
}

/// In the order of their paths.
pub(super) fn all<'a>(tree: &'a Tree, packed: &'a BTreeMap<&str, Targets>) -> Vec<Program<'a>> {
    let programs = tree.files().map(|(path, file)| {
        let in_kpacks = packed.get(stem(split(path).1));
        let targets = in_kpacks
            .filter(|_| file.targets.is_empty())
            .unwrap_or(&file.targets);
        Program {
            path,
            targets,
            is_unreadable: file.is_unreadable || targets.len() > MAX_TARGETS,
            links_blas: file.links_blas,
        }
    });
    programs
        .filter(|program| program.has_code() || program.links_blas)
        .collect()
}

impl Program<'_> {
    pub fn has_code(&self) -> bool {
        self.is_unreadable || !self.targets.is_empty()
    }

    /// Absent where nothing is known to limit it.
    pub fn own_targets(&self) -> Option<Targets> {
        (self.has_code() && !self.is_unreadable).then(|| self.targets.clone())
    }

    /// The framework whose main library this is.
    pub fn framework(&self) -> Option<&'static str> {
        let (folder, name) = split(self.path);
        let as_extension = FRAMEWORK_EXTENSIONS
            .into_iter()
            .find(|(package, start)| split(folder).1 == *package && name.starts_with(start));
        let as_library = FRAMEWORK_LIBRARIES
            .into_iter()
            .find(|library| stem(name) == *library);
        as_library.or(as_extension.map(|(package, _)| package))
    }

    /// ROCm's own files are built for many targets, and a job uses few of them.
    pub fn is_part_of_rocm(&self) -> bool {
        let (_, name) = split(self.path);
        self.path.contains("/_rocm_sdk_")
            || ROCM_FOLDERS
                .iter()
                .any(|start| self.path.starts_with(start))
            || ROCM_LIBRARIES.iter().any(|start| name.starts_with(start))
    }

    pub fn is_in_a_python_site(&self) -> bool {
        self.path.contains("/site-packages/") || self.path.contains("/dist-packages/")
    }
}
