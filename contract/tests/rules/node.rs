use rocm_contract::node::{Mode, eligible_by_default};

use crate::fixtures::{combination, gpu_id, group, node, platform};

#[test]
fn an_integrated_gpu_is_served_only_on_a_node_with_no_other_kind() {
    let eligible = |integrated: &[bool]| eligible_by_default(integrated, |is| *is);
    assert_eq!(eligible(&[true, false, false]), [false, true, true]);
    assert_eq!(eligible(&[true, true]), [true, true]);
}

#[test]
fn only_the_word_audit_turns_the_gate_off() {
    assert_eq!("audit".parse(), Ok(Mode::Audit));
    assert_eq!("enforce".parse(), Ok(Mode::Enforce));
    assert!("".parse::<Mode>().is_err());
    assert_eq!(Mode::default(), Mode::Enforce);
}

#[test]
fn evidence_is_current_only_under_the_same_name_and_the_same_versions() {
    let report = node(&combination("gfx942", "6.3"), 1);
    let current = &report.evidence[0];
    let (mut renamed, mut older) = (current.clone(), current.clone());
    renamed.toolchain_name = "team".to_owned();
    older.combination = combination("gfx942", "6.2");
    assert_eq!(
        [current, &renamed, &older].map(|found| report.is_current(found)),
        [true, false, false]
    );
}

#[test]
fn a_nodes_combinations_are_each_of_its_platforms_with_each_of_its_toolchains() {
    let mut report = node(&combination("gfx942", "6.3"), 1);
    report.devices.push(group(&platform("gfx90a"), 1..2));
    let found: Vec<_> = report.combinations().map(|(_, one)| one).collect();
    assert_eq!(
        found,
        [combination("gfx90a", "6.3"), combination("gfx942", "6.3")]
    );
}

#[test]
fn gpus_that_are_not_served_are_not_counted_and_lost_ones_are_not_present() {
    let mut report = node(&combination("gfx942", "6.3"), 3);
    let mut integrated = group(&platform("gfx1036"), 3..4);
    integrated.model.eligible = false;
    report.devices.push(integrated);
    report.devices[0].lost = vec![gpu_id(1)];
    assert_eq!(report.gpu_count(), 3);
    let present: Vec<&String> = report.devices[0].present().collect();
    assert_eq!(present, [&gpu_id(0), &gpu_id(2)]);
}
