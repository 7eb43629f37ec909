//! Resources as clusters have stored them. Each must open whole in every later release.

use std::collections::BTreeSet;

use rocm_contract::{identity::short_digest, review::Decision};
use rocm_crds::{
    PortabilityMatrix, RocmContract, RocmReview, RocmToolchain, ToolchainSpec, read_review,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

fn stored() -> Vec<Value> {
    include_str!("golden/v1alpha1.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).expect("a line of JSON"))
        .collect()
}

/// Whether `now` has everything that `before` had. It may have more.
fn keeps(now: &Value, before: &Value) -> bool {
    match before {
        Value::Object(fields) => fields.iter().all(|(name, field)| keeps(&now[name], field)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .all(|(at, item)| keeps(&now[at], item)),
        _ => now == before,
    }
}

fn assert_opens_whole<K: Serialize + DeserializeOwned>(kind: &str) {
    let objects: Vec<Value> = stored()
        .into_iter()
        .filter(|object| object["kind"] == kind)
        .collect();
    assert!(!objects.is_empty(), "no golden {kind}");
    for object in objects {
        let reopened = json!(K::deserialize(&object).expect("it opens"));
        assert!(keeps(&reopened, &object), "{object}\nbecame\n{reopened}");
    }
}

#[test]
fn stored_resources_open_whole() {
    assert_opens_whole::<RocmContract>("RocmContract");
    assert_opens_whole::<RocmReview>("RocmReview");
    assert_opens_whole::<RocmToolchain>("RocmToolchain");
    assert_opens_whole::<PortabilityMatrix>("PortabilityMatrix");
}

#[test]
fn a_stored_toolchain_keeps_its_revision_and_so_its_evidence() {
    for object in stored()
        .into_iter()
        .filter(|object| object["kind"] == "RocmToolchain")
    {
        assert!(
            !serde_json::from_value::<RocmToolchain>(object)
                .unwrap()
                .observed()
                .is_empty()
        );
    }
}

#[test]
fn a_review_that_cannot_be_read_approves_nothing_and_still_revokes() {
    let mut spec = stored()
        .into_iter()
        .find(|object| object["spec"]["decision"] == "Approved")
        .unwrap()["spec"]
        .take();
    assert!(matches!(read_review(&spec), (Some(_), None)));
    spec["expiresAt"] = json!("soon");
    assert!(matches!(read_review(&spec), (None, Some(_))));
    spec["decision"] = json!("Revoked");
    assert!(
        matches!(read_review(&spec), (Some(review), Some(_)) if review.decision == Decision::Revoked && review.fingerprint == spec["fingerprint"])
    );
}

#[test]
fn a_toolchain_keeps_its_revision_until_its_checks_change() {
    let revision = |checks: Value| {
        let spec =
            json!({"image": "base:1", "env": [{"name": "A", "value": "b"}], "checks": checks});
        serde_json::from_value::<ToolchainSpec>(spec)
            .expect("it opens")
            .revision()
    };
    assert_eq!(
        revision(json!([])),
        short_digest("revision/v1", ["base:1", "A", "b"])
    );
    let variants = [
        json!([]),
        json!([{"name": "a", "command": ["x", "y"]}]),
        json!([{"name": "b", "command": ["x", "y"]}]),
        json!([{"name": "a", "command": ["x y"]}]),
        json!([{"name": "a", "command": ["x", "y"], "timeout": "1s"}]),
    ];
    assert_eq!(BTreeSet::from(variants.map(revision)).len(), 5);
}
