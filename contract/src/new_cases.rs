//! Cases that are newer than a combination's approval.
//!
//! Such a case closes a GPU that fails it only if another GPU of that combination passes it. If all fail it, the case
//! or the combination is more likely at fault than every GPU, and our own upgrade must not close a fleet.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{evidence::Evidence, results::Conformance, review::Standings};

/// How the GPUs of one combination have fared in a suite that is newer than its approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewCases {
    /// The combination's name.
    pub fingerprint: String,
    /// The version of the suite that they ran.
    pub suite_version: u32,
    /// The cases that every one of them failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_by_all: Vec<String>,
}

/// One entry for each combination and suite version in `evidence` that its approval has not seen.
pub fn survey<'a>(
    evidence: impl IntoIterator<Item = &'a Evidence>,
    standings: &Standings,
) -> Vec<NewCases> {
    let mut failed_by_all: BTreeMap<(&String, u32), Vec<String>> = BTreeMap::new();
    for found in evidence {
        let results = &found.conformance;
        let approval = standings.approval(&found.fingerprint);
        let is_newer = approval.is_some_and(|one| results.suite_version > one.suite_version);
        // A list that is cut short does not show which cases passed.
        if !is_newer || results.unlisted_failures > 0 {
            continue;
        }
        let failed = results.failures.iter().map(|failure| failure.case.clone());
        let failed: Vec<String> = failed.collect();
        failed_by_all
            .entry((&found.fingerprint, results.suite_version))
            .and_modify(|cases| cases.retain(|case| failed.contains(case)))
            .or_insert(failed);
    }
    let entry = |((fingerprint, suite_version), failed_by_all): ((&String, _), _)| NewCases {
        fingerprint: fingerprint.clone(),
        suite_version,
        failed_by_all,
    };
    failed_by_all.into_iter().map(entry).collect()
}

/// Marks each failure in `results` whose case another GPU has passed. No mark is ever taken off.
pub fn mark_failures(results: &mut Conformance, fingerprint: &str, peers: &[NewCases]) {
    for failure in &mut results.failures {
        failure.others_pass |= peers.iter().any(|peers| {
            peers.fingerprint == fingerprint
                && peers.suite_version >= failure.since
                && !peers.failed_by_all.contains(&failure.case)
        });
    }
}
