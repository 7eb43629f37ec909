//! Adding the nodes' contracts up into the matrix.

use std::collections::BTreeMap;

use super::{COMBINATIONS_FOR_CLAIM, Matrix, Row};
use crate::{
    evidence::Evidence,
    identity::{Combination, Platform, Toolchain},
    node::{DeviceGroup, NodeReport},
    review::Standings,
    verdict::{Verdict, evidence_verdict, passes},
};

const MAX_FAILED_CASES: usize = 8;
const MAX_BLOCKERS: usize = 8;
const EXAMPLE_NODES: usize = 3;

/// A node as the matrix sees it.
pub struct NodeView<'a> {
    pub name: &'a str,
    pub report: &'a NodeReport,
    /// The names of the toolchain images that select this node.
    pub assigned: Vec<&'a str>,
}

/// A toolchain is told by its versions or, while they are unknown, by its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Column<'a> {
    Known(&'a Toolchain),
    NoToolchain,
    NotProbed(&'a str),
}

impl<'a> Column<'a> {
    fn toolchain(self) -> Option<&'a Toolchain> {
        match self {
            Self::Known(toolchain) => Some(toolchain),
            Self::NoToolchain | Self::NotProbed(_) => None,
        }
    }
}

/// Builds the whole matrix from nodes in name order.
pub fn build<'a>(
    nodes: impl IntoIterator<Item = NodeView<'a>>,
    standings: &'a Standings,
) -> Matrix {
    let mut tallies: BTreeMap<(&Platform, Column), Tally> = BTreeMap::new();
    let mut node_count = 0;
    for node in nodes {
        node_count += usize::from(node.report.gpu_count() > 0);
        for (column, names) in columns(node.report, &node.assigned) {
            let results = judged_results(node.report, column, standings);
            for group in node.report.eligible() {
                let tally = tallies.entry((&group.model.platform, column)).or_default();
                tally.add_node(node.name, group, &names);
                for id in &group.ids {
                    tally.add_gpu(worst_result(&results, id));
                }
            }
        }
    }
    for (_, combination, approval) in standings.approved() {
        let cell = (&combination.platform, Column::Known(&combination.toolchain));
        tallies.entry(cell).or_insert_with(|| {
            let mut on_no_node = Tally::default();
            on_no_node
                .row
                .toolchain_names
                .clone_from(&approval.toolchain_names);
            on_no_node
        });
    }
    let mut rows = Vec::new();
    for ((platform, column), tally) in tallies {
        add_row(&mut rows, tally.into_row(platform, column, standings));
    }
    rows.sort_by_key(|row| row.nodes == 0);
    with_claim(rows, node_count, standings.required)
}

/// The node's toolchains, each with the names that it has there.
fn columns<'a>(report: &'a NodeReport, assigned: &[&'a str]) -> BTreeMap<Column<'a>, Vec<&'a str>> {
    let mut columns: BTreeMap<Column, Vec<&str>> = BTreeMap::new();
    let mut add = |column, name| columns.entry(column).or_default().push(name);
    for named in &report.toolchains {
        add(Column::Known(&named.toolchain), named.name.as_str());
    }
    for found in &report.evidence {
        add(
            Column::Known(&found.combination.toolchain),
            &found.toolchain_name,
        );
    }
    for &name in assigned {
        if report.toolchains.iter().all(|named| named.name != name) {
            add(Column::NotProbed(name), name);
        }
    }
    if columns.is_empty() {
        columns.insert(Column::NoToolchain, Vec::new());
    }
    columns
}

/// Evidence under its combination's reviews.
#[derive(Clone, Copy)]
struct Judged<'a> {
    evidence: &'a Evidence,
    passed: bool,
    verdict: Verdict,
}

fn judged_results<'a>(
    report: &'a NodeReport,
    column: Column,
    standings: &Standings,
) -> Vec<Judged<'a>> {
    let judge = |evidence: &'a Evidence| {
        let standing = standings.of(&evidence.fingerprint);
        Judged {
            evidence,
            passed: passes(&evidence.conformance, standing),
            verdict: evidence_verdict(&evidence.conformance, standing),
        }
    };
    report
        .evidence
        .iter()
        .filter(|found| Some(&found.combination.toolchain) == column.toolchain())
        .map(judge)
        .collect()
}

/// A GPU has several results where several toolchain names share their versions.
fn worst_result<'a>(results: &[Judged<'a>], id: &String) -> Option<Judged<'a>> {
    let own = results
        .iter()
        .filter(|result| result.evidence.ids.contains(id));
    own.min_by_key(|result| result.passed).copied()
}

/// A row while it is being counted.
#[derive(Default)]
struct Tally<'a> {
    row: Row,
    best: Option<Judged<'a>>,
    last_node: Option<&'a str>,
}

impl<'a> Tally<'a> {
    fn add_node(&mut self, node: &'a str, group: &DeviceGroup, toolchain_names: &[&str]) {
        let row = &mut self.row;
        row.toolchain_names
            .extend(toolchain_names.iter().map(ToString::to_string));
        if row.product.is_none() {
            row.product.clone_from(&group.model.product);
        }
        // A node comes once for each of its groups of GPUs.
        if self.last_node.replace(node) != Some(node) {
            row.nodes += 1;
            if row.example_nodes.len() < EXAMPLE_NODES {
                row.example_nodes.push(node.to_owned());
            }
        }
    }

    fn add_gpu(&mut self, result: Option<Judged<'a>>) {
        let row = &mut self.row;
        let Some(result) = result else {
            row.untested_gpus += 1;
            return;
        };
        if result.passed {
            row.passed_gpus += 1;
        } else {
            row.failed_gpus += 1;
        }
        let room = MAX_FAILED_CASES.saturating_sub(row.failed_cases.len());
        let failures = result.evidence.conformance.failures.iter().take(room);
        row.failed_cases
            .extend(failures.map(|failure| failure.case.clone()));
        if self.best.is_none_or(|best| result.verdict < best.verdict) {
            self.best = Some(result);
        }
    }

    fn into_row(self, platform: &Platform, column: Column, standings: &Standings) -> Row {
        let toolchain = column.toolchain();
        let fingerprint =
            toolchain.map(|toolchain| Combination::new(platform, toolchain).fingerprint());
        let approval = fingerprint
            .as_ref()
            .and_then(|name| standings.approval(name));
        let best = self.best.map(|best| best.evidence);
        Row {
            platform_id: platform.id(),
            platform: platform.clone(),
            toolchain: toolchain.cloned(),
            verdict: self.best.map_or(Verdict::Untested, |best| best.verdict),
            reviewed: approval.is_some(),
            expires_at: approval.and_then(|approval| approval.expires_at),
            conformance: best.map(|found| found.conformance.score()),
            suite_version: best.map(|found| found.conformance.suite_version),
            compiler_build: best.and_then(|found| found.conformance.compiler_build.clone()),
            features: best
                .map(|found| found.conformance.features.clone())
                .unwrap_or_default(),
            crossover: best.and_then(|found| found.crossover.clone()),
            fingerprint,
            ..self.row
        }
    }
}

/// Nodes that a toolchain has not reached belong in its row, once other nodes of their platform have made one.
/// Rows come platform by platform, with the known toolchains first.
fn add_row(rows: &mut Vec<Row>, row: Row) {
    if row.toolchain.is_none() {
        let of_platform = rows
            .iter_mut()
            .rev()
            .take_while(|other| other.platform == row.platform);
        let same_cell = of_platform.filter(|other| {
            other.nodes > 0 && !other.toolchain_names.is_disjoint(&row.toolchain_names)
        });
        if let Some(known) = same_cell.last() {
            known.nodes += row.nodes;
            known.untested_gpus += row.untested_gpus;
            return;
        }
    }
    rows.push(row);
}

fn with_claim(rows: Vec<Row>, nodes: usize, required_reviews: usize) -> Matrix {
    let (approved, others): (Vec<&Row>, Vec<&Row>) = rows
        .iter()
        .partition(|row| row.verdict == Verdict::Approved);
    let reviewed_passing = approved.len();
    let claim_allowed = reviewed_passing >= COMBINATIONS_FOR_CLAIM;
    let mut claim_blockers = Vec::new();
    if !claim_allowed {
        claim_blockers.push(format!(
            "{reviewed_passing} of the {COMBINATIONS_FOR_CLAIM} combinations needed are approved and passing"
        ));
        claim_blockers.extend(others.iter().take(MAX_BLOCKERS).map(|row| {
            let name = row.fingerprint.as_deref().unwrap_or("a toolchain");
            format!("{name} on {} is {}", row.platform.gfx, row.verdict)
        }));
    }
    Matrix {
        rows,
        omitted_rows: 0,
        required_reviews,
        nodes,
        reviewed_passing,
        claim_allowed,
        claim_blockers,
    }
}
