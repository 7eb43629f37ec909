//! An interpreter for gfx machine code.
//!
//! The process's own comgr disassembles each instruction once. Its text is turned into a closure, and the closures
//! are cached in basic blocks. An opcode, operand or modifier that is not known here is an error, never a guess.

mod access;
mod address;
mod atomic;
mod control;
mod disassembler;
mod dispatch;
mod dpp;
mod float;
mod fp8;
mod integer;
mod lanes;
mod matrix;
mod number;
mod operand;
mod operation;
mod place;
mod program;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod vector;
mod wave;

pub use dispatch::{ComputeUnit, DispatchPacket};

/// Flat addresses from these bases reach the workgroup's LDS and the lane's scratch.
pub const LDS_APERTURE: u64 = 1 << 48;
pub const SCRATCH_APERTURE: u64 = 2 << 48;
