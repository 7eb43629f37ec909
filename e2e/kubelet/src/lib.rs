//! What a device plugin needs around it, without a cluster: a kubelet, AMD's metrics exporter and a node's files.
//!
//! Every call blocks, so that tests read from top to bottom.

mod dra;
mod exporter;
mod kubelet;
mod machine;
mod pods;
mod registration;
mod server;
pub mod stand_in;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use self::{
    dra::DraManager,
    exporter::Exporter,
    kubelet::{Kubelet, List},
    machine::{Machine, Plugin},
    pods::Pods,
};

/// Long enough for the real probe's whole suite, on a machine that is busy with other work.
const PATIENCE: Duration = Duration::from_mins(4);

/// Asks `look` until it finds something.
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> anyhow::Result<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return Ok(found);
        }
        anyhow::ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
