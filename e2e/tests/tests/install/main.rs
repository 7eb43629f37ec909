//! A new administrator follows docs/install.md. `make test-install` runs this on a cluster of its own.

mod chart;
mod doctor;
mod page;
mod plugin;

use rocm_cluster_tests::{REGISTRY, assert_refused, get, on_host, run, until_prints};

use self::page::Workstation;

const NODES: [&str; 3] = ["mi300x", "mi210", "radeon"];

#[test]
#[ignore = "needs a local cluster of its own"]
fn every_command_of_the_install_page_works() {
    let mut user = Workstation::new();
    remove_everything(&user);
    publish(&user);
    plugin::install_by_krew_and_by_copying(&user);

    doctor::tells_someone_without_rights_nothing_is_fine(&user);
    doctor::mends_pod_security(&user);
    doctor::finds_amds_plugin(&user);
    assert!(
        user.follow("Checking the cluster", 0)
            .contains("is not installed")
    );

    // Until they have a login, the nodes can pull only with the secret.
    user.follow("A pull secret", 0);
    assert_pods_run_images_from(&user.registry);
    remove_everything(&user);
    give_nodes_a_login();

    user.follow("The chart", 0);
    assert_eq!(
        get("namespace rocm-contract")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]
            .as_str(),
        None
    );
    for node in NODES {
        until_prints(&format!("kubectl get rocmcontract {node}"), "Unreviewed");
    }
    doctor::until_well(&user);
    println!("{}", user.follow("The chart", 1));
    plugin::complete_in_each_shell(&user);
    upgrade(&user);

    doctor::stores_nothing(&user);
    doctor::finds_a_webhook_that_cannot_be_reached(&user);
    doctor::finds_a_gpu_node_with_no_agent(&user);
    doctor::finds_probes_that_cannot_run(&user);

    remove_everything(&user);
    user.registry = format!("{REGISTRY}/inside");
    user.follow("Pod Security", 0);
    install_air_gapped(&user);

    let unused = user.unused_blocks();
    assert!(
        matches!(unused[..], [only] if only.starts_with("skopeo copy docker://docker.io/")),
        "{unused:#?}"
    );
}

fn on_node(node: &str, script: &str) {
    on_host(&format!("e2e/run --node {node} bash -e"), script).expect(script);
}

fn remove_everything(user: &Workstation) {
    user.follow("Removal", 0);
    until_prints(
        "kubectl -n rocm-contract get pods -l 'app.kubernetes.io/component in (agent, operator)'",
        "No resources",
    );
    user.follow_in_checkout("Removal", 1);
    for node in NODES {
        on_node(node, "rm -r /var/lib/rocm-contract");
    }
    let left = run(
        "kubectl get crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingadmissionpolicies -o name",
    );
    assert!(!left.contains("rocm"), "{left}");
}

fn publish(user: &Workstation) {
    for wrong in ["", "https://10.200.0.1:5000", "team/gpu"] {
        assert_refused(
            user.attempt(&format!("make -C $CHECKOUT publish REGISTRY={wrong}")),
            "REGISTRY must be a host",
        );
    }
    assert_refused(
        user.attempt("make -C $CHECKOUT publish REGISTRY=$REGISTRY"),
        &format!("skopeo login {REGISTRY}"),
    );
    // What `docker login` leaves.
    user.run("install -D ${KUBECONFIG%/*}/config.json .docker/config.json");
    let said = user.follow_in_checkout("Images", 0);
    assert!(
        said.contains(&format!(
            "helm install rocm-contract oci://{}/rocm-contract",
            user.registry
        )),
        "{said}"
    );
}

/// As a cloud's nodes have for its own registry.
fn give_nodes_a_login() {
    for node in NODES {
        on_node(
            node,
            "cp $DOCKER_CONFIG/config.json /var/lib/kubelet/; kill $(cat /run/kubelet.pid)",
        );
    }
}

fn images_of_pods() -> String {
    run(
        "kubectl -n rocm-contract get pods -o json | jq -r '.items[].spec | (.containers + .initContainers)[].image' | sort -u",
    )
}

#[track_caller]
fn assert_pods_run_images_from(registry: &str) {
    let images = images_of_pods();
    assert!(
        images.lines().count() >= 2 && images.lines().all(|image| image.starts_with(registry)),
        "{images}"
    );
}

/// The same programs get the same tag, so a new chart alone changes no image.
fn upgrade(user: &Workstation) {
    let before = images_of_pods();
    user.run(&format!(
        "export CHART_VERSION=0.1.1; cd $CHECKOUT\n{}",
        user.block("Upgrades and GitOps", 0)
    ));
    assert!(
        user.run("helm list --namespace rocm-contract")
            .contains("rocm-contract-0.1.1")
    );
    assert!(
        user.run("helm get values rocm-contract --namespace rocm-contract")
            .contains("vramLimit")
    );
    assert_eq!(images_of_pods(), before);
    doctor::until_well(user);
}

/// A ROCm image of the local cluster's stands in for AMD's, which the page takes from Docker Hub.
fn install_air_gapped(user: &Workstation) {
    on_host("e2e/cluster push stand-in:1 6.3.3", "").expect("the image is built");
    user.run(&format!("cp -r $CHECKOUT/dist .; skopeo copy docker://{REGISTRY}/stand-in:1 oci-archive:dist/toolchain.tar"));
    user.follow("Air-gapped clusters", 1);
    assert_pods_run_images_from(&user.registry);
    until_prints(
        "kubectl get rocmtoolchain default",
        &format!("{}/toolchain:0.1.0", user.registry),
    );
    run(
        "kubectl wait rocmtoolchain default --for 'jsonpath={.status.probedNodes}=3' --timeout 10m",
    );
    doctor::until_well(user);
}
