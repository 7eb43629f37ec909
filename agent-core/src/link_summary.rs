//! The links as the contract has them, in a size that does not grow with the number of good ones.

use rocm_contract::{
    evidence::Evidence,
    links::{FailedLinks, LinkRate, Links},
    node::Problem,
    results::Failure,
    text::some_of,
};

use crate::{
    gpu::{Chip, Gpu},
    links::{self, LinkResult},
    state::State,
};

const MAX_PUBLISHED: usize = 256;

/// None for a node with one physical GPU and no bad link. `evidence` is the node's.
pub fn summarize(state: &State, evidence: &[Evidence]) -> Option<Links> {
    let served: Vec<&Gpu> = state.eligible().filter(|gpu| !gpu.lost).collect();
    let is_current = |link: &&LinkResult| {
        let mut fingerprints = evidence.iter().map(|found| &found.fingerprint);
        link.is_within(&served) && (link.counts || fingerprints.any(|one| *one == link.fingerprint))
    };
    let current: Vec<&LinkResult> = state.links.iter().filter(is_current).collect();
    let chips = links::served_chips(state);
    let (mut tested, mut total) = (0, 0);
    for (at, one) in chips.iter().enumerate() {
        for other in &chips[at + 1..] {
            total += 1;
            tested += u32::from(current.iter().any(|link| link.joins(one, other)));
        }
    }
    let passed = current.iter().filter(|link| link.passed());
    let rates = passed.filter_map(|link| {
        Some(LinkRate {
            between: addresses(link).into(),
            mbps: link.mbps?,
        })
    });
    let failed = failed(state, &current);
    (total > 0 || !failed.is_empty()).then(|| Links {
        tested,
        total,
        slowest: rates.clone().min_by_key(|rate| rate.mbps),
        fastest: rates.max_by_key(|rate| rate.mbps),
        failed,
        isolated: links::isolated(state).into_iter().collect(),
    })
}

fn addresses(link: &LinkResult) -> [String; 2] {
    let mut addresses = link.ends.clone().map(|end| end.address);
    addresses.sort();
    addresses
}

/// A bad link to a GPU that is away is listed too, unless its address now stands for another card.
fn failed(state: &State, current: &[&LinkResult]) -> Vec<FailedLinks> {
    let is_replaced = |end: &Chip| {
        let mut gpus = state.gpus.iter();
        gpus.any(|gpu| gpu.address == end.address && !end.has(gpu))
    };
    let is_listed = |link: &&LinkResult| {
        !link.passed()
            && (current.contains(link) || (link.counts && !link.ends.iter().any(is_replaced)))
    };
    let mut listed: Vec<&LinkResult> = state.links.iter().filter(is_listed).collect();
    listed.sort_by_key(|link| (!link.counts, addresses(link)));

    let mut groups: Vec<FailedLinks> = Vec::new();
    for link in &listed {
        let [address, peer] = addresses(link);
        let without_detail = |failure: &Failure| Failure {
            detail: String::new(),
            ..failure.clone()
        };
        let alone = FailedLinks {
            address,
            peers: Vec::new(),
            toolchain_name: link.toolchain_name.clone(),
            fingerprint: link.fingerprint.clone(),
            failures: link.failures.iter().map(without_detail).collect(),
            counts: link.counts,
        };
        let is_alike = |group: &FailedLinks| {
            let peers = Vec::new();
            alone
                == FailedLinks {
                    peers,
                    ..group.clone()
                }
        };
        let at = groups.iter().position(is_alike).unwrap_or_else(|| {
            groups.push(alone.clone());
            groups.len() - 1
        });
        groups[at].peers.push(peer);
    }
    if let (Some(group), Some(link)) = (groups.first_mut(), listed.first()) {
        group.failures[0] = link.failures[0].clone();
    }
    groups.truncate(MAX_PUBLISHED);
    groups
}

/// A failure that does not count is reported too, since data was lost all the same.
pub fn problem(links: &Links) -> Option<Problem> {
    let pairs = links.failed.iter().flat_map(|failed| {
        let pair = |peer| format!("{} with {peer}", failed.address);
        failed.peers.iter().map(pair)
    });
    let message = format!("a link between GPUs failed its test: {}", some_of(pairs));
    (!links.failed.is_empty()).then(|| Problem::new("LinkFailed", message))
}

/// Takes back the failures that the contract lists. `gpus` say which card each address stood for.
pub fn recall(state: &mut State, published: &Links, gpus: &[Gpu], state_is_outdated: bool) {
    let chip = |address: &String| {
        let unknown = || Chip {
            address: address.clone(),
            unique_id: None,
        };
        let gpu = gpus.iter().find(|gpu| gpu.address == *address);
        gpu.map_or_else(unknown, Gpu::chip)
    };
    for failed in &published.failed {
        for peer in &failed.peers {
            let recalled = LinkResult {
                ends: [chip(&failed.address), chip(peer)],
                toolchain_name: failed.toolchain_name.clone(),
                fingerprint: failed.fingerprint.clone(),
                failures: failed.failures.clone(),
                counts: failed.counts,
                ..LinkResult::default()
            };
            if recalled.passed() {
                continue;
            }
            let mut known = state.links.iter_mut();
            match known.find(|known| known.is_same_test_as(&recalled)) {
                Some(known) if known.counts => known.awaits_test &= !state_is_outdated,
                Some(known) if failed.counts || state_is_outdated => *known = recalled,
                Some(_) => {}
                None => state.links.push(recalled),
            }
        }
    }
}
