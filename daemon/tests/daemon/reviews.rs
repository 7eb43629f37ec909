//! The watch of reviews, against a mock API server.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rocm_contract::review::{Decision, Review};
use rocm_daemon::{
    client::failing_promptly,
    reviews::{ReviewUpdate, follow_reviews},
};
use rocm_mock_api::{MockApi, until};
use serde_json::json;
use tokio::runtime::Runtime;

const REVIEWS: &str = "rocmreviews";

#[derive(Clone, Debug, PartialEq)]
enum Seen {
    Reviews(usize),
    Failed,
    Recovered,
}

struct Follower {
    seen: Arc<Mutex<Vec<Seen>>>,
    _runtime: Runtime,
}

impl Follower {
    fn start(api: &MockApi) -> Self {
        let (runtime, seen) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<Seen>>>::default());
        let (config, log) = (failing_promptly(api.config()), seen.clone());
        runtime.spawn(async move {
            let note = |update: ReviewUpdate| {
                log.lock().unwrap().push(match update {
                    ReviewUpdate::Changed(reviews) => Seen::Reviews(reviews.by_name.len()),
                    ReviewUpdate::Failed(_) => Seen::Failed,
                    ReviewUpdate::Recovered => Seen::Recovered,
                });
            };
            follow_reviews(config.try_into().unwrap(), note).await;
        });
        Self {
            seen,
            _runtime: runtime,
        }
    }

    #[track_caller]
    fn until(&self, wanted: &Seen) -> Vec<Seen> {
        let look = || self.seen.lock().unwrap().clone();
        until(&format!("{wanted:?}"), look, |seen| seen.contains(wanted))
    }
}

fn add_revocations(api: &MockApi, numbers: std::ops::Range<usize>) {
    let mut review = Review {
        decision: Decision::Revoked,
        ..Review::default()
    };
    review.fingerprint = review.combination.fingerprint();
    for number in numbers {
        let name = format!("review-{number}");
        api.put(REVIEWS, json!({"metadata": {"name": name}, "spec": review}));
    }
}

fn times_of(api: &MockApi, verb: &str) -> Vec<Instant> {
    let requests = api.requests().into_iter();
    requests
        .filter(|request| request.verb == verb)
        .map(|request| request.at)
        .collect()
}

#[test]
fn thousands_of_changes_are_published_in_a_few_calls() {
    let api = MockApi::start();
    let follower = Follower::start(&api);
    follower.until(&Seen::Reviews(0));
    let began = Instant::now();
    add_revocations(&api, 0..2000);
    let calls = follower.until(&Seen::Reviews(2000)).len();
    // However slow the machine is, there is at most one call in each pause.
    let pauses = began.elapsed().as_millis() / 20;
    assert!(calls as u128 <= pauses + 2, "{calls} calls");
}

#[test]
fn part_of_a_list_is_never_published() {
    let api = MockApi::start();
    api.limit_pages_to(1);
    add_revocations(&api, 0..200);
    let seen = Follower::start(&api).until(&Seen::Reviews(200));
    assert_eq!(seen, [Seen::Reviews(200)]);
}

#[test]
fn a_forbidden_watch_stays_failed_while_lists_bring_the_changes() {
    let api = MockApi::start();
    add_revocations(&api, 0..2);
    let follower = Follower::start(&api);
    follower.until(&Seen::Reviews(2));
    api.refuse("watch", REVIEWS, 403);
    follower.until(&Seen::Failed);
    api.delete(REVIEWS, "review-0");
    follower.until(&Seen::Reviews(1));
    add_revocations(&api, 2..4);
    assert!(!follower.until(&Seen::Reviews(3)).contains(&Seen::Recovered));

    api.allow_all();
    assert_eq!(
        follower.until(&Seen::Recovered).last(),
        Some(&Seen::Recovered)
    );
}

#[test]
fn refused_lists_are_tried_ever_more_slowly() {
    let api = MockApi::start();
    api.refuse("list", REVIEWS, 429);
    let _follower = Follower::start(&api);
    let lists = until(
        "five lists",
        || times_of(&api, "list"),
        |lists| lists.len() >= 5,
    );
    for (pair, least_ms) in lists.windows(2).zip([250, 500, 1000, 2000]) {
        assert!(pair[1] - pair[0] >= Duration::from_millis(least_ms));
    }
}

#[test]
fn a_connection_that_dies_in_silence_is_a_failure_and_is_replaced() {
    let api = MockApi::start();
    let follower = Follower::start(&api);
    until(
        "a watch",
        || times_of(&api, "watch").len(),
        |watches| *watches > 0,
    );
    api.ignore("watch", REVIEWS);
    add_revocations(&api, 0..1);
    let seen = follower.until(&Seen::Reviews(1));
    assert_eq!(seen, [Seen::Reviews(0), Seen::Failed, Seen::Reviews(1)]);
}
