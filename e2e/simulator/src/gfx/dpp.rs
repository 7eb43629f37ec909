//! Data-parallel primitives (DPP): a vector instruction whose first source comes from another lane.

use std::array;

use super::syntax::{Instruction, Place};
use super::wave::{EXEC, MAX_LANES, SPARE, Step, Wave};

const ROW: usize = 16;
const BANK: usize = 4;

/// The lane that each lane reads, if there is one.
type Pattern = [Option<usize>; MAX_LANES];

pub struct Dpp {
    pattern: Pattern,
    /// The lanes that the row and bank masks let the instruction write.
    writable: u64,
    /// Whether a lane with nothing to read takes 0. If not, it is left alone.
    zero_fill: bool,
    fetch_inactive: bool,
    source: usize,
    words: usize,
}

impl Dpp {
    /// Takes the DPP modifiers, and points the first source at the spare registers that will hold the moved values.
    pub fn take(instruction: &mut Instruction) -> Option<Self> {
        let eight = instruction.take_list("dpp8");
        let (pattern, writable, zero_fill) = match eight {
            Some(lanes) => (within_groups(&lanes), u64::MAX, true),
            None => (
                pattern(instruction)?,
                writable(instruction)?,
                instruction.take("bound_ctrl").is_some(),
            ),
        };
        let fetch_inactive = instruction.take_number("fi")? == 1;
        let operand = instruction
            .operands
            .iter_mut()
            .skip(1)
            .find(|operand| operand.vector().is_some())?;
        let (source, words) = (operand.vector()?, operand.words);
        operand.place = Place::Vector(SPARE);
        Some(Self {
            pattern,
            writable,
            zero_fill,
            fetch_inactive,
            source,
            words,
        })
    }

    pub fn around(self, operation: Step) -> Step {
        Box::new(move |wave, group| {
            let active = wave.mask(EXEC);
            let written = self.fetch(wave);
            wave.set_mask(EXEC, written);
            let result = operation(wave, group);
            wave.set_mask(EXEC, active);
            result
        })
    }

    /// Fills the spare registers, and returns the lanes that the instruction writes.
    fn fetch(&self, wave: &mut Wave) -> u64 {
        let active = wave.mask(EXEC);
        let mut written = active & self.writable;
        for lane in wave.active_lanes() {
            let from =
                self.pattern[lane].filter(|from| self.fetch_inactive || active >> from & 1 == 1);
            for word in 0..self.words {
                wave.vectors[SPARE + word][lane] =
                    from.map_or(0, |from| wave.vectors[self.source + word][from]);
            }
            if from.is_none() && !self.zero_fill {
                written &= !(1 << lane);
            }
        }
        written
    }
}

fn within_groups(lanes: &[usize]) -> Pattern {
    array::from_fn(|lane| Some(lane - lane % lanes.len() + lanes[lane % lanes.len()]))
}

fn pattern(instruction: &mut Instruction) -> Option<Pattern> {
    /// From a lane and the modifier's number.
    type Rule = fn(usize, usize) -> Option<usize>;
    const RULES: [(&str, Rule); 13] = [
        ("row_shl", |lane, by| {
            (lane % ROW + by < ROW).then_some(lane + by)
        }),
        ("row_shr", |lane, by| (lane % ROW >= by).then(|| lane - by)),
        ("row_ror", |lane, by| {
            Some(lane / ROW * ROW + (lane + ROW - by) % ROW)
        }),
        ("row_mirror", |lane, _| Some(lane ^ 15)),
        ("row_half_mirror", |lane, _| Some(lane ^ 7)),
        ("row_xmask", |lane, mask| Some(lane ^ mask)),
        ("row_share", |lane, from| Some(lane / ROW * ROW + from)),
        ("row_newbcast", |lane, from| Some(lane / ROW * ROW + from)),
        // Lane 15 of each row goes to the next row, or lane 31 to the last two.
        ("row_bcast", |lane, last| (lane & !last).checked_sub(1)),
        ("wave_shl", |lane, _| {
            (lane + 1 < MAX_LANES).then_some(lane + 1)
        }),
        ("wave_shr", |lane, _| lane.checked_sub(1)),
        ("wave_rol", |lane, _| Some((lane + 1) % MAX_LANES)),
        ("wave_ror", |lane, _| {
            Some((lane + MAX_LANES - 1) % MAX_LANES)
        }),
    ];
    if let Some(lanes) = instruction.take_list("quad_perm") {
        return Some(within_groups(&lanes));
    }
    let (rule, text) = RULES
        .into_iter()
        .find_map(|(name, rule)| Some((rule, instruction.take(name)?)))?;
    let number = if text.is_empty() {
        0
    } else {
        text.parse().ok()?
    };
    Some(array::from_fn(|lane| rule(lane, number)))
}

fn writable(instruction: &mut Instruction) -> Option<u64> {
    let (rows, banks) = (
        instruction.take_number("row_mask")?,
        instruction.take_number("bank_mask")?,
    );
    let allowed =
        |lane: &usize| rows >> (lane / ROW) & 1 == 1 && banks >> (lane % ROW / BANK) & 1 == 1;
    Some(
        (0..MAX_LANES)
            .filter(allowed)
            .fold(0, |mask, lane| mask | 1 << lane),
    )
}
