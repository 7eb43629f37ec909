//! What a command's argument names: a node, a fingerprint, a prefix of one, or a review.

use std::collections::{BTreeMap, BTreeSet};

use rocm_contract::{
    identity::{Combination, FINGERPRINT_PREFIX},
    node::NodeReport,
    text::some_of,
};

use crate::cluster::{Cluster, Contract};

const SHORTEST_PREFIX: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selected {
    pub fingerprint: String,
    pub combination: Combination,
    pub toolchain_name: Option<String>,
    /// The one that a named node was tested with.
    pub compiler_build: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectError {
    #[error("no node named {0} has a contract; see kubectl get rocmcontracts")]
    NoSuchNode(String),
    #[error(
        "{0} is neither a node with a contract nor the start of a known fingerprint; see kubectl rocm matrix"
    )]
    NoMatch(String),
    #[error("{0} is too short; give at least {SHORTEST_PREFIX} of the fingerprint's digits")]
    TooShort(String),
    #[error("{target} could mean {choices}; give one of those fingerprints")]
    Ambiguous { target: String, choices: String },
    #[error("node {node} has no GPU under {toolchain}; see kubectl rocm explain node/{node}")]
    NothingOnNode { node: String, toolchain: String },
    #[error("--toolchain goes with a node: a fingerprint already says which toolchain is meant")]
    ToolchainWithFingerprint,
}

/// The name in `node/NAME`, with kubectl's other spellings of the kind.
pub fn name_of_kind<'a>(target: &'a str, spellings: &[&str]) -> Option<&'a str> {
    let (kind, name) = target.split_once('/')?;
    spellings
        .iter()
        .any(|spelling| kind.eq_ignore_ascii_case(spelling))
        .then_some(name)
}

pub const NODE: [&str; 6] = [
    "node",
    "nodes",
    "no",
    "rocmcontract",
    "rocmcontracts",
    "rocmcontract.rocmcontract.io",
];

const REVIEW: [&str; 4] = [
    "rocmreview",
    "rocmreviews",
    "rocmr",
    "rocmreview.rocmcontract.io",
];
const TOOLCHAIN: [&str; 4] = [
    "rocmtoolchain",
    "rocmtoolchains",
    "rocmt",
    "rocmtoolchain.rocmcontract.io",
];

/// The value of `--toolchain`, which may be as `kubectl get -o name` prints it.
pub fn toolchain_name(typed: &str) -> Result<String, &'static str> {
    let typed = typed.trim().to_lowercase();
    let name = name_of_kind(&typed, &TOOLCHAIN).unwrap_or(&typed);
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    (is_plain && (1..=253).contains(&name.len()))
        .then(|| name.to_owned())
        .ok_or("expected host or the name of a RocmToolchain, not the name of an image")
}

pub fn node<'a>(
    cluster: &'a Cluster,
    target: &str,
) -> Result<(&'a str, &'a Contract), SelectError> {
    let target = &target.trim().to_lowercase();
    let name = name_of_kind(target, &NODE).unwrap_or(target);
    let found = cluster
        .nodes
        .get_key_value(name)
        .map(|(name, contract)| (name.as_str(), contract));
    found.ok_or_else(|| SelectError::NoSuchNode(name.to_owned()))
}

/// All or none, so that a mistyped name leaves every node as it was.
pub fn nodes<'a>(
    cluster: &'a Cluster,
    targets: &[String],
) -> Result<Vec<(&'a str, &'a Contract)>, SelectError> {
    targets.iter().map(|target| node(cluster, target)).collect()
}

/// Whether `target` is meant as a node. A node's whole name outranks a fingerprint's prefix.
pub fn is_node(cluster: &Cluster, target: &str) -> bool {
    let target = &target.trim().to_lowercase();
    name_of_kind(target, &NODE).is_some() || cluster.nodes.contains_key(target)
}

/// The one combination that `target` names.
pub fn combination(
    cluster: &Cluster,
    target: &str,
    toolchain: Option<&str>,
) -> Result<Selected, SelectError> {
    let target = target.trim();
    let mut choices = if is_node(cluster, target) {
        let (name, contract) = node(cluster, target)?;
        let found = on_node(&contract.report, toolchain);
        if found.is_empty() {
            let toolchain = toolchain.map_or("any toolchain".to_owned(), |name| {
                format!("toolchain {name}")
            });
            return Err(SelectError::NothingOnNode {
                node: name.to_owned(),
                toolchain,
            });
        }
        found
    } else {
        by_prefix(cluster, target)?
    };
    if choices.len() > 1 {
        let describe = |one: &Selected| {
            let toolchain = one.toolchain_name.as_deref().unwrap_or("unnamed");
            format!(
                "{} ({}, toolchain {toolchain})",
                one.fingerprint, one.combination.platform.gfx
            )
        };
        return Err(SelectError::Ambiguous {
            target: target.to_owned(),
            choices: some_of(choices.iter().map(describe)),
        });
    }
    let selected = choices
        .pop()
        .ok_or_else(|| SelectError::NoMatch(target.to_owned()))?;
    match toolchain {
        Some(name) if !is_node(cluster, target) && !is_known_as(cluster, &selected, name) => {
            Err(SelectError::ToolchainWithFingerprint)
        }
        Some(name) => Ok(Selected {
            toolchain_name: Some(name.to_owned()),
            ..selected
        }),
        None => Ok(selected),
    }
}

fn is_known_as(cluster: &Cluster, selected: &Selected, toolchain: &str) -> bool {
    // A record names no toolchain, and so can be given any name.
    let mut results = cluster.all_evidence(&selected.fingerprint);
    selected.toolchain_name.as_deref() == Some(toolchain)
        || results.any(|found| [toolchain, ""].contains(&found.toolchain_name.as_str()))
}

/// The combinations that `targets` name, each once. All or none, as for [`nodes`].
pub fn named(
    cluster: &Cluster,
    targets: &[String],
    toolchain: Option<&str>,
) -> Result<Vec<Selected>, SelectError> {
    let mut selected = Vec::new();
    for target in targets {
        selected.push(combination(cluster, target, toolchain)?);
    }
    let mut seen = BTreeSet::new();
    selected.retain(|one| seen.insert(one.fingerprint.clone()));
    Ok(selected)
}

/// Every present combination of these nodes, or those under one toolchain.
pub fn on_nodes(cluster: &Cluster, nodes: &[String], toolchain: Option<&str>) -> Vec<Selected> {
    let contracts = nodes.iter().filter_map(|name| cluster.nodes.get(name));
    let present = contracts
        .flat_map(|contract| contract.report.combinations())
        .filter(|(named, _)| toolchain.is_none_or(|name| name == named.name));
    distinct(present.map(|(named, combination)| (combination, Some(&named.name))))
}

/// Every combination in the command's files, or those under one toolchain. One with no name takes that toolchain's.
pub fn imported(cluster: &Cluster, toolchain: Option<&str>) -> Vec<Selected> {
    let toolchain = toolchain.map(str::to_owned);
    let all = cluster.imported.combinations.iter();
    let named =
        all.map(|(combination, name)| (combination.clone(), name.as_ref().or(toolchain.as_ref())));
    distinct(named.filter(|(_, name)| toolchain.is_none() || *name == toolchain.as_ref()))
}

/// A node's present combinations under one toolchain: that named, else its main one, else all.
pub fn on_node(report: &NodeReport, toolchain: Option<&str>) -> Vec<Selected> {
    let wanted = toolchain.or(report.main_toolchain().map(|named| named.name.as_str()));
    let present = report
        .combinations()
        .filter(|(named, _)| wanted.is_none_or(|name| name == named.name));
    let mut choices =
        distinct(present.map(|(named, combination)| (combination, Some(&named.name))));
    for choice in &mut choices {
        let tested = report.evidence.iter().filter(|found| {
            found.fingerprint == choice.fingerprint
                && choice.toolchain_name.as_ref() == Some(&found.toolchain_name)
        });
        let latest = tested.max_by_key(|found| found.tested_at);
        choice.compiler_build = latest.and_then(|found| found.conformance.compiler_build.clone());
    }
    choices
}

/// Every combination that a node has, has tested, or that a review or a file names.
pub fn known(cluster: &Cluster) -> Vec<Selected> {
    let reports = || cluster.nodes.values().map(|contract| &contract.report);
    let tested = reports().flat_map(|report| &report.evidence);
    let present = reports().flat_map(NodeReport::combinations);
    let reviewed = cluster
        .reviews
        .values()
        .filter(|review| review.is_consistent());
    let imported = cluster.imported.combinations.iter();
    distinct(
        tested
            .map(|evidence| (evidence.combination.clone(), Some(&evidence.toolchain_name)))
            .chain(present.map(|(named, combination)| (combination, Some(&named.name))))
            .chain(
                reviewed.map(|review| (review.combination.clone(), review.toolchain_name.as_ref())),
            )
            .chain(imported.map(|(combination, name)| (combination.clone(), name.as_ref()))),
    )
}

fn by_prefix(cluster: &Cluster, target: &str) -> Result<Vec<Selected>, SelectError> {
    let lower = target.to_lowercase();
    let name = name_of_kind(&lower, &REVIEW).unwrap_or(&lower);
    let review = cluster.reviews.get(name);
    let name = review.map_or(name, |review| &review.fingerprint);
    let digits = name.strip_prefix(FINGERPRINT_PREFIX).unwrap_or(name);
    if digits.len() < SHORTEST_PREFIX && digits.chars().all(|c| c.is_ascii_hexdigit()) {
        return Err(SelectError::TooShort(target.to_owned()));
    }
    let prefix = format!("{FINGERPRINT_PREFIX}{digits}");
    Ok(known(cluster)
        .into_iter()
        .filter(|one| one.fingerprint.starts_with(&prefix))
        .collect())
}

fn distinct<'a>(all: impl Iterator<Item = (Combination, Option<&'a String>)>) -> Vec<Selected> {
    let mut names = BTreeMap::new();
    for (combination, name) in all {
        // Where an image holds the same ROCm as the node, the review keeps the name host: pods are steered by it.
        let kept = names.entry(combination).or_insert(name);
        if name.is_some_and(|name| name == rocm_contract::identity::HOST_TOOLCHAIN) {
            *kept = name;
        }
    }
    let selected = |(combination, name): (Combination, Option<&String>)| Selected {
        fingerprint: combination.fingerprint(),
        combination,
        toolchain_name: name.cloned(),
        compiler_build: None,
    };
    names.into_iter().map(selected).collect()
}
