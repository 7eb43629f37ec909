//! The order in which nodes get one of the cluster's few probe pods.

use std::collections::BTreeMap;

use rocm_contract::{node::NodeReport, verdict::Verdict};

#[derive(Default)]
pub struct ProbeQueue {
    /// For each waiting node, the call of `in_turn` at which it began to wait.
    waiting_since: BTreeMap<String, u64>,
    calls: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// GPUs are closed until they have been tested.
    WaitsForTheTest,
    /// GPUs are closed for a reason that a test may or may not end.
    HasClosedGpus,
    Routine,
}

fn urgency(report: &NodeReport) -> Urgency {
    let mut reasons = report.closed.iter().map(|closed| closed.reason);
    if reasons.any(|reason| matches!(reason, Verdict::Untested | Verdict::Withheld)) {
        Urgency::WaitsForTheTest
    } else if report.closed.is_empty() {
        Urgency::Routine
    } else {
        Urgency::HasClosedGpus
    }
}

impl ProbeQueue {
    /// The `waiting` nodes: the most urgent first, and among equals the one that has waited longest.
    pub fn in_turn<'a>(
        &mut self,
        waiting: impl IntoIterator<Item = (&'a str, &'a NodeReport)>,
    ) -> Vec<&'a str> {
        self.calls += 1;
        let since = |node: &str| self.waiting_since.get(node).copied().unwrap_or(self.calls);
        let mut ranked: Vec<_> = waiting
            .into_iter()
            .map(|(node, report)| (urgency(report), since(node), node))
            .collect();
        ranked.sort();
        self.waiting_since = ranked
            .iter()
            .map(|(_, since, node)| ((*node).to_owned(), *since))
            .collect();
        ranked.into_iter().map(|(.., node)| node).collect()
    }
}
