//! Where a back end's libraries come from, and loading them.

use std::{
    error::Error as _,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    target::Backend,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Libraries {
    pub backend: Backend,
    /// Without these, the system's loader searches for NVIDIA's libraries.
    pub install: Option<InstallFiles>,
}

/// The very files to load, whatever their major versions. No other copy stands in for one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstallFiles {
    /// Where they find one another by name.
    pub folder: PathBuf,
    pub runtime: Option<PathBuf>,
    pub compiler: Option<PathBuf>,
    pub hsa: Option<PathBuf>,
    pub comgr: Option<PathBuf>,
    pub blas: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Library {
    Runtime,
    Compiler,
    Hsa,
    Comgr,
    Blas,
    Management,
}

impl Library {
    fn amd_name(self) -> &'static str {
        match self {
            Self::Runtime => "libamdhip64.so",
            Self::Compiler => "libhiprtc.so",
            Self::Hsa => "libhsa-runtime64.so",
            Self::Comgr => "libamd_comgr.so",
            Self::Blas => "librocblas.so",
            Self::Management => "libamd_smi.so",
        }
    }

    fn nvidia_names(self) -> &'static [&'static str] {
        match self {
            Self::Runtime => &["libcuda.so.1"],
            Self::Compiler => &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"],
            Self::Blas => &["libcublas.so.13", "libcublas.so.12", "libcublas.so"],
            Self::Management => &["libnvidia-ml.so.1"],
            Self::Hsa | Self::Comgr => &[],
        }
    }
}

impl InstallFiles {
    fn file(&self, library: Library) -> Option<&Path> {
        match library {
            Library::Runtime => self.runtime.as_deref(),
            Library::Compiler => self.compiler.as_deref(),
            Library::Hsa => self.hsa.as_deref(),
            Library::Comgr => self.comgr.as_deref(),
            Library::Blas => self.blas.as_deref(),
            Library::Management => None,
        }
    }

    fn load(&self, library: Library) -> Result<libloading::Library> {
        let absent = || {
            Error::Absent(format!(
                "{} has no {}",
                self.folder.display(),
                library.amd_name()
            ))
        };
        let file = self
            .file(library)
            .filter(|file| file.exists())
            .ok_or_else(absent)?;
        // The others ask for these two by their versioned names, which a wheel's copies have only once loaded.
        for dependency in [Library::Hsa, Library::Comgr] {
            let is_bare = |file: &&Path| file.ends_with(dependency.amd_name());
            if let Some(bare) = self.file(dependency).filter(is_bare) {
                std::mem::forget(open(bare)?);
            }
        }
        open(file)
    }

    /// The first file among those `mapped` that is another install's copy of one of ours.
    fn stray<'a>(&self, mapped: &[&'a Path]) -> Option<&'a Path> {
        let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino())).ok();
        let is_stray = |file: &Path, library: Library| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let Some(ours) = self
                .file(library)
                .filter(|_| name.starts_with(library.amd_name()))
            else {
                return false;
            };
            let differ = |one: Option<&Path>, other: Option<&Path>| {
                let both = one.and_then(identity).zip(other.and_then(identity));
                both.is_some_and(|(one, other)| one != other)
            };
            differ(Some(file), Some(ours)) && differ(file.parent(), ours.parent())
        };
        let shared = [Library::Runtime, Library::Hsa, Library::Comgr];
        mapped
            .iter()
            .copied()
            .find(|file| shared.iter().any(|&library| is_stray(file, library)))
    }
}

impl Libraries {
    pub fn is_hip(&self) -> bool {
        self.backend == Backend::Hip
    }

    /// It is never unloaded.
    pub(crate) fn load(&self, library: Library) -> Result<&'static libloading::Library> {
        let loaded = match &self.install {
            Some(install) => install.load(library)?,
            None => load_from_system(library)?,
        };
        let loaded = Box::leak(Box::new(loaded));
        self.check_loaded()?;
        Ok(loaded)
    }

    /// Fails if the loader has taken part of ROCm from another install, as an RPATH or a missing version makes it.
    ///
    /// Libraries load others when they first need them, so ask again after a first use.
    pub fn check_loaded(&self) -> Result<()> {
        let Some(install) = &self.install else {
            return Ok(());
        };
        let maps = fs::read_to_string("/proc/self/maps")
            .map_err(|error| Error::Environment(format!("cannot read /proc/self/maps: {error}")))?;
        let mut mapped: Vec<&Path> = maps
            .lines()
            .filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
            .collect();
        mapped.dedup();
        install.stray(&mapped).map_or(Ok(()), |stray| {
            let (stray, folder) = (stray.display(), install.folder.display());
            Err(Error::Unloadable(format!(
                "{stray} was loaded in place of the one in {folder}"
            )))
        })
    }
}

fn load_from_system(library: Library) -> Result<libloading::Library> {
    let names = library.nvidia_names();
    let found = names.iter().find_map(|name| open(Path::new(name)).ok());
    found.ok_or_else(|| Error::Absent(format!("{} is not installed", names.join(" or "))))
}

#[allow(unsafe_code)]
fn open(file: &Path) -> Result<libloading::Library> {
    // SAFETY: a vendor library's initialisers may do anything, which is why only a process that may die loads one.
    unsafe { libloading::Library::new(file.as_os_str()) }.map_err(|error| {
        let cause = error
            .source()
            .map_or(error.to_string(), ToString::to_string);
        let name = file.file_name().unwrap_or_default().display();
        Error::Unloadable(format!("cannot load {name}: {cause}"))
    })
}
