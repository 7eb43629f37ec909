use proptest::{collection::vec, prelude::*};
use rocm_agent_core::{
    Gpu,
    inventory::{Selection, Selector, merge},
};

use crate::fixtures::{gpu, id, partitions, seeded};

fn selection(include: &str, exclude: &str, limit: Option<usize>) -> Selection {
    let selector = |word: &str| match (word, word.parse()) {
        ("integrated" | "discrete", _) => Selector::Integrated(word == "integrated"),
        (_, Ok(bus)) => Selector::Address(id(bus)),
        _ => Selector::Gfx(word.to_owned()),
    };
    let list = |words: &str| words.split_terminator(',').map(selector).collect();
    Selection {
        include: list(include),
        exclude: list(exclude),
        limit,
    }
}

fn served(gpus: &[Gpu]) -> Vec<u32> {
    gpus.iter()
        .filter(|gpu| gpu.model.eligible)
        .map(|gpu| gpu.card.unwrap())
        .collect()
}

fn integrated(bus: usize) -> Gpu {
    let mut gpu = gpu(bus);
    (gpu.model.integrated, gpu.model.platform.gfx) = (true, "gfx1036".into());
    gpu
}

#[test]
fn gpus_are_chosen_by_address_target_kind_and_count() {
    let table: [(&str, &str, Option<usize>, &[u32]); 10] = [
        ("", "", None, &[2, 3, 10]),
        ("integrated", "", None, &[1]),
        ("integrated,discrete", "", None, &[1, 2, 3, 10]),
        ("gfx1036,3", "", None, &[1, 3]),
        ("10", "", None, &[10]),
        ("gfx942", "3", None, &[2, 10]),
        ("", "gfx942", None, &[]),
        ("", "", Some(2), &[2, 3]),
        ("", "2", Some(2), &[3, 10]),
        ("", "", Some(0), &[]),
    ];
    for (include, exclude, limit, expected) in table {
        let gpus = merge(
            &[],
            vec![gpu(10), gpu(3), integrated(1), gpu(2)],
            &selection(include, exclude, limit),
        );
        assert_eq!(
            (gpus.len(), served(&gpus).as_slice()),
            (4, expected),
            "{include:?} {exclude:?} {limit:?}"
        );
    }
    assert_eq!(
        served(&merge(&[], vec![integrated(1)], &Selection::default())),
        [1]
    );
}

#[test]
fn partitions_with_unique_ids_of_their_own_take_that_of_the_first() {
    let mut scanned = partitions(1, 2);
    scanned[1].unique_id = Some(77);
    assert_eq!(merge(&[], scanned, &Selection::default()), partitions(1, 2));
}

#[test]
fn no_gpu_takes_the_place_of_a_lost_one() {
    let limited = selection("", "", Some(1));
    let gpus = merge(
        &merge(&[], vec![gpu(1), gpu(2)], &limited),
        vec![gpu(2)],
        &limited,
    );
    assert_eq!((served(&gpus), gpus[0].lost), (vec![1], true));
    assert_eq!(
        served(&merge(
            &[integrated(1), gpu(2)],
            vec![integrated(1)],
            &Selection::default()
        )),
        [2]
    );
}

#[test]
fn repartitioning_loses_nothing_but_a_missing_partition_is_lost() {
    let all = Selection::default();
    assert_eq!(merge(&partitions(1, 8), vec![gpu(1)], &all), [gpu(1)]);
    assert_eq!(merge(&[gpu(1)], partitions(1, 8), &all), partitions(1, 8));
    let gpus = merge(&partitions(1, 8), partitions(1, 8)[..7].to_vec(), &all);
    assert_eq!(gpus.iter().position(|gpu| gpu.lost), Some(7));
}

#[test]
fn files_that_cannot_be_read_during_a_reset_change_no_platform() {
    let mut known = gpu(1);
    known.model.vram_bytes = Some(1 << 30);
    let mut unread = gpu(1);
    (
        unread.model.platform.partition_mode,
        unread.model.platform.revision,
    ) = (None, None);
    let known = [known];
    assert_eq!(
        merge(&known, vec![unread.clone()], &Selection::default()),
        known
    );

    let another_card = [Gpu {
        unique_id: Some(99),
        ..unread
    }];
    assert_eq!(
        merge(&known, another_card.to_vec(), &Selection::default()),
        another_card
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_gpu_ever_seen_is_listed_once_and_lost_only_while_absent(scans in vec(vec(0..6_usize, 0..6), 1..6)) {
        let (mut gpus, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
        for mut scan in scans {
            scan.sort_by_key(|bus| bus * 5 % 7);
            scan.dedup();
            seen.extend(scan.clone());
            gpus = merge(&gpus, scan.iter().copied().map(gpu).collect(), &Selection::default());
            let expected: Vec<Gpu> = seen.iter().map(|bus| Gpu { lost: !scan.contains(bus), ..gpu(*bus) }).collect();
            prop_assert_eq!(&gpus, &expected);
        }
    }
}
