//! The probes under way, and the pauses after those that learnt nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use rocm_contract::probe::Soak;

use crate::{
    event::{ProbeEnd, RequestId},
    gpu::Gpu,
    schedule::Target,
    state::Due,
};

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// One probe that has been given GPUs. The ledger says which of them it is still on.
#[derive(Debug, Default)]
pub struct Job {
    pub target: Target,
    /// As they were when it began.
    pub gpus: Vec<Gpu>,
    pub peers: Vec<Gpu>,
    /// By GPU ID.
    pub soaks: BTreeMap<String, Soak>,
    pub started_at: Timestamp,
    /// The probe pod's Allocate, until the folder is ready.
    pub request: Option<RequestId>,
    /// GPUs that it was told to leave. Before its report, that is no failure of the toolchain's.
    pub stopped: BTreeSet<String>,
    /// GPUs that it left with a result which only its report will tell.
    pub unreported: BTreeSet<String>,
    /// By GPU: what has called for another test since it began.
    pub overtaken: BTreeMap<String, Due>,
    /// An earlier agent started it, so nothing that it reports can be believed.
    pub is_inherited: bool,
    pub has_reported: bool,
    /// The uptime of its report, unless it is inherited.
    pub reported_at: Option<Duration>,
    pub end: Option<ProbeEnd>,
    pub is_closed: bool,
}

/// A probe pod that the operator has been asked for. Its job takes the same ID.
#[derive(Debug)]
pub struct PodRequest {
    pub id: String,
    pub target: Target,
    pub since: Duration,
    /// The most that its soaks can take.
    pub soak_seconds: Option<u32>,
}

#[derive(Debug)]
pub struct Backoff {
    pub failures: u32,
    pub retry_at: Duration,
    /// Why nothing was learnt, by GPU.
    pub reasons: BTreeMap<String, String>,
    /// False if the operator never answered. Silence is no inconclusive test, and ends no hold.
    pub was_tried: bool,
}

impl Backoff {
    pub fn after(earlier: Option<&Self>, reasons: BTreeMap<String, String>, now: Duration) -> Self {
        let earlier_failures = earlier.map_or(0, |earlier| earlier.failures);
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(earlier_failures));
        Self {
            failures: earlier_failures.saturating_add(1),
            retry_at: now + pause.min(LONGEST_PAUSE),
            reasons,
            was_tried: true,
        }
    }
}
