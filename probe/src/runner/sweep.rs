//! Times GEMMs of doubling size on one GPU and on the CPU, within a budget.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rocm_contract::results::{Crossover, CurvePoint, Rates};
use rocm_gpu::{Error, Provider, Readings, Result};
use serde::de::DeserializeOwned;

use super::{connection::Connection, shared::STARTUP_LIMIT};
use crate::{
    crossover::{self, GpuTimes, Measurement, Timing},
    suite::harness::{Outcome, Status},
    worker::Request,
};

#[derive(Clone, Debug)]
pub struct Timed {
    pub provider: Provider,
    pub measurements: Vec<Measurement>,
    pub rates: Rates,
    pub readings: Readings,
}

impl Timed {
    pub fn crossover(&self) -> Crossover {
        let point = |measured: &Measurement| CurvePoint {
            n: measured.n,
            cpu_ns: measured.cpu.map(|cpu| cpu.median_ns),
            gpu_ns: measured.gpu_with_copies.median_ns,
        };
        Crossover {
            label: crossover::label(&self.measurements),
            provider: self.provider.name().into(),
            curve: self.measurements.iter().map(point).collect(),
        }
    }

    pub(super) fn outcome(&self) -> Outcome {
        Outcome::new(Status::Pass, self.provider.name())
    }
}

/// `provider` is left as the one that was tried last, whatever comes of it.
pub(super) fn measure(
    connection: &mut Connection,
    support: PathBuf,
    provider: &mut Provider,
) -> Result<Timed> {
    let budget = connection.runner.settings.crossover_budget;
    load_provider(connection, &support, provider)?;
    let mut sweep = Sweep {
        limit: STARTUP_LIMIT,
        connection,
        spent: Duration::ZERO,
    };
    let mut measurements: Vec<Measurement> = Vec::new();
    for n in crossover::SIZES {
        let before = sweep.spent;
        let gpu: GpuTimes = sweep.ask_gpu(&Request::TimeGpu { n })?;
        let cpu = if crossover::answer_is_clear(&measurements) {
            None
        } else {
            Some(sweep.time_cpu(n)?)
        };
        measurements.push(Measurement::new(n, cpu, gpu));
        // The first size is mostly a library loading its kernels. After it, each size takes up to eight times longer.
        if measurements.len() == 1 {
            sweep.spent = Duration::ZERO;
        } else if sweep.spent + 8 * sweep.spent.saturating_sub(before) > budget {
            break;
        }
    }
    // Read while the GPU is still warm from the largest product.
    let readings = sweep.ask_gpu(&Request::Readings)?;
    let rates: Rates = match sweep.ask_gpu(&Request::Rates {
        support,
        budget: budget / 20,
    }) {
        // No room for the bandwidth's buffers takes nothing from the answers that were checked.
        Err(Error::Exhausted(_)) => Rates::default(),
        rates => rates?,
    };
    let rates = Rates {
        gemm_mflops: crossover::peak_mflops(&measurements),
        ..rates
    };
    Ok(Timed {
        provider: *provider,
        measurements,
        rates,
        readings,
    })
}

fn load_provider(
    connection: &mut Connection,
    support: &Path,
    provider: &mut Provider,
) -> Result<()> {
    let was_asked_for = connection.runner.settings.provider.is_some();
    let mut load = |provider| {
        connection.call(
            &Request::LoadProvider {
                provider,
                support: support.into(),
            },
            STARTUP_LIMIT,
        )
    };
    match load(*provider) {
        // Nothing but loading it tells whether cuBLAS is installed.
        Err(Error::Absent(_)) if *provider == Provider::Cublas && !was_asked_for => {
            *provider = Provider::Tiled;
            load(*provider)
        }
        loaded => loaded,
    }
}

struct Sweep<'a, 'b> {
    connection: &'a mut Connection<'b>,
    limit: Duration,
    /// Time spent waiting for other GPUs does not count.
    spent: Duration,
}

impl Sweep<'_, '_> {
    fn ask_gpu<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let runner = self.connection.runner;
        let _shared = self.connection.acquire(|| runner.quiet.try_read())?;
        let answer = self.ask(request);
        self.limit = runner.settings.case_timeout + runner.settings.crossover_budget;
        answer
    }

    /// The CPU is timed once for each size, whichever GPU needs it first.
    fn time_cpu(&mut self, n: u32) -> Result<Timing> {
        let runner = self.connection.runner;
        let mut known = self.connection.acquire(|| runner.cpu_times.try_lock())?;
        if let Some(timing) = known.get(&n) {
            return Ok(*timing);
        }
        let _alone = self.connection.acquire(|| runner.quiet.try_write())?;
        let timing = self
            .ask(&Request::TimeCpu { n })
            .map_err(|error| match error {
                error if error.is_inconclusive() => error,
                // What the CPU does is no evidence against the GPU.
                error => Error::Environment(format!("timing the CPU: {error}")),
            })?;
        known.insert(n, timing);
        Ok(timing)
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let start = Instant::now();
        let answer = self.connection.call_unguarded(request, self.limit);
        self.spent += start.elapsed();
        answer
    }
}
