//! What each kind of comparison is given, and what it finds.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{performance::Peers, review::Standings};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum DriftReason {
    IdentityChanged,
    DeviceLost,
    ResultsChanged,
    FirmwareChanged,
    PerformanceMoved,
    EvidenceStale,
    DeferredErrors,
    BadPages,
    CorrectedErrors,
    PcieDegraded,
    PcieErrors,
    XgmiDegraded,
    GpuReset,
    Throttled,
}

impl std::fmt::Display for DriftReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

/// What drift is judged against, beside the node's own past.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub standings: &'a Standings,
    pub peers: &'a Peers,
    pub slowdown_percent: u64,
    /// Zero lets evidence grow old.
    pub stale_after: SignedDuration,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub reason: DriftReason,
    pub before: String,
    pub after: String,
}

impl Change {
    pub fn new(reason: DriftReason, before: impl Into<String>, after: impl Into<String>) -> Self {
        Self {
            reason,
            before: before.into(),
            after: after.into(),
        }
    }
}

/// Each with the GPU or the toolchain that has changed.
pub type Changes = Vec<(String, Change)>;
