//! The suite. Each kind of case has a folder: `kernels` run device code, `runtime` checks the runtime's calls,
//! `chip` runs on every SIMD, and `vram` on all memory.
//!
//! To add a case, raise [`SUITE_VERSION`], declare the case with that number as its `since`, and put it last in [`all`].

mod blas;
pub mod chip;
mod fp8;
pub mod harness;
mod host;
mod kernels;
pub mod link;
pub mod run;
mod runtime;
pub mod soak;
mod vram;

pub use rocm_contract::probe::SUITE_VERSION;

use self::harness::{Body, Case};

/// Device code that comes before every kernel.
pub const PRELUDE: &str = include_str!("prelude.hip");

/// The kernels that runtime cases and timings launch.
pub const SUPPORT_KERNELS: &str = include_str!("support.hip");

pub const CROSSOVER: Case = Case::new(
    "crossover.gemm",
    "Products of each size that the crossover times match an f64 reference",
    Body::Crossover,
);

/// Every case, in the order in which they run.
///
/// A later suite version's come after an earlier one's, so that they cannot fail a case that a review has counted on.
pub fn all() -> impl Iterator<Item = &'static Case> {
    runtime::CASES
        .iter()
        .chain(kernels::CASES)
        .copied()
        .flatten()
        .chain([&CROSSOVER])
        .chain(host::CASES)
        .chain(chip::CASES.iter().copied().flatten())
        .chain(fp8::CASES)
        .chain(vram::CASES)
        .chain(link::CASES)
        .chain(blas::CASES)
}

pub fn named(name: &str) -> Option<&'static Case> {
    all()
        .chain([&soak::GEMM, &soak::VRAM])
        .find(|case| case.name == name)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::suite::harness::Tolerance;

    #[test]
    fn no_case_runs_before_an_older_one() {
        assert!(all().is_sorted_by_key(|case| case.since));
    }

    #[test]
    fn declarations_are_complete_and_distinct() {
        let mut symbols = BTreeSet::new();
        for case in all() {
            let name = case.name;
            assert!(symbols.insert(case.symbol()), "{name} is declared twice");
            assert!(
                name.contains('.')
                    && name
                        .chars()
                        .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-')),
                "{name}"
            );
            assert!((1..=SUITE_VERSION).contains(&case.since), "{name}");
            assert!(
                case.tolerance == Tolerance::Exact || !case.justification.is_empty(),
                "{name}"
            );
        }
    }
}
