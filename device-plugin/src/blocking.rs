//! Calls that wait for a disk or for sysfs. They run on other threads, so that the kubelet is served while one hangs.

use std::time::Duration;

use tokio::{
    task::{JoinError, JoinHandle, spawn_blocking},
    time::timeout,
};

pub async fn blocking<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    outcome(spawn_blocking(call).await)
}

fn outcome<T>(joined: Result<T, JoinError>) -> T {
    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// A read that is repeated and may hang. However long it does, it takes one thread.
pub struct RepeatedRead<T>(Option<JoinHandle<T>>);

impl<T> Default for RepeatedRead<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Send + 'static> RepeatedRead<T> {
    /// What `read` gives within `patience` or else, if the one before it came late, what that gave.
    pub async fn next(
        &mut self,
        patience: Duration,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let late = match self.0.take_if(|earlier| earlier.is_finished()) {
            Some(earlier) => Some(outcome(earlier.await)),
            None if self.0.is_some() => return None,
            None => None,
        };
        let running = self.0.insert(spawn_blocking(read));
        let Ok(joined) = timeout(patience, running).await else {
            return late;
        };
        self.0 = None;
        Some(outcome(joined))
    }
}
