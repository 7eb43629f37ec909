//! Drift in the GPUs' counters and links. Unlike the rest, it is not accepted for being there from the start.

use super::change::{Change, Changes, DriftReason};
use crate::{
    baseline::{Acknowledgement, Baseline},
    node::NodeReport,
    performance::Peers,
};

/// Returns the acknowledgement without the warnings that have ended, so that they are drift if they come back.
pub(super) fn compare_warnings(
    report: &NodeReport,
    accepted: &Baseline,
    changes: &mut Changes,
) -> Option<Acknowledgement> {
    let known = accepted.acknowledged.iter().flat_map(|last| &last.warnings);
    for warning in &report.warnings {
        if known.clone().all(|known| known != warning) {
            let change = Change::new(warning.reason, "sound", &warning.message);
            changes.push((warning.address.clone(), change));
        }
    }
    let mut acknowledged = accepted.acknowledged.clone()?;
    acknowledged
        .warnings
        .retain(|known| report.warnings.contains(known));
    Some(acknowledged)
}

/// Returns the number of XGMI peers to hold the node to from now on.
pub(super) fn compare_xgmi(
    report: &NodeReport,
    accepted: &Baseline,
    peers: &Peers,
    changes: &mut Changes,
) -> Option<u32> {
    let Some(now) = report.xgmi_peers else {
        return accepted.xgmi_peers;
    };
    let last = accepted.acknowledged.as_ref();
    let is_known = last.is_some_and(|last| last.few_xgmi_peers == Some(now));
    let own = accepted.xgmi_peers.map(|before| ("its own", before));
    let usual = peers.usual_xgmi_peers(report).filter(|_| !is_known);
    let mut yardsticks = own
        .into_iter()
        .chain(usual.map(|usual| ("like nodes'", usual)));
    if let Some((whose, more)) = yardsticks.find(|(_, other)| *other > now) {
        let before = format!("{whose} {more}");
        let change = Change::new(DriftReason::XgmiDegraded, before, now.to_string());
        changes.push(("XGMI peers".to_owned(), change));
    }
    accepted.xgmi_peers.max(Some(now)).filter(|most| *most > 0)
}
