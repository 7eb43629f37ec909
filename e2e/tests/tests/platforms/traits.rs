//! Each test first shows that the cluster really has the trait.

use rocm_cluster_tests::{Node, apply, assert_refused, attempt, get, run, until, until_prints};
use serde_json::json;

use crate::BUSYBOX;

const STATE: &str = "/var/lib/rocm-contract";

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn only_our_namespace_may_use_the_system_priority_classes() {
    let create = |namespace: &str| {
        attempt(&format!(
            r#"kubectl -n {namespace} run critical --image {BUSYBOX} --dry-run=server \
               --overrides '{{"spec": {{"priorityClassName": "system-node-critical"}}}}'"#
        ))
    };
    assert_refused(create("default"), "insufficient quota");
    create("rocm-contract").unwrap();
}

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn both_programs_serve_on_ipv6_alone() {
    let addresses = run(
        "kubectl -n rocm-contract get pods -l 'app.kubernetes.io/component in (agent, operator)' \
         --field-selector spec.nodeName!=cpu -o jsonpath='{.items[*].status.podIPs[*].ip}'",
    );
    assert!(addresses.split(' ').count() >= 3, "{addresses}");
    for address in addresses.split(' ') {
        assert!(address.starts_with("fd00:244:"), "{addresses}");
        until_prints(&format!("curl -sSg [{address}]:8080/readyz"), "ready");
    }
}

/// A kernel that is booted with `ipv6.disable=1` refuses the family in the same way as this seccomp profile.
#[test]
#[ignore = "needs the local cluster, with its traits"]
fn a_program_serves_on_ipv4_where_the_kernel_has_no_ipv6() {
    let node = Node::take("radeon");
    let (inet6, no_such_family) = (10, 97);
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{
        "names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": no_such_family,
        "args": [{"index": 0, "value": inet6, "op": "SCMP_CMP_EQ"}],
    }]});
    node.shell(&format!(
        "mkdir -p /var/lib/k0s/kubelet/seccomp; echo '{profile}' >/var/lib/k0s/kubelet/seccomp/no-ipv6.json"
    ));
    let operator = get("-n rocm-contract deployment rocm-contract-operator");
    let image = &operator["spec"]["template"]["spec"]["containers"][0]["image"];
    // Its service account may do nothing, so it only serves.
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "no-ipv6", "namespace": "default"}, "spec": {
        "nodeName": "radeon",
        "hostNetwork": true,
        "securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": "no-ipv6.json"}},
        "containers": [{"name": "operator", "image": image, "args": ["--namespace=default", "--listen=[::]:9500"]}],
    }});
    apply(&pod, "").unwrap();
    until_prints("curl -sS 10.200.0.13:9500/healthz", "alive");
    until_prints("kubectl logs no-ipv6", "0.0.0.0:9500");
    run("kubectl delete pod no-ipv6");
}

#[test]
#[ignore = "needs the local cluster, with its traits"]
fn a_kubelet_with_a_moved_root_is_served_and_asked_which_gpus_are_held() {
    let node = Node::take("mi300x");
    assert_eq!(node.shell("ls /var/lib/kubelet"), "device-plugins");
    node.only_warn();
    node.open();
    let job_lives = node.start_job(BUSYBOX);
    // Only the pod-resources API names the pod.
    until_prints("kubectl get rocmhistory mi300x -o json", "mi300x/job");
    job_lives();
    node.delete_pod("job");
}

/// This kernel has no SELinux. So the label is stored, and nothing enforces it.
#[test]
#[ignore = "needs the local cluster, with its traits"]
fn both_kinds_of_probe_run_with_a_noexec_state_folder_and_their_files_get_the_selinux_label() {
    let node = Node::take("radeon");
    assert_refused(
        node.attempt(&format!("{STATE}/bin/rocm-probe --version")),
        "Permission denied",
    );
    assert_eq!(
        node.contract()["spec"]["evidence"][0]["toolchainName"],
        "host"
    );

    let label = "system_u:object_r:container_file_t:s0";
    node.shell(&format!(
        r#"mkdir -p /sys/fs/selinux /etc/selinux/targeted/contexts; echo 1 >/sys/fs/selinux/enforce
           echo SELINUXTYPE=targeted >/etc/selinux/config
           echo 'file = "{label}"' >/etc/selinux/targeted/contexts/lxc_contexts
           rm {STATE}/bin/rocm-probe"#
    ));
    let toolchain = node.declare(
        "noexec",
        json!({"image": node.rocm_image("6.3.3", "noexec")}),
    );
    let labelled = || {
        node.attempt(&format!(
            "tar -c --no-recursion --xattrs --xattrs-include=security.selinux {STATE}/bin/rocm-probe {STATE}/probes/* 2>/dev/null |
             grep -ac security.selinux={label}"
        ))
    };
    until(
        "the program and the folder to be labelled",
        labelled,
        |count| count.as_deref() == Ok("2"),
    )
    .unwrap();
    node.until_probed(&toolchain, "6.3.42134");
    node.shell("rm -r /sys/fs/selinux");
    run(&format!("kubectl delete rocmtoolchain {toolchain}"));
}
