//! The worker of one GPU, replaced whenever it can no longer be trusted.

use std::{
    sync::{TryLockError, TryLockResult},
    thread,
    time::Duration,
};

use rocm_gpu::{Error, Identity, Result};
use serde::de::DeserializeOwned;

use super::shared::{GpuUnderTest, Runner, STARTUP_LIMIT};
use crate::worker::{Launcher, Request, Worker};

pub struct Connection<'a> {
    pub runner: &'a Runner,
    pub gpu: &'a GpuUnderTest,
    launcher: Launcher,
    worker: Option<Worker>,
}

impl<'a> Connection<'a> {
    pub fn new(runner: &'a Runner, gpu: &'a GpuUnderTest) -> Self {
        Self {
            runner,
            gpu,
            launcher: runner.launcher_for(gpu),
            worker: None,
        }
    }

    pub fn stopped(&self) -> bool {
        self.gpu.stopped()
    }

    pub fn is_open(&self) -> bool {
        self.worker.is_some()
    }

    /// Starts a worker, and has the cases compiled for its target while it opens the device.
    pub fn open(&mut self) -> Result<Identity> {
        if self.stopped() {
            return Err(Error::Stopped);
        }
        let chip = self.runner.chip_lock(self.gpu);
        let _beside_siblings = self.acquire(|| chip.try_read())?;
        let mut worker = self.launcher.start()?;
        let stopped = || self.gpu.stopped();
        let identity: Identity = worker.call(&Request::Identify, STARTUP_LIMIT, &stopped)?;
        self.runner
            .builds
            .start(&identity.target, &self.runner.settings.cases);
        worker.call::<()>(&Request::Open, STARTUP_LIMIT, &stopped)?;
        self.worker = Some(worker);
        Ok(identity)
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request, limit: Duration) -> Result<T> {
        let runner = self.runner;
        let _shared = self.acquire(|| runner.quiet.try_read())?;
        self.call_unguarded(request, limit)
    }

    pub fn call_unguarded<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        limit: Duration,
    ) -> Result<T> {
        let mut worker = self
            .worker
            .take()
            .ok_or_else(|| Error::Crashed("the worker is gone".into()))?;
        let answer = worker.call(request, limit, &|| self.gpu.stopped());
        // An error from the runtime can stick to the context, and would be charged to the next case.
        if matches!(answer, Ok(_) | Err(Error::Wrong(_) | Error::Absent(_))) {
            self.worker = Some(worker);
        }
        answer
    }

    /// Takes a lock without ever missing a stop.
    pub fn acquire<Guard>(&self, attempt: impl Fn() -> TryLockResult<Guard>) -> Result<Guard> {
        while !self.stopped() {
            match attempt() {
                Ok(guard) => return Ok(guard),
                Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(2)),
            }
        }
        Err(Error::Stopped)
    }
}
