//! What people ask through the contract's annotations: cordons, tests and acknowledgements.

use std::collections::BTreeMap;

use rocm_contract::{
    cordon::{Action, Cordon, Order},
    history::Kind,
    retest::{RetestRequest, describe_soak},
    signed,
};

use super::Core;
use crate::{
    gpu::Gpu,
    inventory,
    journal::to_the_second,
    results, soaks,
    state::{Due, Retest},
};

const MAX_CORDONS: usize = 256;

impl Core {
    /// An order that may be an old one can cordon a GPU, and cannot uncordon it.
    pub(super) fn take_orders(&mut self, orders: BTreeMap<String, String>, are_new: bool) {
        for (address, annotation) in orders {
            if self.state.cordon_orders.get(&address) == Some(&annotation) {
                continue;
            }
            let order = Order::parse(&annotation);
            let standing = self.state.cordons.at(&address);
            let is_recalled =
                !are_new && standing.is_some_and(|cordon| cordon.uncordoned_by.is_none());
            match order.action {
                Action::Cordon if !is_recalled => self.cordon(&address, order),
                Action::Uncordon if are_new && standing.is_some() => self.uncordon(&address, order),
                _ => {}
            }
            self.state.cordon_orders.insert(address, annotation);
        }
    }

    fn devices_at(&self, address: &str) -> Vec<Gpu> {
        let devices = self.state.eligible().filter(|gpu| gpu.address == address);
        devices.cloned().collect()
    }

    fn cordon(&mut self, address: &str, order: Order) {
        let devices = self.devices_at(address);
        if devices.is_empty() && self.state.cordons.iter().count() >= MAX_CORDONS / 2 {
            return;
        }
        self.note(
            address,
            Kind::Cordoned,
            Some(order.by.clone()),
            &order.reason,
        );
        self.state.cordons.set(Cordon {
            address: address.to_owned(),
            unique_id: devices.first().and_then(|gpu| gpu.chip().published_id()),
            ids: devices.into_iter().map(|gpu| gpu.id).collect(),
            by: order.by,
            reason: order.reason,
            at: to_the_second(self.now.wall),
            uncordoned_by: None,
        });
    }

    fn uncordon(&mut self, address: &str, order: Order) {
        let devices = self.devices_at(address);
        let Some(first) = devices.first() else {
            // There is nothing to test.
            return self.state.cordons.remove(address);
        };
        self.note(
            address,
            Kind::Uncordoned,
            Some(order.by.clone()),
            &order.reason,
        );
        self.state.cordons.set_uncordoned(address, Some(order.by));
        // A soak that a person has asked for is the test, and is not begun again.
        if devices
            .iter()
            .any(|gpu| soaks::owed(&self.state, gpu).is_none())
        {
            self.ask_for_test(first);
        }
    }

    pub(super) fn end_passed_cordons(&mut self) {
        let state = &mut self.state;
        let served: Vec<&Gpu> = state.gpus.iter().filter(|gpu| gpu.model.eligible).collect();
        for address in state.cordons.end_passed(&served) {
            self.note(&address, Kind::CordonEnded, None, "");
        }
    }

    /// A request that may be an old one brings tests, but excuses nothing: a fault may have come after it.
    pub(super) fn retest(&mut self, token: String, is_new: bool) {
        let request = RetestRequest::parse(&token);
        self.state.retest = Some(Retest {
            token,
            asked_at: self.now.wall,
            may_be_old: !is_new,
        });
        let covered = self.covered_by(&request);
        for devices in covered.chunk_by(|a, b| a.address == b.address) {
            let first = &devices[0];
            if !is_new {
                self.call_for_test(&first.chip(), Due::Routine);
                continue;
            }
            self.ask_for_test(first);
            self.stop_soaks(devices);
            for gpu in devices {
                soaks::set(&mut self.state, gpu, request.soak_seconds);
            }
            if devices.iter().any(|gpu| request.names(&gpu.id)) {
                self.health.forgive(&first.address, &mut self.state);
            }
            let soak = request.soak_seconds.map(describe_soak);
            let message = soak.map_or(String::new(), |time| format!("with a soak of {time}"));
            self.note(
                &first.address,
                Kind::RetestRequested,
                request.by.clone(),
                &message,
            );
        }
    }

    /// The devices that it covers, and the other partitions of their GPUs.
    pub(super) fn covered_by(&self, request: &RetestRequest) -> Vec<Gpu> {
        let is_covered = |gpu: &&Gpu| {
            let mut served = self.state.eligible();
            served.any(|other| other.address == gpu.address && request.covers(&other.id))
        };
        self.state.eligible().filter(is_covered).cloned().collect()
    }

    /// Has the physical GPU tested, so that a pass ends what is held against its answers and its links.
    fn ask_for_test(&mut self, gpu: &Gpu) {
        let chip = gpu.chip();
        self.call_for_test(&chip, Due::Requested);
        let siblings = self.state.gpus.iter().filter(|other| chip.has(other));
        let requested = &mut self.probes.requested;
        requested.extend(siblings.map(|sibling| sibling.id.clone()));
        for fault in self.state.faults.iter_mut() {
            if fault.chip.has(gpu) && !fault.is_of_hardware() {
                fault.start_over();
                fault.awaits_test = true;
            }
        }
        for link in &mut self.state.links {
            link.awaits_test |= link.counts && link.touches(&chip);
        }
    }

    pub(super) fn acknowledge(&mut self, token: String, is_new: bool) {
        let (_, by) = signed::split(&token);
        self.state.acknowledgement = Some(token);
        if !is_new {
            return;
        }
        let mut addresses: Vec<String> = self
            .state
            .eligible()
            .map(|gpu| gpu.address.clone())
            .collect();
        addresses.dedup();
        for address in addresses {
            self.note(&address, Kind::Acknowledged, by.clone(), "");
        }
        let state = &mut self.state;
        let present = state.gpus.iter().filter(|gpu| !gpu.lost).cloned().collect();
        state.gpus = inventory::merge(&[], present, &self.settings.selection);
        state.results.retain(|result| !result.is_unbound());
        results::follow_devices(state);
    }
}
