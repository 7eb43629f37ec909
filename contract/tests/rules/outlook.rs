use rocm_contract::{
    node::{ClosedGpus, NodeReport},
    outlook,
    verdict::Verdict,
};

use crate::fixtures::{combination, gpu_id, node};

#[test]
fn the_outlook_counts_gpus_by_verdict_and_quotes_nothing_from_a_node() {
    let own = combination("gfx942", "6.3");
    let closed = |reason, gpu| ClosedGpus {
        ids: vec![gpu_id(gpu)],
        reason,
        message: "held by team/secret-job".to_owned(),
    };
    let report = NodeReport {
        offered: vec![gpu_id(2), gpu_id(3)],
        closed: vec![
            closed(Verdict::Unreviewed, 0),
            closed(Verdict::Unhealthy, 1),
        ],
        ..node(&own, 4)
    };
    let place = "GPUs on the nodes that the pod accepts";
    let fingerprint = own.fingerprint();
    assert_eq!(
        outlook::of([&report, &report]),
        [
            format!("Unreviewed: closed {place}: 2; ask a reviewer about {fingerprint}"),
            format!("Unhealthy: closed {place}: 2"),
            format!("Offered: open {place}, in use or not: 4, and at most 2 on one node"),
        ]
    );
    assert!(outlook::of([&NodeReport::default()])[0].starts_with("NoGpuNodes: "));
}
