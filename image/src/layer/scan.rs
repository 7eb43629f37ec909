//! Walks a layer's archive once, and keeps what bears on ROCm.

use std::{
    cell::Cell,
    io::{self, Read},
};

use rocm_host::installs::evidence;
use tar::{Entry, EntryType};

use super::{
    facts::{Change, FileFacts, LayerFacts, too_much_to_keep},
    meter::Meter,
};
use crate::{
    Error, binary, findings,
    tree::{joined, split},
};

const BLOCK_BYTES: u64 = 512;
/// For the long names and attributes between two files, which the parser holds in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_PATH_BYTES: usize = 4096;
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

/// `room` is the memory that the facts may take.
pub(super) fn scan(tar: impl Read, meter: &Meter, mut room: usize) -> Result<LayerFacts, Error> {
    let fence = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Fenced {
        inner: tar,
        position: 0,
        fence: &fence,
    });
    let mut facts = LayerFacts::default();
    for entry in archive.entries()? {
        let mut entry = entry?;
        meter.count_file()?;
        let stored = match entry.header().entry_type() {
            EntryType::GNUSparse => entry.header().entry_size()?,
            _ => entry.size(),
        };
        let end = entry.raw_file_position().saturating_add(stored);
        fence.set(end.saturating_add(MAX_HEADER_BYTES));
        if let Some((path, change)) = change(&mut entry)? {
            room = room
                .checked_sub(change.weight(&path))
                .ok_or_else(too_much_to_keep)?;
            facts.0.push((path, change));
        }
    }
    Ok(facts)
}

fn change(entry: &mut Entry<impl Read>) -> Result<Option<(String, Change)>, Error> {
    let path = cleaned(&text(&entry.path_bytes())?);
    let (folder, name) = split(&path);
    if name == OPAQUE {
        return Ok(Some((folder.to_owned(), Change::Opaque)));
    }
    if let Some(deleted) = name.strip_prefix(WHITEOUT) {
        // Caches are deleted by the thousand, and were never kept.
        let counts = !deleted.is_empty() && !is_python_cache(&path);
        return Ok(counts.then(|| (joined(folder, deleted), Change::Whiteout)));
    }
    if name.is_empty() || is_python_cache(&path) {
        return Ok(None);
    }
    let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
    let target = text(&entry.link_name_bytes().unwrap_or_default())?;
    let change = match entry.header().entry_type() {
        EntryType::Directory => Some(Change::Folder),
        EntryType::Symlink => Some(Change::Symlink(target)),
        EntryType::Link => {
            let may_be_program = is_executable && !name.contains('.');
            (may_be_program || counts_by_name(&path)).then(|| Change::HardLink(cleaned(&target)))
        }
        EntryType::Regular | EntryType::Continuous => file(&path, is_executable, entry)?,
        _ => counts_by_name(&path).then_some(Change::Name),
    };
    Ok(change.map(|change| (path, change)))
}

fn file(
    path: &str,
    is_executable: bool,
    entry: &mut Entry<impl Read>,
) -> Result<Option<Change>, Error> {
    let (_, name) = split(path);
    let size = entry.size();
    let facts = if evidence::has_its_text_read(path) {
        Some(FileFacts {
            text: Some(evidence::excerpt(path, entry)?),
            ..FileFacts::default()
        })
    } else if is_kpack(name) {
        Some(binary::read_kpack(entry, size)?)
    } else if is_executable || is_library(name) {
        binary::read_program(name, entry, size)?
    } else {
        None
    };
    let by_name = || counts_by_name(path).then_some(Change::Name);
    Ok(facts.map(Change::file).or_else(by_name))
}

/// Whether a file is looked for, or could take the place of one that was kept from a lower layer.
fn counts_by_name(path: &str) -> bool {
    let (folder, name) = split(path);
    is_library(name)
        || is_kpack(name)
        || matches!(split(folder).1, "bin" | "sbin")
        || evidence::is_looked_for(path, name)
        || findings::is_blas_data(path)
}

fn is_library(name: &str) -> bool {
    name.split('.').skip(1).any(|part| part == "so")
}

fn is_kpack(name: &str) -> bool {
    matches!(name.rsplit_once('.'), Some((_, "kpack")))
}

fn is_python_cache(path: &str) -> bool {
    path.contains("__pycache__")
}

fn text(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_PATH_BYTES {
        return Err(Error::too_large(format!(
            "it has a path longer than the limit of {MAX_PATH_BYTES} bytes"
        )));
    }
    Ok(String::from_utf8_lossy(bytes).into_owned())
}

/// From the root, which `..` does not leave.
fn cleaned(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// Stops the parser at `fence`. It also pads the last block, which umoci leaves short and runtimes accept.
struct Fenced<'a, R> {
    inner: R,
    position: u64,
    fence: &'a Cell<u64>,
}

impl<R: Read> Read for Fenced<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.fence.get() {
            let message = format!(
                "it has a file whose name and attributes exceed the limit of {} MiB",
                MAX_HEADER_BYTES >> 20
            );
            return Err(Error::too_large(message).into());
        }
        let mut count = self.inner.read(buffer)?;
        if count == 0 {
            let missing = self.position.next_multiple_of(BLOCK_BYTES) - self.position;
            count = io::repeat(0).take(missing).read(buffer)?;
        }
        self.position += count as u64;
        Ok(count)
    }
}
