//! Integer and bit operations of the vector unit.

use std::iter::zip;

use super::number::{Kind, U32, map, ones, sign_extend};
use super::operation::Operation;

pub fn operation(stem: &str, result: Kind, kind: Kind) -> Option<Operation> {
    arithmetic(stem, result, kind).or_else(|| bitwise(stem, kind))
}

fn arithmetic(stem: &str, result: Kind, kind: Kind) -> Option<Operation> {
    let shift = i64::from(kind.bits() - 1);
    Some(match stem {
        "cvt" => Operation::integer(kind, |[a]| a),
        "add" | "add_nc" | "add_co" => Operation::integer(kind, |[a, b]| a.wrapping_add(b)),
        "sub" | "sub_nc" | "sub_co" => Operation::integer(kind, |[a, b]| a.wrapping_sub(b)),
        "subrev" | "subrev_nc" | "subrev_co" => {
            Operation::integer(kind, |[a, b]| b.wrapping_sub(a))
        }
        "addc_co" | "add_co_ci" => {
            Operation::integer(kind, |[a, b, carry]| a + b + carry).with(2, Kind::Mask)
        }
        "subb_co" | "sub_co_ci" => {
            Operation::integer(kind, |[a, b, borrow]| a - b - borrow).with(2, Kind::Mask)
        }
        "subbrev_co" | "subrev_co_ci" => {
            Operation::integer(kind, |[a, b, borrow]| b - a - borrow).with(2, Kind::Mask)
        }
        "add3" => Operation::integer(kind, |[a, b, c]| a + b + c),
        "add_lshl" => Operation::integer(kind, move |[a, b, c]| (a + b) << (c & shift)),
        "lshl_add" => Operation::integer(kind, move |[a, b, c]| (a << (b & shift)).wrapping_add(c))
            .with(1, U32),
        "xad" => Operation::integer(kind, |[a, b, c]| (a ^ b) + c),
        "sad" if kind == U32 => Operation::integer(kind, |[a, b, c]| (a - b).abs() + c),
        "mul" | "mul_lo" => Operation::integer(kind, |[a, b]| a.wrapping_mul(b)),
        "mul_hi" => Operation::integer(kind, |[a, b]| a.wrapping_mul(b) >> 32),
        "mad" | "mad_co" | "mad_legacy" => {
            Operation::integer(kind, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)).with(2, result)
        }
        "min" => Operation::integer(kind, |[a, b]| a.min(b)),
        "max" => Operation::integer(kind, |[a, b]| a.max(b)),
        "min3" => Operation::integer(kind, |[a, b, c]| a.min(b).min(c)),
        "max3" => Operation::integer(kind, |[a, b, c]| a.max(b).max(c)),
        "med3" => Operation::integer(kind, |[a, b, c]| c.clamp(a.min(b), a.max(b))),
        "minmax" => Operation::integer(kind, |[a, b, c]| a.min(b).max(c)),
        "maxmin" => Operation::integer(kind, |[a, b, c]| a.max(b).min(c)),
        _ => return None,
    })
}

fn bitwise(stem: &str, kind: Kind) -> Option<Operation> {
    let shift = u64::from(kind.bits() - 1);
    Some(match stem {
        "mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" => Operation::new(kind, |[a]| a),
        "cndmask" => {
            Operation::new(kind, |[a, b, pick]| if pick == 0 { a } else { b }).with(2, Kind::Mask)
        }
        "not" => Operation::new(kind, |[a]| !a),
        "and" => Operation::new(kind, |[a, b]| a & b),
        "or" => Operation::new(kind, |[a, b]| a | b),
        "xor" => Operation::new(kind, |[a, b]| a ^ b),
        "xnor" => Operation::new(kind, |[a, b]| !(a ^ b)),
        "or3" => Operation::new(kind, |[a, b, c]| a | b | c),
        "xor3" => Operation::new(kind, |[a, b, c]| a ^ b ^ c),
        "and_or" => Operation::new(kind, |[a, b, c]| a & b | c),
        "lshl_or" => Operation::new(kind, move |[a, b, c]| a << (b & shift) | c),
        "lshlrev" => Operation::new(kind, move |[count, a]| a << (count & shift)).with(0, U32),
        "lshrrev" => Operation::new(kind, move |[count, a]| a >> (count & shift)).with(0, U32),
        "ashrrev" => Operation::new(kind, move |[count, a]| (a as i64 >> (count & shift)) as u64)
            .with(0, U32),
        "alignbit" => Operation::new(kind, |[high, low, count]| {
            (high << 32 | low) >> (count & 31)
        }),
        "alignbyte" => Operation::new(kind, |[high, low, count]| {
            (high << 32 | low) >> (8 * (count & 3))
        }),
        "bfe" => Operation::new(kind, move |[a, start, width]| {
            bit_field(kind, a, start & 31, width & 31)
        }),
        "bfi" => Operation::new(kind, |[mask, a, b]| mask & a | !mask & b),
        "bfm" => Operation::new(kind, |[width, start]| {
            ones(width as u32 & 31) << (start & 31)
        }),
        "bfrev" => Operation::new(kind, |[a]| a.reverse_bits() >> 32),
        "bcnt" => Operation::new(kind, |[a, b]| u64::from(a.count_ones()) + b),
        "ffbh" | "clz" | "cls" => Operation::new(kind, move |[a]| leading(kind, a)),
        "ffbl" | "ctz" => Operation::new(kind, |[a]| trailing(a)),
        "perm" => Operation::new(kind, |[high, low, selectors]| {
            permute_bytes(high << 32 | low, selectors as u32)
        }),
        _ => return None,
    })
}

/// Any function of three bits. The first source is the highest bit of the index into `table`.
pub fn truth_table(table: u8, kind: Kind) -> Operation {
    Operation::new(kind, move |[a, b, c]| {
        let term = |row: u8| {
            let pick = |bit: u8, value: u64| if row >> bit & 1 == 1 { value } else { !value };
            pick(2, a) & pick(1, b) & pick(0, c)
        };
        (0..8)
            .filter(|row| table >> row & 1 == 1)
            .fold(0, |result, row| result | term(row))
    })
}

/// Adds the products of four pairs of bytes to a third source. The bytes of each source are signed or not.
pub fn dot_bytes(signed: [bool; 2]) -> Operation {
    let bytes = |word: i64, signed: bool| {
        let widen = move |byte: u8| {
            if signed {
                i64::from(byte as i8)
            } else {
                byte.into()
            }
        };
        (word as u32).to_le_bytes().map(widen)
    };
    Operation::integer(Kind::Signed(32), move |[a, b, addend]| {
        let products = zip(bytes(a, signed[0]), bytes(b, signed[1])).map(|(a, b)| a * b);
        addend + products.sum::<i64>()
    })
}

/// The carry or borrow of an operation that has one.
pub fn carry(stem: &str, result: Kind, kind: Kind) -> Option<Operation> {
    let flag = match result {
        Kind::Unsigned(64) => {
            Operation::new(kind, |[a, b, c]| (a * b).checked_add(c).is_none().into())
                .with(2, result)
        }
        Kind::Signed(64) => {
            let negative = |[a, b, c]: [i64; 3]| (i128::from(a * b) + i128::from(c) < 0).into();
            Operation::integer(kind, negative).with(2, result)
        }
        _ => {
            let Operation { sources, rule, .. } = arithmetic(stem, result, kind)?;
            let rule = Box::new(move |inputs: &_, output: &mut [u64]| {
                rule(inputs, output);
                map(output, |sum| sum >> 32 & 1);
            });
            Operation {
                sources,
                result,
                rule,
            }
        }
    };
    Some(Operation {
        result: Kind::Mask,
        ..flag
    })
}

pub fn bit_field(kind: Kind, value: u64, start: u64, width: u64) -> u64 {
    let width = width.min(64) as u32;
    match kind {
        Kind::Signed(_) => sign_extend((value as i64 >> start) as u64, width) as u64,
        _ => value >> start & ones(width),
    }
}

/// Counts leading zeros, or for a signed number leading sign bits. All ones if there is nothing else.
pub fn leading(kind: Kind, value: u64) -> u64 {
    let value = if matches!(kind, Kind::Signed(_)) && (value as i64) < 0 {
        !value
    } else {
        value
    };
    if value == 0 {
        u64::MAX
    } else {
        (value.leading_zeros() + kind.bits() - 64).into()
    }
}

pub fn trailing(value: u64) -> u64 {
    if value == 0 {
        u64::MAX
    } else {
        value.trailing_zeros().into()
    }
}

fn permute_bytes(value: u64, selectors: u32) -> u64 {
    let bytes = value.to_le_bytes();
    let pick = |selector: u8| match usize::from(selector) {
        index @ 0..8 => bytes[index],
        half @ 8..12 => (bytes[2 * (half - 8) + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    };
    u32::from_le_bytes(selectors.to_le_bytes().map(pick)).into()
}
