//! What some proposals, taken together, would open and close.

use std::collections::{BTreeMap, BTreeSet};

use rocm_contract::{
    review::{Review, Standings},
    verdict::{Verdict, evidence_verdict, node_rulings},
};

use super::proposal::Proposal;
use crate::cluster::Cluster;

#[derive(Clone, Debug)]
pub struct Effects {
    pub opens: Gpus,
    pub closes: Gpus,
    /// GPUs that fail a combination, and so stay closed although it is approved.
    pub failing: Gpus,
    /// The standings with the proposals.
    pub after: Standings,
}

/// IDs by node, so that a GPU counts once however many results it has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpus(BTreeMap<String, BTreeSet<String>>);

impl Gpus {
    pub fn add(&mut self, node: &str, id: &str) {
        let ids = self.0.entry(node.to_owned()).or_default();
        ids.insert(id.to_owned());
    }

    pub fn count(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &String> {
        self.0.keys()
    }
}

impl Effects {
    /// Rules on every GPU as its agent will, without the proposals and with them.
    pub fn of(cluster: &Cluster, proposals: &[Proposal]) -> Self {
        let mut reviews: BTreeMap<&String, Review> = BTreeMap::new();
        reviews.extend(
            cluster
                .reviews
                .iter()
                .map(|(name, one)| (name, one.clone())),
        );
        for (name, review) in proposals.iter().flat_map(Proposal::writes) {
            reviews.insert(name, review.clone());
        }
        let before = cluster.standings();
        let after = Standings::at(cluster.now, cluster.required_reviews, reviews.values());

        let (mut opens, mut closes, mut failing) = <(Gpus, Gpus, Gpus)>::default();
        for (node, contract) in &cluster.nodes {
            let [then, now] = [&before, &after].map(|all| node_rulings(&contract.report, all));
            for ((id, then), (_, now)) in then.into_iter().zip(now) {
                match [then.verdict, now.verdict].map(|one| one == Verdict::Approved) {
                    [false, true] => opens.add(node, id),
                    [true, false] => closes.add(node, id),
                    _ => {}
                }
            }
        }
        for Proposal { review, .. } in proposals {
            // By its own waivers, since it may still wait for another person.
            let alone = Standings::at(cluster.now, 1, [review]);
            let in_force = after.approval(&review.fingerprint).is_some();
            let standing = if in_force { &after } else { &alone }.of(&review.fingerprint);
            for (node, found) in cluster.evidence(&review.fingerprint) {
                if evidence_verdict(&found.conformance, standing) == Verdict::Failed {
                    found.ids.iter().for_each(|id| failing.add(node, id));
                }
            }
        }
        Self {
            opens,
            closes,
            failing,
            after,
        }
    }
}
