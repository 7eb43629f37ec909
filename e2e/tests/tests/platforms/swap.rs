//! The steps of docs/migration.md under a running job, from the program of AMD's that `PEER` names, and back.

use std::collections::BTreeSet;

use rocm_cluster_tests::{Node, WholeCluster, apply, run, until, until_prints};
use serde_json::{Value, json};

use crate::{BUSYBOX, HELM_TEST};

/// AMD's plugin on a node, until it is dropped.
struct AmdPlugin<'a>(&'a Node);

impl<'a> AmdPlugin<'a> {
    fn start(node: &'a Node) -> Self {
        node.until_allocatable(0);
        node.shell(
            r#"test -x "$PEER"; "$PEER" -logtostderr &>>$ROCM_E2E_CLUSTER/log/peer.log </dev/null & echo $! >/run/peer.pid"#,
        );
        let plugin = Self(node);
        node.until_allocatable(node.gpus);
        plugin
    }
}

impl Drop for AmdPlugin<'_> {
    fn drop(&mut self) {
        let _ = self
            .0
            .attempt("kill $(cat /run/peer.pid); tail --pid $(cat /run/peer.pid) -f /dev/null");
    }
}

fn uninstall() {
    run(
        "helm uninstall rocm-contract -n rocm-contract --wait; kubectl -n rocm-contract delete pods --all",
    );
}

/// It needs no label of ours.
fn pod(node: &Node, name: &str, gpus: u64) -> Value {
    let mut pod = node.pod(name, BUSYBOX, gpus);
    pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node.name});
    pod
}

fn render_nodes(node: &Node, pod: &str) -> BTreeSet<String> {
    let listed = node.exec(pod, "ls /dev/dri/renderD*");
    listed.lines().map(str::to_owned).collect()
}

fn tested_gpus(contract: &Value) -> usize {
    let evidence = contract["spec"]["evidence"]
        .as_array()
        .into_iter()
        .flatten();
    evidence
        .filter_map(|found| found["ids"].as_array())
        .flatten()
        .count()
}

#[test]
#[ignore = "needs the local cluster, and AMD's device plugin as PEER"]
fn a_job_keeps_its_gpus_from_amds_plugin_to_ours_and_back() {
    let cluster = WholeCluster::take();
    let node = &cluster.mi210;
    uninstall();
    run("examples/remove-labels.sh; kubectl delete rocmcontract/mi210 rocmhistory/mi210");
    node.shell("rm -r /var/lib/rocm-contract");
    let amd = AmdPlugin::start(node);
    let job_lives = node.start_as_job(&pod(node, "job", 2));
    let of_job = render_nodes(node, "job");
    assert_eq!(of_job.len(), 2);

    drop(amd);
    cluster.helm("--set mode=audit");
    node.until_allocatable(4);
    node.until(
        "the idle GPUs to be tested, and the job's to wait",
        |contract| {
            let waiting = &contract["spec"]["inconclusive"][0];
            tested_gpus(contract) == 2
                && waiting["reason"] == "the GPU is in use"
                && waiting["ids"].as_array().is_some_and(|ids| ids.len() == 2)
        },
    );
    run(HELM_TEST);
    node.start(&pod(node, "second", 2));
    assert!(render_nodes(node, "second").is_disjoint(&of_job));
    node.delete_pod("second");
    node.kill_kubelet();
    job_lives();

    // The job's GPUs are untested, so enforcing closes them. That too leaves it running.
    node.approve("");
    cluster.helm("");
    node.until_allocatable(2);
    node.kill_kubelet();
    job_lives();
    node.only_warn();
    apply(&pod(node, "hidden", 1), "").unwrap();
    until_prints(
        "kubectl -n mi210 describe pod hidden",
        "Insufficient amd.com/gpu",
    );
    node.delete_pod("hidden");

    uninstall();
    let amd = AmdPlugin::start(node);
    node.start(&pod(node, "third", 2));
    assert!(render_nodes(node, "third").is_disjoint(&of_job));
    job_lives();
    assert_eq!(render_nodes(node, "job"), of_job);

    drop(amd);
    run("kubectl -n mi210 delete pods --all");
    cluster.helm("");
    until(
        "every GPU to be tested",
        || tested_gpus(&node.contract()),
        |count| *count == 4,
    );
}
