//! The 8-bit float formats, whose meaning depends on the target.

use rocm_contract::gfx::{self, Fp8};
use rocm_gpu::Target;

pub fn family(target: &Target) -> Option<Fp8> {
    match target.compute_capability() {
        Some(capability) => (capability >= 89).then_some(Fp8::Ocp),
        None => gfx::facts(target.processor()).fp8,
    }
}

/// For [`Case::unless`](super::Case::unless).
pub fn lacking(target: &Target) -> Option<&'static str> {
    family(target).is_none().then_some("needs fp8 instructions")
}

#[derive(Clone, Copy, Debug)]
pub struct Format {
    mantissa_bits: i32,
    family: Fp8,
}

impl Format {
    pub fn e4m3(target: &Target) -> Self {
        Self::new(3, target)
    }

    pub fn e5m2(target: &Target) -> Self {
        Self::new(2, target)
    }

    fn new(mantissa_bits: i32, target: &Target) -> Self {
        Self {
            mantissa_bits,
            family: family(target).unwrap_or(Fp8::Ocp),
        }
    }

    /// The code of the largest finite value.
    pub fn largest(self) -> u8 {
        match (self.family, self.mantissa_bits) {
            (Fp8::Fnuz, _) => 0x7f,
            (Fp8::Ocp, 3) => 0x7e,
            (Fp8::Ocp, _) => 0x7b,
        }
    }

    pub fn value(self, code: u8) -> f32 {
        let (is_fnuz, bits) = (self.family == Fp8::Fnuz, self.mantissa_bits);
        let exponent_bias = (1 << (6 - bits)) - i32::from(!is_fnuz);
        let (exponent, mantissa) = ((code & 0x7f) >> bits, code & ((1 << bits) - 1));
        let magnitude = if is_fnuz && code == 0x80 {
            f32::NAN
        } else if code & 0x7f <= self.largest() {
            let significand = mantissa | u8::from(exponent > 0) << bits;
            f32::from(significand) * 2_f32.powi(i32::from(exponent.max(1)) - exponent_bias - bits)
        } else if mantissa == 0 {
            f32::INFINITY
        } else {
            f32::NAN
        };
        if code < 0x80 { magnitude } else { -magnitude }
    }

    pub fn negated(self, code: u8) -> u8 {
        let has_no_sign = code == 0 && self.family == Fp8::Fnuz;
        if has_no_sign { 0 } else { code ^ 0x80 }
    }

    /// The code of a whole number that the format holds exactly.
    pub fn whole(self, number: i8) -> u8 {
        let (size, bits) = (number.unsigned_abs(), self.mantissa_bits);
        let Some(exponent) = size.checked_ilog2() else {
            return 0;
        };
        let one = (1 << 6) - (u8::from(self.family == Fp8::Ocp) << bits);
        let mantissa = ((u32::from(size) << bits) >> exponent) - (1 << bits);
        let code = one + ((exponent << bits) + mantissa) as u8;
        if number < 0 { self.negated(code) } else { code }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_has_the_published_ranges() {
        for (name, largest, smallest) in [
            ("gfx942", [240.0, 57344.0], [-10, -17]),
            ("gfx950", [448.0, 57344.0], [-9, -16]),
            ("gfx1201", [448.0, 57344.0], [-9, -16]),
            ("sm_90", [448.0, 57344.0], [-9, -16]),
        ] {
            let target = name.parse().unwrap();
            let formats = [Format::e4m3(&target), Format::e5m2(&target)];
            let bits = |values: [f32; 2]| values.map(f32::to_bits);
            assert_eq!(
                bits(formats.map(|one| one.value(one.largest()))),
                bits(largest)
            );
            assert_eq!(
                bits(formats.map(|one| one.value(1))),
                bits(smallest.map(|power| 2_f32.powi(power)))
            );
            for number in -8..=8 {
                let values = formats.map(|one| one.value(one.whole(number)));
                assert_eq!(bits(values), bits([number.into(); 2]), "{name}");
            }
        }
    }
}
