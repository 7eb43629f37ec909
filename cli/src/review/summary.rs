//! What a reviewer is shown before deciding.

use std::collections::{BTreeMap, BTreeSet};

use rocm_contract::{
    evidence::Evidence,
    review::{Decision, Review},
    text::{clip, some_of},
};

use super::{
    effects::{Effects, Gpus},
    notes::{end, notes, on_audit_mode},
    plan::Plan,
    proposal::Proposal,
};
use crate::{
    cluster::Cluster,
    diff,
    matrix::words,
    output::{count, joined, one_line, or_dash, table},
};

const MAX_RESULTS: usize = 10;
const MAX_FAILURES: usize = 12;

/// Each combination in turn, and last, where the question is asked, what they do together.
pub fn summary(cluster: &Cluster, plan: &Plan, effects: &Effects) -> String {
    let mut blocks = Vec::new();
    for proposal in &plan.proposals {
        blocks.push(facts(cluster, &proposal.review));
        if proposal.review.decision == Decision::Approved {
            blocks.extend(comparison(cluster, &proposal.review));
        }
        blocks.push(lines(notes(cluster, proposal, &effects.after)));
    }
    if plan.proposals.len() > 1 {
        blocks.push(overview(&plan.proposals));
    }
    let unused = plan.unused_waivers.iter();
    blocks.push(lines(unused.map(|case| {
        format!("None of these fails {case}, so none gets that waiver.")
    })));
    let left_out = plan.left_out.iter();
    blocks.push(lines(left_out.map(|why| format!("Left out: {why}"))));
    let in_audit_mode = on_audit_mode(cluster, effects);
    blocks.push(lines(sentences(effects).into_iter().chain(in_audit_mode)));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn lines(sentences: impl IntoIterator<Item = String>) -> String {
    let sentences = sentences.into_iter();
    sentences.map(|line| one_line(&line) + "\n").collect()
}

fn facts(cluster: &Cluster, review: &Review) -> String {
    let (platform, toolchain) = (&review.combination.platform, &review.combination.toolchain);
    let mut rows = vec![
        ("Fingerprint:", review.fingerprint.clone()),
        (
            "Platform:",
            format!("{}, {}", platform.gfx, words::platform_details(platform)),
        ),
        (
            "Toolchain:",
            format!(
                "{}: {}",
                or_dash(review.toolchain_name.as_ref()),
                words::toolchain(toolchain)
            ),
        ),
    ];
    if review.decision == Decision::Approved {
        rows.extend(evidence_rows(cluster, review));
        if !review.waived_cases.is_empty() {
            rows.push(("Waived:", joined(&review.waived_cases)));
        }
        rows.push(("Expires:", end(review.expires_at)));
    }
    table(
        &[],
        rows.into_iter()
            .map(|(label, value)| vec![label.to_owned(), value]),
    )
}

fn comparison(cluster: &Cluster, review: &Review) -> Option<String> {
    let nearest = diff::nearest_approved(cluster, &review.combination)?;
    let fingerprint = nearest.fingerprint();
    let has_results = cluster.all_evidence(&fingerprint).next().is_some();
    let mut found = diff::between(cluster, &nearest, &review.combination);
    let mut heading = format!("The nearest approved combination is {fingerprint}.");
    if !has_results {
        heading += " No GPU has results for it now, so only versions can be compared.";
    }
    found.differences.retain(|one| {
        let is_name = ["fingerprint", "review"].contains(&one.field.as_str());
        one.in_fingerprint || (has_results && !is_name)
    });
    heading += " A * marks a part of the fingerprint.";
    Some(format!(
        "{heading}\n{}",
        found.table(["APPROVED", "THIS ONE"])
    ))
}

fn overview(proposals: &[Proposal]) -> String {
    let row = |Proposal { review, .. }: &Proposal| {
        let platform = &review.combination.platform;
        vec![
            review.fingerprint.clone(),
            platform.gfx.clone(),
            platform.driver_version.clone(),
            or_dash(review.toolchain_name.as_ref()),
            review.combination.toolchain.hip_version.clone(),
        ]
    };
    let header = ["FINGERPRINT", "GFX", "DRIVER", "TOOLCHAIN", "HIP"];
    table(&header, proposals.iter().map(row))
}

fn evidence_rows(cluster: &Cluster, review: &Review) -> Vec<(&'static str, String)> {
    let all = || cluster.all_evidence(&review.fingerprint);
    let mut failures = BTreeMap::new();
    for failure in all().flat_map(|found| &found.conformance.failures) {
        failures.entry(&failure.case).or_insert(&failure.detail);
    }
    let failure_lines = failures.iter().map(|(case, detail)| {
        let waived = if review.waived_cases.contains(case) {
            " (waived)"
        } else {
            ""
        };
        format!(
            "{case}{waived}{}{}",
            if detail.is_empty() { "" } else { ": " },
            clip(detail, 160)
        )
    });
    let best = all().min_by_key(|found| found.conformance.failed());
    let features = best.map(|best| joined(&best.conformance.features));
    let results = result_lines(cluster, &review.fingerprint);
    let mut rows = labelled("Evidence:", results, MAX_RESULTS);
    rows.extend(labelled("Failed:", failure_lines.collect(), MAX_FAILURES));
    rows.extend(
        features
            .filter(|features| !features.is_empty())
            .map(|features| ("Proven:", features)),
    );
    rows
}

fn result_lines(cluster: &Cluster, fingerprint: &str) -> Vec<String> {
    let cases = |found: &Evidence| {
        let (score, suite) = (found.conformance.score(), found.conformance.suite_version);
        format!("{score} cases of suite {suite}")
    };
    let mut results: BTreeMap<_, (Gpus, &Evidence)> = BTreeMap::new();
    for (node, evidence) in cluster.evidence(fingerprint) {
        let conformance = &evidence.conformance;
        let key = (
            conformance.failures.len(),
            conformance.suite_version,
            &conformance.digest,
        );
        let (tested, oldest) = results.entry(key).or_insert((Gpus::default(), evidence));
        evidence.ids.iter().for_each(|id| tested.add(node, id));
        *oldest = std::cmp::min_by_key(*oldest, evidence, |one| one.tested_at);
    }
    let here = results.values().map(|(tested, oldest)| {
        let time = oldest.tested_at.strftime("%F %R UTC");
        format!("{} on {}, tested {time}", cases(oldest), gpus(tested))
    });
    let imported = cluster.imported.evidence(fingerprint);
    let imported: BTreeSet<String> = imported
        .map(|(file, found)| format!("{}, from {file}", cases(found)))
        .collect();
    let mut lines: Vec<String> = here.chain(imported).collect();
    if lines.is_empty() {
        lines.push("none at present; it rests on an earlier approval".to_owned());
    }
    lines
}

fn labelled(
    label: &'static str,
    mut lines: Vec<String>,
    max: usize,
) -> Vec<(&'static str, String)> {
    if lines.len() > max {
        let rest = lines.split_off(max).len();
        lines.push(format!("and {rest} more"));
    }
    std::iter::once(label)
        .chain(std::iter::repeat(""))
        .zip(lines)
        .collect()
}

fn gpus(gpus: &Gpus) -> String {
    format!(
        "{} on {} ({})",
        count(gpus.count(), "GPU"),
        count(gpus.nodes().len(), "node"),
        some_of(gpus.nodes())
    )
}

fn sentences(effects: &Effects) -> Vec<String> {
    let mut sentences = Vec::new();
    if effects.opens.count() > 0 {
        sentences.push(format!("This opens {}.", gpus(&effects.opens)));
    }
    if effects.closes.count() > 0 {
        sentences.push(format!(
            "This closes {} to new pods. Running pods go on.",
            gpus(&effects.closes)
        ));
    }
    if sentences.is_empty() {
        sentences.push("This opens and closes no GPU.".to_owned());
    }
    if effects.failing.count() > 0 {
        sentences.push(format!(
            "GPUs that fail it stay closed: {}.",
            gpus(&effects.failing)
        ));
    }
    sentences
}
