//! Following the cluster's reviews.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    runtime::watcher,
};
use rocm_contract::review::Review;
use rocm_crds::{RocmReview, read_review};
use tokio::sync::Notify;

use crate::{
    lock,
    watch::{Change, WatchError, follow},
};

/// A call of `publish` costs as much as there are reviews, so changes that come close together share one.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// A pause lasts this many times the call before it, which leaves most of the time for reading the watch.
const PAUSE_FACTOR: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reviews {
    pub by_name: BTreeMap<String, Review>,
    /// Why a review approves nothing, by its name.
    pub unreadable: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub enum ReviewUpdate<'a> {
    /// All reviews, never part of a list: an approval without the revocation that follows it would open GPUs.
    Changed(&'a Reviews),
    /// The last reviews may be out of date until `Recovered`.
    Failed(&'a WatchError),
    Recovered,
}

/// Calls `publish` whenever the reviews, or the state of their watch, have changed.
pub async fn follow_reviews(client: Client, mut publish: impl FnMut(ReviewUpdate)) {
    let api: Api<DynamicObject> = Api::all_with(client, &ApiResource::erase::<RocmReview>(&()));
    let (followed, changed) = (Mutex::new(Followed::default()), Notify::new());
    let following = follow(api, watcher::Config::default(), |change| {
        lock(&followed).apply(change);
        changed.notify_one();
    });
    let publishing = async {
        loop {
            changed.notified().await;
            let began = Instant::now();
            lock(&followed).publish_news(&mut publish);
            tokio::time::sleep(SHORTEST_PAUSE.max(began.elapsed() * PAUSE_FACTOR)).await;
        }
    };
    tokio::select! {
        () = following => {}
        () = publishing => {}
    }
}

#[derive(Default)]
struct Followed {
    reviews: Reviews,
    /// The list that is being read. Until it is whole, `reviews` stands.
    listed: Option<Reviews>,
    has_changed: bool,
    /// What has become of the watch, if that has not been published yet.
    watch_news: Option<Result<(), WatchError>>,
}

impl Followed {
    fn apply(&mut self, change: Change<DynamicObject>) {
        match change {
            Change::Listing => self.listed = Some(Reviews::default()),
            Change::Applied(name, object) => {
                let is_changed = self.edited().insert(name, &object.data["spec"]);
                self.has_changed |= is_changed && self.listed.is_none();
            }
            Change::Deleted(name) => {
                self.edited().remove(&name);
                self.has_changed |= self.listed.is_none();
            }
            Change::Synced => {
                self.reviews = self.listed.take().unwrap_or_default();
                self.has_changed = true;
            }
            Change::Failed(error) => self.watch_news = Some(Err(error)),
            Change::Recovered => self.watch_news = Some(Ok(())),
        }
    }

    fn edited(&mut self) -> &mut Reviews {
        self.listed.as_mut().unwrap_or(&mut self.reviews)
    }

    fn publish_news(&mut self, publish: &mut impl FnMut(ReviewUpdate)) {
        if std::mem::take(&mut self.has_changed) {
            publish(ReviewUpdate::Changed(&self.reviews));
        }
        match self.watch_news.take() {
            Some(Err(error)) => publish(ReviewUpdate::Failed(&error)),
            Some(Ok(())) => publish(ReviewUpdate::Recovered),
            None => {}
        }
    }
}

impl Reviews {
    fn remove(&mut self, name: &str) {
        self.by_name.remove(name);
        self.unreadable.remove(name);
    }

    /// Returns whether anything has changed, which it has not when the operator has written the status.
    fn insert(&mut self, name: String, spec: &serde_json::Value) -> bool {
        let (review, problem) = read_review(spec);
        let known = (self.by_name.get(&name), self.unreadable.get(&name));
        if known == (review.as_ref(), problem.as_ref()) {
            return false;
        }
        self.remove(&name);
        if let Some(problem) = problem {
            tracing::warn!(review = name, problem, "this review approves nothing");
            self.unreadable.insert(name.clone(), problem);
        }
        if let Some(review) = review {
            self.by_name.insert(name, review);
        }
        true
    }
}
