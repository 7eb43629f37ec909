//! The few ways in which a node's files are read, so that a snapshot can record and replay them.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
    str::FromStr,
};

use crate::elf::LibraryFacts;

/// Sysfs attributes fit a page, and version files are smaller still.
pub const MAX_FILE_BYTES: u64 = 64 << 10;
pub(crate) const MAX_DATABASE_BYTES: u64 = 16 << 20;
const MAX_BINARY_BYTES: usize = 4096;
const MAX_SYMLINK_HOPS: usize = 40;

/// A node's file system. Paths are relative to its root.
pub trait Files {
    fn read(&self, path: &Path) -> io::Result<String>;
    /// A binary file in hexadecimal, which is how a snapshot holds it.
    fn read_as_hex(&self, path: &Path) -> io::Result<String> {
        self.read(path)
    }
    /// The lines of a large file that `keep` accepts, without holding the rest.
    fn read_matching(&self, path: &Path, keep: &mut dyn FnMut(&str) -> bool) -> io::Result<String>;
    /// The libraries that a shared object links, one a line, then its own name, compiler and build.
    fn library_facts(&self, path: &Path) -> io::Result<String>;
    /// The names in a folder that start with `prefix`.
    fn list(&self, path: &Path, prefix: &str) -> io::Result<Vec<String>>;
    fn link_target(&self, path: &Path) -> Option<PathBuf>;
    fn has(&self, path: &Path) -> bool;
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(path)?
        .take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Files for Path {
    fn read(&self, path: &Path) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&read_bytes(&self.join(path))?).into_owned())
    }

    fn read_as_hex(&self, path: &Path) -> io::Result<String> {
        let bytes = read_bytes(&self.join(path))?;
        Ok(hex::encode(&bytes[..bytes.len().min(MAX_BINARY_BYTES)]))
    }

    fn read_matching(&self, path: &Path, keep: &mut dyn FnMut(&str) -> bool) -> io::Result<String> {
        let mut kept = String::new();
        for line in
            BufReader::new(File::open(self.join(path))?.take(MAX_DATABASE_BYTES)).split(b'\n')
        {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            if keep(&line) {
                kept.extend([&line, "\n"]);
            }
        }
        Ok(kept)
    }

    fn library_facts(&self, path: &Path) -> io::Result<String> {
        let file = File::open(self.join(path))?;
        let facts = LibraryFacts::read(file)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(facts.to_text())
    }

    fn list(&self, path: &Path, prefix: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.join(path))? {
            names.extend(
                entry?
                    .file_name()
                    .into_string()
                    .ok()
                    .filter(|name| name.starts_with(prefix)),
            );
        }
        Ok(names)
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(self.join(path)).ok()
    }

    fn has(&self, path: &Path) -> bool {
        self.join(path).exists()
    }
}

impl<T: std::ops::Deref<Target: Files>> Files for T {
    fn read(&self, path: &Path) -> io::Result<String> {
        Files::read(&**self, path)
    }

    fn read_as_hex(&self, path: &Path) -> io::Result<String> {
        (**self).read_as_hex(path)
    }

    fn read_matching(&self, path: &Path, keep: &mut dyn FnMut(&str) -> bool) -> io::Result<String> {
        (**self).read_matching(path, keep)
    }

    fn library_facts(&self, path: &Path) -> io::Result<String> {
        (**self).library_facts(path)
    }

    fn list(&self, path: &Path, prefix: &str) -> io::Result<Vec<String>> {
        (**self).list(path, prefix)
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        (**self).link_target(path)
    }

    fn has(&self, path: &Path) -> bool {
        (**self).has(path)
    }
}

/// Where `path` leads once every symlink is followed, relative to the root. Absent if nothing is there.
pub fn resolve(files: &dyn Files, path: &Path) -> Option<PathBuf> {
    Some(NodePath::root(files).resolve(path)?.path)
}

/// A file or folder on the node.
#[derive(Clone)]
pub(crate) struct NodePath<'a> {
    pub files: &'a dyn Files,
    pub path: PathBuf,
}

impl<'a> NodePath<'a> {
    pub fn root(files: &'a dyn Files) -> Self {
        Self {
            files,
            path: PathBuf::new(),
        }
    }

    pub fn join(&self, path: impl AsRef<Path>) -> Self {
        Self {
            files: self.files,
            path: self.path.join(path),
        }
    }

    pub fn exists(&self) -> bool {
        self.files.has(&self.path)
    }

    pub fn name(&self) -> &str {
        self.path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }

    /// The path as a process on the node would write it.
    pub fn on_node(&self) -> PathBuf {
        Path::new("/").join(&self.path)
    }

    /// The file's trimmed text: `None` if it is absent or blank, an error if it is there but cannot be read.
    pub fn try_text(&self) -> io::Result<Option<String>> {
        match self.files.read(&self.path) {
            Ok(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
            Err(error) if is_absence(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn text(&self) -> Option<String> {
        self.try_text().ok().flatten()
    }

    /// The lines that `keep` accepts. A file that cannot be read has none.
    pub fn read_matching(&self, mut keep: impl FnMut(&str) -> bool) -> String {
        self.files
            .read_matching(&self.path, &mut keep)
            .unwrap_or_default()
    }

    pub fn number<T: FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }

    /// The entries whose names start with `prefix`, sorted by name.
    pub fn try_entries(&self, prefix: &str) -> io::Result<Vec<Self>> {
        let mut names = self.files.list(&self.path, prefix)?;
        names.sort();
        Ok(names.into_iter().map(|name| self.join(name)).collect())
    }

    pub fn entries(&self, prefix: &str) -> Vec<Self> {
        self.try_entries(prefix).unwrap_or_default()
    }

    /// The entries named `<prefix><number>`, in the order of their numbers.
    pub fn numbered(&self, prefix: &str) -> Vec<(u32, Self)> {
        let number = |entry: Self| Some((entry.name().strip_prefix(prefix)?.parse().ok()?, entry));
        let mut entries: Vec<(u32, Self)> = self
            .entries(prefix)
            .into_iter()
            .filter_map(number)
            .collect();
        entries.sort_by_key(|(number, _)| *number);
        entries
    }

    /// The last part of a symlink's target.
    pub fn link_name(&self) -> Option<String> {
        Some(
            self.files
                .link_target(&self.path)?
                .file_name()?
                .to_str()?
                .to_owned(),
        )
    }

    /// Walks `path` as if the node's root were `/`: neither an absolute symlink nor `..` leads out of it.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Option<Self> {
        let mut hops_left = MAX_SYMLINK_HOPS;
        self.clone()
            .walk(path.as_ref(), &mut hops_left)
            .filter(Self::exists)
    }

    fn walk(mut self, path: &Path, hops_left: &mut usize) -> Option<Self> {
        for component in path.components() {
            match component {
                Component::RootDir => self.path.clear(),
                Component::ParentDir => _ = self.path.pop(),
                Component::Normal(name) => match self.files.link_target(&self.path.join(name)) {
                    Some(target) => {
                        *hops_left = hops_left.checked_sub(1)?;
                        self = self.walk(&target, hops_left)?;
                    }
                    None => self.path.push(name),
                },
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Some(self)
    }
}

pub(crate) fn is_absence(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
