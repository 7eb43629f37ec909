//! Where an image's parts come from. Nothing that a source gives has been checked yet.

use std::io::Read;

use crate::{Error, digest::Digest, manifest::Descriptor};

/// The limit for a manifest, an index or a configuration.
pub(crate) const MAX_DOCUMENT_BYTES: u64 = 4 << 20;

pub(crate) trait Source {
    /// What was learnt of a layer is reused only within one origin.
    fn origin(&self) -> &str;
    fn manifest(&self, digest: &Digest) -> Result<Vec<u8>, Error>;
    fn configuration(&self, digest: &Digest) -> Result<Vec<u8>, Error>;
    fn layer(&self, layer: &Descriptor) -> Result<Box<dyn Read + '_>, Error>;
}

/// All of a document, if it is within the limit.
pub(crate) fn read_document(document: impl Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    document
        .take(MAX_DOCUMENT_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Error::too_large(format!(
            "it is larger than the limit of {} MiB",
            MAX_DOCUMENT_BYTES >> 20
        )));
    }
    Ok(bytes)
}
