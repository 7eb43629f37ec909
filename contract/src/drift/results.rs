//! Drift in what a node's GPUs do: their answers, their speed, and the age of the evidence.

use std::collections::BTreeMap;

use super::change::{Change, Changes, Context, DriftReason};
use crate::{
    baseline::{AcceptedResults, Answers, Baseline},
    evidence::Evidence,
    group_ids,
    node::NodeReport,
    performance::{RateRow, Slowdown, slower_than_before},
};

impl Answers {
    fn of(found: &Evidence) -> Self {
        Self {
            fingerprint: found.fingerprint.clone(),
            suite_version: found.conformance.suite_version,
            failed: found
                .conformance
                .failures
                .iter()
                .map(|failure| failure.case.clone())
                .collect(),
            digest: found.conformance.digest.clone(),
        }
    }

    fn describe(&self) -> String {
        // A long list has been shortened, so its length would be a second and lower count of the failure.
        let outcome = match self.failed.as_slice() {
            [] => "passed".to_owned(),
            [one, two, three, _, ..] => format!("failed {one}, {two}, {three} and others"),
            few => format!("failed {}", few.join(", ")),
        };
        format!(
            "{outcome} (results {})",
            self.digest.chars().take(8).collect::<String>()
        )
    }
}

/// One GPU's results under one combination.
struct Results {
    answers: Answers,
    rates: RateRow,
}

/// By fingerprint and GPU.
type ResultsByGpu<'a> = BTreeMap<(&'a str, &'a str), Results>;

pub(super) fn compare(
    report: &NodeReport,
    accepted: &Baseline,
    context: Context,
    changes: &mut Changes,
) -> Vec<AcceptedResults> {
    let past = ungrouped(&accepted.results);
    let mut next = ResultsByGpu::new();
    // Two toolchains can have one fingerprint. The later test then speaks for the GPU.
    let mut latest_first: Vec<&Evidence> = report.evidence.iter().collect();
    latest_first.sort_by_key(|found| std::cmp::Reverse(found.tested_at));
    for found in latest_first {
        // What a moved tag held can never be tested again.
        let staleness = staleness(found, accepted, context).filter(|_| report.is_current(found));
        for (at, id) in found.ids.iter().enumerate() {
            let key = (found.fingerprint.as_str(), id.as_str());
            if next.contains_key(&key) {
                continue;
            }
            let now = Results {
                answers: Answers::of(found),
                rates: found.rates.row(at),
            };
            let before = past.get(&key);
            let other_answers =
                before.and_then(|before| other_answers(&before.answers, &now.answers, context));
            let is_known_slow = accepted
                .acknowledged
                .iter()
                .any(|last| last.slow_gpus.contains(id));
            let slowness = slowness(before, &now, is_known_slow, context);
            next.insert(key, to_accept(before, now, other_answers.is_some()));
            let found_here = [other_answers, slowness, staleness.clone()]
                .into_iter()
                .flatten();
            changes.extend(found_here.map(|change| (id.clone(), change)));
        }
    }
    keep_untested(report, past, &mut next);
    grouped(&next)
}

fn to_accept(before: Option<&Results>, mut now: Results, answers_have_drifted: bool) -> Results {
    let Some(before) = before else { return now };
    if answers_have_drifted {
        now.answers.clone_from(&before.answers);
    }
    // The first measurement stays the yardstick, so a slow decline adds up to drift.
    for (rate, first) in now.rates.iter_mut().zip(before.rates) {
        if first > 0 {
            *rate = first;
        }
    }
    now
}

/// A GPU whose evidence has been lost is compared with its past when it has been tested again.
fn keep_untested<'a>(report: &NodeReport, past: ResultsByGpu<'a>, next: &mut ResultsByGpu<'a>) {
    let current: Vec<String> = report
        .combinations()
        .map(|(_, combination)| combination.fingerprint())
        .collect();
    for ((fingerprint, id), results) in past {
        let is_listed = report
            .eligible()
            .flat_map(|group| &group.ids)
            .any(|listed| listed == id);
        let may_come_again =
            current.iter().any(|one| one == fingerprint) || report.evidence_of(id).next().is_none();
        if is_listed && may_come_again {
            next.entry((fingerprint, id)).or_insert(results);
        }
    }
}

fn ungrouped(groups: &[AcceptedResults]) -> ResultsByGpu<'_> {
    let mut by_gpu = ResultsByGpu::new();
    for group in groups {
        for (at, id) in group.ids.iter().enumerate() {
            let results = Results {
                answers: group.answers.clone(),
                rates: group.rates.row(at),
            };
            by_gpu.insert((&group.answers.fingerprint, id), results);
        }
    }
    by_gpu
}

fn grouped(by_gpu: &ResultsByGpu) -> Vec<AcceptedResults> {
    let answers = by_gpu
        .iter()
        .map(|((_, id), results)| ((*id).to_owned(), &results.answers));
    let group = |(answers, ids): (&Answers, Vec<String>)| {
        let rates = ids
            .iter()
            .map(|id| by_gpu[&(answers.fingerprint.as_str(), id.as_str())].rates);
        AcceptedResults {
            answers: answers.clone(),
            rates: rates.collect(),
            ids,
        }
    };
    group_ids(answers).into_iter().map(group).collect()
}

fn other_answers(before: &Answers, now: &Answers, context: Context) -> Option<Change> {
    results_changed(before, now, context).then(|| {
        Change::new(
            DriftReason::ResultsChanged,
            before.describe(),
            now.describe(),
        )
    })
}

fn slowness(
    before: Option<&Results>,
    now: &Results,
    is_known_slow: bool,
    context: Context,
) -> Option<Change> {
    let percent = context.slowdown_percent;
    if let Some(slow) =
        before.and_then(|before| slower_than_before(&before.rates, &now.rates, percent))
    {
        return Some(moved(slow, "its own"));
    }
    let outlier = context
        .peers
        .outlier(&now.answers.fingerprint, &now.rates, percent);
    outlier
        .filter(|_| !is_known_slow)
        .map(|slow| moved(slow, "its peers'"))
}

fn results_changed(before: &Answers, now: &Answers, context: Context) -> bool {
    let mut newly_failed = now
        .failed
        .iter()
        .filter(|case| !before.failed.contains(case))
        .peekable();
    if newly_failed.peek().is_some() {
        // Waiving a case by name approves the change. That a case is newer than the review does not.
        let approval = context.standings.approval(&now.fingerprint);
        return !approval
            .is_some_and(|approval| newly_failed.all(|case| approval.waived_cases.contains(case)));
    }
    // Digests of different suites cannot be compared.
    before.failed != now.failed
        || (before.suite_version == now.suite_version && before.digest != now.digest)
}

fn moved(slow: Slowdown, whose: &str) -> Change {
    let Slowdown {
        measure,
        usual,
        now,
    } = slow;
    Change::new(
        DriftReason::PerformanceMoved,
        format!("{whose} {measure} {usual}"),
        format!("{measure} {now}"),
    )
}

fn staleness(found: &Evidence, accepted: &Baseline, context: Context) -> Option<Change> {
    let since = accepted
        .acknowledged
        .as_ref()
        .map_or(found.tested_at, |last| last.at.max(found.tested_at));
    (context.stale_after.is_positive() && context.now.duration_since(since) > context.stale_after)
        .then(|| {
            Change::new(
                DriftReason::EvidenceStale,
                format!("tested {:.0}", found.tested_at),
                format!("over {:#} old", context.stale_after),
            )
        })
}

pub(super) fn slow_gpus(report: &NodeReport, context: Context) -> Vec<String> {
    let slow = report
        .evidence
        .iter()
        .flat_map(|found| context.peers.outliers(found, context.slowdown_percent));
    slow.map(|(id, _)| id.clone()).collect()
}
