//! What a job in the image starts with: its variables and its program.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use rocm_contract::image::PROBED_INSTALL_VARIABLE;

use crate::{manifest::Process, tree::Tree};

/// What a runtime sets where the image does not.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// More than Linux passes to a program in one variable.
const MAX_VALUE_BYTES: usize = 128 << 10;

pub(super) struct Environment {
    variables: BTreeMap<String, String>,
    working_dir: PathBuf,
    command: Option<String>,
}

pub(super) fn of_image(process: &Process) -> impl Iterator<Item = (String, String)> {
    let pairs = process
        .env
        .iter()
        .flatten()
        .filter_map(|pair| pair.split_once('='));
    pairs
        .filter(|(_, value)| value.len() <= MAX_VALUE_BYTES)
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
}

impl Environment {
    pub fn new(process: &Process, more: &[(String, String)]) -> Self {
        let mut variables = BTreeMap::from([("PATH".to_owned(), DEFAULT_PATH.to_owned())]);
        variables.extend(of_image(process));
        // No job looks at it, so an image cannot point the reader elsewhere with it.
        variables.remove(PROBED_INSTALL_VARIABLE);
        variables.extend(more.iter().cloned());
        let words = process.entrypoint.iter().chain(&process.cmd);
        Self {
            variables,
            working_dir: Path::new("/").join(process.working_dir.as_deref().unwrap_or_default()),
            command: words.flatten().next().cloned(),
        }
    }

    /// A variable such as `ROCM_PATH` names one folder, which may be relative to the working one.
    pub fn get(&self, name: &str) -> Option<OsString> {
        let value = self.variables.get(name).filter(|value| !value.is_empty())?;
        if name.ends_with("PATH") && name.contains('_') {
            return Some(self.working_dir.join(value).into());
        }
        Some(value.into())
    }

    /// The file that the image starts.
    pub fn entrypoint(&self, tree: &Tree) -> Option<String> {
        let command = self.command.as_ref()?;
        if command.contains('/') {
            return tree.resolve(self.working_dir.join(command));
        }
        let mut folders = self.variables.get("PATH")?.split(':');
        folders.find_map(|folder| tree.resolve(self.working_dir.join(folder).join(command)))
    }
}
