//! 8-bit floats: `fp8` is E4M3 and `bf8` is E5M2. gfx942 has the FNUZ formats, and later targets OCP's.

use super::number::{Kind, U32};
use super::operand::{Destination, Field, Source};
use super::syntax::Instruction;
use super::wave::Step;

#[derive(Clone, Copy)]
pub struct Format {
    mantissa_bits: u32,
}

impl Format {
    pub fn parse(name: &str) -> Option<Self> {
        let mantissa_bits = match name {
            "fp8" => 3,
            "bf8" => 2,
            _ => return None,
        };
        Some(Self { mantissa_bits })
    }

    /// The smallest denormal.
    fn step(self, fnuz: bool) -> f64 {
        let ocp = if self.mantissa_bits == 3 {
            512.0
        } else {
            65536.0
        };
        if fnuz { 0.5 / ocp } else { 1.0 / ocp }
    }

    /// The first code, less its sign, that is not finite.
    fn overflow(self, fnuz: bool) -> u32 {
        match (fnuz, self.mantissa_bits) {
            (true, _) => 0x80,
            (false, 3) => 0x7f,
            (false, _) => 0x7c,
        }
    }

    pub fn widen(self, code: u8, fnuz: bool) -> f64 {
        let (size, one) = (u32::from(code & 0x7f), 1 << self.mantissa_bits);
        let magnitude = match size {
            0 if fnuz && code != 0 => f64::NAN,
            0x7c if size == self.overflow(fnuz) => f64::INFINITY,
            _ if size >= self.overflow(fnuz) => f64::NAN,
            _ if size < one => f64::from(size),
            _ => (u64::from(one + size % one) << (size / one - 1)) as f64,
        };
        magnitude * self.step(fnuz) * if code < 0x80 { 1.0 } else { -1.0 }
    }

    /// Rounds to nearest even, and does not saturate.
    fn narrow(self, value: f64, fnuz: bool) -> u32 {
        let steps = value.abs().min(1e6) / self.step(fnuz);
        let binade = (steps as u64 >> self.mantissa_bits).max(1).ilog2();
        let rounded = (steps / (1_u64 << binade) as f64).round_ties_even() as u32;
        let size = ((binade << self.mantissa_bits) + rounded).min(self.overflow(fnuz));
        match size {
            _ if value.is_nan() && !fnuz => 0x7f,
            0 if fnuz => 0,
            _ => size | u32::from(value.is_sign_negative()) << 7,
        }
    }
}

/// `v_cvt_f32_fp8` and `v_cvt_pk_fp8_f32`, and the same of `bf8`.
pub fn decode_conversion(instruction: &mut Instruction) -> Option<Step> {
    match (
        &instruction.name.split('_').collect::<Vec<_>>()[2..],
        &instruction.operands.clone()[..],
    ) {
        (["f32", format], &[to, from]) => {
            let (format, mut from) = (Format::parse(format)?, Source::new(from, U32));
            let byte = format!("BYTE_{}", instruction.take_number("byte_sel")?);
            from.field = Field::parse(instruction.take("src0_sel").unwrap_or(&byte))?;
            let to = Destination::new(to.place, Kind::Float(32));
            Some(Box::new(move |wave, group| {
                from.read(wave, &mut group.inputs[0]);
                let mut values =
                    group.inputs[0].map(|code| format.widen(code as u8, group.fnuz).to_bits());
                to.write(wave, &mut values);
                Ok(())
            }))
        }
        (["pk", format, "f32"], &[to, first, second]) => {
            let format = Format::parse(format)?;
            let sources = [first, second].map(|from| Source::new(from, Kind::Float(32)));
            let high = to.high
                || instruction
                    .take_flags("op_sel")
                    .is_some_and(|flags| flags[2]);
            let to = Destination {
                field: Field::half(high),
                preserve: true,
                ..Destination::new(to.place, U32)
            };
            Some(Box::new(move |wave, group| {
                let mut codes = [0; _];
                for (source, shift) in sources.iter().zip([0, 8]) {
                    source.read(wave, &mut group.inputs[0]);
                    for (code, value) in codes.iter_mut().zip(group.inputs[0]) {
                        *code |=
                            u64::from(format.narrow(f64::from_bits(value), group.fnuz)) << shift;
                    }
                }
                to.write(wave, &mut codes);
                Ok(())
            }))
        }
        _ => None,
    }
}
