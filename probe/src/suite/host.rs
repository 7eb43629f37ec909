//! Kernels that work on the host's memory.

use bytemuck::{cast_slice, cast_slice_mut};
use rocm_gpu::{
    Launch, Result,
    native::{Attribute, Pinned},
};

use super::{
    harness::{Case, Context, Feature, Outcome, Status},
    runtime::helpers::same,
};

const THREADS: usize = 256;

pub const CASES: &[Case] = &[Case::driven(
    "host.atomics",
    "Add, exchange and compare-and-swap, the three atomics that PCIe carries, take effect in pinned host memory",
    Some(
        "KERNEL(u64* swapped, u64* exchanged, u64* total) {
            int i = thread_index();
            u64 old = atomicExch_system(&exchanged[i], u64(i));
            atomicCAS_system(&swapped[i], old, ~old);
            atomicAdd_system(total, old);
        }",
    ),
    atomics,
)
.since(2)
.needs(&[Feature::HostAtomics])
.optional()];

fn atomics(context: &Context) -> Result<Outcome> {
    let device = context.device;
    // Where the path to the host does not carry atomics, one can be a fatal PCIe error. HIP 5 cannot be asked.
    if device.is_hip && !matches!(device.attribute(Attribute::HOST_ATOMICS), Ok(1..)) {
        let why = "the runtime does not say that atomics reach the host";
        return Ok(Outcome::new(Status::Unsupported, why));
    }
    let values = context.random().bits::<u64>(THREADS);
    // Every other compare-and-swap finds what it expects.
    let guesses = (0..).zip(&values).map(|(at, value)| value ^ (at % 2));
    let before: Vec<u64> = guesses.chain(values.iter().copied()).chain([0]).collect();
    let mut memory = Pinned::zeroed(device, size_of_val(&before[..]))?;
    cast_slice_mut(&mut memory).copy_from_slice(&before);
    let start = memory.as_mut_ptr().expose_provenance();
    let arguments = [0, 1, 2].map(|part| (start + part * THREADS * 8) as u64);
    context
        .kernel()?
        .launch(Launch::threads(THREADS), None, &arguments)?;
    device.synchronize()?;

    let swapped = (0..)
        .zip(&values)
        .map(|(at, value)| if at % 2 == 0 { !value } else { value ^ 1 });
    let total = values.iter().copied().fold(0, u64::wrapping_add);
    let expected: Vec<u64> = swapped.chain(0..THREADS as u64).chain([total]).collect();
    same("the host's memory", cast_slice(&memory), &expected)?;
    Ok(Outcome::new(Status::Pass, ""))
}
