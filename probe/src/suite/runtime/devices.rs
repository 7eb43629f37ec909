//! Initialisation, devices and contexts.

use rocm_gpu::{
    Error, Result,
    native::{Attribute, Memory, PrimaryContext},
    require,
};

use super::helpers::{affine, data, same};
use crate::suite::harness::{Case, Context, StatedVersion};

pub const CASES: &[Case] = &[
    Case::api(
        "api.init",
        "Initialising again succeeds, and the device count stays",
        init,
    ),
    Case::api(
        "api.version",
        "The runtime is the version that its install's files state",
        version,
    )
    .hip_only(),
    Case::api(
        "api.select-device",
        "The selected device is the current one",
        select_device,
    ),
    Case::api(
        "api.properties",
        "The target, PCI address and memory size agree with sysfs",
        properties,
    )
    .hip_only(),
    Case::api(
        "api.attributes",
        "Wavefront size, compute units and limits agree with the target and sysfs",
        attributes,
    ),
    Case::api(
        "api.context",
        "A context can be pushed, used and popped",
        context,
    ),
];

fn init(Context { device, .. }: &Context) -> Result<()> {
    let before = device.count()?;
    device.init()?;
    let after = device.count()?;
    require!(
        before > 0 && after == before,
        "the device count went from {before} to {after}"
    );
    Ok(())
}

fn version(
    Context {
        device, expected, ..
    }: &Context,
) -> Result<()> {
    let stated = expected
        .version
        .as_ref()
        .ok_or_else(|| Error::Environment("the install states no HIP version".into()))?;
    require!(
        is_version(device.version_number()?, stated),
        "the runtime is {}, but its files say {}",
        device.version()?,
        stated.hip
    );
    Ok(())
}

/// The runtime packs its version into one integer, which a long patch number overflows into the minor's digits.
fn is_version(running: i32, stated: &StatedVersion) -> bool {
    const MINOR: i64 = 100_000;
    let parts: Vec<i64> = stated.hip.split('.').flat_map(str::parse).collect();
    let [major, minor, patch] = parts[..] else {
        return false;
    };
    let (running, release) = (i64::from(running), (major * 100 + minor) * MINOR);
    running == release + patch
        || (stated.patch_is_uncertain && (release..release + MINOR).contains(&running))
}

fn select_device(Context { device, .. }: &Context) -> Result<()> {
    let first = device.at_ordinal(0)?;
    device.make_current()?;
    let current = device.selected()?;
    require!(
        current == first,
        "device {current} is current after selecting {first}"
    );
    Ok(())
}

fn properties(
    Context {
        device,
        target,
        expected,
        ..
    }: &Context,
) -> Result<()> {
    let sysfs = expected
        .sysfs
        .as_ref()
        .ok_or_else(|| Error::Environment("sysfs lists no such GPU".into()))?;
    let gfx = &sysfs.platform.gfx;
    require!(
        target.processor() == gfx || expected.overrides_gfx,
        "the runtime says {target}, and sysfs {gfx}"
    );
    let (bus_id, slot) = (device.bus_id()?, &sysfs.pci_slot);
    require!(
        bus_id.starts_with(slot),
        "the runtime says {bus_id}, and sysfs {slot}"
    );
    // The driver and the runtime each keep a little back.
    let total = device.total_memory()? as u64;
    let vram = sysfs.vram_bytes.unwrap_or(total);
    require!(
        total > 0 && total.abs_diff(vram) <= vram / 8,
        "the runtime has {total} bytes, and sysfs {vram}"
    );
    Ok(())
}

fn attributes(
    Context {
        device,
        target,
        expected,
        ..
    }: &Context,
) -> Result<()> {
    let (lanes, compiled) = (device.attribute(Attribute::WAVE_SIZE)?, target.wave_size());
    require!(
        lanes == compiled,
        "wavefronts have {lanes} lanes, but code for {target} assumes {compiled}"
    );
    let (threads, shared) = (
        device.attribute(Attribute::MAX_THREADS)?,
        device.attribute(Attribute::SHARED_BYTES)?,
    );
    require!(
        threads >= 1024 && shared >= 48 << 10,
        "a block may have only {threads} threads and {shared} bytes"
    );
    let Some(sysfs) = &expected.sysfs else {
        return Ok(());
    };
    require!(
        sysfs.wave_size == lanes,
        "the runtime's {lanes} lanes are not those of sysfs"
    );
    // On RDNA, HIP counts workgroup processors, each of two compute units.
    let (counted, units) = (
        device.attribute(Attribute::MULTIPROCESSORS)?,
        sysfs.platform.compute_units,
    );
    require!(
        counted == units || (lanes == 32 && counted == units / 2),
        "{counted} processors, but sysfs has {units}"
    );
    Ok(())
}

fn context(
    Context {
        device, support, ..
    }: &Context,
) -> Result<()> {
    let primary = PrimaryContext::push(*device)?;
    let current = PrimaryContext::current(*device)?;
    let mut expected = data("context");
    let memory = Memory::holding(*device, &expected)?;
    affine(support, None, &memory, &mut expected, 1)?;
    let found = memory.read()?;
    let popped = PrimaryContext::pop(*device)?;
    require!(
        !primary.is_null() && current == primary && popped == primary,
        "the pushed context was not the current one"
    );
    same("a kernel in the pushed context", &found, &expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_from_a_librarys_name_is_checked_as_far_as_it_goes() {
        for (hip, patch_is_uncertain, agrees) in [
            ("6.3.42134", false, true),
            ("6.3.42133", false, false),
            ("6.3.60303", true, true),
            ("6.4.60401", true, false),
            ("7.3.42134", true, false),
        ] {
            let stated = StatedVersion {
                hip: hip.into(),
                patch_is_uncertain,
            };
            assert_eq!(is_version(60_342_134, &stated), agrees, "{hip}");
        }
    }
}
