//! Bad calls, and what the runtime remembers of them.

use rocm_gpu::{
    Error, Launch, Result,
    native::{
        Attribute, Memory, Module,
        runtime::{INVALID_DEVICE, INVALID_VALUE},
    },
    require,
};

use super::helpers::refused_with;
use crate::suite::harness::{Case, Context};

pub const CASES: &[Case] = &[
    Case::api(
        "api.error-device",
        "A device that is not there is an invalid device",
        bad_device,
    ),
    Case::api(
        "api.error-memory",
        "An impossible allocation is out of memory, and a bad free an invalid value",
        bad_memory,
    ),
    Case::api(
        "api.error-launch",
        "A block that is too large, and a module file that is not there, are refused",
        bad_launch,
    ),
    Case::api(
        "api.last-error",
        "Reading clears the last error. Before ROCm 7 a later success may too",
        last_error,
    )
    .hip_only(),
];

fn bad_device(Context { device, .. }: &Context) -> Result<()> {
    let beyond = device.count()?;
    refused_with(
        "asking for a device past the last",
        device.at_ordinal(beyond),
        INVALID_DEVICE,
    )
}

fn bad_memory(Context { device, .. }: &Context) -> Result<()> {
    let huge = Memory::new(*device, 1 << 46);
    require!(
        matches!(huge, Err(Error::Exhausted(_))),
        "allocating 64 TiB gave {:?}",
        huge.map(|memory| memory.address())
    );
    refused_with(
        "freeing an address that was never allocated",
        device.free_unallocated(),
        INVALID_VALUE,
    )
}

// Releases differ in the codes that they give here.
fn bad_launch(
    Context {
        device,
        support,
        support_file,
        ..
    }: &Context,
) -> Result<()> {
    let too_wide = Launch::new(
        [1; 3],
        [2 * device.attribute(Attribute::MAX_THREADS)?, 1, 1],
    );
    let launched = support
        .function("support_empty")?
        .launch(too_wide, None, &[]);
    require!(
        matches!(launched, Err(Error::Call { .. })),
        "a block of {} threads gave {launched:?}",
        too_wide.block[0]
    );
    let loaded = Module::from_file(*device, &support_file.with_extension("absent")).map(drop);
    require!(
        matches!(loaded, Err(Error::Call { .. })),
        "loading a file that is not there gave {loaded:?}"
    );
    device.synchronize()
}

fn last_error(Context { device, .. }: &Context) -> Result<()> {
    let keeps_errors = device.version_number()? >= 70_000_000;
    let provoke = || {
        refused_with(
            "selecting a device that is not there",
            device.select(9999),
            INVALID_DEVICE,
        )
    };
    provoke()?;
    refused_with(
        "peeking at the last error",
        device.peek_at_last_error(),
        INVALID_DEVICE,
    )?;
    refused_with(
        "reading the last error",
        device.take_last_error(),
        INVALID_DEVICE,
    )?;
    refused_with("reading it again", device.take_last_error(), 0)?;
    provoke()?;
    device.make_current()?;
    let remembered = device.take_last_error();
    // Releases of ROCm 6 keep the error or not, by a setting.
    if keeps_errors || remembered.is_err() {
        refused_with(
            "reading the last error after a success",
            remembered,
            INVALID_DEVICE,
        )?;
    }
    Ok(())
}
