//! Which combinations the cluster's GPUs have been tested under, and so what a reviewer could approve now.

use std::collections::BTreeSet;

use crate::{evidence::Outcome, node::NodeReport};

/// Each fingerprint with each outcome that it has had, as whether it passed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tested(BTreeSet<(String, bool)>);

impl Tested {
    pub fn of(report: Option<&NodeReport>) -> Self {
        let mut tested = Self::default();
        if let Some(report) = report {
            tested.add(report);
        }
        tested
    }

    pub fn add(&mut self, report: &NodeReport) {
        for found in &report.evidence {
            let passed = found.outcome == Outcome::Passed;
            self.0.insert((found.fingerprint.clone(), passed));
        }
    }

    /// Passed if any GPU has passed it.
    pub fn best(&self, fingerprint: &str) -> Option<Outcome> {
        let has = |passed| self.0.contains(&(fingerprint.to_owned(), passed));
        if has(true) {
            Some(Outcome::Passed)
        } else {
            has(false).then_some(Outcome::Failed)
        }
    }
}
