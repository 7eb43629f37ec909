//! Whether the node has room for a test. Short of disk or threads, libraries crash and hang as on a broken GPU.

use std::{
    path::Path,
    sync::{PoisonError, RwLock},
    thread,
};

use rocm_gpu::{Error, Result};

/// An amount of something that a test needs: so much for the compilers, and so much more for each GPU.
struct Need {
    compilers: usize,
    each_gpu: usize,
}

/// comgr unpacks headers in each compiler, and some 50 MiB of rocBLAS's kernels in each GPU's worker.
const DISK_MIB: Need = Need {
    compilers: 32,
    each_gpu: 96,
};
/// Those of the workers, of their libraries, and of the parent for them.
const THREADS: Need = Need {
    compilers: 16,
    each_gpu: 16,
};

impl Need {
    fn of(&self, gpus: usize) -> usize {
        self.compilers + gpus * self.each_gpu
    }

    fn gpus_within(&self, available: usize) -> usize {
        available.saturating_sub(self.compilers) / self.each_gpu
    }
}

/// How many of `wanted` GPUs can be tested at once. An error if not even one can.
pub fn gpus_at_once(scratch: &Path, wanted: usize) -> Result<usize> {
    let wanted = wanted.max(1);
    let free_mib = require_disk(scratch, DISK_MIB.of(1))?;
    let threads = require_threads(THREADS.of(1), THREADS.of(wanted))?;
    Ok(DISK_MIB
        .gpus_within(free_mib)
        .min(THREADS.gpus_within(threads)))
}

/// Asked before a crash, a hang or an error is charged to a case, since others may have used up what there was.
pub fn check(scratch: &Path) -> Result<()> {
    require_disk(scratch, DISK_MIB.each_gpu)?;
    require_threads(THREADS.each_gpu, THREADS.each_gpu).map(drop)
}

/// The MiB that are free.
fn require_disk(scratch: &Path, least_mib: usize) -> Result<usize> {
    let folder = scratch.display();
    let failed = |error| Error::Exhausted(format!("cannot write in {folder}: {error}"));
    let file = tempfile::tempfile_in(scratch).map_err(failed)?;
    let disk = rustix::fs::fstatvfs(&file).map_err(|error| failed(error.into()))?;
    match (disk.f_bavail.saturating_mul(disk.f_frsize) >> 20) as usize {
        // A file system without a size says that it has no blocks at all.
        _ if disk.f_blocks == 0 => Ok(usize::MAX),
        free if free < least_mib => Err(Error::Exhausted(format!(
            "{folder} has {free} MiB free, and {least_mib} are needed"
        ))),
        free => Ok(free),
    }
}

/// How many more can start, up to `most`.
fn require_threads(least: usize, most: usize) -> Result<usize> {
    match spare_threads(most) {
        spare if spare < least => Err(Error::Exhausted(format!(
            "only {spare} more threads can start, and {least} are needed: raise the limit on processes"
        ))),
        spare => Ok(spare),
    }
}

/// Starts up to `wanted` threads, and counts them. No file tells of every limit, such as that of a pod's cgroup.
fn spare_threads(wanted: usize) -> usize {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let closed = gate.write().unwrap_or_else(PoisonError::into_inner);
        let start = |_| {
            let builder = thread::Builder::new().stack_size(64 << 10);
            builder.spawn_scoped(scope, || drop(gate.read())).ok()
        };
        let threads: Vec<_> = (0..wanted).map_while(start).collect();
        drop(closed);
        // Joined, so that they no longer count against the limit.
        threads
            .into_iter()
            .filter_map(|thread| thread.join().ok())
            .count()
    })
}
