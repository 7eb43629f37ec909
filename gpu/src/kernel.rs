//! One run of a kernel, in terms that every back end can follow.

use std::{ops::Range, path::Path, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Launch {
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            grid,
            block,
            shared_bytes: 0,
        }
    }

    /// At least `count` threads in a line, in blocks of 64.
    pub fn threads(count: usize) -> Self {
        Self::new([count.div_ceil(64) as u32, 1, 1], [64, 1, 1])
    }
}

#[derive(Clone, Debug)]
pub enum Code<'a> {
    /// For HIP and CUDA.
    Object { file: &'a Path, symbol: String },
    /// WGSL, for the portable back ends.
    Shader(String),
}

/// A kernel argument, as a back end passes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parameter<'a> {
    /// These bytes of the kernel's memory.
    Buffer(Range<usize>),
    Scalar(&'a [u8]),
    /// This many bytes on the device, which are never copied.
    Workspace(usize),
    /// A `u32` that counts the launches from 0.
    PassNumber,
}

#[derive(Clone, Debug)]
pub struct Kernel<'a> {
    pub code: Code<'a>,
    pub launch: Launch,
    /// How many times it is launched, one after another.
    pub passes: u32,
    /// What the device is given.
    pub memory: &'a [u8],
    pub parameters: &'a [Parameter<'a>],
}

#[derive(Clone, Debug)]
pub struct KernelOutput {
    /// The kernel's memory as the device left it.
    pub memory: Vec<u8>,
    /// Zero unless the back end compiled the code itself.
    pub compile_time: Duration,
    pub launch_and_read_time: Duration,
}
