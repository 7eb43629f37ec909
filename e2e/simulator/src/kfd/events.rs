//! KFD events: the interrupts that a client sleeps on.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::abi::AwaitedEvent;
use crate::lock;

/// The slots in the client's event page.
const SLOTS: u32 = 4096;

struct Event {
    set: bool,
    auto_reset: bool,
    /// Counts the times it was set, so that each of several waiters notices.
    age: u64,
}

impl Event {
    fn wakes(&self, waiter: &AwaitedEvent) -> bool {
        self.set || (waiter.age != 0 && self.age > 1 && waiter.age != self.age)
    }
}

#[derive(Default)]
pub struct Events {
    events: Mutex<BTreeMap<u32, Event>>,
    changed: Condvar,
}

impl Events {
    pub fn create(&self, auto_reset: bool) -> Option<u32> {
        let mut events = lock(&self.events);
        let next = events.last_key_value().map_or(1, |(id, _)| id + 1);
        let id = (next..SLOTS)
            .chain(1..next)
            .find(|id| !events.contains_key(id))?;
        events.insert(
            id,
            Event {
                set: false,
                auto_reset,
                age: 1,
            },
        );
        Some(id)
    }

    pub fn destroy(&self, id: u32) {
        lock(&self.events).remove(&id);
        self.changed.notify_all();
    }

    pub fn set(&self, id: u32, set: bool) {
        if let Some(event) = lock(&self.events).get_mut(&id) {
            event.set = set;
            event.age += u64::from(set);
        }
        self.changed.notify_all();
    }

    /// Returns whether the events came in time. A destroyed event counts as having come.
    pub fn wait(&self, awaited: &mut [AwaitedEvent], all: bool, timeout: Duration) -> bool {
        let needed = if all { awaited.len() } else { 1 };
        let pending = |events: &mut BTreeMap<u32, Event>| {
            let came = |waiter: &&AwaitedEvent| {
                events
                    .get(&waiter.event_id)
                    .is_none_or(|event| event.wakes(waiter))
            };
            awaited.iter().filter(came).count() < needed
        };
        let (mut events, wait) = self
            .changed
            .wait_timeout_while(lock(&self.events), timeout, pending)
            .unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            return false;
        }
        for waiter in awaited {
            if let Some(event) = events
                .get_mut(&waiter.event_id)
                .filter(|event| event.wakes(waiter))
            {
                event.set &= !event.auto_reset;
                waiter.age = if waiter.age == 0 { 0 } else { event.age };
            }
        }
        true
    }
}
