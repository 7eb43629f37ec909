//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Endless pauses that double from `shortest` and never pass `longest`. Jitter keeps a fleet from retrying in step.
pub fn pauses(shortest: Duration, longest: Duration) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(shortest)
        // Jitter up to doubles a pause.
        .with_max_delay(longest / 2)
        .with_jitter()
        .without_max_times()
        .build()
}
