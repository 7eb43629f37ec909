//! The terms of a pod that is steered after it was stored behind the gate.

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};
use proptest::prelude::*;
use rocm_contract::labels::{Labels, PLATFORM};
use rocm_crds::affinity::{Requirements, approved_after, one_of};
use rocm_operator::rules::terms::{Steering, doubled, steered};

use crate::fixtures::seeded;

const LATER: &str = "rocmcontract.io/approved.own";

fn terms() -> impl Strategy<Value = Vec<NodeSelectorTerm>> {
    let requirement = ("[xy]", "[12]").prop_map(|(key, value)| one_of(&key, [value]));
    let term = prop::collection::vec(requirement, 0..3).prop_map(|all| NodeSelectorTerm {
        match_expressions: Some(all),
        match_fields: None,
    });
    prop::collection::vec(term, 0..4)
}

fn fits(terms: &[NodeSelectorTerm], labels: &Labels) -> bool {
    let affinity = NodeSelector {
        node_selector_terms: terms.to_vec(),
    };
    let affinity = Some(&affinity).filter(|_| !terms.is_empty());
    Requirements::new(&Labels::new(), affinity).admit_labels(labels)
}

/// The API server's rule for a gated pod: the same number of terms, each of which begins as it did.
fn only_adds(before: &[NodeSelectorTerm], after: &[NodeSelectorTerm]) -> bool {
    let all = |term: &NodeSelectorTerm| term.match_expressions.clone().unwrap_or_default();
    let mut pairs = before.iter().zip(after);
    before.is_empty()
        || (before.len() == after.len() && pairs.all(|(old, new)| all(new).starts_with(&all(old))))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_released_pod_takes_a_listed_platform_or_one_approved_later_and_no_other(
        own in terms(),
        node in prop::collection::btree_map("[xy]", "[12]", 0..3),
        platform in "listed|other",
        later in 99..102_i64,
        was_doubled: bool,
    ) {
        let steering = Steering {
            listed: one_of(PLATFORM, ["listed".to_owned()]),
            later: Some(approved_after(LATER.to_owned(), 100)),
        };
        let gated = if was_doubled { doubled(&own) } else { own.clone() };
        let released = steered(&gated, &steering, false);
        prop_assert!(only_adds(&gated, &released));

        let ours = [(PLATFORM.to_owned(), platform.clone()), (LATER.to_owned(), later.to_string())];
        let labels: Labels = node.into_iter().chain(ours).collect();
        let may = fits(&own, &labels) && (platform == "listed" || later > 100);
        prop_assert!(may || !fits(&released, &labels));
        prop_assert!(!was_doubled || may == fits(&released, &labels));
    }
}
