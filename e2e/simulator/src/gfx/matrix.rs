//! Matrix instructions: MFMA on Instinct, WMMA on Radeon. Each computes D = A × B + C across one wave.

use super::fp8::Format;
use super::number::{Kind, from_half};
use super::operand::{Destination, Source};
use super::syntax::{Instruction, Operand, Place};
use super::wave::{Step, Wave};

/// An element type of A and B.
#[derive(Clone, Copy)]
enum Element {
    Plain { bits: usize, value: fn(u64) -> f64 },
    Fp8(Format),
}

impl Element {
    fn parse(name: &str, signed: bool) -> Option<Self> {
        let (bits, value): (_, fn(u64) -> f64) = match name {
            "f16" => (16, |bits| from_half(bits as u16)),
            "bf16" | "bf16_1k" => (16, |bits| f32::from_bits((bits as u32) << 16).into()),
            "f32" => (32, |bits| f32::from_bits(bits as u32).into()),
            "f64" => (64, f64::from_bits),
            "iu8" if !signed => (8, |bits| (bits as u8).into()),
            "i8" | "iu8" => (8, |bits| (bits as i8).into()),
            _ => return Format::parse(name).map(Self::Fp8),
        };
        Some(Self::Plain { bits, value })
    }

    fn bits(self) -> usize {
        match self {
            Self::Plain { bits, .. } => bits,
            Self::Fp8(_) => 8,
        }
    }

    /// The `held` elements that each lane has from `register` on, lane after lane.
    fn read(self, wave: &Wave, register: usize, held: usize, fnuz: bool) -> Vec<f64> {
        let (width, mut values) = (self.bits(), Vec::with_capacity(wave.lanes * held));
        for lane in 0..wave.lanes {
            values.extend((0..held).map(|index| {
                let word = |offset: usize| {
                    u64::from(wave.vectors[register + index * width / 32 + offset][lane])
                };
                let bits = if width == 64 {
                    word(0) | word(1) << 32
                } else {
                    word(0) >> (index * width % 32)
                };
                match self {
                    Self::Plain { value, .. } => value(bits),
                    Self::Fp8(format) => format.widen(bits as u8, fnuz),
                }
            }));
        }
        values
    }
}

pub fn decode(instruction: &mut Instruction, generation: u32) -> Option<Step> {
    // v_mfma_f32_16x16x16f16, or with an underscore before the last type.
    let (result, rest) = instruction.name.get("v_mfma_".len()..)?.split_once('_')?;
    let (shape, element) =
        rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit() && letter != 'x')?);
    let [size, _, depth] = shape
        .split('x')
        .filter_map(|n| n.parse().ok())
        .collect::<Vec<usize>>()[..]
    else {
        return None;
    };
    let result = Kind::parse(result).filter(|kind| kind.bits() >= 32)?;
    let signed = if element == "_iu8" {
        instruction.take_flags("neg_lo").unwrap_or_default()
    } else {
        [true; 4]
    };
    // A count of blocks, as in `_16b_f16`, also follows from the size of D.
    let element = element.split_once("b_").map_or(element, |(_, rest)| rest);
    let element = element.trim_start_matches('_');
    // 8-bit floats name A's type and then B's.
    let pair = element
        .split_once('_')
        .filter(|(first, _)| Format::parse(first).is_some());
    let (a_name, b_name) = pair.unwrap_or((element, element));
    let (a_type, b_type) = (
        Element::parse(a_name, signed[0])?,
        Element::parse(b_name, signed[1])?,
    );
    let [d, a, b, c] = instruction.operands[..] else {
        return None;
    };

    let words = result.bits() as usize / 32;
    let lanes = if generation == 9 { 64 } else { 32 };
    // A lane holds part of one row of A and one column of B, and `results` elements of one column of D.
    let (held, results) = (a.words * 32 / a_type.bits(), d.words / words);
    // Some instructions compute several products side by side.
    let blocks = results * lanes / (size * size);
    if blocks == 0 || blocks > 1 && (generation != 9 || held != depth) {
        return None;
    }
    let per_block = (results / blocks).max(4);
    // The first of the lanes that hold the A and B for an element of D.
    let first_lane = move |lane: usize, index: usize| match generation {
        9 if size > 4 => index / per_block * size,
        // On gfx11 each half of the wave works from its own copy, as each block of 4 by 4 does on gfx9.
        9 | 11 => lane / size * size,
        _ => 0,
    };
    let row = move |lane: usize, index: usize| match generation {
        9 if size == 4 => index,
        9 if words == 2 => 4 * index + lane / size,
        9 => index % per_block / 4 * (4 * lanes / size) + lane / size * 4 + index % 4,
        11 => 2 * index + lane / size,
        _ => lane / size * results + index,
    };
    let (d, a, b) = (d.vector()?, a.vector()?, b.vector()?);
    // For each element of D, where its row starts in A and its column in B.
    let starts = |lane, index| {
        [row(lane, index), lane % size].map(|at| (first_lane(lane, index) + at) * held)
    };
    let starts: Vec<Vec<_>> = (0..results)
        .map(|index| (0..lanes).map(|lane| starts(lane, index)).collect())
        .collect();
    let terms: Vec<usize> = (0..depth)
        .map(|k| k / held * size * held + k % held)
        .collect();
    Some(Box::new(move |wave, group| {
        let (a, b) = (
            a_type.read(wave, a, held, group.fnuz),
            b_type.read(wave, b, held, group.fnuz),
        );
        let mut sums = vec![[0; _]; results];
        for (index, sums) in sums.iter_mut().enumerate() {
            let c = c.vector().map_or(c, |first| {
                Operand::new(Place::Vector(first + index * words))
            });
            Source::new(c, result).read(wave, &mut group.inputs[0]);
            for (lane, sum) in sums.iter_mut().enumerate().take(lanes) {
                let [row, column] = starts[index][lane];
                let product: f64 = terms.iter().map(|k| a[row + k] * b[column + k]).sum();
                let addend = group.inputs[0][lane];
                *sum = if result.is_float() {
                    (product + f64::from_bits(addend)).to_bits()
                } else {
                    addend.wrapping_add_signed(product as i64)
                };
            }
        }
        for (index, sums) in sums.iter_mut().enumerate() {
            Destination::new(Place::Vector(d + index * words), result).write(wave, sums);
        }
        Ok(())
    }))
}
