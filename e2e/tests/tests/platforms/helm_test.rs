//! `helm test` fails where GPU pods could not be admitted, or GPUs not tested.

use rocm_cluster_tests::{Node, WholeCluster, assert_refused, attempt, run};
use serde_json::json;

use crate::HELM_TEST;

/// Keeps the control plane from pods' ports, until it is dropped.
struct Firewall;

impl Firewall {
    fn allowing(ports: &str) -> Self {
        run(&format!(
            "ip6tables -A OUTPUT -d fd00:244::/32 -p tcp --syn -m multiport ! --dports {ports} -j REJECT --reject-with tcp-reset"
        ));
        Self
    }
}

impl Drop for Firewall {
    fn drop(&mut self) {
        let _ = attempt("ip6tables -F OUTPUT");
    }
}

/// The API server keeps its connections to a webhook, and a firewall's new rule does not end those.
fn restart_operator() {
    run("kubectl -n rocm-contract delete pods -l app.kubernetes.io/component=operator");
    WholeCluster::until_settled();
}

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn the_default_port_passes_gkes_firewall_and_the_nodes_network_passes_one_round_all_pods() {
    let cluster = WholeCluster::take();
    let of_gke = Firewall::allowing("443,10250");
    restart_operator();
    run(HELM_TEST);
    drop(of_gke);

    // In audit mode no pod is refused, so nothing else would show it.
    let _round_all_pods = Firewall::allowing("1");
    cluster.helm("--set mode=audit");
    assert_refused(attempt(HELM_TEST), "could not call the webhook");

    // An agent is ready only when the kubelet has registered it, here from a moved root.
    cluster.helm("-f examples/values-eks-overlay.yaml --set agent.api=dra");
    run(HELM_TEST);
}

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn it_fails_when_a_probe_pod_cannot_start() {
    let node = Node::take("radeon");
    let toolchain = node.declare(
        "absent",
        json!({"image": "localhost/absent:1", "imagePullPolicy": "Never"}),
    );
    node.until("the request for a probe", |contract| {
        contract["spec"]["probeRequest"].is_object() || contract["spec"]["problems"].is_array()
    });
    let outcome = attempt(HELM_TEST);
    run(&format!("kubectl delete rocmtoolchain {toolchain}"));
    assert_refused(outcome, "ErrImageNeverPull");
}
