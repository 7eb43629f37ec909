//! Where a wave ran, as `place` in `wave.hip` packs it.

use rocm_gpu::{Backend, Target};

pub const PLACES: usize = 1 << 14;

/// What a place is on each kind of GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One of the four SIMDs of a compute unit.
    Gcn,
    /// One of the four SIMDs of a workgroup processor, which go to its two compute units in turn.
    Rdna,
    /// An SM, since CUDA tells no more.
    Cuda,
}

impl Layout {
    pub fn of(target: &Target) -> Self {
        match (target.backend(), target.wave_size()) {
            (Backend::Cuda, _) => Self::Cuda,
            (_, 64) => Self::Gcn,
            _ => Self::Rdna,
        }
    }

    pub fn places_in_a_unit(self) -> u32 {
        match self {
            Self::Gcn => 4,
            Self::Rdna => 2,
            Self::Cuda => 1,
        }
    }

    pub fn plural(self) -> &'static str {
        if self == Self::Cuda { "SMs" } else { "SIMDs" }
    }

    pub fn name(self, place: usize) -> String {
        let (unit, simd) = (place >> 2 & 15, place & 3);
        let (unit, simd) = match self {
            Self::Cuda => return format!("SM {place}"),
            Self::Gcn => (unit, simd),
            Self::Rdna => (2 * unit + simd % 2, simd / 2),
        };
        let (die, engine, array) = (place >> 10, place >> 7 & 7, place >> 6 & 1);
        format!("die {die}, engine {engine}, array {array}, CU {unit}, SIMD {simd}")
    }
}
