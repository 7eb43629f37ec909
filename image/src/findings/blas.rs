//! rocBLAS keeps most of its kernels in data files, and aborts on a GPU for which it finds none.

use std::path::Path;

use super::environment::Environment;
use crate::{
    binary::{self, MAX_TARGETS},
    layer::Targets,
    tree::{Tree, split},
};

/// Each target has one such index, unless the library was built with a single index for all.
const INDEXES: [&str; 2] = ["TensileLibrary_lazy_gfx", "TensileLibrary_gfx"];
const KERNELS: &str = "Kernels.so-";

pub(crate) fn is_blas_data(path: &str) -> bool {
    let (_, name) = split(path);
    is_index(name) || name.starts_with(KERNELS)
}

fn is_index(name: &str) -> bool {
    INDEXES.iter().any(|start| name.starts_with(start)) && name.contains(".dat")
}

/// The processors that the library at `path` has data for. Absent if it has none that can be found.
pub(super) fn data_targets(tree: &Tree, path: &str, environment: &Environment) -> Option<Targets> {
    let beside = || Path::new(split(path).0).join("rocblas");
    let folder = match environment.get("ROCBLAS_TENSILE_LIBPATH") {
        Some(named) => tree.resolve(named)?,
        None => tree
            .resolve(beside().join("library"))
            .or_else(|| tree.resolve(beside()))?,
    };
    let names = || {
        tree.starting_with(&format!("{folder}/"))
            .map(|path| split(path).1)
    };
    let mut targets: Targets = names()
        .filter(|name| is_index(name))
        .filter_map(processor)
        .collect();
    if targets.is_empty() {
        targets.extend(
            names()
                .filter(|name| name.starts_with(KERNELS))
                .filter_map(processor),
        );
    }
    (1..=MAX_TARGETS)
        .contains(&targets.len())
        .then_some(targets)
}

/// `gfx90a` of `Kernels.so-000-gfx90a-xnack+.hsaco`.
fn processor(name: &str) -> Option<String> {
    let target = name[name.find("gfx")?..].split(['.', '_']).next()?;
    binary::target(target.split("-xnack").next()?)
}
