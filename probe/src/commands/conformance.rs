//! `rocm-probe conformance`: the suite.

use std::process::ExitCode;

use anyhow::ensure;
use rocm_gpu::{Backend, Result, Target};
use wildmatch::WildMatch;

use super::{
    flags::{DeviceFlags, Selection},
    lines::{Format, Mode, Printer},
};
use crate::{
    runner::{self, End, GpuRun, GpuUnderTest, Runner, Settings},
    suite::{
        self,
        harness::{Body, Case},
    },
};

const USUAL_AMD_TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// Run the conformance suite on every GPU, or compile it for targets
#[derive(Debug, clap::Args)]
pub struct Conformance {
    #[command(flatten)]
    devices: DeviceFlags,
    /// Whether to run the cases on a GPU or only compile them [default: execute, or assemble where there is no GPU to
    /// execute on]
    #[arg(long, ignore_case = true)]
    mode: Option<Mode>,
    /// A gfx target to compile for, or in execute mode the only target whose GPUs are tested [default: gfx90a, gfx942,
    /// gfx1030, gfx1100 and gfx1201, or every GPU]
    #[arg(long, value_name = "GFX", value_delimiter = ',')]
    target: Vec<Target>,
    /// Only the cases whose names match, such as 'math.*'
    #[arg(long, value_name = "GLOB")]
    case: Vec<String>,
    /// The output format
    #[arg(short, long, ignore_case = true, default_value = "table")]
    output: Format,
}

impl Conformance {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut selection = self
            .devices
            .choose(self.target.first().map(Target::backend))?;
        let backend = selection.backend;
        for target in &self.target {
            ensure!(
                target.backend() == backend,
                "{target} is no target of the {} back end",
                backend.name()
            );
        }
        selection.gpus.retain(|gpu| self.wants(gpu));
        let no_gpu = self.devices.device.is_empty()
            && (selection.gpus.is_empty() || (backend == Backend::Cuda && !self.target.is_empty()));
        let mode = self.mode.unwrap_or(if no_gpu {
            Mode::Assemble
        } else {
            Mode::Execute
        });
        ensure!(
            mode == Mode::Execute || !backend.is_portable(),
            "{} compiles only on a device",
            backend.name()
        );
        let cases = self.cases(mode)?;
        let targets = self.targets(backend)?;
        let lanes = if mode == Mode::Execute {
            selection.gpus.len()
        } else {
            targets.len()
        };
        let expected = cases.len() * lanes;
        let settings = self.devices.runtime.settings(cases);
        let printer = Printer::new(self.output, backend, mode, settings.seed, expected);
        let result = match mode {
            Mode::Execute => execute(selection, settings, &printer),
            Mode::Assemble => assemble(&selection, settings, &targets, &printer),
        };
        if let Err(reason) = result {
            printer.skip(None, &reason);
        }
        Ok(printer.finish()?)
    }

    fn wants(&self, gpu: &GpuUnderTest) -> bool {
        let Some(sysfs) = gpu.sysfs.as_ref().filter(|_| !self.target.is_empty()) else {
            return true;
        };
        self.target
            .iter()
            .any(|target| target.processor() == sysfs.platform.gfx)
    }

    fn cases(&self, mode: Mode) -> anyhow::Result<Vec<&'static Case>> {
        let applies = |case: &&Case| match case.body {
            Body::Crossover => false,
            _ => mode == Mode::Execute || case.source().is_some(),
        };
        let mut cases: Vec<_> = suite::all().filter(applies).collect();
        let patterns: Vec<WildMatch> = self.case.iter().map(|text| WildMatch::new(text)).collect();
        for pattern in &patterns {
            let known = cases.iter().any(|case| pattern.matches(case.name));
            ensure!(
                known,
                "--case {pattern} matches no case of this mode: names are like int.divide"
            );
        }
        cases.retain(|case| {
            patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(case.name))
        });
        Ok(cases)
    }

    fn targets(&self, backend: Backend) -> anyhow::Result<Vec<Target>> {
        if self.target.is_empty() {
            let usual: &[&str] = if backend == Backend::Hip {
                &USUAL_AMD_TARGETS
            } else {
                &["sm_90"]
            };
            return usual.iter().map(|name| Ok(name.parse()?)).collect();
        }
        let first_mentions = self
            .target
            .iter()
            .enumerate()
            .filter(|(at, target)| !self.target[..*at].contains(target));
        Ok(first_mentions.map(|(_, target)| target.clone()).collect())
    }
}

fn assemble(
    selection: &Selection,
    settings: Settings,
    targets: &[Target],
    printer: &Printer,
) -> Result<()> {
    runner::assemble(
        &selection.runner(settings)?,
        targets,
        &|case, target, outcome| {
            printer.case(None, case, target, outcome);
        },
    )
}

fn execute(mut selection: Selection, settings: Settings, printer: &Printer) -> Result<()> {
    let runner = selection.runner(settings)?;
    selection.first_gpu()?;
    // HIP loads a module on every device that it sees, so a peer must be of the same platform.
    let all: Vec<_> = selection
        .gpus
        .iter()
        .filter_map(|gpu| gpu.sysfs.clone())
        .collect();
    for (at, (gpu, own)) in selection.gpus.iter_mut().zip(&all).enumerate() {
        let mut others = all[at + 1..].iter().chain(&all[..at]);
        gpu.peer = others
            .find(|other| other.platform == own.platform)
            .map(|other| other.ordinal);
    }
    let runs = runner::for_each_gpu(
        &selection.gpus,
        runner.gpus_at_once,
        GpuUnderTest::chip,
        |gpu| {
            let id = gpu.sysfs.as_ref().map(|sysfs| sysfs.id.as_str());
            runner::execute(&runner, gpu, &|case, target, outcome| {
                if !case.is_peer_link() {
                    printer.case(id, case, target, outcome);
                }
            })
        },
    );
    finish_with_links(&runner, &selection.gpus, &runs, printer);
    Ok(())
}

/// Tests the links between the GPUs, and prints for each GPU those cases and then all that its run covered.
fn finish_with_links(
    runner: &Runner,
    gpus: &[GpuUnderTest],
    runs: &[Result<GpuRun>],
    printer: &Printer,
) {
    let end = |(gpu, run): (&GpuUnderTest, &Result<GpuRun>)| {
        let is_fit = run.as_ref().is_ok_and(runner::can_test_links);
        Some(End {
            sysfs: gpu.sysfs.clone().filter(|_| is_fit)?,
            gpu: GpuUnderTest::default(),
            is_under_test: true,
        })
    };
    let links = runner::test_links(runner, gpus.iter().zip(runs).filter_map(end).collect());
    if let Some(reason) = &links.interruption {
        printer.skip(None, reason);
    }
    let all: Vec<_> = gpus.iter().filter_map(|gpu| gpu.sysfs.clone()).collect();
    let cases = &runner.settings.cases;
    for (gpu, result) in gpus.iter().zip(runs) {
        let Ok(run) = result else {
            printer.end_of(gpu, result);
            continue;
        };
        let sysfs = gpu.sysfs.as_ref();
        let id = sysfs.map(|sysfs| sysfs.id.as_str());
        let target = run.identity.as_ref().map(|found| &found.target);
        for (case, alone) in run.outcomes.iter().filter(|(case, _)| case.is_peer_link()) {
            let outcome = sysfs.and_then(|own| links.outcome(case, own));
            printer.case(id, case, target, outcome.as_ref().unwrap_or(alone));
        }
        let with_links = sysfs.map(|own| links.cover(run.coverage(), own, &all, cases));
        printer.coverage(id, with_links.unwrap_or_else(|| run.coverage()));
    }
}
