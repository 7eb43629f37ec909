//! `rocm-probe accept`: the suite and the crossover on one GPU, saved as a record.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    thread,
};

use rocm_contract::identity::Combination;
use rocm_gpu::{Error, Result, portable};
use rocm_host::installs::overrides_in_env;

use super::{
    flags::{BudgetFlag, DeviceFlags, Selection},
    pending_file::PendingFile,
    verify,
};
use crate::{
    record::{Record, VendorAbsent},
    runner::{self, GpuRun},
    suite,
};

/// Run the suite and the crossover on one GPU, and write an acceptance record
#[derive(Debug, clap::Args)]
pub struct Accept {
    /// Where to write the record
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    devices: DeviceFlags,
    #[command(flatten)]
    budget: BudgetFlag,
}

impl Accept {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let selection = self.devices.choose_one(None)?;
        let file = PendingFile::create(&self.out)?;
        let (run, record) = match self.test(&selection) {
            Ok(tested) => tested,
            Err(error) => {
                writeln!(io::stderr(), "no record was written: {error}")?;
                return Ok(ExitCode::FAILURE);
            }
        };
        let text = record.to_json();
        file.finish(&text)?;
        for (case, outcome) in run.failures() {
            writeln!(io::stderr(), "{}: {}", case.name, outcome.detail)?;
        }
        verify::report(&self.out, &text, None)
    }

    fn test(&self, selection: &Selection) -> Result<(GpuRun, Record)> {
        let settings = self.devices.runtime.settings(suite::all().collect());
        let runner = selection.runner(self.budget.with_crossover(settings, None))?;
        let gpu = selection.first_gpu()?;
        // The portable back end picks its own adapter, which may not be the GPU that was named.
        let may_open_any_gpu = portable::BUILT_IN && self.devices.device.is_empty();
        let observe = || VendorAbsent {
            portable_answers: may_open_any_gpu.then(|| runner.answers(portable::BACKEND)),
            ..VendorAbsent::observe(&runner)
        };
        let (run, vendor_absent) = thread::scope(|scope| {
            let observer = scope.spawn(|| runner.while_cpu_is_not_timed(observe));
            let run = runner::execute(&runner, gpu, &|_, _, _| ());
            (
                run,
                observer
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        let run = run?;
        let toolchain = selection
            .install
            .as_ref()
            .and_then(|install| install.toolchain(&overrides_in_env()));
        let both = gpu.sysfs.as_ref().zip(toolchain);
        let combination = both.map(|(gpu, toolchain)| Combination::new(&gpu.platform, &toolchain));
        match Record::new(&run, combination, vendor_absent) {
            Some(record) => Ok((run, record)),
            None => Err(Error::Reported(run.first_failure().to_owned())),
        }
    }
}
