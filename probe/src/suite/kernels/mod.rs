//! Cases that run a kernel and compare its output with the CPU's, one file for each category.

mod algorithm;
mod atomic;
mod bits;
mod compiler;
mod control;
mod convert;
mod double;
mod elementwise;
mod grid;
mod halves;
mod integer;
mod lds;
mod math;
mod matrix;
mod memory;
mod single;
mod wave;

use super::harness::Case;

pub const CASES: &[&[Case]] = &[
    integer::CASES,
    bits::CASES,
    single::CASES,
    double::CASES,
    halves::CASES,
    convert::CASES,
    math::CASES,
    atomic::CASES,
    lds::CASES,
    wave::CASES,
    control::CASES,
    memory::CASES,
    grid::CASES,
    algorithm::CASES,
    matrix::CASES,
    compiler::CASES,
];
