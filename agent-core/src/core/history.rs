//! Noting what happens to each physical GPU, and publishing that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use rocm_contract::{
    evidence::GpuEvidence,
    history::{Entry, History, Kind},
    retest::describe_soak,
    text::clip,
    verdict::failed_cases,
};

use super::Core;
use crate::{
    effect::Effect,
    gpu::Gpu,
    journal::{self, card_at, to_the_second},
    offers::DeviceId,
    results::has_passed,
};

const MAX_MESSAGE: usize = 300;
const MAX_SERIAL_NUMBER: usize = 64;

/// What has happened, and waits to go into the history.
#[derive(Default)]
pub(super) struct Unnoted {
    /// The addresses of the GPUs that have just passed a test.
    passes: BTreeSet<String>,
    /// The devices on which a container has started, and when. The kubelet has yet to be asked for its pod's name.
    pub starts: BTreeMap<DeviceId, Duration>,
}

impl Core {
    pub(super) fn note(&mut self, address: &str, kind: Kind, by: Option<String>, message: &str) {
        let entry = Entry {
            at: to_the_second(self.now.wall),
            kind,
            by,
            message: clip(message, MAX_MESSAGE),
        };
        let reading = self.reading_of(address);
        let Some(card) = card_at(&mut self.state.cards, address) else {
            return;
        };
        journal::add(card, entry);
        if let Some(reading) = reading {
            (card.vitals, card.kernel_log) = (reading.vitals, reading.kernel_log);
        }
    }

    pub(super) fn on_history(&mut self, published: History) {
        if !self.state.unconfirmed {
            return;
        }
        journal::recall(&mut self.state.cards, published.cards);
        for cordon in published.cordons {
            self.state.cordons.set(cordon);
        }
        self.follow_cards(&BTreeMap::new());
    }

    /// Lets cards and cordons follow the node's GPUs. `serial_numbers` are by address.
    pub(super) fn follow_cards(&mut self, serial_numbers: &BTreeMap<String, String>) {
        let state = &mut self.state;
        let served: Vec<&Gpu> = state.gpus.iter().filter(|gpu| gpu.model.eligible).collect();
        state.cordons.follow_devices(&served);
        journal::follow_devices(&mut state.cards, &served, to_the_second(self.now.wall));
        for (address, number) in serial_numbers {
            // A look in the middle of a swap could give the old card its successor's.
            if let Some(card) = card_at(&mut state.cards, address)
                && (card.serial_number.is_none() || card.unique_id.is_none())
            {
                card.serial_number = Some(clip(number, MAX_SERIAL_NUMBER));
            }
        }
    }

    /// Call it before the result is recorded, while the one that it replaces is still there.
    pub(super) fn note_test(&mut self, gpu: &Gpu, evidence: &GpuEvidence) {
        let (test, conformance) = (journal::test_of(evidence), &evidence.tested.conformance);
        let soak = test.soaked_seconds.map(describe_soak);
        let toolchain = format!("under toolchain {}", test.toolchain_name);
        if has_passed(evidence, &self.standings) {
            let soak = soak.map_or(String::new(), |time| format!(" and a soak of {time}"));
            let message = format!("{} cases{soak} {toolchain}", conformance.score());
            self.note(&gpu.address, Kind::Passed, None, &message);
            self.unnoted.passes.insert(gpu.address.clone());
            // What failed before it had ever passed was the combination's doing, and is no evidence against the card.
            if let Some(card) = card_at(&mut self.state.cards, &gpu.address) {
                let had_passed = card.pass_before_failure.is_some();
                card.last_failure.take_if(|failure| {
                    !had_passed && failure.id == test.id && failure.soaked_seconds.is_none()
                });
            }
            return;
        }
        let cases = failed_cases(conformance, self.standings.of(&test.fingerprint));
        let soak = soak.map_or(String::new(), |time| format!(", {time} into a soak"));
        let detail = test.failures.first().map_or("", |first| &first.detail);
        let message = format!("{} failed {cases} {toolchain}{soak}: {detail}", test.id);
        self.note(
            &gpu.address,
            Kind::Failed,
            None,
            message.trim_end_matches(": "),
        );

        let earlier = self.state.results.iter().filter(|result| result.is_of(gpu));
        let last_pass = earlier
            .map(|result| &result.evidence)
            .filter(|earlier| has_passed(earlier, &self.standings))
            .max_by_key(|earlier| {
                (
                    earlier.toolchain_name == test.toolchain_name,
                    earlier.tested_at,
                )
            })
            .map(journal::test_of);
        if let Some(card) = card_at(&mut self.state.cards, &gpu.address) {
            card.last_failure = Some(test);
            card.pass_before_failure = last_pass.or(card.pass_before_failure.take());
        }
    }

    /// `pods` is what a reading that has just ended named. With a doubt, it may lack some.
    pub(super) fn note_pods(&mut self, pods: &BTreeSet<(String, DeviceId)>) {
        let (now, read_at) = (to_the_second(self.now.wall), self.ledger.read_at());
        let starts = self
            .unnoted
            .starts
            .extract_if(.., |_, at| Some(*at) <= read_at);
        let started: Vec<DeviceId> = starts.map(|(device, _)| device).collect();
        let cards = self.state.cards.iter_mut();
        for card in cards.filter(|card| card.is_present()) {
            let is_its = |device: &DeviceId| card.ids.iter().any(|id| id == device.gpu());
            let own = pods.iter().filter(|(_, device)| is_its(device));
            let names: BTreeSet<&String> = own.map(|(pod, _)| pod).collect();
            let is_unnamed = |device: &DeviceId| pods.iter().all(|(_, named)| named != device);
            if started
                .iter()
                .any(|device| is_its(device) && is_unnamed(device))
            {
                journal::add_pod(card, None, now);
            }
            if self.ledger.doubt().is_none() {
                journal::note_pods(card, &names, now);
            }
        }
    }

    /// Notes the faults that have begun or ended, and what follows for the pods. The gate must be up to date.
    pub(super) fn note_faults(&mut self) {
        let passes = std::mem::take(&mut self.unnoted.passes);
        let now = to_the_second(self.now.wall);
        for at in 0..self.state.cards.len() {
            let card = &self.state.cards[at];
            // Until the contract is read, a fault may only seem to have ended.
            if !card.is_present() || self.state.unconfirmed && self.settings.in_cluster {
                continue;
            }
            let mut statuses = card.ids.iter().filter_map(|id| self.gate.gpus.get(id));
            let failing = statuses.find(|status| status.computes_wrongly);
            let cause = failing.map(|status| status.ruling.message.clone());
            let address = card.address.clone();
            match (&cause, card.failed_at) {
                (Some(cause), None) => self.note(&address, Kind::Fault, None, cause),
                (None, Some(_)) => self.note(&address, Kind::FaultEnded, None, ""),
                _ => {}
            }
            let is_cordoned = self.state.cordons.at(&address).is_some();
            let card = &mut self.state.cards[at];
            card.failed_at = cause.map(|_| card.failed_at.unwrap_or(now));
            if card.failed_at.is_some() {
                journal::doubt_pods(card);
            } else if passes.contains(&address) && !is_cordoned {
                // A fault that comes and goes may let a suspect pass, and fail only in the soak that follows.
                journal::vouch_for_pods(card);
            }
        }
    }

    pub(super) fn publish_history(&mut self) {
        let (state, retest) = (&self.state, self.progress());
        let is_sent = self.sent.history.as_ref().is_some_and(|sent| {
            sent.cards == state.cards
                && sent.cordons.iter().eq(state.cordons.iter())
                && sent.retest == retest
        });
        if self.settings.in_cluster && !is_sent {
            let history = self.sent.history.insert(Arc::new(History {
                cards: state.cards.clone(),
                cordons: state.cordons.iter().cloned().collect(),
                retest,
                records: BTreeMap::new(),
            }));
            self.effects.push(Effect::PublishHistory(history.clone()));
        }
    }
}
