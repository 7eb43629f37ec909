//! A contract's summary and conditions, and the Events that their changes call for.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use rocm_contract::{
    drift::Drift,
    identity::Combination,
    labels::crossover_label,
    node::NodeReport,
    problems::{alerting, hiding_health},
    review::{Standing, Standings},
    text::{clip, some_of},
    verdict::{Verdict, failed_cases, node_rulings, passes},
};
use rocm_crds::{ContractStatus, Summary};

const MAX_MESSAGE: usize = 500;
const REVIEWED: &str = "Reviewed";
const DRIFTED: &str = "Drifted";
const PROBLEMS: &str = "Problems";

/// What an Event says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

/// A condition before it is given its type and times.
struct State {
    /// `None` means Unknown.
    holds: Option<bool>,
    reason: String,
    message: String,
}

fn state(
    holds: impl Into<Option<bool>>,
    reason: &(impl ToString + ?Sized),
    message: impl Into<String>,
) -> State {
    State {
        holds: holds.into(),
        reason: reason.to_string(),
        message: message.into(),
    }
}

pub fn summary(report: &NodeReport, standings: &Standings) -> Summary {
    let is_held = report
        .closed
        .iter()
        .any(|closed| closed.reason == Verdict::LabelHeld);
    let shown = |verdict| {
        if verdict == Verdict::Approved && is_held {
            Verdict::LabelHeld
        } else {
            verdict
        }
    };
    let verdicts: BTreeSet<Verdict> = node_rulings(report, standings)
        .into_iter()
        .map(|(_, ruling)| shown(ruling.verdict))
        .collect();
    let targets: BTreeSet<&str> = report
        .eligible()
        .map(|group| group.model.platform.gfx.as_str())
        .collect();
    let worst = report
        .main_evidence()
        .map(|found| &found.conformance)
        .max_by_key(|conformance| conformance.failed());
    Summary {
        gfx: (!targets.is_empty()).then(|| Vec::from_iter(targets).join(",")),
        gpus: report.gpu_count(),
        offered: report.offered.len(),
        hip_version: report
            .main_toolchain()
            .map(|main| main.toolchain.hip_version.clone()),
        fingerprint: report.main_fingerprint(),
        conformance: worst.map(rocm_contract::results::Conformance::score),
        crossover: crossover_label(report),
        verdict: match verdicts.last() {
            None => "Unavailable".to_owned(),
            Some(_) if verdicts.len() > 1 && verdicts.contains(&Verdict::Approved) => {
                "Degraded".to_owned()
            }
            Some(worst) => worst.to_string(),
        },
    }
}

fn ready(report: &NodeReport) -> State {
    let count = format!(
        "{} of {} GPUs are offered",
        report.offered.len(),
        report.gpu_count()
    );
    match (
        report.closed.iter().max_by_key(|closed| closed.reason),
        report.problems.first(),
    ) {
        _ if !report.offered.is_empty() => state(true, "GpusOffered", count),
        (Some(closed), _) => state(false, &closed.reason, count),
        (None, Some(problem)) => state(false, "NoGpus", &problem.message),
        (None, None) => state(false, "NoGpus", "the node has no eligible AMD GPU"),
    }
}

fn healthy(report: &NodeReport) -> State {
    let unhealthy = report
        .closed
        .iter()
        .filter(|closed| closed.reason == Verdict::Unhealthy);
    // A cordon takes the place of a GPU's other verdict.
    let is_cordoned = |id: &String| report.cordons.iter().any(|cordon| cordon.ids.contains(id));
    let under_cordons = report
        .faults
        .iter()
        .filter(|fault| fault.failed_toolchain.is_none() && fault.ids.iter().any(is_cordoned));
    let faults: Vec<String> = unhealthy
        .map(|closed| (&closed.ids, &closed.message))
        .chain(under_cordons.map(|fault| (&fault.ids, &fault.cause)))
        .map(|(ids, cause)| format!("{}: {cause}", some_of(ids)))
        .collect();
    if !faults.is_empty() {
        state(false, "GpuUnhealthy", faults.join("; "))
    } else if let Some(problem) = hiding_health(report) {
        state(None, &problem.reason, &problem.message)
    } else {
        state(true, "NoFault", "no GPU has a hardware fault")
    }
}

fn conformant(report: &NodeReport, standings: &Standings) -> State {
    let failed = report.evidence.iter().filter_map(|found| {
        let standing = standings.of(&found.fingerprint);
        let cases = failed_cases(&found.conformance, standing);
        (!passes(&found.conformance, standing)).then(|| {
            format!(
                "{} failed {cases} under toolchain {}",
                some_of(&found.ids),
                found.toolchain_name
            )
        })
    });
    let failed: Vec<String> = failed.collect();
    let untested: Vec<&String> = report
        .eligible()
        .flat_map(|group| &group.ids)
        .filter(|id| report.evidence_of(id).next().is_none())
        .collect();
    if !failed.is_empty() {
        state(false, "ConformanceFailed", failed.join("; "))
    } else if report.evidence.is_empty() || !untested.is_empty() {
        let why = report
            .inconclusive
            .first()
            .map_or(String::new(), |inconclusive| {
                format!(": {}", inconclusive.reason)
            });
        state(
            None,
            "Untested",
            format!("{} GPUs have no evidence{why}", untested.len()),
        )
    } else {
        state(true, "ConformancePassed", "every GPU has passed")
    }
}

pub fn is_reviewed(status: &ContractStatus) -> bool {
    status
        .conditions
        .iter()
        .any(|condition| condition.type_ == REVIEWED && condition.status == "True")
}

/// Whether each of the node's platforms is approved with one of the toolchains that it has or was tested under.
fn reviewed(report: &NodeReport, standings: &Standings) -> State {
    let tested = report
        .evidence
        .iter()
        .map(|found| found.combination.clone());
    let combinations: BTreeSet<Combination> = report
        .combinations()
        .map(|(_, combination)| combination)
        .chain(tested)
        .collect();
    let approved: BTreeSet<_> = combinations
        .iter()
        .filter(|one| standings.is_approved(one))
        .map(|one| &one.platform)
        .collect();
    let waiting: Vec<String> = combinations
        .iter()
        .filter(|one| !approved.contains(&one.platform))
        .map(Combination::fingerprint)
        .collect();
    let verdict = |fingerprint: &String| match standings.of(fingerprint) {
        Standing::Revoked => Verdict::Revoked,
        Standing::Expired => Verdict::Expired,
        _ => Verdict::Unreviewed,
    };
    match waiting.iter().map(verdict).max() {
        _ if combinations.is_empty() => state(
            None,
            "NothingToReview",
            "the node has no platform with a toolchain",
        ),
        Some(worst) => state(
            false,
            &worst,
            format!("no approval is in force for {}", some_of(&waiting)),
        ),
        None => state(true, "Approved", "every platform has an approved toolchain"),
    }
}

fn problems(report: &NodeReport) -> Option<State> {
    let all: Vec<String> = alerting(report)
        .map(|one| format!("{}: {}", one.reason, one.message))
        .collect();
    (!all.is_empty()).then(|| state(true, "AgentReportsProblems", all.join("; ")))
}

fn drifted(drift: &[Drift]) -> State {
    match drift.first() {
        Some(first) => state(
            true,
            &first.reason,
            some_of(drift.iter().map(Drift::to_string)),
        ),
        None => state(false, "NoDrift", "the node matches its baseline"),
    }
}

/// The conditions of `status`, whose drift and generation are already set. Transition times carry over from `before`.
pub fn conditions(
    report: &NodeReport,
    standings: &Standings,
    status: &ContractStatus,
    before: &[Condition],
    now: Timestamp,
) -> Vec<Condition> {
    let always = [
        ("Ready", ready(report)),
        ("Healthy", healthy(report)),
        ("Conformant", conformant(report, standings)),
        (REVIEWED, reviewed(report, standings)),
        (DRIFTED, drifted(&status.drift)),
    ];
    let condition = |(
        kind,
        State {
            holds,
            reason,
            message,
        },
    ): (&str, State)| {
        let value = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let unchanged = before
            .iter()
            .find(|old| old.type_ == kind && old.status == value);
        Condition {
            type_: kind.to_owned(),
            status: value.to_owned(),
            reason,
            message: clip(&message, MAX_MESSAGE),
            observed_generation: status.observed_generation,
            last_transition_time: unchanged
                .map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    let problems = problems(report).map(|state| (PROBLEMS, state));
    always.into_iter().chain(problems).map(condition).collect()
}

/// The Events for a change of status. A node's first status announces only what is wrong with its GPUs.
pub fn notices(before: Option<&ContractStatus>, after: &ContractStatus) -> Vec<Notice> {
    let notice = |is_warning, reason: &str, message: &str| Notice {
        is_warning,
        reason: reason.to_owned(),
        message: message.to_owned(),
    };
    let mut notices = Vec::new();
    for condition in after
        .conditions
        .iter()
        .filter(|condition| condition.status != "Unknown")
    {
        let old = before.and_then(|before| {
            before
                .conditions
                .iter()
                .find(|old| old.type_ == condition.type_)
        });
        let bad_status = if matches!(condition.type_.as_str(), DRIFTED | PROBLEMS) {
            "True"
        } else {
            "False"
        };
        let is_bad = condition.status == bad_status;
        let is_news = match old {
            // Each drift has an Event of its own.
            _ if condition.type_ == DRIFTED && is_bad => false,
            Some(old) => (&old.reason, &old.message) != (&condition.reason, &condition.message),
            None => {
                is_bad
                    && matches!(
                        condition.type_.as_str(),
                        "Healthy" | "Conformant" | PROBLEMS
                    )
            }
        };
        notices.extend(is_news.then(|| notice(is_bad, &condition.reason, &condition.message)));
    }
    for drift in after
        .drift
        .iter()
        .filter(|drift| before.is_none_or(|before| !before.drift.contains(drift)))
    {
        notices.push(notice(true, &drift.reason.to_string(), &drift.to_string()));
    }
    if !after.held_labels.is_empty()
        && before.is_none_or(|before| before.held_labels != after.held_labels)
    {
        let message = format!(
            "{} keeps its old value while a running pod requires it",
            some_of(&after.held_labels)
        );
        notices.push(notice(true, "LabelHeld", &message));
    }
    notices
}
