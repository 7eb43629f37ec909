//! Drift: how a node differs from what was last accepted.
//!
//! Whatever is seen for the first time is accepted. After that, a change is drift until it is undone, approved or
//! acknowledged.

mod change;
mod hardware;
mod identity;
mod results;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::change::Changes;
pub use self::change::{Context, DriftReason};
use crate::{
    baseline::{Acknowledgement, Baseline},
    group_ids,
    node::NodeReport,
    text::{clip, some_of},
};

const MAX_DRIFTS: usize = 16;
const MAX_TEXT: usize = 200;

/// A change from what was last accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// The kind of change.
    pub reason: DriftReason,
    /// The GPUs or the toolchain that changed.
    pub subject: String,
    /// The value in the baseline.
    pub before: String,
    /// What is there now.
    pub after: String,
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} -> {}", self.subject, self.before, self.after)
    }
}

/// A node's drift, and its baseline moved on past everything that is not drift.
/// A `token` that the baseline has not seen acknowledges the node as it is.
pub fn assess(
    report: &NodeReport,
    accepted: &Baseline,
    token: Option<&str>,
    context: Context,
) -> (Baseline, Vec<Drift>) {
    let last_token = accepted
        .acknowledged
        .as_ref()
        .map(|last| last.token.as_str());
    let new_token = token.filter(|_| token != last_token);
    let fresh = new_token.map(|token| Baseline {
        acknowledged: Some(acknowledge(report, token, context)),
        ..Baseline::default()
    });
    let accepted = fresh.as_ref().unwrap_or(accepted);
    let mut changes = Vec::new();
    let next = Baseline {
        devices: identity::compare_devices(report, accepted, context.standings, &mut changes),
        toolchains: identity::compare_toolchains(report, accepted, context.standings, &mut changes),
        results: results::compare(report, accepted, context, &mut changes),
        xgmi_peers: hardware::compare_xgmi(report, accepted, context.peers, &mut changes),
        acknowledged: hardware::compare_warnings(report, accepted, &mut changes),
    };
    (next, summarize(changes))
}

fn acknowledge(report: &NodeReport, token: &str, context: Context) -> Acknowledgement {
    Acknowledgement {
        token: token.to_owned(),
        at: Timestamp::from_second(context.now.as_second()).unwrap_or(context.now),
        unusable_cards: report
            .problems
            .iter()
            .filter_map(|problem| problem.card.clone())
            .collect(),
        slow_gpus: results::slow_gpus(report, context),
        warnings: report.warnings.clone(),
        few_xgmi_peers: report
            .xgmi_peers
            .filter(|own| Some(*own) < context.peers.usual_xgmi_peers(report)),
    }
}

fn summarize(changes: Changes) -> Vec<Drift> {
    let mut drifts: Vec<Drift> = group_ids(changes)
        .into_iter()
        .map(|(change, mut subjects)| {
            subjects.sort();
            subjects.dedup();
            let subject = clip(&some_of(subjects), MAX_TEXT);
            Drift {
                reason: change.reason,
                subject,
                before: clip(&change.before, MAX_TEXT),
                after: clip(&change.after, MAX_TEXT),
            }
        })
        .collect();
    drifts.sort_by_key(|drift| drift.reason);
    // Each reason keeps its first entry however many the others have, so that every alert still fires.
    let mut room = MAX_DRIFTS;
    drifts.dedup_by(|next, last| {
        room = room.saturating_sub(1);
        room == 0 && next.reason == last.reason
    });
    drifts
}
