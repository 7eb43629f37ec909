//! What the core asks for.

use std::{collections::BTreeMap, sync::Arc};

use rocm_contract::{history::History, node::NodeReport, probe::Soak, verdict::Verdict};

use crate::{event::RequestId, gpu::Gpu, offers::Resources, pool::Pool, state::State};

#[derive(Clone, Debug)]
pub enum Effect {
    /// Keep this for the next start.
    Save(Arc<State>),
    /// Make this the contract's spec, once the contract has been read.
    Publish(Arc<NodeReport>),
    /// The same for the history.
    PublishHistory(Arc<History>),
    /// Tell the kubelet of these devices.
    Advertise(Arc<Resources>),
    /// The same for DRA.
    ShowPool(Arc<Pool>),
    /// Find out who is using the GPUs. It must be answered, if only with a doubt.
    ReadUsage,
    StartProbe(ProbeJob),
    /// Tell the job to leave these GPUs, and say as it leaves each.
    StopProbe {
        job: String,
        gpus: Vec<String>,
    },
    /// Look for the job's report one last time, and remove its folder once it has left every GPU.
    CloseProbe {
        job: String,
    },
    Reply(RequestId, Result<Grant, Refusal>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeJob {
    pub id: String,
    pub toolchain: String,
    pub gpus: Vec<Gpu>,
    /// One device of each other idle physical GPU, lent as the other end of a link.
    pub peers: Vec<Gpu>,
    /// By GPU ID.
    pub soaks: BTreeMap<String, Soak>,
    pub runner: Runner,
}

impl ProbeJob {
    /// Every device that the probe may open.
    pub fn devices(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().chain(&self.peers)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    /// The agent runs it, on the node's own ROCm.
    Child,
    /// The kubelet is about to run it.
    Pod,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    pub gpus: Vec<Gpu>,
    /// The combinations that were tested on them.
    pub fingerprints: Vec<String>,
    /// For a probe pod, its job's ID.
    pub job: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{resource} has no device {id:?} on this node")]
    UnknownDevice { resource: String, id: String },
    #[error("GPU {gpu} is closed ({verdict}): {message}")]
    Closed {
        gpu: String,
        verdict: Verdict,
        message: String,
    },
    #[error("the link between GPUs {0} and {1} is bad, so no container is given both")]
    BadLink(String, String),
    #[error("GPU {gpu} is held by the claim {claim}, until its pod has ended on this node")]
    HeldByClaim { gpu: String, claim: String },
    #[error("this node serves no claims any more; ask for the resource amd.com/gpu")]
    NoClaimsServed,
    #[error("this node's agent is waiting for no probe pod")]
    NoProbeWanted,
    #[error("{0}")]
    ProbeNotPrepared(String),
}
