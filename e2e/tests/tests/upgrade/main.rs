//! An upgrade from the released commit to the working tree, under a running job.
//!
//! `make test-upgrade` starts the cluster from the release's `dist/`, which it names in `RELEASED_DIST`.

mod lost;

use rocm_cluster_tests::{Node, WholeCluster, apply, get, parse, run, until, until_prints};
use serde_json::{Value, json};

use self::lost::lost;

const STATE: &str = "/var/lib/rocm-contract";
/// The offered GPUs in every version of every contract.
const OFFERS: &str = "$ROCM_E2E_CLUSTER/log/offers";
const SNAPSHOT: &str = "/var/tmp/snapshot.tar.gz";
/// The node's first process, in KFD's list of those that use GPUs.
const HOLDER: &str = "/sys/class/kfd/kfd/proc/1";
const WITH_DEFAULT_TOOLCHAIN: &str = "--set defaultToolchain.enabled=true";

fn nodes(cluster: &WholeCluster) -> [&Node; 3] {
    [&cluster.mi300x, &cluster.mi210, &cluster.radeon]
}

/// Has the release store one of everything, and returns the image of a toolchain that it has approved.
fn use_the_release(cluster: &WholeCluster) -> String {
    let [mi300x, mi210, radeon] = nodes(cluster);
    run(&format!(
        "helm upgrade rocm-contract $RELEASED_DIST/rocm-contract-*.tgz -n rocm-contract -f e2e/values.yaml \
         {WITH_DEFAULT_TOOLCHAIN} --skip-schema-validation --wait"
    ));
    // Its image cannot be pulled here, so it is kept off the nodes.
    until_prints(
        r#"kubectl patch rocmtoolchain default --type merge -p '{"spec": {"nodeSelector": {"no": "node"}}}'"#,
        "patched",
    );

    let image = mi300x.rocm_image("6.0.2", "old");
    let spec = json!({"image": image, "workloadImages": ["team/*"]});
    let toolchain = mi300x.declare("old", spec);
    mi300x.until_probed(&toolchain, "6.0.32831");
    mi300x.approve(&format!("--toolchain {toolchain} --expires 90d"));
    mi300x.open();

    // One GPU has failed, and would pass if it were tested again.
    mi210.open();
    mi210.set_fault(131, "wrong case_int_divide");
    mi210.retest();
    mi210.until_closed("Failed");
    until_prints("kubectl rocm acknowledge mi210", "mi210");

    radeon.approve("--waive int.divide");
    run("kubectl rocm revoke node/radeon --reason test --yes");
    radeon.until_closed("Revoked");

    for node in nodes(cluster) {
        node.shell(&format!("rocm-probe snapshot --out {SNAPSHOT}"));
        node.until("the node to be at rest", |contract| {
            contract["spec"]["probeRequest"].is_null()
                && contract["spec"]["inconclusive"].is_null()
                && contract["status"]["observedGeneration"] == contract["metadata"]["generation"]
        });
    }
    mi210.until_allocatable(3);
    mi210.clear_faults();
    image
}

/// Everything that is stored, as the installed release reads it.
fn stored(cluster: &WholeCluster) -> Value {
    let resources = |kind: &str, status: Option<&str>| -> Value {
        let items = get(kind)["items"].take();
        let items = items.as_array().expect(kind).iter();
        items
            .map(|item| {
                let status = status.and_then(|path| item.pointer(path));
                json!({"name": item["metadata"]["name"], "spec": item["spec"], "status": status})
            })
            .collect()
    };
    let on_node = |node: &Node| {
        json!({
            "labels": node.labels(),
            "state": parse(&node.shell(&format!("cat {STATE}/state.json")))["state"],
            // The failed GPU's record is rejected, and must be so for the same reasons.
            "records": node.shell(&format!(
                "for record in {STATE}/records/*/*.json; do sha256sum $record; rocm-probe verify $record || true; done"
            )),
            "snapshot": parse(&node.shell(&format!("rocm-probe inspect --host-root {SNAPSHOT} -o json"))),
        })
    };
    // The release also had rows for toolchains that select no node of that platform. No result stands in them.
    let mut matrix = resources("portabilitymatrices", Some("/status"));
    let rows = matrix[0]["status"]["rows"].as_array_mut();
    rows.expect("the matrix has rows")
        .retain(|row| row["verdict"] != "Untested");
    json!({
        "contracts": resources("rocmcontracts", Some("/status/accepted")),
        // The release gave them no status.
        "reviews": resources("rocmreviews", None),
        "toolchains": resources("rocmtoolchains", Some("/status")),
        "matrix": matrix,
        "authorities": get("-n rocm-contract secret rocm-contract")["data"],
        "nodes": nodes(cluster).map(on_node),
    })
}

fn upgrade(cluster: &WholeCluster) {
    for node in nodes(cluster) {
        node.shell(
            "for program in rocm-device-plugin rocm-operator; do
                 ctr -n k8s.io images import dist/$program.tar
                 image=$(tar -xOf dist/$program.tar index.json | jq -r '.manifests[0].annotations[]')
                 ctr -n k8s.io images tag $image localhost/$program:next
             done",
        );
    }
    run(&format!(
        "helm upgrade rocm-contract dist/rocm-contract-*.tgz -n rocm-contract -f e2e/values.yaml \
         {WITH_DEFAULT_TOOLCHAIN} --set image.tag=next
         cp dist/{{kubectl-rocm,rocm-probe}} $ROCM_E2E_CLUSTER/bin/"
    ));
    WholeCluster::until_settled();
    let images =
        || run("kubectl -n rocm-contract get pods -o jsonpath={..spec.containers[*].image}");
    until("only new pods", images, |images| {
        images.split(' ').all(|image| image.ends_with(":next"))
    });
}

/// A file or resource that is never written again would hide what was dropped in reading it. So every agent is given
/// something new to store: the revocation of a combination that no node has.
fn until_stored_again(cluster: &WholeCluster) {
    let fingerprint = "rocmhip-00000000000000ff";
    let mut combination = cluster.radeon.contract()["spec"]["evidence"][0]["combination"].take();
    combination["platform"]["driverVersion"] = json!("1.0");
    let review = json!({"apiVersion": "rocmcontract.io/v1alpha1", "kind": "RocmReview", "metadata": {"name": "other"},
        "spec": {"fingerprint": fingerprint, "combination": combination, "decision": "Revoked",
            "suiteVersion": 1, "reviewer": "admin", "reason": "test"}});
    apply(&review, "").expect("the review is valid");
    for node in nodes(cluster) {
        let has_it = || node.attempt(&format!("grep -c {fingerprint} {STATE}/state.json"));
        until("the state to be written", has_it, Result::is_ok).ok();
    }
}

/// Keeps every GPU from being tested, so that what was stored can be compared before new results replace it.
fn occupy_gpus(cluster: &WholeCluster) {
    for node in nodes(cluster) {
        node.shell(&format!(
            "mkdir {HOLDER}
             for id in $(cat /sys/class/kfd/kfd/topology/nodes/*/gpu_id); do echo 4096 >{HOLDER}/vram_$id; done"
        ));
    }
}

/// Waits until the new suite has run on each GPU but the job's and the one that had failed, under each toolchain.
fn until_idle_gpus_are_tested_again(cluster: &WholeCluster) {
    for node in nodes(cluster) {
        node.shell(&format!("rm -r {HOLDER}"));
    }
    for (node, results) in nodes(cluster).into_iter().zip([2, 3, 1]) {
        node.until("results of the new suite", |contract| {
            let evidence = contract["spec"]["evidence"]
                .as_array()
                .into_iter()
                .flatten();
            let new = evidence.filter(|found| found["coverage"].is_object());
            let ids = new.filter_map(|found| found["ids"].as_array());
            ids.flatten().count() == results && contract["spec"]["probeRequest"].is_null()
        });
    }
}

#[test]
#[ignore = "needs the local cluster, at the released commit"]
fn an_upgrade_spares_the_job_and_keeps_all_that_was_stored() {
    let cluster = WholeCluster::take();
    let image = use_the_release(&cluster);
    let mut job = cluster.mi300x.pod("job", &image, 1);
    job["spec"]["containers"][0]["command"] = json!(["hip-workload", "--forever"]);
    let job_lives = cluster.mi300x.start_as_job(&job);
    let before = stored(&cluster);
    run(&format!(
        r#"kubectl get rocmcontracts --watch -o jsonpath='{{.metadata.name}} {{.spec.offered}}{{"\n"}}' &>{OFFERS} &"#
    ));
    until_prints(&format!("wc -l <{OFFERS}"), "3");

    occupy_gpus(&cluster);
    upgrade(&cluster);
    until_stored_again(&cluster);
    let lost = lost("", &before, &stored(&cluster));
    assert!(lost.is_empty(), "{}", lost.join("\n"));

    until_idle_gpus_are_tested_again(&cluster);
    job_lives();
    cluster.mi210.until_allocatable(3);
    cluster.mi300x.until_allocatable(2);
    let second_job = cluster.mi300x.pod("second", &image, 1);
    cluster.mi300x.start(&second_job);
    assert!(
        cluster
            .mi300x
            .exec("second", "hip-workload")
            .ends_with("right")
    );
    let offers = run(&format!("sort --unique {OFFERS}"));
    assert_eq!(
        offers.lines().count(),
        3,
        "a GPU closed or opened:\n{offers}"
    );
}
