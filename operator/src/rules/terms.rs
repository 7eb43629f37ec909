//! The terms of a steered pod's required affinity.
//!
//! Affinity cannot be edited, so each of the pod's own terms becomes two. One lists the platforms that are approved now.
//! The other asks for a label that the operator gives to nodes whose platform is approved for the pod later.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};
use rocm_crds::affinity::is_empty;

/// What the pod must be given.
pub struct Steering {
    pub listed: NodeSelectorRequirement,
    /// Absent for a pod that has its node.
    pub later: Option<NodeSelectorRequirement>,
}

/// Each term twice, which means the same. A gated pod can be given more requirements, but no more terms.
pub fn doubled(terms: &[NodeSelectorTerm]) -> Vec<NodeSelectorTerm> {
    if is_doubled(terms) {
        terms.to_vec()
    } else {
        [terms, terms].concat()
    }
}

fn is_doubled(terms: &[NodeSelectorTerm]) -> bool {
    let (first, second) = terms.split_at(terms.len() / 2);
    first == second
}

/// `terms` with one of the two requirements inside each. Terms are alternatives, so one without would be a way round.
pub fn steered(
    terms: &[NodeSelectorTerm],
    steering: &Steering,
    can_add_terms: bool,
) -> Vec<NodeSelectorTerm> {
    let Steering { listed, later } = steering;
    if terms.is_empty() {
        let alone = |requirement| with(&NodeSelectorTerm::default(), requirement);
        return [listed].into_iter().chain(later).map(alone).collect();
    }
    let tightened = |term: &NodeSelectorTerm, requirement| {
        if is_empty(term) {
            term.clone()
        } else {
            with(term, requirement)
        }
    };
    let Some(later) = later else {
        return terms.iter().map(|term| tightened(term, listed)).collect();
    };
    let asks_for_later = |term: &NodeSelectorTerm| {
        let mut requirements = term.match_expressions.iter().flatten();
        requirements.any(|one| one.key == later.key)
    };
    // The webhook is called again after another has changed the pod.
    if terms.iter().any(asks_for_later) || !(can_add_terms || is_doubled(terms)) {
        let own = |term| tightened(term, if asks_for_later(term) { later } else { listed });
        return terms.iter().map(own).collect();
    }
    let terms = doubled(terms);
    let (first, second) = terms.split_at(terms.len() / 2);
    let first = first.iter().map(|term| tightened(term, listed));
    let second = second.iter().map(|term| tightened(term, later));
    first.chain(second).collect()
}

fn with(term: &NodeSelectorTerm, requirement: &NodeSelectorRequirement) -> NodeSelectorTerm {
    let mut term = term.clone();
    let expressions = term.match_expressions.get_or_insert_default();
    if !expressions.contains(requirement) {
        expressions.push(requirement.clone());
    }
    term
}
