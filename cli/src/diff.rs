//! `diff`: what differs between two nodes or combinations.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use rocm_contract::{
    evidence::Evidence, identity::Combination, node::NodeReport, results::Coverage,
    review::Standing,
};
use serde::Serialize;

use crate::{
    cluster::Cluster,
    matrix::words,
    output::{count, joined, or_dash, table},
    select::{self, SelectError},
};

#[derive(Debug, Serialize)]
pub struct Diff {
    pub left: String,
    pub right: String,
    pub differences: Vec<Difference>,
    /// How many fields are the same on both sides.
    pub same: usize,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub right: Option<String>,
    /// Whether this difference alone calls for a review of its own.
    pub in_fingerprint: bool,
    /// For a speed, by how much the right side's figure is the greater.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<i64>,
}

/// Each field's values on one side: several, on a node with several kinds of GPU.
#[derive(Default)]
struct Side {
    fields: BTreeMap<(Part, String), BTreeSet<String>>,
    /// Every GPU's figure, by measure.
    rates: BTreeMap<String, Vec<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Name,
    Identity,
    Hardware,
    Results,
    Coverage,
    Speed,
}

pub fn diff(
    cluster: &Cluster,
    left: &str,
    right: &str,
    toolchain: Option<&str>,
) -> Result<Diff, SelectError> {
    // A combination has no firmware or GPU count, so those are compared between nodes only.
    let both_nodes = select::is_node(cluster, left) && select::is_node(cluster, right);
    let sides = [
        side(cluster, left, toolchain, both_nodes)?,
        side(cluster, right, toolchain, both_nodes)?,
    ];
    Ok(compare([left.to_owned(), right.to_owned()], sides))
}

pub fn between(cluster: &Cluster, left: &Combination, right: &Combination) -> Diff {
    let both = [left, right];
    let sides = both.map(|one| Side::of_combination(cluster, one));
    compare(both.map(Combination::fingerprint), sides)
}

/// The other approved combination that differs in the fewest fields: on the same target, and with results, if any is.
pub fn nearest_approved(cluster: &Cluster, to: &Combination) -> Option<Combination> {
    let reports = cluster.nodes.values().map(|contract| &contract.report);
    let results = reports.flat_map(|report| &report.evidence);
    let tested: BTreeSet<&str> = results.map(|found| found.fingerprint.as_str()).collect();
    let (standings, own_fields) = (cluster.standings(), to.fields());
    let others = standings.approved().filter(|(_, other, _)| *other != to);
    let nearest = others.min_by_key(|(fingerprint, other, _)| {
        let pairs = other.fields().into_iter().zip(&own_fields);
        let differing = pairs.filter(|(theirs, own)| theirs != *own).count();
        let is_other_target = other.platform.gfx != to.platform.gfx;
        (is_other_target, differing, !tested.contains(fingerprint))
    });
    nearest.map(|(_, combination, _)| combination.clone())
}

fn compare([left, right]: [String; 2], sides: [Side; 2]) -> Diff {
    let sides = sides.map(Side::with_median_rates);
    let keys: BTreeSet<&(Part, String)> =
        sides.iter().flat_map(|side| side.fields.keys()).collect();
    let differences: Vec<Difference> = (keys.iter())
        .map(|key| {
            let [left, right] = sides
                .each_ref()
                .map(|side| side.fields.get(key).map(joined));
            let speeds = left
                .as_ref()
                .zip(right.as_ref())
                .filter(|_| key.0 == Part::Speed);
            Difference {
                field: key.1.clone(),
                percent: speeds.and_then(|(left, right)| percent(left, right)),
                left,
                right,
                in_fingerprint: key.0 == Part::Identity,
            }
        })
        .filter(|difference| difference.left != difference.right)
        .collect();
    Diff {
        left,
        right,
        same: keys.len() - differences.len(),
        differences,
    }
}

fn percent(before: &str, after: &str) -> Option<i64> {
    let (before, after): (i128, i128) = (before.parse().ok()?, after.parse().ok()?);
    ((after - before) * 100)
        .checked_div(before)?
        .try_into()
        .ok()
}

fn side(
    cluster: &Cluster,
    target: &str,
    toolchain: Option<&str>,
    with_hardware: bool,
) -> Result<Side, SelectError> {
    if !select::is_node(cluster, target) {
        let selected = select::combination(cluster, target, None)?;
        return Ok(Side::of_combination(cluster, &selected.combination));
    }
    let mut side = Side::default();
    let (name, contract) = select::node(cluster, target)?;
    let report = &contract.report;
    let combinations = select::on_node(report, toolchain);
    if let Some(toolchain) = toolchain.filter(|_| combinations.is_empty()) {
        return Err(SelectError::NothingOnNode {
            node: name.to_owned(),
            toolchain: format!("toolchain {toolchain}"),
        });
    }
    for (field, value) in report
        .platforms()
        .into_iter()
        .flat_map(rocm_contract::identity::Platform::fields)
    {
        side.add(Part::Identity, field, value);
    }
    for selected in combinations {
        side.add_combination(cluster, &selected.combination);
        let own = report
            .evidence
            .iter()
            .filter(|evidence| evidence.fingerprint == selected.fingerprint);
        own.for_each(|evidence| side.add_results(evidence));
    }
    if with_hardware {
        side.add_hardware(report);
    }
    Ok(side)
}

impl Side {
    fn of_combination(cluster: &Cluster, combination: &Combination) -> Self {
        let mut side = Self::default();
        side.add_combination(cluster, combination);
        for evidence in cluster.all_evidence(&combination.fingerprint()) {
            side.add_results(evidence);
        }
        side
    }

    fn with_median_rates(mut self) -> Self {
        for (measure, mut figures) in std::mem::take(&mut self.rates) {
            figures.retain(|figure| *figure > 0);
            figures.sort_unstable();
            self.add(Part::Speed, &measure, figures.get(figures.len() / 2));
        }
        self
    }

    fn add(
        &mut self,
        part: Part,
        field: &str,
        values: impl IntoIterator<Item = impl fmt::Display>,
    ) {
        for value in values {
            self.fields
                .entry((part, field.to_owned()))
                .or_default()
                .insert(value.to_string());
        }
    }

    fn add_combination(&mut self, cluster: &Cluster, combination: &Combination) {
        let fingerprint = combination.fingerprint();
        self.add(Part::Name, "fingerprint", [&fingerprint]);
        for (field, value) in combination.fields() {
            self.add(Part::Identity, field, value);
        }
        let review = match cluster.standings().of(&fingerprint) {
            Standing::Approved(_) => "Approved",
            Standing::Waiting(_) => "Waiting",
            Standing::Revoked => "Revoked",
            Standing::Expired => "Expired",
            Standing::Unreviewed => "Unreviewed",
        };
        self.add(Part::Name, "review", [review]);
    }

    fn add_results(&mut self, evidence: &Evidence) {
        let conformance = &evidence.conformance;
        self.add(Part::Results, "conformance", [conformance.score()]);
        self.add(Part::Results, "suiteVersion", [conformance.suite_version]);
        self.add(
            Part::Results,
            "resultsDigest",
            Some(&conformance.digest).filter(|digest| !digest.is_empty()),
        );
        self.add(Part::Results, "compilerBuild", &conformance.compiler_build);
        self.add(
            Part::Results,
            "failedCases",
            conformance.failures.iter().map(|failure| &failure.case),
        );
        self.add(
            Part::Results,
            "crossover",
            evidence.crossover.iter().map(|crossover| &crossover.label),
        );
        for feature in &conformance.features {
            self.add(Part::Results, &format!("feature.{feature}"), ["proven"]);
        }
        if let Some(coverage) = evidence.coverage {
            self.add_coverage(coverage);
        }
        for (measure, figures) in BTreeMap::from(evidence.rates.clone()) {
            self.rates.entry(measure).or_default().extend(figures);
        }
    }

    fn add_coverage(&mut self, covered: Coverage) {
        let units = format!("{}/{}", covered.units_tested, covered.units_total);
        self.add(Part::Coverage, "coverage.computeUnits", [units]);
        let links = format!("{}/{}", covered.links_tested, covered.links_total);
        self.add(Part::Coverage, "coverage.links", [links]);
        // As a share, since the bytes that are free differ from run to run.
        let vram = covered.vram_tested_bytes.saturating_mul(100);
        let vram = vram.checked_div(covered.vram_total_bytes);
        self.add(
            Part::Coverage,
            "coverage.vram",
            vram.map(|share| format!("{share}%")),
        );
    }

    fn add_hardware(&mut self, report: &NodeReport) {
        self.add(Part::Hardware, "gpus", [report.gpu_count()]);
        self.add(Part::Hardware, "offered", [report.offered.len()]);
        for model in report.eligible().map(|group| &group.model) {
            self.add(Part::Hardware, "product", &model.product);
            self.add(Part::Hardware, "vramBytes", model.vram_bytes);
            self.add(Part::Hardware, "vbios", &model.vbios);
            for (block, version) in &model.firmware {
                self.add(Part::Hardware, &format!("firmware.{block}"), [version]);
            }
        }
    }
}

impl Diff {
    pub fn table(&self, [left, right]: [&str; 2]) -> String {
        let rows = self.differences.iter().map(|one| {
            let mark = if one.in_fingerprint { " *" } else { "" };
            let change = one.percent.map(|percent| format!(" ({percent:+}%)"));
            let cell = |side: &Option<String>| match side {
                Some(labels) if one.field == "crossover" => {
                    joined(labels.split(", ").map(words::crossover))
                }
                _ => or_dash(side.as_ref()),
            };
            vec![
                format!("{}{mark}", one.field),
                cell(&one.left),
                cell(&one.right) + &change.unwrap_or_default(),
            ]
        });
        table(&["FIELD", left, right], rows)
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.differences.is_empty() {
            return writeln!(f, "No differences in {}.", count(self.same, "field"));
        }
        writeln!(f, "{}", self.table([&self.left, &self.right]))?;
        if self.differences.iter().any(|one| one.in_fingerprint) {
            writeln!(
                f,
                "* is part of the fingerprint, so each side needs its own review."
            )?;
        }
        writeln!(
            f,
            "Not shown: {} with no difference.",
            count(self.same, "field")
        )
    }
}
