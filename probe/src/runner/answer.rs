//! What the probe answers when it is asked for a crossover.

use rocm_gpu::{Backend, Error, Identity, InstallFiles, Libraries, Provider, Result};

use super::{
    execute::{GpuRun, execute},
    shared::{GpuUnderTest, Runner, Settings},
    sweep::Timed,
};
use crate::{crossover, suite};

pub struct Answer {
    pub label: String,
    /// The timings, or why there are none.
    pub timed: std::result::Result<(Identity, Timed), String>,
    pub is_success: bool,
}

impl Answer {
    /// `by_name` says that a provider or a back end was asked for, so that the CPU alone will not do.
    pub fn of(run: Result<GpuRun>, by_name: bool) -> Self {
        let untimed = |label: &str, reason, is_success| Self {
            label: label.into(),
            timed: Err(reason),
            is_success,
        };
        match run {
            Ok(GpuRun {
                identity: Some(identity),
                timed: Some(timed),
                ..
            }) => Self {
                label: crossover::label(&timed.measurements),
                timed: Ok((identity, timed)),
                is_success: true,
            },
            Ok(run) => untimed("failed", run.first_failure().to_owned(), false),
            Err(Error::Absent(reason)) if by_name => untimed("not-available", reason, false),
            Err(Error::Absent(reason)) => untimed("cpu/absent", reason, true),
            Err(error) => untimed("inconclusive", error.to_string(), false),
        }
    }
}

/// Runs the crossover as on a machine without the vendor's runtime, whose file it looks for in an empty folder.
pub fn label_without_vendor_library(runner: &Runner, by_name: bool) -> String {
    let backend = match runner.backend() {
        Backend::Vulkan | Backend::Metal => Backend::Hip,
        vendor => vendor,
    };
    let folder = runner.scratch().join("no-libraries");
    let hidden = InstallFiles {
        runtime: Some(folder.join("runtime.so")),
        folder,
        ..InstallFiles::default()
    };
    let mut launcher = runner.launcher.without_gpus();
    launcher.config.libraries = Libraries {
        backend,
        install: Some(hidden),
    };
    let settings = Settings {
        cases: vec![&suite::CROSSOVER],
        provider: by_name.then(|| Provider::preferred(backend)),
        ..runner.settings.clone()
    };
    let runner = Runner::with_launcher(launcher, settings);
    Answer::of(
        execute(&runner, &GpuUnderTest::default(), &|_, _, _| ()),
        by_name,
    )
    .label
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_library_that_is_not_there_gives_the_answers_that_a_record_needs() {
        let label = |error: Error, by_name| Answer::of(Err(error), by_name).label;
        assert_eq!(label(Error::Absent(String::new()), true), "not-available");
        assert_eq!(label(Error::Absent(String::new()), false), "cpu/absent");
        assert_eq!(
            label(Error::Unloadable(String::new()), false),
            "inconclusive"
        );
    }
}
