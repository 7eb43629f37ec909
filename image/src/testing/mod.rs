//! For tests: binaries with GPU code, images made of them, and a registry that serves those.
#![allow(clippy::unwrap_used)]

mod binary;
mod image;
mod registry;

pub use self::{
    binary::{Elf, bundle, gpu_binary},
    image::{Compression, Layer, TestImage},
    registry::{Answer, Asked, MockRegistry},
};
