//! Where an image can run.
//!
//! To ask for code in every file is too strict, since optional kernels are built for few targets. To ask for it in any
//! is too lax, since base images are built for many. So the files that a job cannot do without decide.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use rocm_contract::code::{PORTABLE, shared_targets};
use rocm_host::installs::{self, Install, evidence};

use super::{blas, environment::Environment, programs::Program};
use crate::{
    binary::MAX_TARGETS,
    layer::Targets,
    tree::{Tree, split},
};

/// Absent where nothing is known to limit the targets.
type Limit = Option<Targets>;

pub(super) struct Verdict<'a> {
    pub targets: Limit,
    /// The paths that had a say, sorted.
    pub required: Vec<&'a str>,
}

/// One copy of rocBLAS, and where its code and its data together can run.
struct Blas<'a> {
    path: &'a str,
    limit: Limit,
}

pub(super) fn decide<'a>(
    tree: &'a Tree,
    programs: &[Program<'a>],
    environment: &Environment,
    install: Option<&Install>,
) -> Verdict<'a> {
    let copies = blas_copies(tree, programs, environment);
    let of_install = install.and_then(|install| tree.resolve(install.libraries.blas.as_ref()?));
    let blas_for = |program: &Program| {
        let beside = copies
            .iter()
            .find(|blas| split(blas.path).0 == split(program.path).0);
        let installed = || {
            copies
                .iter()
                .find(|blas| Some(blas.path) == of_install.as_deref())
        };
        beside.or_else(installed).filter(|_| program.links_blas)
    };
    let mut required = Vec::new();
    let mut targets = None;
    for alternatives in needs(tree, programs, environment) {
        let mut any = Some(Targets::new());
        for program in alternatives {
            let blas = blas_for(program);
            required.push(program.path);
            required.extend(blas.map(|blas| blas.path));
            let of_blas = blas.and_then(|blas| blas.limit.clone());
            any = either(any, both(program.own_targets(), of_blas));
        }
        targets = both(targets, any);
    }
    required.sort_unstable();
    Verdict {
        targets: targets.filter(|targets| !targets.contains(PORTABLE)),
        required,
    }
}

/// Each need is met by any one of its programs. Failing an entrypoint or a framework, the job may be any of the rest.
fn needs<'p, 'a>(
    tree: &Tree,
    programs: &'p [Program<'a>],
    environment: &Environment,
) -> Vec<Vec<&'p Program<'a>>> {
    let mut needs = frameworks(tree, programs, environment);
    let entrypoint = environment.entrypoint(tree);
    let started = programs
        .iter()
        .find(|program| Some(program.path) == entrypoint.as_deref());
    needs.extend(started.map(|program| vec![program]));
    if needs.is_empty() {
        let is_the_users = |program: &&Program| program.has_code() && !program.is_part_of_rocm();
        needs.push(programs.iter().filter(is_the_users).collect());
    }
    needs.retain(|alternatives| !alternatives.is_empty());
    needs
}

/// The copies of each framework. Those of the Python on `PATH` put the other Pythons' out of the question.
fn frameworks<'p, 'a>(
    tree: &Tree,
    programs: &'p [Program<'a>],
    environment: &Environment,
) -> Vec<Vec<&'p Program<'a>>> {
    let sites = BTreeSet::from_iter(installs::python_sites(tree, &|name| environment.get(name)));
    let is_on_path = |program: &&Program| {
        let path = Path::new("/").join(program.path);
        path.ancestors().any(|folder| sites.contains(folder))
    };
    let mut copies: BTreeMap<&str, Vec<&Program>> = BTreeMap::new();
    for program in programs {
        if let Some(framework) = program.framework() {
            copies.entry(framework).or_default().push(program);
        }
    }
    let python_has_one = copies.values().flatten().any(is_on_path);
    for copies in copies.values_mut() {
        if copies.iter().any(is_on_path) {
            copies.retain(is_on_path);
        } else if python_has_one {
            copies.retain(|program| !program.is_in_a_python_site());
        }
    }
    copies.into_values().collect()
}

fn blas_copies<'a>(
    tree: &'a Tree,
    programs: &[Program],
    environment: &Environment,
) -> Vec<Blas<'a>> {
    /// More than any image has.
    const MAX_COPIES: usize = 32;
    let paths = tree.files().map(|(path, _)| path);
    let copy = |path| {
        let program = programs.iter().find(|program| program.path == path);
        let data = blas::data_targets(tree, path, environment);
        Blas {
            path,
            limit: both(program.and_then(Program::own_targets), data),
        }
    };
    paths
        .filter(|path| evidence::is_blas(split(path).1))
        .take(MAX_COPIES)
        .map(copy)
        .collect()
}

fn both(one: Limit, other: Limit) -> Limit {
    match (one, other) {
        (Some(one), Some(other)) => Some(shared_targets(&one, &other)),
        (one, other) => one.or(other),
    }
}

fn either(one: Limit, other: Limit) -> Limit {
    let mut all = one?;
    all.extend(other?);
    (all.len() <= MAX_TARGETS).then_some(all)
}
