//! `doctor`: a sound cluster before and after an install, what it may not read, and the program against a mock.

mod rules;

use kubectl_rocm::{
    doctor::{Facts, Install, Outcome, Trials, Unread, Webhook, examine},
    explain::Trial,
};
use proptest::prelude::*;
use rocm_contract::node::NodeReport;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    fleet::{mixed, seeded},
    program::Rig,
};

const NO_QUOTA: &str =
    "insufficient quota to match these scopes: [{PriorityClass In [system-node-critical]}]";

fn parsed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn ours(component: &str) -> Value {
    json!({"app.kubernetes.io/name": "rocm-contract", "app.kubernetes.io/component": component})
}

fn workload(name: &str, pod: &Value) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "system"},
        "spec": {"replicas": 2, "selector": {}, "template": {"spec": pod}},
        "status": {"readyReplicas": 2, "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "numberMisscheduled": 0, "numberReady": 1},
    })
}

fn node(name: &str, label: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", label: "true"}}})
}

fn before() -> Facts {
    Facts {
        version: "v1.34.3".into(),
        namespace: "gpu".into(),
        api_groups: Ok(vec!["apps".into()]),
        denied_rights: Ok(vec![]),
        nodes: Ok(vec![
            parsed(node("good", "feature.node.kubernetes.io/amd-gpu")),
            parsed(node("cpu", "pool")),
        ]),
        daemon_sets: Ok(vec![]),
        device_configs: Ok(vec![]),
        gpu_pods: Ok(0),
        trials: Ok(Trials::default()),
        install: Ok(None),
    }
}

fn after() -> Facts {
    let mut cluster = mixed();
    cluster.nodes.retain(|name, _| name == "good");
    let agent = json!({"spec": {"nodeName": "good", "containers": []}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let operator = json!({"containers": [{"name": "operator", "ports": [{"name": "webhook", "containerPort": 10250}]}]});
    let install = Install {
        operator: Some(parsed(workload("operator", &operator))),
        agent_pods: Ok(vec![parsed(agent)]),
        cluster: Ok(cluster),
        toolchains: Ok(vec![]),
        webhook: Ok(Webhook::Answered),
    };
    Facts {
        install: Ok(Some(install)),
        ..before()
    }
}

fn install(facts: &mut Facts) -> &mut Install {
    facts.install.as_mut().unwrap().as_mut().unwrap()
}

fn report(facts: &mut Facts) -> &mut NodeReport {
    &mut install(facts)
        .cluster
        .as_mut()
        .unwrap()
        .nodes
        .get_mut("good")
        .unwrap()
        .report
}

fn add_set(facts: &mut Facts, name: &str, image: &str) {
    let set = workload(
        name,
        &json!({"containers": [{"name": "main", "image": image}]}),
    );
    facts.daemon_sets.as_mut().unwrap().push(parsed(set));
}

fn add_mounter(facts: &mut Facts, component: &str, path: &str) {
    let mut set = workload(
        component,
        &json!({"containers": [], "volumes": [{"name": "k", "hostPath": {"path": path}}]}),
    );
    set["metadata"]["labels"] = ours(component);
    facts.daemon_sets.as_mut().unwrap().push(parsed(set));
}

fn add_config(facts: &mut Facts, spec: &Value) {
    facts.device_configs = Ok(vec![parsed(
        json!({"metadata": {"name": "default", "namespace": "amd"}, "spec": spec}),
    )]);
}

fn refused(why: &str) -> Trial {
    Trial {
        refusal: Some(why.into()),
        warnings: vec![],
    }
}

/// Every check that is not ok, as it is printed, with single spaces.
fn complaints(mut facts: Facts, change: impl FnOnce(&mut Facts)) -> String {
    change(&mut facts);
    let mut report = examine(&facts);
    report.checks.retain(|check| check.result != Outcome::Ok);
    let text = report.to_string();
    text.lines()
        .skip(1)
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn assert_finds(facts: Facts, change: impl FnOnce(&mut Facts), start: &str, words: &str) {
    let text = complaints(facts, change);
    assert!(text.starts_with(start) && text.contains(words), "{text}");
}

#[track_caller]
fn assert_well(facts: Facts, change: impl FnOnce(&mut Facts)) {
    assert_eq!(complaints(facts, change), "");
}

/// Each part of the facts, as a way to make it unreadable.
const BLINDFOLDS: [fn(&mut Facts, Unread); 11] = [
    |facts, why| install(facts).agent_pods = Err(why),
    |facts, why| install(facts).cluster = Err(why),
    |facts, why| install(facts).toolchains = Err(why),
    |facts, why| install(facts).webhook = Err(why),
    |facts, why| facts.api_groups = Err(why),
    |facts, why| facts.denied_rights = Err(why),
    |facts, why| facts.nodes = Err(why),
    |facts, why| facts.daemon_sets = Err(why),
    |facts, why| facts.device_configs = Err(why),
    |facts, why| facts.trials = Err(why),
    |facts, why| facts.install = Err(why),
];

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn what_cannot_be_read_is_unchecked_and_never_fine(
        parts in proptest::sample::subsequence((0..BLINDFOLDS.len()).collect::<Vec<_>>(), 1..=3),
        why in any::<String>(),
    ) {
        let mut facts = after();
        prop_assert_eq!(examine(&facts).conclusion(), Ok(()));
        for part in parts {
            BLINDFOLDS[part](&mut facts, Unread(format!("forbidden\n{why}")));
        }
        let report = examine(&facts);
        prop_assert!(report.conclusion().is_err());
        for check in &report.checks {
            prop_assert!(check.result == Outcome::Ok || check.message.starts_with("forbidden"), "{check:?}");
        }
        prop_assert_eq!(report.to_string().lines().count(), report.checks.len() + 2);
    }
}

#[test]
fn the_install_page_has_every_check() {
    let page = include_str!("../../../docs/install.md");
    for check in [before(), after()]
        .iter()
        .flat_map(|facts| examine(facts).checks)
    {
        assert!(
            page.contains(&format!("`{}`", check.name)),
            "{}",
            check.name
        );
    }
}

#[test]
fn the_program_stores_nothing_and_its_exit_status_tells_failed_from_unchecked() {
    let rig = Rig::new();
    let answer = |request: &str, code, body| rig.api.script(request, code, &[], body);
    answer("GET /version", 200, json!({"gitVersion": "v1.34.3"}));
    answer("GET /apis", 200, json!({"groups": []}));
    answer(
        "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        201,
        json!({"spec": {}, "status": {"allowed": true}}),
    );
    answer(
        "GET /api/v1/namespaces/gpu",
        404,
        json!({"status": "Failure", "code": 404, "reason": "NotFound"}),
    );
    answer(
        "GET /api/v1/namespaces/default",
        200,
        json!({"metadata": {"name": "default"}}),
    );
    let doctor = |name: &str| {
        let ran = rig.run("doctor -n gpu -o json");
        let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
        let mut checks = report["checks"].as_array().unwrap().iter();
        (
            ran.status,
            checks.find(|check| check["name"] == name).unwrap()["result"].clone(),
        )
    };
    assert_eq!(doctor("pod-security"), (0, json!("ok")));

    // A level of its own says nothing of what a new namespace gets.
    let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
    answer(
        "GET /api/v1/namespaces/default",
        200,
        json!({"metadata": {"name": "default", "labels": labels}}),
    );
    assert_eq!(doctor("pod-security"), (2, json!("unchecked")));

    let plugin = json!({"containers": [{"name": "plugin", "image": "rocm/k8s-device-plugin"}]});
    rig.api.put("daemonsets", workload("plugin", &plugin));
    assert_eq!(doctor("amd-device-plugin"), (1, json!("failed")));
    rig.api.refuse("list", "daemonsets", 403);
    assert_eq!(doctor("amd-device-plugin"), (2, json!("unchecked")));

    let requests = rig.api.requests();
    let writes = requests
        .iter()
        .filter(|request| request.is_write() && request.plural != "selfsubjectaccessreviews");
    assert_eq!(
        writes
            .map(|request| request.query.contains_key("dryRun"))
            .collect::<Vec<_>>(),
        [true, true]
    );
}
