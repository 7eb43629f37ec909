//! Floating-point operations. Each is computed in `f64` and rounded once more when it is stored, which gives the
//! correctly rounded sum, product, quotient and root in the narrower formats.

use std::f64::consts::TAU;

use super::number::{Kind, U32, from_half, to_half};
use super::operation::Operation;

const F32: Kind = Kind::Float(32);

pub fn operation(stem: &str, result: Kind, kind: Kind) -> Option<Operation> {
    let stem = stem.trim_end_matches("_num");
    arithmetic(stem, kind)
        .or_else(|| approximation(stem, kind))
        .or_else(|| conversion(stem, result, kind))
}

fn arithmetic(stem: &str, kind: Kind) -> Option<Operation> {
    Some(match stem {
        "add" => Operation::real(kind, |[a, b]| a + b),
        "sub" => Operation::real(kind, |[a, b]| a - b),
        "subrev" => Operation::real(kind, |[a, b]| b - a),
        "mul" => Operation::real(kind, |[a, b]| a * b),
        "fma" | "fmac" | "fmaak" | "fmamk" | "div_fmas" if kind == F32 => {
            Operation::real(kind, fused_single)
        }
        "fma" | "fmac" | "fmaak" | "fmamk" | "div_fmas" => {
            Operation::real(kind, |[a, b, c]| a.mul_add(b, c))
        }
        "mad" | "mac" | "madak" | "madmk" if kind == F32 => Operation::real(kind, |[a, b, c]| {
            flush(flush(f64::from((flush(a) * flush(b)) as f32)) + flush(c))
        }),
        // The compiler's division scales, refines and fixes up. The fix-up has both operands, so it divides them.
        "div_scale" => Operation::real(kind, |[a, _, _]| a),
        "div_fixup" => Operation::real(kind, |[_, divisor, dividend]| dividend / divisor),
        "min" => Operation::real(kind, |[a, b]| min(a, b)),
        "max" => Operation::real(kind, |[a, b]| max(a, b)),
        "min3" => Operation::real(kind, |[a, b, c]| min(min(a, b), c)),
        "max3" => Operation::real(kind, |[a, b, c]| max(max(a, b), c)),
        "minmax" => Operation::real(kind, |[a, b, c]| max(min(a, b), c)),
        "maxmin" => Operation::real(kind, |[a, b, c]| min(max(a, b), c)),
        "med3" => Operation::real(kind, |[a, b, c]| {
            if (a.is_nan() || b.is_nan()) || c.is_nan() {
                min(min(a, b), c)
            } else {
                max(min(a, b), min(max(a, b), c))
            }
        }),
        "floor" => Operation::real(kind, |[a]| a.floor()),
        "ceil" => Operation::real(kind, |[a]| a.ceil()),
        "trunc" => Operation::real(kind, |[a]| a.trunc()),
        "rndne" => Operation::real(kind, |[a]| a.round_ties_even()),
        "fract" => {
            let below_one = match kind.bits() {
                16 => from_half(0x3bff),
                32 => 1_f32.next_down().into(),
                _ => 1_f64.next_down(),
            };
            Operation::real(kind, move |[a]| (a - a.floor()).clamp(0.0, below_one))
        }
        _ => return None,
    })
}

/// The transcendental unit, which has no single-precision denormals. The hardware is within 1 ULP of these.
fn approximation(stem: &str, kind: Kind) -> Option<Operation> {
    let function: fn(f64) -> f64 = match stem.trim_start_matches("s_") {
        "rcp" | "rcp_iflag" => f64::recip,
        "sqrt" => f64::sqrt,
        "rsq" => |a| a.sqrt().recip(),
        "exp" => f64::exp2,
        "log" => f64::log2,
        "sin" => |turns| (turns * TAU).sin(),
        "cos" => |turns| (turns * TAU).cos(),
        _ => return None,
    };
    Some(Operation::real(kind, move |[a]| {
        if kind == F32 {
            flush(function(flush(a)))
        } else {
            function(a)
        }
    }))
}

fn conversion(stem: &str, result: Kind, kind: Kind) -> Option<Operation> {
    let real = f64::from_bits;
    let halves = |low: u16, high: u16| u64::from(low) | u64::from(high) << 16;
    Some(match stem {
        "cvt" if !kind.is_float() => Operation::new(kind, |[a]| (a as i64 as f64).to_bits()),
        "cvt" if !result.is_float() => {
            Operation::new(kind, move |[a]| result.saturate(real(a) as i64 as u64))
        }
        "cvt" => Operation::new(kind, |[a]| a),
        "pack" => Operation::new(kind, move |[low, high]| {
            halves(to_half(real(low)), to_half(real(high)))
        }),
        "ldexp" => Operation::new(kind, move |[a, exponent]| {
            scale(real(a), exponent as i32).to_bits()
        })
        .with(1, Kind::Signed(kind.bits().min(32))),
        "frexp_mant" => Operation::real(kind, |[a]| scale(a, -exponent(a))),
        "frexp_exp" => Operation::new(kind, move |[a]| i64::from(exponent(real(a))) as u64),
        _ => return None,
    })
}

/// Tests a value against a mask of classes: NaNs, then from negative infinity up to positive infinity.
pub fn class(kind: Kind) -> Operation {
    let smallest_normal = kind.smallest_normal();
    let rule = move |[value, classes]: [u64; 2]| {
        let value = f64::from_bits(value);
        let size = u32::from(value != 0.0)
            + u32::from(value.abs() >= smallest_normal)
            + u32::from(value.is_infinite());
        let class = if value.is_sign_negative() {
            5 - size
        } else {
            6 + size
        };
        classes >> if value.is_nan() { 1 } else { class } & 1
    };
    Operation::new(kind, rule).with(1, U32)
}

/// The product is exact in `f64`. Rounding the sum twice can only go wrong if it falls on a tie of `f32`, where
/// its low 28 bits are clear and it is inexact; the host's `mul_add` is a call, so it is kept for those.
fn fused_single([a, b, c]: [f64; 3]) -> f64 {
    let sum = a * b + c;
    if sum.to_bits().trailing_zeros() >= 28 {
        (a as f32).mul_add(b as f32, c as f32).into()
    } else {
        sum
    }
}

fn flush(value: f64) -> f64 {
    if (value as f32).is_subnormal() {
        0_f64.copysign(value)
    } else {
        value
    }
}

/// A NaN loses, and -0 is less than +0.
pub fn min(a: f64, b: f64) -> f64 {
    if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_lt()) {
        a
    } else {
        b
    }
}

pub fn max(a: f64, b: f64) -> f64 {
    -min(-a, -b)
}

unsafe extern "C" {
    #[link_name = "ldexp"]
    safe fn scale(value: f64, exponent: i32) -> f64;
    safe fn frexp(value: f64, exponent: &mut i32) -> f64;
}

fn exponent(value: f64) -> i32 {
    let mut exponent = 0;
    frexp(value, &mut exponent);
    exponent
}
