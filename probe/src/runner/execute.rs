//! Takes one GPU, or one target, through the cases.

use std::path::PathBuf;

use rocm_contract::results::Coverage;
use rocm_gpu::{Error, Identity, Provider, Result, Target};

use super::{
    batch::{Built, SUPPORT},
    check,
    connection::Connection,
    headroom,
    judge::judge,
    shared::{GpuUnderTest, Runner},
    sweep::{self, Timed},
};
use crate::{
    suite::harness::{Body, Case, Options, Outcome, Status},
    worker::Request,
};

/// A GPU is given up after this many hangs, or this many crashes, with no kernel finishing in between.
const MOST_HANGS: u32 = 3;
const MOST_CRASHES: u32 = 6;

/// Is told of each case as it ends. The target is absent if the GPU never said.
pub type Progress<'a> = &'a dyn Fn(&'static Case, Option<&Target>, &Outcome);

/// A run that reached the last case. Each case has an outcome.
#[derive(Clone, Debug)]
pub struct GpuRun {
    /// Absent if the runtime crashed or hung at the start.
    pub identity: Option<Identity>,
    pub outcomes: Vec<(&'static Case, Outcome)>,
    /// What computed the crossover, or would have.
    pub provider: Provider,
    pub timed: Option<Timed>,
    /// How many cases had failed when the run was stopped or ran out of memory.
    pub cut_short_after: Option<usize>,
    /// Whether anything was asked of the GPU that it could get wrong. Not if the toolchain builds or loads nothing.
    pub reached_gpu: bool,
    pub seed: u32,
    untested: Coverage,
}

impl GpuRun {
    /// A unit counts only if every case that is about units reached it.
    pub fn coverage(&self) -> Coverage {
        let covered = || self.outcomes.iter().map(|(_, outcome)| outcome.covered);
        let mut coverage = self.untested;
        if let Some(identity) = &self.identity {
            if coverage.units_total == 0 {
                coverage.units_total = identity.multiprocessors;
            }
            if coverage.vram_total_bytes == 0 {
                coverage.vram_total_bytes = identity.memory_bytes;
            }
        }
        let units = covered().filter_map(|one| one.units_tested).min();
        let vram = covered().filter_map(|one| one.vram_tested_bytes).max();
        Coverage {
            units_tested: units.unwrap_or(0),
            vram_tested_bytes: vram.unwrap_or(0),
            ..coverage
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &(&'static Case, Outcome)> {
        self.outcomes
            .iter()
            .filter(|(_, outcome)| outcome.status == Status::Fail)
    }

    pub fn first_failure(&self) -> &str {
        self.failures()
            .next()
            .map_or("", |(_, outcome)| &outcome.detail)
    }
}

/// Runs the cases on one GPU. It returns an error only if the run was inconclusive.
///
/// A failure stands even if the run is then cut short. The cases left fail too, or one waiver could pass half a run.
pub fn execute(runner: &Runner, gpu: &GpuUnderTest, progress: Progress) -> Result<GpuRun> {
    let mut execution = Execution::new(runner, gpu);
    for &case in &runner.settings.cases {
        let outcome = execution.outcome_of(case)?;
        let target = execution.run.identity.as_ref().map(|found| &found.target);
        progress(case, target, &outcome);
        execution.run.outcomes.push((case, outcome));
    }
    Ok(execution.run)
}

/// Compiles the kernel cases for each target, and runs nothing.
pub fn assemble(runner: &Runner, targets: &[Target], progress: Progress) -> Result<()> {
    let cases = &runner.settings.cases;
    for target in targets {
        runner.builds.start(target, cases);
    }
    for target in targets {
        for case in cases {
            let assembled = |_| Ok(Outcome::new(Status::Assembled, ""));
            progress(
                case,
                Some(target),
                &with_code(runner, case, target, &|| false, assembled)?,
            );
        }
    }
    Ok(())
}

pub(super) struct Execution<'a> {
    connection: Connection<'a>,
    pub run: GpuRun,
    /// The next case's seed.
    pub seed: u32,
    hangs: u32,
    crashes: u32,
    /// Why no more cases run.
    given_up: Option<String>,
}

impl<'a> Execution<'a> {
    pub fn new(runner: &'a Runner, gpu: &'a GpuUnderTest) -> Self {
        Self {
            connection: Connection::new(runner, gpu),
            run: GpuRun {
                identity: None,
                outcomes: Vec::new(),
                provider: runner.provider(),
                timed: None,
                cut_short_after: None,
                reached_gpu: false,
                seed: runner.settings.seed,
                untested: gpu.untested(),
            },
            seed: runner.settings.seed,
            hangs: 0,
            crashes: 0,
            given_up: None,
        }
    }

    pub fn outcome_of(&mut self, case: &Case) -> Result<Outcome> {
        if self.hangs >= MOST_HANGS || self.crashes >= MOST_CRASHES {
            self.given_up = Some("the GPU keeps hanging or crashing".into());
        }
        if self.given_up.is_none() {
            let error = match self.open_and_attempt(case) {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            match self.run.failures().count() {
                0 => return Err(error),
                failed => self.run.cut_short_after = Some(failed),
            }
            self.given_up = Some(error.to_string());
        }
        let why = self.given_up.as_deref().unwrap_or_default();
        Ok(Outcome::failed(format!("not run: {why}")))
    }

    /// An error is always an inconclusive one.
    fn open_and_attempt(&mut self, case: &Case) -> Result<Outcome> {
        let identity = match self
            .run
            .identity
            .clone()
            .filter(|_| self.connection.is_open())
        {
            Some(identity) => identity,
            None => match self.connection.open() {
                Ok(identity) => self.run.identity.insert(identity).clone(),
                Err(error) => {
                    let failed = charge(self.connection.runner, error)?;
                    self.given_up = Some("the GPU does not open".into());
                    self.run.reached_gpu = true;
                    return Ok(Outcome::failed(format!(
                        "opening the GPU: {}",
                        failed.detail
                    )));
                }
            },
        };
        self.attempt(case, &identity.target)
    }

    fn attempt(&mut self, case: &Case, target: &Target) -> Result<Outcome> {
        let (runner, gpu) = (self.connection.runner, self.connection.gpu);
        let lacks_peer = case.is_peer_link() || (case.needs_peer && gpu.peer.is_none());
        if lacks_peer && case.why_unsupported(target).is_none() {
            return Ok(Outcome::new(
                Status::Unsupported,
                "needs a second GPU of the same platform in the run",
            ));
        }
        with_code(runner, case, target, &|| gpu.stopped(), |code| {
            let result = self.run_on_gpu(case, code);
            match &result {
                Ok(_) if case.source().is_some() => (self.hangs, self.crashes) = (0, 0),
                Err(Error::Hung(_)) => self.hangs += 1,
                Err(Error::Crashed(_)) => self.crashes += 1,
                _ => {}
            }
            // A vendor's library brings its own code, so the crossover shows nothing of the compiler's.
            let ran_our_code = !matches!(case.body, Body::Crossover)
                && !matches!(result, Err(Error::CodeRejected { .. }));
            self.run.reached_gpu |= ran_our_code;
            result.or_else(|error| charge(runner, error))
        })
    }

    fn run_on_gpu(&mut self, case: &Case, code: PathBuf) -> Result<Outcome> {
        let runner = self.connection.runner;
        let chip = runner.chip_lock(self.connection.gpu);
        if let Body::Crossover = case.body {
            let _alone_on_the_chip = self.connection.acquire(|| chip.try_write())?;
            let timed = sweep::measure(&mut self.connection, code, &mut self.run.provider)?;
            return Ok(self.run.timed.insert(timed).outcome());
        }
        let _beside_siblings = self.connection.acquire(|| chip.try_read())?;
        if let Body::Command { command, limit } = case.body {
            let _while_cpu_is_not_timed = self.connection.acquire(|| runner.quiet.try_read())?;
            return check::run(self.connection.gpu, command, limit);
        }
        let request = Request::Run {
            case: case.name.into(),
            code,
            options: Options {
                seed: self.seed,
                vram_limit: runner.settings.vram_limit,
                shares_chip: runner.shares_chip_with_a_job(self.connection.gpu),
                case_timeout: runner.settings.case_timeout,
            },
        };
        self.connection.call(&request, runner.settings.case_timeout)
    }
}

/// Waits for the case's code, and calls `run` if it built and should have.
fn with_code(
    runner: &Runner,
    case: &Case,
    target: &Target,
    stopped: &dyn Fn() -> bool,
    run: impl FnOnce(PathBuf) -> Result<Outcome>,
) -> Result<Outcome> {
    if let Some(why) = case.why_unsupported(target) {
        return Ok(Outcome::new(Status::Unsupported, why));
    }
    let symbol = case.source().map_or(SUPPORT.into(), |_| case.symbol());
    let (built, compile_ns) = runner.builds.wait(target, &symbol, stopped)?;
    let has_code = matches!(built, Built::Code(_));
    let outcome = judge(case.expectation(target), built, run)?;
    if outcome.status == Status::Fail && !has_code {
        headroom::check(runner.scratch())?;
    }
    Ok(Outcome {
        compile_ns: outcome.compile_ns + case.source().map_or(0, |_| compile_ns),
        ..outcome
    })
}

/// Fails the case, unless the node's circumstances could be to blame. They never are for a wrong answer.
pub(super) fn charge(runner: &Runner, error: Error) -> Result<Outcome> {
    if error.is_inconclusive() {
        return Err(error);
    } else if !matches!(error, Error::Wrong(_)) {
        headroom::check(runner.scratch())?;
    }
    Ok(Outcome::failed(error.to_string()))
}
