//! Queues what time alone outdates: approvals end, and evidence grows old.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::context::Context;

/// An approval ends by the wall clock, which a sleep does not follow when it is set.
const TICK: Duration = Duration::from_millis(250);
const SHORTEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(2);
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_mins(10);

pub async fn run(context: Arc<Context>) {
    let stale_after = context.options.stale_after.unsigned_abs();
    let between_sweeps = (stale_after / 10).clamp(SHORTEST_BETWEEN_SWEEPS, LONGEST_BETWEEN_SWEEPS);
    let mut last_sweep = Instant::now();
    loop {
        tokio::time::sleep(TICK).await;
        let catalog = context.derived.catalog.get();
        let next_expiry = catalog.and_then(|catalog| catalog.standings.valid_until);
        if next_expiry.is_some_and(|end| end <= Timestamp::now()) {
            context.queue.catalog.request();
        }
        if !stale_after.is_zero() && last_sweep.elapsed() > between_sweeps {
            last_sweep = Instant::now();
            context.sweep(&context.cache());
        }
    }
}
