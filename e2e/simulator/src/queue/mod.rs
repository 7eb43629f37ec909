//! Hardware queues: one thread each, taking packets from a ring in the client's memory.

mod aql;
mod sdma;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::kfd::{Driver, Gpu};
use crate::lock;

/// Ringing a doorbell is a plain store, which wakes no thread. So a queue naps, for longer the longer it has been
/// idle, and is woken early when anything waits or completes.
const NAPS: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(10)];

static WAKE_COUNT: Mutex<u64> = Mutex::new(0);
static WAKE: Condvar = Condvar::new();

pub fn wake_all() {
    *lock(&WAKE_COUNT) += 1;
    WAKE.notify_all();
}

#[derive(Clone, Copy)]
pub enum Engine {
    Compute,
    Copy,
}

/// All its addresses are the client's own.
pub struct Ring {
    pub address: u64,
    pub bytes: u64,
    pub read_pointer: u64,
    pub write_pointer: u64,
}

impl Ring {
    fn read_index(&self) -> &AtomicU64 {
        // SAFETY: the client keeps a queue's memory until it has destroyed the queue.
        unsafe { AtomicU64::from_ptr(self.read_pointer as *mut u64) }
    }

    fn has_work(&self) -> bool {
        // SAFETY: as above.
        let written = unsafe { AtomicU64::from_ptr(self.write_pointer as *mut u64) };
        self.read_index().load(Ordering::Relaxed) < written.load(Ordering::Acquire)
    }
}

pub struct Queue {
    stopped: Arc<AtomicBool>,
    cu_mask: Arc<Mutex<Vec<u32>>>,
    thread: JoinHandle<()>,
}

impl Queue {
    pub fn start(
        driver: &'static Driver,
        gpu: &'static Gpu,
        engine: Engine,
        ring: Ring,
    ) -> io::Result<Self> {
        let stopped = Arc::new(AtomicBool::new(false));
        let cu_mask = Arc::default();
        let processor = Processor {
            cu_mask: Arc::clone(&cu_mask),
            driver,
            gpu,
            ring,
            stopped: Arc::clone(&stopped),
        };
        let thread = thread::Builder::new()
            .name(format!("renderD{}", gpu.render_minor))
            .spawn(move || {
                let result = match engine {
                    Engine::Compute => aql::serve(&processor),
                    Engine::Copy => sdma::serve(&processor),
                };
                if let Err(error) = result {
                    let _ = writeln!(
                        io::stderr(),
                        "simulated {} (renderD{}): {error}",
                        gpu.model.gfx,
                        gpu.render_minor
                    );
                    std::process::abort();
                }
            })?;
        Ok(Self {
            stopped,
            cu_mask,
            thread,
        })
    }

    pub fn set_cu_mask(&self, mask: &[u32]) {
        *lock(&self.cu_mask) = mask.to_vec();
    }

    pub fn stop(self) {
        self.stopped.store(true, Ordering::Relaxed);
        wake_all();
        let _ = self.thread.join();
    }
}

/// What a queue's thread works with.
struct Processor {
    driver: &'static Driver,
    gpu: &'static Gpu,
    ring: Ring,
    stopped: Arc<AtomicBool>,
    /// A bit for each compute unit that it may use. Empty for all of them.
    cu_mask: Arc<Mutex<Vec<u32>>>,
}

impl Processor {
    /// Sleeps until `ready` holds. Returns false if the queue is destroyed first.
    fn wait_until(&self, mut ready: impl FnMut() -> bool) -> bool {
        let [mut nap, longest] = NAPS;
        loop {
            let seen = *lock(&WAKE_COUNT);
            if self.stopped.load(Ordering::Relaxed) {
                return false;
            }
            if ready() {
                return true;
            }
            drop(WAKE.wait_timeout_while(lock(&WAKE_COUNT), nap, |count| *count == seen));
            nap = longest.min(nap * 2);
        }
    }
}
