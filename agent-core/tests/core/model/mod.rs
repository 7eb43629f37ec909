//! Random histories of a node. After every step, what the core offers is checked against an independent account.

mod account;
mod pods;
mod steps;
mod world;

use std::collections::BTreeSet;

use proptest::{
    collection::vec,
    test_runner::{TestCaseError, TestRunner},
};
use rocm_contract::verdict::Verdict;

use self::{
    account::Promise,
    steps::{DEVICES, Link, Outcome, Step, step},
    world::{World, approve, number},
};
use crate::fixtures::{HIP, HOST, IMAGE, NEW_HIP, seeded};

/// The variable of this name asks for more, or fewer.
const HISTORIES: u32 = 2000;
const STEPS: usize = 40;

/// Steps that give no reason to doubt a GPU.
fn is_harmless(step: Step, world: &World) -> bool {
    match step {
        Step::Probe(_, outcome) => outcome == Outcome::Inconclusive,
        Step::Restart { .. } => !world.node.disk_is_full && world.account.link == Link::Up,
        Step::Allocate(_)
        | Step::AllocateAcross(_)
        | Step::Lossy(_)
        | Step::StartContainer(_)
        | Step::Retest(_)
        | Step::Firmware(_)
        | Step::TagMoves(_)
        | Step::DiskFills
        | Step::EndLeaks => true,
        _ => false,
    }
}

/// By device. None for one that the agent does not know of.
fn verdicts(world: &World) -> Vec<Option<Verdict>> {
    let node = &world.node;
    let is_listed = |id: &String| {
        node.report
            .devices
            .iter()
            .any(|group| group.ids.contains(id))
    };
    let ids = world.gpus.iter().map(|gpu| &gpu.id);
    ids.map(|id| is_listed(id).then(|| node.verdict(id)))
        .collect()
}

/// Returns the promises that alone kept some GPU closed.
fn take_and_check(world: &mut World, step: Step) -> BTreeSet<Promise> {
    let (before, is_harmless) = (verdicts(world), is_harmless(step, world));
    world.take(step);
    let mut decisive = BTreeSet::new();
    for (device, verdict) in verdicts(world).into_iter().enumerate() {
        let broken = world.account.broken_by_opening(device);
        let is_open = verdict == Some(Verdict::Approved);
        assert!(
            !is_open || broken.is_empty(),
            "device {device} is offered against {broken:?}"
        );
        if is_harmless && before[device] == Some(Verdict::Approved) {
            let stays_good = is_open || verdict == Some(Verdict::Withheld);
            assert!(
                stays_good,
                "device {device} was closed for nothing, as {verdict:?}"
            );
        }
        // A GPU at fault has had no test since, so that promise never stands alone.
        let others = broken
            .iter()
            .filter(|promise| **promise != Promise::Healthy);
        if others.count() == 1 {
            decisive.extend(broken);
        }
    }
    if world.was_refused_for_link && world.account.link_is_bad() {
        decisive.insert(Promise::NoBadLinkInOnePod);
    }
    // No bad link closes a GPU here, and none keeps one from pods before it has cost a pod.
    for closed in &world.node.report.closed {
        let is_for_link = closed.message.contains(" link");
        let is_allowed = world.was_refused_for_link && closed.reason == Verdict::Withheld;
        assert!(!is_for_link || is_allowed, "{closed:?}");
    }
    for (job, on) in &world.node.jobs {
        for gpu in job.devices().filter(|gpu| on.contains(&gpu.id)) {
            let is_on_chip = |device: &usize| device / 2 == number(gpu) / 2;
            let mut active = world.pods.iter().filter(|(_, pod)| pod.is_active);
            assert!(
                !active.any(|(device, _)| is_on_chip(device)),
                "a probe is beside a pod"
            );
            assert!(
                !world.leaks.iter().any(is_on_chip),
                "a probe is beside a process"
            );
        }
    }
    decisive
}

/// Whatever has happened, the documented remedies open every GPU again.
fn mend_and_check(world: &mut World) {
    let mut remedies = vec![
        Step::Api(Link::Up),
        Step::Repair(0),
        Step::Repair(1),
        Step::EndLeaks,
        Step::Lossy(false),
    ];
    remedies.extend((0..DEVICES).map(|device| Step::EndPod {
        device,
        leaks: false,
    }));
    remedies.extend(vec![Step::DeleteReview(0); world.review_count()]);
    let driver = world.account.driver;
    remedies.extend([
        approve(driver, HIP),
        approve(driver, NEW_HIP),
        Step::OperatorRelabels,
    ]);
    let probes = [
        Step::Probe(HOST, Outcome::Pass),
        Step::Probe(IMAGE, Outcome::Pass),
    ];
    remedies.extend([Step::Wait(60), Step::Retest(None)]);
    remedies.extend(probes.repeat(4));
    for step in remedies {
        take_and_check(world, step);
    }
    assert_eq!(
        verdicts(world),
        [Some(Verdict::Approved); DEVICES],
        "{:#?}",
        world.node.report.closed
    );
    world.was_refused_for_link = false;
    world.take(Step::AllocateAcross([0, 2]));
    assert_eq!(world.pods.len(), 2, "{:#?}", world.node.report.links);
}

#[test]
fn every_promise_holds_after_every_step_of_random_histories() {
    let histories = std::env::var("HISTORIES").map_or(HISTORIES, |count| count.parse().unwrap());
    let decisive = std::sync::Mutex::new(BTreeSet::new());
    let outcome = TestRunner::new(seeded(histories)).run(&vec(step(), 1..STEPS), |history| {
        let mut world = World::new();
        let mut seen = BTreeSet::new();
        for step in history {
            seen.extend(take_and_check(&mut world, step));
        }
        mend_and_check(&mut world);
        decisive.lock().unwrap().extend(seen);
        Ok::<_, TestCaseError>(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    let decisive = decisive.into_inner().unwrap();
    assert!(
        decisive.len() == 10 || histories < HISTORIES,
        "a promise was never put to the test; these were: {decisive:?}"
    );
}
