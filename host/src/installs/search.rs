//! Where installs are looked for, and in what order.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use rocm_contract::overrides::Overrides;

use super::{
    choice::choose,
    install::{Install, NamedPath},
    prefix::{self, DISTRIBUTION_PREFIXES},
    python,
    versions::numbers,
    wheels,
};
use crate::files::{Files, NodePath};

/// The most named paths and usual places that are read.
pub const MAX_INSTALLS: usize = 256;
const PATH_VARIABLES: [&str; 3] = ["CUBECL_ROCM_PATH", "ROCM_PATH", "HIP_PATH"];
const PYTHON_VARIABLES: [&str; 2] = ["PATH", "PYTHONPATH"];
/// Where images keep Python.
const PYTHON_PREFIXES: [&str; 4] = ["/opt/venv", "/opt/conda", "/usr/local", "/usr"];

/// Gives the value of a job's variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("{} names {}, which does not exist and so holds no ROCm", .0.named_by, .0.path.display())]
    Missing(NamedPath),
    #[error(
        "{} names {}, which holds no ROCm: it has no .info/version, HIP version file or lib/libamdhip64.so",
        .0.named_by, .0.path.display()
    )]
    NoRocm(NamedPath),
    #[error("{} names {}, which cannot be used: it has no libamdhip64.so", .0.named_by, .0.path.display())]
    NoRuntime(NamedPath),
    #[error("{} names {}, which cannot be used: it gives no HIP version", .0.named_by, .0.path.display())]
    NoHipVersion(NamedPath),
    #[error("there are {0} places to look for ROCm in, and the limit is {MAX_INSTALLS}")]
    TooMany(usize),
}

/// The overrides in this process's environment.
pub fn overrides_in_env() -> Overrides {
    let text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    Overrides::among(env::vars_os().filter_map(text))
}

/// `--rocm-path`, then the paths in this process's environment, in the order in which they are searched.
pub fn named_paths(rocm_path: Option<&Path>) -> Vec<NamedPath> {
    named_in(&|name| env::var_os(name), rocm_path)
}

fn named_in(environment: Environment, rocm_path: Option<&Path>) -> Vec<NamedPath> {
    let flag = ("--rocm-path", rocm_path.map(PathBuf::from));
    let variables = PATH_VARIABLES.map(|name| (name, environment(name).map(PathBuf::from)));
    let named = |(named_by, path): (&str, Option<PathBuf>)| {
        Some(NamedPath {
            named_by: named_by.to_owned(),
            path: std::path::absolute(path?).ok()?,
        })
    };
    [flag]
        .into_iter()
        .chain(variables)
        .filter_map(named)
        .collect()
}

/// As [`named_paths`], for a job with this process's environment. If its Python has ROCm in a package, the job
/// loads that whatever the variables say, so only `--rocm-path` comes before it.
pub fn paths_for_jobs(root: &(impl Files + ?Sized), rocm_path: Option<&Path>) -> Vec<NamedPath> {
    paths_for_jobs_in(&root, &|name| env::var_os(name), rocm_path)
}

/// As [`paths_for_jobs`], for a job with another environment.
pub fn paths_for_jobs_in(
    root: &dyn Files,
    environment: Environment,
    rocm_path: Option<&Path>,
) -> Vec<NamedPath> {
    let in_python = || sites(root, environment).iter().find_map(wheels::package_in);
    match rocm_path.is_none().then(in_python).flatten() {
        Some(package) => vec![NamedPath {
            named_by: "the Python on PATH".to_owned(),
            path: package.on_node(),
        }],
        None => named_in(environment, rocm_path),
    }
}

/// The folders in which a job's Python finds packages.
pub fn python_sites(root: &dyn Files, environment: Environment) -> Vec<PathBuf> {
    let sites = sites(root, environment);
    sites.iter().map(NodePath::on_node).collect()
}

fn sites<'a>(root: &'a dyn Files, environment: Environment) -> Vec<NodePath<'a>> {
    let [path, python_path] = PYTHON_VARIABLES.map(|name| environment(name).unwrap_or_default());
    python::sites_on_path(&NodePath::root(root), &path, &python_path)
}

/// The install that the node itself has, whose toolchain is the one named `host`. Python's packages count only
/// if they are named.
pub fn find(
    root: &(impl Files + ?Sized),
    named: &[NamedPath],
) -> Result<Option<Install>, DiscoveryError> {
    let places = system_places(&NodePath::root(&root));
    let mut installs = Vec::new();
    for install in read_in_turn(&root, named, &places)? {
        let is_runnable = install.is_runnable();
        installs.push(install);
        // No later one would be chosen, and the agent asks every few seconds.
        if is_runnable {
            break;
        }
    }
    usable(named, installs)
}

/// The one to run, among the installs that `named` led to.
pub fn usable(
    named: &[NamedPath],
    mut installs: Vec<Install>,
) -> Result<Option<Install>, DiscoveryError> {
    require_usable(named, &installs)?;
    let candidates: Vec<_> = installs.iter().map(Install::candidate).collect();
    let chosen = choose(&candidates, None).map(|at| installs.swap_remove(at));
    Ok(chosen.filter(Install::is_runnable))
}

/// Every install under `root`, once each: the named ones, `/opt/rocm`, the rest of `/opt` from the newest, the
/// distribution's, and those in Python's usual places.
pub fn discover(
    root: &(impl Files + ?Sized),
    named: &[NamedPath],
) -> Result<Vec<Install>, DiscoveryError> {
    let top = NodePath::root(&root);
    let mut places = system_places(&top);
    let packages = PYTHON_PREFIXES
        .iter()
        .filter_map(|prefix| package_under(&top.resolve(prefix)?));
    places.extend(packages.map(|package| package.on_node()));
    Ok(read_in_turn(&root, named, &places)?.collect())
}

/// The first named path is the one that is meant. No other install may stand in for it.
pub fn require_usable(named: &[NamedPath], installs: &[Install]) -> Result<(), DiscoveryError> {
    match named.first().cloned().zip(installs.first()) {
        Some((named, install)) if install.library_dir.is_none() => {
            Err(DiscoveryError::NoRuntime(named))
        }
        Some((named, install)) if install.hip.is_none() => Err(DiscoveryError::NoHipVersion(named)),
        _ => Ok(()),
    }
}

/// The install at one named path: a prefix, a Python package, or a folder or environment with such a package.
pub fn at(root: &(impl Files + ?Sized), named: &NamedPath) -> Result<Install, DiscoveryError> {
    let folder = NodePath::root(&root)
        .resolve(&named.path)
        .ok_or_else(|| DiscoveryError::Missing(named.clone()))?;
    let within = || {
        let package = wheels::package_in(&folder).or_else(|| package_under(&folder));
        read(&package.or_else(|| folder.resolve("core"))?)
    };
    let install = read(&folder)
        .or_else(within)
        .ok_or_else(|| DiscoveryError::NoRocm(named.clone()))?;
    Ok(Install {
        found_by: named.named_by.clone(),
        ..install
    })
}

fn read(folder: &NodePath) -> Option<Install> {
    wheels::read(folder).or_else(|| prefix::read(folder))
}

fn package_under<'a>(prefix: &NodePath<'a>) -> Option<NodePath<'a>> {
    python::sites_under(prefix, "python3")
        .iter()
        .find_map(wheels::package_in)
}

/// Every named path is read at once, since a bad one is an error. A place is read only when its turn comes.
fn read_in_turn(
    root: &dyn Files,
    named: &[NamedPath],
    places: &[PathBuf],
) -> Result<impl Iterator<Item = Install>, DiscoveryError> {
    if named.len() + places.len() > MAX_INSTALLS {
        return Err(DiscoveryError::TooMany(named.len() + places.len()));
    }
    let at_named = named
        .iter()
        .map(|named| at(root, named))
        .collect::<Result<Vec<_>, _>>()?;
    let at_places = places.iter().filter_map(move |path| {
        Some(Install {
            found_by: path.display().to_string(),
            ..read(&NodePath::root(root).resolve(path)?)?
        })
    });
    let (mut paths, mut library_dirs) = (BTreeSet::new(), BTreeSet::new());
    let is_new = move |install: &Install| {
        let library_dir = install.library_dir.clone();
        paths.insert(install.path.clone()) && library_dir.is_none_or(|dir| library_dirs.insert(dir))
    };
    Ok(at_named.into_iter().chain(at_places).filter(is_new))
}

fn system_places(root: &NodePath) -> Vec<PathBuf> {
    let newest_first = |folder: &str, prefix: &str| {
        let mut entries = root
            .resolve(folder)
            .map(|folder| folder.entries(prefix))
            .unwrap_or_default();
        entries.sort_by_cached_key(|entry| Reverse(numbers(entry.name())));
        entries.iter().map(NodePath::on_node).collect::<Vec<_>>()
    };
    let mut places = vec![PathBuf::from("/opt/rocm")];
    places.extend(newest_first("/opt/rocm", "core-"));
    places.extend(newest_first("/opt", "rocm-"));
    places.extend(DISTRIBUTION_PREFIXES.map(PathBuf::from));
    places
}
