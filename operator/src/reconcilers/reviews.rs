//! Each review's status and Events.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{Api, Resource, api::ObjectMeta};
use rocm_contract::{
    matrix::{Matrix, Row},
    review::Standings,
};
use rocm_crds::{ReviewStatus, RocmReview};
use rocm_daemon::call::replacement;

use crate::{
    api::{WriteError, patch_params},
    cache::{CachedReview, SlimReview},
    context::Context,
    rules::reviews,
};

const WRITES_AT_ONCE: usize = 8;
/// The pass that follows sees a revocation that came meanwhile.
const WRITES_PER_PASS: usize = 200;
const RETRY: Duration = Duration::from_secs(2);
/// Every agent watches the reviews. A count of nodes that keeps changing may cost the API server this many events a second.
const WATCH_EVENTS_PER_SECOND: usize = 10_000;
const SHORTEST_BETWEEN_COUNTS: Duration = Duration::from_secs(5);

struct Write {
    name: String,
    stored: Arc<CachedReview>,
    status: ReviewStatus,
}

impl Write {
    fn is_news(&self) -> bool {
        reviews::is_news(self.stored.status.as_ref(), &self.status)
    }
}

pub async fn run(context: Arc<Context>) {
    let (mut counts_due, mut next_due) = (Instant::now(), None);
    loop {
        context.queue.reviews.until_due_or(next_due.take()).await;
        if let Some(matrix) = context.derived.matrix.get().filter(|_| context.may_write()) {
            let reconcile = Box::pin(reconcile(&context, &matrix, &mut counts_due));
            next_due = context
                .instruments
                .reconcile("reviews", None, reconcile)
                .await;
        }
    }
}

/// Returns when the writes that it has left are due.
async fn reconcile(
    context: &Context,
    matrix: &Matrix,
    counts_due: &mut Instant,
) -> Option<Instant> {
    let outdated = context.queue.reviews.run(|| outdated(context, matrix));
    let (mut writes, mut counts): (Vec<_>, Vec<_>) = outdated.into_iter().partition(Write::is_news);
    let wanted = writes.len() + counts.len();
    writes.truncate(WRITES_PER_PASS);
    if !counts.is_empty() && *counts_due <= Instant::now() {
        counts.truncate(WRITES_PER_PASS);
        let seconds = counts.len() * matrix.nodes / WATCH_EVENTS_PER_SECOND;
        let pause = Duration::from_secs(seconds as u64).max(SHORTEST_BETWEEN_COUNTS);
        *counts_due = Instant::now() + pause;
        writes.append(&mut counts);
    }
    let is_all = writes.len() == wanted;
    let outcomes = stream::iter(writes)
        .map(|one| write(context, one))
        .buffer_unordered(WRITES_AT_ONCE);
    let outcomes: Vec<_> = outcomes.collect().await;
    let has_failed = |outcome: &Result<(), _>| matches!(outcome, Err(WriteError::Failed(_)));
    if outcomes.iter().any(has_failed) {
        return Some(Instant::now() + RETRY);
    }
    (!is_all).then_some(*counts_due)
}

fn outdated(context: &Context, matrix: &Matrix) -> Vec<Write> {
    let (all, now) = (context.cache().stored_reviews.clone(), Timestamp::now());
    // The catalog's standings come from another watch, which may be ahead of this one or behind it.
    let readable = all.values().filter_map(|stored| stored.review.as_ref());
    let standings = Standings::at(now, context.options.required_reviews.into(), readable);
    let rows: BTreeMap<&str, &Row> = matrix
        .rows
        .iter()
        .filter_map(|row| Some((row.fingerprint.as_deref()?, row)))
        .collect();
    let mut writes = Vec::new();
    for (name, stored) in all {
        let review = stored.review.as_ref();
        let row = review.and_then(|review| rows.get(review.fingerprint.as_str()));
        let read = reviews::Stored {
            review,
            problem: stored.problem.as_deref(),
            generation: stored.generation,
        };
        let status = reviews::status(read, &standings, row.copied(), now);
        if stored.status.as_ref() != Some(&status) {
            writes.push(Write {
                name,
                stored,
                status,
            });
        }
    }
    writes
}

async fn write(context: &Context, write: Write) -> Result<(), WriteError> {
    let api = Api::<SlimReview>::all(context.api.client());
    let patch = replacement("status", &write.status, write.stored.version.as_deref());
    let parameters = patch_params();
    let request = api.patch_status(&write.name, &parameters, &patch);
    let written = context.write("review status", request).await?;
    if write.is_news() {
        let about = RocmReview {
            metadata: ObjectMeta {
                resource_version: None,
                ..written.metadata
            },
            ..RocmReview::new(&write.name, rocm_crds::ReviewSpec::default())
        };
        let notice = reviews::notice(write.stored.review.as_ref(), &write.status);
        context.api.announce(&about.object_ref(&()), notice).await;
    }
    Ok(())
}
