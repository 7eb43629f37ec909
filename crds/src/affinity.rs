//! Node selectors and required node affinity, judged as the scheduler and the kubelet judge them.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use rocm_contract::labels::{Labels, PLATFORM, is_later_approval};

use crate::pool::Pool;

/// What is known of one of a node's labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known<'a> {
    Is(&'a str),
    Absent,
    /// Anything: whatever the pod asks of this label is taken to hold.
    Unknown,
}

impl<'a> From<Option<&'a str>> for Known<'a> {
    fn from(value: Option<&'a str>) -> Self {
        value.map_or(Self::Absent, Self::Is)
    }
}

/// What a pod requires of a node: all of `selector`, and all of at least one of `terms`.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirements {
    selector: Vec<Arc<Requirement>>,
    terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Term {
    on_labels: Vec<Arc<Requirement>>,
    /// The only field that a term can name is `metadata.name`.
    on_name: Vec<Arc<Requirement>>,
}

/// A `NodeSelectorRequirement` that can be put in order, and so in a [`Pool`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

impl Requirement {
    fn shared(requirement: NodeSelectorRequirement) -> Arc<Self> {
        Arc::new(Self {
            key: requirement.key,
            operator: requirement.operator,
            values: requirement.values.unwrap_or_default(),
        })
    }

    /// The label and the second, if this is what [`approved_after`] makes.
    fn as_later_approval(&self) -> Option<(&str, i64)> {
        if !is_later_approval(&self.key) || self.operator != "Gt" {
            return None;
        }
        Some((&self.key, self.values.first()?.parse().ok()?))
    }
}

impl Term {
    fn later_approvals(&self) -> impl Iterator<Item = (&str, i64)> {
        let all = self.on_labels.iter();
        all.filter_map(|one| one.as_later_approval())
    }
}

impl Default for Requirements {
    fn default() -> Self {
        Self::new(&Labels::new(), None)
    }
}

pub fn one_of(key: &str, values: impl IntoIterator<Item = String>) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: key.to_owned(),
        operator: "In".to_owned(),
        values: Some(values.into_iter().collect()),
    }
}

/// Accepts a node that the operator has given `label` for the pods which were waiting at `second`.
pub fn approved_after(label: String, second: i64) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: label,
        operator: "Gt".to_owned(),
        values: Some(vec![second.to_string()]),
    }
}

/// A term with no expression and no field matches no node.
pub fn is_empty(term: &NodeSelectorTerm) -> bool {
    term.match_expressions
        .iter()
        .chain(&term.match_fields)
        .all(Vec::is_empty)
}

impl Requirements {
    pub fn new(selector: &Labels, affinity: Option<&NodeSelector>) -> Self {
        let shared = |all: &Option<Vec<NodeSelectorRequirement>>| {
            let all = all.clone().unwrap_or_default();
            all.into_iter()
                .map(Requirement::shared)
                .collect::<Box<_>>()
                .into_vec()
        };
        let read = |term: &NodeSelectorTerm| Term {
            on_labels: shared(&term.match_expressions),
            on_name: shared(&term.match_fields),
        };
        let terms = match affinity {
            Some(affinity) => {
                let terms = affinity.node_selector_terms.iter();
                terms.filter(|term| !is_empty(term)).map(read).collect()
            }
            None => vec![Term::default()],
        };
        let selector = selector
            .iter()
            .map(|(key, value)| Requirement::shared(one_of(key, [value.clone()])));
        Self {
            selector: selector.collect(),
            terms,
        }
    }

    /// Takes the pool's copy of each requirement. The list of platforms is most of what is kept of a pod.
    pub fn share(&mut self, pool: &mut Pool<Requirement>) {
        self.terms.shrink_to_fit();
        let in_terms = self.terms.iter_mut().flat_map(|term| &mut term.on_labels);
        for requirement in self.selector.iter_mut().chain(in_terms) {
            pool.share(requirement);
        }
    }

    /// The labels by which it accepts a platform that is approved later, each with the second at which it was steered.
    pub fn later_approvals(&self) -> impl Iterator<Item = (&str, i64)> {
        self.terms.iter().flat_map(Term::later_approvals)
    }

    /// Whether it starts on a platform that is approved while it waits.
    pub fn follows_reviews(&self) -> bool {
        self.later_approvals().next().is_some()
    }

    pub fn mentions(&self, key: &str) -> bool {
        self.mentions_any(|mentioned| mentioned == key)
    }

    pub fn mentions_any(&self, is_key: impl Fn(&str) -> bool) -> bool {
        let in_terms = self.terms.iter().flat_map(|term| &term.on_labels);
        self.selector
            .iter()
            .chain(in_terms)
            .any(|one| is_key(&one.key))
    }

    /// Whether a node with such labels could do, whatever its name.
    pub fn admit<'a>(&self, label: impl Fn(&str) -> Known<'a>) -> bool {
        let all_hold = |all: &[Arc<Requirement>]| all.iter().all(|one| holds(one, label(&one.key)));
        all_hold(&self.selector) && self.terms.iter().any(|term| all_hold(&term.on_labels))
    }

    pub fn admit_labels(&self, labels: &Labels) -> bool {
        self.admit(|key| labels.get(key).map(String::as_str).into())
    }

    /// For each of the pod's alternatives, the requirements that this node does not meet.
    /// One that awaits a later approval is left out until the node has that.
    pub fn unmet(&self, node: &str, labels: &Labels) -> Vec<Vec<&Requirement>> {
        let label = |key: &String| labels.get(key).map(String::as_str).into();
        let mut alternatives = Vec::new();
        for term in &self.terms {
            let on_labels = self.selector.iter().chain(&term.on_labels);
            let on_labels = on_labels.filter(|one| !holds(one, label(&one.key)));
            let on_name = term
                .on_name
                .iter()
                .filter(|one| !holds(one, Known::Is(node)));
            let unmet: Vec<&Requirement> = on_labels.chain(on_name).map(Arc::as_ref).collect();
            if unmet.iter().all(|one| one.as_later_approval().is_none()) {
                alternatives.push(unmet);
            }
        }
        alternatives
    }

    /// The values of the platform label outside which the pod cannot go until another is approved for it, or `None` if
    /// it is not confined to any.
    pub fn confining_platforms(&self) -> Option<BTreeSet<&str>> {
        self.confining_platforms_beside(|_| true)
    }

    /// The same, where only some labels of later approvals are the pod's own, and any other could lead anywhere.
    pub fn confining_platforms_beside(
        &self,
        is_own: impl Fn(&str) -> bool,
    ) -> Option<BTreeSet<&str>> {
        let follows = |term: &Term| term.later_approvals().any(|(label, _)| is_own(label));
        let mut by_terms = Some(BTreeSet::new());
        for term in self.terms.iter().filter(|term| !follows(term)) {
            match (&mut by_terms, listed_platforms(&term.on_labels)) {
                (Some(all), Some(listed)) => all.extend(listed),
                _ => by_terms = None,
            }
        }
        let limits = by_terms.into_iter().chain(listed_platforms(&self.selector));
        limits.reduce(|a, b| &a & &b)
    }
}

/// The platforms that are in every list of platforms among `requirements`, if there is such a list.
fn listed_platforms(requirements: &[Arc<Requirement>]) -> Option<BTreeSet<&str>> {
    requirements
        .iter()
        .filter(|one| one.key == PLATFORM && one.operator == "In")
        .map(|one| {
            one.values
                .iter()
                .map(String::as_str)
                .collect::<BTreeSet<_>>()
        })
        .reduce(|a, b| &a & &b)
}

fn holds(requirement: &Requirement, label: Known) -> bool {
    let value = match label {
        Known::Unknown => return true,
        Known::Absent => None,
        Known::Is(value) => Some(value),
    };
    let values = &requirement.values;
    let is_listed = value.is_some_and(|value| values.iter().any(|listed| listed == value));
    let numbers = || {
        Some((
            value?.parse::<i64>().ok()?,
            values.first()?.parse::<i64>().ok()?,
        ))
    };
    match requirement.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
