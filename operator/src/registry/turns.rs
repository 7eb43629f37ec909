//! A limit on work at once, of which no one party may take more than a share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use rocm_daemon::lock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Turns {
    all: Arc<Semaphore>,
    share: usize,
    by_party: Mutex<BTreeMap<String, Weak<Semaphore>>>,
}

/// It ends when it is dropped.
pub type Turn = [OwnedSemaphorePermit; 2];

impl Turns {
    pub fn new(all: usize, share: usize) -> Self {
        Self {
            all: Arc::new(Semaphore::new(all)),
            share,
            by_party: Mutex::default(),
        }
    }

    pub async fn take(&self, party: &str) -> Turn {
        let own = self.share_of(party).acquire_owned().await;
        let any = self.all.clone().acquire_owned().await;
        [own, any].map(|permit| permit.expect("no semaphore is ever closed"))
    }

    fn share_of(&self, party: &str) -> Arc<Semaphore> {
        let mut by_party = lock(&self.by_party);
        by_party.retain(|_, share| share.strong_count() > 0);
        let share = by_party.get(party).and_then(Weak::upgrade);
        let share = share.unwrap_or_else(|| Arc::new(Semaphore::new(self.share)));
        by_party.insert(party.to_owned(), Arc::downgrade(&share));
        share
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_party_that_has_its_share_holds_up_no_other() {
        let turns = Turns::new(2, 1);
        let first = turns.take("a").now_or_never().unwrap();
        assert!(turns.take("a").now_or_never().is_none());
        let _second = turns.take("b").now_or_never().unwrap();
        assert!(turns.take("c").now_or_never().is_none());
        drop(first);
        assert!(turns.take("a").now_or_never().is_some());
    }
}
