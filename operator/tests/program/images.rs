//! Reading images for gated pods, from a mock registry.

use rocm_contract::{node::NodeReport, review::Decision::Approved};
use rocm_crds::{HELD_ANNOTATION, ToolchainSpec};
use rocm_image::testing::{Answer, Layer, MockRegistry, TestImage};
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::{
    fixtures::{combination, node},
    rig::{Cluster, Operator, gpu_pod, patched},
};

/// One gfx942 node whose own ROCm is approved, and a registry.
struct Site {
    cluster: Cluster,
    registry: MockRegistry,
    operator: Operator,
}

fn report() -> NodeReport {
    node(&combination("gfx942", "6.3"), 1)
}

fn start_operator(cluster: &Cluster, registry: &MockRegistry) -> Operator {
    let operator = cluster.start_operator(&["--registry", &json!(registry.named()).to_string()]);
    operator.until_ready(true);
    operator
}

fn rocm(build: &str) -> Layer {
    Layer::default().rocm("opt/rocm", "6.4.1", build)
}

fn top(text: &str) -> Layer {
    Layer::default().file("app/name", text)
}

fn pod(name: &str, image: &str) -> Value {
    let mut pod = gpu_pod(name);
    pod["spec"]["containers"][0]["image"] = json!(image);
    pod
}

impl Site {
    fn new() -> Self {
        let (cluster, registry) = (Cluster::new(), MockRegistry::start());
        cluster.add_node("a", &report());
        cluster.review(&combination("gfx942", "6.3"), Approved);
        let operator = start_operator(&cluster, &registry);
        Self {
            cluster,
            registry,
            operator,
        }
    }

    /// As the API server would, through the mutating webhook.
    fn create(&self, pod: Value) {
        let response = self.operator.admit("/pods", &pod);
        assert_eq!(response["allowed"], true, "{response}");
        self.cluster.api.put("pods", patched(pod, &response));
    }

    /// Returns the pod's image.
    #[track_caller]
    fn until_released(&self, name: &str) -> String {
        let pod = self.cluster.until("pods", name, |pod| {
            pod["spec"]["schedulingGates"] == json!([])
        });
        assert!(pod["metadata"]["annotations"][HELD_ANNOTATION].is_null());
        let image = pod["spec"]["containers"][0]["image"].as_str();
        image.unwrap().to_owned()
    }

    #[track_caller]
    fn until_held(&self, name: &str, why: &str) {
        let pod = self.cluster.until("pods", name, |pod| {
            let held = pod["metadata"]["annotations"][HELD_ANNOTATION].as_str();
            held.is_some_and(|held| held.contains(why))
        });
        assert!(pod["spec"]["schedulingGates"][0].is_object());
        assert!(pod["spec"]["affinity"].is_null());
    }

    /// How many blobs have been fetched since the last call. An image's configuration is one.
    fn blobs_fetched(&self) -> usize {
        let requests = self.registry.take_requests().into_iter();
        requests
            .filter(|asked| asked.method == "GET" && asked.path.contains("/blobs/"))
            .count()
    }
}

#[test]
fn many_pods_read_an_image_once_and_after_a_restart_a_new_top_layer_costs_only_itself() {
    let mut site = Site::new();
    let first = TestImage::of(&[top("base"), top("first")]);
    let image = site.registry.push("app:1", &first);
    let gated = patched(
        pod("", &image),
        &site.operator.admit("/pods", &pod("", &image)),
    );
    let names: Vec<String> = (0..100).map(|number| format!("job-{number}")).collect();
    for name in &names {
        let mut pod = gated.clone();
        pod["metadata"]["name"] = json!(name);
        site.cluster.api.put("pods", pod);
    }
    for name in &names {
        assert_eq!(
            site.until_released(name),
            format!("{image}@{}", first.digest)
        );
    }
    assert_eq!(site.blobs_fetched(), 3);

    site.operator.stop();
    site.operator = start_operator(&site.cluster, &site.registry);
    let writes = site.cluster.writes_to("rocmimages").len();
    site.create(pod("same", &image));
    site.until_released("same");
    assert_eq!(site.blobs_fetched(), 0);
    assert_eq!(site.cluster.writes_to("rocmimages").len(), writes);

    let second = TestImage::of(&[top("base"), top("second")]);
    site.registry.push("app:1", &second);
    site.create(pod("moved", &image));
    assert_eq!(
        site.until_released("moved"),
        format!("{image}@{}", second.digest)
    );
    assert_eq!(site.blobs_fetched(), 2);
}

#[test]
fn a_pod_that_was_refused_behind_the_gate_starts_once_its_rocm_is_declared_and_approved() {
    let site = Site::new();
    let base = TestImage::of(&[rocm("a")]);
    let image = site
        .registry
        .push("app:1", &TestImage::of(&[rocm("a"), top("app")]));
    let rebuilt = site.registry.push("app:2", &TestImage::of(&[rocm("b")]));
    site.create(pod("job", &image));
    site.create(pod("rebuilt", &rebuilt));
    site.until_held("job", "--declare NAME");

    let spec = ToolchainSpec {
        image: site.registry.push("base:1", &base),
        workload_images: vec![rebuilt],
        ..ToolchainSpec::default()
    };
    site.cluster.api.put(
        "rocmtoolchains",
        json!({"metadata": {"name": "base"}, "spec": spec}),
    );
    site.until_held("job", "has not been probed yet");
    let (mut probed, found) = (report(), combination("gfx942", "6.4"));
    let mut evidence = node(&found, 1).evidence.remove(0);
    (evidence.toolchain_name, evidence.revision) = ("base".to_owned(), spec.revision());
    evidence.image_digest = Some(base.digest.clone());
    probed.evidence.push(evidence);
    let mut named = node(&found, 1).toolchains.remove(0);
    named.name = "base".to_owned();
    probed.toolchains.push(named);
    site.cluster.add_node("a", &probed);
    site.until_held(
        "job",
        &format!("kubectl rocm approve {}", found.fingerprint()),
    );

    site.cluster.review(&found, Approved);
    site.until_released("job");
    let released = site.cluster.api.get("pods", "job");
    assert_eq!(
        site.operator.admit("/pods/final", &released)["allowed"],
        true
    );
    site.until_held("rebuilt", "--declare NAME");
    let events = site.cluster.writes_to("events");
    assert!(events.iter().any(|event| event.body["reason"] == "Refused"));
}

#[test]
fn what_one_namespace_has_read_gives_nothing_to_one_that_cannot_pull_it() {
    let site = Site::new();
    let config = site.registry.require_password("team", "secret");
    let data = json!({".dockerconfigjson": k8s_openapi::ByteString(config.into_bytes())});
    site.cluster.api.put(
        "secrets",
        json!({"metadata": {"name": "pull"}, "type": "kubernetes.io/dockerconfigjson", "data": data}),
    );
    let mut own = pod(
        "own",
        &site.registry.push("app:1", &TestImage::of(&[top("app")])),
    );
    own["spec"]["imagePullSecrets"] = json!([{"name": "pull"}]);
    site.create(own.clone());
    own["spec"]["containers"][0]["image"] = json!(site.until_released("own"));

    site.cluster.api.refuse("get", "secrets", 403);
    own["metadata"] = json!({"name": "stranger", "namespace": "other"});
    site.create(own);
    site.until_held("stranger", "images.pullSecretNamespaces");
    let asked = site.cluster.api.requests().into_iter();
    let pull_secrets = asked.filter(|asked| asked.name.as_deref() == Some("pull"));
    let mut namespaces: Vec<_> = pull_secrets.filter_map(|asked| asked.namespace).collect();
    namespaces.dedup();
    assert_eq!(namespaces, ["team", "other"]);
}

#[test]
fn the_webhook_asks_no_registry_and_one_that_is_down_keeps_out_only_new_images() {
    let site = Site::new();
    let image = site.registry.push("app:1", &TestImage::of(&[top("app")]));
    let response = site.operator.admit("/pods", &pod("first", &image));
    assert_eq!(response["allowed"], true);
    assert!(site.registry.take_requests().is_empty());
    site.create(pod("first", &image));
    let pinned = site.until_released("first");

    site.registry.intercept(|_, _| Answer::status(503));
    site.create(pod("new", &image.replace("app:1", "app:2")));
    site.create(pod("by-tag", &image));
    site.create(pod("by-digest", &pinned));
    let at_once = site.cluster.api.get("pods", "by-digest")["spec"].take();
    assert!(at_once["schedulingGates"].is_null() && at_once["affinity"].is_object());
    assert_eq!(site.until_released("by-tag"), pinned);
    site.until_held("new", "cannot be read");
}

#[test]
fn a_pod_with_a_node_name_is_refused_until_the_leader_has_read_its_image() {
    let site = Site::new();
    site.operator.until_metric("rocm_operator_leader 1");
    let follower = start_operator(&site.cluster, &site.registry);
    let plain = TestImage::of(&[top("app")]);
    let mut bound = pod("bound", &site.registry.push("app:1", &plain));
    bound["spec"]["nodeName"] = json!("a");
    let refusal = follower.admit("/pods", &bound)["status"]["message"].to_string();
    assert!(refusal.contains("has not been read yet"), "{refusal}");
    let admit = || follower.admit("/pods", &bound);
    let response = until("admission", admit, |response| response["allowed"] == true);
    assert!(
        patched(bound.clone(), &response)
            .to_string()
            .contains(&plain.digest)
    );

    site.registry.push("app:1", &TestImage::of(&[rocm("a")]));
    until("the moved tag to be seen", admit, |response| {
        response["status"]["message"]
            .to_string()
            .contains("--declare")
    });
}

#[test]
fn a_namespace_that_only_warns_has_its_held_pods_released_and_none_refused() {
    let site = Site::new();
    let image = site.registry.push("app:1", &TestImage::of(&[rocm("a")]));
    site.create(pod("held", &image));
    site.until_held("held", "--declare");
    site.operator
        .until_metric(r#"rocm_operator_gated_pods{reason="refused"} 1"#);
    let labels = json!({"rocmcontract.io/policy": "warn"});
    site.cluster.api.put(
        "namespaces",
        json!({"metadata": {"name": "team", "labels": labels}}),
    );
    assert_eq!(site.until_released("held"), image);
    let response = site.operator.admit("/pods", &pod("next", &image));
    assert!(response["allowed"] == true && response["patch"].is_null());
    assert!(response["warnings"].to_string().contains("would refuse"));
}

#[test]
fn a_pod_is_told_that_its_image_is_being_read_and_a_slow_registry_holds_up_no_webhook() {
    let site = Site::new();
    let image = site.registry.push("app:1", &TestImage::of(&[top("app")]));
    let (gate, waiting) = std::sync::mpsc::channel::<()>();
    site.registry.intercept(move |asked, answer| {
        if asked.path.contains("/blobs/") {
            waiting.recv().ok();
        }
        answer
    });
    site.create(pod("first", &image));
    until(
        "an Event",
        || site.cluster.api.list("events"),
        |events| events.iter().any(|event| event["reason"] == "ReadingImage"),
    );
    site.create(pod("second", &image));
    drop(gate);
    assert_eq!(site.until_released("first"), site.until_released("second"));
}
