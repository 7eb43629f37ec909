//! From a blob to the tar archive in it. The bytes on both sides of the decoder are counted and hashed.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use crate::{
    Error,
    digest::{Digest, Hasher},
};

pub(super) const BUFFER_BYTES: usize = 256 << 10;
const GZIP: [u8; 2] = [0x1f, 0x8b];
const ZSTD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// 128 MiB, which is also the most that `zstd` decodes unless it is told otherwise.
const MAX_ZSTD_WINDOW_LOG: u32 = 27;

/// Hashes what passes through it, and tells `count`, which may stop it.
pub(super) struct Hashed<R, F> {
    inner: R,
    expected: Digest,
    hasher: Hasher,
    count: F,
}

impl<R: Read, F: FnMut(u64) -> Result<(), Error>> Hashed<R, F> {
    pub fn new(inner: R, expected: &Digest, count: F) -> Self {
        Self {
            inner,
            expected: expected.clone(),
            hasher: expected.hasher(),
            count,
        }
    }

    /// Reads what is left, and checks the digest of the whole.
    pub fn finish(mut self) -> Result<(), Error> {
        io::copy(&mut self, &mut io::sink())?;
        self.expected.check_hashed(self.hasher)
    }
}

impl<R: Read, F: FnMut(u64) -> Result<(), Error>> Read for Hashed<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        (self.count)(count as u64)?;
        Ok(count)
    }
}

/// Goes by the first bytes, as runtimes do, since media types are often wrong.
pub(super) fn unpacked<'a>(mut blob: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    blob.by_ref().take(4).read_to_end(&mut magic)?;
    let is_gzip = magic.starts_with(&GZIP);
    let is_skippable_frame = matches!(magic[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18]);
    let is_zstd = magic == ZSTD || is_skippable_frame;
    let whole = BufReader::with_capacity(BUFFER_BYTES, io::Cursor::new(magic).chain(blob));
    Ok(if is_gzip {
        Box::new(MultiGzDecoder::new(whole))
    } else if is_zstd {
        Box::new(zstd_decoder(whole)?)
    } else {
        Box::new(whole)
    })
}

fn zstd_decoder(input: impl BufRead) -> io::Result<impl Read> {
    let mut decoder = zstd::Decoder::with_buffer(input)?;
    decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
    Ok(decoder)
}
