//! The contracts and reviews of a cluster at one moment.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use rocm_contract::{
    evidence::Evidence,
    matrix::{self, Matrix, NodeView},
    node::NodeReport,
    review::{Decision, Review, Standing, Standings},
    steering::Catalog,
};
use rocm_crds::{ContractStatus, Images, RocmContract, RocmToolchain, read_review};
use serde_json::Value;

use crate::import::Imported;

#[derive(Clone, Debug)]
pub struct Cluster {
    pub now: Timestamp,
    /// How many people an approval takes.
    pub required_reviews: usize,
    pub nodes: BTreeMap<String, Contract>,
    pub reviews: BTreeMap<String, Review>,
    /// Why each contract cannot be read, by its name.
    pub unreadable_contracts: BTreeMap<String, String>,
    /// Why each review approves nothing, by its name.
    pub unreadable_reviews: BTreeMap<String, String>,
    /// What the command's files add.
    pub imported: Imported,
}

#[derive(Clone, Debug, Default)]
pub struct Contract {
    pub report: NodeReport,
    pub status: ContractStatus,
}

impl Cluster {
    pub fn empty(now: Timestamp) -> Self {
        Self {
            now,
            required_reviews: 1,
            nodes: BTreeMap::new(),
            reviews: BTreeMap::new(),
            unreadable_contracts: BTreeMap::new(),
            unreadable_reviews: BTreeMap::new(),
            imported: Imported::default(),
        }
    }

    pub fn add_contract(&mut self, contract: RocmContract) {
        let name = contract.name_any();
        self.nodes.insert(
            name,
            Contract {
                report: contract.spec.report,
                status: contract.status.unwrap_or_default(),
            },
        );
    }

    pub fn add_review(&mut self, name: &str, spec: &Value) {
        let (review, problem) = read_review(spec);
        self.reviews
            .extend(review.map(|review| (name.to_owned(), review)));
        self.unreadable_reviews
            .extend(problem.map(|problem| (name.to_owned(), problem)));
    }

    pub fn standings(&self) -> Standings {
        Standings::at(self.now, self.required_reviews, self.reviews.values())
    }

    /// What the webhook judges pods by.
    pub fn catalog(&self, toolchains: &[RocmToolchain], images: &Images) -> Catalog {
        Catalog::new(
            toolchains.iter().map(|one| one.declared(images)).collect(),
            self.standings(),
            self.nodes.values().map(|contract| &contract.report),
        )
    }

    pub fn matrix(&self) -> Matrix {
        let nodes = self.nodes.iter().map(|(name, contract)| {
            let assigned = contract.status.toolchains.iter();
            NodeView {
                name,
                report: &contract.report,
                assigned: assigned.map(|one| one.name.as_str()).collect(),
            }
        });
        matrix::build(nodes, &self.standings())
    }

    /// Every node's results for one combination, with the node's name.
    pub fn evidence<'a>(
        &'a self,
        fingerprint: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Evidence)> {
        let all = self
            .nodes
            .iter()
            .flat_map(|(name, node)| node.report.evidence.iter().map(move |one| (&**name, one)));
        all.filter(move |(_, evidence)| evidence.fingerprint == fingerprint)
    }

    /// The nodes' results for one combination, and those in the command's files.
    pub fn all_evidence<'a>(&'a self, fingerprint: &str) -> impl Iterator<Item = &'a Evidence> {
        let both = self
            .evidence(fingerprint)
            .chain(self.imported.evidence(fingerprint));
        both.map(|(_, found)| found)
    }

    /// The names of the reviews that revoke a combination.
    pub fn revocations(&self, fingerprint: &str) -> Vec<&str> {
        let revokes = |review: &Review| {
            review.decision == Decision::Revoked
                && *Standings::at(self.now, 1, [review]).of(fingerprint) == Standing::Revoked
        };
        self.reviews
            .iter()
            .filter(|(_, review)| revokes(review))
            .map(|(name, _)| name.as_str())
            .collect()
    }
}
