//! Copies whose offsets or lengths do not fit in 32 bits.

use rocm_gpu::{Error, Result, native::Memory};

use super::{
    allowance::Allowance,
    region::{Region, Step},
};
use crate::suite::{
    harness::{Context, Outcome, Status, size},
    runtime::helpers::same,
};

const FOUR_GIB: usize = 4 << 30;
const BYTES: usize = FOUR_GIB + (2 << 20);
const PIECE: usize = 4096;

pub fn past_4_gib(context: &Context) -> Result<Outcome> {
    within(Allowance::by_room(context, 0)?, BYTES, || {
        let memory = Memory::new(context.device, BYTES)?;
        let mut random = context.random();
        let (data, decoy) = (random.bits::<u8>(PIECE), random.bits::<u8>(PIECE));
        let (across, beyond) = (FOUR_GIB - PIECE / 2, FOUR_GIB + (1 << 20));
        // This is where an offset that is cut to 32 bits would land.
        let wrapped = beyond - FOUR_GIB;
        memory.write_at(wrapped, &decoy)?;
        memory.write_at(across, &data)?;
        memory.copy_range(beyond, &memory, across..across + PIECE)?;
        same(
            "the bytes past 4 GiB",
            &memory.read_range(beyond..beyond + PIECE)?,
            &data,
        )?;
        same(
            "the bytes 4 GiB before them",
            &memory.read_range(wrapped..wrapped + PIECE)?,
            &decoy,
        )
    })
}

pub fn over_4_gib(context: &Context) -> Result<Outcome> {
    let mut allowance = Allowance::by_room(context, 0)?;
    if allowance.bytes >= 2 * BYTES as u64 {
        allowance = allowance.by_speed(context, 2)?;
    }
    within(allowance, 2 * BYTES, || {
        let mut region = Region::empty(context)?;
        let copy = Memory::new(context.device, BYTES)?;
        region.chunks.push(Memory::new(context.device, BYTES)?);
        region.step(context, Step::Write)?;
        copy.copy_from(&region.chunks[0])?;
        context.device.synchronize()?;
        region.chunks[0] = copy;
        region.step(context, Step::Check)
    })
}

fn within(
    allowance: Allowance,
    needed: usize,
    check: impl FnOnce() -> Result<()>,
) -> Result<Outcome> {
    let left_out = |why: &str| {
        let detail = format!("needs {} of VRAM: {why}", size(needed as u64));
        Ok(Outcome::new(Status::Unsupported, detail))
    };
    if allowance.bytes < needed as u64 {
        return left_out(&format!(
            "{} may be taken ({})",
            size(allowance.bytes),
            allowance.bound
        ));
    }
    match check() {
        Err(Error::Exhausted(_)) => left_out("the driver has no piece so large"),
        checked => checked.map(|()| Outcome::new(Status::Pass, "")),
    }
}
