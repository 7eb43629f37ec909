//! Approvals that take more than one person.

use proptest::prelude::*;
use rocm_contract::{
    authorship::Authorship,
    review::{Approval, Decision, Review, Standing, Standings},
};

use crate::fixtures::{approval, combination, day, seeded};

fn by(person: &str) -> Review {
    Review {
        authorship: Authorship::created(person),
        ..approval(&combination("gfx942", "6.3"))
    }
}

fn standing(required: usize, reviews: &[Review]) -> Standing {
    let standings = Standings::at(day(0), required, reviews);
    standings.of(&by("").fingerprint).clone()
}

fn agreed(reviews: &[Review]) -> Option<Approval> {
    match standing(2, reviews) {
        Standing::Approved(approval) => Some(approval),
        _ => None,
    }
}

#[test]
fn two_people_are_two_distinct_known_writers_and_one_revocation_is_enough() {
    let waiting = Standing::Waiting(["alice".to_owned()].into());
    let unknown = approval(&combination("gfx942", "6.3"));
    let edited = Review {
        authorship: by("bob").authorship.changed("alice", day(0)),
        ..by("bob")
    };
    for other in [by("alice"), unknown.clone(), edited] {
        assert_eq!(standing(2, &[by("alice"), other]), waiting);
    }
    assert!(agreed(&[by("alice"), by("bob")]).is_some());
    assert!(matches!(
        standing(1, std::slice::from_ref(&unknown)),
        Standing::Approved(_)
    ));
    let revocation = Review {
        decision: Decision::Revoked,
        ..unknown
    };
    assert_eq!(
        standing(2, &[by("alice"), by("bob"), revocation]),
        Standing::Revoked
    );
}

#[test]
fn an_approval_ends_when_too_few_people_are_left() {
    let until = |person, end: Option<_>| Review {
        expires_at: end.map(day),
        ..by(person)
    };
    let mut reviews = vec![until("alice", Some(3)), until("bob", None)];
    assert_eq!(agreed(&reviews).unwrap().expires_at, Some(day(3)));
    reviews.push(until("carol", Some(7)));
    assert_eq!(agreed(&reviews).unwrap().expires_at, Some(day(7)));
    reviews.push(until("alice", None));
    assert_eq!(agreed(&reviews).unwrap().expires_at, None);
}

fn review_by(person: &'static str) -> impl Strategy<Value = Review> {
    let waivers = prop::collection::vec("[abc]", 0..3);
    let terms = (waivers, prop::option::of(1..5), prop::option::of("[xy]"));
    terms.prop_map(move |(waived_cases, end, compiler_build)| Review {
        waived_cases,
        expires_at: end.map(|end: i32| day(end.into())),
        compiler_build,
        ..by(person)
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn however_many_reviews_one_person_writes_nothing_holds_that_the_other_did_not_give(
        alice in review_by("alice"),
        mut all in prop::collection::vec(review_by("bob"), 0..4),
    ) {
        prop_assert_eq!(agreed(&all), None);
        all.push(alice.clone());
        if let Some(approval) = agreed(&all) {
            prop_assert!(approval.waived_cases.iter().all(|case| alice.waived_cases.contains(case)));
            prop_assert!(alice.expires_at.is_none_or(|end| approval.expires_at.is_some_and(|agreed| agreed <= end)));
            for build in ["x", "y", "z"].into_iter().filter(|build| approval.covers_build(Some(build))) {
                prop_assert!(alice.compiler_build.iter().all(|own| own == build));
            }
        }
    }
}
