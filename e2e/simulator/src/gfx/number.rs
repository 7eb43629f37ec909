//! The number formats of registers.

/// A format and its width in bits.
///
/// Arithmetic works on one wide form for all of them: an integer is extended to 64 bits, a real becomes the bits of
/// an `f64`, and a mask gives each lane 0 or 1. So one rule serves every width of an operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
    Mask,
}

pub const U32: Kind = Kind::Unsigned(32);
pub const U64: Kind = Kind::Unsigned(64);

impl Kind {
    pub fn parse(suffix: &str) -> Option<Self> {
        let (class, bits) = suffix.split_at_checked(1)?;
        match (class, bits.parse().ok()?) {
            ("b" | "u", bits @ 8..=64) => Some(Self::Unsigned(bits)),
            ("i", bits @ 8..=64) => Some(Self::Signed(bits)),
            ("f", bits @ (16 | 32 | 64)) => Some(Self::Float(bits)),
            _ => None,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits) => bits,
            Self::Mask => 1,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// Turns register contents into the wide form.
    pub fn widen(self, values: &mut [u64]) {
        match self {
            Self::Float(16) => map(values, |bits| from_half(bits as u16).to_bits()),
            Self::Float(32) => map(values, |bits| {
                f64::from(f32::from_bits(bits as u32)).to_bits()
            }),
            Self::Signed(32) => map(values, |bits| i64::from(bits as i32) as u64),
            Self::Signed(width @ ..32) => map(values, |bits| sign_extend(bits, width) as u64),
            Self::Unsigned(width @ ..32) => map(values, |bits| bits & ones(width)),
            _ => {}
        }
    }

    /// Rounds reals from the wide form to this one. Integers are cut to size when they are stored.
    pub fn narrow(self, values: &mut [u64]) {
        match self {
            Self::Float(16) => map(values, |bits| to_half(f64::from_bits(bits)).into()),
            Self::Float(32) => map(values, |bits| {
                (f64::from_bits(bits) as f32).to_bits().into()
            }),
            _ => {}
        }
    }

    /// Clamps an integer to its range, and a real to between 0 and 1.
    pub fn saturate(self, value: u64) -> u64 {
        match self {
            Self::Unsigned(width @ ..64) => (value as i64).clamp(0, ones(width) as i64) as u64,
            Self::Signed(width @ ..64) => {
                (value as i64).clamp(-1 << (width - 1), ones(width - 1) as i64) as u64
            }
            Self::Float(_) if f64::from_bits(value) > 0.0 => {
                f64::from_bits(value).min(1.0).to_bits()
            }
            Self::Float(_) => 0,
            _ => value,
        }
    }

    pub fn smallest_normal(self) -> f64 {
        match self.bits() {
            16 => HALF_STEP * 1024.0,
            32 => f32::MIN_POSITIVE.into(),
            _ => f64::MIN_POSITIVE,
        }
    }
}

pub fn map(values: &mut [u64], change: impl Fn(u64) -> u64) {
    for value in values {
        *value = change(*value);
    }
}

/// A mask of the low `width` bits.
pub fn ones(width: u32) -> u64 {
    !u64::MAX.unbounded_shl(width)
}

pub fn sign_extend(value: u64, width: u32) -> i64 {
    (value.unbounded_shl(64 - width) as i64).unbounded_shr(64 - width)
}

/// The smallest denormal half.
const HALF_STEP: f64 = 1.0 / (1 << 24) as f64;

pub fn from_half(bits: u16) -> f64 {
    let magnitude = match (bits >> 10 & 31, f64::from(bits & 1023)) {
        (0, fraction) => fraction * HALF_STEP,
        (31, 0.0) => f64::INFINITY,
        (31, _) => f64::NAN,
        (exponent, fraction) => (1024.0 + fraction) * HALF_STEP * f64::from(1 << (exponent - 1)),
    };
    if bits >> 15 == 1 {
        -magnitude
    } else {
        magnitude
    }
}

/// Rounds once, to nearest even. Going through `f32` would round twice.
pub fn to_half(value: f64) -> u16 {
    let sign = u16::from(value.is_sign_negative()) << 15;
    if value.is_nan() {
        return sign | 0x7e00;
    }
    let steps = value.abs().min(65536.0) / HALF_STEP;
    let binade = (steps as u64 >> 10).max(1).ilog2();
    sign | ((binade << 10) + (steps / f64::from(1_u32 << binade)).round_ties_even() as u32) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_survives_widening_and_ties_go_to_even() {
        for bits in 0..0x7bff_u16 {
            assert_eq!(to_half(-from_half(bits)), bits | 0x8000);
            let tie = from_half(bits).midpoint(from_half(bits + 1));
            assert_eq!(
                [tie.next_down(), tie, tie.next_up()].map(to_half),
                [bits, (bits + 1) & !1, bits + 1]
            );
        }
        assert_eq!(
            [1.0, 65519.0, 65520.0, f64::INFINITY].map(to_half),
            [0x3c00, 0x7bff, 0x7c00, 0x7c00]
        );
    }
}
