//! Notes every answer that a node's files give, so that a snapshot holds what was read and nothing else.

use std::{
    cell::RefCell,
    io,
    path::{Path, PathBuf},
};

use rocm_host::{
    Files,
    installs::{NamedPath, Overrides},
};

use super::{
    archive::{Archive, Entry, FORMAT_VERSION, Manifest},
    privacy,
};

pub struct Recorder<'a> {
    files: &'a dyn Files,
    archive: RefCell<Archive>,
}

impl<'a> Recorder<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        Self {
            files,
            archive: RefCell::default(),
        }
    }

    pub fn finish(self, named: &[NamedPath], overrides: &Overrides, user: Option<&str>) -> Archive {
        let mut archive = self.archive.into_inner();
        archive.manifest = Manifest {
            version: FORMAT_VERSION,
            named_paths: named
                .iter()
                .map(|named| (named.named_by.clone(), named.path.clone()))
                .collect(),
            gfx_override: overrides.gfx_override(),
            xnack: overrides.xnack(),
            ..archive.manifest
        };
        privacy::replace_serials(&mut archive);
        privacy::replace_user_names(archive, user)
    }

    fn note(&self, path: &Path, entry: Entry) {
        self.archive
            .borrow_mut()
            .entries
            .insert(path.to_owned(), entry);
    }

    fn note_presence(&self, path: &Path) {
        self.archive
            .borrow_mut()
            .entries
            .entry(path.to_owned())
            .or_insert(Entry::File(String::new()));
    }

    fn note_text(&self, path: &Path, result: io::Result<String>) -> io::Result<String> {
        result
            .inspect(|text| self.note(path, Entry::File(text.clone())))
            .inspect_err(|error| self.note_error(path, error))
    }

    fn note_error(&self, path: &Path, error: &io::Error) {
        if let Some(code) = error
            .raw_os_error()
            .filter(|_| error.kind() != io::ErrorKind::NotFound)
        {
            self.archive
                .borrow_mut()
                .manifest
                .errors
                .insert(path.to_owned(), code);
        }
    }
}

impl Files for Recorder<'_> {
    fn read(&self, path: &Path) -> io::Result<String> {
        self.note_text(path, self.files.read(path))
    }

    fn read_as_hex(&self, path: &Path) -> io::Result<String> {
        self.note_text(path, self.files.read_as_hex(path))
    }

    fn read_matching(&self, path: &Path, keep: &mut dyn FnMut(&str) -> bool) -> io::Result<String> {
        self.note_text(path, self.files.read_matching(path, keep))
    }

    fn library_facts(&self, path: &Path) -> io::Result<String> {
        self.note_text(path, self.files.library_facts(path))
    }

    fn list(&self, path: &Path, prefix: &str) -> io::Result<Vec<String>> {
        let names = self
            .files
            .list(path, prefix)
            .inspect_err(|error| self.note_error(path, error))?;
        self.note(path, Entry::Folder);
        for name in &names {
            self.note_presence(&path.join(name));
        }
        Ok(names)
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        self.files
            .link_target(path)
            .inspect(|target| self.note(path, Entry::Link(target.clone())))
    }

    fn has(&self, path: &Path) -> bool {
        let exists = self.files.has(path);
        if exists {
            self.note_presence(path);
        }
        exists
    }
}
