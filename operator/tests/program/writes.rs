//! Labels, status, the matrix and the chart's toolchains.

use rocm_contract::{
    labels::{LATER_APPROVAL_PREFIX, PLATFORM},
    node::{NodeReport, Problem},
    results::Failure,
    review::Decision::{Approved, Revoked},
};
use rocm_daemon::NO_GPU_LABEL;
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::{
    fixtures::{combination, node},
    rig::{Cluster, gpu_pod, patched},
};

fn has_verdict(verdict: &str) -> impl Fn(&Value) -> bool {
    move |contract| contract["status"]["summary"]["verdict"] == verdict
}

#[test]
fn a_node_is_labelled_once_and_its_status_follows_the_reviews() {
    let (cluster, own) = (Cluster::new(), combination("gfx942", "6.3"));
    cluster.add_node("a", &node(&own, 2));
    let operator = cluster.start_operator(&[]);
    let contract = cluster.until("rocmcontracts", "a", has_verdict("Unreviewed"));
    assert_eq!(
        cluster.api.get("nodes", "a")["metadata"]["labels"][PLATFORM],
        own.platform.id()
    );
    assert_eq!(contract["status"]["platformLabel"], own.platform.id());
    for (decision, verdict) in [(Approved, "Approved"), (Revoked, "Revoked")] {
        cluster.review(&own, decision);
        cluster.until("rocmcontracts", "a", has_verdict(verdict));
        cluster.until("portabilitymatrices", "cluster", |matrix| {
            matrix["status"]["rows"][0]["verdict"] == verdict
        });
    }
    let metrics = operator
        .until_metric(r#"rocm_operator_writes_total{object="contract status",result="ok"} 3"#);
    assert!(
        metrics.contains(r#"rocm_operator_reconcile_duration_seconds_count{reconciler="node"}"#)
    );
    let event = operator.until_logged("no approval is in force");
    assert_eq!(
        (&event["span"]["name"], &event["span"]["node"]),
        (&json!("reconcile"), &json!("a"))
    );

    for plural in ["nodes", "rocmcontracts", "portabilitymatrices"] {
        let patches = cluster
            .writes_to(plural)
            .into_iter()
            .filter(|write| write.verb == "patch");
        let bodies: Vec<String> = patches.map(|write| write.body.to_string()).collect();
        assert!(
            !bodies.is_empty() && bodies.iter().all(|body| body.contains("resourceVersion")),
            "{plural}"
        );
    }
}

#[test]
fn each_node_is_told_which_new_cases_its_whole_platform_fails() {
    let (cluster, own) = (Cluster::new(), combination("gfx942", "6.3"));
    let failing = |cases: &[&str]| {
        let mut report = node(&own, 1);
        let results = &mut report.evidence[0].conformance;
        results.suite_version = 2;
        results.failures.extend(cases.iter().map(|case| Failure {
            case: (*case).to_owned(),
            since: 2,
            ..Failure::default()
        }));
        report
    };
    let until_told = |cases: Value| {
        let told =
            json!([{"fingerprint": own.fingerprint(), "suiteVersion": 2, "failedByAll": cases}]);
        cluster.until("rocmcontracts", "a", |contract| {
            contract["status"]["newCases"] == told
        });
    };
    cluster.review(&own, Approved);
    cluster.add_node("a", &failing(&["chip.f32", "fp8.convert"]));
    cluster.add_node("other", &node(&combination("gfx90a", "6.3"), 1));
    let _operator = cluster.start_operator(&[]);
    until_told(json!(["chip.f32", "fp8.convert"]));
    cluster.add_node("b", &failing(&["fp8.convert"]));
    until_told(json!(["fp8.convert"]));
    let other = cluster.until("rocmcontracts", "other", has_verdict("Unreviewed"));
    assert!(other["status"]["newCases"].is_null());
}

#[test]
fn a_refused_write_is_tried_again_and_the_status_claims_no_label_meanwhile() {
    let cluster = Cluster::new();
    cluster.add_node("a", &node(&combination("gfx942", "6.3"), 1));
    cluster.api.refuse("patch", "nodes", 500);
    let _operator = cluster.start_operator(&[]);
    let contract = cluster.until("rocmcontracts", "a", has_verdict("Unreviewed"));
    assert!(contract["status"]["platformLabel"].is_null());
    until(
        "retries",
        || cluster.writes_to("nodes").len(),
        |tries| *tries > 3,
    );
    cluster.api.allow_all();
    cluster.until("rocmcontracts", "a", |contract| {
        contract["status"]["platformLabel"].is_string()
    });
}

#[test]
fn no_label_changes_while_the_watch_of_pods_has_failed() {
    let (cluster, old, mut new) = (
        Cluster::new(),
        combination("gfx942", "6.3"),
        combination("gfx942", "6.3"),
    );
    new.platform.driver_version = "6.12.12".to_owned();
    cluster.add_node("a", &node(&old, 1));
    let operator = cluster.start_operator(&[]);
    cluster.until("rocmcontracts", "a", has_verdict("Unreviewed"));

    cluster.api.refuse("*", "pods", 403);
    operator.until_metric(r#"rocm_operator_watch_up{watch="pods"} 0"#);
    let mut job = gpu_pod("job");
    job["spec"]["nodeName"] = json!("a");
    job["spec"]["nodeSelector"] = json!({PLATFORM: old.platform.id()});
    cluster.api.put("pods", job);
    cluster
        .api
        .merge("rocmcontracts", "a", &json!({"spec": node(&new, 3)}));
    operator.until_metric(r#"rocm_contract_gpus{node="a"} 3"#);

    cluster.api.allow_all();
    cluster.until("rocmcontracts", "a", |contract| {
        contract["status"]["heldLabels"] == json!([PLATFORM])
    });
    assert_eq!(
        cluster.api.get("nodes", "a")["metadata"]["labels"][PLATFORM],
        old.platform.id()
    );
    cluster.api.delete("pods", "job");
    cluster.until("nodes", "a", |node| {
        node["metadata"]["labels"][PLATFORM] == new.platform.id()
    });
}

#[test]
fn the_metrics_have_every_row_although_the_matrix_resource_has_not() {
    let cluster = Cluster::new();
    for number in 0..200 {
        cluster.review(&combination("gfx942", &number.to_string()), Approved);
    }
    let operator = cluster.start_operator(&[]);
    cluster.until("portabilitymatrices", "cluster", |matrix| {
        matrix["status"]["omittedRows"] == 72
    });
    assert_eq!(
        operator
            .metrics()
            .matches("\nrocm_combination_nodes{")
            .count(),
        200
    );
}

#[test]
fn an_agents_problem_is_a_condition_an_event_and_a_metric_and_fails_the_charts_test() {
    let cluster = Cluster::new();
    let mut report = node(&combination("gfx942", "6.3"), 1);
    report.problems = vec![
        Problem::new("NoRocm", "none"),
        Problem::new("ProbeFailing", "it exited with 2"),
    ];
    cluster.add_node("a", &report);
    let operator = cluster.start_operator(&[]);
    let metrics =
        operator.until_metric(r#"rocm_contract_problem{node="a",reason="ProbeFailing"} 1"#);
    assert!(!metrics.contains("NoRocm"));
    let contract = cluster.until("rocmcontracts", "a", has_verdict("Unreviewed"));
    assert_eq!(
        contract["status"]["conditions"][5]["message"],
        "ProbeFailing: it exited with 2"
    );
    until(
        "an Event",
        || cluster.api.list("events"),
        |events| {
            events.iter().any(|event| {
                event["reason"] == "AgentReportsProblems" && event["type"] == "Warning"
            })
        },
    );

    let agents = |ready: u32| {
        let status = json!({"numberReady": ready, "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "numberMisscheduled": 0});
        let agents = json!({"metadata": {"name": "rocm-contract-agent"}, "status": status});
        cluster.api.put("daemonsets", agents);
    };
    agents(1);
    // This API server calls no webhook.
    cluster
        .start_operator(&["--check", "--check-webhook"])
        .until_logged("did not call the webhook");
    let mut check = cluster.start_operator(&["--check"]);
    check.until_logged("agents report problems: a: ProbeFailing");
    cluster
        .api
        .merge("rocmcontracts", "a", &json!({"spec": {"problems": null}}));
    check.until_logged("1 of 2 agents are ready");
    agents(2);
    assert!(check.child.wait().unwrap().success());
}

#[test]
fn a_node_without_gpus_is_labelled_for_one_boot_even_one_that_no_operator_saw() {
    let cluster = Cluster::new();
    cluster.add_node("cpu", &NodeReport::default());
    let boot = |id: &str| {
        let status = json!({"status": {"nodeInfo": {"bootID": id}}});
        cluster.api.merge("nodes", "cpu", &status);
    };
    boot("1");
    let claim = json!({"metadata": {"labels": {NO_GPU_LABEL: "boot-1"}}});
    cluster.api.merge("rocmcontracts", "cpu", &claim);
    let mut operator = cluster.start_operator(&[]);
    cluster.until("rocmcontracts", "cpu", Value::is_null);
    let label = |node: &Value| node["metadata"]["labels"][NO_GPU_LABEL].clone();
    assert_eq!(label(&cluster.api.get("nodes", "cpu")), "boot-1");

    operator.stop();
    boot("2");
    let _operator = cluster.start_operator(&[]);
    cluster.until("nodes", "cpu", |node| label(node).is_null());
}

#[test]
fn the_charts_toolchains_are_made_kept_and_removed_and_other_peoples_are_left() {
    let cluster = Cluster::new();
    let ours = json!({"app.kubernetes.io/managed-by": "rocm-operator"});
    for (name, labels) in [
        ("dropped", &ours),
        ("edited", &ours),
        ("default", &ours),
        ("theirs", &json!({})),
    ] {
        let toolchain =
            json!({"metadata": {"name": name, "labels": labels}, "spec": {"image": "old"}});
        cluster.api.put("rocmtoolchains", toolchain);
    }
    let flags =
        [("added", false), ("edited", false), ("default", true)].map(|(name, create_only)| {
            format!(
                "--toolchain={}",
                json!({"name": name, "spec": {"image": "new"}, "createOnly": create_only})
            )
        });
    let _operator = cluster.start_operator(&flags.each_ref().map(String::as_str));
    let images = || {
        let all = cluster.api.list("rocmtoolchains");
        all.iter()
            .map(|one| json!([one["metadata"]["name"], one["spec"]["image"]]))
            .collect::<Value>()
    };
    let expected = json!([
        ["added", "new"],
        ["default", "old"],
        ["edited", "new"],
        ["theirs", "old"]
    ]);
    until("the toolchains", images, |now| *now == expected);
}

#[test]
fn a_review_has_a_status_and_events_and_a_queued_pod_follows_it() {
    let (cluster, old) = (Cluster::new(), combination("gfx942", "6.3"));
    let mut new = old.clone();
    new.platform.driver_version = "6.12.12".to_owned();
    cluster.add_node("a", &node(&old, 2));
    cluster.review(&old, Approved);
    let operator = cluster.start_operator(&["--unknown-images=warn"]);
    operator.until_ready(true);
    let review = format!("{}-Approved", old.fingerprint());
    let until_covers = |gpus: usize| {
        cluster.until("rocmreviews", &review, |review| {
            review["status"]["state"] == "Approved" && review["status"]["gpus"] == gpus
        });
    };
    until_covers(2);
    operator.until_logged(&format!("{} is approved", old.fingerprint()));

    let mut pod = patched(gpu_pod("job"), &operator.admit("/pods", &gpu_pod("job")));
    pod["metadata"]["uid"] = json!("job");
    cluster.api.put("pods", pod);
    cluster
        .api
        .merge("rocmcontracts", "a", &json!({"spec": node(&new, 2)}));
    operator.until_metric("rocm_operator_stranded_pods 1");
    until_covers(0);

    let has_label = |node: &Value| node.to_string().contains(LATER_APPROVAL_PREFIX);
    cluster.review(&new, Approved);
    cluster.until("nodes", "a", has_label);
    operator.until_metric("rocm_operator_stranded_pods 0");
    cluster.api.delete("pods", "job");
    cluster.until("nodes", "a", |node| !has_label(node));
}
