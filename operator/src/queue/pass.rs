//! The pace of work that goes over the whole fleet and holds the cache's lock meanwhile.

use std::{sync::Mutex, time::Duration};

use rocm_daemon::lock;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until, timeout_at},
};

/// A pause lasts this many times the pass before it, so a fleet that never rests still leaves the lock to others.
const PAUSE_FACTOR: u32 = 4;

/// Requests that come close together share one pass.
pub struct Pass {
    requested: Notify,
    shortest_pause: Duration,
    not_before: Mutex<Instant>,
}

impl Pass {
    pub fn new(shortest_pause: Duration) -> Self {
        Self {
            requested: Notify::new(),
            shortest_pause,
            not_before: Mutex::new(Instant::now()),
        }
    }

    pub fn request(&self) {
        self.requested.notify_one();
    }

    /// Waits for a request that comes while `is_possible`. The others are dropped.
    pub async fn until_due(&self, is_possible: impl Fn() -> bool) {
        let not_before = *lock(&self.not_before);
        sleep_until(not_before).await;
        loop {
            self.requested.notified().await;
            if is_possible() {
                return;
            }
        }
    }

    /// Waits for any request, or until `deadline`.
    pub async fn until_due_or(&self, deadline: Option<std::time::Instant>) {
        let requested = self.until_due(|| true);
        match deadline {
            Some(deadline) => _ = timeout_at(deadline.into(), requested).await,
            None => requested.await,
        }
    }

    /// Does the part of a pass that computes, and sets the pause after it.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = tokio::task::block_in_place(work);
        let pause = self.shortest_pause.max(began.elapsed() * PAUSE_FACTOR);
        *lock(&self.not_before) = Instant::now() + pause;
        outcome
    }
}
