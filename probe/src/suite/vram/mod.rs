//! Cases that take much of the GPU's memory.

mod allowance;
mod copies;
mod region;

use std::time::Instant;

use rocm_gpu::{Error, Result};

pub use self::{
    allowance::Allowance,
    region::{Region, SOURCE, Step},
};
use super::harness::{Case, Context, Covered, Outcome, Status, size};

/// In a pass every byte is written once and checked once. Two give each bit both values, and the rest are for faults
/// that come and go.
const LEAST_PASSES: u32 = 2;
const MOST_PASSES: u32 = 6;

pub const CASES: &[Case] = &[
    Case::driven(
        "vram.pattern",
        "Every bit of all free VRAM holds a pattern of its address, and then its inverse",
        Some(SOURCE),
        pattern,
    )
    .since(2),
    Case::driven(
        "copy.past-4g",
        "Copies up, across and down at offsets past 4 GiB reach those bytes and no others",
        None,
        copies::past_4_gib,
    )
    .since(2)
    .optional(),
    Case::driven(
        "copy.over-4g",
        "One copy of more than 4 GiB within the device moves every byte",
        Some(SOURCE),
        copies::over_4_gib,
    )
    .since(2)
    .optional(),
];

fn pattern(context: &Context) -> Result<Outcome> {
    let allowance = Allowance::by_room(context, 0)?.by_speed(context, LEAST_PASSES + 1)?;
    let region = Region::up_to(context, allowance.bytes)?;
    judge(&region, allowance, || {
        let (start, mut passes) = (Instant::now(), 1);
        let has_time = || start.elapsed() < context.options.safe_time();
        region.step(context, Step::Write)?;
        while passes < LEAST_PASSES || (passes < MOST_PASSES && has_time()) {
            region.step(context, Step::CheckAndInvert)?;
            passes += 1;
        }
        region.step(context, Step::Check).map(|()| passes)
    })
}

/// The outcome of `march`, which says how many passes it made over the region.
pub fn judge(
    region: &Region,
    allowance: Allowance,
    march: impl FnOnce() -> Result<u32>,
) -> Result<Outcome> {
    let (bytes, start) = (region.bytes(), Instant::now());
    let outcome = match march() {
        Ok(passes) => {
            let seconds = start.elapsed().as_secs_f64() / f64::from(passes);
            let detail = format!(
                "{} ({}), written and checked in {:.1} ms a pass: {:.1} GB/s",
                size(bytes),
                allowance.bound,
                seconds * 1e3,
                2.0 * bytes as f64 / seconds / 1e9
            );
            Outcome::new(Status::Pass, detail)
        }
        Err(Error::Wrong(complaint)) => Outcome::failed(complaint),
        Err(error) => return Err(error),
    };
    Ok(Outcome {
        covered: Covered {
            vram_tested_bytes: Some(bytes),
            ..Covered::default()
        },
        ..outcome
    })
}
