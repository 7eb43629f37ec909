//! What the API server tells: reviews, the operator's status and people's requests.

use std::{collections::BTreeMap, time::Duration};

use rocm_contract::{identity::HOST_TOOLCHAIN, node::NodeReport, review::Review};

use super::Core;
use crate::{
    event::{ContractStatus, ContractView, Watched},
    recall::recall,
};

/// How long reviews may go unheard while the API server answers otherwise, and so can bind pods to this node.
const REVIEWS_PATIENCE: Duration = Duration::from_secs(30);
/// The same while it does not answer this agent at all. It may yet be answering the kubelet.
const OUTAGE_PATIENCE: Duration = Duration::from_mins(10);

impl Core {
    pub(super) fn on_reviews(&mut self, reviews: Vec<Review>) {
        self.state.reviews = reviews;
        self.update_standings();
        self.cluster.has_reviews = true;
        // A whole list is up to date for the moment, even if the watch after it is refused.
        self.cluster.reviews_unheard_since = None;
        self.cluster.only_reviews_unheard_since = None;
    }

    pub(super) fn on_watch(&mut self, watched: Watched, outcome: Result<(), String>) {
        match outcome {
            Ok(()) => self.cluster.watch_errors.remove(&watched),
            Err(error) => self.cluster.watch_errors.insert(watched, error),
        };
    }

    pub(super) fn note_silence(&mut self) {
        let (cluster, now) = (&mut self.cluster, self.now.uptime);
        let is_failing = |watched| cluster.watch_errors.contains_key(&watched);
        let is_unheard =
            self.settings.in_cluster && (!cluster.has_reviews || is_failing(Watched::Reviews));
        let server_answers =
            cluster.contract_has_status.is_some() && !is_failing(Watched::Contract);
        let keep_if = |lasts: bool, since: Option<Duration>| lasts.then(|| since.unwrap_or(now));
        cluster.reviews_unheard_since = keep_if(is_unheard, cluster.reviews_unheard_since);
        // Reviews that have gone stale do not become fresh because the contract falls silent too.
        let since = cluster.only_reviews_unheard_since;
        let has_run_out = since.is_some_and(|since| since + REVIEWS_PATIENCE <= now);
        cluster.only_reviews_unheard_since =
            keep_if(is_unheard && (server_answers || has_run_out), since);
    }

    /// When the reviews on hand are too old to open a GPU. None while they are being watched.
    pub(super) fn reviews_stale_at(&self) -> Option<Duration> {
        let in_outage = self.cluster.reviews_unheard_since;
        let alone = self.cluster.only_reviews_unheard_since;
        let ends = [
            in_outage.map(|since| since + OUTAGE_PATIENCE),
            alone.map(|since| since + REVIEWS_PATIENCE),
        ];
        ends.into_iter().flatten().min()
    }

    pub(super) fn on_contract(&mut self, contract: Option<ContractView>) {
        let contract = contract.unwrap_or_default();
        let knows_past_requests = !self.state.unconfirmed;
        if self.cluster.contract_has_status.is_none() {
            self.recall(&contract.spec);
        }
        self.cluster.contract_has_status = Some(contract.status.is_some());
        // With no status, the operator has not spoken yet. That is not the same as assigning no toolchain.
        if let Some(status) = contract.status {
            self.apply_status(status);
        }
        let last_retest = self.state.retest.as_ref().map(|last| &last.token);
        if let Some(token) = contract.retest.filter(|token| Some(token) != last_retest) {
            self.retest(token, knows_past_requests);
        }
        let last_acknowledgement = self.state.acknowledgement.as_ref();
        if let Some(token) = contract
            .acknowledgement
            .filter(|token| Some(token) != last_acknowledgement)
        {
            self.acknowledge(token, knows_past_requests);
        }
        self.take_orders(contract.cordon_orders, knows_past_requests);
        if self.scan.is_some() {
            self.follow_cards(&BTreeMap::new());
        }
    }

    fn recall(&mut self, published: &NodeReport) {
        let saved_gpus = std::mem::take(&mut self.cluster.saved_gpus);
        recall(&mut self.state, published, &saved_gpus, self.now.wall);
    }

    fn apply_status(&mut self, status: ContractStatus) {
        let state = &mut self.state;
        state.toolchains.retain(|name, _| {
            name == HOST_TOOLCHAIN || status.images.iter().any(|image| image.name == *name)
        });
        state.images = status.images;
        state.accepted = Some(status.accepted);
        state.platform_label = status.platform_label;
        state.held_label_misleads = status.held_label_misleads;
        state.cordoned = status.cordoned;
        state.new_cases = status.new_cases;
        if let Some((job, end)) = status.probe {
            self.end_probe(&job, end);
        }
    }
}
