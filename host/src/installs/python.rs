//! Where Python looks for packages.

use std::{
    cmp::Reverse,
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::versions::numbers;
use crate::files::NodePath;

/// The first folder of `path` with a Python in it decides, as it does for a job. `python_path` comes before it.
pub(super) fn sites_on_path<'a>(
    root: &NodePath<'a>,
    path: &OsStr,
    python_path: &OsStr,
) -> Vec<NodePath<'a>> {
    let folders = |list| env::split_paths(list).filter(|folder: &PathBuf| folder.is_absolute());
    let mut sites: Vec<NodePath> = folders(python_path)
        .filter_map(|folder| root.resolve(folder))
        .collect();
    let python = folders(path).find_map(|folder| {
        let bin = root.resolve(folder)?;
        let program = bin.resolve("python3").or_else(|| bin.resolve("python"))?;
        // A virtual environment's Python is a link out of it, so the folder counts and not the program.
        Some((bin.resolve("..")?, program))
    });
    let Some((prefix, program)) = python else {
        return sites;
    };
    let is_system = prefix.on_node() == Path::new("/usr");
    let mut prefixes = Vec::new();
    if !is_system {
        prefixes.push(prefix.clone());
    }
    if is_system || includes_system_packages(&prefix) {
        prefixes.extend(
            ["/usr/local", "/usr"]
                .iter()
                .filter_map(|at| root.resolve(at)),
        );
    }
    let version = Some(program.name()).filter(|name| name.starts_with("python3."));
    for prefix in prefixes {
        sites.extend(sites_under(&prefix, version.unwrap_or("python3")));
    }
    sites
}

fn includes_system_packages(prefix: &NodePath) -> bool {
    let settings = prefix.join("pyvenv.cfg").read_matching(|line| {
        line.starts_with("include-system-site-packages") && line.trim_end().ends_with("true")
    });
    !settings.is_empty()
}

/// The package folders under a prefix for the Pythons whose names start with `python`, the newest first.
pub(super) fn sites_under<'a>(prefix: &NodePath<'a>, python: &str) -> Vec<NodePath<'a>> {
    /// More than any prefix holds.
    const MAX_PYTHONS: usize = 16;
    let mut pythons: Vec<NodePath> = ["lib", "lib64"]
        .iter()
        .filter_map(|dir| prefix.resolve(dir))
        .flat_map(|dir| dir.entries(python))
        .collect();
    pythons.sort_by_cached_key(|folder| Reverse(numbers(folder.name())));
    pythons
        .iter()
        .take(MAX_PYTHONS)
        .flat_map(|folder| ["site-packages", "dist-packages"].map(|site| folder.resolve(site)))
        .flatten()
        .collect()
}
