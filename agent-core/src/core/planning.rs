//! Deciding what to test next, and where.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rocm_contract::identity::short_digest;

use super::Core;
use crate::{
    effect::{Effect, ProbeJob, Refusal, Runner},
    event::{ProbeEnd, RequestId},
    gate::Purpose,
    gpu::Gpu,
    jobs::{Job, PodRequest},
    schedule::{self, Backlog, Need, Target},
    soaks,
    state::Due,
};

/// No probe starts on an older reading of who is using the GPUs.
const USAGE_LIFETIME: Duration = Duration::from_secs(8);
/// The operator has a shorter deadline for a pod. This one is for when the operator is down.
const POD_DEADLINE: Duration = Duration::from_hours(2);
/// How long a GPU is withheld for a probe pod that has not come, so that a long queue or an absent operator costs little.
const WITHHOLD_DEADLINE: Duration = Duration::from_mins(5);
/// How long a new probe waits for one that has reported to leave all its GPUs.
const LEAVING_PATIENCE: Duration = Duration::from_secs(15);

impl Core {
    pub(super) fn update_backlogs(&mut self) {
        let targets = schedule::targets(&self.state);
        if let Some(request) = &self.probes.pod_request {
            let soaks = Duration::from_secs(request.soak_seconds.unwrap_or(0).into());
            let is_overdue = self.now.uptime >= request.since + POD_DEADLINE + soaks;
            if is_overdue || !targets.contains(&request.target) {
                let end = ProbeEnd {
                    failure: Some("the operator ran no probe pod in time".to_owned()),
                    image_digest: None,
                };
                let (id, target) = (request.id.clone(), request.target.clone());
                self.end_probe(&id, end);
                if let Some(backoff) = self.probes.backoffs.get_mut(&target) {
                    backoff.was_tried = false;
                }
            }
        }
        let backlogs = targets.into_iter().map(|target| self.backlog(target));
        let mut backlogs: Vec<Backlog> = backlogs.filter(|one| !one.gpus.is_empty()).collect();

        let probes = &mut self.probes;
        let is_owed = |target: &Target| backlogs.iter().any(|backlog| backlog.target == *target);
        probes.backoffs.retain(|target, _| is_owed(target));
        let all_needs = || backlogs.iter().flat_map(|backlog| &backlog.gpus);
        probes
            .requested
            .retain(|id| all_needs().any(|(gpu, _)| gpu.id == *id));
        // A toolchain that keeps failing never overtakes one that has not been tried, nor that one a person's request.
        backlogs.sort_by_key(|backlog| {
            let failures = probes.backoffs.get(&backlog.target).map(|one| one.failures);
            let mut needs = backlog.gpus.iter().map(|(_, need)| *need);
            let holds_gpus =
                needs.any(|need| matches!(need, Need::Again(due) if due > Due::Routine));
            (failures, !holds_gpus)
        });
        probes.backlogs = backlogs;
    }

    /// A cordoned node is about to be worked on, and a probe would keep its driver from being unloaded. So is a
    /// cordoned GPU.
    fn backlog(&self, target: Target) -> Backlog {
        let state = &self.state;
        let for_links = self.ends_to_test(&target);
        let owed = |gpu: &Gpu| {
            let is_for_link = for_links.contains(&&gpu.id);
            let owes_soak = soaks::owed(state, gpu).is_some();
            if owes_soak
                && soaks::toolchain_for(gpu, state, &self.standings).as_ref() != Some(&target)
            {
                return None;
            }
            let need = schedule::need(
                gpu,
                &target,
                state,
                &self.standings,
                &self.settings,
                self.now.wall,
            )
            .or(is_for_link.then_some(Need::Again(Due::Routine)))?;
            let is_requested = need == Need::Again(Due::Requested)
                || self.probes.requested.contains(&gpu.id)
                || is_for_link
                || owes_soak
                || state.cordons.awaits_test(gpu);
            let is_cordoned = state.cordoned || state.cordons.at(&gpu.address).is_some();
            (is_requested || !is_cordoned).then(|| (gpu.clone(), need))
        };
        let gpus = state.eligible().filter_map(owed).collect();
        Backlog { target, gpus }
    }

    pub(super) fn is_paused(&self, target: &Target) -> bool {
        let backoff = self.probes.backoffs.get(target);
        backoff.is_some_and(|backoff| backoff.retry_at > self.now.uptime)
    }

    /// Chooses the GPUs that a full node keeps free for a new toolchain. The gate must know of no such choice yet.
    pub(super) fn update_withheld(&mut self) {
        let probes = &self.probes;
        let pod_is_late = probes.pod_request.as_ref().is_some_and(|request| {
            self.now.uptime >= request.since + WITHHOLD_DEADLINE
                && !probes.jobs.contains_key(&request.id)
        });
        // A toolchain that cannot be probed, and a kubelet that cannot be asked, must close nothing.
        let may_withhold = self.ledger.read_at().is_some()
            && self.ledger.doubt().is_none()
            && self.now.uptime >= probes.withholding_resumes_at;
        let can_be_probed = |backlog: &&Backlog| {
            may_withhold
                && !probes.backoffs.contains_key(&backlog.target)
                && (backlog.target.is_host() || !pod_is_late)
        };
        let backlogs = probes.backlogs.iter().filter(can_be_probed);
        let untested: BTreeSet<&str> = backlogs
            .flat_map(|backlog| &backlog.gpus)
            .filter(|(_, need)| *need == Need::First)
            .map(|(gpu, _)| gpu.address.as_str())
            .collect();
        let is_open = |gpu: &&Gpu| self.gate.objection(&gpu.id, Purpose::Offer).is_none();
        let open: Vec<&Gpu> = self.state.eligible().filter(is_open).collect();
        let busy = self.ledger.busy(&self.state.gpus);
        let limit = self.settings.withhold;
        self.probes.withheld = schedule::withhold(&probes.withheld, &open, &untested, &busy, limit);
    }

    /// A probe leaves its GPUs one by one. The next, if started at the first, would miss the links to the others.
    fn a_probe_is_leaving(&self) -> bool {
        self.probes.jobs.iter().any(|(id, job)| {
            let is_recent = |at| self.now.uptime < at + LEAVING_PATIENCE;
            job.reported_at.is_some_and(is_recent) && self.ledger.gpus_of_probe(id).count() > 0
        })
    }

    pub(super) fn start_probes(&mut self) {
        if self.a_probe_is_leaving() {
            return;
        }
        for at in 0..self.probes.backlogs.len() {
            let target = self.probes.backlogs[at].target.clone();
            let mut jobs = self.probes.jobs.values();
            // A soak may take days, so other GPUs do not wait for it.
            let is_under_way =
                jobs.any(|job| job.target == target && !job.has_reported && job.soaks.is_empty());
            let must_queue = !target.is_host() && self.probes.pod_request.is_some();
            if is_under_way || must_queue || self.is_paused(&target) {
                continue;
            }
            let gpus = self.idle_gpus_owed(&target);
            if gpus.is_empty() {
                continue;
            }
            let id = self.new_job_id(&target);
            if target.is_host() {
                self.start_job(id, target, gpus, None);
            } else {
                // The probe may have to take the devices one by one.
                let soaks = gpus.iter().filter_map(|gpu| soaks::owed(&self.state, gpu));
                self.probes.pod_request = Some(PodRequest {
                    id,
                    target,
                    since: self.now.uptime,
                    soak_seconds: soaks.reduce(u32::saturating_add),
                });
            }
        }
    }

    /// Gives the probe pod the idle GPUs that its toolchain is owed. The reply follows when its folder is ready.
    pub(super) fn start_probe_pod(&mut self, request: RequestId) {
        let wanted = self.probes.pod_request.as_ref();
        match wanted.filter(|wanted| !self.probes.jobs.contains_key(&wanted.id)) {
            Some(wanted) => {
                let mut gpus = self.idle_gpus_owed(&wanted.target);
                // A soak that the pod's deadline has no room for waits for the next pod.
                let mut room = Some(wanted.soak_seconds.unwrap_or(0));
                gpus.retain(|gpu| {
                    let seconds = soaks::owed(&self.state, gpu).unwrap_or(0);
                    room = room.and_then(|room| room.checked_sub(seconds));
                    room.is_some()
                });
                self.start_job(
                    wanted.id.clone(),
                    wanted.target.clone(),
                    gpus,
                    Some(request),
                );
            }
            None => self.reply(request, Err(Refusal::NoProbeWanted)),
        }
    }

    /// Soaks have a job to themselves, after the quick tests, since a probe reports only at its end.
    fn idle_gpus_owed(&self, target: &Target) -> Vec<Gpu> {
        let backlogs = self.probes.backlogs.iter();
        let owed = backlogs
            .filter(|backlog| backlog.target == *target)
            .flat_map(|backlog| &backlog.gpus);
        let idle = self.idle(owed.map(|(gpu, _)| gpu)).into_iter();
        let (to_soak, quick): (Vec<Gpu>, Vec<Gpu>) =
            idle.partition(|gpu| soaks::owed(&self.state, gpu).is_some());
        if quick.is_empty() { to_soak } else { quick }
    }

    /// A probe can reset its GPU and takes all its free memory, so the whole chip must be idle.
    pub(super) fn idle<'a>(&self, gpus: impl Iterator<Item = &'a Gpu>) -> Vec<Gpu> {
        let read_at = self.ledger.read_at();
        let is_old = read_at.is_none_or(|at| self.now.uptime > at + USAGE_LIFETIME);
        if is_old || self.other_driver.is_some() {
            return Vec::new();
        }
        let mut busy = self.ledger.busy(&self.state.gpus);
        busy.extend(
            self.state
                .gpus
                .iter()
                .filter(|gpu| self.is_being_probed(&gpu.id)),
        );
        let is_idle = |gpu: &&Gpu| busy.iter().all(|busy| busy.address != gpu.address);
        gpus.filter(is_idle).cloned().collect()
    }

    fn new_job_id(&mut self, target: &Target) -> String {
        self.probes.ids_made += 1;
        let (time, count) = (self.now.wall.to_string(), self.probes.ids_made.to_string());
        short_digest("probe/v1", [&target.name, &target.revision, &time, &count])
    }

    fn start_job(&mut self, id: String, target: Target, gpus: Vec<Gpu>, pod: Option<RequestId>) {
        let soak = |gpu: &Gpu| {
            let soak = soaks::order(gpu, &target, &self.state, &self.standings)?;
            Some((gpu.id.clone(), soak))
        };
        let soaks: BTreeMap<_, _> = gpus.iter().filter_map(soak).collect();
        // A GPU that is lent cannot be tested itself meanwhile.
        let peers = if soaks.is_empty() {
            self.peers_for(&gpus)
        } else {
            Vec::new()
        };
        let ids = gpus
            .iter()
            .chain(&peers)
            .map(|gpu| gpu.id.clone())
            .collect();
        self.ledger.give_to_probe(&id, ids);
        self.effects.push(Effect::StartProbe(ProbeJob {
            id: id.clone(),
            toolchain: target.name.clone(),
            gpus: gpus.clone(),
            peers: peers.clone(),
            soaks: soaks.clone(),
            runner: pod.map_or(Runner::Child, |_| Runner::Pod),
        }));
        let job = Job {
            target,
            gpus,
            peers,
            soaks,
            started_at: self.now.wall,
            request: pod,
            ..Job::default()
        };
        self.probes.jobs.insert(id, job);
    }
}
