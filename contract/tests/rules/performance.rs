//! On seeded noise of 2% in a GPU's own rates, and three and five times that across the bus.

use proptest::{prelude::*, test_runner::TestRunner};
use rocm_contract::{
    evidence::Evidence,
    performance::{Peers, RateRow, slower_than_before},
};

use crate::fixtures::seeded;

const GPUS: usize = 400;
const PERCENT: u64 = 12;

/// Twelve uniform draws add up to a nearly normal one, here with a standard deviation of 1,000 about 6,000.
fn measurement() -> impl Strategy<Value = RateRow> {
    prop::array::uniform5(prop::array::uniform12(0..=1000_u64)).prop_map(|draws| {
        let noise_percent = [2, 2, 6, 6, 10];
        std::array::from_fn(|at| {
            100_000 + noise_percent[at] * draws[at].iter().sum::<u64>() - noise_percent[at] * 6000
        })
    })
}

#[test]
fn a_fifth_slower_is_caught_among_hundreds_and_noise_is_not() {
    let fleets = (
        prop::collection::vec((measurement(), measurement()), GPUS),
        0..GPUS,
        0..2_usize,
    );
    let outcome = TestRunner::new(ProptestConfig {
        cases: 10,
        max_shrink_iters: 0,
        ..seeded()
    })
    .run(&fleets, |(mut runs, slow, measure)| {
        runs[slow].1[measure] = runs[slow].1[measure] * 4 / 5;
        let evidence = Evidence {
            ids: vec![String::new(); GPUS],
            rates: runs.iter().map(|(_, now)| *now).collect(),
            ..Evidence::default()
        };
        let peers = Peers::of([&evidence]);
        for (gpu, (before, now)) in runs.iter().enumerate() {
            prop_assert_eq!(
                peers.outlier("", now, PERCENT).is_some(),
                gpu == slow,
                "beside its peers"
            );
            prop_assert_eq!(
                slower_than_before(before, now, PERCENT).is_some(),
                gpu == slow,
                "beside its past"
            );
        }
        Ok(())
    });
    assert_eq!(
        outcome.map_err(|failure| failure.to_string().chars().take(200).collect::<String>()),
        Ok(())
    );
}

#[test]
fn too_few_peers_and_missing_measures_say_nothing() {
    let rows: [RateRow; 3] = [[100; 5], [100; 5], [10; 5]];
    let evidence = Evidence {
        ids: vec![String::new(); 3],
        rates: rows.into_iter().collect(),
        ..Evidence::default()
    };
    assert_eq!(Peers::of([&evidence]).outlier("", &rows[2], PERCENT), None);
    assert_eq!(slower_than_before(&[100; 5], &[0; 5], PERCENT), None);
    assert_eq!(
        slower_than_before(&[u64::MAX, 0, 0, 0, 1], &[1, 0, 0, 0, u64::MAX], 100),
        None
    );
}

#[test]
fn new_peers_bear_on_a_gpu_only_when_they_make_it_slow_or_no_longer_do() {
    let at_rate = |rate: u64| rocm_contract::evidence::Evidence {
        ids: vec!["gpu".to_owned()],
        rates: [[rate; 5]].into_iter().collect(),
        ..Default::default()
    };
    let peers = |rate| Peers::of(&[at_rate(rate), at_rate(rate), at_rate(rate), at_rate(rate)]);
    let tells = |before, after| peers(before).judge_otherwise(&peers(after), &[at_rate(1000)], 12);
    assert!(!tells(1000, 1010) && !tells(1300, 1301));
    assert!(tells(1010, 1300) && tells(1301, 1000));
}
