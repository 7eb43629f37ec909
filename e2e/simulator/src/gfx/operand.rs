//! Operands with their types: how values leave and enter registers.

use super::number::{Kind, map, ones, sign_extend, to_half};
use super::syntax::{Operand, Place};
use super::wave::{EXEC, Lanes, Wave};

/// Part of a 32-bit register.
#[derive(Clone, Copy, PartialEq)]
pub struct Field {
    pub shift: u32,
    pub width: u32,
}

impl Field {
    pub const WHOLE: Self = Self {
        shift: 0,
        width: 32,
    };

    pub fn half(high: bool) -> Self {
        Self {
            shift: 16 * u32::from(high),
            width: 16,
        }
    }

    /// `BYTE_2`, `WORD_1` or `DWORD`.
    pub fn parse(selector: &str) -> Option<Self> {
        let (width, index) = match selector.split_once('_') {
            Some(("BYTE", index)) => (8, index),
            Some(("WORD", index)) => (16, index),
            _ => return (selector == "DWORD").then_some(Self::WHOLE),
        };
        Some(Self {
            shift: width * index.parse::<u32>().ok()?,
            width,
        })
    }

    pub fn mask(self) -> u32 {
        (ones(self.width) << self.shift) as u32
    }
}

#[derive(Clone, Copy)]
pub struct Source {
    pub operand: Operand,
    pub kind: Kind,
    pub field: Field,
}

impl Source {
    pub fn new(operand: Operand, kind: Kind) -> Self {
        let field = if operand.high {
            Field::half(true)
        } else {
            Field::WHOLE
        };
        Self {
            operand,
            kind,
            field,
        }
    }

    /// The value of a scalar register or a constant.
    pub fn uniform(&self, wave: &Wave) -> u64 {
        let wide = self.kind.bits() == 64;
        let mut value = [match (self.operand.place, self.kind) {
            (Place::Scalar(index), Kind::Mask) => wave.mask(index),
            (Place::Scalar(index), _) => wave.scalar(index, wide),
            (Place::Integer(value), kind) if wide || kind == Kind::Mask => value as u64,
            (Place::Integer(value), _) => u64::from(value as u32),
            (Place::Real(value), _) if wide => value.to_bits(),
            (Place::Real(value), Kind::Float(16)) => to_half(value).into(),
            (Place::Real(value), _) => (value as f32).to_bits().into(),
            (Place::Literal(bits), Kind::Float(64)) => u64::from(bits) << 32,
            (Place::Literal(bits), Kind::Signed(64)) => i64::from(bits as i32) as u64,
            (Place::Literal(bits), _) => bits.into(),
            (Place::Null | Place::Vector(_), _) => 0,
        }];
        self.convert(&mut value);
        value[0]
    }

    pub fn read(&self, wave: &Wave, lanes: &mut Lanes) {
        let values = &mut lanes[..wave.lanes];
        match self.operand.place {
            Place::Vector(index) => {
                values
                    .iter_mut()
                    .zip(&wave.vectors[index])
                    .for_each(|(value, low)| *value = u64::from(*low));
                if self.kind.bits() == 64 {
                    let highs = &wave.vectors[index + 1];
                    values
                        .iter_mut()
                        .zip(highs)
                        .for_each(|(value, high)| *value |= u64::from(*high) << 32);
                }
                self.convert(values);
            }
            _ if self.kind == Kind::Mask => {
                let mask = self.uniform(wave);
                values
                    .iter_mut()
                    .enumerate()
                    .for_each(|(lane, value)| *value = mask >> lane & 1);
            }
            _ => values.fill(self.uniform(wave)),
        }
    }

    fn convert(&self, values: &mut [u64]) {
        let (
            Field { shift, width },
            Operand {
                negate, absolute, ..
            },
        ) = (self.field, self.operand);
        if self.operand.sign_extend {
            map(values, |bits| {
                u64::from(sign_extend(bits >> shift, width) as u32)
            });
        } else if self.field != Field::WHOLE {
            map(values, |bits| bits >> shift & ones(width));
        }
        if negate || absolute {
            let sign = |wanted: bool| u64::from(wanted) << (self.kind.bits() - 1);
            let (cleared, flipped) = (sign(absolute), sign(negate));
            map(values, |bits| bits & !cleared ^ flipped);
        }
        self.kind.widen(values);
    }
}

#[derive(Clone, Copy)]
pub struct Destination {
    pub place: Place,
    pub kind: Kind,
    pub field: Field,
    /// Whether the bits outside the field are kept. If not, they are cleared.
    pub preserve: bool,
}

impl Destination {
    pub fn new(place: Place, kind: Kind) -> Self {
        let field = if kind.bits() == 16 {
            Field::half(false)
        } else {
            Field::WHOLE
        };
        Self {
            place,
            kind,
            field,
            preserve: false,
        }
    }

    /// Writes a scalar register. The value is already narrowed.
    pub fn write_uniform(&self, wave: &mut Wave, value: u64) {
        if let Place::Scalar(index) = self.place {
            wave.set_scalar(
                index,
                self.kind.bits() == 64,
                value & ones(self.kind.bits()),
            );
        }
    }

    /// Writes the active lanes.
    pub fn write(&self, wave: &mut Wave, lanes: &mut Lanes) {
        let (active, values) = (wave.mask(EXEC), &mut lanes[..wave.lanes]);
        self.kind.narrow(values);
        match self.place {
            Place::Scalar(index) if self.kind == Kind::Mask => {
                wave.set_mask(
                    index,
                    values.iter().rfold(0, |mask, bit| mask << 1 | bit) & active,
                );
            }
            Place::Vector(index) => {
                if self.field != Field::WHOLE {
                    let (mask, kept) = (
                        self.field.mask(),
                        if self.preserve { !self.field.mask() } else { 0 },
                    );
                    for (value, old) in values.iter_mut().zip(&wave.vectors[index]) {
                        *value = u64::from((*value as u32) << self.field.shift & mask | old & kept);
                    }
                }
                for word in 0..self.kind.bits().div_ceil(32) {
                    let words = values.iter().map(|value| (value >> (32 * word)) as u32);
                    let lanes = wave.vectors[index + word as usize].iter_mut().zip(words);
                    if active == ones(values.len() as u32) {
                        lanes.for_each(|(old, new)| *old = new);
                    } else {
                        lanes
                            .enumerate()
                            .filter(|(lane, _)| active >> lane & 1 == 1)
                            .for_each(|(_, (old, new))| *old = new);
                    }
                }
            }
            // gfx12 has vector operations on scalar registers.
            _ => self.write_uniform(wave, values[0]),
        }
    }
}
