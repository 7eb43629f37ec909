//! What a review is stamped with as it is written, and what its status says.

use jiff::Timestamp;
use json_patch::PatchOperation;
use rocm_contract::{
    authorship::Authorship,
    matrix::Row,
    review::{Approval, Decision, Review, Standing, Standings},
    text::{clip, some_of},
};
use rocm_crds::{ReviewState, ReviewStatus};
use rocm_daemon::call::add;
use serde::Deserialize;
use serde_json::{Value, json};

use super::status::Notice;

const AUTHORSHIP: &str = "authorship";
const MAX_NAME: usize = 253;
const MAX_PROBLEM: usize = 500;

/// The patch that makes the authorship of `spec` true, whatever `user` has put there. `old` is the spec that is stored.
pub fn stamp(spec: &Value, old: Option<&Value>, user: &str, now: Timestamp) -> Vec<PatchOperation> {
    let authorship = match old {
        None => Authorship::created(user),
        Some(old) => {
            let stored = Authorship::deserialize(&old[AUTHORSHIP]).unwrap_or_default();
            // A sync that applies the same manifest again has changed nothing.
            if without_authorship(spec) == without_authorship(old) {
                return vec![add(&["spec"], old.clone())];
            }
            stored.changed(user, now)
        }
    };
    let patch = add(&["spec", AUTHORSHIP], json!(authorship));
    Vec::from_iter(spec.is_object().then_some(patch))
}

fn without_authorship(spec: &Value) -> Value {
    let mut spec = spec.clone();
    if let Some(fields) = spec.as_object_mut() {
        fields.remove(AUTHORSHIP);
    }
    spec
}

/// A stored review, as `rocm_crds::read_review` reads it.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub review: Option<&'a Review>,
    pub problem: Option<&'a str>,
    pub generation: Option<i64>,
}

/// `row` is that of the review's combination in the matrix.
pub fn status(
    stored: Stored,
    standings: &Standings,
    row: Option<&Row>,
    now: Timestamp,
) -> ReviewStatus {
    let (state, message) = match (stored.review, stored.problem) {
        (Some(review), _) if review.decision == Decision::Revoked => (
            ReviewState::Revoked,
            format!("It revokes {} until it is deleted.", review.fingerprint),
        ),
        (Some(review), None) => of_approval(review, standings, now),
        (_, problem) => {
            let problem = clip(problem.unwrap_or_default(), MAX_PROBLEM);
            let message = format!("It approves nothing: {problem}.");
            (ReviewState::Invalid, message)
        }
    };
    let row = row.filter(|_| state != ReviewState::Invalid);
    ReviewStatus {
        observed_generation: stored.generation,
        state,
        message,
        nodes: row.map_or(0, |row| row.nodes),
        gpus: row.map_or(0, |row| {
            row.passed_gpus + row.failed_gpus + row.untested_gpus
        }),
        example_nodes: row.map(|row| row.example_nodes.clone()).unwrap_or_default(),
    }
}

fn of_approval(review: &Review, standings: &Standings, now: Timestamp) -> (ReviewState, String) {
    let (name, required) = (&review.fingerprint, standings.required);
    if let Some(end) = review.expires_at.filter(|_| review.has_expired(now)) {
        return (ReviewState::Expired, format!("It ended at {end}."));
    }
    match standings.of(name) {
        Standing::Revoked => (
            ReviewState::Overruled,
            format!("It approves nothing while another review revokes {name}."),
        ),
        _ if required > 1 && review.authorship.person().is_none() => (
            ReviewState::Invalid,
            format!(
                "It approves nothing: an approval takes {required} people, and who wrote this one is not known."
            ),
        ),
        Standing::Approved(approval) if approval.covers_build(review.compiler_build.as_deref()) => {
            (ReviewState::Approved, in_force(review, approval))
        }
        Standing::Waiting(people) if people.len() < required => {
            let people = some_of(people.iter().map(|person| clip(person, MAX_NAME)));
            let message = format!(
                "An approval of {name} takes {required} people, and so far only {people} gave one."
            );
            (ReviewState::Waiting, message)
        }
        _ => (
            ReviewState::Waiting,
            format!("Fewer than {required} people have approved {name} with this compiler build."),
        ),
    }
}

fn in_force(review: &Review, approval: &Approval) -> String {
    let name = &review.fingerprint;
    let mut message = match approval.expires_at {
        Some(end) => format!("{name} is approved until {end}."),
        None => format!("{name} is approved."),
    };
    let mut alone = review.waived_cases.clone();
    alone.retain(|case| !approval.waived_cases.contains(case));
    if !alone.is_empty() {
        let cases = clip(&some_of(alone), MAX_PROBLEM);
        message = format!("{message} The waiver of {cases} waits for another person.");
    }
    message
}

/// Whether they differ in more than the nodes and GPUs that are covered.
pub fn is_news(before: Option<&ReviewStatus>, after: &ReviewStatus) -> bool {
    before.is_none_or(|before| {
        (before.state, &before.message, before.observed_generation)
            != (after.state, &after.message, after.observed_generation)
    })
}

/// The Event for a new status. It names the writer, so that each edit leaves a trace.
pub fn notice(review: Option<&Review>, status: &ReviewStatus) -> Notice {
    let authorship = review.map(|review| &review.authorship);
    let writer = match authorship.map(|known| (&known.created_by, &known.changed_by)) {
        Some((_, Some(user))) => format!(" It was last changed by {}.", clip(user, MAX_NAME)),
        Some((Some(user), None)) => format!(" It was written by {}.", clip(user, MAX_NAME)),
        _ => String::new(),
    };
    Notice {
        is_warning: matches!(status.state, ReviewState::Invalid | ReviewState::Expired),
        reason: format!("{:?}", status.state),
        message: format!("{}{writer}", status.message),
    }
}
