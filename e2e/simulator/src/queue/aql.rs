//! A compute queue, which takes 64-byte AQL packets.

use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::{Processor, wake_all};
use crate::fault::{self, Effect};
use crate::gfx::{ComputeUnit, DispatchPacket};
use crate::link::Traffic;
use crate::{Error, kfd, lock};

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

/// Counts the requests to invalidate instruction caches, which ROCr makes whenever it loads code.
static CODE_GENERATION: AtomicU64 = AtomicU64::new(0);

/// ROCr's `amd_signal_t`.
#[repr(C)]
struct Signal {
    _kind: u64,
    value: AtomicI64,
    mailbox: u64,
    event_id: u32,
    started: AtomicU64,
    ended: AtomicU64,
}

fn signal<'a>(handle: u64) -> Option<&'a Signal> {
    // SAFETY: the client keeps a signal while a packet names it.
    unsafe { (handle as *const Signal).as_ref() }
}

pub(super) fn serve(processor: &Processor) -> Result<(), Error> {
    let ring = &processor.ring;
    let mut unit = ComputeUnit::new(processor.gpu);
    loop {
        let address = ring.address + ring.read_index().load(Ordering::Relaxed) * 64 % ring.bytes;
        // SAFETY: a slot of the ring, whose header the client writes last.
        let header = unsafe { AtomicU16::from_ptr(address as *mut u16) };
        if !processor
            .wait_until(|| ring.has_work() && header.load(Ordering::Acquire) as u8 != INVALID)
        {
            return Ok(());
        }
        // SAFETY: as above.
        let packet = unsafe { *(address as *const [u64; 8]) };
        let started = kfd::gpu_clock();
        execute(processor, &mut unit, address, packet)?;
        if processor.stopped.load(Ordering::Relaxed) {
            return Ok(());
        }
        header.store(INVALID.into(), Ordering::Release);
        ring.read_index().fetch_add(1, Ordering::Release);
        if let Some(signal) = signal(packet[7]) {
            // The client may free the signal as soon as its value falls.
            let event = (signal.mailbox != 0).then_some(signal.event_id);
            signal.started.store(started, Ordering::Relaxed);
            signal.ended.store(kfd::gpu_clock(), Ordering::Relaxed);
            signal.value.fetch_sub(1, Ordering::Release);
            if let Some(event) = event {
                processor.driver.events.set(event, true);
            }
            wake_all();
        }
    }
}

fn execute(
    processor: &Processor,
    unit: &mut ComputeUnit,
    address: u64,
    packet: [u64; 8],
) -> Result<(), Error> {
    let value = |handle| signal(handle).map(|signal| signal.value.load(Ordering::Acquire));
    let dependencies = || packet[1..6].iter().filter_map(|&handle| value(handle));
    match packet[0].to_le_bytes() {
        [DISPATCH, ..] => dispatch(processor, unit, address)?,
        [BARRIER_AND, ..] => _ = processor.wait_until(|| dependencies().all(|value| value == 0)),
        [BARRIER_OR, ..] => _ = processor.wait_until(|| dependencies().any(|value| value == 0)),
        [VENDOR, _, VENDOR_PM4, ..] => _ = CODE_GENERATION.fetch_add(1, Ordering::Release),
        [VENDOR, _, VENDOR_BARRIER_VALUE, ..] => {
            let (wanted, mask) = (packet[2] as i64, packet[3] as i64);
            let met = |value: i64| match packet[4] as u32 {
                0 => value == wanted,
                1 => value != wanted,
                2 => value < wanted,
                _ => value >= wanted,
            };
            processor.wait_until(|| value(packet[1]).is_none_or(|value| met(value & mask)));
        }
        _ => return Err(Error::Packet("AQL", packet[0] as u32)),
    }
    Ok(())
}

fn dispatch(processor: &Processor, unit: &mut ComputeUnit, address: u64) -> Result<(), Error> {
    let mut memory = processor.driver.memory.view();
    memory.traffic = Some(Traffic::new(processor.driver, processor.gpu));
    let packet: DispatchPacket = memory.read(address)?;
    let struck = fault::effect(processor.gpu, &mut memory, packet.descriptor)?;
    if struck == Some(Effect::Hang) {
        processor.wait_until(|| !fault::still_hangs(processor.gpu));
    }
    if struck == Some(Effect::Crash) {
        return Err(Error::Access("global", 0));
    }
    let started = Instant::now();
    unit.keep_code_of(CODE_GENERATION.load(Ordering::Acquire));
    let faulty_byte = match struck {
        Some(Effect::StuckBit(offset)) => processor
            .driver
            .memory
            .vram_address(processor.gpu.id, offset),
        _ => None,
    };
    let mut cells = processor.driver.memory.view();
    let before = faulty_byte.map(|byte| cells.read::<u8>(byte)).transpose()?;
    let cu_mask = lock(&processor.cu_mask).clone();
    unit.run(
        &packet,
        address,
        memory,
        &cu_mask,
        struck,
        &processor.stopped,
    )?;
    if let Some((byte, before)) = faulty_byte.zip(before) {
        let written: u8 = cells.read(byte)?;
        cells.write(byte, written & !1 | before & 1)?;
    }
    if struck == Some(Effect::Slow) {
        thread::sleep(4 * started.elapsed() + Duration::from_millis(20));
    }
    Ok(())
}
