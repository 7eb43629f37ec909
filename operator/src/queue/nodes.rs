//! The queue of nodes to reconcile, on kube-runtime's scheduler.
//!
//! The scheduler merges requests, delays retries and holds back a node that is being worked on. It has no priorities,
//! so a sweep of the whole fleet waits beside it, and gives way to a node that has just changed.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Bound::{Excluded, Unbounded},
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded},
    stream::FuturesUnordered,
};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use rocm_daemon::{backoff::pauses, lock};
use tokio::{sync::Notify, time::Instant};

const CONCURRENT_NODES: usize = 16;
const SHORTEST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(16);

#[derive(Clone)]
pub struct NodeQueue {
    requests: UnboundedSender<ScheduleRequest<String>>,
    sweep: Arc<Sweep>,
}

/// The queue's other end.
pub struct NodeWorker {
    queue: NodeQueue,
    requests: UnboundedReceiver<ScheduleRequest<String>>,
}

#[derive(Default)]
struct Sweep {
    waiting: Mutex<BTreeSet<String>>,
    has_grown: Notify,
}

impl NodeQueue {
    pub fn new() -> (Self, NodeWorker) {
        let (sender, requests) = unbounded();
        let queue = Self {
            requests: sender,
            sweep: Arc::default(),
        };
        (queue.clone(), NodeWorker { queue, requests })
    }

    pub fn add(&self, node: &str) {
        self.add_after(node, Duration::ZERO);
    }

    fn add_after(&self, node: &str, delay: Duration) {
        let request = ScheduleRequest {
            message: node.to_owned(),
            run_at: Instant::now() + delay,
        };
        // It fails only while the program is stopping.
        let _ = self.requests.unbounded_send(request);
    }

    pub fn add_to_sweep<'a>(&self, nodes: impl IntoIterator<Item = &'a String>) {
        lock(&self.sweep.waiting).extend(nodes.into_iter().cloned());
        self.sweep.has_grown.notify_one();
    }
}

impl Sweep {
    /// It goes round in name order, so that the last nodes have their turn however often the first are added again.
    async fn next_after(&self, last: &str) -> String {
        loop {
            if let Some(next) = self.take_after(last) {
                return next;
            }
            self.has_grown.notified().await;
        }
    }

    fn take_after(&self, last: &str) -> Option<String> {
        let mut waiting = lock(&self.waiting);
        let later = waiting.range::<str, _>((Excluded(last), Unbounded)).next();
        let next = later.or(waiting.first())?.clone();
        waiting.take(&next)
    }
}

impl NodeWorker {
    /// Calls `reconcile` for each queued node, for ever. One that fails is tried again, ever more slowly.
    pub async fn run<E, F: Future<Output = Result<(), E>>>(self, reconcile: impl Fn(String) -> F) {
        let Self { queue, requests } = self;
        let mut scheduler = pin!(scheduler(requests));
        let mut running = FuturesUnordered::new();
        let mut in_flight: HashSet<String> = HashSet::new();
        let mut backoffs = HashMap::new();
        let mut last_swept = String::new();
        loop {
            let has_room = in_flight.len() < CONCURRENT_NODES;
            let mut due = scheduler
                .as_mut()
                .hold_unless(|node| has_room && !in_flight.contains(node));
            let step = tokio::select! {
                biased;
                Some(ended) = running.next() => ended,
                Some(node) = due.next() => Step::Start(node),
                node = queue.sweep.next_after(&last_swept), if has_room => Step::Sweep(node),
            };
            let node = match step {
                Step::Succeeded(node) => {
                    in_flight.remove(&node);
                    backoffs.remove(&node);
                    continue;
                }
                Step::Failed(node) => {
                    in_flight.remove(&node);
                    let backoff = backoffs
                        .entry(node.clone())
                        .or_insert_with(|| pauses(SHORTEST_RETRY, LONGEST_RETRY));
                    queue.add_after(&node, backoff.next().unwrap_or(LONGEST_RETRY));
                    continue;
                }
                Step::Sweep(node) => {
                    last_swept.clone_from(&node);
                    node
                }
                Step::Start(node) => node,
            };
            if in_flight.insert(node.clone()) {
                running.push(reconcile(node.clone()).map(|outcome| match outcome {
                    Ok(()) => Step::Succeeded(node),
                    Err(_) => Step::Failed(node),
                }));
            } else {
                queue.add(&node);
            }
            // Most nodes of a sweep need no write, and so would never let another task run.
            tokio::task::yield_now().await;
        }
    }
}

enum Step {
    Start(String),
    Sweep(String),
    Succeeded(String),
    Failed(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_that_is_refilled_still_reaches_its_last_node() {
        let (queue, _worker) = NodeQueue::new();
        let all = ["a", "b", "c"].map(str::to_owned);
        let mut taken = vec![String::new()];
        for _ in 0..4 {
            queue.add_to_sweep(&all);
            taken.extend(queue.sweep.take_after(&taken[taken.len() - 1]));
        }
        assert_eq!(taken[1..], ["a", "b", "c", "a"]);
    }
}
