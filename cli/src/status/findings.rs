//! What in a cluster needs a person.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use kube::ResourceExt;
use rocm_contract::{
    matrix::Row,
    problems,
    review::{Review, Standing, Standings},
    text::some_of,
    verdict::{Verdict, node_rulings},
};
use rocm_crds::RocmToolchain;

use crate::{
    cluster::{Cluster, Contract},
    explain::is_behind,
    finding::Finding,
    output::{count, joined, or_dash, people},
};

const EXPIRES_SOON: SignedDuration = SignedDuration::from_hours(14 * 24);

pub fn of_reviews(cluster: &Cluster, standings: &Standings, rows: &[Row]) -> Vec<Finding> {
    let reviews = cluster.reviews.values();
    let reviewed: BTreeMap<&String, &Review> = reviews.map(|one| (&one.fingerprint, one)).collect();
    let waiting = reviewed.into_values();
    let mut findings: Vec<Finding> = waiting
        .filter_map(|one| awaits_person(one, standings))
        .collect();
    let is_waiting =
        |fingerprint: &String| matches!(standings.of(fingerprint), Standing::Waiting(_));
    let in_use = rows
        .iter()
        .filter(|row| row.nodes > 0 && !row.fingerprint.as_ref().is_some_and(is_waiting));
    findings.extend(in_use.filter_map(|row| review_due(cluster, row)));
    findings
}

fn awaits_person(review: &Review, standings: &Standings) -> Option<Finding> {
    let fingerprint = &review.fingerprint;
    let Standing::Waiting(so_far) = standings.of(fingerprint) else {
        return None;
    };
    let (gfx, name) = (
        &review.combination.platform.gfx,
        or_dash(review.toolchain_name.as_ref()),
    );
    let who = if so_far.is_empty() {
        "no one who is known".to_owned()
    } else {
        some_of(so_far)
    };
    let message = format!(
        "{gfx} with toolchain {name} is approved by {who}, and waits for another person: it takes {}",
        people(standings.required)
    );
    let approve = format!("kubectl rocm approve {fingerprint} --reason TEXT");
    Some(
        Finding::new("Waiting", message)
            .about([fingerprint])
            .then(approve),
    )
}

fn review_due(cluster: &Cluster, row: &Row) -> Option<Finding> {
    let fingerprint = row.fingerprint.as_ref()?;
    let (names, nodes) = (joined(&row.toolchain_names), count(row.nodes, "node"));
    let what = format!("{} with toolchain {names} on {nodes}", row.platform.gfx);
    let approve = format!("kubectl rocm approve {fingerprint} --reason TEXT");
    let renew = format!("{approve} --expires WHEN");
    let finding = match (row.verdict, row.expires_at) {
        (Verdict::Unreviewed, _) => Finding::new(
            "Unreviewed",
            format!("{what} has passed, and waits for a review"),
        )
        .then(approve),
        (Verdict::Expired, _) => {
            Finding::new("Expired", format!("the approval of {what} has ended")).then(renew)
        }
        (_, Some(end)) if end.duration_since(cluster.now) < EXPIRES_SOON => {
            Finding::new("Expiring", format!("the approval of {what} ends at {end}")).then(renew)
        }
        _ => return None,
    };
    Some(finding.about([fingerprint]))
}

pub fn of_unreadable(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (kind, reason, all) in [
        ("rocmcontract", "Unreadable", &cluster.unreadable_contracts),
        ("rocmreview", "Invalid", &cluster.unreadable_reviews),
    ] {
        for (name, why) in all {
            findings.push(Finding::new(reason, why).about([format!("{kind}/{name}")]));
        }
    }
    findings
}

pub fn of_toolchain(toolchain: &RocmToolchain) -> Option<Finding> {
    let problem = toolchain.status.as_ref()?.problem.as_ref()?;
    Some(Finding::new("ToolchainNotProbed", problem).about([toolchain.name_any()]))
}

/// One finding for each kind of trouble, however many nodes have it. Its message is that of the first.
pub fn of_nodes(cluster: &Cluster, standings: &Standings) -> Vec<Finding> {
    let mut by_reason: BTreeMap<String, Finding> = BTreeMap::new();
    for (name, contract) in &cluster.nodes {
        for trouble in troubles(name, contract, standings) {
            let trouble = trouble.then(format!("kubectl rocm explain node/{name}"));
            let finding = by_reason.entry(trouble.reason.clone()).or_insert(trouble);
            if finding.about.last() != Some(name) {
                finding.about.push(name.clone());
            }
        }
    }
    by_reason.into_values().collect()
}

fn troubles(
    name: &str,
    Contract { report, status }: &Contract,
    standings: &Standings,
) -> Vec<Finding> {
    let mut troubles = Vec::new();
    for drift in &status.drift {
        troubles.push(Finding::new(
            drift.reason,
            format!("drift on {name}: {drift}"),
        ));
    }
    for problem in problems::of_gpus(report) {
        troubles.push(Finding::new(
            &problem.reason,
            format!("on {name}: {}", problem.message),
        ));
    }
    // An agent that is cut off cannot report that it is.
    let rulings = node_rulings(report, standings);
    if let Some((id, ruling)) = rulings
        .iter()
        .find(|(id, ruling)| is_behind(report, id, ruling.verdict))
    {
        let verdict = ruling.verdict;
        let message = format!(
            "on {name}: the reviews now give {verdict} for {id}, but the agent has not reported it yet"
        );
        troubles.push(Finding::new("AgentBehind", message));
    }
    troubles
}
