//! The preferred allocation around bad links.

use proptest::{collection::vec, prelude::*, sample::subsequence};
use rocm_agent_core::{BadLinks, Gpu, placement::Topology};

use crate::fixtures::{gpu, id, partitions, seeded};

fn ids(gpus: &[Gpu]) -> Vec<String> {
    gpus.iter().map(|gpu| gpu.id.clone()).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_set_with_no_bad_link_is_found_whenever_there_is_one(
        pairs in vec((0..5_usize, 1..5_usize), 0..7),
        free in subsequence((0..10_usize).collect::<Vec<_>>(), 1..=10),
        size in 1..8_usize,
        has_required in any::<bool>(),
    ) {
        let gpus: Vec<Gpu> = (0..5).flat_map(|bus| partitions(bus, 2)).collect();
        let pairs: Vec<[usize; 2]> = pairs.into_iter().map(|(one, step)| [one, (one + step) % 5]).collect();
        let is_sound = |set: &[usize]| {
            !pairs.iter().any(|pair| pair.iter().all(|bus| set.iter().any(|at| at / 2 == *bus)))
        };
        let size = size.min(free.len());
        let required = &free[..usize::from(has_required)];
        let subset = |bits: u32| free.iter().copied().filter(|at| bits >> at & 1 == 1).collect::<Vec<_>>();
        let fits = |set: &Vec<usize>| set.len() == size && required.iter().all(|at| set.contains(at));
        let is_possible = (0..1 << 10).map(subset).filter(fits).any(|set| is_sound(&set));

        let named = |set: &[usize]| set.iter().map(|at| gpus[*at].id.clone()).collect::<Vec<_>>();
        let bad_links = BadLinks::new(&gpus, pairs.iter().map(|pair| pair.map(id)));
        let chosen = bad_links.prefer(&Topology::new(&gpus, &[]), &named(&free), &named(required), size);
        let chosen = free.iter().copied().filter(|at| chosen.contains(&gpus[*at].id)).collect::<Vec<_>>();
        prop_assert!(fits(&chosen));
        prop_assert_eq!(is_sound(&chosen), is_possible);
    }
}

#[test]
fn a_small_pod_takes_an_end_of_the_bad_link_and_leaves_the_rest_to_a_large_one() {
    let gpus: Vec<Gpu> = (0..8).map(gpu).collect();
    let bad_links = BadLinks::new(&gpus, [[id(5), id(6)]]);
    let chosen = bad_links.prefer(&Topology::new(&gpus, &[]), &ids(&gpus), &[], 1);
    assert_eq!(chosen, [id(5)]);
}

#[test]
fn shares_of_gpus_avoid_a_bad_link_too() {
    let gpus: Vec<Gpu> = (0..3).map(gpu).collect();
    let shares = |gpu: &Gpu| [0, 1].map(|slice| format!("{}-slice-{slice}", gpu.id));
    let free: Vec<String> = gpus.iter().flat_map(shares).collect();
    let bad_links = BadLinks::new(&gpus, [[id(0), id(1)]]);
    let chosen = bad_links.prefer(&Topology::new(&gpus, &[]), &free, &[], 2);
    assert!(
        bad_links.between(&chosen).is_empty() && chosen.contains(&free[4]),
        "{chosen:?}"
    );
}
