//! Admission by what an image holds, with a real registry and the chart's default policy.

use rocm_cluster_tests::{
    Node, SPARE_REGISTRY, apply, assert_refused, attempt, get, push, query, run, until,
    until_prints,
};
use serde_json::{Value, json};

use crate::HIP_6_0;

/// Waits until a pod's Events say that it is refused for `why`, and checks that it is still gated.
#[track_caller]
fn until_held(namespace: &str, pod: &str, why: &str) {
    until_prints(
        &format!("kubectl -n {namespace} events --for pod/{pod} | grep Refused"),
        why,
    );
    let spec = get(&format!("-n {namespace} pod {pod}"))["spec"].take();
    assert_eq!(spec["schedulingGates"][0]["name"], "rocmcontract.io/image");
}

fn image_of(node: &Node, pod: &str) -> String {
    let name = node.name;
    run(&format!(
        "kubectl -n {name} get pod {pod} -o jsonpath={{.spec.containers[0].image}}"
    ))
}

fn pinned(image: &str) -> String {
    let digest = run(&format!(
        "skopeo inspect --no-tags --format '{{{{.Digest}}}}' docker://{image}"
    ));
    format!("{image}@{digest}")
}

#[test]
#[ignore = "needs the local cluster"]
fn an_unknown_rocm_runs_once_declared_and_approved_and_a_false_label_or_moved_tag_is_caught() {
    let node = Node::take("mi210");
    node.open();
    // The node then has the large layer, so that no wait below includes unpacking it.
    node.rocm_image("6.0.2", "unpacked");
    let image = push("team/train:1", "6.0.2", "");
    let mut job = node.pod("job", &image, 1);
    job["metadata"]["labels"] = json!({"rocmcontract.io/toolchain": "host"});
    apply(&job, "").unwrap();
    let command = format!("kubectl rocm image {image} --declare NAME");
    until_held("mi210", "job", &command);
    // It fires after 15 minutes, which the rules' own tests show.
    let alert = r#"ALERTS{alertname="RocmPodsWaiting"}"#;
    until(alert, || query(alert), |series| !series.is_empty());
    assert!(run("kubectl rocm explain -n mi210 pod/job").contains(&command));
    assert_refused(
        attempt(r#"kubectl -n mi210 patch pod job -p '{"spec": {"schedulingGates": null}}'"#),
        "no RocmToolchain declares",
    );

    // The toolchain is another image, with the same ROCm in it.
    let base = push("team/base:1", "6.0.2", "");
    let spec = json!({"image": base, "imagePullSecrets": [{"name": "registry"}], "workloadImages": [image]});
    let toolchain = node.declare("base", spec);
    node.until_probed(&toolchain, HIP_6_0);
    until_held("mi210", "job", "kubectl rocm approve rocmhip-");
    node.approve(&format!("--toolchain {toolchain}"));
    let container = node.until_running("job");
    assert!(node.exec("job", "hip-workload").ends_with("right"));
    let as_read = pinned(&image);
    assert_eq!(image_of(&node, "job"), as_read);

    push("team/train:1", "6.3.3", "");
    let mut moved = node.pod("moved", &image, 1);
    moved["metadata"]["labels"] = json!({"rocmcontract.io/toolchain": toolchain});
    apply(&moved, "").unwrap();
    until_held("mi210", "moved", "holds a ROCm (HIP 6.3");
    // The manifest still names the tag.
    apply(&job, "").unwrap();
    assert_eq!(image_of(&node, "job"), as_read);
    assert_eq!(node.until_running("job"), container);
    node.delete_pod("moved");
}

#[test]
#[ignore = "needs the local cluster"]
fn an_image_with_code_for_gfx90a_alone_never_lands_on_gfx942() {
    let node = Node::take("mi300x");
    node.open();
    let image = push("team/kernels:gfx90a", "busybox", "gfx90a");
    let why = "has GPU code only for gfx90a";
    apply(&node.pod("selective", &image, 1), "").unwrap();
    until_held("mi300x", "selective", why);

    // It asks for more GPUs than any node has, and so stays pending.
    let mut anywhere = node.pod("anywhere", &image, 9);
    anywhere["spec"]["nodeSelector"].take();
    apply(&anywhere, "").unwrap();
    let look = || get("-n mi300x pod anywhere")["spec"]["affinity"].take();
    let affinity = until("the pod to be steered", look, Value::is_object).to_string();
    assert!(
        affinity.contains("gfx90a-") && !affinity.contains("gfx942-"),
        "{affinity}"
    );
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "anywhere"}, "target": {"kind": "Node", "name": "mi300x"}});
    assert_refused(
        attempt(&format!("echo '{binding}' | kubectl -n mi300x create -f -")),
        why,
    );
    let mut bound = node.pod("bound", &image, 1);
    bound["spec"]["nodeName"] = json!("mi300x");
    assert_refused(apply(&bound, ""), why);

    run("kubectl -n mi300x annotate pod selective rocmcontract.io/any-target=true");
    node.until_running("selective");
    let as_operator = "--as system:serviceaccount:rocm-contract:rocm-contract-operator";
    assert_refused(
        attempt(&format!(
            "kubectl {as_operator} -n mi300x label pod selective a=b"
        )),
        "only a pod that is behind its scheduling gate",
    );
    node.delete_pod("anywhere");
}

#[test]
#[ignore = "needs the local cluster"]
fn an_image_with_no_rocm_runs_also_while_its_registry_is_down() {
    let node = Node::take("radeon");
    node.open();
    let [image, unseen] = ["1", "2"].map(|tag| {
        push(&format!("team/plain:{tag}"), "busybox", "");
        format!("{SPARE_REGISTRY}/team/plain:{tag}")
    });
    let as_read = pinned(&image);
    let mut template = node.pod("daemon", &image, 1);
    template["metadata"] = json!({"labels": {"app": "daemon"}});
    let daemon_set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "daemon", "namespace": "radeon"},
        "spec": {"selector": {"matchLabels": {"app": "daemon"}}, "template": {"metadata": template["metadata"], "spec": template["spec"]}}});
    apply(&daemon_set, "").unwrap();
    until_prints("kubectl -n radeon get pods -l app=daemon", "Running");
    run("kubectl -n radeon delete daemonset daemon --cascade=foreground");

    // This namespace's secret of that name does not exist.
    run("kubectl create namespace stranger 2>/dev/null || true");
    let mut borrower = node.pod("borrower", &as_read, 1);
    borrower["metadata"]["namespace"] = json!("stranger");
    until("the namespace", || apply(&borrower, ""), Result::is_ok).unwrap();
    until_held(
        "stranger",
        "borrower",
        "pull secret registry does not exist",
    );
    run("kubectl -n stranger delete pod borrower");

    run("touch /run/registry-5001.stopped; kill $(cat /run/registry-5001.pid)");
    for (name, image) in [("by-digest", &as_read), ("by-tag", &image)] {
        node.start(&node.pod(name, image, 1));
        assert_eq!(image_of(&node, name), as_read);
        node.delete_pod(name);
    }
    apply(&node.pod("unseen", &unseen, 1), "").unwrap();
    until_held("radeon", "unseen", "cannot be read");
    run("rm /run/registry-5001.stopped");
    node.until_running("unseen");
}

#[test]
#[ignore = "needs the local cluster"]
fn a_pod_from_a_lenient_time_is_listed_and_left_alone_and_its_container_restarts() {
    let node = Node::take("radeon");
    node.open();
    let mut job = node.pod("job", "localhost/busybox:e2e", 1);
    let until_told = "until [ -e /tmp/end ]; do sleep 1; done";
    job["spec"]["containers"][0]["command"] = json!(["sh", "-c", until_told]);
    assert_refused(apply(&job, ""), "cannot be read");
    node.only_warn();
    let container = node.start(&job);

    run("kubectl label namespace radeon rocmcontract.io/policy-");
    let another = node.pod("another", "localhost/busybox:e2e", 1);
    until(
        "the refusal",
        || apply(&another, "--dry-run=server"),
        Result::is_err,
    )
    .ok();
    until_prints(
        r#"kubectl rocm status -o json | jq '.findings[] | select(.reason == "WouldBeRefused") | .about'"#,
        "radeon/pod/job",
    );
    // The container may end before the command has been answered.
    attempt("kubectl -n radeon exec job -- touch /tmp/end").ok();
    until(
        "a new container",
        || node.until_running("job"),
        |now| *now != container,
    );
}
