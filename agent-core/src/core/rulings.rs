//! Working out where each GPU stands, which is all that the gate goes by.

use std::collections::BTreeSet;

use rocm_contract::{
    cordon::Cordon,
    identity::{Platform, set_name},
    node::NodeReport,
    steering::label_is_safe,
    verdict::{Ruling, Verdict, gpu_verdict},
};

use super::Core;
use crate::{
    bad_links::BadLinks,
    gate::{Gate, Hold, Status},
    gpu::Gpu,
    health::hardware_fault,
    link_summary, links,
    offers::DeviceId,
    results,
    state::{Due, TestResult},
};

impl Core {
    /// Returns the evidence, the links and the faults that it went by.
    pub(super) fn update_gate(&mut self) -> NodeReport {
        let evidence = results::judge(&mut self.state, &self.standings);
        links::judge(&mut self.state.links, &self.standings);
        let grounds = NodeReport {
            links: link_summary::summarize(&self.state, &evidence),
            evidence,
            faults: self.state.faults.published(&self.state.gpus),
            ..NodeReport::default()
        };
        let label_misleads = self.label_misleads();
        let under_other_names = self.held_under_other_names();
        let isolated = grounds.links.iter().flat_map(|links| &links.isolated);
        let status = |gpu: &Gpu| Status {
            ruling: self.ruling(gpu, &grounds, label_misleads),
            computes_wrongly: self.state.faults.closing(gpu).next().is_some()
                || isolated.clone().any(|id| *id == gpu.id)
                || grounds.evidence_of(&gpu.id).any(|found| found.disqualifies),
            cordon: self.state.cordons.at(&gpu.address).map(Cordon::ruling),
            holds: self.holds(gpu, &under_other_names),
        };
        let gpus = self
            .state
            .eligible()
            .map(|gpu| (gpu.id.clone(), status(gpu)));
        let bad_links = self.state.links.iter().filter(|link| link.counts);
        self.gate = Gate {
            bad_links: BadLinks::among(&self.state.gpus, bad_links),
            mode: self.settings.mode,
            gpus: gpus.collect(),
        };

        self.update_withheld();
        for gpu in self.state.eligible() {
            if self.probes.withheld.contains(&gpu.address)
                && let Some(status) = self.gate.gpus.get_mut(&gpu.id)
            {
                status.holds.push(Hold::NewToolchain);
            }
        }
        grounds
    }

    fn ruling(&self, gpu: &Gpu, grounds: &NodeReport, label_misleads: bool) -> Ruling {
        let fault = hardware_fault(gpu, &self.state);
        let ruling = gpu_verdict(&gpu.id, fault.as_deref(), grounds, &self.standings);
        if ruling.verdict == Verdict::Approved && label_misleads {
            let message = "the node still has the label of its old platform, which would attract pods whose \
                           toolchain is not approved on the new one; approve those toolchains, or wait until the \
                           pods that require the label have ended and the operator has updated it";
            return Ruling::new(Verdict::LabelHeld, message);
        }
        ruling
    }

    /// The agent judges this itself as well, since no operator may be running when the driver changes.
    fn label_misleads(&self) -> bool {
        let platforms: BTreeSet<&Platform> = self
            .state
            .eligible()
            .map(|gpu| &gpu.model.platform)
            .collect();
        let is_unsafe = |label: &String| {
            let right_label = set_name(&platforms.iter().map(|platform| platform.id()).collect());
            right_label.as_ref() != Some(label)
                && !label_is_safe(&self.standings, label, &platforms)
        };
        self.state.held_label_misleads || self.state.platform_label.as_ref().is_some_and(is_unsafe)
    }

    /// The GPUs that pods got before the API, the naming strategy or the number of replicas changed.
    pub(super) fn held_under_other_names(&self) -> BTreeSet<&str> {
        let served: Vec<&Gpu> = self.state.eligible().collect();
        let devices = self.ledger.pod_devices();
        devices
            .filter(|device| served.iter().any(|gpu| gpu.id == device.gpu()))
            .filter(|device| !self.settings.offering.lists(device, &served))
            .map(DeviceId::gpu)
            .collect()
    }

    fn holds(&self, gpu: &Gpu, under_other_names: &BTreeSet<&str>) -> Vec<Hold> {
        let reviews_are_stale = self
            .reviews_stale_at()
            .is_some_and(|at| at <= self.now.uptime);
        let results = self.state.results.iter();
        let awaited = results.filter(|result| result.describes(gpu) && self.can_repeat(result));
        let due = awaited.filter_map(|result| result.due).max();
        let holds = [
            (Hold::OtherDriver, self.other_driver.is_some()),
            (Hold::OtherName, under_other_names.contains(gpu.id.as_str())),
            (Hold::Leaked, self.ledger.is_leaked(gpu)),
            (Hold::StateUnconfirmed, self.state.unconfirmed),
            (
                Hold::CordonsUnknown,
                self.state.unconfirmed && self.settings.in_cluster,
            ),
            (Hold::ReviewsStale, reviews_are_stale),
            (Hold::Retest, due == Some(Due::Requested)),
            (Hold::NewFirmware, due == Some(Due::NewFirmware)),
            (Hold::ResultLost, due == Some(Due::ResultLost)),
        ];
        let applying = holds.into_iter().filter(|(_, applies)| *applies);
        applying.map(|(hold, _)| hold).collect()
    }

    /// A test that was tried and could not be made closes nothing, so no GPU waits for it.
    fn can_repeat(&self, result: &TestResult) -> bool {
        let evidence = &result.evidence;
        let was_inconclusive = self.probes.backoffs.iter().any(|(target, backoff)| {
            backoff.was_tried
                && target.name == evidence.toolchain_name
                && backoff.reasons.contains_key(&evidence.id)
        });
        self.state.is_tested_here(&evidence.toolchain_name) && !was_inconclusive
    }
}
