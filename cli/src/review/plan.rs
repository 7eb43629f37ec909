//! One decision on many combinations.

use std::collections::BTreeSet;

use super::{
    decide::{Signature, approve, revoke},
    own,
    proposal::Proposal,
    refusal::Refusal,
    terms::Terms,
};
use crate::{cluster::Cluster, select::Selected};

#[derive(Debug, Default)]
pub struct Plan {
    pub proposals: Vec<Proposal>,
    /// Why each of the other combinations cannot be approved.
    pub left_out: Vec<Refusal>,
    /// The cases that were to be waived, and that none of several combinations fails.
    pub unused_waivers: BTreeSet<String>,
}

impl Plan {
    pub fn approving(
        cluster: &Cluster,
        selected: &[Selected],
        signature: &Signature,
        terms: &Terms,
    ) -> Self {
        let mut plan = Self::default();
        let failed = Bearing::of(selected, &terms.waive, |one| failed_cases(cluster, one));
        let waived = Bearing::of(selected, &terms.unwaive, |one| waived_cases(cluster, one));
        for (at, one) in selected.iter().enumerate() {
            let terms = Terms {
                waive: if selected.len() == 1 {
                    terms.waive.clone()
                } else {
                    failed.on_each[at].clone()
                },
                // A case that none waives is mistyped, and is refused.
                unwaive: &waived.on_each[at] | &waived.on_none,
                expiry: terms.expiry,
            };
            match approve(cluster, one, signature, &terms) {
                Ok(proposal) => plan.proposals.push(proposal),
                Err(refusal) => plan.left_out.push(refusal),
            }
        }
        if selected.len() > 1 {
            plan.unused_waivers = failed.on_none;
        }
        plan
    }

    pub fn revoking(cluster: &Cluster, selected: &[Selected], signature: &Signature) -> Self {
        let proposals = selected.iter().map(|one| revoke(cluster, one, signature));
        Self {
            proposals: proposals.collect(),
            ..Self::default()
        }
    }
}

/// Which of the named cases bear on which combination. A waiver for one must not excuse later failures of the others.
struct Bearing {
    on_each: Vec<BTreeSet<String>>,
    on_none: BTreeSet<String>,
}

impl Bearing {
    fn of(
        selected: &[Selected],
        named: &BTreeSet<String>,
        cases_of: impl Fn(&str) -> BTreeSet<String>,
    ) -> Self {
        let on_each: Vec<BTreeSet<String>> = selected
            .iter()
            .map(|one| named & &cases_of(&one.fingerprint))
            .collect();
        let on_none = on_each.iter().fold(named.clone(), |rest, own| &rest - own);
        Self { on_each, on_none }
    }
}

fn failed_cases(cluster: &Cluster, fingerprint: &str) -> BTreeSet<String> {
    let results = cluster.all_evidence(fingerprint);
    let failures = results.flat_map(|found| &found.conformance.failures);
    failures.map(|failure| failure.case.clone()).collect()
}

fn waived_cases(cluster: &Cluster, fingerprint: &str) -> BTreeSet<String> {
    let here = own::approvals(cluster, fingerprint).map(|(_, review)| review);
    let all = here.chain(&cluster.imported.approvals);
    all.filter(|review| review.fingerprint == fingerprint)
        .flat_map(|review| review.waived_cases.iter().cloned())
        .collect()
}
