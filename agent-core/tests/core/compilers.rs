//! Two builds of one compiler version.

use rocm_agent_core::{Gpu, Saved};
use rocm_contract::{
    probe::Finding,
    review::Review,
    verdict::Verdict::{Approved, Unreviewed, Untested},
};

use crate::{
    fixtures::{DRIVER, HIP, HOST, IMAGE, approval, found, gpu, pass, platform, results},
    rig::Node,
};

const FIRST: &str = "aaaaaaaaaaaaaaaa";
const SECOND: &str = "bbbbbbbbbbbbbbbb";

fn pass_with(build: &'static str) -> impl Fn(&Gpu) -> Finding {
    move |_| {
        let mut tested = results(0);
        tested.conformance.compiler_build = Some(build.into());
        found(tested)
    }
}

fn approval_of(build: &str) -> Review {
    Review {
        compiler_build: Some(build.into()),
        ..approval(&platform(DRIVER), HIP)
    }
}

/// Tested with that build of the host's compiler, and not reviewed.
fn tested_with(build: &'static str) -> Node {
    let mut node = Node::off(vec![gpu(1)]);
    node.host_build = Some(build);
    node.reviews.clear();
    node.start(Saved::Absent);
    node.probe(HOST, HIP, pass_with(build));
    node
}

#[test]
fn an_approval_opens_its_own_build_and_gives_another_a_fingerprint_to_approve() {
    let (mut same, mut other) = (tested_with(FIRST), tested_with(SECOND));
    let plain = approval_of(FIRST).fingerprint;
    assert_eq!(other.report.evidence[0].fingerprint, plain);
    other.reviews.push(approval_of(FIRST));
    assert_eq!(
        other.verdicts_elsewhere(),
        [Unreviewed],
        "before the agent has heard of it"
    );
    other.sync_reviews();
    same.review(approval_of(FIRST));
    assert_eq!(
        (same.verdicts(), other.verdicts()),
        (vec![Approved], vec![Unreviewed])
    );
    assert_eq!(same.report.evidence[0].fingerprint, plain);

    let own = other.report.evidence[0].clone();
    assert_eq!(
        own.combination.toolchain.compiler_version,
        Some(format!("19.1+{SECOND}"))
    );
    other.review(Review {
        fingerprint: own.fingerprint,
        combination: own.combination,
        ..approval_of(SECOND)
    });
    assert_eq!(other.verdicts(), [Approved]);

    other.reviews.remove(0);
    other.restart();
    assert_eq!(
        (other.verdicts(), other.job(HOST).is_some()),
        (vec![Approved], false)
    );
}

#[test]
fn a_compiler_that_is_replaced_on_the_node_is_another_combination() {
    let mut node = tested_with(FIRST);
    node.review(approval_of(FIRST));
    node.host_build = Some(SECOND);
    node.scan();
    assert_eq!(node.verdicts(), [Untested]);
    node.probe(HOST, HIP, pass_with(SECOND));
    assert_eq!(
        (node.verdicts(), node.job(HOST).is_some()),
        (vec![Unreviewed], false)
    );
}

#[test]
fn a_tag_that_moves_to_another_build_closes_no_gpu_and_is_not_approved() {
    let mut node = Node::off(vec![gpu(1)]);
    (node.host_hip, node.reviews) = (None, vec![approval_of(FIRST)]);
    node.start(Saved::Absent);
    node.assign(IMAGE);
    node.probe(IMAGE, HIP, pass_with(FIRST));
    node.wait(168 * 3600);
    node.probe(IMAGE, HIP, pass_with(SECOND));
    assert_eq!(
        (node.verdicts(), node.job(IMAGE).is_some()),
        (vec![Approved], false)
    );
    let now = node.report.toolchains[0].toolchain.compiler_version.clone();
    assert_eq!(now, Some(format!("19.1+{SECOND}")));
}

#[test]
fn results_and_reviews_that_name_no_build_stand() {
    let mut node = Node::new(vec![gpu(1)]);
    node.probe(HOST, HIP, pass);
    node.host_build = Some(FIRST);
    node.restart();
    assert_eq!(
        (node.verdicts(), node.job(HOST).is_some()),
        (vec![Approved], false)
    );

    // Another platform's approval of one build leaves this one's alone, though a new build is tested.
    let elsewhere = approval(&platform("6.0.0"), HIP);
    node.review(Review {
        compiler_build: Some(SECOND.into()),
        ..elsewhere
    });
    node.wait(168 * 3600);
    node.probe(HOST, HIP, pass_with(FIRST));
    node.host_build = Some("cccccccccccccccc");
    node.scan();
    assert_eq!(
        (node.verdicts(), node.job(HOST).is_some()),
        (vec![Approved], true)
    );
}
