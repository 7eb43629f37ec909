//! What the GPUs of one run share.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, RwLock},
    time::Duration,
};

use rocm_contract::{probe::MAX_GPUS_AT_ONCE, results::Coverage};
use rocm_gpu::{Backend, Error, Identity, InstallFiles, Libraries, Provider, Result};
use rocm_host::installs::{Install, overrides_in_env};
use tempfile::TempDir;

use super::{builds::Builds, headroom};
use crate::{
    crossover::Timing,
    machine::{self, SysfsGpu},
    suite::harness::{Case, Expected, StatedVersion},
    worker::{Config, Launcher, Request},
};

/// For loading a library or opening a device, which can take minutes on a cold node.
pub(super) const STARTUP_LIMIT: Duration = Duration::from_mins(3);

#[derive(Clone, Debug)]
pub struct Settings {
    pub cases: Vec<&'static Case>,
    pub case_timeout: Duration,
    /// Absent for the vendor's library where it is installed, and the tiled kernel elsewhere.
    pub provider: Option<Provider>,
    pub crossover_budget: Duration,
    /// Of the data that differs from run to run.
    pub seed: u32,
    pub vram_limit: Option<u64>,
}

pub struct Runner {
    pub settings: Settings,
    pub gpus_at_once: usize,
    pub(super) builds: Builds,
    pub(super) launcher: Launcher,
    /// GPU work shares this and CPU timing holds it alone, because a worker that waits for its GPU spins on a core.
    pub(super) quiet: RwLock<()>,
    /// Likewise for each physical GPU and its timings, because its partitions share its memory and its PCIe link.
    chips: Mutex<BTreeMap<String, Arc<RwLock<()>>>>,
    pub(super) cpu_times: Mutex<BTreeMap<u32, Timing>>,
    /// Those that were in use before the first worker started, after which its own use hides a job's.
    chips_in_use: BTreeSet<String>,
    /// Last, so that it outlives the compilers.
    _scratch: Option<TempDir>,
}

#[derive(Debug, Default)]
pub struct GpuUnderTest {
    /// Absent on back ends other than HIP, which test their first device.
    pub sysfs: Option<SysfsGpu>,
    /// The ordinal of another GPU of the same run, for copies between two.
    pub peer: Option<usize>,
    pub lock: Option<Arc<File>>,
    /// The test ends as soon as this file exists.
    pub stop_file: Option<PathBuf>,
}

impl GpuUnderTest {
    pub fn stopped(&self) -> bool {
        self.stop_file.as_ref().is_some_and(|file| file.exists())
    }

    /// The GPU's size as far as sysfs tells, with none of it tested.
    pub fn untested(&self) -> Coverage {
        let sysfs = self.sysfs.as_ref();
        Coverage {
            units_total: sysfs.map_or(0, |gpu| gpu.platform.compute_units),
            vram_total_bytes: sysfs.and_then(|gpu| gpu.vram_bytes).unwrap_or(0),
            ..Coverage::default()
        }
    }

    pub fn chip(&self) -> Option<String> {
        self.sysfs.as_ref().map(|sysfs| sysfs.chip.clone())
    }
}

impl Runner {
    pub fn new(
        backend: Backend,
        install: Option<&Install>,
        settings: Settings,
        gpu_count: usize,
    ) -> Result<Self> {
        let config = config(backend, install)?;
        let scratch = TempDir::with_prefix("rocm-probe-").map_err(|error| {
            Error::Environment(format!("cannot make a folder in TMPDIR: {error}"))
        })?;
        let launcher = Launcher {
            config,
            scratch: scratch.path().into(),
            visible: None,
            lock: None,
        };
        Ok(Self {
            gpus_at_once: headroom::gpus_at_once(scratch.path(), gpu_count.min(MAX_GPUS_AT_ONCE))?,
            chips_in_use: machine::chips_in_use(),
            _scratch: Some(scratch),
            ..Self::with_launcher(launcher, settings)
        })
    }

    /// A runner for one GPU, in another's folder.
    pub(super) fn with_launcher(launcher: Launcher, settings: Settings) -> Self {
        Self {
            settings,
            gpus_at_once: 1,
            builds: Builds::new(&launcher),
            launcher,
            quiet: RwLock::default(),
            chips: Mutex::default(),
            cpu_times: Mutex::default(),
            chips_in_use: BTreeSet::new(),
            _scratch: None,
        }
    }

    pub fn backend(&self) -> Backend {
        self.launcher.config.libraries.backend
    }

    pub(super) fn scratch(&self) -> &Path {
        &self.launcher.scratch
    }

    /// What was asked for, or else the vendor's library unless the install has none.
    pub(super) fn provider(&self) -> Provider {
        let install = self.launcher.config.libraries.install.as_ref();
        match self.settings.provider {
            Some(provider) => provider,
            None if install.is_some_and(|files| files.blas.is_none()) => Provider::Tiled,
            None => Provider::preferred(self.backend()),
        }
    }

    pub(super) fn shares_chip_with_a_job(&self, gpu: &GpuUnderTest) -> bool {
        gpu.chip()
            .is_some_and(|chip| self.chips_in_use.contains(&chip))
    }

    pub(super) fn chip_lock(&self, gpu: &GpuUnderTest) -> Arc<RwLock<()>> {
        let mut chips = self.chips.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(chips.entry(gpu.chip().unwrap_or_default()).or_default())
    }

    pub(super) fn launcher_for(&self, gpu: &GpuUnderTest) -> Launcher {
        let mut launcher = self.launcher.clone();
        launcher.lock.clone_from(&gpu.lock);
        if let Some(sysfs) = &gpu.sysfs {
            launcher.config.expected.sysfs = Some(sysfs.clone());
            launcher.visible = Some(match gpu.peer {
                Some(peer) => format!("{},{peer}", sysfs.ordinal),
                None => sysfs.ordinal.to_string(),
            });
        }
        launcher
    }

    pub fn while_cpu_is_not_timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let _shared = self.quiet.read();
        work()
    }

    /// Whether `backend` finds a device. It may open any GPU, so it is never asked on a shared node.
    pub fn answers(&self, backend: Backend) -> bool {
        let mut launcher = self.launcher.clone();
        launcher.config.libraries = Libraries {
            backend,
            install: None,
        };
        let identify = || {
            launcher
                .start()?
                .call::<Identity>(&Request::Identify, STARTUP_LIMIT, &|| false)
        };
        identify().is_ok()
    }
}

fn config(backend: Backend, install: Option<&Install>) -> Result<Config> {
    if backend != Backend::Hip {
        return Ok(Config {
            libraries: Libraries {
                backend,
                install: None,
            },
            expected: Expected::default(),
        });
    }
    let install = install.ok_or_else(|| {
        Error::Absent("no ROCm install was found: name one with --rocm-path or ROCM_PATH".into())
    })?;
    let found = install.libraries.clone();
    let files = InstallFiles {
        folder: install.library_dir.clone().unwrap_or_default(),
        runtime: found.hip,
        compiler: found.hiprtc,
        hsa: found.hsa,
        comgr: found.comgr,
        blas: found.blas,
    };
    let version = install.hip.as_ref().map(|hip| StatedVersion {
        hip: hip.version.clone(),
        patch_is_uncertain: install.hip_patch_is_uncertain,
    });
    Ok(Config {
        libraries: Libraries {
            backend,
            install: Some(files),
        },
        expected: Expected {
            version,
            overrides_gfx: overrides_in_env().gfx_override().is_some(),
            ..Expected::default()
        },
    })
}
