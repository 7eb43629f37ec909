//! Whose review is written, and under whose name.

use serde_json::{Value, json};

use crate::{
    fleet::{fingerprint, mixed},
    program::Rig,
};

fn requiring(people: usize) -> Rig {
    let rig = Rig::new();
    let status = json!({"status": {"requiredReviews": people}});
    rig.api.merge("portabilitymatrices", "cluster", &status);
    rig
}

fn specs(rig: &Rig) -> Vec<Value> {
    let reviews = rig.api.list("rocmreviews").into_iter();
    reviews.map(|mut review| review["spec"].take()).collect()
}

#[test]
fn a_second_person_adds_an_approval_with_the_first_ones_terms() {
    let rig = requiring(2);
    let first =
        rig.succeed("approve good --as alice --reviewer cto --reason a --expires 90d --waive gemm");
    assert!(
        first.contains("waits for another person: it takes 2 people, and has 1 (alice)")
            && first.contains("opens and closes no GPU"),
        "{first}"
    );
    let status = rig.succeed("status");
    assert!(
        status.contains("is approved by alice, and waits for another person"),
        "{status}"
    );
    assert!(
        rig.succeed("approve good --as alice --reason again")
            .contains("waits for")
    );

    let second = rig.succeed("approve good --as oidc:Bob@example.com --reason b");
    assert!(
        second.contains("This opens 4 GPUs") && !second.contains("waits for"),
        "{second}"
    );
    assert!(
        rig.succeed("approve good --as oidc:Bob@example.com --reason b")
            .ends_with(" unchanged\n")
    );
    let [alice, bob] = &specs(&rig)[..] else {
        panic!("two reviews")
    };
    assert_eq!(alice["authorship"]["createdBy"], "alice");
    assert_eq!(alice["authorship"]["changedBy"], "alice");
    assert_eq!(
        bob["authorship"],
        json!({"createdBy": "oidc:Bob@example.com"})
    );
    for term in ["expiresAt", "waivedCases", "suiteVersion"] {
        assert!(bob[term] == alice[term] && !bob[term].is_null(), "{term}");
    }
    let name = rig.api.list("rocmreviews")[1]["metadata"]["name"].to_string();
    assert!(name.contains("-bob-"), "{name}");

    // With two required, one person's narrower terms are enough, and the other's review is left alone.
    let narrower = rig.succeed("approve good --as oidc:Bob@example.com --reason c --unwaive gemm");
    assert!(narrower.contains("This closes 1 GPU"), "{narrower}");
    assert_eq!(specs(&rig)[0], *alice);
}

#[test]
fn where_one_approval_is_enough_narrower_terms_take_effect_whoever_wrote_the_earlier_ones() {
    for earlier in [&["alice"][..], &["alice", "bob"], &["alice", "carol"]] {
        let rig = requiring(0);
        for person in earlier {
            rig.succeed(&format!(
                "approve good --as {person} --reason a --waive gemm"
            ));
        }
        let said =
            rig.succeed("approve good --as carol --reason c --unwaive gemm --expires 2099-01-01");
        assert!(
            said.contains("This closes 1 GPU")
                && said.contains("by alice, which then counts for you"),
            "{said}"
        );
        let specs = specs(&rig);
        assert_eq!(specs.len(), earlier.len());
        for (spec, creator) in specs.iter().zip(earlier) {
            assert_eq!(
                (&spec["waivedCases"], &spec["expiresAt"]),
                (&Value::Null, &json!("2099-01-01T00:00:00Z"))
            );
            assert_eq!(
                (
                    &spec["authorship"]["createdBy"],
                    &spec["authorship"]["changedBy"]
                ),
                (&json!(creator), &json!("carol"))
            );
        }
    }
}

#[test]
fn a_review_from_before_writers_were_recorded_is_changed_in_place() {
    let rig = requiring(1);
    let manifest = rig.succeed("approve good --reason old --dry-run -o json");
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert!(manifest["spec"]["authorship"].is_null() && manifest.get("status").is_none());
    rig.api.put("rocmreviews", manifest.clone());
    rig.succeed("approve good --as bob --reason new");
    let [spec] = &specs(&rig)[..] else {
        panic!("one review")
    };
    assert!(spec["authorship"]["createdBy"].is_null() && spec["authorship"]["changedBy"] == "bob");
    // A manifest keeps its name, whoever prints it.
    assert_eq!(
        serde_json::from_str::<Value>(&rig.succeed("approve good --reason old --dry-run -o json"))
            .unwrap(),
        manifest
    );
}

#[test]
fn a_revocation_needs_no_user_name_no_matrix_and_no_update() {
    let rig = Rig::new();
    rig.succeed("approve good --as alice --reason a");
    rig.api.refuse("create", "selfsubjectreviews", 500);
    rig.api.refuse("list", "portabilitymatrices", 403);
    rig.api.refuse("update", "rocmreviews", 500);
    let anonymous = rig.run("approve good --reviewer bob --reason b");
    assert!(
        anonymous.status == 2 && anonymous.stderr.contains("is by alice"),
        "{}",
        anonymous.stderr
    );

    assert!(
        rig.succeed("revoke good --reason first")
            .ends_with("-revoked created\n")
    );
    let again = rig.succeed("revoke good --reason second");
    assert!(
        again.contains("revoked already") && again.ends_with("-revoked unchanged\n"),
        "{again}"
    );
    assert_eq!(specs(&rig)[1]["reason"], "first");
}

#[test]
fn an_approval_under_a_revocations_name_does_not_stand_in_its_way() {
    let rig = Rig::new();
    let manifest = rig.succeed("approve good --reason a --dry-run -o json");
    let mut squatter: Value = serde_json::from_str(&manifest).unwrap();
    squatter["metadata"]["name"] = json!(format!("{}-revoked", fingerprint(&mixed(), "good")));
    rig.api.put("rocmreviews", squatter);
    assert!(
        rig.succeed("revoke good --reason why")
            .contains("This closes 3 GPUs")
    );
    assert_eq!(specs(&rig)[1]["decision"], "Revoked");
}

#[test]
fn a_review_that_changed_after_it_was_shown_is_not_overwritten() {
    let rig = Rig::new();
    rig.succeed("approve good --reason a");
    let mut changed = rig.api.list("rocmreviews").remove(0);
    changed["spec"]["reason"] = json!("another's");
    let path = format!(
        "GET /apis/rocmcontract.io/v1alpha1/rocmreviews/{}",
        fingerprint(&mixed(), "good")
    );
    rig.api.script(&path, 200, &[], changed);
    assert!(
        rig.run("approve good --reason b")
            .stderr
            .contains("has changed since it was shown")
    );
    assert_eq!(specs(&rig)[0]["reason"], "a");
}
