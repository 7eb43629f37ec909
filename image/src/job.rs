//! What the caller lends to one reading.

use std::ops::ControlFlow;

pub struct Job<'a> {
    pub cache: &'a dyn LayerCache,
    /// Variables that are laid over the image's own when its ROCm is looked for.
    pub env: &'a [(String, String)],
    /// Called for each layer, and every few megabytes. `Break` ends the reading.
    pub progress: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Counted from 1.
    pub layer: usize,
    pub layers: usize,
    /// Compressed bytes, with those of the layers that were in the cache.
    pub bytes: u64,
    pub total_bytes: u64,
}

/// Keeps what was learnt of each layer. It may forget anything, and damaged facts count as forgotten.
pub trait LayerCache {
    /// A key is 40 hexadecimal digits.
    fn get(&self, key: &str) -> Option<Vec<u8>>;
    fn put(&self, key: &str, facts: &[u8]);
}

pub struct NoCache;

impl LayerCache for NoCache {
    fn get(&self, _: &str) -> Option<Vec<u8>> {
        None
    }

    fn put(&self, _: &str, _: &[u8]) {}
}
