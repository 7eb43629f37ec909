//! A copy engine's queue, which takes SDMA packets of varying length.

use std::array;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Processor, wake_all};
use crate::link::Traffic;
use crate::memory::View;
use crate::{Error, kfd};

const NOP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const FLUSH_CACHES: u8 = 17;
const ADD_64: u32 = 47;
const POLL_MEMORY_UNTIL_EQUAL: u32 = 0xb;

/// Room for the longest packet.
type Packet = [u32; 13];

pub(super) fn serve(processor: &Processor) -> Result<(), Error> {
    let ring = &processor.ring;
    while processor.wait_until(|| ring.has_work()) {
        let offset = ring.read_index().load(Ordering::Relaxed);
        // SAFETY: inside the ring.
        let word = |index| unsafe {
            *((ring.address + (offset + 4 * index as u64) % ring.bytes) as *const u32)
        };
        let words = execute(processor, &array::from_fn(word))?;
        ring.read_index().fetch_add(4 * words, Ordering::Release);
    }
    Ok(())
}

fn address(packet: &Packet, at: usize) -> u64 {
    u64::from(packet[at]) | u64::from(packet[at + 1]) << 32
}

/// Returns the packet's length in words.
fn execute(processor: &Processor, packet: &Packet) -> Result<u64, Error> {
    let mut memory = processor.driver.memory.view();
    memory.traffic = Some(Traffic::new(processor.driver, processor.gpu));
    let (header, target) = (packet[0], address(packet, 1));
    Ok(match header.to_le_bytes() {
        [NOP, ..] => 1 + u64::from(header >> 16 & 0x3fff),
        [COPY, 0, ..] => {
            memory.copy(
                address(packet, 3),
                address(packet, 5),
                u64::from(packet[1] & 0x3fff_ffff) + 1,
            )?;
            7
        }
        [COPY, 4, ..] => {
            copy_box(&mut memory, packet, processor.gpu.generation())?;
            13
        }
        [FENCE, ..] => {
            memory.write(target, packet[3])?;
            wake_all();
            4
        }
        [TRAP, ..] => {
            processor.driver.events.set(packet[1], true);
            2
        }
        [POLL, ..] if header >> 28 == POLL_MEMORY_UNTIL_EQUAL => {
            memory.read::<u32>(target)?;
            processor.wait_until(|| {
                memory
                    .read::<u32>(target)
                    .is_ok_and(|value| value & packet[4] == packet[3])
            });
            6
        }
        // A poll of a register flushes the host data path.
        [POLL, ..] if header >> 31 == 0 => 6,
        [ATOMIC, ..] if header >> 25 == ADD_64 => {
            // SAFETY: translated, and a signal's value is aligned.
            let value = unsafe { AtomicU64::from_ptr(memory.translate(target, 8)?.cast()) };
            value.fetch_add(address(packet, 3), Ordering::Release);
            wake_all();
            8
        }
        [FILL, ..] => {
            let last = u64::from(packet[4] & 0x3fff_ffff);
            (0..=last)
                .step_by(4)
                .try_for_each(|offset| memory.write(target + offset, packet[3]))?;
            5
        }
        [TIMESTAMP, ..] => {
            memory.write(target, kfd::gpu_clock())?;
            3
        }
        [FLUSH_CACHES, ..] => 5,
        _ => return Err(Error::Packet("SDMA", header)),
    })
}

/// Copies a three-dimensional window between two pitched buffers.
fn copy_box(memory: &mut View, packet: &Packet, generation: u32) -> Result<(), Error> {
    let element = 1_u64 << (packet[0] >> 29);
    let pitch_shift = if generation >= 12 { 16 } else { 13 };
    let corner =
        |xy: u32, z: u32| [xy & 0xffff, xy >> 16, z & ((1 << pitch_shift) - 1)].map(u64::from);
    let row_address = |at: usize, row: u64, slice: u64| {
        let [x, y, z] = corner(packet[at + 2], packet[at + 3]);
        let (pitch, slice_pitch) = (
            u64::from(packet[at + 3] >> pitch_shift) + 1,
            u64::from(packet[at + 4]) + 1,
        );
        address(packet, at) + element * (x + (y + row) * pitch + (z + slice) * slice_pitch)
    };
    let [width, rows, slices] = corner(packet[11], packet[12]).map(|last| last + 1);
    for slice in 0..slices {
        for row in 0..rows {
            memory.copy(
                row_address(1, row, slice),
                row_address(6, row, slice),
                width * element,
            )?;
        }
    }
    Ok(())
}
