//! Telling others: the contract's spec, the kubelet's device lists and readiness.

use std::{collections::BTreeMap, sync::Arc};

use rocm_contract::{
    evidence::Evidence,
    group_ids,
    links::Links,
    node::{DeviceGroup, Inconclusive, NamedToolchain, NodeReport, ProbeRequest, Problem},
    review::Standings,
    text::{clip, some_of},
    verdict::{Verdict, WAIVABLE_FAILURES, counted_failures},
};

use super::Core;
use crate::{
    claims::device_name,
    effect::Effect,
    event::Watched,
    gate::{Purpose, closed_gpus},
    gpu::Gpu,
    journal, link_summary, offers,
    schedule::Need,
    state::{Due, State},
};

/// How many failures are listed for a GPU that is plainly broken.
const EXAMPLE_FAILURES: usize = 6;
const MAX_PROBLEMS: usize = 64;
const MAX_MESSAGE: usize = 400;
/// All that a scan may say of a node with no AMD GPU. A card on the PCI bus that has no driver is another problem,
/// and so is whatever could not be read.
const WITHOUT_GPUS: [&str; 4] = ["NoDriver", "NoKfd", "NoDevices", "NoRocm"];

impl Core {
    /// What the agent lacks to be ready.
    pub fn waiting_for(&self) -> Vec<&'static str> {
        let (cluster, in_cluster) = (&self.cluster, self.settings.in_cluster);
        let has_contract = cluster.contract_has_status.is_some()
            && !cluster.watch_errors.contains_key(&Watched::Contract);
        let steps = [
            (self.sent.resources.is_none(), "the first scan"),
            (self.health.scan_is_stuck(), "a read of sysfs to return"),
            (
                cluster.reviews_unheard_since.is_some(),
                "the list of reviews",
            ),
            (in_cluster && !has_contract, "the contract"),
            (self.other_driver.is_some(), "the other GPU driver to go"),
        ];
        let missing = steps.into_iter().filter(|(is_missing, _)| *is_missing);
        missing.map(|(_, what)| what).collect()
    }

    /// Whether the node has no AMD GPU, with or without a driver, and nothing that is remembered speaks of one.
    pub fn has_never_had_gpus(&self) -> bool {
        let is_plain = |problem: &Problem| WITHOUT_GPUS.contains(&problem.reason.as_str());
        let finds_none = self
            .scan
            .as_ref()
            .is_some_and(|scan| scan.problems.iter().all(is_plain));
        let state = &self.state;
        let recalls_none = state.gpus.is_empty()
            && state.cards.is_empty()
            && state.results.is_empty()
            && state.accepted.iter().all(|was| was.devices.is_empty());
        finds_none && recalls_none && !state.unconfirmed && self.state_loss.is_none()
    }

    /// The first list waits for the first reading of usage, in case a pod holds a GPU under another name.
    pub(super) fn advertise(&mut self) {
        if self.ledger.read_at().is_none() {
            return;
        }
        let served: Vec<&Gpu> = self.state.eligible().collect();
        let is_open = |gpu: &Gpu| self.gate.objection(&gpu.id, Purpose::Offer).is_none();
        let mut resources = self.settings.offering.resources(&served, is_open);
        if self.settings.offering.is_dra() {
            offers::add_leftovers(&mut resources, self.ledger.pod_devices());
        }
        if self.sent.resources.as_deref() != Some(&resources) {
            let resources = self.sent.resources.insert(Arc::new(resources));
            self.effects.push(Effect::Advertise(resources.clone()));
        }
    }

    /// Completes the `report`, which has its evidence, links and faults.
    pub(super) fn publish(&mut self, mut report: NodeReport) -> Arc<NodeReport> {
        let state = &self.state;
        let has_evidence = |gpu: &Gpu| {
            let mut results = state.results.iter();
            results.any(|result| result.is_first_hand && result.describes(gpu))
        };
        if state.eligible().next().is_some() && state.eligible().all(has_evidence) {
            self.state_loss = None;
        }
        for found in &mut report.evidence {
            shorten(found, &self.standings);
        }
        self.add_verdicts(&mut report);
        report.mode = self.settings.mode;
        report.driver.clone_from(&state.driver);
        report.devices = device_groups(&state.gpus);
        report.toolchains = named_toolchains(state);
        report.cordons = state.cordons.iter().cloned().collect();
        report.in_doubt = journal::doubts(&state.cards);
        report.warnings.clone_from(&state.warnings);
        report.xgmi_peers = state.xgmi_peers;
        report.inconclusive = self.inconclusive();
        report.problems = self.problems(report.links.as_ref());
        if let Some(scan) = &self.scan {
            report.device_group_id = scan.device_group_id;
            report.render_group_ids.clone_from(&scan.render_group_ids);
        }
        report.probe_request = self
            .probes
            .pod_request
            .as_ref()
            .map(|request| ProbeRequest {
                id: request.id.clone(),
                toolchain: request.target.name.clone(),
                revision: request.target.revision.clone(),
                soak_seconds: request.soak_seconds,
            });
        if self.cluster.contract_has_status == Some(false) {
            report.last_accepted.clone_from(&state.accepted);
        }
        let report = Arc::new(report);
        if self.sent.report.as_ref() != Some(&report) {
            self.sent.report = Some(report.clone());
            self.effects.push(Effect::Publish(report.clone()));
        }
        report
    }

    fn add_verdicts(&self, report: &mut NodeReport) {
        let (mut closed, mut would_close) = (Vec::new(), Vec::new());
        for id in self.state.eligible().map(|gpu| &gpu.id) {
            if let Some(objection) = self.gate.objection(id, Purpose::Offer) {
                closed.push((id.clone(), objection));
                continue;
            }
            report.offered.push(id.clone());
            let ruling = &self.gate.gpus[id].ruling;
            if ruling.verdict != Verdict::Approved {
                would_close.push((id.clone(), ruling.clone()));
            }
        }
        if self.settings.offering.is_dra() {
            let open = self.state.eligible();
            let open = open.filter(|gpu| report.offered.contains(&gpu.id));
            report.claimable = Some(open.map(device_name).collect());
        }
        report.closed = closed_gpus(closed);
        report.would_close = closed_gpus(would_close);
    }

    fn inconclusive(&self) -> Vec<Inconclusive> {
        let in_use = match self.ledger.doubt() {
            Some(doubt) => clip(&format!("the GPU may be in use: {doubt}"), MAX_MESSAGE),
            None => "the GPU is in use".to_owned(),
        };
        let busy = self.ledger.busy(&self.state.gpus);
        let is_busy = |gpu: &Gpu| {
            self.ledger.read_at().is_some() && busy.iter().any(|busy| busy.address == gpu.address)
        };
        let mut reasons: BTreeMap<(&String, &String), &String> = BTreeMap::new();
        for backlog in &self.probes.backlogs {
            let backoff = self.probes.backoffs.get(&backlog.target);
            for (gpu, need) in &backlog.gpus {
                let failure = backoff.and_then(|backoff| backoff.reasons.get(&gpu.id));
                let waits = *need != Need::Again(Due::Routine) && is_busy(gpu);
                if let Some(reason) = failure.or(waits.then_some(&in_use)) {
                    reasons.insert((&backlog.target.name, &gpu.id), reason);
                }
            }
        }
        let by_gpu = reasons
            .into_iter()
            .map(|((toolchain, gpu), reason)| (gpu.clone(), (toolchain, reason)));
        let group = |((toolchain, reason), ids): ((&String, &String), _)| Inconclusive {
            toolchain: toolchain.clone(),
            ids,
            reason: reason.clone(),
        };
        group_ids(by_gpu).into_iter().map(group).collect()
    }

    fn problems(&self, links: Option<&Links>) -> Vec<Problem> {
        let of_scan = self.scan.iter().flat_map(|scan| &scan.problems);
        let mut problems: Vec<Problem> = of_scan.cloned().collect();
        if let Some(why) = &self.state_loss {
            let message = format!("{why}; every GPU is tested again");
            problems.push(Problem::new("StateUnreadable", message));
        }
        problems.extend(self.other_driver_problem());
        let of_adapters = self.adapter_problems.iter();
        problems.extend(of_adapters.map(|(reason, message)| Problem::new(reason, message)));
        problems.extend(self.health.problems(&self.state));
        for (watched, error) in &self.cluster.watch_errors {
            let reason = match watched {
                Watched::Reviews => "ReviewsStale",
                Watched::Contract => "ContractStale",
            };
            problems.push(Problem::new(reason, error));
        }
        problems.extend(links.and_then(link_summary::problem));
        problems.extend(self.probing_problems());
        problems.truncate(MAX_PROBLEMS);
        for problem in &mut problems {
            problem.message = clip(&problem.message, MAX_MESSAGE);
        }
        problems
    }

    fn probing_problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let strays = self.ledger.strays();
        if !strays.is_empty() {
            let message = format!(
                "a process holds {}, which the kubelet has given to no pod",
                some_of(strays)
            );
            problems.push(Problem::new("HeldOutsidePods", message));
        }
        if let Some(doubt) = self.ledger.doubt()
            && !self.probes.backlogs.is_empty()
        {
            let message = format!("no test can run, since any GPU may be in use: {doubt}");
            problems.push(Problem::new("UsageUnknown", message));
        }
        let backoffs = &self.probes.backoffs;
        if let Some(reason) = backoffs
            .values()
            .find_map(|one| one.reasons.values().next())
        {
            let names = some_of(backoffs.keys().map(|target| &target.name));
            let message = format!("the test under toolchain {names} gave no result: {reason}");
            problems.push(Problem::new("ProbeFailing", message));
        }
        problems
    }
}

/// Keeps a broken GPU from filling the contract. The results had not passed before, and do not after.
fn shorten(found: &mut Evidence, standings: &Standings) {
    let standing = standings.of(&found.fingerprint);
    if counted_failures(&found.conformance, standing).count() <= WAIVABLE_FAILURES {
        return;
    }
    let approval = standings.approval(&found.fingerprint);
    let failures = &mut found.conformance.failures;
    failures.sort_by_key(|failure| approval.is_some_and(|approval| approval.excuses(failure)));
    found.conformance.list_at_most(EXAMPLE_FAILURES);
}

fn device_groups(gpus: &[Gpu]) -> Vec<DeviceGroup> {
    let is_lost = |id: &&String| gpus.iter().any(|gpu| gpu.lost && gpu.id == **id);
    let groups = group_ids(gpus.iter().map(|gpu| (gpu.id.clone(), &gpu.model))).into_iter();
    groups
        .map(|(model, ids)| DeviceGroup {
            model: model.clone(),
            lost: ids.iter().filter(is_lost).cloned().collect(),
            ids,
        })
        .collect()
}

fn named_toolchains(state: &State) -> Vec<NamedToolchain> {
    let is_default = |name: &String| {
        let mut images = state.images.iter();
        images.any(|image| image.default && image.name == *name)
    };
    let named = state.toolchains.iter();
    named
        .map(|(name, toolchain)| NamedToolchain {
            name: name.clone(),
            toolchain: toolchain.clone(),
            default: is_default(name),
        })
        .collect()
}
