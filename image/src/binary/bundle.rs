//! The targets in one of clang's offload bundles, plain or compressed. Only its header is read.

use std::io::{BufRead, Read};

use flate2::bufread::ZlibDecoder;
use rocm_contract::{code::PORTABLE, gfx::TargetId};

use crate::layer::Targets;

const PLAIN: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8; 4] = b"CCOB";
const MAX_ENTRIES: u64 = 256;
const MAX_ID_BYTES: u64 = 256;
const MAX_PROCESSOR_BYTES: usize = 24;
/// A bundle's window is its whole size. Of that memory, only the block that holds the header is ever touched.
const MAX_WINDOW_LOG: u32 = 31;

pub(super) fn begins(page: &[u8]) -> bool {
    // Four letters alone could be chance, so the version must be a small number too.
    page.starts_with(PLAIN) || matches!(page.strip_prefix(COMPRESSED), Some([1..=15, 0, ..]))
}

/// Absent if the bundle is damaged, or of a newer kind.
pub(super) fn targets(input: &mut impl BufRead) -> Option<Targets> {
    if input.fill_buf().ok()?.starts_with(PLAIN) {
        plain(input)
    } else {
        compressed(input)
    }
}

fn plain(mut input: impl Read) -> Option<Targets> {
    let (magic, entries) = (bytes(&mut input)?, number(&mut input)?);
    if magic != *PLAIN || entries > MAX_ENTRIES {
        return None;
    }
    let mut targets = Targets::new();
    for _ in 0..entries {
        let _offset = number(&mut input)?;
        let size = number(&mut input)?;
        let id_length = number(&mut input).filter(|length| *length <= MAX_ID_BYTES)?;
        let mut id = vec![0; usize::try_from(id_length).ok()?];
        input.read_exact(&mut id).ok()?;
        let id = String::from_utf8(id).ok()?;
        if size > 0 && !id.starts_with("host-") {
            targets.insert(target(&id)?);
        }
    }
    Some(targets)
}

fn compressed(input: &mut impl BufRead) -> Option<Targets> {
    let [_, _, _, _, version, _, method, _] = bytes(input)?;
    // The total size, where there is one, is followed by the unpacked size and a hash.
    let (total, header_bytes) = match version {
        1 => bytes::<12>(input).map(|_| (u64::MAX, 20))?,
        2 => (
            u32::from_le_bytes(bytes(input)?).into(),
            bytes::<12>(input).map(|_| 24)?,
        ),
        3 => (number(input)?, bytes::<16>(input).map(|_| 32)?),
        _ => return None,
    };
    let data = input.take(total.checked_sub(header_bytes)?);
    match method {
        0 => plain(ZlibDecoder::new(data)),
        1 => {
            let mut decoder = zstd::Decoder::with_buffer(data).ok()?.single_frame();
            decoder.window_log_max(MAX_WINDOW_LOG).ok()?;
            plain(decoder)
        }
        _ => None,
    }
}

/// The target in an entry's ID, in one spelling: `gfx90a:sramecc+:xnack-`.
pub(crate) fn target(id: &str) -> Option<String> {
    if id.contains("spirv") {
        return Some(PORTABLE.to_owned());
    }
    let target = TargetId::parse(id)?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let is_known = |feature: &&str| ["sramecc", "xnack"].contains(feature);
    let is_well_formed = target.processor.len() <= MAX_PROCESSOR_BYTES
        && target.processor.chars().all(is_plain)
        && target.features.keys().all(is_known);
    is_well_formed.then(|| target.to_string())
}

pub(super) fn bytes<const COUNT: usize>(input: &mut impl Read) -> Option<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    input.read_exact(&mut bytes).ok()?;
    Some(bytes)
}

pub(super) fn number(input: &mut impl Read) -> Option<u64> {
    bytes(input).map(u64::from_le_bytes)
}
