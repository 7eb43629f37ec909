//! The suite's output: JSON Lines, or a table whose rows appear as cases end.

use std::{
    fmt,
    io::{self, Write},
    process::ExitCode,
    sync::{Mutex, PoisonError},
    time::Instant,
};

use indicatif::{ProgressBar, ProgressDrawTarget};
use rocm_contract::results::Coverage;
use rocm_gpu::{Backend, Error, Result, Target};
use serde::Serialize;

use crate::{
    runner::{GpuRun, GpuUnderTest},
    suite::{
        SUITE_VERSION,
        harness::{Case, Outcome, Status, nanoseconds, size},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Jsonl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Run each case on a GPU
    Execute,
    /// Only compile, and check each code object's target
    Assemble,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Line<'a> {
    Case {
        name: &'a str,
        category: &'a str,
        target: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        device: Option<&'a str>,
        #[serde(flatten)]
        outcome: &'a Outcome,
    },
    Skip {
        backend: Backend,
        #[serde(skip_serializing_if = "Option::is_none")]
        device: Option<&'a str>,
        reason: String,
    },
    Summary {
        backend: Backend,
        mode: Mode,
        suite_version: u32,
        #[serde(flatten)]
        totals: Totals,
        wall_ns: u64,
        seed: u32,
        coverage: &'a [GpuCoverage],
    },
}

#[derive(Serialize)]
struct GpuCoverage {
    /// On a back end that tests only its first device, `0`.
    device: String,
    units_tested: u32,
    units_total: u32,
    vram_tested_bytes: u64,
    vram_total_bytes: u64,
    links_tested: u32,
    links_total: u32,
}

impl fmt::Display for GpuCoverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "GPU {}: tested {} of {} compute units, {} of {} of VRAM, and {} of {} links",
            self.device,
            self.units_tested,
            self.units_total,
            size(self.vram_tested_bytes),
            size(self.vram_total_bytes),
            self.links_tested,
            self.links_total
        )
    }
}

#[derive(Clone, Copy, Default, Serialize)]
struct Totals {
    total: usize,
    pass: usize,
    fail: usize,
    unsupported: usize,
    invalid: usize,
    assembled: usize,
    skip: usize,
    compile_ns: u64,
    launch_read_ns: u64,
}

pub struct Printer {
    format: Format,
    backend: Backend,
    mode: Mode,
    /// Shown only below a table on a terminal.
    progress: ProgressBar,
    start: Instant,
    totals: Mutex<Totals>,
    seed: u32,
    coverage: Mutex<Vec<GpuCoverage>>,
}

impl Printer {
    pub fn new(format: Format, backend: Backend, mode: Mode, seed: u32, expected: usize) -> Self {
        let screen = match format {
            Format::Table => ProgressDrawTarget::stdout(),
            Format::Jsonl => ProgressDrawTarget::hidden(),
        };
        let printer = Self {
            mode,
            progress: ProgressBar::with_draw_target(Some(expected as u64), screen),
            ..Self::for_soak(format, backend, seed)
        };
        if format == Format::Table {
            let _ = printer.write(&row(["STATUS", "CASE", "TARGET", "DEVICE", "DETAIL"]));
        }
        printer
    }

    /// With no heading and no bar, since its cases all end together.
    pub fn for_soak(format: Format, backend: Backend, seed: u32) -> Self {
        Self {
            format,
            backend,
            mode: Mode::Execute,
            progress: ProgressBar::hidden(),
            start: Instant::now(),
            totals: Mutex::default(),
            seed,
            coverage: Mutex::default(),
        }
    }

    /// Prints a line of a command's own, which counts towards nothing.
    pub fn other(&self, line: &(impl Serialize + fmt::Display)) {
        let _ = self.write(&match self.format {
            Format::Jsonl => serde_json::to_string(line).unwrap_or_default(),
            Format::Table => line.to_string(),
        });
    }

    pub fn case(
        &self,
        device: Option<&str>,
        case: &Case,
        target: Option<&Target>,
        outcome: &Outcome,
    ) {
        let target = target.map(Target::processor);
        self.count(
            &Line::Case {
                name: case.name,
                category: case.category(),
                target,
                device,
                outcome,
            },
            |totals| {
                *match outcome.status {
                    Status::Pass => &mut totals.pass,
                    Status::Fail => &mut totals.fail,
                    Status::Unsupported => &mut totals.unsupported,
                    Status::Invalid => &mut totals.invalid,
                    Status::Assembled => &mut totals.assembled,
                } += 1;
                totals.total += 1;
                totals.compile_ns += outcome.compile_ns;
                totals.launch_read_ns += outcome.launch_read_ns;
            },
        );
    }

    pub fn skip(&self, device: Option<&str>, reason: &Error) {
        self.count(
            &Line::Skip {
                backend: self.backend,
                device,
                reason: reason.to_string(),
            },
            |totals| {
                totals.skip += 1;
            },
        );
    }

    /// Takes the end of one GPU's run. One that was inconclusive is a skip, and covers nothing.
    pub fn end_of(&self, gpu: &GpuUnderTest, run: &Result<GpuRun>) {
        let device = gpu.sysfs.as_ref().map(|sysfs| sysfs.id.as_str());
        match run {
            Ok(run) => self.coverage(device, run.coverage()),
            Err(reason) => {
                self.skip(device, reason);
                self.coverage(device, gpu.untested());
            }
        }
    }

    pub fn coverage(&self, device: Option<&str>, coverage: Coverage) {
        let mut all = self.coverage.lock().unwrap_or_else(PoisonError::into_inner);
        all.push(GpuCoverage {
            device: device.unwrap_or("0").into(),
            units_tested: coverage.units_tested,
            units_total: coverage.units_total,
            vram_tested_bytes: coverage.vram_tested_bytes,
            vram_total_bytes: coverage.vram_total_bytes,
            links_tested: coverage.links_tested,
            links_total: coverage.links_total,
        });
        all.sort_by(|one, other| one.device.cmp(&other.device));
    }

    /// Prints the summary. What was skipped did not pass, so it gives the same exit status as a failure.
    pub fn finish(self) -> io::Result<ExitCode> {
        let totals = *self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        let (backend, mode, wall_ns) = (self.backend, self.mode, nanoseconds(self.start.elapsed()));
        self.progress.finish_and_clear();
        self.write(&self.text(&Line::Summary {
            backend,
            mode,
            suite_version: SUITE_VERSION,
            totals,
            wall_ns,
            seed: self.seed,
            coverage: &self.coverage.lock().unwrap_or_else(PoisonError::into_inner),
        })?)?;
        Ok(ExitCode::from(u8::from(totals.fail + totals.skip > 0)))
    }

    // If the output is closed, the summary finds that out too.
    fn count(&self, line: &Line, update: impl FnOnce(&mut Totals)) {
        let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        update(&mut totals);
        let _ = self.text(line).and_then(|text| self.write(&text));
        self.progress.set_position(totals.total as u64);
    }

    fn text(&self, line: &Line) -> io::Result<String> {
        Ok(match (self.format, line) {
            (Format::Jsonl, _) => serde_json::to_string(line)?,
            (
                _,
                Line::Case {
                    name,
                    target,
                    device,
                    outcome,
                    ..
                },
            ) => row([
                &outcome.status.to_string(),
                name,
                target.unwrap_or("-"),
                device.unwrap_or("-"),
                &outcome.detail,
            ]),
            (_, Line::Skip { device, reason, .. }) => {
                row(["skip", "*", "-", device.unwrap_or("-"), reason])
            }
            (
                _,
                Line::Summary {
                    totals,
                    wall_ns,
                    seed,
                    coverage,
                    ..
                },
            ) => {
                let Totals {
                    pass,
                    fail,
                    unsupported,
                    invalid,
                    assembled,
                    skip,
                    ..
                } = totals;
                let covered: Vec<_> = coverage.iter().map(|gpu| format!("{gpu}\n")).collect();
                format!(
                    "\n{}{pass} passed, {fail} failed, {unsupported} unsupported, {invalid} invalid, \
                     {assembled} assembled, {skip} skipped, in {:.1} s, with seed {seed}",
                    covered.concat(),
                    *wall_ns as f64 / 1e9
                )
            }
        })
    }

    fn write(&self, text: &str) -> io::Result<()> {
        self.progress.suspend(|| writeln!(io::stdout(), "{text}"))
    }
}

fn row([status, case, target, device, detail]: [&str; 5]) -> String {
    format!("{status:<12} {case:<32} {target:<8} {device:<13} {detail}")
        .trim_end()
        .replace(rocm_contract::text::is_unprintable, " ")
}
