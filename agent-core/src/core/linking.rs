//! Links between GPUs: lending their other ends to a probe, taking in its results, and sparing pods the bad ones.

use rocm_contract::{evidence::GpuEvidence, node::Mode, probe::LinkReport};

use super::Core;
use crate::{
    bad_links::BadLinks,
    faults::Fault,
    gate::{Hold, Purpose},
    gpu::{Chip, Gpu},
    intake,
    links::{self, LinkResult},
    offers::DeviceId,
    schedule::Target,
};

impl Core {
    /// For the preferred allocation, which avoids them in audit mode too.
    pub fn bad_links(&self) -> &BadLinks {
        &self.gate.bad_links
    }

    /// One device of each other idle GPU that runs the same code as one of `tested`. A broken GPU would fail good links.
    pub(super) fn peers_for(&self, tested: &[Gpu]) -> Vec<Gpu> {
        let is_suitable = |gpu: &Gpu| {
            let runs_same_code = |other: &Gpu| other.model.platform.gfx == gpu.model.platform.gfx;
            tested.iter().any(runs_same_code)
                && tested.iter().all(|other| other.address != gpu.address)
                && !self.gate.is_broken(&gpu.id)
        };
        let mut peers = self.idle(self.state.eligible());
        peers.retain(is_suitable);
        peers.dedup_by(|next, first| next.address == first.address);
        peers
    }

    /// The IDs of one end of each bad link that a person has asked to have tested, and whose other end can now be lent.
    pub(super) fn ends_to_test(&self, target: &Target) -> Vec<&String> {
        let state = &self.state;
        let device = |end: &Chip| state.eligible().find(|gpu| end.has(gpu) && !gpu.lost);
        let can_be_tested = |gpu: &Gpu| !state.faults.closing(gpu).any(Fault::is_of_hardware);
        let can_be_lent = |gpu: &Gpu| {
            let busy = self.ledger.busy(&state.gpus);
            busy.iter().all(|busy| busy.address != gpu.address) && !self.gate.is_broken(&gpu.id)
        };
        let end_to_test = |link: &LinkResult| {
            let (one, other) = (device(&link.ends[0])?, device(&link.ends[1])?);
            let mut orders = [(one, other), (other, one)];
            orders.sort_by_key(|(tested, _)| &tested.address);
            let mut orders = orders.into_iter();
            let (tested, _) =
                orders.find(|(tested, lent)| can_be_tested(tested) && can_be_lent(lent))?;
            Some(&tested.id)
        };
        let awaiting = state.links.iter().filter(|link| link.awaits_test);
        awaiting
            .filter(|link| link.is_settled_under(&target.name, state))
            .filter_map(end_to_test)
            .collect()
    }

    /// `evidence` is what the same report proved, under the IDs that the job knows.
    pub(super) fn record_links(
        &mut self,
        job: &str,
        reported: &[LinkReport],
        evidence: &[GpuEvidence],
    ) {
        let Some(job) = self.probes.jobs.get(job) else {
            return;
        };
        let given: Vec<&Gpu> = job.gpus.iter().chain(&job.peers).collect();
        for link in reported.iter().take(given.len().pow(2)) {
            let of_an_end = evidence.iter().find(|one| link.ends.contains(&one.id));
            let result =
                of_an_end.and_then(|one| intake::link_result(link, &given, one, &self.state));
            if let Some(result) = result {
                let is_fresh = link.ends.iter().all(|id| !job.overtaken.contains_key(id));
                links::record(&mut self.state, result, is_fresh);
            }
        }
        let is_undisturbed =
            |gpu: &&Gpu| !job.stopped.contains(&gpu.id) && !job.overtaken.contains_key(&gpu.id);
        let undisturbed: Vec<&Gpu> = given.into_iter().filter(is_undisturbed).collect();
        for gpu in &undisturbed {
            if evidence.iter().any(|one| one.id == gpu.id) {
                links::note_tried(&mut self.state, &job.target.name, gpu, &undisturbed);
            }
        }
    }

    pub(super) fn note_refused_pod(&mut self, devices: &[DeviceId]) {
        let is_wanted = |gpu: &&Gpu| devices.iter().any(|device| device.gpu() == gpu.id);
        let wanted: Vec<&Gpu> = self.state.gpus.iter().filter(is_wanted).collect();
        for link in &mut self.state.links {
            link.has_refused_pod |= link.counts && link.is_within(&wanted);
        }
    }

    /// The scheduler only counts GPUs, so it would send a refused pod's successor here to fail in the same way. From
    /// then on, one end of that link is offered only while the other is taken. Under DRA the scheduler chooses the
    /// GPUs and a refused pod stays on its node, so that holds from the start.
    pub(super) fn withhold_for_bad_links(&mut self) {
        let (links, is_dra) = (self.state.links.iter(), self.settings.offering.is_dra());
        let mut in_the_way = links
            .filter(|link| link.counts && (link.has_refused_pod || is_dra))
            .peekable();
        if self.settings.mode == Mode::Audit || in_the_way.peek().is_none() {
            return;
        }
        let is_free = |gpu: &&Gpu| {
            let shares = self.ledger.pod_devices();
            let taken = shares.filter(|device| device.gpu() == gpu.id).count();
            taken < self.settings.offering.replicas
                && self.gate.objection(&gpu.id, Purpose::Offer).is_none()
        };
        let free: Vec<&Gpu> = self.state.eligible().filter(is_free).collect();
        let ids: Vec<String> = free.iter().map(|gpu| gpu.id.clone()).collect();
        let bad_links = BadLinks::among(&self.state.gpus, in_the_way);
        let withheld = bad_links.to_withhold(&ids);
        for gpu in free {
            if withheld.contains(gpu.address.as_str())
                && let Some(status) = self.gate.gpus.get_mut(&gpu.id)
            {
                status.holds.push(Hold::BadLink);
            }
        }
    }
}
