//! Repeats a timing, and keeps its median and spread.

use std::time::{Duration, Instant};

use rocm_gpu::Result;
use serde::{Deserialize, Serialize};

use crate::suite::harness::nanoseconds;

pub const LEAST_SAMPLES: usize = 5;
const MOST_SAMPLES: usize = 31;
/// Samples beyond the least number are taken only within this time.
const SLICE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Timing {
    pub median_ns: u64,
    /// The distance between the first and third quartiles.
    pub spread_ns: u64,
    pub samples: u32,
}

/// Collects the times of the work that it is given, and of nothing around it.
#[derive(Debug, Default)]
pub struct Stopwatch(Vec<u64>);

impl Stopwatch {
    pub fn time(&mut self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        work()?;
        self.0.push(nanoseconds(start.elapsed()).max(1));
        Ok(())
    }
}

/// Calls `round`, which must time one thing, until there are enough samples.
pub fn sample(mut round: impl FnMut(&mut Stopwatch) -> Result<()>) -> Result<Timing> {
    let start = Instant::now();
    let mut watch = Stopwatch::default();
    while watch.0.len() < LEAST_SAMPLES || (watch.0.len() < MOST_SAMPLES && start.elapsed() < SLICE)
    {
        round(&mut watch)?;
    }
    Ok(summarise(watch.0))
}

fn summarise(mut times: Vec<u64>) -> Timing {
    times.sort_unstable();
    let count = times.len();
    Timing {
        median_ns: times[count / 2],
        spread_ns: times[count * 3 / 4] - times[count / 4],
        samples: count as u32,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stall_moves_neither_median_nor_spread() {
        assert_eq!(
            summarise(vec![12, 9_000_000, 10, 11, 13]),
            Timing {
                median_ns: 12,
                spread_ns: 2,
                samples: 5
            }
        );
    }
}
