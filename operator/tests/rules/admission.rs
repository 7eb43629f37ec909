//! Admission by the names that toolchains list, as for images that cannot be read.

use std::collections::BTreeSet;

use proptest::prelude::*;
use rocm_contract::{
    image::Image,
    labels::{Labels, PLATFORM},
    node::Mode,
    steering::{Catalog, NodeKind},
    toolchains::{Declared, Observed},
};
use rocm_crds::{Images, pod::SlimPod};
use rocm_operator::rules::{
    admission::{Answer, Decision, Request, Stage, decide},
    course::Target,
    policy::{Policy, UnknownImages},
    refusal::Refusal,
};
use serde_json::{Value, json};

use crate::fixtures::{approving, combination, day, node, platform, seeded, toolchain};

const ENFORCE: Policy = Policy {
    mode: Mode::Enforce,
    unknown_images: UnknownImages::Warn,
};

/// A toolchain whose image has its name, and has been probed.
pub fn declared(name: &str) -> Declared {
    Declared {
        name: name.to_owned(),
        image: Image::parse(name),
        workload_images: Vec::new(),
        observed: vec![Observed {
            toolchain: toolchain(name),
            image_digest: None,
        }],
        builds: Vec::new(),
        is_being_read: false,
    }
}

/// Image `a` is approved on gfx942 and gfx90a, `b` on gfx90a, and `c` nowhere. The only nodes are gfx942 with `a`.
fn catalog() -> Catalog {
    let approved = [
        combination("gfx942", "a"),
        combination("gfx90a", "a"),
        combination("gfx90a", "b"),
    ];
    let mut tested = node(&approved[0], 1);
    for name in ["b", "c"] {
        let results = node(&combination("gfx942", name), 1).evidence;
        tested.evidence.extend(results);
    }
    Catalog::new(
        ["a", "b", "c"].map(declared).into(),
        approving(&approved),
        [&tested],
    )
}

fn pod(images: &[&str]) -> Value {
    let container = |(at, image)| json!({"name": format!("c{at}"), "image": image, "resources": {"limits": {"amd.com/cpx_nps4": "1"}}});
    json!({"metadata": {}, "spec": {"containers": images.iter().enumerate().map(container).collect::<Vec<_>>()}})
}

fn parse(pod: &Value) -> SlimPod {
    serde_json::from_value(pod.clone()).expect("a pod")
}

/// `gfx` is that of the pod's node, which has `a` as its own install.
fn answer_at(stage: Stage, pod: &Value, gfx: Option<&str>, policy: Policy) -> Answer {
    let pod = &parse(pod);
    let kind = gfx.and_then(|gfx| NodeKind::of(&node(&combination(gfx, "a"), 1)));
    let name = pod.node_name().or(gfx);
    let node = name.map(|name| Target {
        name,
        kind: kind.as_ref(),
    });
    let unread = Images {
        is_off: true,
        ..Images::default()
    };
    decide(
        Request {
            pod,
            stage,
            node,
            now: day(0),
        },
        &catalog(),
        &unread,
        policy,
    )
}

fn answer(pod: &Value, old: Option<&Value>, gfx: Option<&str>, policy: Policy) -> Answer {
    let old = old.map(parse);
    answer_at(
        old.as_ref()
            .map_or(Stage::Create, |old| Stage::Update { old }),
        pod,
        gfx,
        policy,
    )
}

fn admitted(mut pod: Value) -> Value {
    let patch = answer(&pod, None, None, ENFORCE).patch;
    json_patch::patch(&mut pod, &patch).expect("the patch applies");
    pod
}

fn steered_to(pod: Value) -> BTreeSet<String> {
    let requirements = parse(&admitted(pod)).requirements();
    let platforms = requirements.confining_platforms().expect("it is confined");
    platforms.into_iter().map(str::to_owned).collect()
}

#[test]
fn a_gpu_or_image_that_a_later_webhook_adds_is_refused() {
    let confirmed = |pod: &Value| answer_at(Stage::Confirm, pod, None, ENFORCE).refusal;
    assert_eq!(confirmed(&admitted(pod(&["a"]))), None);
    assert_eq!(
        confirmed(&pod(&["a"])),
        Some(Refusal::ChangedByAnotherWebhook)
    );
    let mut swapped = admitted(pod(&["a"]));
    swapped["spec"]["containers"][0]["image"] = json!("b");
    assert_eq!(confirmed(&swapped), Some(Refusal::ChangedByAnotherWebhook));
    assert!(matches!(
        confirmed(&pod(&["c"])),
        Some(Refusal::ApprovedNowhere { .. })
    ));

    let mut widened = admitted(pod(&["b"]));
    let terms = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let anywhere = json!({"matchExpressions": [{"key": PLATFORM, "operator": "Exists"}]});
    widened
        .pointer_mut(terms)
        .unwrap()
        .as_array_mut()
        .unwrap()
        .push(anywhere);
    assert!(confirmed(&widened).is_some());
}

#[test]
fn a_pod_gets_a_node_only_if_its_toolchain_is_approved_there_at_that_moment() {
    let bound = |image, gfx| answer_at(Stage::Bind, &pod(&[image]), Some(gfx), ENFORCE).refusal;
    assert_eq!(
        (bound("b", "gfx90a"), bound("unknown", "gfx942")),
        (None, None)
    );
    assert!(matches!(
        bound("b", "gfx942"),
        Some(Refusal::NotOnNode { .. })
    ));
}

#[test]
fn a_host_pod_prefers_the_nodes_whose_own_install_is_approved() {
    let mut host = pod(&["unknown"]);
    host["metadata"]["labels"] = json!({"rocmcontract.io/toolchain": "host"});
    let steered = admitted(host);
    let preferred = &steered["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(
        preferred[0]["preference"]["matchExpressions"][0]["values"],
        json!([combination("gfx942", "a").fingerprint()])
    );
    assert_eq!(admitted(steered.clone()), steered);
}

#[test]
fn a_containers_own_override_needs_a_review_of_its_own() {
    let with_env = |variable: Value| {
        let mut pod = pod(&["a"]);
        pod["spec"]["containers"][0]["env"] = json!([variable]);
        answer(&pod, None, None, ENFORCE).refusal
    };
    let indirect = |name| json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": "map", "key": "key"}}});
    assert_eq!(with_env(indirect("OTHER")), None);
    assert_eq!(
        with_env(indirect("HSA_XNACK")),
        Some(Refusal::IndirectOverride("HSA_XNACK".into()))
    );
    let refusal = with_env(json!({"name": "HSA_OVERRIDE_GFX_VERSION", "value": "9.0.10"})).unwrap();
    assert!(
        refusal
            .to_string()
            .contains("with the pod's HSA_OVERRIDE_GFX_VERSION")
    );
}

#[test]
fn a_pod_goes_where_all_its_toolchains_are_approved_even_if_no_node_is_there() {
    assert_eq!(
        steered_to(pod(&["a"])),
        ["gfx942", "gfx90a"].map(|gfx| platform(gfx).id()).into()
    );
    assert_eq!(
        steered_to(pod(&["a", "b", "unknown"])),
        [platform("gfx90a").id()].into()
    );
}

#[test]
fn a_refusal_names_the_toolchain_the_review_and_the_command() {
    let command = |name| {
        format!(
            "kubectl rocm approve {}",
            combination("gfx942", name).fingerprint()
        )
    };
    let refusal = answer(&pod(&["c"]), None, None, ENFORCE)
        .refusal
        .unwrap()
        .to_string();
    assert!(
        refusal.contains("toolchain c") && refusal.contains(&command("c")),
        "{refusal}"
    );
    for selector in [
        json!({"rocmcontract.io/gfx": "gfx942"}),
        json!({"rocmcontract.io/gfx.gfx942": "8"}),
    ] {
        let mut selective = pod(&["b"]);
        selective["spec"]["nodeSelector"] = selector;
        assert!(
            answer(&selective, None, None, ENFORCE)
                .refusal
                .unwrap()
                .to_string()
                .contains(&command("b"))
        );
    }
}

#[test]
fn policy_decides_on_unknown_images_and_audit_only_warns() {
    let decision = |images: &[&str], mode, unknown_images| {
        let answer = answer(
            &pod(images),
            None,
            None,
            Policy {
                mode,
                unknown_images,
            },
        );
        (
            answer.decision.label(),
            answer.refusal.is_some(),
            answer.warnings.len(),
            !answer.patch.is_empty(),
        )
    };
    assert_eq!(
        decision(&["unknown"], Mode::Enforce, UnknownImages::Warn),
        ("warned", false, 1, false)
    );
    assert_eq!(
        decision(&["unknown"], Mode::Enforce, UnknownImages::Deny),
        ("refused", true, 0, false)
    );
    assert_eq!(
        decision(&["unknown"], Mode::Audit, UnknownImages::Deny),
        ("would_refuse", false, 1, false)
    );
    assert_eq!(
        decision(&["c"], Mode::Audit, UnknownImages::Warn),
        ("would_refuse", false, 1, false)
    );
    assert_eq!(
        decision(&["a"], Mode::Audit, UnknownImages::Warn),
        ("admitted", false, 0, false)
    );
    for limits in [json!({"amd.com/gpu": "0"}), json!({"amd.com/nic": "1"})] {
        let mut other = pod(&["c"]);
        other["spec"]["containers"][0]["resources"]["limits"] = limits;
        assert_eq!(
            answer(&other, None, None, ENFORCE).decision,
            Decision::Admitted
        );
    }
}

#[test]
fn a_changed_image_or_label_must_be_approved_where_the_pod_is_or_may_go() {
    let is_allowed = |old: &Value, node, change: &dyn Fn(&mut Value)| {
        let mut new = old.clone();
        change(&mut new);
        answer(&new, Some(old), node, ENFORCE).refusal.is_none()
    };
    let image = |name: &'static str| {
        move |pod: &mut Value| pod["spec"]["containers"][0]["image"] = json!(name)
    };
    let mut running = pod(&["unknown", "c"]);
    running["spec"]["nodeName"] = json!("node");
    assert!(
        is_allowed(&running, Some("gfx942"), &image("a")),
        "the unchanged container is not judged again"
    );
    assert!(!is_allowed(&running, Some("gfx942"), &image("b")));
    assert!(!is_allowed(&running, None, &image("a")));
    assert!(!is_allowed(
        &running,
        Some("gfx942"),
        &|pod| pod["metadata"]["labels"] = json!({"rocmcontract.io/toolchain": "b"})
    ));
    // A pending pod may yet go to any platform that is approved for its first toolchain.
    assert!(!is_allowed(&admitted(pod(&["b"])), None, &image("a")));
    assert!(is_allowed(&admitted(pod(&["b"])), None, &image("b:latest")));
    assert!(!is_allowed(&admitted(pod(&["a"])), None, &image("b")));
    assert!(!is_allowed(&pod(&["unknown"]), None, &image("a")));
}

fn affinity() -> impl Strategy<Value = Value> {
    let operator = prop::sample::select(vec!["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let expression = ("[xy]", operator, "[12]").prop_map(
        |(key, operator, value)| json!({"key": key, "operator": operator, "values": [value]}),
    );
    let terms = prop::collection::vec(
        prop::collection::vec(expression, 0..3).prop_map(|all| json!({"matchExpressions": all})),
        1..4,
    );
    let required = terms.prop_map(|terms| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}));
    prop_oneof![
        Just(Value::Null),
        Just(json!({"podAffinity": {}})),
        Just(json!({"nodeAffinity": {}})),
        required.clone(),
        required
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn steering_only_narrows_and_twice_is_once(affinity in affinity(), node in prop::collection::btree_map("[xy]", "[123]", 0..3)) {
        let mut original = pod(&["b"]);
        original["spec"]["affinity"] = affinity;
        let steered = admitted(original.clone());
        prop_assert_eq!(&admitted(steered.clone()), &steered);
        for gfx in ["gfx90a", "gfx942"] {
            let labels: Labels = node.clone().into_iter().chain([(PLATFORM.to_owned(), platform(gfx).id())]).collect();
            let fits = |pod: &Value| parse(pod).requirements().admit_labels(&labels);
            prop_assert_eq!(fits(&steered), fits(&original) && gfx == "gfx90a");
        }
    }
}
