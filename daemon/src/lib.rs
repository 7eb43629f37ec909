//! What the agent and the operator share as long-running programs: logs, readiness, metrics, watches and shutdown.
#![forbid(unsafe_code)]

pub mod admin;
pub mod backoff;
pub mod call;
pub mod client;
pub mod lifecycle;
pub mod listen;
pub mod metrics;
pub mod reviews;
pub mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// An agent that finds no AMD GPU puts this label on its contract, and the operator moves it to the Node. The agent's
/// DaemonSet leaves out the nodes that have it.
pub const NO_GPU_LABEL: &str = "rocmcontract.io/no-gpu";
/// That label's value is this and the kernel's boot ID, since a node may come back from a reboot with a GPU.
pub const BOOT_PREFIX: &str = "boot-";

/// Locks `mutex`. A panic in any task ends the process, so poisoning needs no handling of its own.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An error and its causes on one line.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
