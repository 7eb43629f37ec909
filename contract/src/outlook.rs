//! How the GPUs stand on the nodes that a pod accepts, for a user who may create pods and read nothing cluster-wide.
//!
//! It names no node, image or person, and quotes no node's text.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    node::NodeReport,
    text::some_of,
    verdict::Verdict::{self, Expired, Revoked, Unreviewed},
};

/// On a pod that is created as a dry run: the webhook adds the outlook to its warnings.
pub const ANNOTATION: &str = "rocmcontract.io/explain";

/// Lines of the form `Reason: sentence`, one for each verdict that some GPU has.
pub fn of<'a>(accepted: impl IntoIterator<Item = &'a NodeReport>) -> Vec<String> {
    let (mut offered, mut most_on_a_node) = (0, 0);
    let mut closed: BTreeMap<Verdict, Closed> = BTreeMap::new();
    for report in accepted {
        offered += report.offered.len();
        most_on_a_node = most_on_a_node.max(report.offered.len());
        for gpus in &report.closed {
            let total = closed.entry(gpus.reason).or_default();
            total.gpus += gpus.ids.len();
            if let (Unreviewed | Expired | Revoked, Some(id)) = (gpus.reason, gpus.ids.first()) {
                let tested = report.evidence_of(id);
                total
                    .fingerprints
                    .extend(tested.map(|found| found.fingerprint.as_str()));
            }
        }
    }
    let mut lines: Vec<String> = closed
        .into_iter()
        .map(|(verdict, closed)| closed.line(verdict))
        .collect();
    if offered > 0 {
        lines.push(format!(
            "Offered: open GPUs on the nodes that the pod accepts, in use or not: {offered}, \
             and at most {most_on_a_node} on one node"
        ));
    }
    if lines.is_empty() {
        lines.push("NoGpuNodes: no node that the pod accepts has reported an AMD GPU".to_owned());
    }
    lines
}

#[derive(Default)]
struct Closed<'a> {
    gpus: usize,
    /// What they were tested under, where a review is what closes them.
    fingerprints: BTreeSet<&'a str>,
}

impl Closed<'_> {
    fn line(&self, verdict: Verdict) -> String {
        let gpus = self.gpus;
        let line = format!("{verdict}: closed GPUs on the nodes that the pod accepts: {gpus}");
        if self.fingerprints.is_empty() {
            return line;
        }
        format!(
            "{line}; ask a reviewer about {}",
            some_of(&self.fingerprints)
        )
    }
}
