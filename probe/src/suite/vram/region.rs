//! Memory under test, and the steps of `pattern.hip` over it.

use std::cell::Cell;

use rocm_gpu::{Error, Launch, Result, native::Memory, require};

use crate::suite::harness::Context;

pub const SOURCE: &str = include_str!("pattern.hip");

/// As in the kernel.
const THREADS: u32 = 256;
const CELL_BYTES: usize = 16;
const TILE_BYTES: usize = 64 << 10;
const LISTED: usize = 8;
const MOST_COUNTED: u64 = 4096;

const LARGEST_CHUNK: usize = 1 << 30;
const SMALLEST_CHUNK: usize = 16 << 20;
const NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Write,
    CheckAndInvert,
    Check,
}

/// Allocations that count as one range of offsets. They are held together, so no two are the same memory.
#[derive(Debug)]
pub struct Region {
    pub chunks: Vec<Memory>,
    findings: Memory,
    seed: u64,
    /// All ones while the memory holds the pattern's inverse.
    flip: Cell<u64>,
}

impl Region {
    /// As much of `bytes` as the driver gives.
    pub fn up_to(context: &Context, bytes: u64) -> Result<Self> {
        let mut region = Self::empty(context)?;
        let (mut left, mut largest) = (bytes as usize / TILE_BYTES * TILE_BYTES, LARGEST_CHUNK);
        while left > 0 && largest >= SMALLEST_CHUNK {
            match Memory::new(context.device, left.min(largest)) {
                Ok(chunk) => left -= region.chunks.push_mut(chunk).bytes(),
                Err(Error::Exhausted(_)) => largest /= 2,
                Err(error) => return Err(error),
            }
        }
        if region.chunks.is_empty() {
            return Err(Error::Exhausted("no VRAM is free to test".into()));
        }
        Ok(region)
    }

    pub fn empty(context: &Context) -> Result<Self> {
        Ok(Self {
            chunks: Vec::new(),
            findings: Memory::new(context.device, (2 + 2 * LISTED) * 8)?,
            seed: context.random().next_u64(),
            flip: Cell::new(0),
        })
    }

    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.bytes() as u64).sum()
    }

    /// Goes over every chunk before it returns, so a cache that is smaller than the region cannot answer the next step.
    pub fn step(&self, context: &Context, step: Step) -> Result<()> {
        let (checks, writes) = (step != Step::Write, step != Step::Check);
        let kernel = context.kernel()?;
        self.findings.write(&[0_u64; 2 + 2 * LISTED])?;
        let mut first = 0;
        for chunk in &self.chunks {
            let launch = Launch::new([(chunk.bytes() / TILE_BYTES) as u32, 1, 1], [THREADS, 1, 1]);
            let arguments = [
                chunk.address(),
                first,
                self.seed,
                self.flip.get(),
                checks.into(),
                writes.into(),
                self.findings.address(),
            ];
            kernel.launch(launch, None, &arguments)?;
            first += (chunk.bytes() / CELL_BYTES) as u64;
        }
        context.device.synchronize()?;
        if writes {
            self.flip.set(!self.flip.get());
        }
        judge(&self.findings.read()?, self.bytes() / TILE_BYTES as u64)
    }
}

fn judge(findings: &[u64], tiles: u64) -> Result<()> {
    let (tiles_done, wrong_words) = (findings[0], findings[1]);
    let mut listed: Vec<&[u64]> = findings[2..].chunks(2).filter(|one| one[1] != 0).collect();
    listed.sort_unstable();
    let places: Vec<String> = listed
        .iter()
        .take(NAMED)
        .map(|one| place(one[0], one[1]))
        .collect();
    let count = match wrong_words {
        1 => "1 wrong word".into(),
        MOST_COUNTED.. => format!("at least {MOST_COUNTED} wrong words"),
        count => format!("{count} wrong words"),
    };
    require!(wrong_words == 0, "{count}: {}", places.join(", "));
    // No finding means nothing unless the kernel is known to have been everywhere.
    require!(
        tiles_done == tiles,
        "the test's own kernel went wrong: it counts {tiles_done} of {tiles} tiles as done"
    );
    Ok(())
}

/// The first wrong byte of a word, and the wrong bits from that byte on.
fn place(word: u64, bits: u64) -> String {
    let byte = bits.trailing_zeros() / 8;
    let offset = word.wrapping_mul(8) + u64::from(byte);
    format!(
        "offset {offset} ({offset:#x}) bits {:#04x}",
        bits >> (8 * byte)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_gives_its_bytes_and_bits_and_undone_work_is_one_too() {
        let judged = |findings: &[u64]| judge(findings, 5).map_err(|error| error.to_string());
        assert_eq!(judged(&[5, 0, 0, 0]), Ok(()));
        assert_eq!(
            judged(&[5, 2, 1 << 34, 0x80, 2, 0x0140_0000]).unwrap_err(),
            "2 wrong words: offset 18 (0x12) bits 0x140, offset 137438953472 (0x2000000000) bits 0x80"
        );
        assert!(judged(&[4, 0, 0, 0]).unwrap_err().contains("4 of 5 tiles"));
    }
}
