//! Loads and stores.

use std::iter::zip;

use super::address::{Address, is_global};
use super::atomic;
use super::number::{U32, U64, sign_extend};
use super::operand::{Field, Source};
use super::syntax::{Instruction, Place};
use super::wave::Step;

/// What the `wrong` fault adds to each word written. It changes every byte, half and exponent, and does not cancel
/// when a value is written twice.
pub const CORRUPTION: u32 = 0x2aab_2aab;

/// The shape of what one lane moves.
#[derive(Clone, Copy)]
struct Format {
    bytes: usize,
    signed: bool,
    /// The part of the register that a value narrower than a word takes.
    field: Field,
}

impl Format {
    /// From the end of a mnemonic, in either of its spellings: `dwordx2` or `b64`, `short_d16_hi` or `d16_hi_b16`.
    fn parse(words: &[&str]) -> Option<Self> {
        let mut types = words
            .iter()
            .filter(|word| !matches!(**word, "d16" | "hi" | "2addr" | "stride64"));
        let (Some(&name), None) = (types.next(), types.next()) else {
            return None;
        };
        let bytes = match name {
            "byte" | "ubyte" | "sbyte" => 1,
            "short" | "ushort" | "sshort" => 2,
            "dword" => 4,
            _ => match name.strip_prefix("dwordx") {
                Some(count) => 4 * count.parse::<usize>().ok()?,
                None => name.strip_prefix(['b', 'u', 'i'])?.parse::<usize>().ok()? / 8,
            },
        };
        let field = if words.contains(&"d16") {
            Field::half(words.contains(&"hi"))
        } else {
            Field::WHOLE
        };
        Some(Self {
            bytes,
            signed: matches!(name, "sbyte" | "sshort" | "i8" | "i16"),
            field,
        })
    }

    /// Reads one register's worth.
    #[inline]
    unsafe fn read(self, from: *const u8, word: usize, old: u32) -> u32 {
        // SAFETY: the caller has located `self.bytes` bytes.
        let value: u32 = match self.bytes {
            1 => unsafe { from.read().into() },
            2 => unsafe { from.cast::<u16>().read_unaligned().into() },
            _ => return unsafe { from.add(4 * word).cast::<u32>().read_unaligned() },
        };
        let value = if self.signed {
            sign_extend(value.into(), 8 * self.bytes as u32) as u32
        } else {
            value
        };
        value << self.field.shift & self.field.mask() | old & !self.field.mask()
    }

    #[inline]
    unsafe fn write(self, to: *mut u8, word: usize, value: u32) {
        let value = value >> self.field.shift;
        // SAFETY: the caller has located `self.bytes` bytes.
        match self.bytes {
            1 => unsafe { to.write(value as u8) },
            2 => unsafe { to.cast::<u16>().write_unaligned(value as u16) },
            _ => unsafe { to.add(4 * word).cast::<u32>().write_unaligned(value) },
        }
    }
}

pub fn decode_scalar_load(instruction: &mut Instruction) -> Option<Step> {
    instruction.ignore_cache_policy();
    let format = Format::parse(&[instruction.name.strip_prefix("s_load_")?])?;
    let offset = instruction.take_number("offset")?;
    let [to, base, index] = instruction.operands[..] else {
        return None;
    };
    let (to, base, index) = (
        to.scalar()?,
        Source::new(base, U64),
        match index.place {
            Place::Scalar(_) => Source::new(index, U32),
            _ => Source::new(index, U64),
        },
    );
    Some(Box::new(move |wave, group| {
        let address = base
            .uniform(wave)
            .wrapping_add(index.uniform(wave))
            .wrapping_add_signed(offset);
        let from = group.memory.translate(
            address & !(format.bytes.min(4) as u64 - 1),
            format.bytes as u64,
        )?;
        for word in 0..format.bytes.div_ceil(4) {
            // SAFETY: translated above.
            wave.scalars[to + word] = unsafe { format.read(from, word, 0) };
        }
        Ok(())
    }))
}

pub fn decode(instruction: &mut Instruction, generation: u32) -> Option<Step> {
    let name = instruction
        .name
        .replace("2st64_", "2_stride64_")
        .replace("read2", "load_2addr")
        .replace("write2", "store_2addr");
    let words: Vec<_> = name.split('_').collect();
    let (space, loads) = match words[..] {
        [space, "load" | "read", ..] => (space, true),
        [space, "store" | "write", ..] => (space, false),
        _ => return atomic::decode(instruction),
    };
    instruction.ignore_cache_policy();
    let mut format = Format::parse(&words[2..])?;
    let paired = words.contains(&"2addr");
    let mut operands = instruction.operands.clone();
    let data = operands
        .remove(usize::from(!loads && space != "buffer"))
        .vector()?;
    let second = if paired && !loads {
        operands.pop()?.vector()?
    } else {
        data + format.bytes / 4
    };
    let address = Address::decode(space, &operands, instruction)?;
    // Each part is its first register and its distance from the address.
    let mut parts = vec![(data, 0)];
    if paired {
        let stride = format.bytes as u32 * if words.contains(&"stride64") { 64 } else { 1 };
        let mut distance = |name| Some(instruction.take_number(name)? as u32 * stride);
        parts = vec![(data, distance("offset0")?), (second, distance("offset1")?)];
    } else if space == "buffer" && format.bytes > 4 {
        // Each word is checked against the buffer's end by itself.
        parts = (0..format.bytes / 4)
            .map(|word| (data + word, 4 * word as u32))
            .collect();
        format.bytes = 4;
    }
    // The Instincts have ECC on their registers, so a load into one half clears the other. Tensile relies on that.
    let kept = if generation == 9 { 0 } else { u32::MAX };
    Some(Box::new(move |wave, group| {
        address.resolve(wave, &mut group.inputs[0])?;
        for &(register, distance) in &parts {
            let places = address.locate_lanes(wave, group, distance, format.bytes)?;
            for word in 0..format.bytes.div_ceil(4) {
                let lanes = zip(
                    &mut wave.vectors[register + word],
                    zip(&places, &group.inputs[0]),
                );
                let lanes = lanes
                    .take(wave.lanes)
                    .filter(|(_, (place, _))| !place.is_null());
                if loads {
                    // SAFETY: located above.
                    lanes.for_each(|(value, (&place, _))| {
                        *value = unsafe { format.read(place, word, *value & kept) }
                    });
                } else {
                    for (value, (&place, &address)) in lanes {
                        let error = if group.corrupt && is_global(address) {
                            CORRUPTION
                        } else {
                            0
                        };
                        // SAFETY: located above.
                        unsafe { format.write(place, word, value.wrapping_add(error)) };
                    }
                }
            }
        }
        Ok(())
    }))
}
