//! The command line.

use std::{net::SocketAddr, path::PathBuf};

use clap::Parser;
use jiff::SignedDuration;
use rocm_contract::node::Mode;
use rocm_crds::ToolchainSpec;
use rocm_daemon::lifecycle::LogOptions;
use rocm_image::{Network, RegistrySettings};
use serde::Deserialize;

use crate::rules::policy::UnknownImages;

/// Labels nodes, keeps the portability matrix, runs probe pods and admits GPU pods by their toolchain.
#[derive(Clone, Debug, Parser)]
#[command(name = "rocm-operator", version)]
#[expect(clippy::struct_excessive_bools, reason = "flags of the command line")]
pub struct Options {
    /// The namespace of the lease, the certificate authority and probe pods
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME")]
    pub namespace: String,
    /// The name of the lease, the webhook's Service and configuration, and the Secret of its certificate authority
    #[arg(long, value_name = "NAME", default_value = "rocm-contract")]
    pub name: String,
    /// enforce, or audit, in which the webhook only warns
    #[arg(long, default_value = "enforce")]
    pub mode: Mode,
    /// How many different people must approve a combination
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    pub required_reviews: u8,
    /// Check that the agents are ready, probes run and every contract is up to date, and exit. This is the chart's test
    #[arg(long)]
    pub check: bool,
    /// With --check, also check that the API server can call the webhook
    #[arg(long, requires = "check")]
    pub check_webhook: bool,
    /// Serve /metrics, /readyz and /healthz here. [::]:PORT means IPv4 and IPv6
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:8080")]
    pub listen: SocketAddr,

    /// Serve the admission webhook here
    #[arg(long, value_name = "ADDRESS")]
    pub webhook_listen: Option<SocketAddr>,
    /// What happens to a GPU container whose ROCm matches no declared toolchain
    #[arg(long, value_name = "POLICY", default_value = "deny")]
    pub unknown_images: UnknownImages,
    /// Take tls.crt and tls.key from this folder, and keep no certificate authority
    #[arg(long, value_name = "DIR")]
    pub certificate_dir: Option<PathBuf>,
    /// How long a certificate authority lasts. The next is made when a third is left
    #[arg(long, value_name = "DURATION", default_value = "8760h")]
    pub authority_lifetime: SignedDuration,

    /// Do not read images. Match them by the names that toolchains list instead
    #[arg(long)]
    pub no_inspect_images: bool,
    /// A registry that the operator may call at any address: {"host": …, "plainHttp": false, "mirrors": […]}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<RegistrySettings>(text))]
    pub registry: Vec<RegistrySettings>,
    /// Trust the certificates in this folder's files for registries, beside the system's
    #[arg(long, value_name = "DIR")]
    pub registry_ca_dir: Option<PathBuf>,
    /// A network that the operator must not call when it reads an image. The cluster's Service networks are always closed
    #[arg(long, value_name = "CIDR")]
    pub closed_network: Vec<Network>,

    /// Leave out the amd.com/gpu.* and beta.amd.com/gpu.* labels, and leave existing ones alone
    #[arg(long)]
    pub no_amd_labels: bool,
    /// Remove the taint with this key from a node once it offers a GPU
    #[arg(long, value_name = "KEY")]
    pub startup_taint: Option<String>,
    /// A GPU this much slower than before, or than its peers, has drifted. 100 means never
    #[arg(long, value_name = "PERCENT", default_value_t = 12, value_parser = clap::value_parser!(u64).range(1..=100))]
    pub slowdown_percent: u64,
    /// Evidence older than this has drifted. 0s means never
    #[arg(long, value_name = "DURATION", default_value = "720h")]
    pub stale_after: SignedDuration,

    /// A RocmToolchain to keep in the cluster: {"name": …, "spec": …, "createOnly": false}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<WantedToolchain>(text))]
    pub toolchain: Vec<WantedToolchain>,
    /// The most probe pods in the cluster at once
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    pub probe_concurrency: usize,
    /// How long a probe pod may take, its image's pull included
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    pub probe_deadline: SignedDuration,
    /// A further argument for rocm-probe qualify
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    pub probe_arg: Vec<String>,

    #[command(flatten)]
    pub log: LogOptions,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WantedToolchain {
    pub name: String,
    pub spec: ToolchainSpec,
    /// Leave one that exists as it is, so that a new default in a new release does not move a cluster.
    #[serde(default)]
    pub create_only: bool,
}
