//! Clusters that each differ from a sound one in one way.

use kubectl_rocm::doctor::{Facts, NEEDED_RIGHTS, Webhook, examine};
use rocm_contract::node::{Inconclusive, Problem};
use serde_json::{Value, json};

use super::{
    NO_QUOTA, add_config, add_mounter, add_set, after, assert_finds, assert_well, before, install,
    node, parsed, refused, report, workload,
};

#[test]
fn versions_are_compared_as_numbers() {
    for version in [
        "v1.30.0",
        "v1.100.1",
        "v2.0.0",
        "v1.31.4+k3s1",
        "v1.33.2-gke.100",
        "v1.32.3-eks-4096722",
    ] {
        assert_well(before(), |facts| facts.version = version.into());
    }
    for version in ["v1.29.15", "v1.4.0"] {
        assert_finds(
            before(),
            |facts| facts.version = version.into(),
            "FAILED version",
            "1.30",
        );
    }
    assert_finds(
        before(),
        |facts| facts.version = "unknown".into(),
        "unchecked version",
        "",
    );
}

#[test]
fn a_missing_right_stops_an_install_and_not_one_that_is_there() {
    let deny = |facts: &mut Facts| facts.denied_rights = Ok(vec![NEEDED_RIGHTS[0]]);
    assert_finds(
        before(),
        deny,
        "FAILED rights",
        "create customresourcedefinitions",
    );
    assert_finds(after(), deny, "warning rights", "administrator");
}

#[test]
fn refusals_of_dry_runs_are_told_apart() {
    let agent = |why: &'static str| {
        move |facts: &mut Facts| facts.trials.as_mut().unwrap().agent = refused(why)
    };
    let strict = r#"violates PodSecurity "baseline:latest": privileged"#;
    assert_finds(
        after(),
        agent(strict),
        "FAILED pod-security",
        "level. $ kubectl label namespace gpu",
    );
    let by_default = |facts: &mut Facts| {
        agent(strict)(facts);
        facts.trials.as_mut().unwrap().stand_in = Some("default".into());
    };
    assert_finds(
        before(),
        by_default,
        "FAILED pod-security",
        "$ kubectl create namespace gpu $ kubectl label",
    );
    assert_finds(
        before(),
        agent("denied by a policy"),
        "unchecked pod-security",
        "denied by a policy",
    );
    assert_finds(
        after(),
        agent(NO_QUOTA),
        "FAILED priority-classes",
        "priorityQuota=true",
    );

    let operator = |why: &'static str| {
        move |facts: &mut Facts| facts.trials.as_mut().unwrap().operator = refused(why)
    };
    assert_well(before(), operator(NO_QUOTA));
    assert_finds(
        before(),
        operator("forbidden"),
        "unchecked priority-classes",
        "forbidden",
    );
}

#[test]
fn a_platform_is_given_its_values_file_until_the_install_has_them() {
    let k0s = |facts: &mut Facts| facts.version = "v1.33.1+k0s".into();
    assert_finds(
        before(),
        k0s,
        "warning platform",
        "examples/values-k0s.yaml",
    );
    assert_well(after(), |facts| {
        k0s(facts);
        add_mounter(facts, "agent", "/var/lib/k0s/kubelet/pod-resources");
    });

    let overlay = |facts: &mut Facts| {
        facts.version = "v1.32.3-eks-4096722".into();
        add_set(facts, "calico-node", "calico/node");
    };
    assert_finds(
        before(),
        overlay,
        "warning platform",
        "examples/values-eks-overlay.yaml",
    );
    assert_well(before(), |facts| {
        overlay(facts);
        add_set(facts, "aws-node", "amazon-k8s-cni");
    });
    assert_well(after(), |facts| {
        overlay(facts);
        install(facts).operator = Some(parsed(workload(
            "operator",
            &json!({"hostNetwork": true, "containers": []}),
        )));
    });
}

#[test]
fn a_platform_is_named_by_its_version_its_api_or_its_nodes() {
    let named = |facts: Facts, name: &str| {
        assert!(
            examine(&facts)
                .to_string()
                .contains(&format!("This is {name},")),
            "{name}"
        );
    };
    named(
        Facts {
            version: "v1.33.2-gke.100".into(),
            ..before()
        },
        "GKE",
    );
    named(
        Facts {
            api_groups: Ok(vec!["security.openshift.io".into()]),
            ..before()
        },
        "OpenShift",
    );
    let talos = json!({"status": {"nodeInfo": {"osImage": "Talos (v1.11.0)"}}});
    for (node, name) in [
        (node("a", "kubernetes.azure.com/cluster"), "AKS"),
        (talos, "Talos"),
    ] {
        named(
            Facts {
                nodes: Ok(vec![parsed(node)]),
                ..before()
            },
            name,
        );
    }
    let cri_o = json!({"status": {"nodeInfo": {"containerRuntimeVersion": "cri-o://1.33.0"}}});
    assert_finds(
        before(),
        |facts| facts.nodes.as_mut().unwrap().push(parsed(cri_o)),
        "warning container-runtime",
        "on 1 node.",
    );
    for (group, words) in [
        ("kueue.x-k8s.io", "examples/kueue.yaml"),
        ("karpenter.sh", "Karpenter"),
    ] {
        assert_finds(
            before(),
            |facts| facts.api_groups = Ok(vec![group.into()]),
            "warning schedulers",
            words,
        );
    }
}

#[test]
fn a_moved_kubelet_shows_in_other_daemon_sets() {
    let csi = |facts: &mut Facts| add_mounter(facts, "csi", "/data/kubelet/plugins_registry/");
    assert_finds(
        before(),
        csi,
        "warning kubelet-folder",
        "DaemonSets in /data/kubelet.",
    );
    assert_well(after(), |facts| {
        csi(facts);
        add_mounter(facts, "agent", "/data/kubelet/pod-resources");
    });
}

#[test]
fn amds_programs_are_known_by_their_images_and_nvidias_are_not_taken_for_them() {
    for (name, image, start) in [
        (
            "plugin",
            "docker.io/rocm/k8s-device-plugin:1.31.0.9",
            "FAILED amd-device-plugin",
        ),
        (
            "plugin",
            "rocm/k8s-device-plugin",
            "FAILED amd-device-plugin",
        ),
        (
            "amdgpu",
            "mirror.example:5000/k8s-device-plugin@sha256:00",
            "FAILED amd-device-plugin",
        ),
        (
            "labels",
            "rocm/k8s-device-plugin:labeller-latest",
            "warning amd-labeller",
        ),
        (
            "labels",
            "rocm/k8s-node-labeller:rhubi-latest",
            "warning amd-labeller",
        ),
        (
            "claims",
            "rocm/k8s-gpu-dra-driver:latest",
            "FAILED amd-dra-driver",
        ),
    ] {
        assert_finds(
            before(),
            |facts| add_set(facts, name, image),
            start,
            &format!("system/{name}"),
        );
    }
    for image in [
        "nvcr.io/nvidia/k8s-device-plugin:v0.17.0",
        "rocm/device-metrics-exporter:v1",
    ] {
        assert_well(before(), |facts| add_set(facts, "other", image));
    }
    let labeller = |facts: &mut Facts| add_set(facts, "labels", "rocm/k8s-node-labeller");
    assert_finds(
        after(),
        labeller,
        "FAILED amd-labeller",
        "operator.amdLabels=false",
    );
    assert_finds(
        before(),
        |facts| facts.gpu_pods = Ok(3),
        "warning running-jobs",
        "mode=audit",
    );
}

#[test]
fn amds_operator_may_keep_its_labeller_and_nothing_that_serves_gpus() {
    let beside = json!({"devicePlugin": {"enableDevicePlugin": false, "enableNodeLabeller": true}});
    assert_well(before(), |facts| {
        add_config(facts, &beside);
        add_set(facts, "labels", "rocm/k8s-node-labeller");
    });
    assert_finds(
        after(),
        |facts| add_config(facts, &beside),
        "FAILED amd-operator",
        "values-amd-operator.yaml",
    );
    assert_well(after(), |facts| {
        add_config(facts, &beside);
        let pod = json!({"containers": [{"name": "operator", "args": ["--no-amd-labels"]}]});
        install(facts).operator = Some(parsed(workload("operator", &pod)));
    });
    for (spec, start) in [
        (json!({}), "FAILED"),
        (
            json!({"devicePlugin": {"enableDevicePlugin": false}, "draDriver": {"enable": true}}),
            "FAILED",
        ),
        (
            json!({"devicePlugin": {"enableDevicePlugin": false}}),
            "warning",
        ),
    ] {
        assert_finds(
            before(),
            |facts| add_config(facts, &spec),
            &format!("{start} amd-operator"),
            "amd/default",
        );
    }
}

#[test]
fn every_gpu_node_needs_a_ready_agent() {
    let add =
        |node: Value| move |facts: &mut Facts| facts.nodes.as_mut().unwrap().push(parsed(node));
    let mut served = node("new", "pool");
    served["status"] = json!({"capacity": {"amd.com/gpu": "8"}});
    for gpu_node in [
        served,
        node("new", "feature.node.kubernetes.io/pci-1200_1002.present"),
    ] {
        assert_finds(after(), add(gpu_node), "FAILED agents", "their GPUs: new.");
    }
    let mut arm = node("arm", "amd.com/gpu.device-id");
    arm["metadata"]["labels"]["kubernetes.io/arch"] = json!("arm64");
    assert_finds(before(), add(arm), "FAILED gpu-nodes", "arm.");
    assert_finds(
        before(),
        |facts| facts.nodes = Ok(vec![]),
        "warning gpu-nodes",
        "",
    );

    let waiting =
        json!({"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]});
    let stuck =
        |facts: &mut Facts| install(facts).agent_pods.as_mut().unwrap()[0].status = parsed(waiting);
    assert_finds(after(), stuck, "FAILED agents", "good (ImagePullBackOff)");
}

#[test]
fn the_operator_and_its_webhook_must_answer() {
    let ready = |number| {
        move |facts: &mut Facts| {
            install(facts).operator.as_mut().unwrap().status =
                parsed(json!({"readyReplicas": number}));
        }
    };
    assert_finds(after(), ready(0), "FAILED operator", "0 of 2");
    assert_finds(after(), ready(1), "warning operator", "1 of 2");
    assert_finds(
        after(),
        |facts| install(facts).operator = None,
        "FAILED operator",
        "missing",
    );
    assert_finds(
        after(),
        |facts| install(facts).webhook = Ok(Webhook::Silent),
        "FAILED webhook",
        "port 10250",
    );
    assert_finds(
        after(),
        |facts| install(facts).webhook = Ok(Webhook::NotConfigured),
        "warning webhook",
        "",
    );
}

#[test]
fn probes_are_fine_only_once_they_have_given_a_result() {
    assert_finds(
        after(),
        |facts| report(facts).evidence.clear(),
        "unchecked probes",
        "yet on good",
    );
    assert_finds(
        after(),
        |facts| report(facts).devices.clear(),
        "unchecked probes",
        "No agent has reported",
    );
    let no_rocm = |facts: &mut Facts| {
        report(facts).evidence.clear();
        report(facts).toolchains.clear();
    };
    assert_finds(
        after(),
        no_rocm,
        "FAILED probes",
        "defaultToolchain.enabled=true",
    );
    let inconclusive = Inconclusive {
        reason: "Permission denied".into(),
        ..Inconclusive::default()
    };
    assert_finds(
        after(),
        |facts| report(facts).inconclusive.push(inconclusive),
        "FAILED probes",
        "On good: Permission denied",
    );
    let toolchain = json!({"metadata": {"name": "default"}, "spec": {"image": "rocm:7"}, "status": {"problem": "ErrImagePull"}});
    assert_finds(
        after(),
        |facts| install(facts).toolchains = Ok(vec![parsed(toolchain)]),
        "FAILED probes",
        "rocm:7: ErrImagePull",
    );

    let problem =
        |reason| move |facts: &mut Facts| report(facts).problems.push(Problem::new(reason, "why"));
    assert_finds(
        after(),
        problem("ProbeFailing"),
        "FAILED probes",
        "On good: why",
    );
    assert_finds(
        after(),
        problem("OtherDriver"),
        "FAILED node-problems",
        "OtherDriver on good",
    );
    assert_well(after(), problem("NoRocm"));
}
