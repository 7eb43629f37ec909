//! The ROCm that a job in the image loads, by the rules that a probe would follow there.

use std::{collections::BTreeSet, path::Path};

use rocm_contract::{identity::Toolchain, image::PROBED_INSTALL_VARIABLE, overrides::Overrides};
use rocm_host::installs::{self, Install, NamedPath, evidence};

use super::{environment::Environment, short, shown};
use crate::{
    ImageToolchain,
    digest::{Digest, Hasher},
    tree::{Tree, split},
};

/// The error says why the image's variables lead to no install.
pub(super) fn find(tree: &Tree, environment: &Environment) -> Result<Option<Install>, String> {
    let probed = environment.get(PROBED_INSTALL_VARIABLE);
    let probed = probed.as_deref().map(Path::new);
    let named = installs::paths_for_jobs_in(tree, &|name| environment.get(name), probed);
    let usual = installs::discover(&tree, &named)
        .and_then(|found| installs::usable(&named, found))
        .map_err(|problem| problem.to_string())?;
    Ok(usual.or_else(|| around_the_only_runtime(tree)))
}

/// An install in no usual place, such as a conda environment that a script activates.
fn around_the_only_runtime(tree: &Tree) -> Option<Install> {
    let [runtime] = other_runtimes(tree, None)[..] else {
        return None;
    };
    let prefixes = Path::new(runtime).ancestors().skip(2).take(2);
    let mut installs = prefixes.filter_map(|prefix| {
        let named = NamedPath {
            named_by: ImageToolchain::FOUND_BY_SEARCH.to_owned(),
            path: Path::new("/").join(prefix),
        };
        installs::at(&tree, &named).ok()
    });
    installs.find(Install::is_runnable)
}

/// One path for each HIP runtime whose bytes are not those of the install's.
pub(super) fn other_runtimes<'a>(tree: &'a Tree, install: Option<&Install>) -> Vec<&'a str> {
    let own = install.and_then(|install| tree.file(install.libraries.hip.as_ref()?));
    let mut seen: BTreeSet<_> = own.iter().map(|file| &file.digest).collect();
    tree.files()
        .filter(|(path, file)| evidence::is_runtime(split(path).1) && seen.insert(&file.digest))
        .map(|(path, _)| path)
        .collect()
}

pub(super) fn describe(tree: &Tree, install: &Install, image: &Digest) -> Option<ImageToolchain> {
    let versions = install.toolchain(&Overrides::default())?;
    let cut = |text: &Option<String>| text.as_deref().map(short);
    Some(ImageToolchain {
        versions: Toolchain {
            hip_version: short(&versions.hip_version),
            hip_build: cut(&versions.hip_build),
            compiler_version: cut(&versions.compiler_version),
            blas_version: cut(&versions.blas_version),
            ..versions
        },
        path: shown(&install.path.to_string_lossy()),
        found_by: super::printable(&install.found_by, super::MAX_PATH_CHARS),
        rocm_version: cut(&install.rocm_version),
        compiler_build: install.compiler_build.clone(),
        content: content(tree, install, image).to_string(),
    })
}

/// A library under a name that was not hashed could be anything, so its image is like no other.
fn content(tree: &Tree, install: &Install, image: &Digest) -> Digest {
    let mut hasher = Hasher::sha256();
    for path in evidence::runtime_and_compiler(tree, install) {
        let digest = tree.file(path).and_then(|file| file.digest.clone());
        hasher.update(digest.unwrap_or_else(|| image.to_string()).as_bytes());
    }
    hasher.finish()
}
