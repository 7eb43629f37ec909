//! A file tree held in memory, and how it replaces the one on disk.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The folders that hold GPU entries, each with the prefix of those entries' names.
const GPU_ENTRIES: [(&str, &str); 9] = [
    ("sys/bus/pci", ""),
    ("sys/class/drm", ""),
    ("sys/class/hwmon", ""),
    ("sys/class/kfd", ""),
    ("sys/dev/char", "226:"),
    ("sys/devices", "pci"),
    ("sys/devices/platform", "amdgpu_xcp"),
    ("sys/devices/virtual/kfd/kfd/topology", ""),
    ("sys/module/amdgpu", ""),
];

/// A file that could not be written or removed.
#[derive(Debug, thiserror::Error)]
#[error("cannot update {}: {source}", path.display())]
pub struct WriteError {
    path: PathBuf,
    source: io::Error,
}

enum Entry {
    File(String),
    Link(PathBuf),
    Folder,
}

/// Entries by their path from the root. A folder sorts before what it holds.
#[derive(Default)]
pub(crate) struct Tree(BTreeMap<PathBuf, Entry>);

impl Tree {
    /// Adds a file that holds `value` and a line end.
    pub fn file(&mut self, path: impl AsRef<Path>, value: impl Display) {
        self.insert(path.as_ref(), Entry::File(format!("{value}\n")));
    }

    pub fn empty_file(&mut self, path: impl AsRef<Path>) {
        self.insert(path.as_ref(), Entry::File(String::new()));
    }

    /// Adds a file of `key value` lines.
    pub fn properties(&mut self, path: impl AsRef<Path>, properties: &[(&str, u64)]) {
        let lines: Vec<_> = properties
            .iter()
            .map(|(key, value)| format!("{key} {value}"))
            .collect();
        self.file(path, lines.join("\n"));
    }

    pub fn folder(&mut self, path: impl AsRef<Path>) {
        self.insert(path.as_ref(), Entry::Folder);
    }

    /// Adds a relative link, which stays inside the tree wherever that is mounted.
    pub fn link(&mut self, path: impl AsRef<Path>, target: impl AsRef<Path>) {
        let (path, target) = (path.as_ref(), target.as_ref());
        // Like the kernel's, a link always ends in its target's name.
        let shared = path
            .iter()
            .zip(target.parent().unwrap_or(target))
            .take_while(|(a, b)| a == b)
            .count();
        let up = path.iter().skip(shared + 1).map(|_| "..".as_ref());
        self.insert(
            path,
            Entry::Link(up.chain(target.iter().skip(shared)).collect()),
        );
    }

    fn insert(&mut self, path: &Path, entry: Entry) {
        for parent in path.ancestors().skip(1) {
            if self.0.insert(parent.into(), Entry::Folder).is_some() {
                break;
            }
        }
        self.0.insert(path.into(), entry);
    }

    pub fn write(&self, root: &Path) -> Result<(), WriteError> {
        for (folder, prefix) in GPU_ENTRIES {
            self.prune(root, folder.as_ref(), prefix)
                .map_err(|source| WriteError {
                    path: root.join(folder),
                    source,
                })?;
        }
        self.0.iter().try_for_each(|(path, entry)| {
            let path = root.join(path);
            entry
                .write(&path)
                .map_err(|source| WriteError { path, source })
        })
    }

    fn prune(&self, root: &Path, folder: &Path, prefix: &str) -> io::Result<()> {
        let children = match fs::read_dir(root.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            children => children?,
        };
        for child in children {
            let child = child?;
            if !child.file_name().to_string_lossy().starts_with(prefix) {
                continue;
            }
            let path = folder.join(child.file_name());
            match (self.0.get(&path), child.file_type()?.is_dir()) {
                (Some(Entry::Folder), true) => self.prune(root, &path, "")?,
                (Some(Entry::File(_) | Entry::Link(_)), false) => {}
                (_, true) => fs::remove_dir_all(child.path())?,
                (_, false) => fs::remove_file(child.path())?,
            }
        }
        Ok(())
    }
}

impl Entry {
    fn write(&self, path: &Path) -> io::Result<()> {
        let staged = path.with_added_extension("new");
        match self {
            Self::Folder => return fs::create_dir_all(path),
            Self::File(text) if fs::read_to_string(path).is_ok_and(|old| old == *text) => {
                return Ok(());
            }
            Self::Link(target) if fs::read_link(path).is_ok_and(|old| old == *target) => {
                return Ok(());
            }
            Self::File(text) => fs::write(&staged, text)?,
            Self::Link(target) => symlink(target, &staged)?,
        }
        fs::rename(staged, path)
    }
}
