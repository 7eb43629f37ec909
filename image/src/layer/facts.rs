//! What is kept of a layer: its folders, links and deletions, and the few files that bear on ROCm.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufReader, Read},
};

use serde::{Deserialize, Serialize};

use crate::Error;

/// Rises with any change to these types, or to what is kept in them.
pub(super) const FACTS_VERSION: u32 = 1;
/// What a collection spends on one entry, and on one string, beyond their text.
const ENTRY_OVERHEAD: usize = 128;
const STRING_OVERHEAD: usize = 64;
const COMPRESSION_LEVEL: i32 = 7;

pub(crate) type Targets = BTreeSet<String>;

/// Paths from the root, in the archive's order.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LayerFacts(pub Vec<(String, Change)>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Change {
    /// Deletes the path from the layers below.
    Whiteout,
    /// Deletes what the layers below have in the folder.
    Opaque,
    Folder,
    Symlink(String),
    HardLink(String),
    /// A file of which only the name counts.
    Name,
    File(Box<FileFacts>),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileFacts {
    pub text: Option<String>,
    /// Of a runtime's or a compiler's library.
    pub digest: Option<String>,
    /// What such a library says of itself, as `Files::library_facts` gives it.
    pub library: Option<String>,
    pub targets: Targets,
    /// It has GPU code whose targets cannot be told.
    pub is_unreadable: bool,
    pub links_blas: bool,
    /// For a kpack, the targets that it holds for each binary.
    pub packed: BTreeMap<String, Targets>,
}

impl Change {
    pub fn file(facts: FileFacts) -> Self {
        if facts == FileFacts::default() {
            Self::Name
        } else {
            Self::File(Box::new(facts))
        }
    }

    /// About the memory that it takes.
    pub fn weight(&self, path: &str) -> usize {
        let own = match self {
            Self::Symlink(target) | Self::HardLink(target) => target.len(),
            Self::File(file) => file.weight(),
            _ => 0,
        };
        ENTRY_OVERHEAD + path.len() + own
    }
}

impl FileFacts {
    fn weight(&self) -> usize {
        let texts = [&self.text, &self.digest, &self.library]
            .into_iter()
            .flatten();
        let packed = self.packed.keys().chain(self.packed.values().flatten());
        let strings = texts.chain(&self.targets).chain(packed);
        let sets = 1 + self.packed.len();
        let of_strings: usize = strings.map(|text| STRING_OVERHEAD + text.len()).sum();
        size_of::<Self>() + sets * 2 * ENTRY_OVERHEAD + of_strings
    }
}

pub(crate) fn too_much_to_keep() -> Error {
    Error::too_large("it has more folders, links and libraries than the limit on memory allows")
}

impl LayerFacts {
    /// With a checksum, so that damage cannot pass for other facts.
    pub(super) fn to_bytes(&self) -> Option<Vec<u8>> {
        let mut encoder = zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL).ok()?;
        encoder.include_checksum(true).ok()?;
        let mut buffered = std::io::BufWriter::new(encoder);
        serde_json::to_writer(&mut buffered, self).ok()?;
        buffered.into_inner().ok()?.finish().ok()
    }

    pub(super) fn from_bytes(bytes: &[u8], room: usize) -> Option<Self> {
        let json = zstd::Decoder::with_buffer(bytes).ok()?.take(room as u64);
        serde_json::from_reader(BufReader::new(json)).ok()
    }
}
