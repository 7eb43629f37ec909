//! Starting from a state that is old, outdated or lost.

use jiff::SignedDuration;
use rocm_agent_core::{Event, Saved, State};
use rocm_contract::verdict::Verdict::{
    Approved, Failed, Unhealthy, Unreviewed, Untested, Withheld,
};
use rocm_contract::{evidence::Evidence, probe::SUITE_VERSION};
use serde_json::{Value, json};

use crate::{
    fixtures::{
        DRIVER, HIP, HOST, IMAGE, NEW_HIP, approval, case, fail, found, gpu, id, partitions, pass,
        platform, results,
    },
    rig::Node,
};

/// Written by the first release. Never edit it: every later one must open it.
const FIRST_RELEASE: &str = include_str!("state-v1.json");

fn lost() -> Saved {
    Saved::Unreadable("cut off".into())
}

/// Whether `now` has all that `then` has. Fields may be added.
fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, value)| includes(&now[key], value))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| includes(now, then))
        }
        _ => now == then,
    }
}

fn first_release() -> Value {
    serde_json::from_str::<Value>(FIRST_RELEASE).unwrap()["state"].take()
}

/// The node that `state` describes, started from it with no API server.
fn upgraded(state: &Value) -> Node {
    upgraded_to_suite(1, state)
}

fn upgraded_to_suite(suite_version: u32, state: &Value) -> Node {
    let mut node = Node::off(serde_json::from_value(state["gpus"].clone()).unwrap());
    node.settings.suite_version = suite_version;
    node.gpus.retain(|gpu| !gpu.lost);
    node.set_ras(&id(1), 1, true);
    node.api_is_up = false;
    node.started.clear();
    node.start(Saved::Current(
        serde_json::from_value(state.clone()).unwrap(),
    ));
    node
}

#[test]
fn the_state_of_the_first_release_opens_whole_and_closes_no_gpu() {
    let mut state = first_release();
    let read: State = serde_json::from_value(state.clone()).unwrap();
    assert!(includes(&serde_json::to_value(read).unwrap(), &state));

    let mut node = upgraded_to_suite(SUITE_VERSION, &state);
    assert_eq!(node.verdicts(), [Approved, Failed, Unhealthy]);
    // The GPU that is closed for a failure gets no second chance by it.
    let job = node.job(HOST).unwrap();
    assert_eq!(
        job.devices().map(|gpu| &gpu.id).collect::<Vec<_>>(),
        [&id(1)]
    );
    let migrated = serde_json::to_value(node.state_on_disk()).unwrap();
    let fault = &state["faults"][id(3)];
    assert_eq!(migrated["chipFaults"][0]["cause"], fault["cause"]);
    (state["faults"], state["driver"]) = (json!({}), Value::Null);
    assert!(includes(&migrated, &state), "{migrated:#}");
}

#[test]
fn a_new_suite_tests_idle_gpus_again_in_the_background_and_closes_none() {
    let mut node = Node::proven(vec![gpu(1), gpu(2), gpu(3)]);
    node.run_pod(&id(1));
    node.settings.suite_version = 2;
    node.restart();
    let tested = |node: &mut Node| {
        let gpus = node.job(HOST).map(|job| job.gpus).unwrap_or_default();
        gpus.into_iter().map(|gpu| gpu.id).collect::<Vec<_>>()
    };
    assert_eq!(tested(&mut node), [id(2), id(3)]);
    assert_eq!(node.verdicts(), [Approved; 3]);
    node.run_pod(&id(2));

    // The new suite has a case that this whole platform fails.
    let new_results = |_: &_| {
        let mut new = results(1);
        new.conformance.suite_version = 2;
        new.conformance.failures[0].since = 2;
        found(new)
    };
    node.probe(HOST, HIP, new_results);
    assert_eq!((node.verdicts(), node.job(HOST)), (vec![Approved; 3], None));
    assert!(node.report.inconclusive.is_empty());
    node.end_pods();
    assert_eq!(tested(&mut node), [id(1), id(2)]);
    node.probe(HOST, HIP, new_results);
    node.restart();
    assert_eq!((node.verdicts(), node.job(HOST)), (vec![Approved; 3], None));
}

#[test]
fn a_test_that_the_first_release_owed_is_still_run_and_withholds_nothing() {
    let mut state = first_release();
    state["retest"]["askedAt"] = json!("2026-01-01T00:00:02Z");
    let mut node = upgraded(&state);
    assert_eq!(node.verdict(&id(1)), Approved);
    assert_eq!(
        node.job(HOST)
            .unwrap()
            .gpus
            .iter()
            .map(|gpu| &gpu.id)
            .collect::<Vec<_>>(),
        [&id(1)]
    );
}

#[test]
fn partitions_of_the_first_release_keep_their_passes_and_their_faults() {
    let mut gpus = partitions(1, 3);
    let mut state = serde_json::to_value(Node::proven(gpus.clone()).state_on_disk()).unwrap();
    for (at, gpu) in gpus.iter_mut().enumerate() {
        gpu.unique_id = Some(70 + at as u64);
        let results = state["evidence"].as_array_mut().unwrap().iter_mut();
        for result in results.filter(|result| result["id"] == gpu.id) {
            (result["chip"], result["address"], result["partition"]) =
                (json!(gpu.unique_id), json!(""), json!(0));
        }
    }
    (state["revision"], state["gpus"]) = (json!(0), json!(gpus));
    state["forgivenErrors"] = json!({id(1): 1});
    state["faults"] = json!({&gpus[2].id: {"cause": "gone", "goneSince": "2026-01-01T02:00:00Z"}});

    let mut node = upgraded(&state);
    assert_eq!(node.verdicts(), [Approved, Approved, Unhealthy]);
    assert_eq!(node.job(HOST).unwrap().gpus.len(), 1);
    node.probe(HOST, HIP, pass);
    assert_eq!(
        (node.verdicts(), node.report.faults.len()),
        (vec![Approved; 3], 0)
    );
}

/// The first GPU has failed an approved image, the second has given wrong answers, and the third had errors.
fn troubled() -> Node {
    let mut node = Node::proven([1, 2, 3, 4].map(gpu).into());
    node.review(approval(&platform(DRIVER), NEW_HIP));
    node.assign(IMAGE);
    node.probe(IMAGE, NEW_HIP, |gpu| {
        if gpu.id == id(1) {
            fail(gpu)
        } else {
            pass(gpu)
        }
    });
    node.retest(&[&id(2)]);
    node.probe(HOST, HIP, fail);
    node.probe(IMAGE, NEW_HIP, pass);
    node.set_ras(&id(3), 1, true);
    node.ras.clear();
    node
}

#[test]
fn failures_and_faults_outlive_the_loss_of_the_state_even_if_the_driver_loads_late() {
    let mut node = troubled();
    let gpus = std::mem::take(&mut node.gpus);
    node.start(lost());
    node.start(lost());
    node.restart();
    node.gpus = gpus;
    node.scan();
    assert_eq!(node.verdicts(), [Failed, Failed, Unhealthy, Untested]);
    node.probe(HOST, HIP, pass);
    assert_eq!(node.verdicts(), [Failed, Failed, Approved, Approved]);
    node.probe(IMAGE, NEW_HIP, pass);
    assert_eq!(node.verdicts(), [Approved, Failed, Approved, Approved]);
}

#[test]
fn a_lost_state_opens_nothing_before_the_contract_is_read_and_shows_until_every_gpu_is_tested() {
    let mut node = troubled();
    node.api_is_up = false;
    node.start(lost());
    assert_eq!(node.problems(), ["StateUnreadable"]);
    node.sync_reviews();
    node.probe(HOST, HIP, pass);
    assert_eq!(
        (node.verdicts(), node.problems()),
        (vec![Withheld; 4], vec![])
    );
    node.sync_contract();
    assert_eq!(node.verdicts(), [Failed, Failed, Unhealthy, Approved]);
}

#[test]
fn an_outdated_state_opens_only_what_the_api_server_confirms() {
    let mut node = Node::proven(vec![gpu(1), gpu(2), gpu(3)]);
    node.disk_is_full = true;
    node.retest(&[&id(1)]);
    node.probe(HOST, HIP, fail);
    for found in &mut node.contract.spec.evidence {
        found.ids.retain(|listed| *listed != id(3));
    }
    node.api_is_up = false;
    node.start(Saved::Outdated(node.state_on_disk()));
    assert_eq!(node.verdicts(), [Unreviewed; 3]);
    node.connect();
    assert_eq!(node.verdicts(), [Failed, Approved, Untested]);
    node.probe(HOST, HIP, pass);
    assert_eq!(
        node.verdicts(),
        [Failed, Approved, Approved],
        "the old request excuses nothing"
    );
}

#[test]
fn a_published_failure_outweighs_an_older_pass_and_not_a_newer_one() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.assign(IMAGE);
    let (before, mut published) = (node.state_on_disk(), None);
    for find in [fail, pass] {
        node.probe(IMAGE, HIP, find);
        published = published.or(Some(node.contract.spec.clone()));
        node.wait(1);
        node.retest(&[]);
        node.probe(HOST, HIP, pass);
    }
    node.probe(IMAGE, HIP, pass);
    let after = node.state_on_disk();
    for (state, verdict) in [(after, Approved), (before, Failed)] {
        node.contract.spec = published.clone().unwrap();
        node.start(Saved::Current(state));
        assert_eq!(node.verdicts(), [verdict]);
    }
}

#[test]
fn a_recalled_result_opens_no_gpu_though_its_failures_are_waived() {
    let mut node = Node::new(vec![gpu(1)]);
    node.reviews[0].waived_cases = vec![case(0)];
    node.sync_reviews();
    node.probe(HOST, HIP, fail);
    node.start(lost());
    assert_eq!(node.verdicts(), [Untested]);
}

#[test]
fn a_contract_that_is_made_again_gets_the_baseline_that_was_accepted() {
    let mut node = Node::proven(vec![gpu(1)]);
    assert_eq!(node.report.last_accepted, None);
    node.send(Event::Contract(None));
    assert!(node.report.last_accepted.is_some());
    assert_eq!(node.verdicts(), [Approved]);
}

#[test]
fn a_pass_in_an_outdated_state_is_confirmed_by_no_other_toolchain_or_combination() {
    let changes: [fn(&mut Evidence); 2] = [
        |found| found.toolchain_name = IMAGE.into(),
        |found| found.combination.toolchain.hip_version = NEW_HIP.into(),
    ];
    for change in changes {
        let mut node = Node::proven(vec![gpu(1)]);
        change(&mut node.contract.spec.evidence[0]);
        node.start(Saved::Outdated(node.state_on_disk()));
        assert_eq!(node.verdicts(), [Untested]);
    }
}

#[test]
fn each_of_several_absent_gpus_gets_its_failure_back() {
    let mut node = Node::new(vec![gpu(1), gpu(2)]);
    node.probe(HOST, HIP, fail);
    let gpus = std::mem::take(&mut node.gpus);
    node.start(lost());
    node.gpus = gpus;
    node.scan();
    assert_eq!(node.verdicts(), [Failed; 2]);
}

#[test]
fn a_failure_that_was_published_and_not_saved_replaces_a_pass_that_is_not_surely_later() {
    // By how many hours the clock moves between the two, and whether the agent knows that its state is outdated.
    for (hours, is_outdated) in [(1, false), (0, false), (-8, false), (-1, true)] {
        let mut node = Node::proven(vec![gpu(1)]);
        let with_the_pass = node.state_on_disk();
        node.now.wall += SignedDuration::from_hours(hours);
        node.retest(&[]);
        node.probe(HOST, HIP, fail);
        // As the first release wrote it, and with no request that would withhold the GPU anyway.
        (node.contract.spec.faults, node.contract.retest) = (Vec::new(), None);
        node.now.wall += SignedDuration::from_hours(2);
        node.start(if is_outdated {
            Saved::Outdated(with_the_pass)
        } else {
            Saved::Current(with_the_pass)
        });
        assert_eq!(node.verdicts(), [Failed], "{hours} hours");
    }
}

#[test]
fn that_a_failure_has_counted_is_recalled_too() {
    let mut node = Node::proven(vec![gpu(1)]);
    node.assign(IMAGE);
    node.probe(IMAGE, NEW_HIP, fail);
    let before_it_counted = node.state_on_disk();
    node.review(approval(&platform(DRIVER), NEW_HIP));
    node.reviews.pop();
    node.start(Saved::Current(before_it_counted));
    assert_eq!(node.verdicts(), [Failed]);
}

#[test]
fn the_first_releases_faults_and_failures_stay_with_their_own_gpus() {
    let without_unique_id = |bus| rocm_agent_core::Gpu {
        unique_id: None,
        ..gpu(bus)
    };
    let mut node = Node::new([1, 2, 3].map(without_unique_id).into());
    node.probe(HOST, HIP, |gpu| {
        if gpu.id == id(2) {
            fail(gpu)
        } else {
            pass(gpu)
        }
    });
    let mut old = serde_json::to_value(node.state_on_disk()).unwrap();
    old["revision"] = 0.into();
    old["faults"] = json!({id(3): {"cause": "RAS counts 1 uncorrectable error"}});

    node.api_is_up = false;
    node.start(Saved::Current(serde_json::from_value(old).unwrap()));
    assert_eq!(node.verdicts(), [Approved, Failed, Unhealthy]);
}
