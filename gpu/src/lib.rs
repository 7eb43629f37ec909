//! HIP, CUDA and Vulkan behind one interface, loaded at run time. All of the product's FFI and unsafe code is here.
//!
//! Vendors' libraries crash, hang and call `exit`, and a kernel can write anywhere. So use this crate only in a
//! process that may die. A new back end implements [`Gpu`], and gets a [`Backend`] and an arm in [`find`].
// Sizes here are small, and C interfaces convert them all the time. Math reads best as math writes it.
#![allow(
    clippy::cast_possible_truncation,
    clippy::cast_possible_wrap,
    clippy::cast_sign_loss,
    clippy::many_single_char_names
)]

pub mod code_object;
pub mod cpu;
mod error;
mod interface;
mod kernel;
mod libraries;
pub mod native;
pub mod portable;
mod target;

pub use self::{
    error::{Error, Result},
    interface::{Gemm, Gpu, Identity, Limit, Provider, Readings},
    kernel::{Code, Kernel, KernelOutput, Launch, Parameter},
    libraries::{InstallFiles, Libraries},
    target::{Backend, Target},
};

/// The first device that the back end shows.
pub fn find(libraries: &Libraries) -> Result<Box<dyn Gpu>> {
    match libraries.backend {
        Backend::Hip | Backend::Cuda => Ok(Box::new(native::NativeGpu::find(libraries)?)),
        Backend::Vulkan | Backend::Metal => portable::find(libraries.backend),
    }
}
