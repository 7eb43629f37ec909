//! The taints with which AMD's GPU operator marks a node whose driver or partitions it is changing.

use rocm_cluster_tests::{Node, WholeCluster, run, until};
use serde_json::Value;

const NEW_DRIVER: &str = "6.12.12";

fn is_tested_on_new_driver(contract: &Value) -> bool {
    contract["spec"]["evidence"]
        .to_string()
        .contains(NEW_DRIVER)
}

fn change_driver(node: &Node) {
    node.shell(&format!(
        "e2e/rig/hardware {} --driver-version {NEW_DRIVER}",
        node.name
    ));
    node.until("the new driver", |contract| {
        contract["spec"]["driver"]["version"] == NEW_DRIVER
    });
}

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn no_probe_starts_on_a_node_until_amds_taint_has_gone() {
    let cluster = WholeCluster::take();
    let (tainted, other) = (&cluster.radeon, &cluster.mi300x);
    run("kubectl taint node radeon amd-gpu-driver-upgrade=true:NoSchedule");
    let has_heard =
        || tainted.attempt(r#"grep -c '"cordoned":true' /var/lib/rocm-contract/state.json"#);
    until("the agent to hear of it", has_heard, Result::is_ok).unwrap();

    // The other node begins later and has more to test, so this one would have ended by then.
    change_driver(tainted);
    change_driver(other);
    other.until("its test", is_tested_on_new_driver);
    let contract = tainted.contract();
    assert!(!is_tested_on_new_driver(&contract), "{contract}");
    assert_eq!(tainted.shell("ls /var/lib/rocm-contract/probes"), "");

    run("kubectl taint node radeon amd-gpu-driver-upgrade-");
    tainted.until("its test", is_tested_on_new_driver);
}
