//! The commands that test a GPU, with real ROCm on simulated GPUs.
#![allow(clippy::unwrap_used)]

mod case_list;
mod checks;
mod circumstances;
mod conformance;
mod crossover;
mod installs;
mod kernels;
mod links;
mod qualify;
mod request;
mod soak;
mod support;
mod verify;
#[cfg(feature = "vulkan")]
mod vulkan;
mod whole;
