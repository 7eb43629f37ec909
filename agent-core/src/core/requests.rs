//! Giving GPUs to pods: the gate is asked, any probe leaves, and the gate is asked again.

use std::{collections::BTreeSet, time::Duration};

use rocm_contract::node::NodeReport;

use super::{Core, Pending};
use crate::{
    effect::{Effect, Grant, Refusal},
    event::{Request, RequestId},
    gate::Purpose,
    gpu::Gpu,
    ledger::with_siblings,
    offers::DeviceId,
};

/// How long a pod waits for a probe to leave its GPUs. After that it starts anyway.
const YIELD_DEADLINE: Duration = Duration::from_secs(20);

impl Core {
    pub(super) fn answer_requests(&mut self, grounds: &NodeReport) {
        for mut pending in std::mem::take(&mut self.pending) {
            let (devices, is_start) = match &pending.request {
                Request::Allocate(devices) => (devices.clone(), false),
                Request::Start(devices) => (devices.clone(), true),
                Request::Prepare(name, claim) => {
                    let (name, claim) = (name.clone(), claim.clone());
                    match self.prepare(&mut pending, &name, &claim) {
                        Some(answer) => self.reply(pending.id, answer),
                        None => self.pending.push(pending),
                    }
                    continue;
                }
                Request::ProbePod => {
                    self.start_probe_pod(pending.id);
                    continue;
                }
            };
            if let Err(refusal) = self.check(&devices, is_start) {
                if is_start {
                    for device in &devices {
                        self.ledger.keep_waiting(device, self.now.uptime);
                    }
                } else if matches!(refusal, Refusal::BadLink(..)) {
                    self.note_refused_pod(&devices);
                }
                self.reply(pending.id, Err(refusal));
            } else if self.must_wait(&mut pending, &devices) {
                self.pending.push(pending);
            } else {
                let grant = self.grant(&devices, is_start, grounds);
                self.reply(pending.id, Ok(grant));
            }
        }
    }

    pub(super) fn reply(&mut self, request: RequestId, answer: Result<Grant, Refusal>) {
        self.effects.push(Effect::Reply(request, answer));
    }

    fn check(&self, devices: &[DeviceId], is_start: bool) -> Result<(), Refusal> {
        let served: Vec<&Gpu> = self.state.eligible().collect();
        let is_unknown = |device: &&DeviceId| !self.settings.offering.lists(device, &served);
        if !is_start && let Some(unknown) = devices.iter().find(is_unknown) {
            return Err(Refusal::UnknownDevice {
                resource: unknown.resource.clone(),
                id: unknown.id.clone(),
            });
        }
        devices.iter().try_for_each(|device| {
            let purpose = match (is_start, self.state.unstarted.contains(device)) {
                (false, _) => Purpose::Allocate,
                (true, true) => Purpose::FirstStart,
                (true, false) => Purpose::Restart,
            };
            self.gate.check(device.gpu(), purpose)
        })?;
        let ids: Vec<String> = devices.iter().map(|device| device.id.clone()).collect();
        self.gate.check_links(&ids)
    }

    /// Books the devices, so that no probe starts on them, and says whether one has yet to leave their chips.
    pub(super) fn must_wait(&mut self, pending: &mut Pending, devices: &[DeviceId]) -> bool {
        let now = self.now.uptime;
        for device in devices {
            self.ledger.grant(device, now);
        }
        let gpus: Vec<String> = devices
            .iter()
            .map(|device| device.gpu().to_owned())
            .collect();
        self.take_back(&gpus);
        let deadline = *pending.deadline.get_or_insert(now + YIELD_DEADLINE);
        let ids = gpus.iter().map(String::as_str).collect();
        let on_same_chips = with_siblings(&self.state.gpus, &ids);
        now < deadline && on_same_chips.iter().any(|gpu| self.is_being_probed(gpu))
    }

    fn grant(&mut self, devices: &[DeviceId], is_start: bool, grounds: &NodeReport) -> Grant {
        for device in devices {
            if is_start {
                if self.state.unstarted.remove(device) {
                    self.unnoted.starts.insert(device.clone(), self.now.uptime);
                }
            } else {
                self.state.unstarted.insert(device.clone());
            }
        }
        let is_granted = |gpu: &&Gpu| devices.iter().any(|device| device.gpu() == gpu.id);
        let gpus: Vec<Gpu> = self.state.gpus.iter().filter(is_granted).cloned().collect();
        let tested: BTreeSet<String> = gpus
            .iter()
            .flat_map(|gpu| grounds.evidence_of(&gpu.id))
            .map(|found| found.fingerprint.clone())
            .collect();
        Grant {
            gpus,
            fingerprints: tested.into_iter().collect(),
            job: None,
        }
    }
}
