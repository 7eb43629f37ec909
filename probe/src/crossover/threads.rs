//! A worker's threads. Left alone, rayon would start one for each core in every worker, and panic if it could not.

use std::{num::NonZero, sync::OnceLock, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};
use rocm_gpu::{Error, Result};

/// Making and checking matrices is bound by memory, so more gain little.
const CHECK_THREADS: usize = 4;
/// More than a GPU's share of any node's cores.
const MAX_TIMING_THREADS: usize = 64;

/// The cores that this process may use, by its affinity and its cgroup's quota, up to a limit.
pub fn cpu_threads() -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    cores.min(MAX_TIMING_THREADS)
}

/// Starts rayon's global pool, which lasts as long as the worker.
pub(super) fn start_for_checks() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let start = || {
        let builder = ThreadPoolBuilder::new().num_threads(cpu_threads().min(CHECK_THREADS));
        builder.build_global().map_err(|error| no_thread(&error))
    };
    STARTED.get_or_init(start).clone()
}

/// A pool for one timing of the CPU. Timings never gate, so under a limit on processes it makes do with fewer.
pub(super) fn for_timing() -> Result<ThreadPool> {
    let mut threads = cpu_threads();
    loop {
        match ThreadPoolBuilder::new().num_threads(threads).build() {
            Ok(pool) => return Ok(pool),
            Err(error) if threads == 1 => return Err(no_thread(&error)),
            Err(_) => threads /= 2,
        }
    }
}

fn no_thread(error: &rayon::ThreadPoolBuildError) -> Error {
    Error::Exhausted(format!("cannot start a thread: {error}"))
}
