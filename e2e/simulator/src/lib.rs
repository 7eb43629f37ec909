//! Simulated AMD GPUs beneath the real hiprtc, HIP runtime and ROCr.
//!
//! Preloaded into a process, this library stands in for the kernel driver (`kfd`), the GPU's command processors
//! (`queue`) and its compute units (`gfx`). It does nothing until the process opens /dev/kfd.

#![expect(unsafe_code, reason = "a driver works on its client's raw memory")]
#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_possible_wrap,
    clippy::cast_precision_loss,
    clippy::cast_sign_loss,
    reason = "registers truncate, wrap and round"
)]

mod fault;
mod gfx;
mod interpose;
mod kfd;
mod link;
mod memory;
mod queue;
mod symbols;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Why a GPU stopped. Each ends the process, as a GPU fault does under ROCr.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
enum Error {
    #[error("unsupported instruction `{0}`")]
    Instruction(String),
    #[error("unsupported {0} packet {1:#x}")]
    Packet(&'static str, u32),
    #[error("memory access fault at {0} address {1:#x}")]
    Access(&'static str, u64),
    #[error("cannot disassemble: {0}")]
    Disassembler(String),
    #[error(
        "cannot read the fault `{0}`: expected wrong [simd=N], stuck-bit byte=OFFSET, hang, crash or slow, then [KERNEL] [hip=VERSION] [every=N]; or lossy-link [peer=MINOR|host] [every=N]"
    )]
    Fault(String),
    #[error("the fault `{0}` is past the end of this GPU")]
    NoSuchPlace(String),
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
