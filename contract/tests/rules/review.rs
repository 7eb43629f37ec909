use rocm_contract::{
    results::Conformance,
    review::{Decision, Review, Standing, Standings},
    verdict::passes,
};

use crate::fixtures::{approval, approving, combination, day, tested};

#[test]
fn a_review_that_contradicts_itself_approves_neither_meaning_and_revokes_both() {
    let (named, described) = (combination("gfx942", "6.3"), combination("gfx942", "6.4"));
    let standings = |decision| {
        let muddled = Review {
            decision,
            combination: described.clone(),
            ..approval(&named)
        };
        let standings = Standings::at(day(0), 1, [&muddled]);
        [&named, &described].map(|one| standings.of(&one.fingerprint()).clone())
    };
    assert_eq!(
        standings(Decision::Approved),
        [Standing::Unreviewed, Standing::Unreviewed]
    );
    assert_eq!(
        standings(Decision::Revoked),
        [Standing::Revoked, Standing::Revoked]
    );
}

#[test]
fn standings_hold_until_the_next_expiry_that_is_still_to_come() {
    let reviews = [1, 5, 9].map(|end| Review {
        expires_at: Some(day(end)),
        ..approval(&combination("gfx942", &end.to_string()))
    });
    let valid_until = |today| Standings::at(day(today), 1, &reviews).valid_until;
    assert_eq!(
        [0, 1, 6, 9].map(valid_until),
        [Some(day(1)), Some(day(5)), Some(day(9)), None]
    );
}

#[test]
fn no_waiver_makes_a_pass_of_no_cases_or_of_failures_that_were_left_out() {
    let own = combination("gfx942", "6.3");
    let approved = approving(std::slice::from_ref(&own));
    assert!(!passes(
        &Conformance::default(),
        approved.of(&own.fingerprint())
    ));

    let mut results = tested(0, &own, &["a", "b", "c", "d", "e"])
        .tested
        .conformance;
    results.list_at_most(2);
    let stored: Conformance = serde_json::from_value(serde_json::json!(results)).unwrap();
    assert_eq!(
        (
            stored.failures.len(),
            stored.unlisted_failures,
            stored.score()
        ),
        (2, 3, "70/75".to_owned())
    );
    let waiver = Review {
        waived_cases: vec!["a".to_owned(), "b".to_owned()],
        ..approval(&own)
    };
    assert!(!passes(
        &stored,
        Standings::at(day(0), 1, [&waiver]).of(&own.fingerprint())
    ));
}
