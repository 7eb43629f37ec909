//! A kpack: the GPU code that was taken out of some binaries, with an index at its end.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use serde::{Deserialize, de::IgnoredAny};

use super::{
    bundle::{bytes, number, target},
    stem,
};
use crate::layer::Targets;

const MAGIC: [u8; 4] = *b"KPAK";
const HEADER_BYTES: u64 = 16;
const MAX_INDEX_BYTES: u64 = 2 << 20;
const MAX_DEPTH: usize = 16;

#[derive(Deserialize)]
struct Index {
    /// By binary, and then by target.
    #[allow(clippy::zero_sized_map_values, reason = "the format has a map here")]
    toc: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
}

/// The targets for each binary, by the stem of its name. Absent if the file is damaged.
pub(super) fn targets(file: &mut impl Read) -> Option<BTreeMap<String, Targets>> {
    bytes(file).filter(|magic| *magic == MAGIC)?;
    let _version: [u8; 4] = bytes(file)?;
    let before_index = number(file)?.checked_sub(HEADER_BYTES)?;
    io::copy(&mut file.take(before_index), &mut io::sink()).ok()?;
    let mut decoder = rmp_serde::Deserializer::new(file.take(MAX_INDEX_BYTES));
    decoder.set_max_depth(MAX_DEPTH);
    let mut packed: BTreeMap<String, Targets> = BTreeMap::new();
    for (key, entries) in Index::deserialize(&mut decoder).ok()?.toc {
        // A key is a path, with `#N` after it for each of a binary's bundles.
        let name = key.split('#').next()?.rsplit('/').next()?;
        let targets = packed.entry(stem(name).to_owned()).or_default();
        for id in entries.keys() {
            targets.insert(target(id)?);
        }
    }
    Some(packed)
}
