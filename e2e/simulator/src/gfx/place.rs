//! Where waves run, and the registers that tell them.

use super::number::ones;
use super::syntax::Instruction;
use super::wave::{Step, step};
use crate::kfd::Gpu;

/// A CU, or on Radeon a WGP of two CUs, has this many.
pub const SIMDS_IN_A_PROCESSOR: u32 = 4;

/// The values of one wave's ID registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct HardwareId {
    wave: u32,
    die: u32,
}

impl HardwareId {
    /// SIMDs are numbered die by die. Within a die, each array in turn gets the next processor.
    pub fn of(gpu: &Gpu, simd: u32, slot: u32) -> Self {
        let (processor, simd) = (simd / SIMDS_IN_A_PROCESSOR, simd % SIMDS_IN_A_PROCESSOR);
        let in_a_die = gpu.simds / SIMDS_IN_A_PROCESSOR / gpu.dies;
        let (die, processor) = (processor / in_a_die, processor % in_a_die);
        let arrays = gpu.arrays / gpu.dies;
        let (array, unit) = (processor % arrays, processor / arrays);
        let (engine, array) = (array / gpu.arrays_per_engine, array % gpu.arrays_per_engine);
        // The wave's slot, its workgroup's and its queue share the register, so a reader must mask them.
        let wave = if gpu.generation() == 9 {
            1 << 30
                | (slot % 16) << 16
                | engine << 13
                | array << 12
                | unit << 8
                | 1 << 6
                | simd << 4
                | (slot % 8)
        } else {
            1 << 29 | engine << 18 | array << 16 | unit << 10 | simd << 8 | (slot % 16)
        };
        Self { wave, die }
    }
}

/// The processors that a queue's CU mask leaves it. With no mask it has them all.
pub fn processors(gpu: &Gpu, mask: &[u32]) -> Vec<u32> {
    let units_in_each = if gpu.generation() == 9 { 1 } else { 2 };
    let is_enabled = |processor: &u32| {
        let bit = processor * units_in_each;
        mask.is_empty()
            || mask
                .get(bit as usize / 32)
                .is_some_and(|word| word >> (bit % 32) & 1 == 1)
    };
    (0..gpu.simds / SIMDS_IN_A_PROCESSOR)
        .filter(is_enabled)
        .collect()
}

/// `s_getreg_b32 s0, hwreg(HW_REG_HW_ID)`, or with the offset and the width of a field.
pub fn decode_read(text: &str, generation: u32) -> Option<Step> {
    let (start, register) = text.strip_suffix(')')?.split_once(" hwreg(")?;
    let to = Instruction::parse(start).operands.first()?.scalar()?;
    let (name, offset, width) = match register.split(", ").collect::<Vec<_>>()[..] {
        [name] => (name, 0_u32, 32),
        [name, offset, width] => (name, offset.parse().ok()?, width.parse().ok()?),
        _ => return None,
    };
    let read: fn(HardwareId) -> u32 = match (name, generation) {
        ("HW_REG_HW_ID", 9) | ("HW_REG_HW_ID1" | "HW_REG_WAVE_HW_ID1", 10..) => |id| id.wave,
        ("HW_REG_XCC_ID", 9) => |id| id.die,
        _ => return None,
    };
    Some(step(move |wave| {
        wave.scalars[to] = (u64::from(read(wave.hardware_id)) >> offset & ones(width)) as u32;
    }))
}
