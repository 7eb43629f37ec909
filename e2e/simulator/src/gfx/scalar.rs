//! The scalar unit.

use super::integer::{bit_field, leading, trailing};
use super::number::{Kind, U32, ones};
use super::operand::{Destination, Source};
use super::operation::Operation;
use super::syntax::{Instruction, Operand, Place, split_types};
use super::wave::{EXEC, Step, step};

/// What an operation does to the scalar condition code.
enum Scc {
    Keep,
    NonZero,
    Is(bool),
}

/// From two sources and the condition code.
type Rule = Box<dyn Fn(u64, u64, bool) -> (u64, Scc)>;

pub fn decode(instruction: &Instruction) -> Option<Step> {
    let (stem, result, kind) = split_types(instruction.name.strip_prefix("s_")?)?;
    let stem = stem
        .replace("_not0", "n1")
        .replace("_not1", "n2")
        .replace("add_co_ci", "addc")
        .replace("sub_co_ci", "subb");
    let mut stem = stem.trim_end_matches("_co").to_owned();
    let mut operands = instruction.operands.clone();
    // These take a 16-bit immediate, and their destination is also a source.
    if matches!(&*stem, "movk" | "cmovk" | "addk" | "mulk") || stem.starts_with("cmpk_") {
        let value = operands.pop()?.immediate()?;
        operands.push(Operand::new(Place::Integer(if kind == U32 {
            value
        } else {
            (value as i16).into()
        })));
        if matches!(&*stem, "addk" | "mulk") {
            operands.insert(0, operands[0]);
        }
        stem = stem.replace('k', "");
    }
    if matches!(&*stem, "cmov" | "bitset0" | "bitset1") {
        operands.insert(0, operands[0]);
    } else if stem == "fmac" {
        operands.push(operands[0]);
    }
    if stem.starts_with("cmp_") || kind.is_float() || result.is_float() {
        return borrowed(Operation::named(&stem, result, kind)?, &operands);
    }
    if stem.starts_with("bitcmp") {
        operands.insert(0, Operand::new(Place::Null));
    }
    let destination = Destination::new(
        operands.first()?.place,
        if stem.starts_with("pack") {
            U32
        } else {
            result
        },
    );
    let counts_bits = ["lsh", "ashr", "bf", "bit"]
        .iter()
        .any(|prefix| stem.starts_with(prefix));
    let first = Source::new(
        *operands.get(1)?,
        if stem == "bfm" || stem.starts_with("pack") {
            U32
        } else {
            kind
        },
    );
    let second = operands
        .get(2)
        .copied()
        .unwrap_or(Operand::new(Place::Null));
    let second = Source::new(
        second,
        if counts_bits || stem.starts_with("pack") {
            U32
        } else {
            kind
        },
    );

    if let Some(stem) = stem.strip_suffix("_saveexec") {
        let (rule, wide) = (logic(stem)?, kind.bits() == 64);
        return Some(step(move |wave| {
            let old = wave.scalar(EXEC, wide);
            let new = rule(first.uniform(wave), old) & ones(kind.bits());
            wave.set_scalar(EXEC, wide, new);
            wave.scc = new != 0;
            destination.write_uniform(wave, old);
        }));
    }
    let rule = rule(&stem, kind)?;
    Some(step(move |wave| {
        let (value, scc) = rule(first.uniform(wave), second.uniform(wave), wave.scc);
        destination.write_uniform(wave, value);
        match scc {
            Scc::Keep => {}
            Scc::NonZero => wave.scc = value & ones(result.bits()) != 0,
            Scc::Is(scc) => wave.scc = scc,
        }
    }))
}

/// Comparisons and reals follow the vector unit's rules, on one lane.
fn borrowed(operation: Operation, operands: &[Operand]) -> Option<Step> {
    let (to, from) = operands.split_at(operands.len().checked_sub(operation.sources.len())?);
    let destination = to
        .first()
        .map(|to| Destination::new(to.place, operation.result));
    let sources: Vec<_> = from
        .iter()
        .zip(&operation.sources)
        .map(|(&from, &kind)| Source::new(from, kind))
        .collect();
    Some(Box::new(move |wave, group| {
        sources
            .iter()
            .zip(&mut group.inputs)
            .for_each(|(source, input)| input[0] = source.uniform(wave));
        let mut value = [0];
        (operation.rule)(&group.inputs, &mut value);
        operation.result.narrow(&mut value);
        match destination {
            Some(destination) => destination.write_uniform(wave, value[0]),
            None => wave.scc = value[0] != 0,
        }
        Ok(())
    }))
}

fn logic(stem: &str) -> Option<fn(u64, u64) -> u64> {
    Some(match stem {
        "not" => |a, _| !a,
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "nand" => |a, b| !(a & b),
        "nor" => |a, b| !(a | b),
        "xnor" => |a, b| !(a ^ b),
        "andn1" => |a, b| !a & b,
        "andn2" => |a, b| a & !b,
        "orn1" => |a, b| !a | b,
        "orn2" => |a, b| a | !b,
        _ => return None,
    })
}

fn rule(stem: &str, kind: Kind) -> Option<Rule> {
    fn keeping(rule: impl Fn(u64, u64) -> u64 + 'static) -> Rule {
        Box::new(move |a, b, _| (rule(a, b), Scc::Keep))
    }
    fn testing(rule: impl Fn(u64, u64) -> u64 + 'static) -> Rule {
        Box::new(move |a, b, _| (rule(a, b), Scc::NonZero))
    }
    // The condition code says whether the exact result fits: a carry, a borrow or a signed overflow.
    let exact = |rule: fn(i64, i64, i64) -> i64| -> Rule {
        Box::new(move |a, b, carry| {
            let value = rule(a as i64, b as i64, carry.into()) as u64;
            (value, Scc::Is(kind.saturate(value) != value))
        })
    };
    let choosing = |first: fn(&i64, &i64) -> bool| -> Rule {
        Box::new(move |a, b, _| {
            if first(&(a as i64), &(b as i64)) {
                (a, Scc::Is(true))
            } else {
                (b, Scc::Is(false))
            }
        })
    };
    let shift = u64::from(kind.bits() - 1);
    Some(match stem {
        "mov" | "sext" => keeping(|a, _| a),
        "cselect" => Box::new(|a, b, scc| (if scc { a } else { b }, Scc::Keep)),
        "cmov" => Box::new(|old, a, scc| (if scc { a } else { old }, Scc::Keep)),
        "add" => exact(|a, b, _| a + b),
        "sub" => exact(|a, b, _| a - b),
        "addc" => exact(|a, b, carry| a + b + carry),
        "subb" => exact(|a, b, borrow| a - b - borrow),
        "lshl1_add" => exact(|a, b, _| (a << 1) + b),
        "lshl2_add" => exact(|a, b, _| (a << 2) + b),
        "lshl3_add" => exact(|a, b, _| (a << 3) + b),
        "lshl4_add" => exact(|a, b, _| (a << 4) + b),
        "add_nc" => keeping(u64::wrapping_add),
        "sub_nc" => keeping(u64::wrapping_sub),
        "mul" => keeping(u64::wrapping_mul),
        "mul_hi" => keeping(|a, b| a.wrapping_mul(b) >> 32),
        "min" => choosing(i64::lt),
        "max" => choosing(i64::ge),
        "abs" => testing(|a, _| (a as i64).unsigned_abs()),
        "lshl" => testing(move |a, b| a << (b & shift)),
        "lshr" => testing(move |a, b| a >> (b & shift)),
        "ashr" => testing(move |a, b| (a as i64 >> (b & shift)) as u64),
        "bfe" => testing(move |a, b| bit_field(kind, a, b & shift, b >> 16 & 0x7f)),
        "bfm" => keeping(move |a, b| ones((a & shift) as u32) << (b & shift)),
        "brev" => keeping(move |a, _| a.reverse_bits() >> (63 - shift)),
        "bcnt1" => testing(|a, _| a.count_ones().into()),
        "ff1" | "ctz" => keeping(|a, _| trailing(a)),
        "flbit" | "clz" | "cls" => keeping(move |a, _| leading(kind, a)),
        "bitset0" => keeping(move |a, b| a & !(1 << (b & shift))),
        "bitset1" => keeping(move |a, b| a | 1 << (b & shift)),
        "bitcmp0" => testing(move |a, b| !a >> (b & shift) & 1),
        "bitcmp1" => testing(move |a, b| a >> (b & shift) & 1),
        "pack_ll" => keeping(|a, b| a & 0xffff | b << 16),
        "pack_lh" => keeping(|a, b| a & 0xffff | b & 0xffff_0000),
        "pack_hl" => keeping(|a, b| a >> 16 | b << 16),
        "pack_hh" => keeping(|a, b| a >> 16 | b & 0xffff_0000),
        _ => testing(logic(stem)?),
    })
}
