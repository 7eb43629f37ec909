//! Atomic operations on global memory and LDS.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::access::CORRUPTION;
use super::address::{Address, is_global};
use super::float;
use super::number::{Kind, U32, U64};
use super::operand::{Destination, Source};
use super::syntax::{Instruction, Operand, Place, split_types};
use super::wave::Step;
use crate::Error;

/// The new value, from the old one, the operand and what a compare-and-swap expects. All are in the wide form.
type Rule = fn(u64, u64, u64) -> u64;

fn rule(stem: &str, kind: Kind) -> Option<Rule> {
    Some(match (stem, kind) {
        ("add", Kind::Float(_)) => {
            |old, new, _| (f64::from_bits(old) + f64::from_bits(new)).to_bits()
        }
        ("min" | "min_num", Kind::Float(_)) => {
            |old, new, _| float::min(f64::from_bits(old), f64::from_bits(new)).to_bits()
        }
        ("max" | "max_num", Kind::Float(_)) => {
            |old, new, _| float::max(f64::from_bits(old), f64::from_bits(new)).to_bits()
        }
        (_, Kind::Float(_)) => return None,
        ("add", _) => |old, new, _| old.wrapping_add(new),
        ("sub", _) => |old, new, _| old.wrapping_sub(new),
        ("min" | "smin", Kind::Signed(_)) => |old, new, _| (old as i64).min(new as i64) as u64,
        ("max" | "smax", Kind::Signed(_)) => |old, new, _| (old as i64).max(new as i64) as u64,
        ("min" | "umin", _) => |old, new, _| old.min(new),
        ("max" | "umax", _) => |old, new, _| old.max(new),
        ("and", _) => |old, new, _| old & new,
        ("or", _) => |old, new, _| old | new,
        ("xor", _) => |old, new, _| old ^ new,
        ("inc", _) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |old, limit, _| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        ("swap" | "wrxchg" | "storexchg", _) => |_, new, _| new,
        ("cmpswap" | "cmpst" | "cmpstore", _) => {
            |old, new, expected| if old == expected { new } else { old }
        }
        _ => return None,
    })
}

/// Before gfx11, an integer atomic on global memory has no type in its name: `smax`, `add_x2`.
fn stem_and_kind(name: &str) -> (&str, Kind) {
    if let Some((stem, _, kind)) = split_types(name) {
        return (stem.trim_end_matches("_rtn"), kind);
    }
    let (stem, bits) = name
        .strip_suffix("_x2")
        .map_or((name, 32), |stem| (stem, 64));
    (
        stem,
        if matches!(stem, "smin" | "smax") {
            Kind::Signed(bits)
        } else {
            Kind::Unsigned(bits)
        },
    )
}

pub fn decode(instruction: &mut Instruction) -> Option<Step> {
    let asks_for_old_value = instruction
        .take("glc")
        .or(instruction.take("sc0"))
        .is_some()
        || instruction
            .take("th")
            .is_some_and(|hint| hint.contains("RETURN"));
    instruction.ignore_cache_policy();
    let (space, name) = instruction.name.split_once('_')?;
    let (stem, kind) = stem_and_kind(if space == "ds" {
        name
    } else {
        name.strip_prefix("atomic_")?
    });
    let rule = rule(stem, kind)?;
    let mut operands = instruction.operands.clone();
    if space == "buffer" {
        // Its data comes first, and takes the old value if that is asked for.
        operands.swap(0, 1);
        if asks_for_old_value {
            operands.insert(0, operands[1]);
        }
    }
    let returns = match space {
        "ds" => name.contains("_rtn_"),
        "flat" => operands.len() == 3,
        "global" => operands.len() == 4,
        "buffer" => asks_for_old_value,
        _ => return None,
    };
    let raw = if kind.bits() == 64 { U64 } else { U32 };
    let destination = returns.then(|| Destination::new(operands.remove(0).place, raw));
    let data = operands.remove(1);
    let (data, expected) = match stem {
        "cmpswap" => (
            data,
            Operand::new(Place::Vector(data.vector()? + data.words / 2)),
        ),
        "cmpstore" => (data, operands.pop()?),
        "cmpst" => (operands.pop()?, data),
        _ => (data, data),
    };
    let (data, expected) = (Source::new(data, kind), Source::new(expected, kind));
    let address = Address::decode(space, &operands, instruction)?;
    Some(Box::new(move |wave, group| {
        address.resolve(wave, &mut group.inputs[0])?;
        data.read(wave, &mut group.inputs[1]);
        expected.read(wave, &mut group.inputs[2]);
        let bytes = kind.bits() as usize / 8;
        let places = address.locate_lanes(wave, group, 0, bytes)?;
        for lane in wave.active_lanes() {
            let [address, data, expected] = [0, 1, 2].map(|input| group.inputs[input][lane]);
            let error = if group.corrupt && is_global(address) {
                u64::from(CORRUPTION) * 0x1_0000_0001
            } else {
                0
            };
            let update = |old: u64| {
                let mut value = [old];
                kind.widen(&mut value);
                value[0] = rule(value[0], data, expected);
                kind.narrow(&mut value);
                // A failed compare-and-swap writes nothing, or a loop around it would never end.
                if value[0] == old {
                    old
                } else {
                    value[0].wrapping_add(error)
                }
            };
            let memory = places[lane];
            if !memory.addr().is_multiple_of(bytes) {
                return Err(Error::Access("misaligned", address));
            }
            // SAFETY: located and aligned.
            group.outputs[0][lane] = if bytes == 8 {
                unsafe { AtomicU64::from_ptr(memory.cast()) }.update(SeqCst, SeqCst, update)
            } else {
                unsafe { AtomicU32::from_ptr(memory.cast()) }
                    .update(SeqCst, SeqCst, |old| update(old.into()) as u32)
                    .into()
            };
        }
        if let Some(destination) = destination {
            destination.write(wave, &mut group.outputs[0]);
        }
        Ok(())
    }))
}
