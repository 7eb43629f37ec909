//! Allocation, copies and fills.

use bytemuck::cast_slice;
use rocm_gpu::{
    Result,
    native::{Destination, Memory, Pinned, Source, Stream},
    require,
};

use super::helpers::{WORDS, blank, data, same};
use crate::suite::harness::{Case, Context, Random};

pub const CASES: &[Case] = &[
    Case::api(
        "api.allocate",
        "Allocations are aligned and disjoint, and can be freed",
        allocate,
    ),
    Case::api(
        "api.memory-info",
        "Off an APU, free memory lies within the total, which agrees with the device's own figure",
        memory_info,
    ),
    Case::api(
        "api.copy",
        "Host to device, device to device and back, from one byte to 64 KiB",
        copy,
    ),
    Case::api(
        "api.copy-unaligned",
        "A copy at odd offsets moves only its own bytes",
        copy_unaligned,
    ),
    Case::api(
        "api.copy-kinds",
        "`hipMemcpy` in each direction, and inferring it",
        copy_kinds,
    )
    .hip_only(),
    Case::api(
        "api.copy-async",
        "Each direction on a stream, with pinned host memory",
        copy_async,
    ),
    Case::api(
        "api.copy-peer",
        "`hipMemcpyPeer` to another GPU of the run, and back",
        copy_peer,
    )
    .hip_only()
    .needs_peer(),
    Case::api(
        "api.memset",
        "Byte and word fills cover their range and no more",
        memset,
    ),
    Case::api("api.memset-async", "A fill on a stream", memset_async),
];

const BYTES: usize = WORDS * 4;
/// A worker sees its own GPU first, and its peer second.
const PEER: i32 = 1;

fn allocate(Context { device, .. }: &Context) -> Result<()> {
    let mut blocks = [1, 255, 4097, 3 << 20]
        .map(|bytes| Memory::new(*device, bytes))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    blocks.sort_by_key(Memory::address);
    require!(
        blocks
            .iter()
            .all(|block| block.address() != 0 && block.address() % 256 == 0),
        "an address is not aligned"
    );
    let disjoint = blocks
        .windows(2)
        .all(|pair| pair[0].address() + pair[0].bytes() as u64 <= pair[1].address());
    require!(disjoint, "two allocations overlap");
    Memory::new(*device, 1 << 20)?.free()
}

fn memory_info(
    Context {
        device, expected, ..
    }: &Context,
) -> Result<()> {
    let held = Memory::new(*device, 32 << 20)?;
    let (free, total) = device.memory_info()?;
    require!(total >= held.bytes(), "the total is {total} bytes");
    let is_apu = expected.sysfs.as_ref().is_some_and(|gpu| gpu.integrated);
    figures_agree(free, total, device.total_memory()?, is_apu)
}

/// On an APU the figures can each count another pool: Strix Halo has shown 120 GiB free of 62.
fn figures_agree(free: usize, total: usize, stated: usize, is_apu: bool) -> Result<()> {
    require!(is_apu || free <= total, "{free} of {total} bytes are free");
    require!(
        is_apu || total.abs_diff(stated) <= stated / 8,
        "the total is {total} here, and {stated} for the device"
    );
    Ok(())
}

fn copy(Context { device, .. }: &Context) -> Result<()> {
    for bytes in [1, 1021, 64 << 10] {
        let values = Random::named(&format!("copy {bytes}")).bits::<u8>(bytes);
        let first = Memory::holding(*device, &values)?;
        let second = Memory::holding(
            *device,
            &values.iter().map(|byte| !byte).collect::<Vec<_>>(),
        )?;
        second.copy_from(&first)?;
        same(&format!("{bytes} bytes"), &second.read()?, &values)?;
    }
    Ok(())
}

fn copy_unaligned(Context { device, .. }: &Context) -> Result<()> {
    let values = data("unaligned");
    let (from, to) = (Memory::holding(*device, &values)?, blank(*device)?);
    to.copy_range(3, &from, 1..1002)?;
    let mut expected = vec![0xa5_u8; BYTES];
    expected[3..1004].copy_from_slice(&cast_slice(&values)[1..1002]);
    same("the destination", &to.read()?, &expected)
}

fn copy_kinds(Context { device, .. }: &Context) -> Result<()> {
    for infer in [false, true] {
        let values: Vec<u8> = cast_slice(&data(&format!("kinds {infer}"))).to_vec();
        let (mut staged, mut back) = (vec![0; BYTES], vec![0; BYTES]);
        let (first, second) = (blank(*device)?, blank(*device)?);
        let copy = |to: Destination, from: Source| Memory::copy_by_kind(*device, to, from, infer);
        copy(Destination::Host(&mut staged), Source::Host(&values))?;
        copy(Destination::Device(&first), Source::Host(&staged))?;
        copy(Destination::Device(&second), Source::Device(&first))?;
        copy(Destination::Host(&mut back), Source::Device(&second))?;
        same(
            if infer {
                "inferred directions"
            } else {
                "stated directions"
            },
            &back,
            &values,
        )?;
    }
    Ok(())
}

fn copy_async(Context { device, .. }: &Context) -> Result<()> {
    let values = data("async");
    let (mut from, mut back) = (
        Pinned::zeroed(*device, BYTES)?,
        Pinned::zeroed(*device, BYTES)?,
    );
    from.copy_from_slice(cast_slice(&values));
    let (first, second, stream) = (blank(*device)?, blank(*device)?, Stream::new(*device)?);
    stream.round_trip(&from, [&first, &second], &mut back)?;
    same("the round trip", &back, cast_slice(&values))
}

fn copy_peer(Context { device, .. }: &Context) -> Result<()> {
    let values = data("peer");
    let (from, back) = (Memory::holding(*device, &values)?, blank(*device)?);
    device.select(PEER)?;
    let remote = blank(*device);
    device.make_current()?;
    let remote = remote?;
    let wait_for_both = || {
        [PEER, 0]
            .into_iter()
            .try_for_each(|ordinal| device.select(ordinal).and_then(|()| device.synchronize()))
    };
    remote.copy_from_peer(PEER, &from, 0)?;
    wait_for_both()?;
    back.copy_from_peer(0, &remote, PEER)?;
    wait_for_both()?;
    same("the round trip through the peer", &back.read()?, &values)
}

fn memset(Context { device, .. }: &Context) -> Result<()> {
    let memory = blank(*device)?;
    memory.fill_bytes(1..334, 0x3c)?;
    memory.fill_words(400..804, 0x0403_0201)?;
    let mut expected = vec![0xa5_u8; BYTES];
    expected[1..334].fill(0x3c);
    expected[400..804].copy_from_slice(&[1, 2, 3, 4].repeat(101));
    same("the filled memory", &memory.read()?, &expected)
}

fn memset_async(Context { device, .. }: &Context) -> Result<()> {
    let (memory, stream) = (blank(*device)?, Stream::new(*device)?);
    stream.fill(&memory, 77)?;
    stream.synchronize()?;
    same("the filled memory", &memory.read()?, &[77_u32; WORDS])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_apu_may_have_more_free_than_in_all() {
        assert!(figures_agree(120 << 30, 62 << 30, 62 << 30, true).is_ok());
        assert!(figures_agree(120 << 30, 62 << 30, 62 << 30, false).is_err());
        assert!(figures_agree(1 << 30, 15 << 30, 62 << 30, false).is_err());
        assert!(figures_agree(60 << 30, 62 << 30, 64 << 30, false).is_ok());
    }
}
