//! `rocm-probe qualify`: tests the GPUs that the agent asks for, by the protocol of [`rocm_contract::probe`].

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use rocm_contract::{
    check::Check,
    identity::{Combination, Toolchain},
    probe::{
        Finding, GpuReport, LinkReport, PROTOCOL_VERSION, REPORT_FILE, REQUEST_FILE, Report,
        Request, RequestedGpu, Soak, Tested, lock_file, record_file, stop_file,
    },
    results::Coverage,
};
use rocm_gpu::{Backend, Error, Result};
use rocm_host::installs::{Install, overrides_in_env};

use super::{
    flags::{BudgetFlag, RuntimeFlags},
    pending_file::PendingFile,
};
use crate::{
    machine::{self, SysfsGpu},
    record::{Record, VendorAbsent},
    runner::{self, End, GpuRun, GpuUnderTest, LinkFindings, Runner, Settings, Timed, soak},
    suite::{
        self,
        harness::{Body, Case},
    },
};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// Test the GPUs that the node agent asks for, and leave it a report
#[derive(Debug, clap::Args)]
pub struct Qualify {
    /// The folder that holds the agent's request
    #[arg(long)]
    dir: PathBuf,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    budget: BudgetFlag,
    /// A command to run on each GPU as a further case, written as an entry of a toolchain's checks
    #[arg(long, value_name = "JSON", value_parser = check_case)]
    check: Vec<&'static Case>,
}

/// Cases last as long as the process.
fn check_case(json: &str) -> std::result::Result<&'static Case, String> {
    let check: Check = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let limit = check
        .time_limit()
        .ok_or("the timeout must be a positive duration, such as 90s")?;
    let name = check.case_name().leak();
    let command = check.command.leak();
    // The suite that brought checks. A review of an earlier one cannot have seen any.
    let case = Case::new(name, "A user's command", Body::Command { command, limit }).since(2);
    Ok(Box::leak(Box::new(case)))
}

impl Qualify {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let request = read_request(&self.dir.join(REQUEST_FILE))?;
        let report_file = PendingFile::create(&self.dir.join(REPORT_FILE))?;
        let install = machine::find_install(self.runtime.rocm_path.as_deref());
        let toolchain = install
            .iter()
            .flatten()
            .find_map(|install| install.toolchain(&overrides_in_env()));
        let (findings, links) = install
            .map_err(|error| Error::Absent(error.to_string()))
            .and_then(|install| self.test_all(install.as_ref(), toolchain.as_ref(), &request))
            .unwrap_or_else(|error| {
                let finding = Finding::Inconclusive(error.to_string());
                (vec![finding; request.gpus.len()], Vec::new())
            });
        let gpus = request.gpus.into_iter().zip(findings);
        report_file.finish(&serde_json::to_string(&Report {
            version: PROTOCOL_VERSION,
            toolchain,
            gpus: gpus
                .map(|(gpu, finding)| GpuReport {
                    id: gpu.id,
                    finding,
                })
                .collect(),
            links,
        })?)?;
        Ok(ExitCode::SUCCESS)
    }

    fn test_all(
        &self,
        install: Option<&Install>,
        toolchain: Option<&Toolchain>,
        request: &Request,
    ) -> Result<(Vec<Finding>, Vec<LinkReport>)> {
        let gpus = &request.gpus;
        let cases = suite::all().chain(self.check.iter().copied());
        let mut settings = self.runtime.settings(cases.collect());
        settings.vram_limit = settings.vram_limit.or(request.vram_limit);
        let settings = self.budget.with_crossover(settings, None);
        let runner = Runner::new(Backend::Hip, install, settings, gpus.len())?;
        machine::check_permission("/dev/kfd")?;
        let job = Job {
            dir: &self.dir,
            runner: &runner,
            install,
            toolchain,
            compiler_build: install.and_then(|install| install.compiler_build.clone()),
            vendor_absent: VendorAbsent::observe(&runner),
            reachable: machine::reachable_gpus(),
        };
        let chip = |gpu: &RequestedGpu| Some(job.sysfs(gpu).ok()?.chip.clone());
        let mut tests = runner::for_each_gpu(gpus, runner.gpus_at_once, chip, |gpu| job.test(gpu));
        // After every suite, so that no soak disturbs another GPU's timings.
        if gpus.iter().any(|gpu| gpu.soak.is_some()) {
            let tested: Vec<_> = gpus.iter().zip(&tests).collect();
            let soaks = runner::for_each_gpu(
                &tested,
                runner.gpus_at_once,
                |(gpu, _)| chip(gpu),
                |(gpu, test)| {
                    let soak = gpu.soak.as_ref()?;
                    let test = test.as_ref().ok().filter(|test| test.is_fit_for(soak))?;
                    Some(job.soak(gpu, soak, &test.run))
                },
            );
            for (test, soaked) in tests.iter_mut().zip(soaks) {
                if let Some(soaked) = soaked {
                    *test = soaked;
                }
            }
        }

        let links = job.test_links(request, &tests);
        let requested = || gpus.iter().chain(&request.peers);
        let all: Vec<SysfsGpu> = requested()
            .flat_map(|gpu| job.sysfs(gpu).cloned())
            .collect();
        let cases = &runner.settings.cases;
        let finding = |(gpu, test): (&RequestedGpu, Result<Test>)| -> Result<Finding> {
            let (test, sysfs) = (test?, job.sysfs(gpu)?);
            let coverage = links.cover(test.run.coverage(), sysfs, &all, cases);
            Ok(Finding::Tested(Box::new(job.conclude(gpu, test, coverage))))
        };
        let findings = gpus.iter().zip(tests).map(finding);
        let findings = findings
            .map(|found| found.unwrap_or_else(|error| Finding::Inconclusive(error.to_string())));
        let agents_id = |sysfs: &SysfsGpu| {
            let gpu = requested().find(|gpu| gpu.render_minor == sysfs.render_minor);
            gpu.map(|gpu| gpu.id.clone()).unwrap_or_default()
        };
        Ok((findings.collect(), links.reports(cases, agents_id)))
    }
}

/// One GPU's run, before its links are tested.
struct Test {
    tested: Tested,
    run: GpuRun,
    /// As it was saved.
    record: Option<Record>,
}

impl Test {
    /// A GPU that has failed already needs no soak.
    fn is_fit_for(&self, soak: &Soak) -> bool {
        self.run.failures().all(|(case, _)| is_excused(case, soak))
    }
}

fn is_excused(case: &Case, soak: &Soak) -> bool {
    soak.excused.iter().any(|name| name == case.name)
}

/// What the tests of one request have in common.
struct Job<'a> {
    dir: &'a Path,
    runner: &'a Runner,
    install: Option<&'a Install>,
    toolchain: Option<&'a Toolchain>,
    compiler_build: Option<String>,
    vendor_absent: VendorAbsent,
    reachable: Vec<SysfsGpu>,
}

impl Job<'_> {
    fn sysfs(&self, gpu: &RequestedGpu) -> Result<&SysfsGpu> {
        let minor = gpu.render_minor;
        let found = self.reachable.iter().find(|one| one.render_minor == minor);
        found.ok_or_else(|| machine::why_unreachable(minor))
    }

    /// Takes the GPU's lock, unless the agent wants it back.
    fn take(&self, requested: &RequestedGpu) -> Result<GpuUnderTest> {
        let (id, sysfs) = (&requested.id, self.sysfs(requested)?);
        let mut gpu = GpuUnderTest {
            sysfs: Some(sysfs.clone()),
            stop_file: Some(self.dir.join(stop_file(id))),
            ..GpuUnderTest::default()
        };
        // The lock is never undone, only closed, so it lasts until the last worker that inherited it is gone.
        gpu.lock = Some(Arc::new(lock(&self.dir.join(lock_file(id)), &gpu)?));
        Ok(gpu)
    }

    fn test_links(&self, request: &Request, tests: &[Result<Test>]) -> LinkFindings {
        let is_fit = |test: &Result<Test>| {
            test.as_ref()
                .is_ok_and(|test| runner::can_test_links(&test.run))
        };
        let fit = request
            .gpus
            .iter()
            .zip(tests)
            .filter(|(_, test)| is_fit(test));
        let lent = request.peers.iter().map(|gpu| (gpu, false));
        let end = |(requested, is_under_test)| {
            let gpu = self.take(requested).ok()?;
            Some(End {
                sysfs: gpu.sysfs.clone()?,
                gpu,
                is_under_test,
            })
        };
        let ends = fit.map(|(gpu, _)| (gpu, true)).chain(lent).filter_map(end);
        let links = runner::test_links(self.runner, ends.collect());
        if let Some(reason) = &links.interruption {
            eprintln!("some links were not tested: {reason}");
        }
        links
    }

    fn test(&self, requested: &RequestedGpu) -> Result<Test> {
        let sysfs = self.sysfs(requested)?;
        let gpu = self.take(requested)?;
        let run = runner::execute(self.runner, &gpu, &|_, _, _| ())?;
        if !run.reached_gpu {
            let (gfx, why) = (&sysfs.platform.gfx, run.first_failure());
            return Err(Error::Unloadable(format!(
                "the toolchain builds or loads nothing for {gfx}: {why}"
            )));
        }
        self.sum_up(requested, run)
    }

    /// Soaks a GPU that has had its `suite`, and adds what fails to that run.
    fn soak(&self, requested: &RequestedGpu, soak: &Soak, suite: &GpuRun) -> Result<Test> {
        let mut cases = soak::cases();
        cases.retain(|case| !is_excused(case, soak));
        let settings = Settings {
            cases,
            ..self.runner.settings.clone()
        };
        let runner = Runner::new(Backend::Hip, self.install, settings, 1)?;
        let gpu = self.take(requested)?;
        let duration = Duration::from_secs(soak.seconds.into());
        let (soaked, progress) = soak::run(&runner, &gpu, duration, &|_| ())?;
        let mut run = suite.clone();
        for (case, outcome) in soaked.failures() {
            match run
                .outcomes
                .iter_mut()
                .find(|(own, _)| own.name == case.name)
            {
                Some((_, passed)) => passed.clone_from(outcome),
                None => run.outcomes.push((case, outcome.clone())),
            }
        }
        let mut test = self.sum_up(requested, run)?;
        test.tested.soaked_seconds = u32::try_from(progress.elapsed.as_secs()).ok();
        Ok(test)
    }

    /// The caller holds the GPU's lock.
    fn sum_up(&self, requested: &RequestedGpu, run: GpuRun) -> Result<Test> {
        let (id, sysfs) = (&requested.id, self.sysfs(requested)?);
        let mut conformance = runner::conformance(&run.outcomes)?;
        conformance.compiler_build.clone_from(&self.compiler_build);
        let combination = self
            .toolchain
            .map(|toolchain| Combination::new(&sysfs.platform, toolchain));
        let record = Record::new(&run, combination, self.vendor_absent.clone());
        // Saved while the lock is held, so that an agent which gets the lock can tell that a finding is on its way.
        let record = record.filter(|record| self.save(id, record));
        let tested = Tested {
            conformance,
            cut_short_after: run.cut_short_after,
            crossover: run.timed.as_ref().map(Timed::crossover),
            rates: run
                .timed
                .as_ref()
                .map(|timed| timed.rates)
                .unwrap_or_default(),
            seed: Some(run.seed),
            ..Tested::default()
        };
        Ok(Test {
            tested,
            run,
            record,
        })
    }

    /// Gives the result and its record the `coverage` that includes the GPU's links.
    fn conclude(&self, gpu: &RequestedGpu, test: Test, coverage: Coverage) -> Tested {
        let record_digest = test.record.map(|saved| {
            let mut whole = saved.clone();
            whole.coverage = Some(coverage);
            whole.seal();
            let is_replaced = whole != saved && self.save(&gpu.id, &whole);
            if is_replaced {
                whole.digest
            } else {
                saved.digest
            }
        });
        Tested {
            coverage: Some(coverage),
            record_digest,
            ..test.tested
        }
    }

    fn save(&self, id: &str, record: &Record) -> bool {
        let file = PendingFile::create(&self.dir.join(record_file(id)));
        file.and_then(|file| file.finish(&record.to_json()))
            .inspect_err(|error| eprintln!("{error:#}"))
            .is_ok()
    }
}

fn read_request(path: &Path) -> anyhow::Result<Request> {
    let read = || anyhow::Ok(serde_json::from_slice::<Request>(&fs::read(path)?)?);
    let request = read().with_context(|| format!("cannot read {}", path.display()))?;
    let version = request.version;
    ensure!(
        version == PROTOCOL_VERSION,
        "the request has version {version}, and this probe speaks {PROTOCOL_VERSION}"
    );
    ensure!(
        request
            .gpus
            .iter()
            .chain(&request.peers)
            .all(|gpu| !gpu.id.contains('/')),
        "a GPU's ID must not contain a slash"
    );
    Ok(request)
}

fn lock(path: &Path, gpu: &GpuUnderTest) -> Result<File> {
    let failed = |error| Error::Environment(format!("cannot lock {}: {error}", path.display()));
    let file = File::open(path).map_err(failed)?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            _ if gpu.stopped() => return Err(Error::Stopped),
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(50));
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Error::Environment(
                    "busy: another probe holds the GPU".into(),
                ));
            }
        }
    }
}
