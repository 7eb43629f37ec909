//! Keeping each physical GPU's history, in a size that does not grow with time.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rocm_contract::{
    evidence::GpuEvidence,
    history::{Card, Doubt, Entry, Kind, Tenancy, Test},
};

use crate::gpu::{Chip, Gpu};

const MAX_ENTRIES: usize = 24;
/// So that routine tests and lasting warnings push nothing else out.
const MAX_OF_A_ROUTINE_KIND: usize = 8;
/// Beside those that still hold the GPU.
const MAX_ENDED_PODS: usize = 32;
const MAX_REMOVED_CARDS: usize = 4;
const MAX_FAILURES: usize = 3;
/// For the whole node, in its contract.
const MAX_PODS_IN_DOUBT: usize = 32;

/// Fractions of a second would be a tenth of the history's size.
pub fn to_the_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

fn chip_of(card: &Card) -> Chip {
    Chip::from_published(&card.address, card.unique_id.as_deref())
}

pub fn card_at<'a>(cards: &'a mut [Card], address: &str) -> Option<&'a mut Card> {
    cards
        .iter_mut()
        .find(|card| card.is_present() && card.address == address)
}

/// A test of several partitions makes one entry.
pub fn add(card: &mut Card, entry: Entry) {
    let entries = &mut card.entries;
    let is_repeat = entry.kind == Kind::Passed && entries.contains(&entry);
    if is_repeat {
        return;
    }
    let kind = entry.kind;
    entries.push(entry);
    let alike = entries.iter().filter(|other| other.kind == kind).count();
    if matches!(kind, Kind::Passed | Kind::Warning) && alike > MAX_OF_A_ROUTINE_KIND {
        let oldest = entries.iter().position(|other| other.kind == kind);
        entries.remove(oldest.unwrap_or(0));
    }
    entries.drain(..entries.len().saturating_sub(MAX_ENTRIES));
}

/// Gives each of the `served` physical GPUs a card, and marks the cards of those that have left.
pub fn follow_devices(cards: &mut Vec<Card>, served: &[&Gpu], now: Timestamp) {
    let entry = |kind, message| Entry {
        at: now,
        kind,
        by: None,
        message,
    };
    let is_in_place = |card: &Card| {
        let chip = chip_of(card);
        served
            .iter()
            .any(|gpu| gpu.address == card.address && chip.has(gpu))
    };
    for card in cards.iter_mut() {
        if card.is_present() && !is_in_place(card) {
            card.ids.clear();
            note_pods(card, &BTreeSet::new(), now);
            add(card, entry(Kind::Removed, format!("from {}", card.address)));
        }
    }
    for devices in served.chunk_by(|a, b| a.address == b.address) {
        let gpu = devices[0];
        let is_its = |card: &Card| {
            chip_of(card).has(gpu) && (card.address == gpu.address || !card.is_present())
        };
        let at = cards.iter().position(is_its).unwrap_or_else(|| {
            cards.push(Card::default());
            cards.len() - 1
        });
        let card = &mut cards[at];
        if !card.is_present() {
            add(card, entry(Kind::Found, format!("at {}", gpu.address)));
        }
        card.address.clone_from(&gpu.address);
        card.unique_id = gpu.chip().published_id();
        card.ids = devices.iter().map(|gpu| gpu.id.clone()).collect();
        card.product.clone_from(&gpu.model.product);
        card.vbios.clone_from(&gpu.model.vbios);
        card.firmware.clone_from(&gpu.model.firmware);
    }
    let removed = |cards: &[Card]| {
        let all = cards.iter().enumerate();
        let removed = all.filter(|(_, card)| !card.is_present());
        let when = removed.map(|(at, card)| (card.entries.last().map(|last| last.at), at));
        when.collect::<BTreeSet<_>>()
    };
    while let Some(&(_, longest_gone)) = removed(cards).iter().rev().nth(MAX_REMOVED_CARDS) {
        cards.remove(longest_gone);
    }
}

/// Takes in which `pods` hold the card now.
pub fn note_pods(card: &mut Card, pods: &BTreeSet<&String>, now: Timestamp) {
    let mut new = pods.clone();
    for tenancy in card.pods.iter_mut().filter(|one| one.until.is_none()) {
        if !tenancy.pod.as_ref().is_some_and(|pod| new.remove(pod)) {
            tenancy.until = Some(now);
        }
    }
    for pod in new {
        add_pod(card, Some(pod.clone()), now);
    }
    let ended = card.pods.iter().filter(|one| one.until.is_some()).count();
    for _ in MAX_ENDED_PODS..ended {
        let ended = card
            .pods
            .iter()
            .enumerate()
            .filter(|(_, one)| one.until.is_some());
        // The oldest of those that matter least.
        let Some((at, _)) = ended.min_by_key(|(_, one)| (!one.passed_since, one.in_doubt)) else {
            return;
        };
        let dropped = card.pods.remove(at);
        card.pods_left_out = card
            .pods_left_out
            .saturating_add((!dropped.passed_since).into());
    }
}

pub fn add_pod(card: &mut Card, pod: Option<String>, now: Timestamp) {
    card.pods.push(Tenancy {
        pod,
        from: now,
        ..Tenancy::default()
    });
}

/// The GPU has passed in service, so no later failure puts the pods that have left it in doubt.
pub fn vouch_for_pods(card: &mut Card) {
    card.pods_left_out = 0;
    for tenancy in &mut card.pods {
        tenancy.passed_since |= tenancy.until.is_some();
    }
}

pub fn doubt_pods(card: &mut Card) {
    for tenancy in &mut card.pods {
        tenancy.in_doubt |= !tenancy.passed_since;
    }
}

pub fn doubts(cards: &[Card]) -> Vec<Doubt> {
    let failed = || {
        let present = cards.iter().filter(|card| card.is_present());
        present.filter_map(|card| Some((card, card.failed_at?)))
    };
    let share = MAX_PODS_IN_DOUBT.div_ceil(failed().count().max(1));
    let doubt = |(card, failed_at): (&Card, Timestamp)| {
        let doubted = card.pods.iter().rev().filter(|one| !one.passed_since);
        let mut pods: Vec<&Tenancy> = doubted.collect();
        pods.sort_by_key(|one| one.until.is_some());
        let named = pods.into_iter().filter_map(|one| one.pod.clone());
        Doubt {
            address: card.address.clone(),
            failed_at,
            pods: named.take(share).collect(),
        }
    };
    let doubts = failed().map(doubt);
    doubts.filter(|doubt| !doubt.pods.is_empty()).collect()
}

pub fn test_of(evidence: &GpuEvidence) -> Test {
    let tested = &evidence.tested;
    let failures = tested.conformance.failures.iter().take(MAX_FAILURES);
    Test {
        at: to_the_second(evidence.tested_at),
        id: evidence.id.clone(),
        toolchain_name: evidence.toolchain_name.clone(),
        fingerprint: evidence.combination.fingerprint(),
        seed: tested.seed,
        soaked_seconds: tested.soaked_seconds,
        failures: failures.cloned().collect(),
        record_digest: tested.record_digest.clone(),
    }
}

/// Takes back the `published` cards after a loss of state, and adds what has been noted since.
pub fn recall(cards: &mut Vec<Card>, published: Vec<Card>) {
    let own_cards = std::mem::replace(cards, published);
    for own in own_cards {
        let is_same = |card: &&mut Card| chip_of(card).is_same_as(&chip_of(&own));
        let Some(card) = cards.iter_mut().find(is_same) else {
            cards.push(own);
            continue;
        };
        for entry in own.entries {
            if entry.kind != Kind::Found && !card.entries.contains(&entry) {
                add(card, entry);
            }
        }
        for tenancy in own.pods {
            let is_known = |known: &Tenancy| {
                known.pod == tenancy.pod && (known.from == tenancy.from || known.until.is_none())
            };
            if !card.pods.iter().any(is_known) {
                card.pods.push(tenancy);
            }
        }
        let failed_at = |test: &Option<Test>| test.as_ref().map(|test| test.at);
        if failed_at(&own.last_failure) > failed_at(&card.last_failure) {
            card.last_failure = own.last_failure;
        }
    }
}
