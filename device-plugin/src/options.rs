//! The command line.

use std::{
    ffi::OsString,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use clap::{CommandFactory, Parser, builder::RangedU64ValueParser, error::ErrorKind};
use jiff::SignedDuration;
use rocm_agent_core::{
    Settings,
    inventory::{Selection, Selector},
    offers::{Naming, Offering},
};
use rocm_contract::{
    node::Mode,
    probe::{SUITE_VERSION, parse_vram_limit},
};
use rocm_daemon::lifecycle::LogOptions;

/// Offers the kubelet only those AMD GPUs that have computed right answers on an approved combination.
#[derive(Clone, Debug, Parser)]
#[command(
    name = "rocm-device-plugin",
    version,
    subcommand_negates_reqs = true,
    args_override_self = true
)]
#[command(
    after_help = "The flags of AMD's k8s-device-plugin are accepted too, with one dash or two."
)]
pub struct Options {
    /// Run in audit mode, without an API server
    #[arg(long)]
    pub standalone: bool,
    /// This node's name
    #[arg(
        long,
        env = "NODE_NAME",
        value_name = "NAME",
        required_unless_present = "standalone"
    )]
    node_name: Option<String>,
    /// enforce, or audit, which closes nothing but broken hardware
    #[arg(long, default_value = "enforce")]
    mode: Mode,
    /// How many different people must approve a combination
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    required_reviews: u8,
    /// Where the node's file system is mounted
    #[arg(long, value_name = "DIR", default_value = "/")]
    pub host_root: PathBuf,
    /// The folder that holds kubelet.sock
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/var/lib/kubelet/device-plugins"
    )]
    pub kubelet_dir: PathBuf,
    /// The kubelet's --root-dir, as the kubelet itself names it
    #[arg(long, value_name = "DIR", default_value = "/var/lib/kubelet")]
    pub kubelet_root: PathBuf,
    /// Where this process finds the kubelet's --root-dir [default: the folder above --kubelet-dir]
    #[arg(long, value_name = "DIR")]
    kubelet_root_mount: Option<PathBuf>,
    /// The kubelet's pod-resources socket [default: pod-resources/kubelet.sock in --kubelet-root-mount]
    #[arg(long, value_name = "FILE")]
    pod_resources_socket: Option<PathBuf>,
    /// The node's folder for evidence, reviews and acceptance records, below --host-root
    #[arg(long, value_name = "DIR", default_value = "/var/lib/rocm-contract")]
    pub state_dir: PathBuf,
    /// Serve /metrics, /readyz and /healthz here. [::]:PORT means IPv4 and IPv6
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,

    /// The API through which pods get GPUs
    #[arg(long, default_value = "device-plugin", ignore_case = true)]
    api: KubeletApi,
    /// How resources are named
    #[arg(
        long,
        alias = "resource_naming_strategy",
        value_name = "STRATEGY",
        default_value = "single",
        ignore_case = true
    )]
    resource_naming_strategy: NamingStrategy,
    /// Serve only these GPUs: PCI addresses, gfx targets, or the word integrated or discrete
    #[arg(long, value_name = "GPUS", value_delimiter = ',', value_parser = parse_selector)]
    include: Vec<Selector>,
    /// Do not serve these GPUs, named as for --include
    #[arg(long, value_name = "GPUS", value_delimiter = ',', value_parser = parse_selector)]
    exclude: Vec<Selector>,
    /// Serve at most this many devices, from the lowest PCI address
    #[arg(long, env = "AMD_GPU_DEVICE_COUNT", value_name = "COUNT")]
    device_limit: Option<usize>,
    /// Offer each GPU this many times, so that pods share it
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
    replicas: usize,
    /// Hand GPUs over through CDI, and write its spec to this folder, below --host-root
    #[arg(long, value_name = "DIR")]
    pub cdi_dir: Option<PathBuf>,
    /// Seconds between health checks. 0 means 10
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    pulse: u32,
    /// The health socket of AMD's metrics exporter, below --host-root
    #[arg(
        long,
        value_name = "FILE",
        default_value = "/var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket"
    )]
    pub exporter_socket: PathBuf,

    /// The node's ROCm install, where it is not in a usual place
    #[arg(long, value_name = "DIR")]
    pub rocm_path: Option<PathBuf>,
    /// The rocm-probe program [default: beside this one]
    #[arg(long, value_name = "FILE")]
    pub probe_binary: Option<PathBuf>,
    /// A further argument for rocm-probe qualify
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    pub probe_arg: Vec<String>,
    /// Test at most this much VRAM on each GPU, such as 4Gi [default: all that is free]
    #[arg(long, value_name = "BYTES", value_parser = parse_vram_limit)]
    pub vram_limit: Option<u64>,
    /// How long one probe of the node's own install may take
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    pub probe_deadline: SignedDuration,
    /// Test idle GPUs again when their evidence is this old. 0s means never
    #[arg(long, value_name = "DURATION", default_value = "168h")]
    retest_interval: SignedDuration,
    /// On a full node, keep this many untested physical GPUs from new pods until they are probed [default: 1, and 0 in audit]
    #[arg(long, value_name = "COUNT")]
    withhold: Option<usize>,

    #[command(flatten)]
    pub log: LogOptions,
    #[command(subcommand)]
    pub helper: Option<Helper>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum KubeletApi {
    /// Resources such as amd.com/gpu
    DevicePlugin,
    /// Resource claims, as the driver gpu.amd.com
    Dra,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum NamingStrategy {
    /// amd.com/gpu
    Single,
    /// By partition mode, such as amd.com/cpx_nps4
    Mixed,
    /// By target, such as amd.com/gfx942
    Gfx,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a PCI address such as 0000:05:00.0, a gfx target, integrated or discrete")]
pub struct NoSelector;

pub fn parse_selector(text: &str) -> Result<Selector, NoSelector> {
    let text = text.trim().to_ascii_lowercase();
    match text.as_str() {
        "integrated" => return Ok(Selector::Integrated(true)),
        "discrete" => return Ok(Selector::Integrated(false)),
        _ if text.starts_with("gfx") => return Ok(Selector::Gfx(text)),
        _ => {}
    }
    // lspci leaves the domain out.
    let has_domain = text.matches(':').count() > 1;
    let address = if has_domain {
        text
    } else {
        format!("0000:{text}")
    };
    let address: rocm_host::PciAddress = address.parse().map_err(|_| NoSelector)?;
    Ok(Selector::Address(address.to_string()))
}

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Helper {
    /// Becomes COMMAND, with ROOT as its root.
    #[command(hide = true)]
    Rooted {
        root: PathBuf,
        /// The program is a file outside ROOT.
        #[arg(long)]
        outside: bool,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

impl Options {
    pub fn from_command_line() -> Self {
        let options = Self::parse_from(respell_amd_flags(std::env::args_os()));
        if options.is_dra() && (options.standalone || options.replicas > 1) {
            let message = "--api=dra needs an API server, and offers each GPU once: \
                           it takes neither --standalone nor --replicas";
            Self::command()
                .error(ErrorKind::ArgumentConflict, message)
                .exit();
        }
        options
    }

    pub fn is_dra(&self) -> bool {
        self.api == KubeletApi::Dra
    }

    /// The node's name, unless the agent stands alone.
    pub fn cluster_node(&self) -> Option<&str> {
        self.node_name.as_deref().filter(|_| !self.standalone)
    }

    pub fn settings(&self) -> Settings {
        let mode = if self.standalone {
            Mode::Audit
        } else {
            self.mode
        };
        let naming = match self.resource_naming_strategy {
            _ if self.is_dra() => Naming::Dra,
            NamingStrategy::Single => Naming::Single,
            NamingStrategy::Mixed => Naming::ByPartitionMode,
            NamingStrategy::Gfx => Naming::ByTarget,
        };
        Settings {
            mode,
            required_reviews: self.required_reviews.into(),
            in_cluster: !self.standalone,
            selection: Selection {
                include: self.include.clone(),
                exclude: self.exclude.clone(),
                limit: self.device_limit,
            },
            offering: Offering {
                naming,
                replicas: self.replicas,
            },
            retest_interval: self.retest_interval,
            suite_version: SUITE_VERSION,
            withhold: self.withhold.unwrap_or(usize::from(mode == Mode::Enforce)),
        }
    }

    pub fn pulse(&self) -> std::time::Duration {
        std::time::Duration::from_secs(if self.pulse == 0 {
            10
        } else {
            self.pulse.into()
        })
    }

    /// `device-plugins/` stays where it is when the kubelet's root is moved.
    pub fn kubelet_root_mount(&self) -> PathBuf {
        self.kubelet_root_mount
            .clone()
            .unwrap_or_else(|| self.kubelet_dir.join(".."))
    }

    pub fn pod_resources_socket(&self) -> PathBuf {
        self.pod_resources_socket
            .clone()
            .unwrap_or_else(|| self.kubelet_root_mount().join("pod-resources/kubelet.sock"))
    }

    /// Where the kubelet looks for DRA drivers.
    pub fn plugin_registry(&self) -> PathBuf {
        self.kubelet_root_mount().join("plugins_registry")
    }

    /// Where this process finds a path of the node's.
    pub fn on_host(&self, path: impl AsRef<Path>) -> PathBuf {
        self.host_root
            .join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }
}

/// AMD's plugin takes Go's flags: long names behind one dash. Those that only steer its logging are dropped.
pub fn respell_amd_flags(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments = arguments.into_iter();
    let mut respelt: Vec<OsString> = arguments.next().into_iter().collect();
    while let Some(argument) = arguments.next() {
        let flag = argument
            .to_str()
            .and_then(|text| text.strip_prefix('-'))
            .map(|text| text.trim_start_matches('-'));
        let Some(flag) = flag else {
            respelt.push(argument);
            continue;
        };
        match flag.split('=').next().unwrap_or(flag) {
            "" => respelt.extend(std::iter::once(argument).chain(arguments.by_ref())),
            "help" | "pulse" | "resource_naming_strategy" | "replicas" => {
                respelt.push(format!("--{flag}").into());
            }
            "logtostderr" | "alsologtostderr" => {}
            "v" | "stderrthreshold" | "vmodule" | "log_dir" | "log_link" | "logbuflevel"
            | "log_backtrace_at" => {
                if !flag.contains('=') {
                    arguments.next();
                }
            }
            _ => respelt.push(argument),
        }
    }
    respelt
}
