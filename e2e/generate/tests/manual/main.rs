//! Holds the manual's pages to each other, to the code and to the tests.

mod commands;
mod guarantees;
mod links;
mod markdown;
mod reasons;

use std::{
    fs,
    path::{Path, PathBuf},
};

use rocm_generate::repository;

fn read(path: impl AsRef<Path>) -> String {
    let path = repository().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The file at `path`, or every file below it that has the `extension`.
fn files(path: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let path = repository().join(path);
    let Ok(entries) = fs::read_dir(&path) else {
        return vec![path];
    };
    entries
        .map(|entry| entry.expect("the folder can be listed").path())
        .filter(|path| path.is_dir() || path.extension().is_some_and(|own| own == extension))
        .flat_map(|path| files(path, extension))
        .collect()
}
