//! The snapshot format: a gzipped tar of the node's files, and a manifest. It is read in memory, never unpacked.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::Bound,
    path::{Component, Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use rocm_host::{
    Files, MAX_FILE_BYTES,
    installs::{NamedPath, Overrides},
};
use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};

pub const FORMAT_VERSION: u32 = 1;
const MANIFEST: &str = "snapshot.json";
/// A node with 64 partitions comes to about 7 MiB.
const MAX_UNPACKED_MIB: u64 = 64;
/// As on Linux.
const MAX_PATH_BYTES: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    Open(#[from] io::Error),
    #[error("it is neither a folder nor a whole .tar.gz snapshot")]
    Unpack(#[source] io::Error),
    #[error("it unpacks to more than the limit of {MAX_UNPACKED_MIB} MiB")]
    TooLarge,
    #[error("it is not a snapshot")]
    NotTar(#[source] io::Error),
    #[error("its manifest is damaged")]
    Manifest(#[source] serde_json::Error),
    #[error("its format, {0}, needs a newer rocm-probe")]
    NewerFormat(u32),
}

#[derive(Debug, Default)]
pub struct Archive {
    pub manifest: Manifest,
    pub entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub version: u32,
    /// Each flag or variable that named a ROCm install, with its path.
    pub named_paths: Vec<(String, PathBuf)>,
    /// With those of single nodes, as the fingerprint has them.
    pub gfx_override: Option<String>,
    pub xnack: Option<String>,
    /// The errno of each read that failed for a reason other than absence.
    pub errors: BTreeMap<PathBuf, i32>,
}

#[derive(Debug)]
pub enum Entry {
    Folder,
    /// For a library, the names of those that it links. Empty if the file was only seen to exist.
    File(String),
    Link(PathBuf),
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self, SnapshotError> {
        let mut unpacked = Vec::new();
        let mut input = GzDecoder::new(File::open(path)?).take((MAX_UNPACKED_MIB << 20) + 1);
        input
            .read_to_end(&mut unpacked)
            .map_err(SnapshotError::Unpack)?;
        if input.limit() == 0 {
            return Err(SnapshotError::TooLarge);
        }
        let mut entries = read_entries(&unpacked).map_err(SnapshotError::NotTar)?;
        let manifest: Manifest = match entries.remove(Path::new(MANIFEST)) {
            Some(Entry::File(text)) => {
                serde_json::from_str(&text).map_err(SnapshotError::Manifest)?
            }
            _ => Manifest::default(),
        };
        if manifest.version > FORMAT_VERSION {
            return Err(SnapshotError::NewerFormat(manifest.version));
        }
        let is_long = |(_, path): &(String, PathBuf)| path.as_os_str().len() > MAX_PATH_BYTES;
        if manifest.named_paths.iter().any(is_long) {
            return Err(SnapshotError::NotTar(long_path()));
        }
        Ok(Self { manifest, entries })
    }

    pub fn pack(&self) -> io::Result<Vec<u8>> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        let manifest = Entry::File(serde_json::to_string_pretty(&self.manifest)?);
        let entries = self
            .entries
            .iter()
            .map(|(path, entry)| (path.as_path(), entry));
        for (path, entry) in [(Path::new(MANIFEST), &manifest)]
            .into_iter()
            .chain(entries)
        {
            // No owner and no time: neither is ours to pass on.
            let mut header = Header::new_gnu();
            header.set_size(0);
            header.set_mode(0o755);
            header.set_uid(0);
            header.set_gid(0);
            match entry {
                _ if path.as_os_str().is_empty() => {}
                Entry::Link(target) => {
                    header.set_entry_type(EntryType::Symlink);
                    tar.append_link(&mut header, path, target)?;
                }
                Entry::File(text) if self.below(path).next().is_none() => {
                    header.set_size(text.len() as u64);
                    header.set_mode(0o644);
                    tar.append_data(&mut header, path, text.as_bytes())?;
                }
                _ => {
                    header.set_entry_type(EntryType::Directory);
                    tar.append_data(&mut header, path, io::empty())?;
                }
            }
        }
        tar.into_inner()?.finish()
    }

    pub fn named_paths(&self) -> impl Iterator<Item = NamedPath> {
        self.manifest
            .named_paths
            .iter()
            .cloned()
            .map(|(named_by, path)| NamedPath { named_by, path })
    }

    pub fn overrides(&self) -> Overrides {
        let settings = [
            ("HSA_OVERRIDE_GFX_VERSION", &self.manifest.gfx_override),
            ("HSA_XNACK", &self.manifest.xnack),
        ];
        let set = |(name, value): (&str, &Option<String>)| Some((name.to_owned(), value.clone()?));
        Overrides::among(settings.into_iter().filter_map(set))
    }

    /// Everything under `folder`, relative to it. Paths sort by their parts, so these follow it directly.
    fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let after = self
            .entries
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.map_while(move |(path, _)| path.strip_prefix(folder).ok())
    }

    fn text(&self, path: &Path) -> io::Result<&str> {
        self.replay_error(path)?;
        match self.entries.get(path) {
            Some(Entry::File(text)) => Ok(text),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn replay_error(&self, path: &Path) -> io::Result<()> {
        self.manifest
            .errors
            .get(path)
            .map_or(Ok(()), |&code| Err(io::Error::from_raw_os_error(code)))
    }
}

fn long_path() -> io::Error {
    io::Error::other(format!(
        "a path is longer than the limit of {MAX_PATH_BYTES} bytes"
    ))
}

fn read_entries(tar: &[u8]) -> io::Result<BTreeMap<PathBuf, Entry>> {
    let mut entries = BTreeMap::new();
    for member in tar::Archive::new(tar).entries()? {
        let mut member = member?;
        let target = member.link_name_bytes().unwrap_or_default();
        if member.path_bytes().len().max(target.len()) > MAX_PATH_BYTES {
            return Err(long_path());
        }
        let path = member
            .path()?
            .components()
            .filter(|part| matches!(part, Component::Normal(_)))
            .collect();
        let entry = match member.header().entry_type() {
            EntryType::Directory => Entry::Folder,
            EntryType::Symlink => Entry::Link(member.link_name()?.unwrap_or_default().into_owned()),
            EntryType::Regular => Entry::File(io::read_to_string(&mut member).unwrap_or_default()),
            _ => continue,
        };
        entries.insert(path, entry);
    }
    Ok(entries)
}

impl Files for Archive {
    fn read(&self, path: &Path) -> io::Result<String> {
        let text = self.text(path)?;
        let limit = MAX_FILE_BYTES.try_into().unwrap_or(usize::MAX);
        Ok(text[..text.floor_char_boundary(limit)].to_owned())
    }

    fn read_matching(&self, path: &Path, keep: &mut dyn FnMut(&str) -> bool) -> io::Result<String> {
        Ok(self
            .text(path)?
            .lines()
            .filter(|line| keep(line))
            .flat_map(|line| [line, "\n"])
            .collect())
    }

    fn library_facts(&self, path: &Path) -> io::Result<String> {
        self.read(path)
    }

    fn list(&self, path: &Path, prefix: &str) -> io::Result<Vec<String>> {
        self.replay_error(path)?;
        if !self.has(path) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let mut names: Vec<&str> = self
            .entries
            .range(path.join(prefix)..)
            .filter(|(entry, _)| *entry != path)
            .map_while(|(entry, _)| entry.strip_prefix(path).ok()?.iter().next()?.to_str())
            .take_while(|name| name.starts_with(prefix))
            .collect();
        names.dedup();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        match self.entries.get(path)? {
            Entry::Link(target) => Some(target.clone()),
            _ => None,
        }
    }

    fn has(&self, path: &Path) -> bool {
        self.entries.contains_key(path) || self.below(path).next().is_some()
    }
}
