//! `rocm-probe crossover`: the timings.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::ensure;
use comfy_table::{CellAlignment, Table, presets};
use rocm_contract::results::Rates;
use rocm_gpu::{Backend, Provider, portable};
use serde::Serialize;

use super::flags::{BudgetFlag, DeviceFlags};
use crate::{
    crossover::{Measurement, Timing},
    record::Cpu,
    runner::{self, Answer},
    suite,
};

/// Find the matrix size from which the GPU beats the CPU, and measure the GPU's rates
#[derive(Debug, clap::Args)]
pub struct Crossover {
    #[command(flatten)]
    devices: DeviceFlags,
    /// What computes the GPU's side. `auto` is the vendor's library, or else the probe's own kernel
    #[arg(long, ignore_case = true, default_value = "auto")]
    provider: Asked,
    #[command(flatten)]
    budget: BudgetFlag,
    /// The output format
    #[arg(short, long, ignore_case = true, default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Asked {
    Auto,
    Rocblas,
    Cublas,
    Tiled,
    Wgpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Printed {
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(flatten)]
    timed: Option<Timings>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timings {
    provider: Provider,
    target: String,
    adapter: String,
    cpu: Cpu,
    measurements: Vec<Measurement>,
    rates: Rates,
    #[serde(skip_serializing_if = "Option::is_none")]
    power_watts: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature_celsius: Option<f64>,
}

impl Crossover {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (provider, implied) = match self.provider {
            Asked::Auto => (None, None),
            Asked::Rocblas => (Some(Provider::Rocblas), Some(Backend::Hip)),
            Asked::Cublas => (Some(Provider::Cublas), Some(Backend::Cuda)),
            Asked::Tiled => (Some(Provider::Tiled), None),
            Asked::Wgpu => (Some(Provider::Wgpu), Some(portable::BACKEND)),
        };
        let selection = self.devices.choose_one(implied)?;
        if let Some(provider) = provider {
            let backend = selection.backend;
            ensure!(
                provider.runs_on(backend),
                "{} does not run on the {} back end",
                provider.name(),
                backend.name()
            );
        }
        let settings = self.devices.runtime.settings(vec![&suite::CROSSOVER]);
        let run = selection
            .runner(self.budget.with_crossover(settings, provider))
            .and_then(|runner| runner::execute(&runner, selection.first_gpu()?, &|_, _, _| ()));
        let answer = Answer::of(run, provider.is_some() || self.devices.backend.is_some());
        let status = ExitCode::from(u8::from(!answer.is_success));
        let printed = Printed::from(answer);
        let mut out = io::stdout().lock();
        match self.output {
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&printed)?)?,
            Format::Table => printed.print(&mut out)?,
        }
        Ok(status)
    }
}

impl From<Answer> for Printed {
    fn from(answer: Answer) -> Self {
        let timings = answer.timed.map(|(identity, timed)| Timings {
            provider: timed.provider,
            target: identity.qualified_target(),
            adapter: identity.adapter,
            cpu: Cpu::here(),
            measurements: timed.measurements,
            rates: timed.rates,
            power_watts: timed.readings.power_watts,
            temperature_celsius: timed.readings.temperature_celsius,
        });
        Self {
            label: answer.label,
            reason: timings.as_ref().err().cloned(),
            timed: timings.ok(),
        }
    }
}

impl Printed {
    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Some(timed) = &self.timed else {
            return writeln!(
                out,
                "crossover: {} ({})",
                self.label,
                self.reason.as_deref().unwrap_or_default()
            );
        };
        let Timings {
            adapter,
            target,
            cpu,
            rates,
            ..
        } = timed;
        let provider = timed.provider.name();
        writeln!(
            out,
            "{adapter} ({target}) with {provider}, against {} on {} cores\n",
            cpu.library, cpu.quota_cores
        )?;
        writeln!(out, "{}", table(&timed.measurements))?;
        let thousands = |value: Option<u64>| value.map(|value| value as f64 / 1e3);
        let figures = [
            ("peak GEMM", thousands(rates.gemm_mflops), "GFLOP/s"),
            ("device memory", thousands(rates.memory_mbps), "GB/s"),
            ("upload", thousands(rates.upload_mbps), "GB/s"),
            ("download", thousands(rates.download_mbps), "GB/s"),
            ("launch", thousands(rates.launch_ns), "µs"),
            ("power", timed.power_watts, "W"),
            ("temperature", timed.temperature_celsius, "°C"),
        ];
        writeln!(out)?;
        for (name, value, unit) in figures {
            value.map_or(Ok(()), |value| writeln!(out, "{name}: {value:.1} {unit}"))?;
        }
        writeln!(out, "crossover: {}", self.label)
    }
}

fn table(measurements: &[Measurement]) -> Table {
    let cell = |time: Timing| {
        let (median, half_spread) = (time.median_ns as f64 / 1e3, time.spread_ns as f64 / 2e3);
        format!("{median:.1} ± {half_spread:.1}")
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(["N", "CPU µs", "GPU WITH COPIES µs", "GPU RESIDENT µs"]);
    for measured in measurements {
        table.add_row([
            measured.n.to_string(),
            measured.cpu.map_or("-".into(), cell),
            cell(measured.gpu_with_copies),
            cell(measured.gpu_resident),
        ]);
    }
    for column in table.column_iter_mut() {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}
