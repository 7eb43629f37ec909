//! The image's file system, as far as it was kept, with its layers laid over one another.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use rocm_host::Files;

use crate::{
    Error, Limits,
    layer::{Change, FileFacts, LayerFacts, too_much_to_keep},
};

/// Paths have no leading slash. Everything above an entry is a folder, and the root is the empty path.
pub(crate) struct Tree {
    nodes: BTreeMap<String, Node>,
    /// The facts of every file of which only the name counts.
    no_facts: Rc<FileFacts>,
    /// The memory that it may still take.
    room: usize,
    started: Instant,
    time_limit: Duration,
}

#[derive(Clone)]
enum Node {
    Folder,
    Symlink(String),
    File(Rc<FileFacts>),
}

/// A path's folder and name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(crate) fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

impl Tree {
    pub fn new(limits: &Limits) -> Self {
        Self {
            nodes: BTreeMap::from([(String::new(), Node::Folder)]),
            no_facts: Rc::default(),
            room: limits.kept_bytes,
            started: Instant::now(),
            time_limit: limits.time,
        }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// Deletions come first, since they bear only on the layers below, wherever they stand in the archive.
    pub fn apply(&mut self, layer: LayerFacts) -> Result<(), Error> {
        for (path, change) in &layer.0 {
            match change {
                Change::Whiteout => self.remove(path),
                Change::Opaque => self.empty(path),
                _ => {}
            }
        }
        for (path, change) in layer.0 {
            let weight = change.weight(&path);
            let node = match change {
                Change::Whiteout | Change::Opaque => continue,
                Change::Folder => Node::Folder,
                Change::Symlink(target) => Node::Symlink(target),
                Change::HardLink(target) => self.linked(&target),
                Change::Name => Node::File(self.no_facts.clone()),
                Change::File(facts) => Node::File(facts.into()),
            };
            self.add(&path, node, weight)?;
        }
        Ok(())
    }

    /// A hard link keeps the file that is there now, whatever later takes that path.
    fn linked(&self, target: &str) -> Node {
        let (folder, name) = split(target);
        let path = self.resolve(folder).map(|folder| joined(&folder, name));
        match path.and_then(|path| self.nodes.get(&path)) {
            None | Some(Node::Folder) => Node::File(self.no_facts.clone()),
            Some(node) => node.clone(),
        }
    }

    fn add(&mut self, path: &str, node: Node, weight: usize) -> Result<(), Error> {
        let (folder, name) = split(path);
        let path = joined(&self.make_folder(folder)?, name);
        match (self.nodes.get(&path), &node) {
            (Some(Node::Folder), Node::Folder) => return Ok(()),
            (Some(Node::Folder), _) => self.empty(&path),
            _ => {}
        }
        self.insert(path, node, weight)
    }

    fn insert(&mut self, path: String, node: Node, weight: usize) -> Result<(), Error> {
        self.room = self.room.checked_sub(weight).ok_or_else(too_much_to_keep)?;
        self.nodes.insert(path, node);
        Ok(())
    }

    /// An archive need not list a file's folders, and may reach them through a symlink.
    fn make_folder(&mut self, path: &str) -> Result<String, Error> {
        if self.is_folder(path) {
            return Ok(path.to_owned());
        }
        let mut folder = String::new();
        for name in path.split('/') {
            folder = joined(&folder, name);
            if self.is_folder(&folder) {
                continue;
            }
            let is_symlink = matches!(self.nodes.get(&folder), Some(Node::Symlink(_)));
            let target = is_symlink.then(|| self.resolve(&folder)).flatten();
            match target.filter(|target| self.is_folder(target)) {
                Some(target) => folder = target,
                None => {
                    self.insert(folder.clone(), Node::Folder, Change::Folder.weight(&folder))?;
                }
            }
        }
        Ok(folder)
    }

    fn is_folder(&self, path: &str) -> bool {
        matches!(self.nodes.get(path), Some(Node::Folder))
    }

    fn remove(&mut self, path: &str) {
        self.empty(path);
        self.nodes.remove(path);
    }

    fn empty(&mut self, folder: &str) {
        let inside: Vec<String> = self
            .starting_with(&joined(folder, ""))
            .map(str::to_owned)
            .collect();
        for path in inside {
            self.nodes.remove(&path);
        }
    }

    /// Never the root.
    pub fn starting_with<'a>(&'a self, start: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let start = start.to_owned();
        self.nodes
            .range(start.clone()..)
            .map(|(path, _)| path.as_str())
            .take_while(move |path| path.starts_with(&start))
            .filter(|path| !path.is_empty())
    }

    /// Where a path leads once every symlink is followed.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Option<String> {
        let resolved = rocm_host::resolve(self, path.as_ref())?;
        resolved.into_os_string().into_string().ok()
    }

    /// The file that a path leads to.
    pub fn file(&self, path: impl AsRef<Path>) -> Option<&FileFacts> {
        match self.nodes.get(&self.resolve(path)?)? {
            Node::File(facts) => Some(facts),
            _ => None,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &FileFacts)> {
        self.nodes.iter().filter_map(|(path, node)| match node {
            Node::File(facts) => Some((path.as_str(), &**facts)),
            _ => None,
        })
    }

    /// A maze of symlinks can make any search slow, so past the time limit nothing more is found.
    fn node(&self, path: &Path) -> Option<&Node> {
        let is_in_time = self.started.elapsed() < self.time_limit;
        self.nodes.get(path.to_str()?).filter(|_| is_in_time)
    }
}

fn absent() -> io::Error {
    io::ErrorKind::NotFound.into()
}

impl Files for Tree {
    fn read(&self, path: &Path) -> io::Result<String> {
        let text = self.file(path).and_then(|file| file.text.clone());
        text.ok_or_else(absent)
    }

    fn read_matching(&self, path: &Path, keep: &mut dyn FnMut(&str) -> bool) -> io::Result<String> {
        let text = self.read(path)?;
        let kept = text.split('\n').filter(|line| keep(line));
        Ok(kept.flat_map(|line| [line, "\n"]).collect())
    }

    fn library_facts(&self, path: &Path) -> io::Result<String> {
        let facts = self.file(path).and_then(|file| file.library.clone());
        facts.ok_or_else(absent)
    }

    fn list(&self, path: &Path, prefix: &str) -> io::Result<Vec<String>> {
        let folder = self.resolve(path).ok_or_else(absent)?;
        let below = self.starting_with(&joined(&folder, prefix)).map(split);
        let inside = below.filter(|(parent, _)| *parent == folder);
        Ok(inside.map(|(_, name)| name.to_owned()).collect())
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        match self.node(path)? {
            Node::Symlink(target) => Some(target.into()),
            _ => None,
        }
    }

    /// The search asks this only of paths that it has resolved.
    fn has(&self, path: &Path) -> bool {
        self.node(path).is_some()
    }
}
