//! Flags that several subcommands share.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rocm_contract::probe::parse_vram_limit;
use rocm_gpu::{Backend, Error, Provider, Result};
use rocm_host::installs::{DiscoveryError, Install};
use rocm_inspect::node::Root;

use crate::{
    machine,
    runner::{GpuUnderTest, Runner, Settings},
    suite::harness::Case,
};

#[derive(Debug, clap::Args)]
pub struct RootFlags {
    /// Read the node whose root is this folder, or this snapshot, in place of this machine.
    #[arg(long, value_name = "DIR")]
    pub host_root: Option<PathBuf>,
    /// A ROCm install of the node, to take before Python's, those in CUBECL_ROCM_PATH, ROCM_PATH and HIP_PATH, and
    /// the usual places.
    #[arg(long, value_name = "DIR", env = "ROCM_PROBE_ROCM_PATH")]
    pub rocm_path: Option<PathBuf>,
}

impl RootFlags {
    pub fn open(&self) -> anyhow::Result<Root> {
        let path = self.host_root.as_deref().unwrap_or(Path::new("/"));
        Root::open(path, self.rocm_path.as_deref())
            .with_context(|| format!("cannot read --host-root {}", path.display()))
    }

    pub fn explain(&self, error: DiscoveryError) -> anyhow::Error {
        match (&self.host_root, &error) {
            (Some(root), DiscoveryError::Missing(_) | DiscoveryError::NoRocm(_)) => anyhow!(
                "{error}. Paths are read inside {}: for an install of this machine, use inspect --try-local-rocm",
                root.display()
            ),
            _ => error.into(),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct RuntimeFlags {
    /// The ROCm install to test [default: that in the packages of the Python on PATH, ROCM_PATH, /opt/rocm, then the
    /// other usual places]
    #[arg(long, value_name = "DIR", env = "ROCM_PROBE_ROCM_PATH")]
    pub rocm_path: Option<PathBuf>,
    /// How long one case may take before it counts as hung
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub case_timeout: Duration,
    /// Test no more VRAM than this, such as 64Mi or 8GiB [default: all that is free]
    #[arg(long, value_name = "BYTES", value_parser = parse_vram_limit)]
    vram_limit: Option<u64>,
    /// The seed of the data that differs from run to run, to repeat an earlier run [default: a random one]
    #[arg(long)]
    seed: Option<u32>,
}

#[derive(Debug, clap::Args)]
pub struct BudgetFlag {
    /// Stop timing larger matrices after about this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    crossover_budget: Duration,
}

#[derive(Debug, clap::Args)]
pub struct DeviceFlags {
    /// The stack through which to reach the GPU [default: hip, or cuda where NVIDIA's is the only GPU driver]
    #[arg(long, ignore_case = true, value_parser = backend())]
    pub backend: Option<Backend>,
    /// An AMD GPU, by the ID that `inspect` gives
    #[arg(long, value_name = "ID")]
    pub device: Vec<String>,
    #[command(flatten)]
    pub runtime: RuntimeFlags,
}

fn backend() -> impl TypedValueParser<Value = Backend> {
    PossibleValuesParser::new(Backend::ALL.map(Backend::name)).try_map(|text| {
        let is_named = |backend: &Backend| backend.name().eq_ignore_ascii_case(&text);
        Backend::ALL
            .into_iter()
            .find(is_named)
            .ok_or("unknown back end")
    })
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|number| (0.001..=86_400.0).contains(number));
    number
        .map(Duration::from_secs_f64)
        .ok_or("expected a number of seconds, from 0.001 to 86400")
}

impl RuntimeFlags {
    /// For a run with no crossover.
    pub fn settings(&self, cases: Vec<&'static Case>) -> Settings {
        Settings {
            cases,
            case_timeout: self.case_timeout,
            provider: None,
            crossover_budget: Duration::ZERO,
            seed: self.seed.unwrap_or_else(|| fastrand::u32(..)),
            vram_limit: self.vram_limit,
        }
    }
}

impl BudgetFlag {
    pub fn with_crossover(&self, settings: Settings, provider: Option<Provider>) -> Settings {
        Settings {
            provider,
            crossover_budget: self.crossover_budget,
            ..settings
        }
    }
}

/// What the flags chose on this machine.
pub struct Selection {
    pub backend: Backend,
    pub install: Option<Install>,
    pub gpus: Vec<GpuUnderTest>,
}

impl DeviceFlags {
    /// `implied` is the back end that other flags call for.
    pub fn choose(&self, implied: Option<Backend>) -> anyhow::Result<Selection> {
        let only_nvidia = Path::new("/dev/nvidiactl").exists() && !Path::new("/dev/kfd").exists();
        let backend = self.backend.or(implied).unwrap_or(if only_nvidia {
            Backend::Cuda
        } else {
            Backend::Hip
        });
        if backend != Backend::Hip {
            ensure!(
                self.device.is_empty(),
                "--device is for the hip back end: {} tests its first GPU",
                backend.name()
            );
            return Ok(Selection {
                backend,
                install: None,
                gpus: vec![GpuUnderTest::default()],
            });
        }
        let install = machine::find_install(self.runtime.rocm_path.as_deref())?;
        let assign = |sysfs| GpuUnderTest {
            sysfs: Some(sysfs),
            ..GpuUnderTest::default()
        };
        Ok(Selection {
            backend,
            install,
            gpus: machine::chosen_gpus(&self.device)?
                .into_iter()
                .map(assign)
                .collect(),
        })
    }

    pub fn choose_one(&self, implied: Option<Backend>) -> anyhow::Result<Selection> {
        ensure!(
            self.device.len() <= 1,
            "this command tests one GPU: give --device once"
        );
        let mut selection = self.choose(implied)?;
        selection.gpus.truncate(1);
        Ok(selection)
    }
}

impl Selection {
    pub fn runner(&self, settings: Settings) -> Result<Runner> {
        Runner::new(
            self.backend,
            self.install.as_ref(),
            settings,
            self.gpus.len(),
        )
    }

    pub fn first_gpu(&self) -> Result<&GpuUnderTest> {
        self.gpus.first().ok_or_else(|| {
            Error::Absent("no AMD GPU can be opened: `rocm-probe inspect` says why".into())
        })
    }
}
