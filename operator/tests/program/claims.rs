//! Pods with resource claims.

use rocm_contract::{
    dra::DRIVER,
    labels::{GFX, PLATFORM},
    review::Decision::{Approved, Revoked},
};
use rocm_crds::CLAIMS_ANNOTATION;
use rocm_mock_api::until;
use serde_json::{Value, json};

use crate::{
    fixtures::{combination, node},
    rig::{Cluster, Operator, gpu_pod, patched},
};

/// One node, `a`, whose own install is approved and whose device `open` is on offer. Pods go by their label.
fn site() -> (Cluster, Operator) {
    let (cluster, own) = (Cluster::new(), combination("gfx942", "6.3"));
    let mut report = node(&own, 1);
    report.claimable = Some(vec!["open".to_owned()]);
    cluster.add_node("a", &report);
    cluster.review(&own, Approved);
    let operator = cluster.start_operator(&["--unknown-images=warn", "--no-inspect-images"]);
    operator.until_ready(true);
    (cluster, operator)
}

fn pod_with(claim: &str) -> Value {
    let mut pod = gpu_pod("job");
    pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": claim}]);
    pod["spec"]["containers"][0]["resources"] = json!({"claims": [{"name": "gpu"}]});
    pod
}

/// The claim `name`, as the scheduler reserves it for the pod `job`.
fn reservation(cluster: &Cluster, name: &str, device: &str) -> Value {
    let uid = cluster.api.get("pods", "job")["metadata"]["uid"].take();
    json!({"metadata": {"name": name}, "status": {
        "allocation": {"devices": {"results": [{"driver": DRIVER, "pool": "a", "device": device}]}},
        "reservedFor": [{"resource": "pods", "name": "job", "uid": uid}],
    }})
}

#[track_caller]
fn until_refused(operator: &Operator, claim: &Value, words: &str) {
    let answer = || operator.admit("/reservations", claim);
    until(words, answer, |answer| {
        answer["allowed"] == false && answer["status"]["message"].to_string().contains(words)
    });
}

#[test]
fn only_a_pod_whose_claim_must_have_our_gpus_is_marked_and_then_steered() {
    let (cluster, operator) = site();
    for (name, driver) in [("large", DRIVER), ("other", "gpu.example.com")] {
        let selector = json!({"cel": {"expression": format!("device.driver == \"{driver}\"")}});
        let class = json!({"metadata": {"name": name}, "spec": {"selectors": [selector]}});
        cluster.api.put("deviceclasses", class);
    }
    for (classes, is_ours) in [
        (&[DRIVER][..], true),
        (&["large", DRIVER], true),
        (&["other"], false),
        (&["missing"], false),
        (&[DRIVER, "other"], false),
    ] {
        let alternatives = classes.iter().map(|name| json!({"deviceClassName": name}));
        let requests = json!([{"firstAvailable": alternatives.collect::<Vec<_>>()}]);
        let claim = json!({"metadata": {"name": "c"}, "spec": {"devices": {"requests": requests}}});
        cluster.api.put("resourceclaims", claim);
        let answer = operator.admit("/pods/claims", &pod_with("c"));
        assert_eq!(answer["allowed"], true);
        assert_eq!(!answer["patch"].is_null(), is_ours, "{classes:?}");
    }

    let requests = json!([{"exactly": {"deviceClassName": DRIVER}}]);
    let template =
        json!({"metadata": {"name": "t"}, "spec": {"spec": {"devices": {"requests": requests}}}});
    cluster.api.put("resourceclaimtemplates", template);
    let mut pod = pod_with("");
    pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "t"}]);
    let marked = patched(pod.clone(), &operator.admit("/pods/claims", &pod));
    assert_eq!(operator.admit("/pods/final", &marked)["allowed"], false);
    let steered = patched(marked.clone(), &operator.admit("/pods", &marked));
    assert!(steered["spec"]["affinity"].to_string().contains(PLATFORM));
    assert_eq!(operator.admit("/pods/final", &steered)["allowed"], true);
}

#[test]
fn a_claim_is_reserved_only_on_an_open_gpu_and_for_a_pod_that_is_marked_and_approved_there() {
    let (cluster, operator) = site();
    cluster.api.put("pods", pod_with("c"));
    let claim = reservation(&cluster, "c", "open");
    cluster.api.refuse("patch", "pods", 403);
    until_refused(&operator, &claim, "created before its claim");
    cluster.api.allow_all();
    assert_eq!(operator.admit("/reservations", &claim)["allowed"], true);
    let mark = cluster.api.get("pods", "job")["metadata"]["annotations"][CLAIMS_ANNOTATION].take();
    assert_eq!(mark, "gpu");

    until_refused(
        &operator,
        &reservation(&cluster, "c", "closed"),
        "is closed",
    );
    until_refused(
        &operator,
        &reservation(&cluster, "implicit", "open"),
        "extended resource",
    );
    let mut for_a_group = claim.clone();
    for_a_group["status"]["reservedFor"][0]["resource"] = json!("podgroups");
    until_refused(&operator, &for_a_group, "only for pods");
    cluster.review(&combination("gfx942", "6.3"), Revoked);
    until_refused(&operator, &claim, "is revoked");
}

#[test]
fn a_label_that_a_running_pod_with_a_claim_requires_is_held_even_without_the_mark() {
    let cluster = Cluster::new();
    let mut pod = pod_with("c");
    pod["spec"]["nodeName"] = json!("a");
    pod["spec"]["nodeSelector"] = json!({GFX: "gfx90a"});
    cluster.api.put("pods", pod);
    cluster.add_node("a", &node(&combination("gfx942", "6.3"), 1));
    let old = json!({"metadata": {"labels": {GFX: "gfx90a"}}});
    cluster.api.merge("nodes", "a", &old);
    let _operator = cluster.start_operator(&[]);
    let labelled = cluster.until("nodes", "a", |node| {
        node["metadata"]["labels"][PLATFORM].is_string()
    });
    assert_eq!(labelled["metadata"]["labels"][GFX], "gfx90a");
}
