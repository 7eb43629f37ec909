//! `rocm-probe soak`: the burn-in.

use std::{cell::Cell, fmt, process::ExitCode, time::Duration};

use jiff::SignedDuration;
use rocm_gpu::{Limit, Result};
use serde::Serialize;

use super::{
    flags::{DeviceFlags, Selection},
    lines::{Format, Printer},
};
use crate::runner::{
    self, GpuUnderTest, Runner, Settings,
    soak::{self, Progress},
};

const LONGEST: Duration = Duration::from_hours(7 * 24);
const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// Keep every GPU's matrix cores and memory at full load, and check every result
#[derive(Debug, clap::Args)]
pub struct Soak {
    /// How long to load each GPU, such as 90s, 10m or 2h
    #[arg(long, default_value = "10m", value_parser = duration)]
    duration: Duration,
    #[command(flatten)]
    devices: DeviceFlags,
    /// The output format
    #[arg(short, long, ignore_case = true, default_value = "table")]
    output: Format,
}

fn duration(text: &str) -> std::result::Result<Duration, &'static str> {
    (text.trim().to_lowercase().parse::<SignedDuration>().ok())
        .and_then(|parsed| Duration::try_from(parsed).ok())
        .filter(|parsed| !parsed.is_zero() && *parsed <= LONGEST)
        .ok_or("expected a time with its unit, such as 90s, 10m or 2h, of at most 168h")
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "progress")]
struct ProgressLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<&'a str>,
    elapsed_s: f64,
    duration_s: f64,
    tflops: Option<f64>,
    temperature_celsius: Option<f64>,
    hottest_celsius: Option<f64>,
    power_watts: Option<f64>,
    clock_mhz: Option<u32>,
    throttled_by: &'a [Limit],
    ever_throttled_by: Vec<Limit>,
}

impl fmt::Display for ProgressLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.device.unwrap_or("0");
        write!(
            f,
            "GPU {device}: {:.0} of {:.0} s",
            self.elapsed_s, self.duration_s
        )?;
        let figures = [
            (self.tflops, "TFLOP/s checked"),
            (self.power_watts, "W"),
            (self.clock_mhz.map(f64::from), "MHz"),
            (self.temperature_celsius, "°C"),
            (self.hottest_celsius, "°C at most"),
        ];
        for (figure, unit) in figures {
            figure.map_or(Ok(()), |figure| write!(f, ", {figure:.0} {unit}"))?;
        }
        for limit in &self.ever_throttled_by {
            let when = if self.throttled_by.contains(limit) {
                ""
            } else {
                " earlier"
            };
            write!(f, ", throttled by {}{when}", limit.name())?;
        }
        Ok(())
    }
}

impl Soak {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let selection = self.devices.choose(None)?;
        let backend = selection.backend;
        anyhow::ensure!(
            !backend.is_portable(),
            "the soak needs hip or cuda, not {}",
            backend.name()
        );
        let settings = self.devices.runtime.settings(soak::cases());
        let printer = Printer::for_soak(self.output, backend, settings.seed);
        if let Err(reason) = self.load_all(&selection, settings, &printer) {
            printer.skip(None, &reason);
        }
        Ok(printer.finish()?)
    }

    fn load_all(&self, selection: &Selection, settings: Settings, printer: &Printer) -> Result<()> {
        let runner = selection.runner(settings)?;
        selection.first_gpu()?;
        runner::for_each_gpu(
            &selection.gpus,
            runner.gpus_at_once,
            GpuUnderTest::chip,
            |gpu| {
                self.load(&runner, gpu, printer);
            },
        );
        Ok(())
    }

    fn load(&self, runner: &Runner, gpu: &GpuUnderTest, printer: &Printer) {
        let device = gpu.sysfs.as_ref().map(|sysfs| sysfs.id.as_str());
        let printed_at = Cell::new(Duration::ZERO);
        let print = |progress: &Progress| {
            printed_at.set(progress.elapsed);
            printer.other(&self.line(device, progress));
        };
        let now_and_then = |progress: &Progress| {
            if progress.elapsed >= printed_at.get() + BETWEEN_LINES {
                print(progress);
            }
        };
        let run = soak::run(runner, gpu, self.duration, &now_and_then).map(|(run, progress)| {
            if progress.elapsed > printed_at.get() {
                print(&progress);
            }
            let target = run.identity.as_ref().map(|identity| &identity.target);
            for (case, outcome) in &run.outcomes {
                printer.case(device, case, target, outcome);
            }
            run
        });
        printer.end_of(gpu, &run);
    }

    fn line<'a>(&self, device: Option<&'a str>, progress: &'a Progress) -> ProgressLine<'a> {
        ProgressLine {
            device,
            elapsed_s: progress.elapsed.as_secs_f64(),
            duration_s: self.duration.as_secs_f64(),
            tflops: progress.teraflops(),
            temperature_celsius: progress.latest.temperature_celsius,
            hottest_celsius: progress.hottest_celsius,
            power_watts: progress.latest.power_watts,
            clock_mhz: progress.latest.clock_mhz,
            throttled_by: &progress.latest.throttled_by,
            ever_throttled_by: progress.throttled_by.iter().copied().collect(),
        }
    }
}
