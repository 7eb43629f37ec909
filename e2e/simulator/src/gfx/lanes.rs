//! Instructions that move values between lanes.

use super::number::U32;
use super::operand::Source;
use super::syntax::{Instruction, Operand};
use super::wave::{EXEC, MAX_LANES, Step, Wave, step};

pub fn decode(instruction: &mut Instruction) -> Option<Step> {
    let operands = instruction.operands.clone();
    Some(match (instruction.name, &operands[..]) {
        ("v_readfirstlane_b32", &[to, from]) => {
            let (to, from) = (to.scalar()?, from.vector()?);
            step(move |wave| {
                wave.scalars[to] = wave.vectors[from][wave.active_lanes().next().unwrap_or(0)];
            })
        }
        ("v_readlane_b32", &[to, from, lane]) => {
            let (to, from, lane) = (to.scalar()?, from.vector()?, Source::new(lane, U32));
            step(move |wave| {
                wave.scalars[to] = wave.vectors[from][lane.uniform(wave) as usize % wave.lanes];
            })
        }
        ("v_writelane_b32", &[to, from, lane]) => {
            let (to, from, lane) = (to.vector()?, Source::new(from, U32), Source::new(lane, U32));
            step(move |wave| {
                let lane = lane.uniform(wave) as usize % wave.lanes;
                wave.vectors[to][lane] = from.uniform(wave) as u32;
            })
        }
        ("ds_bpermute_b32", &[to, address, from]) => {
            let addressed = addressed_lane(address, instruction)?;
            gather(to, from, false, addressed)?
        }
        ("ds_permute_b32", &[to, address, from]) => {
            let addressed = addressed_lane(address, instruction)?;
            scatter(to, from, addressed)?
        }
        ("ds_swizzle_b32", &[to, from]) => {
            let pattern = swizzle(instruction.take("offset")?)?;
            gather(to, from, false, move |_, lane| pattern(lane))?
        }
        (name @ ("v_permlane16_b32" | "v_permlanex16_b32"), &[to, from, low, high]) => {
            let other_row = if name == "v_permlanex16_b32" { 16 } else { 0 };
            let [fetch_inactive, ..] = instruction.take_flags("op_sel").unwrap_or_default();
            let (low, high) = (Source::new(low, U32), Source::new(high, U32));
            gather(to, from, fetch_inactive, move |wave, lane| {
                let selectors = high.uniform(wave) << 32 | low.uniform(wave);
                (lane & !15 ^ other_row) + (selectors >> (lane % 16 * 4) & 15) as usize
            })?
        }
        _ => return None,
    })
}

fn addressed_lane(
    address: Operand,
    instruction: &mut Instruction,
) -> Option<impl Fn(&Wave, usize) -> usize + use<>> {
    let (address, offset) = (
        address.vector()?,
        instruction.take_number("offset")? as usize,
    );
    Some(move |wave: &Wave, lane: usize| {
        (wave.vectors[address][lane] as usize + offset) / 4 % wave.lanes
    })
}

/// Each active lane reads the lane that `source` gives. An inactive lane gives 0, unless it is to be fetched too.
fn gather(
    to: Operand,
    from: Operand,
    fetch_inactive: bool,
    source: impl Fn(&Wave, usize) -> usize + 'static,
) -> Option<Step> {
    let (to, from) = (to.vector()?, from.vector()?);
    Some(step(move |wave| {
        let (values, active) = (wave.vectors[from], wave.mask(EXEC));
        for lane in wave.active_lanes() {
            let other = source(wave, lane);
            wave.vectors[to][lane] = if fetch_inactive || active >> other & 1 == 1 {
                values[other]
            } else {
                0
            };
        }
    }))
}

/// Each active lane writes to the lane that `target` gives. A lane that none writes to gets 0.
fn scatter(
    to: Operand,
    from: Operand,
    target: impl Fn(&Wave, usize) -> usize + 'static,
) -> Option<Step> {
    let (to, from) = (to.vector()?, from.vector()?);
    Some(step(move |wave| {
        let mut moved = [0; MAX_LANES];
        wave.active_lanes()
            .for_each(|lane| moved[target(wave, lane)] = wave.vectors[from][lane]);
        wave.active_lanes()
            .for_each(|lane| wave.vectors[to][lane] = moved[lane]);
    }))
}

/// The lane that each lane reads under a pattern such as `swizzle(SWAP,16)`.
fn swizzle(text: &str) -> Option<Box<dyn Fn(usize) -> usize>> {
    let (mode, arguments) = text
        .strip_prefix("swizzle(")?
        .strip_suffix(')')?
        .split_once(',')?;
    let numbers: Vec<usize> = arguments
        .split(',')
        .filter_map(|number| number.parse().ok())
        .collect();
    Some(match (mode, &numbers[..]) {
        ("QUAD_PERM", [_, _, _, _]) => Box::new(move |lane| lane & !3 | numbers[lane % 4]),
        ("SWAP", &[size]) => Box::new(move |lane| lane ^ size),
        ("REVERSE", &[size]) => Box::new(move |lane| lane ^ (size - 1)),
        ("BROADCAST", &[size, from]) => Box::new(move |lane| lane / size * size + from),
        ("BITMASK_PERM", _) => {
            // One letter for each of the lane number's low five bits: 0, 1, preserve or invert.
            let letters = arguments.trim_matches('"').chars();
            let mask = |wanted: &str| {
                letters.clone().fold(0, |mask, letter| {
                    mask << 1 | usize::from(wanted.contains(letter))
                })
            };
            let (kept, flipped) = (32 | mask("pi"), mask("1i"));
            Box::new(move |lane| lane & kept ^ flipped)
        }
        _ => return None,
    })
}
