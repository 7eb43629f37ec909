use rocm_contract::{
    node::{NodeReport, Problem},
    problems::{alerting, hiding_health, of_gpus},
};

use crate::fixtures::{combination, gpu_id, node};

fn reasons<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> Vec<&'a str> {
    problems
        .into_iter()
        .map(|one| one.reason.as_str())
        .collect()
}

#[test]
fn only_a_node_with_gpus_is_in_trouble_and_not_for_lacking_rocm() {
    let problems =
        ["NoRocm", "StateNotSaved", "HealthUnreadable"].map(|reason| Problem::new(reason, ""));
    let with_gpus = NodeReport {
        problems: problems.to_vec(),
        ..node(&combination("gfx942", "6.3"), 1)
    };
    assert_eq!(
        reasons(alerting(&with_gpus)),
        ["StateNotSaved", "HealthUnreadable"]
    );
    assert_eq!(reasons(hiding_health(&with_gpus)), ["HealthUnreadable"]);

    let mut without = NodeReport {
        problems: vec![Problem::new("NoDriver", "")],
        ..NodeReport::default()
    };
    assert_eq!(of_gpus(&without).count(), 0);
    without.problems.push(Problem {
        card: Some(gpu_id(0)),
        ..Problem::new("NotBound", "")
    });
    assert_eq!(reasons(alerting(&without)), ["NoDriver"]);
}
