use std::collections::BTreeMap;

use proptest::prelude::*;
use rocm_contract::{
    labels::{Labels, PLATFORM},
    node::NodeReport,
};
use rocm_crds::affinity::Requirements;
use rocm_operator::rules::{
    labelling::{Relabelling, Situation, relabel, restored},
    pending::Awaited,
    workload::Workload,
};

use crate::fixtures::{combination, node, seeded};

const REVIEWED: Situation = Situation {
    awaited: &Awaited {
        by_platform: BTreeMap::new(),
        since: BTreeMap::new(),
    },
    is_reviewed: true,
    has_lost_gpus: false,
};

fn applied(mut labels: Labels, relabelling: &Relabelling) -> Labels {
    for (key, value) in &relabelling.changes {
        labels.remove(key);
        labels.extend(value.clone().map(|value| (key.clone(), value)));
    }
    labels
}

fn original() -> Labels {
    applied(
        Labels::new(),
        &relabel(
            &Labels::new(),
            &node(&combination("gfx942", "6.3"), 2),
            REVIEWED,
            true,
            &[],
        ),
    )
}

fn selecting<'a>(keys: impl IntoIterator<Item = &'a String>, uses_gpu: bool) -> Workload {
    let selector = keys
        .into_iter()
        .map(|key| (key.clone(), original()[key].clone()))
        .collect();
    Workload {
        gpus: uses_gpu.into(),
        requirements: Requirements::new(&selector, None),
        ..Workload::default()
    }
}

#[test]
fn stale_labels_go_and_other_peoples_stay() {
    let extra = [
        "amd.com/gpu",
        "amd.com/gpu.mode",
        "beta.amd.com/gpu.vram.16G",
        "rocmcontract.io/gfx.gfx900",
        "rocmcontract.io/mine",
    ];
    let labels: Labels = original()
        .into_iter()
        .chain(extra.map(|key| (key.to_owned(), "1".to_owned())))
        .collect();
    let changed = |with_amd| {
        Vec::from_iter(
            relabel(
                &labels,
                &node(&combination("gfx942", "6.3"), 2),
                REVIEWED,
                with_amd,
                &[],
            )
            .changes,
        )
    };
    assert_eq!(
        changed(true),
        [extra[2], extra[3]].map(|key| (key.to_owned(), None))
    );
    assert_eq!(changed(false), [(extra[3].to_owned(), None)]);
}

#[test]
fn facts_survive_a_node_that_is_waiting_for_a_probe_or_cannot_be_read() {
    let untested = NodeReport {
        toolchains: Vec::new(),
        evidence: Vec::new(),
        ..node(&combination("gfx942", "6.3"), 2)
    };
    assert_eq!(
        relabel(&original(), &untested, REVIEWED, true, &[]),
        Relabelling::default()
    );
    let lost = Situation {
        has_lost_gpus: true,
        ..REVIEWED
    };
    assert_eq!(
        relabel(&original(), &NodeReport::default(), lost, true, &[]),
        Relabelling::default()
    );
    assert_eq!(
        applied(
            original(),
            &relabel(
                &original(),
                &NodeReport::default(),
                Situation {
                    is_reviewed: false,
                    ..REVIEWED
                },
                true,
                &[]
            )
        ),
        Labels::new()
    );
}

#[test]
fn a_pod_without_a_gpu_holds_only_the_platform() {
    let pod = selecting(
        &[PLATFORM.to_owned(), "rocmcontract.io/gfx".to_owned()],
        false,
    );
    assert_eq!(
        relabel(
            &original(),
            &node(&combination("gfx90a", "6.3"), 2),
            REVIEWED,
            true,
            &[&pod]
        )
        .held,
        [PLATFORM]
    );
}

#[test]
fn a_recreated_node_gets_back_only_our_labels_and_keeps_those_that_it_brings() {
    let labels = |pairs: &[(&str, &str)]| {
        pairs
            .iter()
            .map(|(key, value)| ((*key).into(), (*value).into()))
            .collect()
    };
    let former: Labels = labels(&[
        (PLATFORM, "old"),
        ("rocmcontract.io/gfx", "gfx942"),
        ("amd.com/gpu.vram", "16G"),
        ("team", "a"),
    ]);
    let given: Labels = labels(&[("rocmcontract.io/gfx", "gfx90a"), ("zone", "b")]);
    let expected: Labels = labels(&[
        (PLATFORM, "old"),
        ("rocmcontract.io/gfx", "gfx90a"),
        ("zone", "b"),
    ]);
    assert_eq!(restored(given.clone(), former.clone(), false), expected);
    assert_eq!(restored(given, former, true)["amd.com/gpu.vram"], "16G");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_change_unseats_a_running_gpu_pod(
        selectors in prop::collection::vec(prop::sample::subsequence(original().into_keys().collect::<Vec<_>>(), 0..4), 0..4),
        gfx in "gfx9(42|0a)",
        gpus in 0..3_usize,
    ) {
        let pods: Vec<Workload> = selectors.iter().map(|keys| selecting(keys, true)).collect();
        let report = if gpus == 0 { NodeReport::default() } else { node(&combination(&gfx, "7.0"), gpus) };
        let relabelling = relabel(&original(), &report, Situation { is_reviewed: false, ..REVIEWED }, true, &pods.iter().collect::<Vec<_>>());
        let after = applied(original(), &relabelling);
        prop_assert!(pods.iter().all(|pod| pod.requirements.admit_labels(&after)));
        prop_assert!(relabelling.held.iter().all(|key| selectors.iter().flatten().any(|selected| selected == key)));
    }
}
