//! How a memory instruction's operands become an address for each lane.

use std::ptr;

use super::number::{U32, U64, map, ones};
use super::operand::Source;
use super::syntax::{Instruction, Operand, Place};
use super::wave::{Lanes, MAX_LANES, Wave, Workgroup};
use super::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::Error;

/// The buffer descriptor that kernels are given for scratch. Its last word tells it from any other.
pub const SCRATCH_BUFFER: [u32; 4] = [0, 0, u32::MAX, 0x5c2a_7c40];

/// The sum of a vector part, a scalar part and a constant. Every address is made flat, so LDS and scratch are
/// reached through their apertures.
#[derive(Clone, Copy)]
pub struct Address {
    aperture: Option<u64>,
    vector: Source,
    scalar: Source,
    offset: i64,
    /// The first register of a buffer descriptor.
    buffer: Option<usize>,
}

/// A range of global memory that a descriptor names. The hardware ignores what lies past its end.
struct Buffer {
    start: u64,
    end: u64,
    /// Addressed by the byte, with no stride or swizzle.
    is_raw: bool,
}

impl Address {
    /// `operands` are the instruction's, less its data and its destination.
    pub fn decode(
        space: &str,
        operands: &[Operand],
        instruction: &mut Instruction,
    ) -> Option<Self> {
        let null = Operand::new(Place::Null);
        let mut buffer = None;
        let (aperture, vector, scalar) = match (space, operands) {
            ("ds", &[vector]) => (Some(LDS_APERTURE), vector, null),
            ("flat", &[vector]) => (None, vector, null),
            ("global", &[vector, scalar]) => (None, vector, scalar),
            ("scratch", &[vector, scalar]) => (Some(SCRATCH_APERTURE), vector, scalar),
            ("buffer", &[vector, descriptor, scalar]) => {
                instruction.take("offen");
                buffer = Some(descriptor.scalar()?);
                (Some(SCRATCH_APERTURE), vector, scalar)
            }
            _ => return None,
        };
        let source =
            |operand: Operand| Source::new(operand, if operand.words == 2 { U64 } else { U32 });
        let offset = instruction.take_number("offset")?;
        Some(Self {
            aperture,
            vector: source(vector),
            scalar: source(scalar),
            offset,
            buffer,
        })
    }

    /// The buffer that the instruction names, unless that is scratch.
    fn global_buffer(&self, wave: &Wave) -> Option<Buffer> {
        let first = self
            .buffer
            .filter(|first| wave.scalars[first + 3] != SCRATCH_BUFFER[3])?;
        let base = wave.scalar(first, true);
        let start = base & ones(48);
        Some(Buffer {
            start,
            end: start + wave.scalar(first + 2, false),
            is_raw: base >> 48 == 0,
        })
    }

    pub fn resolve(&self, wave: &Wave, addresses: &mut Lanes) -> Result<(), Error> {
        let (mut base, mut aperture) = (self.scalar.uniform(wave), self.aperture);
        match self.global_buffer(wave) {
            Some(buffer) if buffer.is_raw => (base, aperture) = (base + buffer.start, None),
            Some(_) => {
                return Err(Error::Instruction(
                    "access to a buffer with a stride".into(),
                ));
            }
            // The stack pointer counts the bytes of all lanes.
            None if self.buffer.is_some() => base /= wave.lanes as u64,
            None => {}
        }
        let base = base.wrapping_add_signed(self.offset);
        let (aperture, kept) =
            aperture.map_or((0, u64::MAX), |aperture| (aperture, u32::MAX.into()));
        self.vector.read(wave, addresses);
        map(&mut addresses[..wave.lanes], |address| {
            address.wrapping_add(base) & kept | aperture
        });
        Ok(())
    }

    /// Where each lane's `bytes` bytes are in this process, `distance` past the addresses resolved into the first
    /// input. An inactive lane gets a null pointer.
    pub fn locate_lanes(
        &self,
        wave: &mut Wave,
        group: &mut Workgroup,
        distance: u32,
        bytes: usize,
    ) -> Result<[*mut u8; MAX_LANES], Error> {
        let mut places = [ptr::null_mut(); MAX_LANES];
        group.nowhere.fill(0);
        if self.aperture == Some(LDS_APERTURE) {
            let (lds, size) = (group.lds.as_mut_ptr(), group.lds.len());
            for lane in wave.active_lanes() {
                let offset = (group.inputs[0][lane] as u32).wrapping_add(distance) as usize;
                places[lane] = if offset + bytes > size {
                    (&raw mut group.nowhere).cast()
                } else {
                    lds.wrapping_add(offset)
                };
            }
        } else {
            let end = self
                .global_buffer(wave)
                .map_or(u64::MAX, |buffer| buffer.end);
            for lane in wave.active_lanes() {
                let address = group.inputs[0][lane] + u64::from(distance);
                places[lane] = if address.saturating_add(bytes as u64) > end {
                    (&raw mut group.nowhere).cast()
                } else {
                    locate(wave, group, lane, address, bytes)?
                };
            }
        }
        Ok(places)
    }
}

pub fn is_global(address: u64) -> bool {
    address < LDS_APERTURE
}

/// Where `bytes` bytes at a lane's flat address are in this process.
#[inline]
fn locate(
    wave: &mut Wave,
    group: &mut Workgroup,
    lane: usize,
    address: u64,
    bytes: usize,
) -> Result<*mut u8, Error> {
    let offset = address as u32 as usize;
    let (name, memory) = match address & !u64::from(u32::MAX) {
        LDS_APERTURE => ("LDS", &mut group.lds[..]),
        SCRATCH_APERTURE => {
            let share = wave.scratch.len() / wave.lanes;
            ("scratch", &mut wave.scratch[lane * share..][..share])
        }
        _ => return group.memory.translate_data(address, bytes as u64),
    };
    match memory.get_mut(offset..offset + bytes) {
        Some(memory) => Ok(memory.as_mut_ptr()),
        None => Err(Error::Access(name, offset as u64)),
    }
}
