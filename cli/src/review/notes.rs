//! What else a reviewer should know before deciding.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rocm_contract::{
    node::Mode,
    results::Conformance,
    review::{Decision, Review, Standing, Standings},
    text::{clip, some_of},
};

use super::{effects::Effects, own, proposal::Proposal};
use crate::{
    cluster::Cluster,
    output::{joined, people},
};

/// `after` are the standings with the proposal.
pub fn notes(cluster: &Cluster, proposal: &Proposal, after: &Standings) -> Vec<String> {
    let review = &proposal.review;
    if review.decision == Decision::Revoked {
        return vec![on_revocation(cluster, proposal)];
    }
    let mut notes = on_waivers(cluster, review);
    for (name, review) in proposal.writes() {
        if let Some(earlier) = cluster.reviews.get(name) {
            notes.extend(on_changes(name, earlier, review));
        }
    }
    notes.extend(on_other_approvals(cluster, proposal));
    notes.extend(on_other_compilers(cluster, review));
    notes.extend(on_agreement(review, after));
    if cluster.evidence(&review.fingerprint).next().is_none() {
        notes
            .push("No node has results for it now. Each GPU must pass before it opens.".to_owned());
    }
    notes
}

fn on_revocation(cluster: &Cluster, proposal: &Proposal) -> String {
    match cluster.reviews.get(&proposal.name) {
        Some(earlier) => format!(
            "It is revoked already, by {}, and that review stays as it is: {}",
            writer(earlier),
            clip(&earlier.reason, 200)
        ),
        None => "No new pod with this toolchain starts on this platform.".to_owned(),
    }
}

fn writer(review: &Review) -> &str {
    review.authorship.person().unwrap_or(&review.reviewer)
}

/// Where several people must agree, what is in force can differ from what one of them writes.
fn on_agreement(review: &Review, after: &Standings) -> Vec<String> {
    let required = after.required;
    match after.of(&review.fingerprint) {
        Standing::Waiting(so_far) if so_far.len() >= required => vec![
            "It is not in force, since its approvals name different builds of the compiler."
                .to_owned(),
        ],
        Standing::Waiting(so_far) => vec![format!(
            "It waits for another person: it takes {}, and has {} ({}). Nothing opens until then.",
            people(required),
            so_far.len(),
            some_of(so_far)
        )],
        Standing::Approved(agreed) if required > 1 => {
            let mut notes = Vec::new();
            if agreed.waived_cases != review.waived_cases.iter().cloned().collect() {
                let cases = Some(joined(&agreed.waived_cases)).filter(|cases| !cases.is_empty());
                notes.push(format!(
                    "The waivers in force are those that {} agree on: {}.",
                    people(required),
                    cases.as_deref().unwrap_or("none")
                ));
            }
            if agreed.expires_at != review.expires_at {
                notes.push(format!(
                    "The approval ends when fewer than {} still approve: {}.",
                    people(required),
                    end(agreed.expires_at)
                ));
            }
            notes
        }
        _ => Vec::new(),
    }
}

pub fn on_audit_mode(cluster: &Cluster, effects: &Effects) -> Option<String> {
    let affected = effects.opens.nodes().chain(effects.closes.nodes());
    let auditing: BTreeSet<&String> = affected
        .filter(|node| cluster.nodes[*node].report.mode == Mode::Audit)
        .collect();
    (!auditing.is_empty()).then(|| {
        format!(
            "In audit mode, GPUs are offered either way: {}.",
            some_of(&auditing)
        )
    })
}

fn on_other_compilers(cluster: &Cluster, review: &Review) -> Option<String> {
    let reviewed = review.compiler_build.as_ref()?;
    let nodes: BTreeSet<&str> = cluster
        .evidence(&review.fingerprint)
        .filter(|(_, found)| {
            found
                .conformance
                .compiler_build
                .iter()
                .any(|own| own != reviewed)
        })
        .map(|(node, _)| node)
        .collect();
    (!nodes.is_empty()).then(|| {
        format!("Another build of this compiler version was tested on {}. It gets a row and a review of its own.", some_of(nodes))
    })
}

fn on_waivers(cluster: &Cluster, review: &Review) -> Vec<String> {
    let results: Vec<&Conformance> = cluster
        .all_evidence(&review.fingerprint)
        .map(|found| &found.conformance)
        .collect();
    let (mut unused, mut patchy) = (Vec::new(), Vec::new());
    for case in &review.waived_cases {
        let fails =
            |result: &Conformance| result.failures.iter().any(|failure| failure.case == *case);
        if !results.iter().any(|result| fails(result)) {
            unused.push(case);
        } else if results
            .iter()
            .any(|result| result.passed > 0 && !fails(result))
        {
            patchy.push(case);
        }
    }
    let mut notes = Vec::new();
    if !unused.is_empty() && !results.is_empty() {
        notes.push(format!(
            "No GPU fails {}; check the spelling of the waiver.",
            joined(unused)
        ));
    }
    if !patchy.is_empty() {
        notes.push(format!(
            "Other GPUs pass {}, so this waiver may open faulty hardware.",
            joined(patchy)
        ));
    }
    notes
}

fn on_changes(name: &str, earlier: &Review, review: &Review) -> Vec<String> {
    let (before, now) = (earlier.authorship.person(), review.authorship.person());
    let changes_hands = before.zip(now).is_some_and(|(before, now)| before != now);
    let mut notes = vec![format!(
        "This replaces rocmreview/{name}, the approval by {}{}.",
        writer(earlier),
        if changes_hands {
            ", which then counts for you instead"
        } else {
            ""
        }
    )];
    let (old, new) = (&earlier.waived_cases, &review.waived_cases);
    let (kept, added): (Vec<_>, Vec<_>) = new.iter().partition(|case| old.contains(case));
    let dropped: Vec<_> = old.iter().filter(|case| !new.contains(case)).collect();
    for (verb, cases) in [("keeps", kept), ("adds", added), ("drops", dropped)] {
        if !cases.is_empty() {
            notes.push(format!("It {verb} the waiver of {}.", joined(cases)));
        }
    }
    match (earlier.expires_at, review.expires_at) {
        (None, None) => {}
        (old, new) if old == new => notes.push(format!("It keeps the expiry at {}.", end(old))),
        (old, new) => notes.push(format!(
            "It moves the expiry from {} to {}.",
            end(old),
            end(new)
        )),
    }
    notes
}

pub fn end(expires_at: Option<Timestamp>) -> String {
    expires_at.map_or("never".to_owned(), |end| end.to_string())
}

fn on_other_approvals(cluster: &Cluster, proposal: &Proposal) -> Vec<String> {
    let is_written = |name| proposal.writes().any(|(written, _)| written == name);
    let describe = |(name, other): (&String, &Review)| {
        let waivers = match &other.waived_cases[..] {
            [] => "no waiver".to_owned(),
            cases => format!("waivers for {}", joined(cases)),
        };
        let (writer, end) = (writer(other), end(other.expires_at));
        let reason = clip(&other.reason, 200);
        format!(
            "{writer} approves it too, in rocmreview/{name}, with {waivers} and the expiry {end}: {reason}"
        )
    };
    own::approvals(cluster, &proposal.review.fingerprint)
        .filter(|(name, other)| !is_written(*name) && !other.has_expired(cluster.now))
        .map(describe)
        .collect()
}
