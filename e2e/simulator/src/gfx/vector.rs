//! Vector arithmetic: binds an operation to its operands and modifiers.

use super::integer;
use super::number::{Kind, U32, map, ones};
use super::operand::{Destination, Field, Source};
use super::operation::Operation;
use super::syntax::{Instruction, Operand, Place, split_types};
use super::wave::{EXEC, Lanes, Step, VCC, Wave};

/// One result of an instruction. Packed, dual and carrying instructions have two.
struct Assignment {
    operation: Operation,
    sources: Vec<Source>,
    destination: Destination,
    scale: Option<f64>,
    clamp: bool,
}

impl Assignment {
    fn new(operation: Operation, to: Operand, from: &[Operand]) -> Option<Self> {
        let sources = from
            .iter()
            .zip(&operation.sources)
            .map(|(&from, &kind)| Source::new(from, kind))
            .collect();
        let mut destination = Destination::new(to.place, operation.result);
        if to.high {
            destination.field = Field::half(true);
        }
        (from.len() == operation.sources.len()).then_some(Self {
            operation,
            sources,
            destination,
            scale: None,
            clamp: false,
        })
    }

    fn evaluate(&self, wave: &Wave, inputs: &mut [Lanes; 3], output: &mut Lanes) {
        self.sources
            .iter()
            .zip(inputs.iter_mut())
            .for_each(|(source, input)| source.read(wave, input));
        let output = &mut output[..wave.lanes];
        (self.operation.rule)(inputs, output);
        if let Some(scale) = self.scale {
            map(output, |value| (f64::from_bits(value) * scale).to_bits());
        }
        if self.clamp {
            map(output, |value| self.destination.kind.saturate(value));
        }
    }
}

/// Every source is read before any result is written.
fn step(assignments: Vec<Assignment>) -> Step {
    Box::new(move |wave, group| {
        for (assignment, output) in assignments.iter().zip(&mut group.outputs) {
            assignment.evaluate(wave, &mut group.inputs, output);
        }
        for (assignment, output) in assignments.iter().zip(&mut group.outputs) {
            assignment.destination.write(wave, output);
        }
        Ok(())
    })
}

pub fn decode(instruction: &mut Instruction, generation: u32) -> Option<Step> {
    let name = instruction.name.strip_prefix("v_")?;
    let mut assignments = if let Some(name) = name.strip_prefix("pk_") {
        packed(name, instruction)?
    } else if let Some(form) = name.strip_prefix("fma_mix") {
        vec![mixed(form, instruction)?]
    } else if name == "dot4_i32_iu8" {
        let [a, b, ..] = instruction.take_flags("neg_lo").unwrap_or_default();
        let (&to, from) = instruction.operands.split_first()?;
        vec![Assignment::new(integer::dot_bytes([a, b]), to, from)?]
    } else if name == "swap_b32" {
        let [a, b] = instruction.operands[..] else {
            return None;
        };
        let copy = |to, from| Assignment::new(Operation::named("mov", U32, U32)?, to, &[from]);
        vec![copy(a, b)?, copy(b, a)?]
    } else {
        plain(name, instruction, generation)?
    };
    if instruction.take("clamp").is_some() {
        assignments
            .iter_mut()
            .filter(|each| each.destination.kind != Kind::Mask)
            .for_each(|each| each.clamp = true);
    }
    Some(step(assignments))
}

pub fn decode_dual(first: Instruction, second: Instruction, generation: u32) -> Option<Step> {
    let mut assignments = Vec::new();
    for mut half in [first, second] {
        let name = half.name.strip_prefix("v_dual_")?;
        if name == "cndmask_b32" {
            half.operands.push(Operand::new(Place::Scalar(VCC)));
        }
        assignments.extend(plain(name, &mut half, generation).filter(|_| half.is_understood())?);
    }
    Some(step(assignments))
}

fn plain(name: &str, instruction: &mut Instruction, generation: u32) -> Option<Vec<Assignment>> {
    let mut operands = instruction.operands.clone();
    if let Some(byte) = name.strip_prefix("cvt_f32_ubyte") {
        let mut convert = Assignment::new(
            Operation::named("cvt", Kind::Float(32), U32)?,
            operands[0],
            &operands[1..],
        )?;
        convert.sources[0].field = Field::parse(&format!("BYTE_{byte}"))?;
        return Some(vec![convert]);
    }
    let (stem, result, kind) = split_types(name)?;
    if let Some(relation) = stem.strip_prefix("cmpx_") {
        // Before gfx10 it names a second destination.
        let (named, from) = operands.split_at(operands.len().checked_sub(2)?);
        let compare = |&to| {
            Assignment::new(
                Operation::named(&format!("cmp_{relation}"), result, kind)?,
                to,
                from,
            )
        };
        return named
            .iter()
            .chain(&[Operand::new(Place::Scalar(EXEC))])
            .map(compare)
            .collect();
    }
    let operation = match stem {
        "mbcnt_lo" => count_lanes_below(0),
        "mbcnt_hi" => count_lanes_below(32),
        "bitop3" => integer::truth_table(instruction.take_number("bitop3")? as u8, kind),
        _ => Operation::named(stem, result, kind)?,
    };
    if matches!(stem, "fmac" | "mac") {
        operands.push(operands[0]);
    }
    let flag = (operands.len() == operation.sources.len() + 2).then(|| operands.remove(1));
    let mut assignments = vec![Assignment::new(operation, operands[0], &operands[1..])?];
    if let Some(flag) = flag.filter(|flag| flag.place != Place::Null) {
        let operation = match stem {
            "div_scale" => Operation {
                result: Kind::Mask,
                ..Operation::new(kind, |[_, _, _]| 0)
            },
            _ => integer::carry(stem, result, kind)?,
        };
        assignments.push(Assignment::new(operation, flag, &operands[1..])?);
    }
    // gfx9 clears the high half under a 16-bit result, except in its three-source forms.
    assignments[0].destination.preserve =
        generation > 9 || operands.len() > 3 && stem != "mad_legacy";
    select_fields(instruction, &mut assignments)?;
    assignments[0].scale = match (instruction.take("mul"), instruction.take("div")) {
        (Some(factor), _) => Some(factor.parse().ok()?),
        (_, half) => half.map(|_| 0.5),
    };
    Some(assignments)
}

/// Counts the bits of a mask, which stand for the lanes from `first` up, that lie below each lane.
fn count_lanes_below(first: u32) -> Operation {
    let rule = move |[masks, bases, _]: &[Lanes; 3], output: &mut [u64]| {
        for (lane, count) in output.iter_mut().enumerate() {
            *count =
                u64::from((masks[lane] << first & ones(lane as u32)).count_ones()) + bases[lane];
        }
    };
    Operation {
        sources: vec![U32; 2],
        result: U32,
        rule: Box::new(rule),
    }
}

/// Applies `op_sel` and the SDWA selectors.
fn select_fields(instruction: &mut Instruction, assignments: &mut [Assignment]) -> Option<()> {
    for (index, name) in ["src0_sel", "src1_sel"].into_iter().enumerate() {
        if let Some(selector) = instruction.take(name) {
            for assignment in &mut *assignments {
                assignment.sources.get_mut(index)?.field = Field::parse(selector)?;
            }
        }
    }
    let Assignment {
        sources,
        destination,
        ..
    } = &mut assignments[0];
    if let Some(selector) = instruction.take("dst_sel") {
        if selector != "DWORD" {
            destination.field = Field::parse(selector)?;
        }
        destination.preserve = match instruction.take("dst_unused")? {
            "UNUSED_PRESERVE" => true,
            "UNUSED_PAD" => false,
            _ => return None,
        };
    }
    if let Some(high) = instruction.take_flags("op_sel") {
        sources
            .iter_mut()
            .zip(high)
            .filter(|(_, high)| *high)
            .for_each(|(source, _)| source.field = Field::half(true));
        if high[sources.len()] {
            (destination.field, destination.preserve) = (Field::half(true), true);
        }
    }
    Some(())
}

/// Two operations at once, on the halves of a register or on a pair of registers.
fn packed(name: &str, instruction: &mut Instruction) -> Option<Vec<Assignment>> {
    let (stem, _, kind) = split_types(name)?;
    let select = [
        instruction.take_flags("op_sel").unwrap_or([false; 4]),
        instruction.take_flags("op_sel_hi").unwrap_or([true; 4]),
    ];
    let negate = ["neg_lo", "neg_hi"].map(|name| instruction.take_flags(name).unwrap_or_default());
    let (&to, from) = instruction.operands.split_first()?;
    let word = |operand: Operand, high: bool| {
        let place = match operand.place {
            place if !high || kind.bits() == 16 => place,
            Place::Vector(index) => Place::Vector(index + 1),
            Place::Scalar(index) => Place::Scalar(index + 1),
            Place::Integer(value) => Place::Integer(value >> 32),
            _ => Place::Integer(0),
        };
        Operand { place, ..operand }
    };
    let part = |part: usize| {
        let operation = Operation::named(stem, kind, kind)?;
        if stem == "mov" {
            return Assignment::new(
                operation,
                word(to, part == 1),
                &[word(*from.get(part)?, select[0][part])],
            );
        }
        let mut assignment = Assignment::new(operation, word(to, part == 1), from)?;
        for (index, source) in assignment.sources.iter_mut().enumerate() {
            source.operand = Operand {
                negate: negate[part][index],
                ..word(source.operand, select[part][index])
            };
            if kind.bits() == 16 {
                source.field = Field::half(select[part][index]);
            }
        }
        if kind.bits() == 16 {
            (
                assignment.destination.field,
                assignment.destination.preserve,
            ) = (Field::half(part == 1), true);
        }
        Some(assignment)
    };
    (0..2).map(part).collect()
}

/// A single-precision FMA whose sources and result may each be a half.
fn mixed(form: &str, instruction: &mut Instruction) -> Option<Assignment> {
    let (result, field) = match form {
        "_f32" => (Kind::Float(32), Field::WHOLE),
        "lo_f16" | "hi_f16" => (Kind::Float(16), Field::half(form == "hi_f16")),
        _ => return None,
    };
    let [high, is_half] =
        ["op_sel", "op_sel_hi"].map(|name| instruction.take_flags(name).unwrap_or_default());
    let (&to, from) = instruction.operands.split_first()?;
    let mut assignment =
        Assignment::new(Operation::named("fma", result, Kind::Float(32))?, to, from)?;
    for (index, source) in assignment
        .sources
        .iter_mut()
        .enumerate()
        .filter(|(index, _)| is_half[*index])
    {
        (source.kind, source.field) = (Kind::Float(16), Field::half(high[index]));
    }
    (
        assignment.destination.field,
        assignment.destination.preserve,
    ) = (field, true);
    Some(assignment)
}
