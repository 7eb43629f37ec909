//! Making an approval or a revocation, and when an approval is refused.

use rocm_contract::{
    authorship::Authorship,
    evidence::Evidence,
    identity::HOST_TOOLCHAIN,
    results::Conformance,
    review::{Decision, Review, Standing, Standings},
    text::some_of,
    verdict::{counted_failures, passes},
};

use super::{own, proposal::Proposal, refusal::Refusal, terms::Terms};
use crate::{cluster::Cluster, select::Selected};

/// Who decides, and why.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The writer's name as the API server has it, where that is known.
    pub user: Option<String>,
    pub reviewer: String,
    pub reason: String,
}

pub fn approve(
    cluster: &Cluster,
    selected: &Selected,
    signature: &Signature,
    terms: &Terms,
) -> Result<Proposal, Refusal> {
    let fingerprint = &selected.fingerprint;
    check_not_revoked(cluster, fingerprint)?;
    let mut name = own::approval_name(cluster, fingerprint, signature.user.as_deref());
    let earlier = own::precedent(cluster, fingerprint, &name);
    let all: Vec<&Review> = own::approvals(cluster, fingerprint)
        .map(|(_, review)| review)
        .collect();
    let settled = terms.over(earlier, &all, cluster.now).map_err(|error| {
        let fingerprint = fingerprint.clone();
        Refusal::Terms { fingerprint, error }
    })?;
    let mut review = Review {
        expires_at: settled.expires_at,
        waived_cases: settled.waived_cases,
        ..review(cluster, selected, Decision::Approved, signature)
    };
    // By the name host, pods are steered to a platform even while no node has it. Approving an image must not end that.
    let earlier_name = earlier.and_then(|earlier| earlier.toolchain_name.as_deref());
    if earlier_name == Some(HOST_TOOLCHAIN) {
        review.toolchain_name = Some(HOST_TOOLCHAIN.to_owned());
    }
    cite_evidence(&mut review, cluster, selected, earlier)?;

    // Where one approval is enough, the widest decides. So narrower terms must go into the others too.
    let mut narrowed = Vec::new();
    if cluster.required_reviews == 1 {
        for (other_name, other) in own::approvals(cluster, fingerprint) {
            if *other_name != name && !other.has_expired(cluster.now) {
                let cut_down = terms.narrow(other, &review);
                narrowed.extend(cut_down.map(|review| (other_name.clone(), review)));
            }
        }
    }
    // That makes them the caller's, who then needs no further one.
    if !narrowed.is_empty() && !cluster.reviews.contains_key(&name) {
        name = narrowed.remove(0).0;
    }
    Ok(Proposal {
        name,
        review,
        narrowed,
    })
}

fn check_not_revoked(cluster: &Cluster, fingerprint: &str) -> Result<(), Refusal> {
    let names = cluster.revocations(fingerprint).join(" ");
    let fingerprint = fingerprint.to_owned();
    if !names.is_empty() {
        return Err(Refusal::Revoked { fingerprint, names });
    }
    if cluster.imported.revoked.contains(&fingerprint) {
        return Err(Refusal::RevokedElsewhere(fingerprint));
    }
    Ok(())
}

/// Names the record and the compiler that were reviewed, or refuses if no results pass.
fn cite_evidence(
    review: &mut Review,
    cluster: &Cluster,
    selected: &Selected,
    earlier: Option<&Review>,
) -> Result<(), Refusal> {
    let fingerprint = &selected.fingerprint;
    let evidence: Vec<&Evidence> = cluster.all_evidence(fingerprint).collect();
    // A pool may be empty for now. What the earlier approval rested on stands.
    if let (Some(earlier), []) = (earlier, &evidence[..]) {
        review.suite_version = review.suite_version.max(earlier.suite_version);
        review.record_digest.clone_from(&earlier.record_digest);
        review.compiler_build.clone_from(&earlier.compiler_build);
        return Ok(());
    }
    // The evidence must pass on this review's own waivers, whatever other approvals excuse.
    let alone = Standings::at(cluster.now, 1, [&*review]);
    let standing = alone.of(fingerprint);
    let best = evidence
        .iter()
        .filter(|found| passes(&found.conformance, standing))
        .max_by_key(|found| {
            let Conformance {
                compiler_build,
                suite_version,
                ..
            } = &found.conformance;
            let is_meant = *compiler_build == selected.compiler_build;
            (
                compiler_build.is_some(),
                is_meant,
                *suite_version,
                found.tested_at,
            )
        })
        .ok_or_else(|| why_none_passes(fingerprint.clone(), &evidence, standing))?;
    review.record_digest.clone_from(&best.record_digest);
    // Approving again covers the same compilers, so that it closes no GPU.
    let covered = earlier.map_or(&best.conformance.compiler_build, |earlier| {
        &earlier.compiler_build
    });
    review.compiler_build.clone_from(covered);
    Ok(())
}

fn why_none_passes(fingerprint: String, evidence: &[&Evidence], standing: &Standing) -> Refusal {
    let mut partly_right = evidence.iter().filter(|found| found.conformance.passed > 0);
    let fewest_failures = partly_right
        .clone()
        .filter(|found| found.conformance.unlisted_failures == 0)
        .map(|found| counted_failures(&found.conformance, standing).collect::<Vec<_>>())
        .min_by_key(Vec::len);
    match fewest_failures {
        Some(cases) => Refusal::Failing {
            fingerprint,
            cases: some_of(&cases),
            waivers: cases.join(","),
        },
        None if evidence.is_empty() => Refusal::Untested(fingerprint),
        None if partly_right.next().is_some() => Refusal::UnlistedFailures(fingerprint),
        None => Refusal::NothingPassed(fingerprint),
    }
}

/// A revocation that exists keeps its name, and is then left as it is.
pub fn revoke(cluster: &Cluster, selected: &Selected, signature: &Signature) -> Proposal {
    let usual = format!("{}-revoked", selected.fingerprint);
    let exists = cluster
        .revocations(&selected.fingerprint)
        .contains(&usual.as_str());
    Proposal {
        name: if exists {
            usual
        } else {
            own::free_name(cluster, &usual, signature.user.as_deref())
        },
        review: review(cluster, selected, Decision::Revoked, signature),
        narrowed: Vec::new(),
    }
}

fn review(
    cluster: &Cluster,
    selected: &Selected,
    decision: Decision,
    signature: &Signature,
) -> Review {
    let fingerprint = &selected.fingerprint;
    // The newest suite that anyone has run: with an older one, a failure that is there to see would be excused.
    let mut results: Vec<&Evidence> = cluster.all_evidence(fingerprint).collect();
    if cluster.evidence(fingerprint).next().is_none() {
        // Nodes that are yet to come will run the suite that the others have.
        let reports = cluster.nodes.values().map(|contract| &contract.report);
        results.extend(reports.flat_map(|report| &report.evidence));
    }
    let suites = results.iter().map(|found| found.conformance.suite_version);
    Review {
        fingerprint: fingerprint.clone(),
        combination: selected.combination.clone(),
        toolchain_name: selected.toolchain_name.clone(),
        decision,
        reviewer: signature.reviewer.clone(),
        reason: signature.reason.clone(),
        suite_version: suites.fold(1, u32::max),
        authorship: signature
            .user
            .as_deref()
            .map(Authorship::created)
            .unwrap_or_default(),
        ..Review::default()
    }
}
