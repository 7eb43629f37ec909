//! Explanations of nodes and pods.

use k8s_openapi::api::core::v1::{Node, Pod};
use kubectl_rocm::{
    Cluster, explain,
    finding::{Explanation, Finding},
    status::{pending, workloads},
};
use rocm_contract::{
    labels::node_labels,
    node::{Fault, Mode},
};
use rocm_crds::{CLAIMS_ANNOTATION, HELD_ANNOTATION, ImageSpec, Images, RocmImage, pod::SlimPod};
use serde_json::{Value, json};

use crate::fleet::{
    add_toolchain, after, approval, approved, cluster, fingerprint, mixed, node, revocation,
};

fn reasons(explanation: &Explanation) -> Vec<(&str, String)> {
    explanation
        .findings
        .iter()
        .map(|finding| (finding.reason.as_str(), finding.about.join(" ")))
        .collect()
}

fn first(cluster: &Cluster, name: &str) -> Finding {
    explain::node(cluster, name).findings.remove(0)
}

#[test]
fn each_closure_names_the_command_that_would_lift_it() {
    let cluster = mixed();
    let name = fingerprint(&cluster, "good");
    assert_eq!(
        first(&cluster, "good").next,
        [format!("kubectl rocm approve {name} --reason TEXT")]
    );
    let revoked = after(&cluster, &revocation(&cluster, "good"));
    assert_eq!(
        first(&revoked, "good").next,
        [format!("kubectl delete rocmreview {name}-revoked")]
    );
    assert_eq!(first(&cluster, "absent").reason, "NoContract");
}

#[test]
fn a_waiver_is_suggested_for_a_bad_compiler_and_never_for_a_bad_gpu() {
    let cluster = approved(&mixed(), "good");
    let faulty = explain::node(&cluster, "faulty");
    assert_eq!(
        (&*faulty.summary, reasons(&faulty)),
        (
            "1 of 2 GPUs offered",
            vec![("Failed", "gpu1".into()), ("Offered", "gpu0".into())]
        )
    );
    assert_eq!(
        faulty.findings[0].next,
        ["kubectl rocm retest faulty --gpu gpu1"]
    );
    assert!(faulty.to_string().contains("gemm: 3 of 64 wrong"));
    assert!(first(&cluster, "radeon").next[1].contains("--waive"));
}

#[test]
fn a_gpu_that_had_passed_is_told_of_once_with_no_waiver_and_no_others_that_pass() {
    let mut report = node("gfx90a", &[&["gemm"], &[]]);
    add_toolchain(&mut report, "image", "6.3.42134", &[&["gemm"], &["gemm"]]);
    report.faults.push(Fault {
        address: "gpu0".into(),
        unique_id: None,
        ids: vec!["gpu0".into()],
        failed_toolchain: Some("host".into()),
        cause: "it failed gemm".into(),
    });
    let finding = first(&cluster([("n", report)]), "n");
    assert_eq!(
        finding.details,
        [
            "gemm: 3 of 64 wrong",
            "it passed this combination before, so suspect its hardware, or a change on the node"
        ]
    );
    assert!(finding.next.iter().all(|next| !next.contains("--waive")));
}

#[test]
fn audit_mode_and_a_lagging_agent_are_told() {
    let auditing = cluster([(
        "n",
        rocm_contract::node::NodeReport {
            mode: Mode::Audit,
            ..node("gfx90a", &[&[]])
        },
    )]);
    assert!(
        first(&auditing, "n")
            .message
            .starts_with("offered in audit mode; enforce mode would close")
    );
    let mut lagging = mixed();
    let proposal = approval(&lagging, "good", &[]).unwrap();
    lagging.reviews.insert(proposal.name, proposal.review);
    assert_eq!(
        reasons(&explain::node(&lagging, "good"))[1],
        ("AgentBehind", "gpu0 gpu1".into())
    );
}

/// The Node objects as the operator and the kubelets would leave them.
fn nodes(cluster: &Cluster, spec: &Value) -> Vec<Node> {
    let node = |(name, contract): (&String, &kubectl_rocm::cluster::Contract)| {
        json!({"metadata": {"name": name, "labels": node_labels(&contract.report)}, "spec": spec,
            "status": {"allocatable": {"amd.com/gpu": contract.report.offered.len().to_string()}}})
    };
    serde_json::from_value(cluster.nodes.iter().map(node).collect()).unwrap()
}

fn pod(gpus: u32, mut spec: Value) -> Pod {
    spec["containers"] = json!([{"name": "job", "image": "job", "resources": {"limits": {"amd.com/gpu": gpus.to_string()}}}]);
    let metadata =
        json!({"name": "job", "namespace": "ml", "labels": {"rocmcontract.io/toolchain": "host"}});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// The pod's images, as the operator stores them once it has found no ROCm there.
fn with_no_rocm(pod: &SlimPod) -> Images {
    let read = |key| RocmImage {
        status: serde_json::from_value(json!({"digest": "sha256:1", "contents": {}}))
            .expect("a status"),
        ..RocmImage::new(
            "any",
            ImageSpec {
                key,
                requested_at: None,
            },
        )
    };
    pod.image_keys().map(read).collect()
}

fn why(cluster: &Cluster, pod: &Pod) -> Explanation {
    explain::pod(
        cluster,
        pod,
        &nodes(cluster, &json!({})),
        &[],
        &with_no_rocm(&pod.into()),
    )
}

fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
    let terms = json!([{"matchExpressions": [{"key": format!("rocmcontract.io/{key}"), "operator": operator, "values": values}]}]);
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

#[test]
fn a_waiting_pod_is_told_of_the_nodes_that_it_wants() {
    let cluster = mixed();
    let on_instinct = pod(
        2,
        json!({"nodeSelector": {"rocmcontract.io/gfx": "gfx90a"}}),
    );
    let waiting = why(&cluster, &on_instinct);
    assert_eq!(
        reasons(&waiting),
        [
            ("Unreviewed", "faulty good".into()),
            ("Failed", "faulty".into()),
            ("NotSelected", "radeon".into())
        ]
    );
    assert!(waiting.findings[0].next[0].starts_with("kubectl rocm approve rocmhip-"));

    let cluster = approved(&cluster, "good");
    assert_eq!(
        reasons(&why(&cluster, &on_instinct))[..2],
        [("Failed", "faulty".into()), ("NotTheGate", "good".into())]
    );
    assert!(
        why(&cluster, &pod(9, json!({})))
            .findings
            .iter()
            .all(|finding| finding.reason == "TooFewGpus")
    );
    assert!(
        why(&cluster, &pod(0, json!({})))
            .summary
            .starts_with("asks for no AMD GPU")
    );
}

#[test]
fn affinity_follows_the_schedulers_operators() {
    let cluster = approved(&cluster([("n", node("gfx90a", &[&[]]))]), "n");
    let cases: [(&str, &[&str], bool); 8] = [
        ("In", &["104"], true),
        ("In", &["60"], false),
        ("NotIn", &["104"], false),
        ("Exists", &[], true),
        ("DoesNotExist", &[], false),
        ("Gt", &["99"], true),
        ("Gt", &["104"], false),
        ("Lt", &["99"], false),
    ];
    for (operator, values, fits) in cases {
        let found = why(
            &cluster,
            &pod(1, requiring("compute-units", operator, values)),
        );
        assert_eq!(
            found.findings[0].reason,
            if fits { "NotTheGate" } else { "NotSelected" },
            "{operator} {values:?}"
        );
    }
}

#[test]
fn taints_and_cordons_are_told_apart_from_the_gate() {
    let cluster = approved(&cluster([("n", node("gfx90a", &[&[]]))]), "n");
    let reason = |node: Value, spec| {
        explain::pod(
            &cluster,
            &pod(1, spec),
            &nodes(&cluster, &node),
            &[],
            &Images::default(),
        )
        .findings
        .remove(0)
        .reason
    };
    let tainted = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]});
    assert_eq!(reason(tainted.clone(), json!({})), "Tainted");
    assert_eq!(
        reason(
            tainted,
            json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]})
        ),
        "NotTheGate"
    );
    assert_eq!(
        reason(json!({"unschedulable": true}), json!({})),
        "Cordoned"
    );
}

#[test]
fn a_pod_steered_to_a_platform_that_is_gone_is_told_to_start_again() {
    let unreviewed = cluster([("n", node("gfx90a", &[&[]]))]);
    let steered = pod(1, requiring("platform", "In", &["gfx90a-0000000000000000"]));
    let finding = why(&unreviewed, &steered).findings.remove(0);
    assert!(
        finding.reason == "SteeredElsewhere"
            && finding.details[0].contains("host on gfx90a needs a review")
    );
    let finding = why(&approved(&unreviewed, "n"), &steered)
        .findings
        .remove(0);
    assert!(
        finding.details[0].starts_with("nothing now keeps")
            && finding.next == ["kubectl delete pod -n ml job"]
    );
}

#[test]
fn a_placed_pod_is_told_when_its_combination_has_lost_its_approval() {
    let cluster = approved(&mixed(), "good");
    let placed = pod(1, json!({"nodeName": "good"}));
    assert_eq!(why(&cluster, &placed).findings, []);
    assert_eq!(
        why(&after(&cluster, &revocation(&cluster, "good")), &placed).findings[0].reason,
        "NotApprovedHere"
    );
}

#[test]
fn an_empty_affinity_term_matches_no_node_and_a_field_matches_by_name() {
    let cluster = approved(&cluster([("n", node("gfx90a", &[&[]]))]), "n");
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    for (terms, reason) in [
        (json!([{}]), "NotSelected"),
        (json!([{}, named("other")]), "NotSelected"),
        (json!([{}, named("n")]), "NotTheGate"),
    ] {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        let pod = pod(1, json!({"affinity": {"nodeAffinity": required}}));
        assert_eq!(why(&cluster, &pod).findings[0].reason, reason, "{terms}");
    }
}

#[test]
fn a_host_pod_is_told_when_a_nodes_own_rocm_is_not_approved_though_its_gpus_are_open() {
    let mut report = node("gfx90a", &[&[]]);
    add_toolchain(&mut report, "torch", "7.0.51831", &[&[]]);
    let torch = report.evidence[1].fingerprint.clone();
    let cluster = approved(&cluster([("n", report)]), &torch);
    let finding = why(&cluster, &pod(1, json!({}))).findings.remove(0);
    assert_eq!(finding.reason, "NotApprovedHere");
    assert!(finding.message.contains(&fingerprint(&cluster, "n")));
}

#[test]
fn an_id_that_a_node_made_up_never_gets_into_a_command() {
    let mut report = node("gfx90a", &[&["gemm"]]);
    report.devices[0].ids = vec!["x; reboot".into()];
    report.evidence[0].ids = vec!["x; reboot".into()];
    assert_eq!(
        first(&cluster([("n", report)]), "n").next[0],
        "kubectl rocm retest n --gpu ID"
    );
}

#[test]
fn a_gated_pod_is_told_whose_gate_it_is_and_why_ours_stays() {
    let cluster = approved(&mixed(), "good");
    let gates = json!([{"name": "theirs"}, {"name": "rocmcontract.io/image"}]);
    let mut waiting = pod(1, json!({"schedulingGates": gates}));
    assert_eq!(
        reasons(&why(&cluster, &waiting)),
        [
            ("ReadingImage", String::new()),
            ("SchedulingGated", "theirs".into())
        ]
    );
    waiting.metadata.annotations =
        Some([(HELD_ANNOTATION.to_owned(), "the cause".to_owned())].into());
    assert_eq!(why(&cluster, &waiting).findings[0].message, "the cause");
}

#[test]
fn status_lists_the_running_workloads_that_would_now_be_refused() {
    let cluster = approved(&mixed(), "good");
    let running = SlimPod::from(&pod(1, json!({"nodeName": "good"})));
    let listed = |cluster: &Cluster, images: &Images| {
        workloads::refused(cluster, &[], images, std::slice::from_ref(&running))
    };
    let (known, nothing) = (with_no_rocm(&running), Images::default());
    assert_eq!(listed(&cluster, &known), []);
    assert!(listed(&cluster, &nothing)[0].details[0].contains("has not been read"));
    let revoked = after(&cluster, &revocation(&cluster, "good"));
    assert!(listed(&revoked, &known)[0].details[0].contains("is revoked"));
}

#[test]
fn a_node_says_what_its_tests_covered_and_which_link_is_bad() {
    let mut cluster = approved(&mixed(), "good");
    let report = &mut cluster.nodes.get_mut("good").unwrap().report;
    let coverage = json!({"unitsTested": 303, "unitsTotal": 304, "linksTested": 1, "linksTotal": 1,
        "vramTestedBytes": (192_u64 << 30) - 1, "vramTotalBytes": 192_u64 << 30});
    report.evidence[0].coverage = serde_json::from_value(coverage).unwrap();
    let links = json!({"tested": 2, "total": 3, "slowest": {"between": ["a", "c"], "mbps": 41},
        "failed": [{"address": "a", "peers": ["b"], "toolchainName": "host", "fingerprint": "", "counts": true,
            "failures": [{"case": "link.peer-copy", "since": 2, "detail": "3 bytes arrived wrong"}]}]});
    report.links = serde_json::from_value(links).unwrap();
    let text = explain::node(&cluster, "good").to_string();
    for part in [
        "303 of 304 compute units and 191.9 GiB of 192.0 GiB of VRAM",
        "2 of 3 links",
        "the slowest carried 41 MB/s, between a and c",
        "its link to b failed link.peer-copy",
        "3 bytes arrived wrong\n  $ kubectl rocm retest good --gpu a",
    ] {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

/// Steered to a platform that no node has, and perhaps able to follow later approvals.
fn stranded(follows_reviews: bool) -> Pod {
    let mut spec = requiring("platform", "In", &["gfx90a-0000000000000000"]);
    if follows_reviews {
        let later = json!({"matchExpressions": [{"key": "rocmcontract.io/approved.1", "operator": "Gt", "values": ["1"]}]});
        let required =
            &mut spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        required["nodeSelectorTerms"]
            .as_array_mut()
            .unwrap()
            .push(later);
    }
    pod(1, spec)
}

#[test]
fn a_pod_that_follows_reviews_is_not_told_to_start_again() {
    let cluster = cluster([("n", node("gfx90a", &[&[]]))]);
    let text = why(&cluster, &stranded(true)).to_string();
    assert!(
        text.contains("kubectl rocm approve")
            && !text.contains("again")
            && !text.contains("delete"),
        "{text}"
    );
}

#[test]
fn status_lists_the_pending_pods_that_wait_for_a_person() {
    let closed = cluster([("n", node("gfx90a", &[&[]]))]);
    let open = approved(&closed, "n");
    let listed = |cluster: &Cluster, pod: &Pod| {
        let pod = SlimPod::from(pod);
        let findings = pending::waiting(cluster, &[], &with_no_rocm(&pod), &[pod]);
        findings.iter().map(ToString::to_string).collect::<String>()
    };
    let plain = pod(1, json!({}));
    let mut no_toolchain = plain.clone();
    no_toolchain.metadata.labels = None;
    for pod in [&plain, &no_toolchain, &stranded(true)] {
        let text = listed(&closed, pod);
        assert!(
            text.starts_with("PodsWaitForReview: ml/pod/job")
                && text.contains(&fingerprint(&closed, "n")),
            "{text}"
        );
        assert_eq!(listed(&open, pod), "");
    }
    let gone = listed(&open, &stranded(false));
    assert!(
        gone.starts_with("PlatformsGone") && gone.contains("create them again"),
        "{gone}"
    );
    assert!(!listed(&cluster([]), &stranded(true)).contains("again"));

    let mut held = pod(
        1,
        json!({"schedulingGates": [{"name": "rocmcontract.io/image"}]}),
    );
    assert_eq!(listed(&closed, &held), "");
    held.metadata.annotations = Some([(HELD_ANNOTATION.to_owned(), "the cause".to_owned())].into());
    assert!(listed(&closed, &held).contains("the cause"));
    let elsewhere = pod(
        1,
        json!({"nodeSelector": {"rocmcontract.io/gfx": "gfx942"}}),
    );
    for unaffected in [
        elsewhere,
        pod(0, json!({})),
        pod(1, json!({"nodeName": "n"})),
    ] {
        assert_eq!(listed(&closed, &unaffected), "");
    }
}

#[test]
fn a_pod_with_a_claim_is_told_of_closed_gpus_and_of_a_node_that_serves_the_other_api() {
    let mut claiming = pod(0, json!({"resourceClaims": [{"name": "gpu"}]}));
    let mut cluster = cluster([("a", node("gfx942", &[&[]]))]);
    assert!(
        why(&cluster, &claiming)
            .summary
            .contains("no claim that is known")
    );
    claiming.metadata.annotations = Some([(CLAIMS_ANNOTATION.to_owned(), "gpu".to_owned())].into());
    assert_eq!(why(&cluster, &claiming).findings[0].reason, "OtherApi");

    cluster.nodes.get_mut("a").unwrap().report.claimable = Some(Vec::new());
    let explanation = why(&cluster, &claiming);
    assert!(explanation.summary.contains("1 claim on gpu.amd.com"));
    assert_eq!(explanation.findings[0].reason, "Unreviewed");
    assert_eq!(
        why(&cluster, &pod(1, json!({}))).findings[0].reason,
        "OtherApi"
    );
}
