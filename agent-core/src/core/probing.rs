//! Following a probe from its start to its end, and taking GPUs back from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rocm_contract::{evidence::GpuEvidence, probe::Report, text::clip};

use super::Core;
use crate::{
    effect::{Effect, Grant, Refusal},
    event::{ProbeEnd, ProbeEvent},
    gpu::Gpu,
    intake::{Inconclusive, Test},
    jobs::{Backoff, Job},
    ledger::with_siblings,
    results,
    schedule::Target,
    soaks,
    state::Due,
};

/// How long no GPU is withheld for a new toolchain after one was in vain, so that broken images cost a node little.
const WITHHOLDING_REST: Duration = Duration::from_mins(10);
const MAX_REASON: usize = 240;
const MAX_DIGEST: usize = 160;

impl Core {
    pub(super) fn on_probe(&mut self, id: &str, event: ProbeEvent) {
        match event {
            ProbeEvent::Found(gpus) => {
                self.ledger.give_to_probe(id, gpus.into_iter().collect());
                let job = Job {
                    is_inherited: true,
                    has_reported: true,
                    ..Job::default()
                };
                self.probes.jobs.insert(id.to_owned(), job);
                self.end_probe(id, ProbeEnd::default());
            }
            ProbeEvent::Prepared => self.answer_probe_pod(id, None),
            ProbeEvent::Left { gpu, has_result } => self.on_left(id, gpu, has_result),
            ProbeEvent::Reported(report) => self.take_report(id, &report),
            ProbeEvent::Ended(end) => self.end_probe(id, end),
            ProbeEvent::Closed => self.on_closed(id),
        }
        let ledger = &self.ledger;
        let is_over = |id: &str, job: &Job| job.is_closed && ledger.gpus_of_probe(id).count() == 0;
        self.probes.jobs.retain(|id, job| !is_over(id, job));
    }

    fn answer_probe_pod(&mut self, id: &str, failure: Option<&String>) {
        let Some(job) = self.probes.jobs.get_mut(id) else {
            return;
        };
        let Some(request) = job.request.take() else {
            return;
        };
        let answer = match failure {
            Some(failure) => Err(Refusal::ProbeNotPrepared(failure.clone())),
            None => Ok(Grant {
                gpus: [job.gpus.as_slice(), &job.peers].concat(),
                job: Some(id.to_owned()),
                ..Grant::default()
            }),
        };
        self.reply(request, answer);
    }

    /// Whether a probe has processes on `gpu`, or a result for it that it has not reported.
    pub(super) fn is_being_probed(&self, gpu: &str) -> bool {
        let mut jobs = self.probes.jobs.values();
        self.ledger.has_probe_on(gpu) || jobs.any(|job| job.unreported.contains(gpu))
    }

    /// Tells every probe to leave `gpus`, and the other partitions of their chips.
    pub(super) fn take_back(&mut self, gpus: &[String]) {
        let named = gpus.iter().map(String::as_str).collect();
        let wanted = with_siblings(&self.state.gpus, &named);
        let wanted: BTreeSet<String> = wanted.into_iter().map(str::to_owned).collect();
        for id in self.probes.jobs.keys().cloned().collect::<Vec<_>>() {
            self.stop(&id, |gpu| wanted.contains(gpu));
        }
    }

    /// Tells every soak to leave `devices`, whose next test is not to wait for its end.
    pub(super) fn stop_soaks(&mut self, devices: &[Gpu]) {
        let soaking = self
            .probes
            .jobs
            .iter()
            .filter(|(_, job)| !job.soaks.is_empty());
        for id in soaking.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.stop(&id, |id| devices.iter().any(|gpu| gpu.id == *id));
        }
    }

    fn stop(&mut self, id: &str, is_wanted: impl Fn(&String) -> bool) {
        let Some(job) = self.probes.jobs.get_mut(id) else {
            return;
        };
        let held = self.ledger.gpus_of_probe(id);
        let to_stop = held.filter(|gpu| is_wanted(gpu) && !job.stopped.contains(*gpu));
        let gpus: Vec<String> = to_stop.cloned().collect();
        if !gpus.is_empty() {
            job.stopped.extend(gpus.clone());
            let job = id.to_owned();
            self.effects.push(Effect::StopProbe { job, gpus });
        }
    }

    fn on_left(&mut self, id: &str, gpu: String, has_result: bool) {
        self.ledger.probe_left(id, &gpu);
        let Some(job) = self.probes.jobs.get_mut(id).filter(|_| has_result) else {
            return;
        };
        if job.is_inherited {
            if let Some(tested) = self.state.gpus.iter().find(|known| known.id == gpu) {
                self.call_for_test(&tested.chip(), Due::ResultLost);
            }
        } else if !job.has_reported {
            // The result may be a failure, and a probe reports only when it has left every GPU.
            job.unreported.insert(gpu);
            self.stop(id, |_| true);
        }
    }

    fn take_report(&mut self, id: &str, report: &Result<Report, String>) {
        let job = self.probes.jobs.get_mut(id);
        let Some(job) = job.filter(|job| !job.has_reported) else {
            return;
        };
        job.has_reported = true;
        job.reported_at = Some(self.now.uptime);
        job.unreported.clear();
        let (mut reasons, mut proven, mut to_record) = (BTreeMap::new(), Vec::new(), Vec::new());
        for gpu in &job.gpus {
            let test = Test {
                gpu,
                target: &job.target,
                started_at: job.started_at,
            };
            let evidence = report.as_ref().map_err(String::clone).and_then(|report| {
                let evidence = test.evidence(report, &self.state, &self.standings);
                evidence.map_err(|reason| reason.to_string())
            });
            let soak = job.soaks.get(&gpu.id).zip(evidence.as_ref().ok());
            let soak = soak.map(|(soak, (_, found))| soaks::outcome(soak, found, &self.standings));
            match evidence {
                Ok(_) if soak == Some(soaks::Outcome::CutShort) => {
                    reasons.insert(gpu.id.clone(), Inconclusive::CutShort.to_string());
                }
                Ok((tested_gpu, evidence)) => {
                    proven.push(GpuEvidence {
                        id: gpu.id.clone(),
                        ..evidence.clone()
                    });
                    let repeat = (soak == Some(soaks::Outcome::Repeat)).then_some(Due::Requested);
                    let overtaken_by = job.overtaken.get(&gpu.id).copied().max(repeat);
                    if soak.is_some() && overtaken_by.is_none() {
                        soaks::set(&mut self.state, &tested_gpu, None);
                    }
                    to_record.push((tested_gpu, evidence, overtaken_by));
                }
                Err(reason) => _ = reasons.insert(gpu.id.clone(), clip(&reason, MAX_REASON)),
            }
        }
        self.probes.tested += job.gpus.len() - reasons.len();
        self.probes.inconclusive += reasons.len();
        reasons.retain(|gpu, _| !job.stopped.contains(gpu) && !job.overtaken.contains_key(gpu));
        let target = job.target.clone();
        for (gpu, evidence, overtaken_by) in to_record {
            self.note_test(&gpu, &evidence);
            results::record(
                &mut self.state,
                &self.standings,
                &gpu,
                evidence,
                overtaken_by,
            );
        }
        if let Ok(report) = report {
            self.record_links(id, &report.links, &proven);
        }
        self.back_off(target, reasons);
        self.stop(id, |_| true);
    }

    /// Makes `target` wait, unless there are no `reasons`.
    fn back_off(&mut self, target: Target, reasons: BTreeMap<String, String>) {
        let probes = &mut self.probes;
        let earlier = probes.backoffs.remove(&target);
        if reasons.is_empty() {
            return;
        }
        if !probes.withheld.is_empty() {
            probes.withholding_resumes_at = self.now.uptime + WITHHOLDING_REST;
        }
        let backoff = Backoff::after(earlier.as_ref(), reasons, self.now.uptime);
        probes.backoffs.insert(target, backoff);
    }

    /// Ends the job or the request for a pod that has this ID. An ID that names neither changes nothing.
    pub(super) fn end_probe(&mut self, id: &str, end: ProbeEnd) {
        let request = self.probes.pod_request.take_if(|request| request.id == id);
        self.answer_probe_pod(id, Some(&failure_of(&end)));
        match (self.probes.jobs.get_mut(id), request) {
            (Some(job), _) if job.end.is_none() => {
                job.end = Some(end);
                let job = id.to_owned();
                self.effects.push(Effect::CloseProbe { job });
            }
            (None, Some(request)) => {
                let backlogs = self.probes.backlogs.iter();
                let owed = backlogs
                    .filter(|backlog| backlog.target == request.target)
                    .flat_map(|backlog| &backlog.gpus);
                let reasons = owed.map(|(gpu, _)| (gpu.id.clone(), failure_of(&end)));
                self.back_off(request.target.clone(), reasons.collect());
            }
            _ => {}
        }
    }

    fn on_closed(&mut self, id: &str) {
        let Some(job) = self.probes.jobs.get_mut(id) else {
            return;
        };
        job.is_closed = true;
        let end = job.end.clone().unwrap_or_default();
        let (name, started_at) = (job.target.name.clone(), job.started_at);
        self.take_report(id, &Err(failure_of(&end)));
        self.stop(id, |_| true);
        // The operator learns which image ran only when the pod has ended.
        let Some(digest) = end.image_digest else {
            return;
        };
        for result in &mut self.state.results {
            let evidence = &mut result.evidence;
            if evidence.toolchain_name == name && evidence.tested_at == started_at {
                evidence.image_digest = Some(clip(&digest, MAX_DIGEST));
            }
        }
    }
}

fn failure_of(end: &ProbeEnd) -> String {
    let failure = end.failure.as_deref();
    clip(failure.unwrap_or("the probe wrote no report"), MAX_REASON)
}
