//! Trees to read, and ways to disturb them.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use proptest::test_runner::{Config, RngSeed};
use rocm_hardware::{Card, Model, Node};
use rocm_host::Files;
use tempfile::TempDir;

pub const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn pci(address: &str) -> String {
    format!("sys/bus/pci/devices/{address}")
}

/// A node's root in a temporary folder.
pub struct Tree(TempDir);

impl Tree {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn of(node: &Node) -> Self {
        let tree = Self::empty();
        node.write(tree.root()).unwrap();
        tree
    }

    pub fn profile(name: &str) -> Self {
        Self::of(&Node::profile(name).unwrap())
    }

    /// Four MI210s, as KFD nodes 2 to 5, with a hive of two on each of two NUMA nodes.
    pub fn two_sockets() -> Self {
        let card = |slot: u8| Card {
            numa_node: (slot / 2).into(),
            hive_id: u64::MAX - u64::from(slot / 2),
            ..Card::new(Model::for_gfx("gfx90a").unwrap(), 0x05 + 0x20 * slot)
        };
        Self::of(&Node::new((0..4).map(card).collect()))
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn scan(&self) -> rocm_host::Inventory {
        rocm_host::scan(self.root())
    }

    pub fn ids(&self) -> Vec<String> {
        self.scan()
            .devices
            .into_iter()
            .map(|device| device.id)
            .collect()
    }

    pub fn reasons(&self) -> Vec<String> {
        self.scan()
            .problems
            .into_iter()
            .map(|problem| problem.reason)
            .collect()
    }

    fn with_parent(&self, path: &str) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::write(self.with_parent(path), text).unwrap();
    }

    pub fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.with_parent(path)).unwrap();
    }

    pub fn remove(&self, path: &str) {
        let path = self.root().join(path);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.root().join(from), self.with_parent(to)).unwrap();
    }

    /// Sets one of a KFD node's properties or, given no value, takes it away.
    pub fn set(&self, node: u32, key: &str, value: Option<u64>) {
        let path = format!("{NODES}/{node}/properties");
        let text = fs::read_to_string(self.root().join(&path)).unwrap();
        let others = text
            .lines()
            .filter(|line| line.split(' ').next() != Some(key))
            .map(str::to_owned);
        self.write(
            &path,
            others
                .chain(value.map(|value| format!("{key} {value}")))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
}

/// A tree whose reads first pass `before_read`, which may fail them or change the tree, as the kernel does.
pub struct Watched<'a, F>(pub &'a Path, pub F);

impl<F: Fn(&Path) -> io::Result<()>> Files for Watched<'_, F> {
    fn read(&self, path: &Path) -> io::Result<String> {
        self.1(path).and_then(|()| self.0.read(path))
    }

    fn read_matching(&self, path: &Path, keep: &mut dyn FnMut(&str) -> bool) -> io::Result<String> {
        self.0.read_matching(path, keep)
    }

    fn library_facts(&self, path: &Path) -> io::Result<String> {
        self.read(path)
    }

    fn list(&self, path: &Path, prefix: &str) -> io::Result<Vec<String>> {
        self.0.list(path, prefix)
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        self.0.link_target(path)
    }

    fn has(&self, path: &Path) -> bool {
        self.0.has(path)
    }
}

/// Fails reads of the path that ends in `end` with EPERM.
pub fn denying(end: &str) -> impl Fn(&Path) -> io::Result<()> {
    move |path| {
        if path.ends_with(end) {
            Err(io::Error::from_raw_os_error(1))
        } else {
            Ok(())
        }
    }
}
