//! The state that instructions work on.

use super::place::HardwareId;
use crate::Error;
use crate::memory::View;

pub const MAX_LANES: usize = 64;
// Where the named registers sit among the scalar ones.
pub const VCC: usize = 106;
pub const TTMP: usize = 108;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
pub const FLAT_SCRATCH: usize = 128;
/// Accumulation registers follow the vector ones.
pub const ACCUMULATORS: usize = 256;
/// Two more that no program can name, for a source that DPP has moved.
pub const SPARE: usize = 2 * ACCUMULATORS;

/// One value for each lane, in the wide form of [`Kind`](super::number::Kind).
pub type Lanes = [u64; MAX_LANES];

/// A decoded instruction.
pub type Step = Box<dyn Fn(&mut Wave, &mut Workgroup) -> Result<(), Error>>;

/// The step of an instruction that works on a wave's registers alone.
pub fn step(change: impl Fn(&mut Wave) + 'static) -> Step {
    Box::new(move |wave, _| {
        change(wave);
        Ok(())
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    AtBarrier,
    Ended,
}

pub struct Wave {
    pub scalars: [u32; FLAT_SCRATCH + 2],
    pub vectors: Vec<[u32; MAX_LANES]>,
    pub scc: bool,
    pub pc: u64,
    pub lanes: usize,
    pub state: State,
    /// The number of the SIMD that it runs on.
    pub simd: u32,
    pub hardware_id: HardwareId,
    /// Each lane's private memory, one after another.
    pub scratch: Vec<u8>,
}

impl Wave {
    pub fn new() -> Self {
        Self {
            scalars: [0; _],
            vectors: vec![[0; MAX_LANES]; SPARE + 2],
            scc: false,
            pc: 0,
            lanes: MAX_LANES,
            state: State::Ended,
            simd: 0,
            hardware_id: HardwareId::default(),
            scratch: Vec::new(),
        }
    }

    pub fn scalar(&self, index: usize, wide: bool) -> u64 {
        u64::from(self.scalars[index])
            | if wide {
                u64::from(self.scalars[index + 1]) << 32
            } else {
                0
            }
    }

    pub fn set_scalar(&mut self, index: usize, wide: bool, value: u64) {
        self.scalars[index] = value as u32;
        if wide {
            self.scalars[index + 1] = (value >> 32) as u32;
        }
    }

    /// A mask is as wide as the wave, whatever the disassembly says: comgr prints all gfx10 and later code as wave32.
    pub fn mask(&self, index: usize) -> u64 {
        self.scalar(index, self.lanes == MAX_LANES)
    }

    pub fn set_mask(&mut self, index: usize, mask: u64) {
        self.set_scalar(index, self.lanes == MAX_LANES, mask);
    }

    pub fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let mut left = self.mask(EXEC);
        std::iter::from_fn(move || {
            let lane = (left != 0).then_some(left.trailing_zeros() as usize);
            left &= left.wrapping_sub(1);
            lane
        })
    }
}

/// What the waves of a workgroup share.
pub struct Workgroup<'a> {
    pub memory: View<'a>,
    pub lds: Vec<u8>,
    /// The `wrong` fault: spoil whatever is written to global memory.
    pub corrupt: bool,
    /// Whether 8-bit floats are in the FNUZ formats.
    pub fnuz: bool,
    /// Working space for an instruction's sources and results.
    pub inputs: [Lanes; 3],
    pub outputs: [Lanes; 2],
    /// Stands in for what lies past the end of a buffer or of LDS: it reads as 0, and what is written there is lost.
    pub nowhere: [u64; 2],
}

impl<'a> Workgroup<'a> {
    pub fn new(memory: View<'a>, lds_bytes: usize, fnuz: bool) -> Self {
        Self {
            memory,
            lds: vec![0; lds_bytes],
            corrupt: false,
            fnuz,
            inputs: [[0; _]; _],
            outputs: [[0; _]; _],
            nowhere: [0; _],
        }
    }
}
