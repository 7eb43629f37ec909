//! ROCm installs, found and described from their files alone. Nothing is loaded or run.

mod choice;
mod compiler;
pub mod evidence;
mod install;
mod library;
mod prefix;
mod python;
mod search;
mod versions;
mod wheels;

pub use rocm_contract::overrides::Overrides;

pub use self::{
    choice::{Candidate, Match, choose, with_major_version},
    install::{Install, Layout, LibraryFiles, NamedPath},
    search::{
        DiscoveryError, Environment, MAX_INSTALLS, at, discover, find, named_paths,
        overrides_in_env, paths_for_jobs, paths_for_jobs_in, python_sites, require_usable, usable,
    },
    versions::{HipVersion, hip_version_in},
};
