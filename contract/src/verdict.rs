//! The gate: whether a GPU may be given to a new pod. The agent, the operator and the CLI all ask here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    evidence::Evidence,
    node::NodeReport,
    results::Conformance,
    review::{Standing, Standings},
};

/// Up to this many failures are all listed in a contract, so that a person can waive them by name.
pub const WAIVABLE_FAILURES: usize = 32;
const NAMED_FAILURES: usize = 3;

// From best to worst: where several apply, the greatest is reported.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub enum Verdict {
    Approved,
    Withheld,
    LabelHeld,
    #[default]
    Untested,
    Unreviewed,
    Expired,
    Failed,
    Revoked,
    Unhealthy,
    Cordoned,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

/// A verdict on one GPU, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub verdict: Verdict,
    pub message: String,
}

impl Ruling {
    pub fn new(verdict: Verdict, message: impl Into<String>) -> Self {
        Self {
            verdict,
            message: message.into(),
        }
    }
}

/// The failed cases that count against a combination: all of them, less those that its approval excuses.
pub fn counted_failures<'a>(
    conformance: &'a Conformance,
    standing: &'a Standing,
) -> impl Iterator<Item = &'a str> {
    let excused = move |failure| matches!(standing, Standing::Approved(approval) if approval.excuses(failure));
    conformance
        .failures
        .iter()
        .filter(move |failure| !excused(failure))
        .map(|failure| failure.case.as_str())
}

/// The first few of them and a count of the rest, which is the same whether or not the list has been shortened.
pub fn failed_cases(conformance: &Conformance, standing: &Standing) -> String {
    let counted: Vec<&str> = counted_failures(conformance, standing).collect();
    let is_long = conformance.unlisted_failures > 0 || counted.len() > WAIVABLE_FAILURES;
    let total = if is_long {
        conformance.failed()
    } else {
        counted.len()
    };
    let named = &counted[..counted.len().min(NAMED_FAILURES)];
    match total - named.len() {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

/// Whether cases ran and none that counts failed.
pub fn passes(conformance: &Conformance, standing: &Standing) -> bool {
    conformance.passed > 0
        && conformance.unlisted_failures == 0
        && counted_failures(conformance, standing).next().is_none()
}

/// What one set of results amounts to under its combination's reviews.
pub fn evidence_verdict(conformance: &Conformance, standing: &Standing) -> Verdict {
    match standing {
        Standing::Revoked => Verdict::Revoked,
        _ if !passes(conformance, standing) => Verdict::Failed,
        // The agent is about to give these results a fingerprint of their own.
        Standing::Approved(approval)
            if !approval.covers_build(conformance.compiler_build.as_deref()) =>
        {
            Verdict::Unreviewed
        }
        Standing::Approved(_) => Verdict::Approved,
        Standing::Expired => Verdict::Expired,
        Standing::Waiting(_) | Standing::Unreviewed => Verdict::Unreviewed,
    }
}

/// Whether a failure of GPU `id` is the toolchain's: no review names that toolchain, and the GPU passes one that a
/// review does name. For an approved combination, only a pass of that same combination clears the GPU.
pub fn is_toolchains_fault(
    failed: &Evidence,
    id: &str,
    all: &[Evidence],
    standings: &Standings,
) -> bool {
    let is_reviewed = |found: &Evidence| {
        standings
            .approval(&found.fingerprint)
            .is_some_and(|approval| {
                let names = &approval.toolchain_names;
                names.is_empty() || names.contains(&found.toolchain_name)
            })
    };
    let is_unapproved = standings.approval(&failed.fingerprint).is_none();
    let clears_gpu = |other: &Evidence| {
        other.ids.iter().any(|tested| tested == id)
            && is_reviewed(other)
            && passes(&other.conformance, standings.of(&other.fingerprint))
            && (is_unapproved || other.fingerprint == failed.fingerprint)
    };
    !is_reviewed(failed) && all.iter().any(clears_gpu)
}

/// Whether `found` closes GPU `id`, whatever else the GPU has passed. The end of an approval reopens nothing.
pub fn disqualifies(found: &Evidence, id: &str, all: &[Evidence], standings: &Standings) -> bool {
    let standing = standings.of(&found.fingerprint);
    if !matches!(standing, Standing::Approved(_)) {
        return found.disqualifies;
    }
    !passes(&found.conformance, standing) && !is_toolchains_fault(found, id, all, standings)
}

/// A GPU is open only if its hardware is healthy, it has passed an approved combination, and no failure counts
/// against it. Of the `report`, only the evidence, the faults and the links are read.
pub fn gpu_verdict(
    id: &str,
    hardware_fault: Option<&str>,
    report: &NodeReport,
    standings: &Standings,
) -> Ruling {
    if let Some(fault) = hardware_fault {
        return Ruling::new(Verdict::Unhealthy, fault);
    }
    let mut wrong_answers = report
        .faults
        .iter()
        .filter(|fault| fault.failed_toolchain.is_some());
    if let Some(fault) = wrong_answers.find(|fault| fault.ids.iter().any(|closed| closed == id)) {
        let message = format!(
            "it failed a test that it had passed before, so it stays closed until it passes kubectl rocm retest: {}",
            fault.cause
        );
        return Ruling::new(Verdict::Failed, message);
    }
    let mut isolated = report.links.iter().flat_map(|links| &links.isolated);
    if isolated.any(|closed| closed == id) {
        let message = "all its links to other GPUs are bad, so it stays closed until it passes kubectl rocm retest";
        return Ruling::new(Verdict::Failed, message);
    }

    let all = &report.evidence;
    let own = || report.evidence_of(id);
    let verdict_of =
        |found: &Evidence| evidence_verdict(&found.conformance, standings.of(&found.fingerprint));
    let disqualifying = own().find(|found| disqualifies(found, id, all, standings));
    let approved = || own().find(|found| verdict_of(found) == Verdict::Approved);
    let worst = || own().max_by_key(|found| verdict_of(found));
    let (verdict, found) = match disqualifying {
        Some(found) => (verdict_of(found).max(Verdict::Failed), found),
        None => match approved().or_else(worst) {
            Some(found) => (verdict_of(found), found),
            None => return Ruling::new(Verdict::Untested, "not yet tested under any toolchain"),
        },
    };
    Ruling::new(verdict, explain(verdict, found, standings))
}

/// Says which cases `found` has failed.
pub fn describe_failure(found: &Evidence, standings: &Standings) -> String {
    explain(Verdict::Failed, found, standings)
}

fn explain(verdict: Verdict, found: &Evidence, standings: &Standings) -> String {
    let named = format!("{} (toolchain {})", found.fingerprint, found.toolchain_name);
    match verdict {
        Verdict::Approved => format!("passed {named}, which is approved"),
        Verdict::Failed => {
            let standing = standings.of(&found.fingerprint);
            let cases = failed_cases(&found.conformance, standing);
            let score = found.conformance.score();
            format!("passed only {score} cases of {named}; failed {cases}")
        }
        Verdict::Revoked => format!("{named} is revoked until its revocation is deleted"),
        Verdict::Expired => format!("the approval of {named} has expired"),
        _ if matches!(standings.of(&found.fingerprint), Standing::Waiting(_)) => {
            let required = standings.required;
            format!("passed {named}, which waits until {required} people have approved it")
        }
        _ => format!("passed {named}, which no one has reviewed"),
    }
}

/// The ruling on each eligible GPU of a published contract, under the given reviews.
pub fn node_rulings<'a>(report: &'a NodeReport, standings: &Standings) -> Vec<(&'a str, Ruling)> {
    let hardware_fault = |id: &String| {
        let mut unhealthy = report
            .closed
            .iter()
            .filter(|closed| closed.reason == Verdict::Unhealthy);
        unhealthy
            .find(|closed| closed.ids.contains(id))
            .map(|closed| closed.message.as_str())
    };
    let ids = report.eligible().flat_map(|group| &group.ids);
    ids.map(|id| {
        let ruling = match report.cordons.iter().find(|one| one.ids.contains(id)) {
            Some(cordon) => cordon.ruling(),
            None => gpu_verdict(id, hardware_fault(id), report, standings),
        };
        (id.as_str(), ruling)
    })
    .collect()
}
