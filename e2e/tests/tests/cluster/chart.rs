//! The chart over its life, and what it ships.

use rocm_cluster_tests::{
    Node, WholeCluster, apply, attempt, get, on_host, query, run, until, until_prints,
};
use serde_json::Value;

use crate::BUSYBOX;

#[test]
#[ignore = "needs the local cluster"]
fn an_upgrade_closes_nothing_and_an_uninstall_keeps_reviews_and_labels() {
    let cluster = WholeCluster::take();
    let (node, unreviewed) = (&cluster.mi300x, &cluster.mi210);
    run("kubectl apply -f examples/review.yaml");
    node.until_allocatable(2);
    let job_lives = node.start_job(BUSYBOX);
    let (before, labels) = (node.contract(), node.labels());
    assert!(run("helm test rocm-contract -n rocm-contract").contains("Succeeded"));

    // A toolchain for no node, so that nothing is pulled.
    let toolchain =
        "--set toolchains.listed.image=localhost/listed:1,toolchains.listed.nodeSelector.no=node";
    cluster
        .helm(&format!("--set probe.retestInterval=200h,operator.extraArgs={{--authority-lifetime=36s}} {toolchain}"));
    assert_eq!(
        node.contract()["metadata"]["generation"],
        before["metadata"]["generation"],
        "the upgrade rewrote the contract"
    );
    assert_eq!(node.labels(), labels);
    until_prints("kubectl get rocmtoolchain listed", "localhost/listed:1");

    // Certificates change under the running replicas, and no pod is refused meanwhile.
    let bundle = || {
        get("mutatingwebhookconfiguration rocm-contract")["webhooks"][0]["clientConfig"]["caBundle"]
            .take()
    };
    let admit = || apply(&node.pod("any", BUSYBOX, 1), "--dry-run=server");
    // The first authority would last a year, and running replicas would put it back.
    cluster.stop_operator();
    run(r#"kubectl -n rocm-contract patch secret rocm-contract -p '{"data": null}'"#);
    cluster.start_operator();
    until("the new authority", admit, Result::is_ok).unwrap();
    let mut bundles = vec![bundle()];
    until(
        "that authority to expire",
        || {
            admit().unwrap();
            bundles.push(bundle());
            bundles.dedup();
            bundles.len()
        },
        |changes| *changes >= 3,
    );

    cluster.helm("-f examples/values-migration.yaml");
    unreviewed.until_allocatable(4);
    assert_eq!(
        unreviewed.contract()["spec"]["wouldClose"][0]["reason"],
        "Unreviewed"
    );
    assert!(run("kubectl rocm status").contains("audit"));
    until_prints("kubectl get rocmtoolchain listed", "not found");

    run(
        "helm uninstall rocm-contract -n rocm-contract --wait; kubectl -n rocm-contract delete pods --all",
    );
    assert_eq!(get("rocmreviews")["items"].as_array().unwrap().len(), 1);
    assert_eq!(node.labels(), labels);
    job_lives();
    node.delete_pod("job");
    run("examples/remove-labels.sh");
    assert!(!node.labels().to_string().contains("rocmcontract.io/"));

    // Under the restricted level the operator starts and the agent does not, as the chart's notes say.
    let enforce = |level: &str| {
        run(&format!(
            "kubectl label namespace rocm-contract --overwrite pod-security.kubernetes.io/enforce={level}"
        ))
    };
    enforce("restricted");
    run("helm install rocm-contract dist/rocm-contract-*.tgz -n rocm-contract -f e2e/values.yaml");
    let operator = attempt("kubectl -n rocm-contract rollout status deployment --timeout 150s");
    let events = attempt("kubectl -n rocm-contract events --for daemonset/rocm-contract-agent");
    enforce("privileged");
    assert!(
        operator.is_ok() && events.unwrap().contains("violates PodSecurity"),
        "{operator:?}"
    );
    cluster.helm("");
    until(
        "the labels to return",
        || node.labels(),
        |now| *now == labels,
    );
    node.until_allocatable(2);
}

#[test]
#[ignore = "needs the local cluster"]
fn examples_apply_and_only_the_agent_needs_more_than_the_restricted_level() {
    let node = Node::take("radeon");
    run(
        "kubectl apply --dry-run=server -f examples/gpu-pod.yaml -f examples/toolchain.yaml -f examples/review.yaml",
    );
    let image = node.rocm_image("6.3.3", "restricted");
    node.set_fault(128, "hang");
    node.declare("restricted", serde_json::json!({"image": image}));
    let probe_pods = "kubectl -n rocm-contract get pods -l app.kubernetes.io/component=probe --field-selector spec.nodeName=radeon";
    until_prints(probe_pods, "Running");
    // Tests on the other nodes may be replacing their agents' pods.
    let restrict = "kubectl label --dry-run=server --overwrite namespace rocm-contract pod-security.kubernetes.io/enforce=restricted";
    let warnings = until_prints(restrict, "(and 2 other pods)");
    run(
        "kubectl drain radeon --pod-selector app.kubernetes.io/component=probe --dry-run=server; kubectl cordon radeon",
    );
    until_prints(probe_pods, "No resources");
    node.clear_faults();
    run("kubectl uncordon radeon");
    let violations: Vec<&str> = warnings
        .lines()
        .filter(|line| line.starts_with("Warning: rocm-"))
        .collect();
    assert!(
        violations.len() == 1 && violations[0].contains("rocm-contract-agent-"),
        "{warnings}"
    );
    assert!(
        !get("validatingadmissionpolicies")
            .to_string()
            .contains("expressionWarnings")
    );
}

#[test]
#[ignore = "needs the local cluster"]
fn every_dashboard_query_finds_data_and_every_metric_is_well_named() {
    let node = Node::take("radeon");
    // An approval that was short from the start would bring no alert.
    node.approve("--expires 90d");
    let long = "rocm_review_remaining_seconds > 89 * 24 * 3600";
    until(long, || query(long), |series| !series.is_empty());
    node.approve("--expires 1d");
    node.set_fault(128, "wrong case_int_divide");
    node.retest();
    let dashboard: Value = serde_json::from_str(
        &on_host("cat charts/rocm-contract/files/dashboard.json", "").unwrap(),
    )
    .unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let expression = panel["targets"][0]["expr"].as_str().unwrap();
        // A fallback would hide a metric that does not exist.
        let expression = if expression.contains("pods_on_revoked") {
            expression
        } else {
            expression.trim_end_matches(" or vector(0)")
        };
        until(
            expression,
            || query(expression),
            |series| !series.is_empty(),
        );
    }
    let alert = r#"ALERTS{alertname="RocmReviewExpiring", alertstate="firing"}"#;
    until(alert, || query(alert), |series| !series.is_empty());
    // Tests on the other nodes may be killing their agents.
    run("addresses() { kubectl -n rocm-contract get pods \"$@\" -o jsonpath='{.items[*].status.podIP}'; }
         agent=$(addresses -l app.kubernetes.io/component=agent --field-selector spec.nodeName=radeon)
         for address in ${agent:?} $(addresses -l app.kubernetes.io/component=operator); do
             curl -sSf $address:8080/metrics | promtool check metrics
         done");
}
