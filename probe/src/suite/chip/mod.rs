//! Cases that run on every SIMD of every compute unit, and name one that answers wrongly.
//!
//! A case gives the device function `work`, and a reference that does the same on the CPU. `wave.hip` and [`survey`]
//! do the rest.

/// The source of a case, given the parts that end in its `work`.
macro_rules! on_every_simd {
    ($($part:expr),+) => {
        Some(concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/suite/mix.hip")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/suite/chip/wave.hip")),
            $($part),+
        ))
    };
}
pub(super) use on_every_simd;

mod arithmetic;
mod findings;
pub(super) mod matrix;
mod place;
mod storage;
mod survey;
mod trial;

use rocm_contract::gfx;
use rocm_gpu::{Backend, Target};

use super::harness::{Case, Drive};

pub const CASES: &[&[Case]] = &[arithmetic::CASES, storage::CASES, matrix::CASES];

const fn case(
    name: &'static str,
    about: &'static str,
    source: Option<&'static str>,
    drive: Drive,
) -> Case {
    Case::driven(name, about, source, drive)
        .since(2)
        .unless(lacks_known_ids)
}

fn lacks_known_ids(target: &Target) -> Option<&'static str> {
    let is_known = target.backend() == Backend::Cuda || gfx::known(target.processor()).is_some();
    (!is_known).then_some("this release does not know where the target keeps its hardware IDs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_case_runs_on_a_target_whose_ids_are_not_known() {
        let unknown = "gfx1250".parse().unwrap();
        for case in CASES.iter().copied().flatten() {
            assert!(case.why_unsupported(&unknown).is_some(), "{}", case.name);
        }
    }
}
