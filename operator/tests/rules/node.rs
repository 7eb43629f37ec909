use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Taint;
use rocm_contract::{
    drift::{Context, DriftReason},
    labels::{Labels, PLATFORM, REVIEWED},
    node::NodeReport,
    performance::Peers,
    review::Standings,
};
use rocm_crds::{ContractStatus, affinity::Requirements};
use rocm_operator::rules::{
    node::{Facts, untainted, wanted},
    pending::Awaited,
    workload::Workload,
};

use crate::fixtures::{approving, combination, day, gpu_id, node};

/// A node's labels and status, as the operator's writes leave them.
#[derive(Clone, Debug, Default, PartialEq)]
struct Written(Labels, Option<ContractStatus>);

impl Written {
    fn after(&self, report: &NodeReport, standings: &Standings, pods: &[&Workload]) -> Self {
        let (mut labels, status) = (self.0.clone(), self.1.as_ref());
        let facts = Facts {
            report,
            generation: None,
            acknowledgement: None,
            status,
            labels: &self.0,
            is_cordoned: false,
            pods,
            assignments: Vec::new(),
            probe: None,
            new_cases: &[],
            awaited: &Awaited::default(),
        };
        let peers = &Peers::default();
        let context = Context {
            standings,
            peers,
            slowdown_percent: 12,
            stale_after: SignedDuration::ZERO,
            now: day(0),
        };
        let wanted = wanted(facts, context, true);
        for (key, value) in wanted.label_changes {
            labels.remove(&key);
            labels.extend(value.map(|value| (key, value)));
        }
        Self(labels, Some(wanted.status))
    }
}

fn requiring(platform: &str) -> Workload {
    let requirements =
        Requirements::new(&[(PLATFORM.to_owned(), platform.to_owned())].into(), None);
    Workload {
        gpus: 1,
        requirements,
        ..Workload::default()
    }
}

#[test]
fn a_new_driver_is_drift_and_moves_the_platform_only_when_no_pod_requires_it() {
    let (old, mut new) = (combination("gfx942", "6.3"), combination("gfx942", "6.3"));
    new.platform.driver_version = "6.12.12".to_owned();
    let standings = approving(std::slice::from_ref(&old));
    let first = Written::default().after(&node(&old, 2), &standings, &[]);
    assert_eq!(first.0[REVIEWED], "true");
    assert_eq!(first.after(&node(&old, 2), &standings, &[]), first);

    let held = first.after(
        &node(&new, 2),
        &standings,
        &[&requiring(&old.platform.id())],
    );
    assert_eq!(
        (&held.0[PLATFORM], held.0[REVIEWED].as_str()),
        (&old.platform.id(), "false")
    );
    let status = held.1.as_ref().expect("a status");
    assert_eq!(
        (status.drift[0].reason, &status.held_labels),
        (DriftReason::IdentityChanged, &vec![PLATFORM.to_owned()])
    );
    assert!(status.held_label_misleads && status.platform_label == Some(old.platform.id()));
    let released = held
        .after(&node(&new, 2), &standings, &[])
        .1
        .expect("a status");
    assert!(!released.held_label_misleads && released.platform_label == Some(new.platform.id()));
    assert_eq!(
        held.after(&node(&new, 2), &standings, &[]).0[PLATFORM],
        new.platform.id()
    );
}

#[test]
fn only_the_start_up_taint_goes_and_only_once_a_gpu_is_offered() {
    let taints = ["starting", "other"].map(|key| Taint {
        key: key.to_owned(),
        ..Taint::default()
    });
    let offering = NodeReport {
        offered: vec![gpu_id(0)],
        ..NodeReport::default()
    };
    assert_eq!(untainted(&taints, "starting", &NodeReport::default()), None);
    assert_eq!(
        untainted(&taints, "starting", &offering),
        Some(vec![&taints[1]])
    );
    assert_eq!(untainted(&taints[1..], "starting", &offering), None);
}
