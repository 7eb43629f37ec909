use std::collections::BTreeSet;

use rocm_contract::{
    evidence::summarize,
    image::{Image, Pattern},
    labels::platform_label,
    node::NodeReport,
    overrides::Overrides,
    review::{Decision, Review, Standings},
    steering::{Catalog, NodeKind, bears_on_catalog, label_is_safe},
    toolchains::{Declared, Need, NoSuchToolchain, Observed, by_image_name, by_label},
};

use crate::fixtures::{
    approval, approving, combination, day, group, node, platform, tested, toolchain,
};

fn approved(gfx: &str, hip: &str) -> Review {
    approval(&combination(gfx, hip))
}

fn revoked(gfx: &str, hip: &str) -> Review {
    Review {
        decision: Decision::Revoked,
        ..approved(gfx, hip)
    }
}

/// The tag `base:1` has moved from HIP 6.3 to 6.4. The former is approved on gfx942 and gfx90a, beside `more` reviews.
fn catalog(more: &[Review], nodes: &[NodeReport]) -> Catalog {
    let seen = |hip, digest: &str| Observed {
        toolchain: toolchain(hip),
        image_digest: Some(digest.to_owned()),
    };
    let base = Declared {
        name: "base".to_owned(),
        image: Image::parse("base:1"),
        workload_images: vec![Pattern::parse("team/*:rocm6*")],
        observed: vec![seen("6.4", "sha256:new"), seen("6.3", "sha256:old")],
        builds: Vec::new(),
        is_being_read: false,
    };
    let usual = [approved("gfx942", "6.3"), approved("gfx90a", "6.3")];
    Catalog::new(
        vec![base],
        Standings::at(day(0), 1, usual.iter().chain(more)),
        nodes,
    )
}

fn needs_of<'a>(catalog: &'a Catalog, image: &str, label: Option<&str>) -> BTreeSet<Need<'a>> {
    let named = by_image_name(&catalog.toolchains, image, label);
    let labelled = label
        .filter(|_| named.is_empty())
        .map(|label| by_label(&catalog.toolchains, label).expect("the label names a toolchain"));
    named.into_iter().chain(labelled).collect()
}

/// The targets that a container may go to, or `None` if its toolchain is unknown.
fn targets(catalog: &Catalog, image: &str, label: Option<&str>) -> Option<String> {
    let needs = needs_of(catalog, image, label);
    let platforms = catalog.allowed(&needs).into_values().flatten();
    (!needs.is_empty()).then(|| {
        platforms
            .map(|one| one.gfx.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    })
}

const BOTH: Option<&str> = Some("gfx90a gfx942");
const NOWHERE: Option<&str> = Some("");

#[test]
fn a_moved_tag_moves_only_the_pods_that_name_it() {
    let catalog = catalog(&[], &[]);
    for (image, label, expected) in [
        ("base:1", None, NOWHERE),
        ("base@sha256:old", None, BOTH),
        ("team/model:rocm6", None, BOTH),
        ("other", Some("base"), BOTH),
        ("other", None, None),
        ("base:2", None, None),
        ("other:1@sha256:any", None, None),
    ] {
        assert_eq!(
            targets(&catalog, image, label).as_deref(),
            expected,
            "{image}"
        );
    }
    assert_eq!(by_label(&catalog.toolchains, "typo"), Err(NoSuchToolchain));
}

#[test]
fn approving_a_moved_tag_on_one_platform_refuses_nothing_on_another() {
    let catalog = catalog(&[approved("gfx942", "6.4")], &[]);
    assert_eq!(targets(&catalog, "team/model:rocm6", None).as_deref(), BOTH);
    assert_eq!(targets(&catalog, "base:1", None).as_deref(), Some("gfx942"));
}

#[test]
fn the_newest_reviewed_version_decides_for_an_image_built_on_a_tag() {
    let built_on =
        |more: &[Review]| targets(&catalog(more, &[]), "team/model:rocm6", None).unwrap();
    assert_eq!(built_on(&[revoked("gfx942", "6.4")]), "gfx90a");
    assert_eq!(built_on(&[revoked("gfx942", "6.3")]), "gfx90a");
    assert_eq!(
        built_on(&[revoked("gfx942", "6.3"), approved("gfx942", "6.4")]),
        "gfx90a gfx942"
    );
}

#[test]
fn no_spelling_of_an_image_and_no_label_gets_round_a_revocation() {
    let host = Review {
        toolchain_name: Some("host".to_owned()),
        ..approved("gfx942", "7.0")
    };
    let catalog = catalog(
        &[revoked("gfx942", "6.3"), revoked("gfx90a", "6.3"), host],
        &[],
    );
    assert_eq!(
        targets(&catalog, "other", Some("host")).as_deref(),
        Some("gfx942")
    );
    for image in [
        "team/app:rocm6.3",
        "team/app:rocm6.3@sha256:any",
        "base:1@sha256:any",
        "mirror.example/copy@sha256:old",
        "mirror.example/copy:7@sha256:old",
    ] {
        for label in [None, Some("host")] {
            assert_eq!(
                targets(&catalog, image, label).as_deref(),
                NOWHERE,
                "{image}"
            );
        }
    }
}

#[test]
fn the_label_chooses_between_toolchains_that_share_an_image_and_without_it_both_count() {
    let mut catalog = catalog(&[], &[]);
    let mut other = catalog.toolchains[0].clone();
    other.name = "other".to_owned();
    other.observed.reverse();
    catalog.toolchains.push(other);
    assert_eq!(targets(&catalog, "base:1", Some("other")).as_deref(), BOTH);
    assert_eq!(
        targets(&catalog, "base:1", Some("base")).as_deref(),
        NOWHERE
    );
    assert_eq!(targets(&catalog, "base:1", None).as_deref(), NOWHERE);
}

#[test]
fn host_is_what_the_nodes_have_whatever_name_its_review_bears() {
    let (approved, changed) = (
        node(&combination("gfx942", "6.3"), 1),
        node(&combination("gfx942", "7.0"), 1),
    );
    assert_eq!(
        targets(&catalog(&[], &[]), "any", Some("host")).as_deref(),
        NOWHERE
    );
    let catalog = catalog(&[], &[approved.clone(), changed.clone()]);
    assert_eq!(targets(&catalog, "any", Some("host")).as_deref(), BOTH);
    assert_eq!(
        catalog.approved_hosts(),
        [approved.main_fingerprint().unwrap()]
    );

    let needs = needs_of(&catalog, "any", Some("host"));
    let missing = |report: &NodeReport| catalog.missing_on(&NodeKind::of(report).unwrap(), &needs);
    assert_eq!(missing(&approved), None);
    assert!(
        missing(&changed)
            .unwrap()
            .contains(&changed.main_fingerprint().unwrap())
    );
    let bare = NodeReport {
        toolchains: Vec::new(),
        ..approved.clone()
    };
    assert_eq!(missing(&bare).unwrap(), "the node has no ROCm of its own");

    assert!(
        bears_on_catalog(Some(&approved), Some(&changed)) && bears_on_catalog(None, Some(&bare))
    );
    assert!(!bears_on_catalog(
        Some(&approved),
        Some(&node(&combination("gfx942", "6.3"), 8))
    ));
}

#[test]
fn a_pod_that_sets_an_override_is_another_combination() {
    let mut with_xnack = combination("gfx942", "6.3");
    with_xnack.toolchain.xnack = Some("1".to_owned());
    let named_host = Review {
        toolchain_name: Some("host".to_owned()),
        ..approved("gfx90a", "6.3")
    };
    let catalog = catalog(
        &[approval(&with_xnack), named_host],
        &[node(&combination("gfx942", "6.3"), 1)],
    );
    for (image, label) in [("team/a:rocm6", None), ("any", Some("host"))] {
        let allowed = |xnack: &str| {
            let mut need = needs_of(&catalog, image, label).pop_first().unwrap();
            need.overrides = Overrides::among([("HSA_XNACK".to_owned(), xnack.to_owned())]);
            catalog
                .allowed(&[need].into())
                .into_keys()
                .collect::<Vec<_>>()
        };
        assert_eq!(allowed("1"), [platform("gfx942").id()]);
        assert_eq!(allowed("0"), [""; 0]);
    }
}

#[test]
fn a_node_with_several_platforms_matches_when_all_are_approved() {
    let with_second = |gfx| {
        let mut report = node(&combination("gfx942", "6.3"), 1);
        report.devices.push(group(&platform(gfx), 1..2));
        report
    };
    let nodes = [with_second("gfx90a"), with_second("gfx1100")];
    let catalog = catalog(&[], &nodes);
    let needs = needs_of(&catalog, "team/a:rocm6", None);
    let whole_set = platform_label(&nodes[0].platforms()).unwrap();
    assert_eq!(
        catalog.allowed(&needs).into_keys().collect::<Vec<_>>(),
        [platform("gfx90a").id(), platform("gfx942").id(), whole_set]
    );
    let missing = nodes
        .each_ref()
        .map(|report| catalog.missing_on(&NodeKind::of(report).unwrap(), &needs));
    assert!(
        missing[0].is_none()
            && missing[1]
                .as_ref()
                .unwrap()
                .contains("on gfx1100 needs a review")
    );
}

#[test]
fn a_held_label_is_safe_only_if_it_draws_nothing_unapproved() {
    let standings = approving(&[
        combination("gfx942", "6.3"),
        combination("gfx90a", "6.3"),
        combination("gfx1101", "7.0"),
    ]);
    let is_safe = |label: &str, gfx| label_is_safe(&standings, label, &[&platform(gfx)].into());
    assert!(is_safe(&platform("gfx942").id(), "gfx90a"));
    assert!(!is_safe(&platform("gfx942").id(), "gfx1100"));
    assert!(!is_safe("set-0123", "gfx90a"));
}

#[test]
fn a_toolchain_that_fails_where_the_reviewed_one_passes_is_refused_but_not_for_a_faulty_gpu() {
    let own = combination("gfx942", "7.0");
    let named_host = Review {
        toolchain_name: Some("host".to_owned()),
        ..approval(&own)
    };
    let report = |host_fails: &[&str], base_fails: &[&str]| {
        let mut under_base = tested(0, &own, base_fails);
        under_base.toolchain_name = "base".to_owned();
        NodeReport {
            evidence: summarize(&[tested(0, &own, host_fails), under_base]),
            ..node(&own, 1)
        }
    };
    let missing = |report: NodeReport, label| {
        let mut catalog = catalog(
            std::slice::from_ref(&named_host),
            std::slice::from_ref(&report),
        );
        catalog.toolchains[0].observed[0].toolchain = own.toolchain.clone();
        catalog.missing_on(
            &NodeKind::of(&report).unwrap(),
            &needs_of(&catalog, "any", Some(label)),
        )
    };
    assert!(
        missing(report(&[], &["fma"]), "base")
            .unwrap()
            .contains("base fails its tests on gfx942")
    );
    assert_eq!(missing(report(&[], &["fma"]), "host"), None);
    assert_eq!(missing(report(&[], &[]), "base"), None);
    assert_eq!(missing(report(&["fma"], &["fma"]), "base"), None);
    assert!(bears_on_catalog(
        Some(&report(&[], &["fma"])),
        Some(&report(&[], &[]))
    ));
}

#[test]
fn a_toolchain_that_is_pinned_by_digest_does_not_vouch_for_its_tag() {
    let mut catalog = catalog(&[], &[]);
    catalog.toolchains[0].image = Image::parse("base:1@sha256:old");
    for image in ["base:1", "base:1@sha256:other"] {
        assert_eq!(targets(&catalog, image, None), None, "{image}");
    }
}

#[test]
fn approving_is_suggested_only_in_a_form_that_would_work() {
    let own = combination("gfx942", "6.4");
    let step = |reviews: &[Review], report: &NodeReport| {
        let catalog = catalog(reviews, std::slice::from_ref(report));
        let needs = needs_of(&catalog, "base:1", None);
        let kind = NodeKind::of(report).unwrap();
        catalog.missing_on(&kind, &needs).unwrap()
    };
    let with = |evidence| NodeReport {
        evidence,
        ..node(&own, 1)
    };
    let (passed, untested) = (node(&own, 1), with(Vec::new()));
    let failed = with(summarize([&tested(0, &own, &["fma"])]));
    let approve = format!("kubectl rocm approve {} --reason TEXT", own.fingerprint());
    assert!(step(&[], &passed).ends_with(&format!("({approve})")));
    for (report, cause) in [(&untested, "has been tested"), (&failed, "every GPU fails")] {
        let step = step(&[], report);
        assert!(step.contains(cause) && !step.contains("approve"), "{step}");
    }
    let ended = Review {
        expires_at: Some(day(0)),
        ..approval(&own)
    };
    assert!(step(&[ended], &passed).ends_with(&format!("({approve} --expires WHEN)")));
    assert!(bears_on_catalog(Some(&untested), Some(&passed)));
}
