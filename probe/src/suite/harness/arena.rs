//! One block of memory that holds all of a case's buffers between guard zones, and the check of what comes back.

use std::ops::Range;

use rocm_gpu::Parameter;
use sha2::{Digest, Sha256};

use super::{
    outcome::Checked,
    plan::{Argument, Buffer, Plan, Reference},
    tolerance::Tolerance,
};

/// The least length of a guard zone, and the alignment of every buffer.
const GUARD: usize = 256;
const GUARD_BYTE: u8 = 0xa5;

#[derive(Debug)]
pub struct Arena<'a> {
    /// What the device is given. It stays untouched on the host.
    pub before: Vec<u8>,
    pub parameters: Vec<Parameter<'a>>,
    buffers: Vec<(Range<usize>, &'a Buffer)>,
}

impl<'a> Arena<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let mut arena = Self {
            before: vec![GUARD_BYTE; GUARD],
            parameters: Vec::new(),
            buffers: Vec::new(),
        };
        for argument in &plan.arguments {
            let parameter = match argument {
                Argument::Buffer(buffer) => Parameter::Buffer(arena.place(buffer)),
                Argument::Scalar(bytes) => Parameter::Scalar(bytes),
                Argument::Workspace(bytes) => Parameter::Workspace(*bytes),
                Argument::PassNumber => Parameter::PassNumber,
            };
            arena.parameters.push(parameter);
        }
        arena
    }

    fn place(&mut self, buffer: &'a Buffer) -> Range<usize> {
        let range = self.before.len()..self.before.len() + buffer.before.len();
        self.before.extend(&buffer.before);
        self.before
            .resize(range.end.next_multiple_of(GUARD) + GUARD, GUARD_BYTE);
        self.buffers.push((range.clone(), buffer));
        range
    }

    /// Judges the arena as the device left it.
    pub fn check(&self, after: &[u8], tolerance: Tolerance) -> Checked {
        let mut checked = Checked::default();
        let mut hash = Sha256::new();
        let mut outside_outputs = after.to_vec();
        for (number, (range, buffer, expected)) in self.outputs().enumerate() {
            let output = &after[range.clone()];
            hash.update(output);
            if let Some(problem) = compare(output, buffer, expected, tolerance, &mut checked) {
                checked
                    .problem
                    .get_or_insert(format!("output {number}: {problem}"));
            }
            outside_outputs[range.clone()].copy_from_slice(&buffer.before);
        }
        if let Some(at) = outside_outputs
            .iter()
            .zip(&self.before)
            .position(|(now, was)| now != was)
        {
            let in_buffer = self.buffers.iter().any(|(range, _)| range.contains(&at));
            let place = if in_buffer {
                "an input"
            } else {
                "a guard zone"
            };
            checked.problem.get_or_insert(format!(
                "{place} was overwritten, at byte {at} of the case's memory"
            ));
        }
        checked.checksum = hex::encode(&hash.finalize()[..8]);
        checked
    }

    fn outputs(&self) -> impl Iterator<Item = (&Range<usize>, &Buffer, &Reference)> {
        self.buffers
            .iter()
            .filter_map(|(range, buffer)| Some((range, *buffer, buffer.expected.as_ref()?)))
    }
}

fn compare(
    output: &[u8],
    buffer: &Buffer,
    expected: &Reference,
    tolerance: Tolerance,
    checked: &mut Checked,
) -> Option<String> {
    let kind = buffer.kind;
    let mut wrong = Vec::new();
    let elements = output
        .chunks(kind.size)
        .zip(expected.bytes.chunks(kind.size))
        .zip(&expected.values);
    for (index, ((got, rounded), &reference)) in elements.enumerate() {
        let value = (kind.value)(got);
        let allowance = tolerance.allowance(kind, reference);
        let error = (value
            - if allowance > 0.0 {
                reference
            } else {
                (kind.value)(rounded)
            })
        .abs();
        checked.tolerance = checked.tolerance.max(allowance);
        if error.is_finite() {
            checked.max_abs_error = checked.max_abs_error.max(error);
        }
        let right = got == rounded
            || (value.is_nan() && reference.is_nan())
            || (allowance > 0.0 && error <= allowance);
        if !right {
            wrong.push(index);
        }
    }
    let &first = wrong.first()?;
    let at = first * kind.size..(first + 1) * kind.size;
    let show = |bytes: &[u8]| {
        let bits = hex::encode(bytes.iter().rev().copied().collect::<Vec<u8>>());
        if kind.float.is_some() {
            format!("{:e} (0x{bits})", (kind.value)(bytes))
        } else {
            format!("0x{bits}")
        }
    };
    let unwritten = output[at.clone()] == buffer.before[at.clone()];
    let found = if unwritten {
        "was never written".into()
    } else {
        format!("is {}", show(&output[at.clone()]))
    };
    let (count, total) = (wrong.len(), expected.values.len());
    Some(format!(
        "{count} of {total} wrong; [{first}] {found}, expected {}",
        show(&expected.bytes[at])
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocm_gpu::Target;

    use crate::suite::{self, harness::Expectation};

    fn answered(arena: &Arena) -> Vec<u8> {
        let mut after = arena.before.clone();
        for (range, _, expected) in arena.outputs() {
            after[range.clone()].copy_from_slice(&expected.bytes);
        }
        after
    }

    fn for_each_kernel_case(test: impl Fn(&str, &Arena, &dyn Fn(&[u8]) -> Option<String>)) {
        for target in ["gfx942", "gfx1100", "gfx1201"].map(|name| name.parse::<Target>().unwrap()) {
            for case in
                suite::all().filter(|case| case.expectation(&target) == Expectation::Verified)
            {
                let Some(plan) = case.plan(&target) else {
                    continue;
                };
                let arena = Arena::new(&plan);
                test(case.name, &arena, &|after| {
                    arena.check(after, case.tolerance).problem
                });
            }
        }
    }

    #[test]
    fn every_kernel_case_accepts_its_reference() {
        for_each_kernel_case(|name, arena, problem| {
            assert_eq!(problem(&answered(arena)), None, "{name}");
        });
    }

    #[test]
    fn every_kernel_case_fails_when_an_output_is_left_unwritten() {
        for_each_kernel_case(|name, arena, problem| {
            assert!(problem(&arena.before).is_some(), "{name}");
            for (range, buffer, _) in arena.outputs() {
                let mut after = answered(arena);
                after[range.clone()].copy_from_slice(&buffer.before);
                assert!(
                    problem(&after).is_some_and(|text| text.contains("never written")),
                    "{name}"
                );
            }
        });
    }

    #[test]
    fn every_kernel_case_fails_when_one_bit_of_one_element_is_corrupted() {
        for_each_kernel_case(|name, arena, problem| {
            for (range, buffer, _) in arena.outputs() {
                let size = buffer.kind.size;
                for end in [
                    range.start + size,
                    range.start + (range.len() / size).div_ceil(2) * size,
                    range.end,
                ] {
                    let mut after = answered(arena);
                    // A float's top exponent bit, or an integer's lowest.
                    let (byte, bit) = if buffer.kind.float.is_some() {
                        (end - 1, 0x40)
                    } else {
                        (end - size, 1)
                    };
                    after[byte] ^= bit;
                    assert!(
                        problem(&after).is_some_and(|text| text.contains(": 1 of")),
                        "{name}"
                    );
                }
            }
        });
    }

    #[test]
    fn every_kernel_case_fails_when_an_input_or_a_guard_zone_changes() {
        for_each_kernel_case(|name, arena, problem| {
            for (range, buffer) in &arena.buffers {
                let input = buffer.expected.is_none().then_some(range.start);
                for at in [range.start - 1, range.end].into_iter().chain(input) {
                    let mut after = answered(arena);
                    after[at] ^= 1;
                    assert!(
                        problem(&after).is_some_and(|text| text.contains("overwritten")),
                        "{name}"
                    );
                }
            }
        });
    }

    #[test]
    fn a_tolerance_admits_its_bound_and_no_more() {
        let accepts = |tolerance, reference: f64, got: f32| {
            let plan = Plan::threads(1).output_near::<f32>([reference]);
            let arena = Arena::new(&plan);
            let mut after = arena.before.clone();
            after[GUARD..GUARD + 4].copy_from_slice(&got.to_le_bytes());
            arena.check(&after, tolerance).problem.is_none()
        };
        assert!(accepts(Tolerance::Ulps(1.0), 1.0, 1.0_f32.next_up()));
        assert!(!accepts(
            Tolerance::Ulps(1.0),
            1.0,
            1.0_f32.next_up().next_up()
        ));
        assert!(!accepts(Tolerance::Exact, 1.0, 1.0_f32.next_up()));
        assert!(!accepts(Tolerance::Exact, 0.0, -0.0));
        assert!(accepts(Tolerance::Exact, f64::NAN, -f32::NAN));
        assert!(!accepts(Tolerance::Absolute(1e30), 1.0, f32::NAN));
        assert!(!accepts(Tolerance::Ulps(9.0), f64::INFINITY, f32::MAX));
    }
}
