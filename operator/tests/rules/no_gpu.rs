use proptest::prelude::*;
use rocm_contract::{
    labels::{Labels, PLATFORM},
    node::{NodeReport, Problem},
};
use rocm_daemon::NO_GPU_LABEL;
use rocm_operator::rules::no_gpu::{Contract, Facts, Step, next_step};

use crate::fixtures::{combination, node, seeded};

const THIS_BOOT: &str = "boot-2";

fn without_driver() -> NodeReport {
    NodeReport {
        problems: vec![Problem::new("NoDriver", "")],
        ..NodeReport::default()
    }
}

fn step(labels: &[(&str, &str)], report: Option<&NodeReport>, claim: Option<&str>) -> Option<Step> {
    let owned = |(key, value): &(&str, &str)| ((*key).to_owned(), (*value).to_owned());
    let labels: Labels = labels.iter().map(owned).collect();
    next_step(&Facts {
        labels: &labels,
        boot_id: "2",
        contract: report.map(|report| Contract {
            report,
            label: claim,
        }),
        has_other_sign: false,
    })
}

#[test]
fn a_node_is_labelled_on_its_agents_word_of_this_boot_and_then_loses_its_contract() {
    let report = without_driver();
    let others = [("feature.node.kubernetes.io/pci-0300_10de.present", "true")];
    assert_eq!(
        step(&others, Some(&report), Some(THIS_BOOT)),
        Some(Step::Label(THIS_BOOT.to_owned()))
    );
    assert_eq!(step(&[], Some(&report), Some("boot-1")), None);
    assert_eq!(step(&[], Some(&report), None), None);
    let labelled = [(NO_GPU_LABEL, THIS_BOOT)];
    assert_eq!(
        step(&labelled, Some(&report), None),
        Some(Step::DeleteContract)
    );
    assert_eq!(step(&labelled, None, None), None);
}

#[test]
fn a_reboot_removes_our_label_and_not_a_persons() {
    assert_eq!(
        step(&[(NO_GPU_LABEL, "boot-1")], None, None),
        Some(Step::Unlabel)
    );
    assert_eq!(step(&[(NO_GPU_LABEL, "true")], None, None), None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn with_any_sign_of_a_gpu_a_node_keeps_its_agent_and_its_contract(
        sign in 0..7_usize,
        label in prop::sample::select(vec![None, Some("boot-1"), Some(THIS_BOOT), Some("true")]),
        claim in prop::sample::select(vec![None, Some("boot-1"), Some(THIS_BOOT)]),
    ) {
        let (mut report, whole) = (without_driver(), node(&combination("gfx942", "6.3"), 1));
        let mut labels: Vec<_> = label.map(|label| (NO_GPU_LABEL, label)).into_iter().collect();
        match sign {
            0 => report.devices = whole.devices,
            1 => report.evidence = whole.evidence,
            2 => report.problems[0].card = Some("0000:05:00.0".to_owned()),
            3 => labels.push((PLATFORM, "gfx942-0")),
            4 => labels.push(("amd.com/gpu.vram", "192G")),
            5 => labels.push(("feature.node.kubernetes.io/amd-gpu", "true")),
            _ => labels.push(("feature.node.kubernetes.io/pci-1200_1002.present", "true")),
        }
        let is_ours = label.is_some_and(|label| label != "true");
        prop_assert_eq!(step(&labels, Some(&report), claim), is_ours.then_some(Step::Unlabel));
    }
}
