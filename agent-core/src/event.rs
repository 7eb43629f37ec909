//! What the core is told.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use rocm_contract::{
    baseline::Baseline,
    history::History,
    identity::Toolchain,
    new_cases::NewCases,
    node::{Driver, NodeReport, Problem},
    probe::Report,
    review::Review,
    vitals::{BadPages, Errors, Vitals},
};

use crate::{
    claims::{Claim, Claims},
    gpu::Gpu,
    offers::DeviceId,
    pool::{Attachment, OtherDriver},
    state::{State, ToolchainImage},
};

/// The time, on two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// For expiry and the age of evidence. It may jump either way, so it orders nothing.
    pub wall: Timestamp,
    /// Since the agent started. For every pause and deadline.
    pub uptime: Duration,
}

/// What was found on the disk at the start.
#[derive(Clone, Debug)]
pub enum Saved {
    Current(State),
    /// A later state could not be written, or none can be now.
    Outdated(State),
    Unreadable(String),
    Absent,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// Only time has passed. Send it at the start, and at each [`deadline`](crate::Core::deadline).
    Tick,
    Scanned(Box<Scan>),
    /// Whether a look at the driver and its topology is overdue.
    ScanStuck(bool),
    /// By PCI address.
    Ras(BTreeMap<String, RasReading>),
    /// By PCI address.
    Vitals(BTreeMap<String, VitalsReading>),
    /// The PCI addresses that AMD's exporter calls unhealthy. None, where it does not run.
    Exporter(BTreeSet<String>),
    /// The answer to [`Effect::ReadUsage`](crate::Effect::ReadUsage).
    Usage(Usage),
    /// All of the cluster's reviews.
    Reviews(Vec<Review>),
    /// This node's contract, or that it has none that can be read.
    Contract(Option<Box<ContractView>>),
    /// What an earlier agent published. Send it before the contract.
    History(Box<History>),
    /// Why changes no longer arrive, or that they do again.
    Watch(Watched, Result<(), String>),
    /// Each gets one [`Effect::Reply`](crate::Effect::Reply).
    Request(RequestId, Request),
    /// The kubelet is done with the claim `NAMESPACE/NAME`.
    Unprepared {
        claim: String,
        uid: String,
    },
    OtherDriver(Option<OtherDriver>),
    /// News of the probe job with this ID.
    Probe(String, ProbeEvent),
    /// Sets or clears an adapter's own problem, by its reason.
    Problem(&'static str, Option<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scan {
    pub gpus: Vec<Gpu>,
    /// Read after the GPUs were found, so that none is offered unseen.
    pub ras: BTreeMap<String, RasReading>,
    /// By PCI address.
    pub serial_numbers: BTreeMap<String, String>,
    /// By PCI address.
    pub attachments: BTreeMap<String, Attachment>,
    pub driver: Option<Driver>,
    pub driver_is_loaded: bool,
    /// A GPU that an incomplete scan lacks may only be unread.
    pub is_complete: bool,
    pub host_toolchain: Option<Toolchain>,
    pub host_compiler_build: Option<String>,
    pub problems: Vec<Problem>,
    pub device_group_id: Option<u32>,
    pub render_group_ids: Vec<u32>,
}

/// One physical GPU's error counters, summed over the blocks that could be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RasReading {
    pub errors: Errors,
    pub bad_pages: Option<BadPages>,
    /// Why some block, or all, could not be read.
    pub unreadable: Option<String>,
    /// The GPU is powered down, so its counters were left alone.
    pub is_asleep: bool,
}

/// What is read of one physical GPU less often than its error counters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VitalsReading {
    pub vitals: Vitals,
    pub kernel_log: Vec<String>,
}

/// Who is using the GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// What the kubelet has given to pods.
    pub allocated: BTreeSet<DeviceId>,
    /// Those pods that it names, as `NAMESPACE/NAME`, with each of their devices.
    pub pods: BTreeSet<(String, DeviceId)>,
    /// The claims that the kubelet has had prepared.
    pub claims: Claims,
    pub processes: Vec<KfdProcess>,
    /// Why these may not be all.
    pub doubt: Option<String>,
}

/// A process with memory or a queue on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KfdProcess {
    pub kfd_id: u32,
    /// False for the node's own, such as a desktop or a monitor.
    pub is_from_pod: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watched {
    Reviews,
    Contract,
}

/// A contract as the API server has it.
#[derive(Clone, Debug, Default)]
pub struct ContractView {
    /// What this agent, or the one before it, last published.
    pub spec: NodeReport,
    /// Absent until the operator has spoken.
    pub status: Option<ContractStatus>,
    /// The values of people's annotations.
    pub retest: Option<String>,
    pub acknowledgement: Option<String>,
    /// By PCI address.
    pub cordon_orders: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct ContractStatus {
    pub images: Vec<ToolchainImage>,
    pub accepted: Baseline,
    pub platform_label: Option<String>,
    pub held_label_misleads: bool,
    pub cordoned: bool,
    pub new_cases: Vec<NewCases>,
    /// The last probe pod's job, and how it ended.
    pub probe: Option<(String, ProbeEnd)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A new pod is to hold these devices.
    Allocate(Vec<DeviceId>),
    /// A container is about to start, or start again, on devices that its pod holds.
    Start(Vec<DeviceId>),
    /// A pod with the claim `NAMESPACE/NAME` is about to be set up.
    Prepare(String, Claim),
    /// The probe pod that the agent asked for has come.
    ProbePod,
}

#[derive(Clone, Debug)]
pub enum ProbeEvent {
    /// An earlier agent left this job behind, on these GPUs.
    Found(Vec<String>),
    /// Its folder is ready.
    Prepared,
    /// It has no process or memory left on a GPU that it was told to leave, and has or has not finished its test there.
    Left {
        gpu: String,
        has_result: bool,
    },
    Reported(Result<Report, String>),
    /// Its process or pod has ended, or could not be started.
    Ended(ProbeEnd),
    /// The answer to [`Effect::CloseProbe`](crate::Effect::CloseProbe): any report has been delivered.
    Closed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProbeEnd {
    pub failure: Option<String>,
    pub image_digest: Option<String>,
}
