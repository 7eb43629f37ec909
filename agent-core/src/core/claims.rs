//! Serving GPUs to resource claims: Prepare, the kubelet's record of claims, and the pool that the driver shows.

use std::{collections::BTreeSet, sync::Arc};

use rocm_contract::{
    node::{NodeReport, Problem},
    verdict::Verdict,
};

use super::{Core, Pending};
use crate::{
    claims::{Claim, ClaimedDevice, device_name, held_as, named},
    effect::{Effect, Grant, Refusal},
    event::Usage,
    gate::Purpose,
    gpu::Gpu,
    offers::DeviceId,
    pool::{Offer, OtherDriver, Pool},
};

impl Core {
    /// The last that was given as [`Effect::ShowPool`].
    pub fn pool(&self) -> Option<Arc<Pool>> {
        self.sent.pool.clone()
    }

    /// Returns nothing while a probe has yet to leave the claim's GPUs.
    pub(super) fn prepare(
        &mut self,
        pending: &mut Pending,
        name: &str,
        claim: &Claim,
    ) -> Option<Result<Grant, Refusal>> {
        let devices: Vec<DeviceId> = claim.exclusive(&self.state.gpus).map(held_as).collect();
        let is_repeat = self.prepared.claims.get(name).is_some_and(|known| {
            let mut uids = known.uid.iter().zip(&claim.uid);
            uids.all(|(known, asked)| known == asked)
        });
        // Prepare is repeated after a reboot, and for a pod that waits for another claim. Neither has a job to spare.
        let is_running = is_repeat && self.has_process_on(&devices);
        let purpose = if is_running {
            Purpose::Restart
        } else {
            Purpose::Allocate
        };
        let gpus = match self.check_claim(name, claim, is_repeat, purpose) {
            Ok(gpus) => gpus,
            Err(refusal) => {
                if is_repeat && !is_running {
                    for device in &devices {
                        self.ledger.keep_waiting(device, self.now.uptime);
                    }
                }
                return Some(Err(refusal));
            }
        };
        if self.must_wait(pending, &devices) {
            return None;
        }
        if !is_repeat {
            let starts = devices.into_iter().map(|device| (device, self.now.uptime));
            self.unnoted.starts.extend(starts);
        }
        self.prepared.add(name, claim.clone(), self.now.uptime);
        Some(Ok(Grant {
            gpus,
            ..Grant::default()
        }))
    }

    fn has_process_on(&self, devices: &[DeviceId]) -> bool {
        let mut used = self.ledger.used_by_processes(&self.state.gpus);
        used.any(|gpu| devices.iter().any(|device| device.id == gpu.id))
    }

    fn check_claim(
        &self,
        name: &str,
        claim: &Claim,
        is_repeat: bool,
        purpose: Purpose,
    ) -> Result<Vec<Gpu>, Refusal> {
        if !self.settings.offering.is_dra() {
            return Err(Refusal::NoClaimsServed);
        }
        let all = &self.state.gpus;
        let mut gpus = Vec::new();
        for device in &claim.devices {
            let gpu = named(all, &device.name).filter(|gpu| gpu.model.eligible);
            let gpu = gpu.ok_or_else(|| Refusal::UnknownDevice {
                resource: rocm_contract::dra::DRIVER.to_owned(),
                id: device.name.clone(),
            })?;
            self.gate.check(&gpu.id, purpose)?;
            gpus.push(gpu.clone());
        }
        // A claim that is deleted by force frees its GPU for the scheduler while its job still runs.
        let wanted: Vec<String> = claim.exclusive(all).map(|gpu| gpu.id.clone()).collect();
        for (other_name, other) in &self.prepared.claims {
            let is_namesake = other_name == name;
            if is_namesake && is_repeat {
                continue;
            }
            let mut held = other.exclusive(all);
            if let Some(gpu) = held.find(|gpu| is_namesake || wanted.contains(&gpu.id)) {
                return Err(Refusal::HeldByClaim {
                    gpu: gpu.id.clone(),
                    claim: other_name.clone(),
                });
            }
        }
        self.gate.check_links(&wanted)?;
        Ok(gpus)
    }

    /// Adds what claims hold to `usage`, as the devices of pods.
    pub(super) fn follow_claims(&mut self, usage: &mut Usage) {
        let Some(asked_at) = self.ledger.asked_at() else {
            return;
        };
        let listed = std::mem::take(&mut usage.claims);
        self.prepared
            .follow(listed, usage.doubt.is_none(), asked_at);
        for claim in self.prepared.claims.values() {
            for device in claim.exclusive(&self.state.gpus).map(held_as) {
                let pods = claim.pods.iter();
                usage
                    .pods
                    .extend(pods.map(|pod| (pod.clone(), device.clone())));
                usage.allocated.insert(device);
            }
        }
    }

    /// A claim names a device, which is known only once a scan has found it. That may be after the last reading.
    pub(super) fn book_claimed_devices(&mut self) {
        for claim in self.prepared.claims.values() {
            for gpu in claim.exclusive(&self.state.gpus) {
                self.ledger.note_held(held_as(gpu));
            }
        }
    }

    /// The other driver may hand out any GPU at any moment, so no probe stays on one.
    pub(super) fn on_other_driver(&mut self, other: Option<OtherDriver>) -> bool {
        let is_news = self.other_driver != other;
        self.other_driver = other;
        if self.other_driver.is_some() {
            let all: Vec<String> = self.state.gpus.iter().map(|gpu| gpu.id.clone()).collect();
            self.take_back(&all);
        }
        is_news
    }

    pub(super) fn other_driver_problem(&self) -> Option<Problem> {
        let other = self.other_driver.as_ref()?;
        let message = format!(
            "{other} hands out the same GPUs without the gate, so none is served or tested until it is removed"
        );
        Some(Problem::new("OtherDriver", message))
    }

    /// A node that serves the device plugin API shows a pool only for the claims that it still has.
    pub(super) fn show_pool(&mut self, report: &NodeReport) {
        if self.ledger.read_at().is_none() {
            return;
        }
        let claims = &self.prepared.claims;
        let has_gpus = self.state.eligible().next().is_some();
        let serves_gpus = self.settings.offering.is_dra() && has_gpus;
        let is_name_taken = matches!(self.other_driver, Some(OtherDriver::Dra(_)));
        let mut pool = Pool {
            has_every_claim: self.ledger.doubt().is_none()
                && claims.values().all(|claim| claim.uid.is_some()),
            is_served: !is_name_taken && (serves_gpus || !claims.is_empty()),
            ..Pool::default()
        };
        if serves_gpus && !is_name_taken {
            let open = self.state.eligible();
            let open = open.filter(|gpu| report.offered.contains(&gpu.id));
            pool.offers = Some(open.map(|gpu| self.offer(gpu, report)).collect());
            let all = self.state.eligible();
            pool.health
                .extend(all.map(|gpu| (device_name(gpu), self.ailment(gpu))));
        }
        for claim in claims.values() {
            for device in &claim.devices {
                let gpu = named(&self.state.gpus, &device.name);
                let gone = || Some("the node has no such device".to_owned());
                let ailment = gpu.map_or_else(gone, |gpu| self.ailment(gpu));
                pool.health.insert(device.name.clone(), ailment);
            }
            if let Some(uid) = &claim.uid {
                let devices = self.startable(claim).unwrap_or_default();
                pool.claims.insert(uid.clone(), devices);
            }
        }
        if self.sent.pool.as_deref() != Some(&pool) {
            let pool = self.sent.pool.insert(Arc::new(pool));
            self.effects.push(Effect::ShowPool(pool.clone()));
        }
    }

    fn offer(&self, gpu: &Gpu, report: &NodeReport) -> Offer {
        let evidence = || {
            let main = report.main_evidence();
            main.filter(|found| found.ids.contains(&gpu.id))
        };
        let features = evidence()
            .map(|found| found.conformance.features.iter().cloned().collect())
            .reduce(|one: BTreeSet<String>, other| &one & &other);
        let main = report.main_toolchain().and(evidence().next());
        let scan = self.scan.as_ref();
        let attachment = scan.and_then(|scan| scan.attachments.get(&gpu.address));
        Offer {
            gpu: gpu.clone(),
            attachment: attachment.cloned().unwrap_or_default(),
            hip_version: main.map(|found| found.combination.toolchain.hip_version.clone()),
            features: features.unwrap_or_default(),
        }
    }

    fn ailment(&self, gpu: &Gpu) -> Option<String> {
        let status = self.gate.gpus.get(&gpu.id)?;
        let is_ill = status.computes_wrongly || status.ruling.verdict == Verdict::Unhealthy;
        is_ill.then(|| status.ruling.message.clone())
    }

    /// The kubelet asks nothing before a container starts again, so this is where the gate is asked for that.
    fn startable(&self, claim: &Claim) -> Option<Vec<(ClaimedDevice, Gpu)>> {
        let startable = |device: &ClaimedDevice| {
            let gpu = named(&self.state.gpus, &device.name)?;
            self.gate.check(&gpu.id, Purpose::Restart).ok()?;
            Some((device.clone(), gpu.clone()))
        };
        claim.devices.iter().map(startable).collect()
    }
}
