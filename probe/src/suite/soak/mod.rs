//! The two loads of the burn-in. Each is a case that is asked for again and again, and keeps its memory meanwhile.

mod products;

use std::time::{Duration, Instant};

use rocm_gpu::Result;

use self::products::Products;
use super::{
    blas,
    harness::{Case, Context, Covered, Outcome, Status},
    vram::{self, Allowance, Region, Step},
};

const GEMM_SLICE: Duration = Duration::from_secs(1);
const VRAM_SLICE: Duration = Duration::from_millis(200);

pub const GEMM: Case = Case::driven(
    "soak.gemm",
    "The library's bf16 GEMM at full load, with every product checked",
    Some(concat!(
        include_str!("../mix.hip"),
        include_str!("checksum.hip")
    )),
    multiply,
)
.optional();

pub const VRAM: Case = Case::driven(
    "soak.vram",
    "The rest of the free VRAM keeps its pattern while the GPU is hot",
    Some(vram::SOURCE),
    march,
);

fn multiply(context: &Context) -> Result<Outcome> {
    blas::with_library(context, |library| {
        let Some(products) = context.kept.get::<Products>() else {
            let most_bytes = Allowance::by_room(context, 0)?.bytes / 2;
            context
                .kept
                .get_or_make(|| Products::sized(context, &library, most_bytes))?;
            return Ok(Outcome::new(Status::Pass, ""));
        };
        let (start, mut random) = (Instant::now(), context.random());
        let (mut count, mut readings) = (0, None);
        while count == 0 || start.elapsed() < GEMM_SLICE {
            products.multiply(context, &library, &mut random, || {
                if readings.is_none() && start.elapsed() > GEMM_SLICE / 2 {
                    readings = Some(context.readings());
                }
            })?;
            count += products.batch as u64;
        }
        Ok(Outcome {
            covered: Covered {
                operations: Some(count * products.operations_in_each()),
                ..Covered::default()
            },
            readings: readings.or_else(|| Some(context.readings())),
            ..Outcome::new(
                Status::Pass,
                format!("bf16 products of {}", products.shape()),
            )
        })
    })
}

fn march(context: &Context) -> Result<Outcome> {
    let kept = context.kept.get_or_make(|| {
        let held = context
            .kept
            .get::<Products>()
            .map_or(0, |products| products.bytes());
        let allowance = Allowance::by_room(context, held)?.by_speed(context, 4)?;
        let region = Region::up_to(context, allowance.bytes)?;
        region.step(context, Step::Write)?;
        Ok((region, allowance))
    })?;
    let (region, allowance) = &*kept;
    let outcome = vram::judge(region, *allowance, || {
        let (start, mut passes) = (Instant::now(), 0);
        // An odd number, so that the memory waits for the next turn with each polarity in turn.
        while passes % 2 == 0 || start.elapsed() < VRAM_SLICE {
            region.step(context, Step::CheckAndInvert)?;
            passes += 1;
        }
        Ok(passes)
    })?;
    Ok(Outcome {
        readings: context
            .kept
            .get::<Products>()
            .is_none()
            .then(|| context.readings()),
        ..outcome
    })
}
