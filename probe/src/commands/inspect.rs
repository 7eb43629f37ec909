//! `rocm-probe inspect`: a node's contract, from sysfs or from saved tool output.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, builder::NonEmptyStringValueParser};
use rocm_inspect::{
    node::NodeFacts,
    report::{self, Requirements},
    tools::{self, Output},
};

use super::flags::RootFlags;

/// Print a node's GPUs, toolchains, fingerprints and labels, without running anything on a GPU.
#[derive(Debug, Args)]
pub struct Inspect {
    #[command(flatten)]
    root: RootFlags,
    /// Show the node's GPUs with this install of the machine that the command runs on, before the node's own.
    #[arg(long, value_name = "DIR", requires = "host_root")]
    try_local_rocm: Option<PathBuf>,
    /// Read the saved output of rocminfo, rocm-smi, amd-smi, hipcc --version or hipconfig --full in place of this
    /// machine. Repeatable; - is standard input.
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// Also run those programs, and report where they disagree with sysfs.
    #[arg(long, conflicts_with = "from")]
    tools: bool,
    /// How long each program may run.
    #[arg(long, value_name = "SECONDS", default_value_t = 15, requires = "tools")]
    tool_timeout: u16,
    /// Take the first install with this major version, or exit 1. Another minor or patch version is a warning.
    #[arg(long, value_name = "VERSION", value_parser = version)]
    require_rocm: Option<String>,
    /// Exit 1 unless the selected install's HIP patch number is exactly this, such as 42134.
    #[arg(long, value_name = "NUMBER")]
    require_hip_patch: Option<u32>,
    /// Exit 1 unless this is the primary device's gfx target, or whole words of its name, such as "RX 7800 XT".
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    require_device: Option<String>,
    /// The report's format.
    #[arg(short, long, value_enum, ignore_case = true, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
}

fn version(text: &str) -> Result<String, &'static str> {
    let is_version = text.starts_with(|first: char| first.is_ascii_digit());
    is_version
        .then(|| text.to_owned())
        .ok_or("expected a version such as 6.2.2")
}

impl Inspect {
    pub fn run(self) -> Result<ExitCode> {
        let required_rocm = self.require_rocm.as_deref();
        let mut outputs = saved_outputs(&self.from)?;
        let node = self.read_node()?;
        if let Some(node) = node.as_ref().filter(|_| self.tools) {
            let install = node.chosen_install(required_rocm);
            let timeout = Duration::from_secs(self.tool_timeout.into());
            outputs = tools::run_all(install.map(|install| &*install.path), timeout);
        }
        let mut report = report::assemble(node.as_ref(), &outputs, required_rocm);
        let requirements = Requirements {
            rocm: self.require_rocm,
            hip_patch: self.require_hip_patch,
            device: self.require_device,
        };
        let unmet = requirements.check(&report);
        report
            .problems
            .extend(unmet.warnings.iter().chain(&unmet.failures).cloned());
        let text = match self.output {
            Format::Table => report.to_table(),
            Format::Json => report.to_json()?,
            Format::Yaml => report.to_yaml()?,
            Format::Markdown => report.to_markdown(),
        };
        io::stdout().write_all(text.as_bytes())?;
        for (level, problems) in [("warning", &unmet.warnings), ("error", &unmet.failures)] {
            for problem in problems {
                writeln!(io::stderr(), "{level}: {}", problem.message)?;
            }
        }
        Ok(ExitCode::from(u8::from(!unmet.failures.is_empty())))
    }

    /// Saved output stands in for this machine, and is compared only with a node that is named.
    fn read_node(&self) -> Result<Option<NodeFacts>> {
        if !self.from.is_empty() && self.root.host_root.is_none() {
            ensure!(
                self.root.rocm_path.is_none(),
                "--rocm-path with --from needs --host-root"
            );
            return Ok(None);
        }
        let mut node = self
            .root
            .open()?
            .read()
            .map_err(|error| self.root.explain(error))?;
        if let Some(path) = &self.try_local_rocm {
            node.try_local_install(std::path::absolute(path)?)?;
        }
        Ok(Some(node))
    }
}

fn saved_outputs(paths: &[PathBuf]) -> Result<Vec<Output>> {
    let is_stdin = |path: &Path| path.as_os_str() == "-";
    ensure!(
        paths.iter().filter(|path| is_stdin(path)).count() <= 1,
        "--from - can be given only once"
    );
    let read = |path: &PathBuf| {
        if is_stdin(path) {
            return Output::read("standard input", io::stdin())
                .context("cannot read standard input");
        }
        let origin = path.display().to_string();
        let context = || format!("cannot read {origin}");
        Output::read(&origin, File::open(path).with_context(context)?).with_context(context)
    };
    paths.iter().map(read).collect()
}
