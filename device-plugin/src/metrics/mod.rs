//! The agent's readiness and metrics.

mod vitals;

use std::sync::Arc;

use rocm_agent_core::Core;
use rocm_contract::{dra::DRIVER, node::NodeReport, verdict::Verdict};
use rocm_daemon::{
    admin::Observed,
    metrics::{Definition, Scrape},
};

use crate::{
    agent::Agent,
    cluster::Publisher,
    dra::{Driver, PREPARE_SECONDS, PREPARES},
    kubelet::{ALLOCATE_SECONDS, ALLOCATIONS, Kubelet},
    probing::ARGUMENTS_REFUSED,
};

const READY: Definition = Definition::gauge(
    "rocm_agent_ready",
    &["node"],
    "1 while the agent is ready, else 0.",
);
const GPU_OFFERED: Definition = Definition::gauge(
    "rocm_agent_gpu_offered",
    &["node", "gpu", "verdict"],
    "1 if new pods may be given the GPU, else 0.",
);
const KUBELET_CONNECTED: Definition = Definition::gauge(
    "rocm_agent_kubelet_connected",
    &["resource"],
    "1 while the kubelet is reading the resource's device list, or has registered the DRA driver.",
);
const CONTRACT_PUBLISHED: Definition = Definition::gauge(
    "rocm_agent_contract_published",
    &[],
    "0 while the contract cannot be written.",
);
const PROBES: Definition = Definition::counter(
    "rocm_agent_gpu_probes_total",
    &["outcome"],
    "Probes of one GPU that ended as tested or inconclusive.",
);

pub const ALL: [Definition; 20] = [
    READY,
    GPU_OFFERED,
    KUBELET_CONNECTED,
    CONTRACT_PUBLISHED,
    vitals::UNCORRECTABLE_ERRORS,
    vitals::DEFERRED_ERRORS,
    vitals::CORRECTED_ERRORS,
    vitals::BAD_PAGES,
    vitals::PCIE_LANES,
    vitals::PCIE_SPEED,
    vitals::PCIE_ERRORS,
    vitals::XGMI_PEERS,
    vitals::XGMI_LINKS,
    vitals::RESETS,
    vitals::THROTTLED,
    ALLOCATIONS,
    ALLOCATE_SECONDS,
    PREPARES,
    PREPARE_SECONDS,
    PROBES,
];

pub(crate) struct Observer {
    pub agent: Arc<Agent>,
    pub kubelet: Arc<Kubelet>,
    pub driver: Arc<Driver>,
    pub publisher: Arc<Publisher>,
}

impl Observer {
    fn report(&self) -> Arc<NodeReport> {
        self.agent.reports().borrow().clone().unwrap_or_default()
    }
}

impl Observed for Observer {
    fn waiting_for(&self) -> Vec<String> {
        let of_core = self.agent.inspect(Core::waiting_for);
        let mut missing: Vec<String> = of_core.into_iter().map(str::to_owned).collect();
        for (resource, is_read) in self.kubelet.connections() {
            if !is_read {
                missing.push(format!("the kubelet to list {resource}"));
            }
        }
        missing.extend(self.driver.waiting_for());
        if let Some(error) = self.publisher.error() {
            missing.push(format!("a write to succeed ({error})"));
        }
        for problem in &self.report().problems {
            if problem.reason == ARGUMENTS_REFUSED {
                missing.push(format!(
                    "arguments that the probe accepts ({})",
                    problem.message
                ));
            }
        }
        missing
    }

    fn measure(&self, scrape: &mut Scrape) {
        let node = self.agent.options.cluster_node().unwrap_or_default();
        scrape.count(&READY, &[node], self.waiting_for().is_empty().into());
        let report = self.report();
        for id in report.eligible().flat_map(|group| &group.ids) {
            let mut objections = report.closed.iter().chain(&report.would_close);
            let objection = objections.find(|closed| closed.ids.contains(id));
            let verdict = objection.map_or(Verdict::Approved, |closed| closed.reason);
            let is_offered = report.offered.contains(id);
            scrape.count(
                &GPU_OFFERED,
                &[node, id, &verdict.to_string()],
                is_offered.into(),
            );
        }
        for (resource, is_read) in self.kubelet.connections() {
            scrape.count(&KUBELET_CONNECTED, &[&resource], is_read.into());
        }
        scrape.count(
            &CONTRACT_PUBLISHED,
            &[],
            self.publisher.error().is_none().into(),
        );
        let (readings, (tested, inconclusive)) = self
            .agent
            .inspect(|core| (core.vitals(), core.probe_counts()));
        for (gpu, reading) in &readings {
            vitals::measure(scrape, node, gpu, reading);
        }
        scrape.count(&PROBES, &["tested"], tested);
        scrape.count(&PROBES, &["inconclusive"], inconclusive);
        scrape.include_counter(&self.kubelet.allocations);
        scrape.include_latency(&self.kubelet.allocate_latency);
        if let Some(is_registered) = self.driver.registration() {
            scrape.count(&KUBELET_CONNECTED, &[DRIVER], is_registered.into());
            scrape.include_counter(&self.driver.prepares);
            scrape.include_latency(&self.driver.prepare_latency);
        }
    }
}
