//! The files that the search looks at, for a reader that sees each file once and cannot keep them all.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    compiler,
    install::Install,
    library::{BLAS, COMGR, HIP},
    prefix::{
        CONDA_PACKAGE, DEBIAN_DATABASE, DEBIAN_HEADING, HIP_HEADER, HIP_VERSION_FILES,
        ROCM_VERSION_FILES, ROCM_VERSION_HEADERS,
    },
};
use crate::files::{Files, MAX_DATABASE_BYTES, MAX_FILE_BYTES, NodePath};

const PYTHON_FILES: [&str; 2] = ["torch/version.py", "pyvenv.cfg"];
const RUNTIME_AND_COMPILER: [&str; 6] = [
    HIP,
    COMGR,
    "libhiprtc",
    "libhsa-runtime64",
    "libLLVM",
    "libclang",
];

/// Whether the search reads the file's text.
pub fn has_its_text_read(path: &str) -> bool {
    let is_at = |place: &&str| {
        let above = path.strip_suffix(place.trim_start_matches('/'));
        above.is_some_and(|above| above.is_empty() || above.ends_with('/'))
    };
    HIP_VERSION_FILES
        .iter()
        .chain(&ROCM_VERSION_FILES)
        .chain(&ROCM_VERSION_HEADERS)
        .chain(&PYTHON_FILES)
        .chain(&[DEBIAN_DATABASE])
        .any(is_at)
}

/// As much of such a file as the search has use for.
pub fn excerpt(path: &str, file: impl Read) -> io::Result<String> {
    let is_database = path.ends_with(DEBIAN_DATABASE.trim_start_matches('/'));
    let limit = if is_database {
        MAX_DATABASE_BYTES
    } else {
        MAX_FILE_BYTES
    };
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    if !is_database {
        return Ok(text.into_owned());
    }
    let packages = text.split_inclusive("\n\n");
    Ok(packages
        .filter(|package| package.contains(DEBIAN_HEADING))
        .collect())
}

/// Whether the search asks if the file is there. It also asks that of folders, symlinks, libraries and programs.
pub fn is_looked_for(path: &str, name: &str) -> bool {
    has_its_text_read(path) || path.ends_with(HIP_HEADER) || name.starts_with(CONDA_PACKAGE)
}

pub fn is_runtime(name: &str) -> bool {
    name.starts_with(HIP)
}

pub fn is_blas(name: &str) -> bool {
    name.starts_with(BLAS)
}

/// Whether a library of this name can be among [`runtime_and_compiler`].
pub fn is_runtime_or_compiler(name: &str) -> bool {
    name.contains(".so")
        && RUNTIME_AND_COMPILER
            .iter()
            .any(|start| name.starts_with(start))
}

/// The libraries that launch and compile an install's kernels, in a fixed order.
pub fn runtime_and_compiler(root: &dyn Files, install: &Install) -> Vec<PathBuf> {
    let root = NodePath::root(root);
    let found = |path: Option<&Path>| root.resolve(path?);
    let files = &install.libraries;
    let linked = found(files.comgr.as_deref())
        .zip(found(install.library_dir.as_deref()))
        .map(|(comgr, dir)| compiler::linked_by(&comgr, &dir))
        .unwrap_or_default();
    let own = [&files.hip, &files.hiprtc, &files.hsa, &files.comgr];
    let own = own.into_iter().flatten().cloned();
    own.chain(linked.iter().map(NodePath::on_node)).collect()
}
