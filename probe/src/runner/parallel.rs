//! Tests a node's GPUs a few at a time, so that memory and threads stay bounded however many partitions it has.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// Maps `gpus`, at most `at_once` at a time. Those of different chips go first, since a chip's partitions must
/// take turns to be timed.
pub fn for_each_gpu<T: Sync, U: Send>(
    gpus: &[T],
    at_once: usize,
    chip: impl Fn(&T) -> Option<String>,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let mut seen: BTreeMap<Option<String>, usize> = BTreeMap::new();
    let mut order: Vec<(usize, usize)> = Vec::new();
    for (at, gpu) in gpus.iter().enumerate() {
        let turn = seen.entry(chip(gpu)).or_default();
        order.push((*turn, at));
        *turn += 1;
    }
    order.sort_unstable();

    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut results = Vec::new();
        while let Some(&(_, at)) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
            results.push((at, work(&gpus[at])));
        }
        results
    };
    let mut results = thread::scope(|scope| {
        // This thread takes turns too, so the work is done even if no other can start.
        let helpers: Vec<_> = (1..at_once.min(gpus.len()))
            .map_while(|_| thread::Builder::new().spawn_scoped(scope, take_turns).ok())
            .collect();
        let mut results = take_turns();
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::{
        collections::HashSet,
        sync::{Barrier, Mutex},
    };

    use super::*;

    #[test]
    fn sixty_four_partitions_go_eight_at_a_time_and_one_of_each_chip() {
        let partitions: Vec<usize> = (0..64).collect();
        let (round, started) = (Barrier::new(8), Mutex::new(Vec::new()));
        let results = for_each_gpu(
            &partitions,
            8,
            |at| Some((at / 8).to_string()),
            |&at| {
                started
                    .lock()
                    .unwrap()
                    .push((at / 8, thread::current().id()));
                round.wait();
                at
            },
        );
        assert_eq!(results, partitions);
        let started = started.into_inner().unwrap();
        assert_eq!(
            started
                .iter()
                .map(|(_, thread)| thread)
                .collect::<HashSet<_>>()
                .len(),
            8
        );
        for round in started.chunks(8) {
            assert_eq!(
                round
                    .iter()
                    .map(|(chip, _)| chip)
                    .collect::<HashSet<_>>()
                    .len(),
                8
            );
        }
    }
}
