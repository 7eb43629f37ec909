//! Following a kind of resource, one object at a time.

use std::{collections::HashSet, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{backoff::pauses, client::WATCH_SECONDS};

/// Small pages keep the peak of memory low while a large fleet is listed.
const PAGE_SIZE: u32 = 100;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// A revocation waits on the next try.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A list can work while the watch after it is refused, so only a watch that has lasted this long has recovered.
const TRIAL: Duration = Duration::from_secs(1);

pub enum Change<K> {
    Applied(String, K),
    Deleted(String),
    /// A list begins. Its objects follow as `Applied`, then those that it lacks as `Deleted`.
    Listing,
    /// A whole list has been delivered. Until the first, an object's absence means nothing.
    Synced,
    /// Changes no longer arrive, so what is known may be out of date until `Recovered`.
    Failed(WatchError),
    Recovered,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("watching {url}: {cause}")]
pub struct WatchError {
    url: String,
    cause: Arc<watcher::Error>,
}

/// Calls `apply` for every change, for ever. Objects are keyed by name, behind `namespace/` if they have one.
///
/// After any error it lists again. kube's watcher could resume, but does not tell when that has worked.
pub async fn follow<K>(api: Api<K>, config: watcher::Config, apply: impl FnMut(Change<K>))
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let mut follower = Follower {
        apply,
        keys: Keys::default(),
        is_failing: false,
    };
    let mut backoff = pauses(SHORTEST_PAUSE, LONGEST_PAUSE);
    while let Some(cause) = follower
        .until_error(watcher(api.clone(), config.clone()))
        .await
    {
        if !follower.is_failing {
            backoff = pauses(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
        follower.is_failing = true;
        let error = WatchError {
            url: api.resource_url().to_owned(),
            cause: Arc::new(cause),
        };
        tracing::warn!("{error}");
        (follower.apply)(Change::Failed(error));
        sleep(backoff.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}

struct Follower<F> {
    apply: F,
    keys: Keys,
    is_failing: bool,
}

impl<F> Follower<F> {
    async fn until_error<K: Resource>(
        &mut self,
        events: impl Stream<Item = watcher::Result<Event<K>>>,
    ) -> Option<watcher::Error>
    where
        F: FnMut(Change<K>),
    {
        let mut events = pin!(events);
        let mut trial_ends = None;
        loop {
            let next = match trial_ends {
                Some(end) => timeout_at(end, events.next()).await,
                None => Ok(events.next().await),
            };
            match next {
                Ok(Some(Ok(event))) => {
                    if self.is_failing && matches!(event, Event::InitDone) {
                        trial_ends = Some(Instant::now() + TRIAL);
                    }
                    self.keys.translate(event, &mut self.apply);
                }
                Ok(Some(Err(error))) => return Some(error),
                Ok(None) => return None,
                Err(_trial_is_over) => {
                    trial_ends = None;
                    self.is_failing = false;
                    (self.apply)(Change::Recovered);
                }
            }
        }
    }
}

/// The keys that have been delivered, so that a new list shows which objects went while no watch ran.
#[derive(Default)]
struct Keys {
    known: HashSet<String>,
    listed: HashSet<String>,
}

impl Keys {
    fn translate<K: Resource>(&mut self, event: Event<K>, apply: &mut impl FnMut(Change<K>)) {
        match event {
            Event::Init => {
                self.listed.clear();
                apply(Change::Listing);
            }
            Event::InitApply(object) => {
                self.listed.insert(key(&object));
                self.known.insert(key(&object));
                apply(Change::Applied(key(&object), object));
            }
            Event::InitDone => {
                for gone in self.known.difference(&self.listed) {
                    apply(Change::Deleted(gone.clone()));
                }
                self.known = std::mem::take(&mut self.listed);
                apply(Change::Synced);
            }
            Event::Apply(object) => {
                self.known.insert(key(&object));
                apply(Change::Applied(key(&object), object));
            }
            Event::Delete(object) => {
                self.known.remove(&key(&object));
                apply(Change::Deleted(key(&object)));
            }
        }
    }
}

fn key(object: &impl Resource) -> String {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    }
}
