//! One copy of each value that thousands of pods have in common.

use std::{collections::BTreeSet, sync::Arc};

const SMALLEST_LIMIT: usize = 64;

pub struct Pool<T> {
    values: BTreeSet<Arc<T>>,
    /// The size at which values that nothing uses any more are dropped.
    limit: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self {
            values: BTreeSet::new(),
            limit: SMALLEST_LIMIT,
        }
    }
}

impl<T: Ord> Pool<T> {
    /// Makes `value` the pool's own copy.
    pub fn share(&mut self, value: &mut Arc<T>) {
        if let Some(shared) = self.values.get(value) {
            *value = shared.clone();
            return;
        }
        if self.values.len() >= self.limit {
            self.values.retain(|one| Arc::strong_count(one) > 1);
            self.limit = SMALLEST_LIMIT.max(self.values.len() * 2);
        }
        self.values.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_and_unused_ones_go() {
        let (mut pool, mut first, mut second) = (Pool::default(), Arc::new(0), Arc::new(0));
        pool.share(&mut first);
        for number in 1..1000 {
            pool.share(&mut Arc::new(number));
        }
        pool.share(&mut second);
        assert!(Arc::ptr_eq(&first, &second));
        assert!(pool.values.len() <= SMALLEST_LIMIT);
    }
}
