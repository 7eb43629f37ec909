//! Keeps one GPU under load for a time, or until it gives a wrong answer.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use rocm_gpu::{Limit, Readings, Result};

use super::{
    execute::{Execution, GpuRun},
    shared::{GpuUnderTest, Runner},
};
use crate::suite::{
    chip,
    harness::{Case, Outcome, Status},
    soak::{GEMM, VRAM},
};

/// The products take this many turns, of a second each, for each turn of the other cases.
const GEMM_TURNS: usize = 5;

/// How a soak has gone so far.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub elapsed: Duration,
    /// The floating-point operations in the products that were checked.
    operations: f64,
    pub latest: Readings,
    pub hottest_celsius: Option<f64>,
    /// Every limit that the GPU has been held at.
    pub throttled_by: BTreeSet<Limit>,
}

impl Progress {
    /// Over all of the time, that of the checks and of the other cases included. Absent with no library to multiply.
    pub fn teraflops(&self) -> Option<f64> {
        (self.operations > 0.0).then(|| self.operations / self.elapsed.as_secs_f64() / 1e12)
    }

    fn add(&mut self, outcome: &Outcome) {
        self.operations += outcome.covered.operations.unwrap_or(0) as f64;
        if let Some(readings) = &outcome.readings {
            let temperatures = [self.hottest_celsius, readings.temperature_celsius];
            self.hottest_celsius = temperatures.into_iter().flatten().reduce(f64::max);
            self.throttled_by.extend(&readings.throttled_by);
            self.latest.clone_from(readings);
        }
    }
}

/// The products come first, since the pattern takes whatever memory they leave.
pub fn cases() -> Vec<&'static Case> {
    let on_every_simd = chip::CASES.iter().copied().flatten();
    [&GEMM, &VRAM].into_iter().chain(on_every_simd).collect()
}

/// The run has each case's last outcome. A failure ends it once the other cases, which may name a unit, have had a turn.
pub fn run(
    runner: &Runner,
    gpu: &GpuUnderTest,
    duration: Duration,
    report: &dyn Fn(&Progress),
) -> Result<(GpuRun, Progress)> {
    let mut execution = Execution::new(runner, gpu);
    // The first turns compile, allocate and find the sizes, so the clock starts after them.
    for &case in &runner.settings.cases {
        let outcome = execution.outcome_of(case)?;
        execution.run.outcomes.push((case, outcome));
    }
    let (start, mut progress) = (Instant::now(), Progress::default());
    while start.elapsed() < duration && execution.run.failures().next().is_none() {
        for (at, &case) in runner.settings.cases.iter().enumerate() {
            let turns = if case.name == GEMM.name {
                GEMM_TURNS
            } else {
                1
            };
            for turn in 0..turns {
                let is_passing = execution.run.outcomes[at].1.status == Status::Pass;
                if !is_passing || (turn > 0 && start.elapsed() >= duration) {
                    break;
                }
                execution.seed = execution.seed.wrapping_add(1);
                let outcome = execution.outcome_of(case)?;
                progress.add(&outcome);
                execution.run.outcomes[at].1 = outcome;
            }
        }
        progress.elapsed = start.elapsed();
        report(&progress);
    }
    Ok((execution.run, progress))
}
