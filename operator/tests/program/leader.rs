//! Leader election.

use rocm_mock_api::until;
use serde_json::json;

use crate::{
    fixtures::{combination, node},
    rig::{Cluster, NAME},
};

const LEADS: &str = "rocm_operator_leader 1";
const FOLLOWS: &str = "rocm_operator_leader 0";

fn reads_of_lease(cluster: &Cluster) -> usize {
    let requests = cluster.api.requests().into_iter();
    requests
        .filter(|request| request.plural == "leases" && request.verb == "get")
        .count()
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_and_catches_up_when_it_can() {
    let cluster = Cluster::new();
    let operator = cluster.start_operator(&[]);
    operator.until_metric(LEADS);
    cluster.api.ignore("*", "leases");
    operator.until_metric(FOLLOWS);

    cluster.add_node("a", &node(&combination("gfx942", "6.3"), 1));
    let fingerprint = combination("gfx942", "6.3").fingerprint();
    until(
        "the survey",
        || operator.metrics(),
        |text| text.contains(&fingerprint),
    );
    assert_eq!(
        cluster.writes_to("nodes").len() + cluster.writes_to("rocmcontracts").len(),
        0
    );

    cluster.api.allow_all();
    cluster.until("rocmcontracts", "a", |contract| {
        contract["status"].is_object()
    });
}

#[test]
fn a_lease_that_is_renewed_is_left_alone_and_one_that_is_given_up_is_free() {
    let cluster = Cluster::new();
    let mut first = cluster.start_operator(&[]);
    first.until_metric(LEADS);
    let second = cluster.start_operator(&[]);
    // Each reads it every two seconds, so this outlasts the lease.
    until(
        "many reads",
        || reads_of_lease(&cluster),
        |reads| *reads > 20,
    );
    assert_eq!(
        cluster.api.get("leases", NAME)["spec"]["leaseTransitions"],
        1
    );
    second.until_metric(FOLLOWS);

    first.stop();
    assert!(
        cluster
            .writes_to("leases")
            .iter()
            .any(|write| write.body["spec"].is_null())
    );
    second.until_metric(LEADS);
}

#[test]
fn a_dead_leaders_lease_is_taken_whatever_its_clock_said() {
    let cluster = Cluster::new();
    let spec = json!({"holderIdentity": "dead", "leaseDurationSeconds": 15, "renewTime": "2999-01-01T00:00:00.000000Z"});
    cluster
        .api
        .put("leases", json!({"metadata": {"name": NAME}, "spec": spec}));
    let version = cluster.api.get("leases", NAME)["metadata"]["resourceVersion"].take();
    cluster.start_operator(&[]).until_metric(LEADS);
    assert!(reads_of_lease(&cluster) > 1);
    assert_eq!(
        cluster.writes_to("leases")[0].body["metadata"]["resourceVersion"],
        version
    );
}
