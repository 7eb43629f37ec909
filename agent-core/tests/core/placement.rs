use std::collections::BTreeSet;

use proptest::{collection::vec, prelude::*, sample::select};
use rocm_agent_core::{
    Gpu,
    placement::{
        Link::{self, Other, Pcie},
        Topology,
    },
};

use crate::fixtures::{gpu, id, partitions, seeded};

const XGMI: Link = Link::Xgmi {
    weight: 15,
    bandwidth: 64_000,
};

fn topology(gpus: &[Gpu], link: impl Fn(&Gpu, &Gpu) -> Option<Link>) -> Topology {
    let pairs = (0..gpus.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    let links = pairs.filter_map(|(a, b)| Some((a, b, link(&gpus[a], &gpus[b])?)));
    Topology::new(gpus, &links.collect::<Vec<_>>())
}

fn ids<'a>(gpus: impl IntoIterator<Item = &'a Gpu>) -> Vec<String> {
    gpus.into_iter().map(|gpu| gpu.id.clone()).collect()
}

/// AMD's weight for a pair, but with a missing link as the worst.
fn weight(a: &Gpu, b: &Gpu, link: Option<Link>) -> u32 {
    let by_sameness = |same| if same { 10 } else { 20 };
    let by_kind = match link {
        Some(Link::Xgmi { .. }) => 10,
        Some(Pcie) => 40,
        Some(Other) => 50,
        None => return 91,
    };
    by_sameness(a.address == b.address) + by_kind + by_sameness(a.numa_node == b.numa_node)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_set_is_closer_than_the_preferred_one(
        boards in vec((1..=3_u32, 0..2_u32), 1..=6),
        kinds in vec(select(&[Some(XGMI), Some(XGMI), Some(Pcie), Some(Other), None][..]), 36),
        // 0 is taken, and 1 must be included.
        roles in vec(0..7_u8, 11),
    ) {
        let split = |(bus, &(count, numa))| partitions(bus, count).into_iter().map(move |gpu| Gpu { numa_node: Some(numa), ..gpu });
        let gpus: Vec<Gpu> = boards.iter().enumerate().flat_map(split).take(roles.len()).collect();
        let link = |a: &Gpu, b: &Gpu| match (a.card.unwrap() as usize, b.card.unwrap() as usize) {
            (a, b) if a == b => Some(XGMI),
            (a, b) => kinds[a.min(b) * 6 + a.max(b)],
        };
        let mask = |wanted: &dyn Fn(usize) -> bool| (0..gpus.len()).filter(|at| wanted(*at)).map(|at| 1_u32 << at).sum::<u32>();
        let members = |set: u32| gpus.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1).map(|(_, gpu)| gpu).collect::<Vec<_>>();
        let cost = |set: u32| {
            let set = members(set);
            (0..set.len()).flat_map(|a| (0..a).map(move |b| (a, b))).map(|(a, b)| weight(set[a], set[b], link(set[a], set[b]))).sum::<u32>()
        };
        let (free, required) = (mask(&|at| roles[at] > 0), mask(&|at| roles[at] == 1));
        let allowed: Vec<u32> = (0..=free).filter(|set| set & !free == 0 && set & required == required).collect();
        let topology = topology(&gpus, link);
        for size in required.count_ones()..=free.count_ones() {
            let answer = topology.prefer(&ids(members(free)), &ids(members(required)), size as usize);
            let chosen = mask(&|at| answer.contains(&gpus[at].id));
            prop_assert!(allowed.contains(&chosen) && chosen.count_ones() == size && answer.len() == size as usize);
            let least = allowed.iter().filter(|set| set.count_ones() == size).map(|set| cost(*set)).min();
            prop_assert_eq!(Some(cost(chosen)), least, "size {}", size);
        }
    }

    #[test]
    fn a_request_that_makes_no_sense_gets_as_much_as_can_be_given(
        free in vec(0..7_usize, 0..9),
        required in vec(0..7_usize, 0..4),
        size in prop_oneof![0..9_usize, Just(usize::MAX)],
    ) {
        let names = |buses: &[usize]| buses.iter().map(|bus| id(*bus)).collect::<Vec<_>>();
        let (free, required) = (names(&free), names(&required));
        // The topology knows only five of the seven.
        let answer = topology(&[0, 1, 2, 3, 4].map(gpu), |_, _| Some(Pcie)).prefer(&free, &required, size);
        let known: BTreeSet<&String> = free.iter().chain(&required).collect();
        prop_assert_eq!(answer.len(), size.clamp(BTreeSet::from_iter(&required).len(), known.len()));
        prop_assert_eq!(BTreeSet::from_iter(&answer).len(), answer.len());
        prop_assert!(required.iter().all(|id| answer.contains(id)) && answer.iter().all(|id| known.contains(id)));
    }
}

#[test]
fn two_hives_of_four_give_the_answers_of_amds_plugin() {
    let buses = [0x03, 0x26, 0x43, 0x63, 0x83, 0xa3, 0xc3, 0xe3];
    let gpus = buses.map(|bus| Gpu {
        numa_node: Some((bus > 0x80).into()),
        ..gpu(bus)
    });
    let topology = topology(&gpus, |a, b| {
        Some(if a.numa_node == b.numa_node {
            XGMI
        } else {
            Pcie
        })
    });
    for size in [1, 2, 4] {
        assert_eq!(topology.prefer(&ids(&gpus), &[], size), ids(&gpus[..size]));
    }
}

#[test]
fn a_linked_pair_is_preferred_to_gpus_with_no_link() {
    let gpus = [0, 1, 2, 3, 4, 5].map(gpu);
    let topology = topology(&gpus, |a, b| {
        matches!((a.card?, b.card?), (3, 2) | (5, 4)).then_some(XGMI)
    });
    assert_eq!(topology.prefer(&ids(&gpus), &[], 2), [id(2), id(3)]);
    assert_eq!(topology.prefer(&ids(&gpus), &[id(5)], 2), [id(5), id(4)]);
}

#[test]
fn partitions_fill_the_fullest_gpu_that_has_room() {
    let gpus: Vec<Gpu> = (0..3).flat_map(|bus| partitions(bus, 8)).collect();
    let free = ids(gpus[..8].iter().chain(&gpus[13..16]).chain(&gpus[23..]));
    let topology = topology(&gpus, |_, _| Some(XGMI));
    assert_eq!(topology.prefer(&free, &[], 1), ids(&gpus[23..]));
    assert_eq!(topology.prefer(&free, &[], 2), ids(&gpus[13..15]));
    assert_eq!(topology.prefer(&free, &[], 4), ids(&gpus[..4]));
}

#[test]
fn half_of_a_node_too_large_to_search_is_still_one_hive() {
    for count in [16, 24] {
        let gpus: Vec<Gpu> = (0..count).map(gpu).collect();
        let topology = topology(&gpus, |a, b| {
            Some(if a.card? % 2 == b.card? % 2 {
                XGMI
            } else {
                Pcie
            })
        });
        assert_eq!(
            topology.prefer(&ids(&gpus), &[], count / 2),
            ids(gpus.iter().step_by(2))
        );
    }
}

#[test]
fn shares_go_to_different_gpus_and_to_the_least_used_first() {
    let share = |bus, slice| format!("{}-slice-{slice}", id(bus));
    let free = [share(0, 2), share(1, 0), share(1, 1), share(1, 2)];
    let topology = topology(&[gpu(0), gpu(1)], |_, _| Some(XGMI));
    assert_eq!(topology.prefer(&free, &[], 1), [share(1, 0)]);
    assert_eq!(topology.prefer(&free, &[], 2), [share(1, 0), share(0, 2)]);
    assert_eq!(
        topology.prefer(&free, &[share(1, 2)], 2),
        [share(1, 2), share(0, 2)]
    );
}

#[test]
fn of_two_pairs_on_xgmi_the_one_with_more_direct_links_is_preferred() {
    // As on an MI250X: 4 links join a card's two dies, and 2, 1 or none join the others.
    let gpus = [0, 1, 2, 3, 4].map(gpu);
    let topology = topology(&gpus, |a, b| {
        let (weight, bandwidth) = match (b.card?, a.card?) {
            (3, 4) => (15, 200_000),
            (2, 3) => (15, 100_000),
            (1, 2) => (15, 50_000),
            (0, 2) => (30, 0),
            _ => (45, 0),
        };
        Some(Link::Xgmi { weight, bandwidth })
    });
    for free in [5, 4, 3] {
        assert_eq!(
            topology.prefer(&ids(&gpus[..free]), &[], 2),
            ids(&gpus[free - 2..free])
        );
    }
    assert_eq!(
        topology.prefer(&[id(0), id(1), id(2)], &[id(0)], 2),
        [id(0), id(2)]
    );
}

#[test]
fn the_worst_xgmi_link_is_preferred_to_pcie() {
    let gpus = [0, 1, 2, 3].map(gpu);
    let topology = topology(&gpus, |a, b| match (b.card?, a.card?) {
        (2, 3) => Some(XGMI),
        (1, 2) => Some(Link::Xgmi {
            weight: 900,
            bandwidth: 0,
        }),
        _ => Some(Pcie),
    });
    assert_eq!(topology.prefer(&ids(&gpus[..3]), &[], 2), [id(1), id(2)]);
}
