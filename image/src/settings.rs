//! What an administrator decides about reading.

use std::time::Duration;

pub use ipnet::IpNet as Network;
use serde::{Deserialize, Serialize};
pub use ureq::Proxy;

#[derive(Clone, Default)]
pub struct Settings {
    pub addresses: Addresses,
    pub registries: Vec<RegistrySettings>,
    /// Certificates that are trusted beside the system's.
    pub extra_roots_pem: String,
    pub proxy: Option<Proxy>,
    pub limits: Limits,
}

/// The addresses that an image's name, a redirect or a token service may lead to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Addresses {
    /// For a person who reads images from their own machine.
    Any,
    /// For a service that reads what others name: nothing on the machine, its link or the cluster's networks.
    Guarded { cluster_networks: Vec<Network> },
}

impl Default for Addresses {
    fn default() -> Self {
        Self::Guarded {
            cluster_networks: Vec::new(),
        }
    }
}

/// A registry that an administrator names. It and its mirrors may have any address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RegistrySettings {
    /// As in an image's name: `HOST` or `HOST:PORT`.
    pub host: String,
    #[serde(default)]
    pub plain_http: bool,
    /// Each is `HOST[:PORT][/PREFIX]`. They are tried in order, before the registry itself.
    #[serde(default)]
    pub mirrors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub layers: usize,
    pub compressed_bytes: u64,
    /// Of the layers that one call reads.
    pub unpacked_bytes: u64,
    /// Of the layers that one call reads.
    pub files: u64,
    /// The memory for what is kept of an image's files.
    pub kept_bytes: usize,
    /// For one image.
    pub time: Duration,
    /// How long a registry may send nothing.
    pub silence: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            layers: 256,
            compressed_bytes: 128 << 30,
            unpacked_bytes: 512 << 30,
            files: 10_000_000,
            kept_bytes: 48 << 20,
            time: Duration::from_hours(2),
            silence: Duration::from_secs(30),
        }
    }
}
