//! Explaining owners of pods, also to those who may read only their own namespace.

use serde_json::{Value, json};

use crate::program::Rig;

const TRY_POD: &str = "POST /api/v1/namespaces/default/pods";
const DENIAL: &str = r#"admission webhook "pods.rocmcontract.io" denied the request: needs a review (kubectl rocm approve F)"#;

/// A cluster that has Kubernetes' own workloads, and a kind `Training` that owns pods through a `Squad`.
fn cluster() -> Rig {
    let rig = Rig::new();
    let groups = [
        ("apps", &["Deployment", "ReplicaSet", "StatefulSet"][..]),
        ("batch", &["CronJob", "Job"]),
        ("example.com", &["Training", "Squad", "Note"]),
    ];
    let mut listed = Vec::new();
    for (group, kinds) in groups {
        let version = format!("{group}/v1");
        let resource = |kind: &&str| {
            let name = kind.to_lowercase();
            json!({"name": format!("{name}s"), "singularName": name, "shortNames": [&name[..3]], "kind": kind, "namespaced": true, "verbs": []})
        };
        let resources: Vec<Value> = kinds.iter().map(resource).collect();
        let list = json!({"groupVersion": version, "resources": resources});
        rig.api
            .script(&format!("GET /apis/{version}"), 200, &[], list);
        listed.push(json!({"name": group, "versions": [], "preferredVersion": {"groupVersion": version, "version": "v1"}}));
    }
    rig.api
        .script("GET /apis", 200, &[], json!({"groups": listed}));
    rig.api.put("nodes", json!({"metadata": {"name": "good"}}));
    rig
}

fn as_editor(rig: &Rig) {
    for plural in [
        "rocmcontracts",
        "rocmreviews",
        "rocmtoolchains",
        "rocmimages",
        "portabilitymatrices",
        "nodes",
    ] {
        rig.api.refuse("*", plural, 403);
    }
}

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "job", "image": "job", "resources": {"limits": {"amd.com/gpu": "1"}}}]}})
}

/// Stores `object`, and returns a reference to it as an owner.
fn put(
    rig: &Rig,
    (version, kind): (&str, &str),
    name: &str,
    owner: Option<&Value>,
    mut object: Value,
) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    object["metadata"] =
        json!({"name": name, "namespace": "default", "ownerReferences": Vec::from_iter(owner)});
    rig.api.put(&plural, object);
    let uid = rig.api.get(&plural, name)["metadata"]["uid"].take();
    json!({"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": true})
}

fn reasons(rig: &Rig, target: &str) -> Vec<String> {
    let found: Value =
        serde_json::from_str(&rig.succeed(&format!("explain {target} -o json"))).unwrap();
    let findings = found["findings"].as_array().unwrap().iter();
    findings
        .map(|one| one["reason"].as_str().unwrap().to_owned())
        .collect()
}

fn refuse_pods(rig: &Rig, message: &str, warnings: &[&str]) {
    rig.api.script(
        TRY_POD,
        403,
        warnings,
        json!({"kind": "Status", "message": message}),
    );
}

#[test]
fn an_owner_of_any_kind_is_explained_by_its_own_pods_however_far_down() {
    let rig = cluster();
    let training = put(
        &rig,
        ("example.com/v1", "Training"),
        "train",
        None,
        json!({}),
    );
    let squad = put(
        &rig,
        ("example.com/v1", "Squad"),
        "squad",
        Some(&training),
        json!({}),
    );
    let job = put(&rig, ("batch/v1", "Job"), "job", Some(&squad), json!({}));
    for (name, owner) in [("a", Some(&job)), ("b", Some(&job)), ("strangers", None)] {
        put(&rig, ("v1", "Pod"), name, owner, template());
    }
    for target in [
        "training/train",
        "Trainings.example.com train",
        "tra/TRAIN",
        "job.v1.batch/job",
    ] {
        let said = rig.succeed(&format!("explain {target}"));
        assert!(said.contains(": has 2 pods: 2 Pending\n"), "{said}");
        assert_eq!(reasons(&rig, target), ["Unreviewed"]);
    }
    put(&rig, ("example.com/v1", "Note"), "note", None, json!({}));
    for (target, cause) in [
        ("note/note", "owns no pod"),
        ("job/absent", "there is no job/absent in namespace default"),
        ("job.apps/job", "no kind job.apps"),
        ("job/ml/job", "a namespace with -n"),
        ("train", "such as node/train, pod/train or job/train"),
    ] {
        let ran = rig.run(&format!("explain {target}"));
        assert!(
            ran.status == 2 && ran.stderr.contains(cause),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn an_editor_is_told_why_an_owner_has_no_pod_by_a_dry_run_of_its_template() {
    let rig = cluster();
    as_editor(&rig);
    refuse_pods(
        &rig,
        DENIAL,
        &["Unreviewed: closed GPUs: 4", r#"a "quoted" word"#],
    );
    let cron =
        json!({"spec": {"suspend": true, "jobTemplate": {"spec": {"template": template()}}}});
    put(&rig, ("batch/v1", "CronJob"), "nightly", None, cron);
    assert_eq!(
        reasons(&rig, "cronjob/nightly"),
        ["Suspended", "Refused", "Unreviewed", "AdmissionWarning"]
    );
    let said = rig.succeed("explain cronjob/nightly");
    for words in [
        "has no pod",
        DENIAL,
        "for the cluster's reviewers",
        r#"a "quoted" word"#,
    ] {
        assert!(said.contains(words), "{said}");
    }

    let set = json!({"spec": {"template": template(), "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    put(&rig, ("apps/v1", "StatefulSet"), "db", None, set);
    rig.api.script(TRY_POD, 201, &[], json!({}));
    assert_eq!(reasons(&rig, "statefulset/db"), ["Accepted"]);
    let mut writes = rig.api.requests();
    writes.retain(rocm_mock_api::Request::is_write);
    assert!(writes.iter().all(|write| write.query["dryRun"] == "All"));
    assert_eq!(
        writes.pop().unwrap().body["spec"]["volumes"][0]["name"],
        "data"
    );
}

#[test]
fn someone_who_may_not_create_pods_is_told_what_the_controller_was() {
    let rig = cluster();
    refuse_pods(
        &rig,
        r#"User "x" cannot create resource "pods" in API group """#,
        &[],
    );
    let deployment = put(
        &rig,
        ("apps/v1", "Deployment"),
        "web",
        None,
        json!({"spec": {"template": template()}}),
    );
    let set = put(
        &rig,
        ("apps/v1", "ReplicaSet"),
        "web-1",
        Some(&deployment),
        json!({}),
    );
    let event = |name, uid: &Value, message| {
        let event =
            json!({"involvedObject": {"uid": uid}, "reason": "FailedCreate", "message": message});
        put(&rig, ("v1", "Event"), name, None, event);
    };
    event("z", &json!("another"), "another's trouble");
    assert_eq!(reasons(&rig, "deployment/web"), ["Unknown"]);
    event("a", &set["uid"], DENIAL);
    assert!(rig.succeed("explain deployment/web").contains(DENIAL));
}

#[test]
fn an_editors_waiting_pod_is_tried_without_its_steering_and_a_full_quota_is_not_blamed() {
    let rig = cluster();
    let terms = json!([
        {"matchExpressions": [{"key": "rocmcontract.io/platform", "operator": "In", "values": ["gone"]}]},
        {"matchExpressions": [{"key": "rocmcontract.io/approved.1", "operator": "Gt", "values": ["1"]}]},
    ]);
    let mut pod = template();
    pod["spec"]["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let uid = put(&rig, ("v1", "Pod"), "job", None, pod)["uid"].take();
    rig.api.merge(
        "pods",
        "job",
        &json!({"metadata": {"annotations": {"rocmcontract.io/steered-for": "host"}}}),
    );
    let event = json!({"involvedObject": {"uid": uid}, "reportingComponent": "rocm-operator", "type": "Warning", "reason": "PlatformsGone", "message": "gone"});
    put(&rig, ("v1", "Event"), "event", None, event);

    // One who has the chart's aggregated role everywhere reads the contracts, though no Node.
    rig.api.refuse("*", "nodes", 403);
    refuse_pods(&rig, r#"cannot create resource "pods""#, &[]);
    assert_eq!(
        reasons(&rig, "pod/job"),
        ["PlatformsGone", "Unreviewed", "Failed"]
    );

    as_editor(&rig);
    assert_eq!(reasons(&rig, "pod/job"), ["PlatformsGone", "Unknown"]);
    refuse_pods(&rig, "exceeded quota", &["Offered: 1"]);
    assert_eq!(reasons(&rig, "pod/job"), ["PlatformsGone", "Offered"]);
    refuse_pods(&rig, DENIAL, &[]);
    assert_eq!(reasons(&rig, "pod/job"), ["PlatformsGone", "Refused"]);
    let tried = rig
        .api
        .requests()
        .into_iter()
        .rfind(rocm_mock_api::Request::is_write)
        .unwrap()
        .body;
    assert_eq!(tried["spec"]["affinity"], json!({"nodeAffinity": {}}));
    assert_eq!(
        tried["metadata"]["annotations"],
        json!({"rocmcontract.io/explain": "true"})
    );
}
