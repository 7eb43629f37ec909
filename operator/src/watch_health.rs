//! Whether the cache can be believed: which watches have listed, and which have failed since.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use rocm_daemon::lock;

/// Time to list again after a restart of the API server, before GPU pods are refused for it.
const GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    Contracts,
    Nodes,
    Pods,
    ProbePods,
    Toolchains,
    Reviews,
    ReviewStatuses,
    Matrix,
    Images,
    Namespaces,
}

impl Watch {
    pub const ALL: [Self; 10] = [
        Self::Contracts,
        Self::Nodes,
        Self::Pods,
        Self::ProbePods,
        Self::Toolchains,
        Self::Reviews,
        Self::ReviewStatuses,
        Self::Matrix,
        Self::Images,
        Self::Namespaces,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Contracts => "contracts",
            Self::Nodes => "nodes",
            Self::Pods => "pods",
            Self::ProbePods => "probe pods",
            Self::Toolchains => "toolchains",
            Self::Reviews => "reviews",
            Self::ReviewStatuses => "review statuses",
            Self::Matrix => "matrix",
            Self::Images => "images",
            Self::Namespaces => "namespaces",
        }
    }

    fn bears_on_admission(self) -> bool {
        matches!(
            self,
            Self::Contracts | Self::Toolchains | Self::Reviews | Self::Namespaces
        )
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    has_listed: bool,
    failing_since: Option<Instant>,
}

/// It has a lock of its own, so that the webhook never waits for a pass over the cache.
#[derive(Default)]
pub struct WatchHealth(Mutex<BTreeMap<Watch, State>>);

impl WatchHealth {
    fn state(&self, watch: Watch) -> State {
        lock(&self.0).get(&watch).copied().unwrap_or_default()
    }

    /// Returns whether this was the first list.
    pub fn set_listed(&self, watch: Watch) -> bool {
        !std::mem::replace(
            &mut lock(&self.0).entry(watch).or_default().has_listed,
            true,
        )
    }

    pub fn set_failed(&self, watch: Watch) {
        let mut states = lock(&self.0);
        let state = states.entry(watch).or_default();
        state.failing_since.get_or_insert_with(Instant::now);
    }

    pub fn set_recovered(&self, watch: Watch) {
        lock(&self.0).entry(watch).or_default().failing_since = None;
    }

    /// Until every watch has listed, an object's absence means nothing.
    pub fn have_all_listed(&self) -> bool {
        Watch::ALL
            .into_iter()
            .all(|watch| self.state(watch).has_listed)
    }

    pub fn is_live(&self, watch: Watch) -> bool {
        let state = self.state(watch);
        state.has_listed && state.failing_since.is_none()
    }

    pub fn are_all_live(&self) -> bool {
        Watch::ALL.into_iter().all(|watch| self.is_live(watch))
    }

    /// The watches for want of which no pod can be judged: a revocation might have been missed.
    pub fn blocking_admission(&self) -> impl Iterator<Item = Watch> {
        Watch::ALL.into_iter().filter(|watch| {
            let state = self.state(*watch);
            let is_stale = state
                .failing_since
                .is_some_and(|since| since.elapsed() > GRACE);
            !state.has_listed || (is_stale && watch.bears_on_admission())
        })
    }
}
