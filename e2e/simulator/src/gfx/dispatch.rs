//! Runs a kernel: starts each workgroup's waves with the registers that its descriptor asks for.

use std::array;
use std::sync::atomic::{AtomicBool, Ordering};

use super::address::SCRATCH_BUFFER;
use super::place::{self, HardwareId, SIMDS_IN_A_PROCESSOR};
use super::program::Program;
use super::wave::{EXEC, State, TTMP, Wave, Workgroup};
use crate::Error;
use crate::fault::Effect;
use crate::kfd::Gpu;
use crate::memory::View;

/// What fresh LDS and scratch hold, so that a kernel which relies on zeros goes wrong.
const POISON: u8 = 0xcd;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DispatchPacket {
    _header: u32,
    workgroup: [u16; 3],
    grid: [u32; 3],
    scratch_bytes: u32,
    lds_bytes: u32,
    pub descriptor: u64,
    arguments: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct KernelDescriptor {
    _sizes: [u32; 4],
    entry_offset: u64,
    _reserved: [u32; 7],
    resources2: u32,
    properties: u16,
    preload: u16,
}

impl KernelDescriptor {
    fn lanes(&self) -> usize {
        if self.properties >> 10 & 1 == 1 {
            32
        } else {
            64
        }
    }

    fn preloaded_words(&self) -> u64 {
        (self.preload & 0x7f).into()
    }

    /// The scalar registers that every wave starts with.
    fn user_registers(
        &self,
        packet: &DispatchPacket,
        at: u64,
        memory: &mut View,
    ) -> Result<Vec<u32>, Error> {
        let pair = |address: u64| [address as u32, (address >> 32) as u32];
        // The scratch buffer, dispatch packet, queue, arguments, dispatch ID, flat scratch base and scratch size.
        let offered: [&[u32]; 7] = [
            &SCRATCH_BUFFER,
            &pair(at),
            &[0; 2],
            &pair(packet.arguments),
            &[0; 2],
            &[0; 2],
            &[packet.scratch_bytes],
        ];
        let wanted = (0..)
            .zip(offered)
            .filter(|(bit, _)| self.properties >> bit & 1 == 1);
        let mut registers: Vec<u32> = wanted.flat_map(|(_, words)| words).copied().collect();
        for word in 0..self.preloaded_words() {
            registers
                .push(memory.read(packet.arguments + 4 * (word + u64::from(self.preload >> 7)))?);
        }
        registers.resize((self.resources2 >> 1 & 31) as usize, 0);
        Ok(registers)
    }
}

/// One queue's interpreter. It runs workgroups one after another, and each wave up to its next barrier.
pub struct ComputeUnit {
    gpu: &'static Gpu,
    program: Program,
    code_generation: u64,
    waves: Vec<Wave>,
}

impl ComputeUnit {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            program: Program::new(gpu),
            code_generation: 0,
            waves: Vec::new(),
        }
    }

    /// Forgets decoded code if any has been loaded since, which may have taken its addresses.
    pub fn keep_code_of(&mut self, generation: u64) {
        if std::mem::replace(&mut self.code_generation, generation) != generation {
            self.program.forget();
        }
    }

    pub fn run(
        &mut self,
        packet: &DispatchPacket,
        packet_address: u64,
        mut memory: View,
        cu_mask: &[u32],
        fault: Option<Effect>,
        stopped: &AtomicBool,
    ) -> Result<(), Error> {
        let kernel: KernelDescriptor = memory.read(packet.descriptor)?;
        let user_registers = kernel.user_registers(packet, packet_address, &mut memory)?;
        // A kernel with preloaded arguments starts with 256 bytes for firmware that cannot preload.
        let skipped = if kernel.preloaded_words() == 0 {
            0
        } else {
            256
        };
        let entry = packet.descriptor.wrapping_add(kernel.entry_offset) + skipped;
        let mut group = Workgroup::new(
            memory,
            packet.lds_bytes as usize,
            self.gpu.model.gfx == "gfx942",
        );
        let processors = place::processors(self.gpu, cu_mask);
        let full = packet.workgroup.map(|size| u32::from(size.max(1)));
        let groups: [u32; 3] = array::from_fn(|axis| packet.grid[axis].div_ceil(full[axis]));

        // Each launch deals its workgroups out from the first processor on.
        for ((id, processor), number) in points(groups).zip(processors.iter().cycle()).zip(0_u32..)
        {
            let slot = number / processors.len() as u32;
            let size: [u32; 3] =
                array::from_fn(|axis| full[axis].min(packet.grid[axis] - id[axis] * full[axis]));
            let count = (size.iter().product::<u32>() as usize).div_ceil(kernel.lanes());
            self.waves
                .resize_with(count.max(self.waves.len()), Wave::new);
            let mut threads = points(size);
            for (wave, turn) in self.waves[..count].iter_mut().zip(slot..) {
                wave.simd = processor * SIMDS_IN_A_PROCESSOR + turn % SIMDS_IN_A_PROCESSOR;
                wave.hardware_id = HardwareId::of(self.gpu, wave.simd, slot);
                (wave.pc, wave.lanes, wave.state) = (entry, kernel.lanes(), State::Running);
                wave.scratch.clear();
                wave.scratch
                    .resize(packet.scratch_bytes as usize * wave.lanes, POISON);
                wave.scalars[..user_registers.len()].copy_from_slice(&user_registers);
                set_workgroup_id(
                    wave,
                    self.gpu.generation(),
                    &kernel,
                    user_registers.len(),
                    id,
                );
                set_thread_ids(
                    wave,
                    self.gpu.generation(),
                    threads.by_ref().take(kernel.lanes()),
                );
            }
            group.lds.fill(POISON);
            while self.waves[..count]
                .iter()
                .any(|wave| wave.state != State::Ended)
            {
                for wave in self.waves[..count]
                    .iter_mut()
                    .filter(|wave| wave.state != State::Ended)
                {
                    wave.state = State::Running;
                    group.corrupt =
                        fault == Some(Effect::Wrong) || fault == Some(Effect::WrongSimd(wave.simd));
                    while wave.state == State::Running {
                        if stopped.load(Ordering::Relaxed) {
                            return Ok(());
                        }
                        self.program.run_block(wave, &mut group)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The points of a box, with x changing fastest.
fn points([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

fn set_workgroup_id(
    wave: &mut Wave,
    generation: u32,
    kernel: &KernelDescriptor,
    first: usize,
    id: [u32; 3],
) {
    let wanted = (0..3)
        .filter(|axis| kernel.resources2 >> (7 + axis) & 1 == 1)
        .map(|axis| id[axis]);
    // The wave's offset into scratch comes next. Each wave has its own scratch here.
    for (register, value) in (first..).zip(wanted.chain([0])) {
        wave.scalars[register] = value;
    }
    if generation >= 12 {
        wave.scalars[TTMP + 9] = id[0];
        wave.scalars[TTMP + 7] = id[1] | id[2] << 16;
    }
}

fn set_thread_ids(wave: &mut Wave, generation: u32, threads: impl Iterator<Item = [u32; 3]>) {
    let mut active = 0;
    for (lane, [x, y, z]) in threads.enumerate() {
        active |= 1 << lane;
        if generation == 10 {
            (
                wave.vectors[0][lane],
                wave.vectors[1][lane],
                wave.vectors[2][lane],
            ) = (x, y, z);
        } else {
            wave.vectors[0][lane] = x | y << 10 | z << 20;
        }
    }
    wave.set_scalar(EXEC, true, active);
}
