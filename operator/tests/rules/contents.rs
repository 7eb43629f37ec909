//! Admission by what has been read in an image.

use rocm_contract::{
    image::Image,
    node::Mode,
    steering::{Catalog, NodeKind},
};
use rocm_crds::{
    ImageKey, ImageSpec, Images, RocmImage, RocmToolchain, ToolchainSpec, demand::Unknown,
    pod::SlimPod,
};
use rocm_operator::rules::{
    admission::{Answer, Decision, Request, Stage, decide},
    course::Target,
    policy::{Policy, UnknownImages},
    refusal::Refusal,
};
use serde_json::{Value, json};

use crate::fixtures::{approving, combination, day, node, platform, toolchain};

const DENY: Policy = Policy {
    mode: Mode::Enforce,
    unknown_images: UnknownImages::Deny,
};
const WARN: Policy = Policy {
    unknown_images: UnknownImages::Warn,
    ..DENY
};

fn read(namespace: Option<&str>, name: &str, contents: &Value) -> [RocmImage; 2] {
    let (key, digest) = (
        ImageKey::new(namespace, &Image::parse(name), [], []),
        format!("sha256:{name}"),
    );
    [key.pinned_to(&digest), key].map(|key| RocmImage {
        status: serde_json::from_value(json!({"digest": digest, "contents": contents}))
            .expect("a status"),
        ..RocmImage::new(
            &key.name(),
            ImageSpec {
                key,
                requested_at: None,
            },
        )
    })
}

/// The toolchain `base` is approved on gfx942 and gfx90a, and claims every image. The one node is a gfx942, whose own
/// ROCm is not approved.
fn cluster() -> (Catalog, Images) {
    let base = json!({"content": "base"});
    let of_team = [
        ("app", json!({"rocm": base})),
        (
            "other",
            json!({"rocm": {"content": "other", "hipVersion": "7.0.1"}}),
        ),
        ("obscure", json!({"rocm": {}})),
        ("plain", json!({})),
        ("xnack", json!({"rocm": base, "env": {"HSA_XNACK": "1"}})),
        ("for-90a", json!({"rocm": base, "targets": ["gfx90a"]})),
    ];
    let of_team = of_team
        .iter()
        .flat_map(|(name, contents)| read(Some("team"), name, contents));
    let images: Images = of_team
        .chain(read(None, "base", &json!({"rocm": base})))
        .collect();
    (catalog(&images), images)
}

fn catalog(images: &Images) -> Catalog {
    let spec = ToolchainSpec {
        image: "base".to_owned(),
        workload_images: vec!["*".to_owned()],
        ..ToolchainSpec::default()
    };
    let observed = json!([{"toolchain": toolchain("6.4"), "imageDigest": "sha256:base"}]);
    let status = json!({"revision": spec.revision(), "observed": observed});
    let base = RocmToolchain {
        status: serde_json::from_value(status).expect("a status"),
        ..RocmToolchain::new("base", spec)
    };
    let approved = ["gfx942", "gfx90a"].map(|gfx| combination(gfx, "6.4"));
    let report = node(&combination("gfx942", "6.3"), 1);
    Catalog::new(vec![base.declared(images)], approving(&approved), [&report])
}

fn pod(image: &str) -> Value {
    let container =
        json!({"name": "job", "image": image, "resources": {"limits": {"amd.com/gpu": "1"}}});
    json!({"metadata": {"namespace": "team"}, "spec": {"containers": [container]}})
}

fn with(mut pod: Value, change: &Value) -> Value {
    json_patch::merge(&mut pod, change);
    pod
}

fn labelled(image: &str, label: &str) -> Value {
    with(
        pod(image),
        &json!({"metadata": {"labels": {"rocmcontract.io/toolchain": label}}}),
    )
}

fn parse(pod: &Value) -> SlimPod {
    serde_json::from_value(pod.clone()).expect("a pod")
}

fn answer(stage: Stage, pod: &Value, policy: Policy) -> Answer {
    let ((catalog, images), pod) = (cluster(), &parse(pod));
    let kind = NodeKind::of(&node(&combination("gfx942", "6.3"), 1));
    let node = pod.node_name().map(|name| Target {
        name,
        kind: kind.as_ref(),
    });
    decide(
        Request {
            pod,
            stage,
            node,
            now: day(0),
        },
        &catalog,
        &images,
        policy,
    )
}

fn after(stage: Stage, mut pod: Value) -> Value {
    let answer = answer(stage, &pod, DENY);
    assert_eq!(answer.refusal, None);
    json_patch::patch(&mut pod, &answer.patch).expect("the patch applies");
    pod
}

fn refusal(pod: &Value) -> Option<Refusal> {
    answer(Stage::Release, pod, DENY).refusal
}

fn platforms(pod: Value) -> Vec<String> {
    let requirements = parse(&after(Stage::Release, pod)).requirements();
    let platforms = requirements.confining_platforms().unwrap_or_default();
    platforms.into_iter().map(str::to_owned).collect()
}

#[test]
fn what_an_image_holds_outranks_its_label_and_any_pattern() {
    for image in ["other", "obscure"] {
        let refusal = refusal(&labelled(image, "base"));
        assert!(matches!(
            refusal,
            Some(Refusal::Unknown(Unknown::OtherRocm { .. }))
        ));
    }
    assert_eq!(platforms(labelled("app", "host")).len(), 2);
    // An administrator's pattern speaks for an image that cannot be read.
    assert_eq!(platforms(pod("localhost/any")).len(), 2);
}

#[test]
fn with_warn_an_unknown_rocm_is_admitted_and_its_label_believed() {
    let bare = answer(Stage::Release, &pod("other"), WARN);
    assert!(bare.refusal.is_none() && bare.warnings[0].contains("--declare"));
    assert!(
        answer(Stage::Release, &labelled("other", "host"), WARN)
            .refusal
            .is_some()
    );
}

#[test]
fn a_namespaces_label_outranks_the_mode() {
    let audit = Policy {
        mode: Mode::Audit,
        ..WARN
    };
    assert_eq!(audit.under_label(Some("enforce")), DENY);
    assert_eq!(DENY.under_label(Some("warn")).mode, Mode::Audit);
    for label in [None, Some("Warn"), Some("")] {
        assert_eq!(
            (DENY.under_label(label), audit.under_label(label)),
            (DENY, audit)
        );
    }
    let unread = answer(Stage::Create, &pod("unread"), audit);
    assert!(unread.patch.is_empty() && unread.refusal.is_none());
}

#[test]
fn an_image_with_no_rocm_needs_a_review_only_for_the_nodes_own() {
    assert_eq!(platforms(pod("plain")), [""; 0]);
    assert!(refusal(&labelled("plain", "host")).is_some());
    let mounting = |path: &str, sub_path: &str| {
        let volumes = json!([{"name": "node", "hostPath": {"path": path}}]);
        let mut pod = with(pod("plain"), &json!({"spec": {"volumes": volumes}}));
        pod["spec"]["containers"][0]["volumeMounts"] =
            json!([{"name": "node", "mountPath": "/x", "subPath": sub_path}]);
        refusal(&pod).is_some()
    };
    for path in [
        "/opt/rocm",
        "/opt/rocm-6.3.3/lib/",
        "/opt/",
        "/usr/lib/libamdhip64.so.6",
    ] {
        assert!(mounting(path, ""), "{path}");
    }
    assert!(mounting("/", "opt/rocm"));
    assert!(!mounting("/data/rocm-models", "") && !mounting("/opt/data", ""));
}

#[test]
fn an_override_in_the_images_own_environment_needs_a_review_of_its_own() {
    assert!(
        refusal(&pod("xnack"))
            .unwrap()
            .to_string()
            .contains("HSA_XNACK")
    );
    let mut unset = pod("xnack");
    unset["spec"]["containers"][0]["env"] = json!([{"name": "HSA_XNACK", "value": ""}]);
    assert_eq!(refusal(&unset), None);
}

#[test]
fn a_pod_goes_only_where_its_image_has_code() {
    assert_eq!(platforms(pod("for-90a")), [platform("gfx90a").id()]);
    let on_942 = json!({"spec": {"nodeSelector": {"rocmcontract.io/gfx": "gfx942"}}});
    assert!(matches!(
        refusal(&with(pod("for-90a"), &on_942)),
        Some(Refusal::NoCode(_))
    ));
    let bound = with(pod("for-90a"), &json!({"spec": {"nodeName": "a"}}));
    let refusal = answer(Stage::Bind, &bound, DENY).refusal;
    assert!(matches!(refusal, Some(Refusal::NoCodeForNode { .. })));
    let waiver = json!({"metadata": {"annotations": {"rocmcontract.io/any-target": "true"}}});
    assert_eq!(platforms(with(pod("for-90a"), &waiver)).len(), 2);
}

#[test]
fn a_tag_is_gated_unsteered_and_only_a_known_digest_is_judged_at_once() {
    let theirs = json!({"spec": {"schedulingGates": [{"name": "theirs"}]}});
    for image in ["app", "other", "unread", "unread@sha256:1"] {
        let gated = after(Stage::Create, with(pod(image), &theirs));
        assert_eq!(parse(&gated).image_gate(), Some(1));
        assert!(gated["spec"]["affinity"].is_null());
        assert_eq!(
            after(Stage::Confirm, after(Stage::Create, gated.clone())),
            gated
        );
    }
    let decision = |pod: &Value| answer(Stage::Create, pod, DENY).decision;
    assert_eq!(decision(&pod("app@sha256:app")), Decision::Steered);
    assert_eq!(decision(&pod("other@sha256:other")), Decision::Refused);
    let elsewhere = with(
        pod("app@sha256:app"),
        &json!({"metadata": {"namespace": "other"}}),
    );
    assert_eq!(decision(&elsewhere), Decision::Gated);
}

#[test]
fn an_unknown_rocm_waits_while_a_toolchains_image_is_still_being_read() {
    let images: Images = read(Some("team"), "app", &json!({"rocm": {"content": "base"}}))
        .into_iter()
        .collect();
    let pod = &parse(&pod("app@sha256:app"));
    let at = |stage| {
        decide(
            Request {
                now: day(0),
                pod,
                stage,
                node: None,
            },
            &catalog(&images),
            &images,
            WARN,
        )
    };
    assert_eq!(at(Stage::Create).decision, Decision::Gated);
    assert_eq!(
        at(Stage::Release).refusal,
        Some(Refusal::ToolchainNotRead("base".into()))
    );
}

#[test]
fn init_containers_and_sidecars_run_the_digest_that_was_read() {
    let named = |name: &str, image| {
        with(
            pod(image)["spec"]["containers"][0].take(),
            &json!({"name": name}),
        )
    };
    let sidecar = with(
        named("sidecar", "plain"),
        &json!({"restartPolicy": "Always"}),
    );
    let first = json!([{"name": "no-gpu", "image": "other"}, named("init", "app"), sidecar]);
    let released = after(
        Stage::Release,
        with(pod("app"), &json!({"spec": {"initContainers": first}})),
    );
    let images = [0, 1, 2].map(|at| released["spec"]["initContainers"][at]["image"].clone());
    assert_eq!(images, ["other", "app@sha256:app", "plain@sha256:plain"]);
    assert_eq!(released["spec"]["containers"][0]["image"], "app@sha256:app");
}

#[test]
fn removing_the_gate_or_forging_an_annotation_admits_nothing() {
    let forged = json!({"metadata": {"annotations": {"rocmcontract.io/steered-for": "base"}}});
    let ungated = |image: &str, new: Value| {
        let old = &parse(&after(Stage::Create, pod(image)));
        answer(Stage::ConfirmUpdate { old }, &with(new, &forged), DENY).refusal
    };
    for image in ["app", "plain", "unread"] {
        assert_eq!(ungated(image, pod(image)), Some(Refusal::GateRemoved));
    }
    assert_eq!(
        ungated("app", pod("app@sha256:app")),
        Some(Refusal::GateRemoved)
    );
    assert!(matches!(
        ungated("other", pod("other")),
        Some(Refusal::Unknown(_))
    ));
    assert_eq!(ungated("app", after(Stage::Release, pod("app"))), None);
}

#[test]
fn a_running_pod_keeps_its_digest_and_takes_only_an_image_that_has_been_read() {
    let running = |image| with(pod(image), &json!({"spec": {"nodeName": "a"}}));
    let update = |old: &str, new| {
        let old = &parse(&with(pod(old), &json!({"spec": {"nodeName": "a"}})));
        answer(Stage::Update { old }, &new, DENY)
    };
    let old = &parse(&running("app@sha256:earlier"));
    assert_eq!(
        after(Stage::Update { old }, running("app")),
        running("app@sha256:earlier")
    );
    assert_eq!(
        after(Stage::Update { old }, running("plain")),
        running("plain@sha256:plain")
    );
    let unpinned = answer(Stage::ConfirmUpdate { old }, &running("plain"), DENY);
    assert_eq!(unpinned.refusal, Some(Refusal::ChangedByAnotherWebhook));

    let unread = update("app", running("unread"));
    assert!(matches!(unread.refusal, Some(Refusal::NotRead(_))) && unread.lookups.len() == 1);
    assert!(update("app", running("for-90a")).refusal.is_some());
    // A pod from before images were read has no digest, and giving it one would restart it.
    let relabelled = with(labelled("app", "base"), &json!({"spec": {"nodeName": "a"}}));
    assert_eq!(update("app", relabelled).decision, Decision::Admitted);
}
