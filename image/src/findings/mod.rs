//! From an image's files and configuration to its report.

mod blas;
mod environment;
mod programs;
mod targets;
mod toolchain;

use rocm_contract::overrides::Overrides;

pub(crate) use self::blas::is_blas_data;
use self::{environment::Environment, programs::Program};
use crate::{Binary, Report, digest::Digest, error::printable, manifest::Process, tree::Tree};

/// These keep a report small enough to store, whatever the image holds.
const MAX_BINARIES: usize = 200;
const MAX_BINARIES_BYTES: usize = 48 << 10;
const MAX_OTHER_RUNTIMES: usize = 8;
const MAX_VARIABLES: usize = 64;
const MAX_PATH_CHARS: usize = 512;
const MAX_VALUE_CHARS: usize = 128;

pub(crate) fn report(
    digest: &Digest,
    tree: &Tree,
    process: &Process,
    more_variables: &[(String, String)],
) -> Report {
    let environment = Environment::new(process, more_variables);
    let mut notes = Vec::new();
    let install = toolchain::find(tree, &environment).unwrap_or_else(|problem| {
        notes.push(printable(&problem, MAX_PATH_CHARS));
        None
    });
    let packed = programs::packed(tree);
    let programs = programs::all(tree, &packed);
    let verdict = targets::decide(tree, &programs, &environment, install.as_ref());
    notes.extend(unreadable(&programs));
    let binaries = binaries(&programs, &verdict.required, &mut notes);
    let overrides = Overrides::among(environment::of_image(process));
    let other_runtimes = toolchain::other_runtimes(tree, install.as_ref());
    Report {
        digest: digest.to_string(),
        toolchain: install.and_then(|install| toolchain::describe(tree, &install, digest)),
        other_runtimes: other_runtimes
            .into_iter()
            .take(MAX_OTHER_RUNTIMES)
            .map(shown)
            .collect(),
        env: overrides
            .variables()
            .take(MAX_VARIABLES)
            .map(|(name, value)| (short(name), short(value)))
            .collect(),
        binaries,
        targets: verdict.targets.map(Vec::from_iter),
        notes,
    }
}

fn binaries(programs: &[Program], required: &[&str], notes: &mut Vec<String>) -> Vec<Binary> {
    let is_required = |program: &Program| required.binary_search(&program.path).is_ok();
    let mut with_code: Vec<&Program> = programs.iter().collect();
    with_code.retain(|program| !program.targets.is_empty());
    with_code.sort_by_key(|program| !is_required(program));
    let mut bytes = 0;
    let binaries: Vec<Binary> = with_code
        .iter()
        .take(MAX_BINARIES)
        .map(|program| Binary {
            path: shown(program.path),
            targets: program.targets.iter().cloned().collect(),
            required: is_required(program),
        })
        .take_while(|binary| {
            bytes += binary.path.len() + binary.targets.join("\",\"").len();
            bytes <= MAX_BINARIES_BYTES
        })
        .collect();
    if binaries.len() < with_code.len() {
        let (listed, all) = (binaries.len(), with_code.len());
        notes.push(format!(
            "only {listed} of the {all} files with GPU code are listed"
        ));
    }
    binaries
}

fn unreadable(programs: &[Program]) -> Option<String> {
    let mut unreadable = programs.iter().filter(|program| program.is_unreadable);
    let first = shown(unreadable.next()?.path);
    let others = match unreadable.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(
        "the GPU code in {first}{others} cannot be read, and so limits nothing"
    ))
}

/// A path as a process in the image would write it.
fn shown(path: &str) -> String {
    format!(
        "/{}",
        printable(path.trim_start_matches('/'), MAX_PATH_CHARS)
    )
}

fn short(text: &str) -> String {
    printable(text, MAX_VALUE_CHARS)
}
