//! Dynamic Resource Allocation on the local cluster. `make test-dra` runs this with the feature gates on, and off.

use rocm_cluster_tests::{
    Node, REGISTRY, WholeCluster, apply, assert_refused, attempt, get, push, run, until,
    until_prints,
};
use serde_json::{Value, json};

const DRA: &str = "--set agent.api=dra";
const ITS_GPUS: &str = "ls /dev/dri | grep render | xargs";

fn busybox() -> String {
    format!("{REGISTRY}/busybox:e2e")
}

/// A claim that tolerates every taint, with a selector such as those that are written for AMD's driver.
fn create_claim(node: &Node, name: &str, class: &str) {
    let selector =
        json!({"cel": {"expression": "device.attributes['gpu.amd.com'].type == 'amdgpu'"}});
    let exactly = json!({"deviceClassName": class, "selectors": [selector], "tolerations": [{"operator": "Exists"}]});
    let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": node.name},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}});
    apply(&claim, "").expect("the claim is valid");
}

fn claiming(node: &Node, name: &str, image: &str, claim: &str) -> Value {
    let mut pod = node.pod(name, image, 0);
    pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": claim}]);
    pod["spec"]["containers"][0]["resources"] = json!({"claims": [{"name": "gpu"}]});
    pod
}

fn create(pod: &Value) {
    until("the pod to be admitted", || apply(pod, ""), Result::is_ok).ok();
}

#[track_caller]
fn until_offered(node: &Node, count: usize) {
    let slices = format!(
        "resourceslices --field-selector spec.nodeName={}",
        node.name
    );
    let offered = || {
        let slice = get(&slices)["items"][0].take();
        let devices = slice["spec"]["devices"].as_array();
        slice.is_object().then(|| devices.map_or(0, Vec::len))
    };
    until("the slice", offered, |now| *now == Some(count));
}

#[track_caller]
fn until_told(node: &Node, pod: &str, words: &str) {
    let events = format!("kubectl -n {} events --for pod/{pod}", node.name);
    until_prints(&events, words);
}

/// One history, since each change of API replaces every agent.
#[test]
#[ignore = "needs the local cluster"]
fn a_claim_waits_for_its_review_and_its_job_outlives_a_revocation_an_upgrade_and_a_change_of_api() {
    let cluster = WholeCluster::take();
    let (node, other) = (&cluster.mi300x, &cluster.mi210);
    other.open();
    let image = busybox();
    let old_job_lives = other.start_job(&image);
    run(
        "helm upgrade rocm-contract dist/rocm-contract-*.tgz -n rocm-contract --reset-then-reuse-values --set agent.api=dra",
    );
    WholeCluster::until_settled();
    until_offered(other, 3);
    until_offered(node, 0);
    assert!(run("kubectl get resourceslices").contains("gpu.amd.com"));
    old_job_lives();
    run("kubectl apply --dry-run=server -f examples/dra-claim.yaml");
    assert!(
        !get("validatingadmissionpolicies")
            .to_string()
            .contains("expressionWarnings")
    );

    create_claim(node, "job", "gpu.amd.com");
    let job = claiming(node, "job", &busybox(), "job");
    // A webhook that the upgrade has added answers only once the operator has given it the authority.
    let trial = || apply(&job, "--dry-run=server -o yaml").unwrap_or_default();
    until("the mark", trial, |pod| pod.contains("gpu-claims"));
    create(&job);
    until_prints("kubectl rocm explain -n mi300x pod/job", "Unreviewed");
    node.approve("");
    let container = node.until_running("job");
    let job_lives = || {
        assert_eq!(node.until_running("job"), container);
        assert_eq!(node.exec("job", ITS_GPUS), "renderD128");
    };
    job_lives();
    until_prints("kubectl rocm history mi300x", "mi300x/job");

    the_example_chooses_by_what_was_proven(node);
    an_agent_writes_only_its_own_slices(node);
    pods_are_admitted_by_their_images(&cluster);
    a_fault_reaches_the_pod(other);

    run("kubectl rocm revoke node/mi300x --reason test --yes");
    until_offered(node, 0);
    create(&claiming(node, "joiner", &busybox(), "job"));
    until_told(node, "joiner", "is closed to new pods");
    node.delete_pod("joiner");
    cluster.helm(&format!("{DRA},probe.retestInterval=200h"));
    node.shell("rm -r /run/cdi; kill -KILL $(cat /run/kubelet.pid)");
    until(
        "the spec",
        || node.attempt("grep -l renderD128 /run/cdi/*.json"),
        Result::is_ok,
    )
    .ok();
    run("kubectl get rocmreviews -o name | grep revoked | xargs kubectl delete");
    until_offered(node, 2);
    until_prints("kubectl -n mi300x exec job -- echo alive", "alive");
    job_lives();

    cluster.helm("");
    node.until_allocatable(1);
    job_lives();
    old_job_lives();
    run("kubectl -n mi300x delete pod job --grace-period 1 --timeout 150s");
    node.until_allocatable(2);
}

/// The node has two GPUs, and the job has one.
fn the_example_chooses_by_what_was_proven(node: &Node) {
    run(&format!(
        "copy=$(mktemp -d -p /run); mkdir $copy/examples
         sed 's/count: 2/count: 1/; s|image: .*|image: {}|; s/command: .*/command: [sleep, inf]/
              s/restartPolicy: Never/imagePullSecrets: [{{name: registry}}]/' examples/dra-claim.yaml >$copy/examples/dra-claim.yaml
         cd $copy; kubectl apply -f examples/dra-claim.yaml -n mi300x",
        busybox()
    ));
    node.until_running("train");
    until_prints(
        "kubectl rocm explain pod/train -n mi300x",
        "Running on node mi300x",
    );
    assert_eq!(node.exec("train", ITS_GPUS), "renderD136");
    run("kubectl -n mi300x delete pod train --grace-period 1");

    let slice = get("resourceslice mi300x-rocm-contract-0");
    let labels = node.labels();
    let keys = labels.as_object().into_iter().flat_map(|all| all.keys());
    for feature in keys.filter_map(|key| key.strip_prefix("rocmcontract.io/feature.")) {
        let name = format!("rocmcontract.io/{}", feature.replace('-', "_"));
        assert_eq!(
            slice["spec"]["devices"][0]["attributes"][&name]["bool"], true,
            "{name}"
        );
    }
}

fn an_agent_writes_only_its_own_slices(node: &Node) {
    let token = run(&format!(
        "kubectl -n rocm-contract create token rocm-contract-agent --bound-object-kind Node --bound-object-name {}",
        node.name
    ));
    let delete = |of: &str| {
        attempt(&format!(
            "kubectl --kubeconfig /dev/null --server https://10.200.0.1:6443 --token {token} \
             --certificate-authority $ROCM_E2E_CLUSTER/pki/ca.crt \
             delete resourceslice {of}-rocm-contract-0 --dry-run=server"
        ))
    };
    assert_refused(delete("mi210"), "only its own node's slices");
    delete(node.name).expect("its own slice may go");
}

fn pods_are_admitted_by_their_images(cluster: &WholeCluster) {
    let node = &cluster.mi300x;
    let no_code = push("dra/kernels:1", "busybox", "gfx90a");
    create_claim(node, "second", "gpu.amd.com");
    create(&claiming(node, "steered", &no_code, "second"));
    until_told(node, "steered", "only for gfx90a");
    node.delete_pod("steered");

    // Another vendor's device, which any node can reach.
    let class = json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "other"},
        "spec": {"selectors": [{"cel": {"expression": "device.driver == 'example.com'"}}]}});
    let slice = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "other"},
        "spec": {"driver": "example.com", "allNodes": true, "pool": {"name": "other", "generation": 1, "resourceSliceCount": 1},
            "devices": [{"name": "a", "attributes": {"gpu.amd.com/type": {"string": "amdgpu"}}}]}});
    for object in [class, slice] {
        apply(&object, "").expect("it is valid");
    }
    create_claim(node, "other", "other");
    cluster.stop_operator();
    create(&claiming(node, "other", &busybox(), "other"));
    until_prints(
        "kubectl -n mi300x get resourceclaim other",
        "allocated,reserved",
    );
    create(&claiming(node, "unseen", &no_code, "second"));
    until_told(node, "unseen", "reservations.rocmcontract.io");
    // The scheduler would put it aside for five minutes if it came while the claim was being reserved for the other.
    let mut late = claiming(node, "late", &busybox(), "second");
    late["spec"]["schedulingGates"] = json!([{"name": "example.com/turn"}]);
    create(&late);
    cluster.start_operator();
    until_told(node, "unseen", "only for gfx90a");
    node.delete_pod("unseen");
    run(
        r#"kubectl -n mi300x patch pod late --type merge -p '{"spec": {"schedulingGates": null}}'"#,
    );

    node.until_running("late");
    let late = get("-n mi300x pod late");
    assert!(
        late["spec"]["containers"][0]["image"]
            .to_string()
            .contains("@sha256:")
    );
    let unmark = attempt("kubectl -n mi300x annotate pod late rocmcontract.io/gpu-claims-");
    assert_refused(unmark, "no claim may be taken out");
    run("kubectl -n mi300x delete pod late other");
}

fn a_fault_reaches_the_pod(node: &Node) {
    // The kubelet of 1.34 shows a claim's health only if the pod calls it by its own name.
    create_claim(node, "gpu", "gpu.amd.com");
    node.start(&claiming(node, "faulty", &busybox(), "gpu"));
    let address = node.exec("faulty", "env | sed -n s/^ROCM_CONTRACT_GPU_.*=//p");
    node.shell(&format!(
        "printf 'ue: 1\\nce: 0\\n' >/sys/bus/pci/devices/{address}/ras/umc_err_count"
    ));
    until_offered(node, 2);
    if run("cat $ROCM_E2E_CLUSTER/feature-gates").contains("ResourceHealthStatus") {
        let status = "kubectl -n mi210 get pod faulty -o jsonpath={..allocatedResourcesStatus}";
        until_prints(status, "Unhealthy");
    }
    node.exec("faulty", "true");
}
