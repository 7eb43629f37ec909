//! `kubectl rocm doctor` against a real API server, with faults put in and taken out again.

use rocm_cluster_tests::{User, apply, parse, run, until};
use serde_json::{Value, json};

use crate::{chart, page::Workstation};

/// The report, with the exit status as `status`.
fn report(user: &Workstation, flags: &str) -> Value {
    parse(&user.run(&format!(
        "kubectl rocm doctor -o json {flags} >report.json 2>errors && status=0 || status=$?
         jq --exit-status --argjson status $status '.status = $status' report.json || {{ cat errors; false; }}"
    )))
}

fn check(report: &Value, name: &str) -> Value {
    let checks = report["checks"].as_array().expect("checks");
    checks
        .iter()
        .find(|check| check["name"] == name)
        .cloned()
        .unwrap_or_default()
}

/// Waits for that result of one check, and returns the check.
#[track_caller]
pub fn until_result(user: &Workstation, name: &str, result: &str) -> Value {
    let has_result = |report: &Value| check(report, name)["result"] == result;
    let report = until(
        &format!("{name} to be {result}"),
        || report(user, ""),
        has_result,
    );
    assert!(result != "failed" || report["status"] == 1, "{report}");
    check(&report, name)
}

#[track_caller]
pub fn until_well(user: &Workstation) {
    let is_well = |report: &Value| {
        report["status"] == 0
            && check(report, "probes")["message"] == "Tests of GPUs have run on 3 nodes."
    };
    until("doctor to find nothing wrong", || report(user, ""), is_well);
}

pub fn tells_someone_without_rights_nothing_is_fine(user: &Workstation) {
    let flattened = User::new("nobody")
        .attempt("kubectl config view --flatten")
        .expect("a kubeconfig");
    user.run(&format!("cat >nobody.conf <<'END'\n{flattened}\nEND"));

    let report = report(user, "--kubeconfig nobody.conf");
    for check in report["checks"].as_array().expect("checks") {
        let expected = match check["name"].as_str().expect("a name") {
            // Anyone may read the version and the API's groups.
            "version" | "schedulers" | "amd-operator" => "ok",
            "rights" => "failed",
            _ => "unchecked",
        };
        assert_eq!(check["result"], expected, "{check}");
    }
    let rights = check(&report, "rights")["message"]
        .to_string()
        .replace('.', ",");
    for resource in chart::resources() {
        assert!(
            rights.contains(&format!("create {resource},")),
            "{resource} is not in {rights}"
        );
    }
}

pub fn mends_pod_security(user: &Workstation) {
    user.run("kubectl create namespace rocm-contract; kubectl label namespace rocm-contract pod-security.kubernetes.io/enforce=baseline");
    let failed = until_result(user, "pod-security", "failed");
    user.run(failed["next"][0].as_str().expect("a command"));
    until_result(user, "pod-security", "ok");
    user.run("kubectl delete namespace rocm-contract");
}

pub fn finds_amds_plugin(user: &Workstation) {
    let labels = json!({"name": "amdgpu-dp-ds"});
    let container = json!({"name": "plugin", "image": "localhost/rocm/k8s-device-plugin:1.31.0.9"});
    let set = json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "plugin", "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels}, "spec": {"nodeSelector": {"no": "node"}, "containers": [container]},
        }},
    });
    apply(&set, "").expect("the DaemonSet is created");
    let failed = until_result(user, "amd-device-plugin", "failed");
    assert!(
        failed["message"].to_string().contains("kube-system/plugin"),
        "{failed}"
    );
    run("kubectl -n kube-system delete daemonset plugin");
}

pub fn stores_nothing(user: &Workstation) {
    let stored = || {
        run(
            r#"kubectl get --raw /metrics | grep -E '^apiserver_request_total.*dry_run="".*resource="(pods|rocmreviews|namespaces)".*subresource="",verb="POST"' || true"#,
        )
    };
    let before = stored();
    assert!(before.contains(r#"resource="pods""#), "{before}");
    assert_eq!(report(user, "")["status"], 0);
    assert_eq!(stored(), before);
}

pub fn finds_a_webhook_that_cannot_be_reached(user: &Workstation) {
    let port = run("kubectl -n rocm-contract get deployment rocm-contract-operator -o json |
         jq '.spec.template.spec.containers[0].ports[] | select(.name == \"webhook\").containerPort'");
    let rule =
        format!("OUTPUT --destination 10.244.0.0/16 --protocol tcp --dport {port} --jump DROP");
    run(&format!("iptables --append {rule}"));
    let failed = until_result(user, "webhook", "failed");
    assert!(
        failed["advice"]
            .to_string()
            .contains(&format!("port {port}")),
        "{failed}"
    );
    run(&format!("iptables --delete {rule}"));
    until_result(user, "webhook", "ok");
}

pub fn finds_a_gpu_node_with_no_agent(user: &Workstation) {
    let select = |value: &str| {
        let patch = format!(
            r#"{{"spec": {{"template": {{"spec": {{"nodeSelector": {{"pool": {value}}}}}}}}}}}"#
        );
        run(&format!(
            "kubectl -n rocm-contract patch daemonset rocm-contract-agent -p '{patch}'"
        ));
    };
    run("kubectl label node mi300x mi210 pool=gpu");
    select(r#""gpu""#);
    let is_found = |report: &Value| {
        check(report, "agents")["message"]
            .to_string()
            .contains("their GPUs: radeon.")
    };
    until("radeon to lack an agent", || report(user, ""), is_found);
    select("null");
    run("kubectl -n rocm-contract rollout status daemonset rocm-contract-agent --timeout 150s");
    until_well(user);
}

pub fn finds_probes_that_cannot_run(user: &Workstation) {
    let toolchain = json!({
        "apiVersion": "rocmcontract.io/v1alpha1", "kind": "RocmToolchain", "metadata": {"name": "absent"},
        "spec": {"image": format!("{}/absent:1", user.registry), "nodeSelector": {"kubernetes.io/hostname": "radeon"}},
    });
    apply(&toolchain, "").expect("the toolchain is declared");
    let failed = until_result(user, "probes", "failed");
    assert!(failed["message"].to_string().contains("absent"), "{failed}");
    run("kubectl delete rocmtoolchain absent");
    until_well(user);
}
