//! Reads a container image's ROCm and GPU code. Each layer is streamed once, nothing is written and nothing is run.
//!
//! A `source` gives manifests and blobs. Each `layer` is boiled down to a few facts, the facts are merged into a
//! `tree`, and `findings` draws the report from that. Every call blocks.
#![forbid(unsafe_code)]

mod archive;
mod binary;
mod contents;
mod digest;
mod error;
mod findings;
mod job;
mod keyring;
mod layer;
mod manifest;
mod reader;
mod reference;
mod registry;
mod report;
mod settings;
mod source;
#[cfg(feature = "testing")]
pub mod testing;
mod tree;

pub use error::{Error, ErrorKind};
pub use job::{Job, LayerCache, NoCache, Progress};
pub use keyring::Keyring;
pub use reader::Reader;
pub use reference::registry_of;
pub use report::{Binary, ImageToolchain, REPORT_VERSION, Report};
pub use settings::{Addresses, Limits, Network, Proxy, RegistrySettings, Settings};
