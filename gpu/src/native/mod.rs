//! HIP and CUDA. The two differ mostly in their names, so one table with two names a function serves both.
#![allow(unsafe_code)]

mod blas;
mod compiler;
mod context;
mod device;
mod gemm;
mod gpu;
pub mod hsa;
mod memory;
mod module;
mod nvml;
mod peer;
mod product;
pub mod runtime;
mod stream;
mod table;

pub use self::{
    blas::Blas,
    compiler::Compiler,
    context::PrimaryContext,
    device::{Attribute, Device},
    gpu::NativeGpu,
    memory::{Destination, Memory, Pinned, Source},
    module::{Function, Module},
    product::{DataType, Operand, Product},
    stream::{Event, Stream},
    table::Declaration,
};
