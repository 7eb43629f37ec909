//! `cordon`, `history`, `bundle` and `retest`, with the test playing the agent.

use std::{fs::File, io::Read, thread};

use flate2::read::GzDecoder;
use rocm_mock_api::until;
use serde_json::{Value, json};

use super::{Ran, Rig};

const ADDRESS: &str = "0000:05:00.0";
const ESCAPE: &str = "\u{1b}[2J";

fn with_history() -> Rig {
    let rig = Rig::new();
    let at = "2026-01-01T00:00:00Z";
    let test = |digest: &str, failures: Value| json!({"at": at, "id": "gpu0", "toolchainName": "host", "seed": 7, "recordDigest": digest, "failures": failures});
    let card = json!({
        "address": ADDRESS,
        "ids": ["gpu0"],
        "serialNumber": "692251001124",
        "entries": [{"at": at, "kind": "Cordoned", "by": "alice", "message": format!("NaNs{ESCAPE} at https://me:hunter2@ci/1")}],
        "pods": [
            {"pod": "team/cleared", "from": at, "until": at, "passedSince": true},
            {"pod": "team/train", "from": at, "inDoubt": true},
        ],
        "failedAt": at,
        "lastFailure": test("bad", json!([{"case": "chip.f32", "since": 1}, {"case": "x; reboot", "since": 1}])),
        "passBeforeFailure": test("good", json!([])),
    });
    let spec = json!({"cards": [card], "records": {"bad": "the failing record", "good": "the passing record"}});
    rig.api.put(
        "rocmhistories",
        json!({"metadata": {"name": "faulty"}, "spec": spec}),
    );
    rig
}

/// Runs the command, and gives `agent` the annotation with this `key` once the node has it.
fn answered(rig: &Rig, arguments: &str, key: &str, agent: impl FnOnce(&str)) -> Ran {
    let annotation =
        || rig.api.get("rocmcontracts", "faulty")["metadata"]["annotations"][key].take();
    let before = annotation();
    thread::scope(|scope| {
        let command = scope.spawn(|| rig.run(arguments));
        agent(
            until(key, annotation, |now| *now != before)
                .as_str()
                .unwrap(),
        );
        command.join().unwrap()
    })
}

#[test]
fn a_cordon_is_signed_waits_for_the_agent_and_names_the_running_pod() {
    let (rig, key) = (with_history(), "rocmcontract.io/cordon.0000-05-00.0");
    let ran = answered(
        &rig,
        "cordon faulty --gpu gpu0 --reason NaNs",
        key,
        |order| {
            assert!(order.ends_with(" cordon NaNs by=mock"), "{order}");
            let cordon = json!({"address": ADDRESS, "by": "mock", "reason": "NaNs"});
            rig.api.merge(
                "rocmcontracts",
                "faulty",
                &json!({"spec": {"cordons": [cordon]}}),
            );
        },
    );
    assert_eq!(
        ran.stdout,
        "node/faulty: GPU 0000:05:00.0 cordoned\n  pod team/train is running on it, and is left alone\n"
    );
    for (arguments, words) in [
        (
            "uncordon faulty --gpu gpu0 --timeout 1s",
            "has not confirmed the request",
        ),
        ("cordon faulty --gpu gpu9 --reason why", "has no GPU gpu9"),
        (
            "cordon faulty --gpu gpu0 --reason=",
            "expected 1 to 200 characters",
        ),
        ("retest faulty --soak 10", "expected a time with its unit"),
        ("history faulty --gpu gpu9", "has had no GPU gpu9"),
        ("history good", "no node named good has a history"),
    ] {
        let ran = rig.run(arguments);
        assert!(
            ran.status == 2 && ran.stderr.contains(words),
            "{arguments}: {}",
            ran.stderr
        );
    }
}

#[test]
fn a_retest_that_waits_exits_with_its_result() {
    let rig = with_history();
    for (stage, status) in [("Passed", 0), ("Failed", 1), ("Inconclusive", 2)] {
        let ran = answered(
            &rig,
            "retest faulty --soak 90m --wait",
            "rocmcontract.io/retest",
            |request| {
                assert!(request.ends_with(" soak=1h30m by=mock"), "{request}");
                let gpus = json!([{"ids": ["gpu0"], "stage": stage, "message": format!("SIMD 1{ESCAPE}")}]);
                let retest = json!({"request": request, "gpus": gpus});
                rig.api.merge(
                    "rocmhistories",
                    "faulty",
                    &json!({"spec": {"retest": retest}}),
                );
            },
        );
        assert_eq!(ran.status, status, "{}", ran.stderr);
        for text in [ran.stdout, ran.stderr] {
            assert!(text.contains("SIMD 1") && !text.contains(ESCAPE), "{text}");
        }
    }
    let ran = rig.run("retest faulty --wait --timeout 0s");
    assert!(
        ran.status == 2 && ran.stdout.contains("Waiting"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_selector_tests_the_nodes_that_match_it() {
    let rig = Rig::new();
    for (name, pool) in [("good", "new"), ("radeon", "old"), ("cpu", "new")] {
        rig.api.put(
            "nodes",
            json!({"metadata": {"name": name, "labels": {"pool": pool}}}),
        );
    }
    let said = rig.run("retest -l pool=new").stdout;
    assert!(
        said.starts_with("node/good: ") && said.lines().count() == 1,
        "{said}"
    );
    assert!(
        rig.run("retest -l pool=none")
            .stderr
            .contains("no node with a GPU matches")
    );
}

#[test]
fn the_history_lists_the_pods_in_doubt_in_plain_text() {
    let said = with_history()
        .run("history node/faulty --gpu 692251001124")
        .stdout;
    let (events, doubts) = said.split_once("Results in doubt").unwrap();
    assert!(
        events.contains("alice") && events.contains("team/cleared") && !said.contains(ESCAPE),
        "{said}"
    );
    assert!(
        doubts.contains("team/train") && !doubts.contains("team/cleared"),
        "{said}"
    );
}

#[test]
fn a_bundle_has_both_records_and_the_command_and_no_secret_and_says_what_it_lacks() {
    let rig = with_history();
    let env =
        json!([{"name": "HF_TOKEN", "value": "hunter2"}, {"name": "HSA_XNACK", "value": "1"}]);
    rig.api.put(
        "rocmtoolchains",
        json!({"metadata": {"name": "torch"}, "spec": {"image": "torch:1", "env": env}}),
    );
    rig.api.refuse("list", "events", 403);
    let out = rig.home.path().join("bundle.tar.gz");
    let ran = rig.run(&format!("bundle faulty --out {}", out.display()));
    let (held, left_out) = ran.stdout.split_once("LEFT OUT").expect(&ran.stderr);
    assert!(left_out.contains("events.json"), "{left_out}");

    let mut all = String::new();
    for entry in tar::Archive::new(GzDecoder::new(File::open(&out).unwrap()))
        .entries()
        .unwrap()
    {
        let mut entry = entry.unwrap();
        let path = entry
            .path()
            .unwrap()
            .display()
            .to_string()
            .replace("rocm-bundle/", "");
        assert!(path == "README.txt" || held.contains(&path), "{path}");
        entry.read_to_string(&mut all).unwrap();
    }
    for text in [
        "the failing record",
        "the passing record",
        "692251001124",
        "HSA_XNACK",
        "\nrocm-probe conformance --device gpu0 --seed 7 --case chip.f32\n",
    ] {
        assert!(all.contains(text), "no {text} in {all}");
    }
    assert!(!all.contains("hunter2") && !all.contains(ESCAPE), "{all}");
    assert!(
        rig.api
            .requests()
            .iter()
            .all(|request| request.plural != "secrets")
    );
    assert!(
        rig.run(&format!("bundle --out {}", out.display()))
            .stdout
            .contains("contracts.json")
    );
}

#[test]
fn no_gpu_is_called_offered_on_a_node_without_an_agent() {
    let rig = Rig::new();
    rig.api.merge(
        "rocmcontracts",
        "good",
        &json!({"spec": {"offered": ["gpu0", "gpu1"], "closed": null}}),
    );
    let labels =
        json!({"app.kubernetes.io/name": "rocm-contract", "app.kubernetes.io/component": "agent"});
    let mut pod = json!({
        "metadata": {"name": "agent", "namespace": "rocm-contract", "labels": labels},
        "spec": {"nodeName": "good", "containers": []},
    });
    rig.api.put("pods", pod.clone());
    let said = rig.run("explain node/good").stdout;
    assert!(
        said.contains("0 of 2") && said.contains("no agent runs"),
        "{said}"
    );
    assert!(rig.run("status").stdout.contains("NoAgent"));

    pod["status"] = json!({
        "containerStatuses": [{"name": "agent", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}}],
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    rig.api.put("pods", pod);
    let said = rig.run("explain node/good").stdout;
    assert!(
        said.contains("2 of 2") && !said.contains("no agent"),
        "{said}"
    );
}
