//! A review's authorship and status.

use rocm_contract::{
    authorship::Authorship,
    matrix::Row,
    review::{Decision, Review, Standings},
};
use rocm_crds::{ReviewState, ReviewStatus, read_review};
use rocm_operator::rules::reviews::{Stored, is_news, notice, stamp, status};
use serde_json::{Value, json};

use crate::fixtures::{approval, combination, day};

fn by(person: &str) -> Review {
    Review {
        authorship: Authorship::created(person),
        ..approval(&combination("gfx942", "6.3"))
    }
}

fn stamped(spec: &Value, old: Option<&Value>, user: &str) -> Value {
    let mut object = json!({"spec": spec});
    json_patch::patch(&mut object, &stamp(spec, old, user, day(1))).expect("the patch applies");
    object["spec"].take()
}

#[test]
fn whatever_a_writer_claims_the_stamp_names_the_writer() {
    let created = stamped(&json!(by("carol")), None, "alice");
    assert_eq!(created, json!(by("alice")));

    let mut edited = json!(by("carol"));
    edited["reason"] = json!("another");
    assert_eq!(
        stamped(&edited, Some(&created), "bob")["authorship"],
        json!({"createdBy": "alice", "changedBy": "bob", "changedAt": day(1)})
    );
    for only_authorship in [by("carol"), approval(&combination("gfx942", "6.3"))] {
        let applied = stamped(&json!(only_authorship), Some(&created), "bob");
        assert_eq!(applied, created);
    }
    assert_eq!(stamped(&json!("no spec"), None, "bob"), "no spec");
}

/// That of the first of `reviews`, on day 5.
fn status_among(required: usize, reviews: &[Review]) -> ReviewStatus {
    let (review, problem) = read_review(&json!(reviews[0]));
    let stored = Stored {
        review: review.as_ref(),
        problem: problem.as_deref(),
        generation: Some(1),
    };
    let row = Row {
        nodes: 2,
        passed_gpus: 15,
        failed_gpus: 1,
        ..Row::default()
    };
    let standings = Standings::at(day(5), required, reviews);
    status(stored, &standings, Some(&row), day(5))
}

#[test]
fn only_a_review_that_approves_something_is_shown_as_approved() {
    use ReviewState::{Approved, Expired, Invalid, Overruled, Revoked, Waiting};
    let changed = |change: &dyn Fn(&mut Review)| {
        let mut review = by("alice");
        change(&mut review);
        review
    };
    let revocation = changed(&|review| review.decision = Decision::Revoked);
    let expired = changed(&|review| review.expires_at = Some(day(5)));
    let muddled = changed(&|review| review.combination.platform.compute_units += 1);
    let anonymous = changed(&|review| review.authorship = Authorship::default());
    let of_build = |person, build: &str| Review {
        compiler_build: Some(build.to_owned()),
        ..by(person)
    };
    let cases = [
        (1, vec![by("alice")], Approved, "is approved"),
        (1, vec![anonymous.clone()], Approved, "is approved"),
        (2, vec![by("alice"), by("bob")], Approved, "is approved"),
        (2, vec![by("alice"), by("alice")], Waiting, "only alice"),
        (2, vec![by("bob"), expired.clone()], Waiting, "only bob"),
        (
            2,
            vec![of_build("alice", "x"), of_build("bob", "y")],
            Waiting,
            "compiler build",
        ),
        (
            2,
            vec![anonymous, by("alice"), by("bob")],
            Invalid,
            "is not known",
        ),
        (
            1,
            vec![muddled, by("bob")],
            Invalid,
            "spec.fingerprint names another",
        ),
        (1, vec![expired, by("bob")], Expired, "ended at"),
        (1, vec![by("bob"), revocation.clone()], Overruled, "revokes"),
        (2, vec![revocation], Revoked, "until it is deleted"),
    ];
    for (required, reviews, state, words) in cases {
        let status = status_among(required, &reviews);
        assert_eq!(status.state, state, "{status:?}");
        assert!(status.message.contains(words), "{status:?}");
    }
}

#[test]
fn a_status_counts_what_it_covers_and_names_a_waiver_that_only_one_person_gave() {
    let waiving = Review {
        waived_cases: vec!["fp8.convert".to_owned()],
        authorship: Authorship::created("carol").changed("alice", day(1)),
        ..by("alice")
    };
    let status = status_among(2, &[waiving.clone(), by("bob")]);
    assert_eq!((status.nodes, status.gpus), (2, 16));
    let told = notice(Some(&waiving), &status).message;
    assert!(told.contains("fp8.convert waits") && told.ends_with("last changed by alice."));

    let more_nodes = ReviewStatus {
        nodes: 3,
        ..status.clone()
    };
    let edited = ReviewStatus {
        observed_generation: Some(2),
        ..status.clone()
    };
    assert!(!is_news(Some(&status), &more_nodes) && is_news(Some(&status), &edited));
}
