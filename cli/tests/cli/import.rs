//! Reviews that are written before their nodes exist.

use std::fs;

use kubectl_rocm::{Cluster, import::Imported};
use proptest::prelude::*;
use rocm_contract::seal;
use serde_json::{Value, json};

use crate::{
    fleet::{after, approved, cluster, node, revocation, seeded, settle},
    program::Rig,
};

const H100: &str = include_str!("../../../docs/records/h100.json");

/// Another cluster, whose one node has a platform that the rig's lacks.
fn staging() -> Cluster {
    let mut report = node("gfx950", &[&[]]);
    report.evidence[0].conformance.compiler_build = Some("aaaa".into());
    report.evidence[0].conformance.suite_version = 3;
    cluster([("staging", report)])
}

/// A real record, made over to that platform, with its first case as given.
fn record(status: &str) -> Value {
    let found = &staging().nodes["staging"].report.evidence[0];
    let mut record: Value = serde_json::from_str(H100).unwrap();
    record["combination"] = json!(found.combination);
    record["fingerprint"] = json!(found.fingerprint);
    record["cases"][0]["status"] = json!(status);
    record["digest"] = json!(seal::digest(&record));
    record
}

fn exports(cluster: &Cluster) -> [Value; 3] {
    let contract = json!({"kind": "RocmContract", "spec": cluster.nodes["staging"].report});
    let reviews = cluster.reviews.values();
    let reviews: Vec<Value> = reviews
        .map(|one| json!({"kind": "RocmReview", "spec": one}))
        .collect();
    [
        json!({"kind": "List", "items": [contract]}),
        json!({"kind": "List", "items": reviews}),
        json!(cluster.matrix()),
    ]
}

fn with_file(text: &str) -> Rig {
    let rig = Rig::new();
    fs::write(rig.home.path().join("file"), text).unwrap();
    rig
}

#[test]
fn a_record_approves_its_combination_which_opens_the_node_when_it_comes() {
    let record = record("pass");
    let saved = format!("\u{feff}\r\n{record:#}").replace('\n', "\r\n");
    let rig = with_file(&saved);
    let said = rig.succeed("approve -f file --toolchain Host --reason a");
    assert!(
        said.contains("cases of suite 2, from file") && said.contains("Each GPU must pass"),
        "{said}"
    );
    let spec = rig.api.list("rocmreviews")[0]["spec"].take();
    assert_eq!(
        (&spec["recordDigest"], &spec["toolchainName"]),
        (&record["digest"], &json!("host"))
    );
    let mut later = staging();
    later.add_review("any", &spec);
    settle(&mut later);
    assert_eq!(later.nodes["staging"].report.offered, ["gpu0"]);

    // It can be renewed, and seconded, with neither the file nor the node.
    let fingerprint = spec["fingerprint"].as_str().unwrap();
    rig.succeed(&format!("approve {fingerprint} --as bob --reason b"));
    assert_eq!(
        rig.api.list("rocmreviews")[1]["spec"]["recordDigest"],
        record["digest"]
    );
}

#[test]
fn each_kind_of_export_approves_the_same_suite_and_compiler_and_a_revocation_there_none() {
    let open = approved(&staging(), "staging");
    for export in exports(&open) {
        let rig = with_file(&serde_saphyr::to_string(&export).unwrap());
        rig.succeed("approve -f file --reason a");
        let spec = rig.api.list("rocmreviews")[0]["spec"].take();
        assert_eq!(
            json!([
                spec["combination"]["platform"]["gfx"],
                spec["suiteVersion"],
                spec["compilerBuild"],
                spec["toolchainName"],
                spec["authorship"]
            ]),
            json!(["gfx950", 3, "aaaa", "host", {"createdBy": "mock"}])
        );
    }
    for export in exports(&after(&open, &revocation(&open, "staging"))) {
        let ran = with_file(&export.to_string()).run("approve -f file --reason a");
        assert!(
            ran.status == 1 && ran.stderr.contains("is revoked in the cluster that"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_file_that_proves_nothing_is_refused_with_the_cause() {
    let mut edited = record("fail");
    edited["cases"][0]["status"] = json!("pass");
    let mut relabelled = exports(&staging())[0].clone();
    relabelled["items"][0]["spec"]["evidence"][0]["combination"]["platform"]["gfx"] = json!("gfx1");
    let first_case = edited["cases"][0]["name"].as_str().unwrap();
    for (text, cause) in [
        (
            record("fail").to_string(),
            &*format!("--waive {first_case}"),
        ),
        (record("assembled").to_string(), "no GPU passes"),
        (edited.to_string(), "was changed after it was made"),
        (relabelled.to_string(), "the fields of rocmhip-"),
        (H100.to_owned(), "only an AMD GPU under ROCm"),
        (
            json!({"claimAllowed": true, "omittedRows": 1}).to_string(),
            "lacks some rows",
        ),
        (json!({"items": []}).to_string(), "hold no results"),
        ("kind: Pod".to_owned(), "neither an acceptance record nor"),
        ("$ cat record.json\n{\n  \"a\": 1\n}".to_owned(), "neither"),
        (String::new(), "it is empty"),
    ] {
        let rig = with_file(&text);
        let ran = rig.run("approve -f file --reason a");
        assert!(
            ran.status != 0 && ran.stderr.contains(cause),
            "{cause}: {}",
            ran.stderr
        );
        assert_eq!(rig.api.list("rocmreviews").len(), 0);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_record_with_any_one_digit_changed_is_refused(place in any::<prop::sample::Index>()) {
        let mut record = record("pass");
        record.as_object_mut().unwrap().remove("seals");
        let mut text = record.to_string().into_bytes();
        prop_assert!(Imported::default().add("file", str::from_utf8(&text).unwrap()).is_ok());
        // The first digit of a number or a word, since the last of a float may be below its precision.
        let digits: Vec<usize> = (1..text.len()).filter(|at| text[*at].is_ascii_digit() && !text[at - 1].is_ascii_digit()).collect();
        let at = *place.get(&digits);
        text[at] = if text[at] == b'7' { b'3' } else { b'7' };
        prop_assert!(Imported::default().add("file", str::from_utf8(&text).unwrap()).is_err());
    }
}
