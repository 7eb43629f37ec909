//! When a GPU counts as slow, beside its own past and beside its peers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{evidence::Evidence, node::NodeReport, results::Rates};

/// With fewer GPUs than this, one slow GPU cannot be told from a spread.
const FEWEST_PEERS: usize = 4;
/// A slow GPU lies this many median absolute deviations from its peers: four standard deviations of normal noise.
const OUTLIER_DEVIATIONS: u64 = 6;

/// Several GPUs' rates, one list for each measure. 0 stands for not measured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Stored", into = "Stored")]
#[schemars(with = "Stored")]
pub struct RateColumns(Box<[RateRow]>);

/// Lists are the shorter form in a contract, and rows the smaller in memory.
type Stored = BTreeMap<String, Vec<u64>>;

struct Measure {
    name: &'static str,
    read: fn(&Rates) -> Option<u64>,
    /// Copies and launches cross a bus that others share, so they are allowed a multiple of the usual slowdown.
    leeway: u64,
    is_time: bool,
}

const MEASURES: [Measure; 5] = [
    Measure {
        name: "gemmMflops",
        read: |rates| rates.gemm_mflops,
        leeway: 1,
        is_time: false,
    },
    Measure {
        name: "memoryMbps",
        read: |rates| rates.memory_mbps,
        leeway: 1,
        is_time: false,
    },
    Measure {
        name: "uploadMbps",
        read: |rates| rates.upload_mbps,
        leeway: 3,
        is_time: false,
    },
    Measure {
        name: "downloadMbps",
        read: |rates| rates.download_mbps,
        leeway: 3,
        is_time: false,
    },
    Measure {
        name: "launchNs",
        read: |rates| rates.launch_ns,
        leeway: 5,
        is_time: true,
    },
];

impl Measure {
    fn is_slower(&self, usual: u64, now: u64, percent: u64) -> bool {
        let (fast, slow) = if self.is_time {
            (now, usual)
        } else {
            (usual, now)
        };
        let kept = 100_u64.saturating_sub(percent.saturating_mul(self.leeway));
        usual > 0 && now > 0 && u128::from(slow) * 100 < u128::from(fast) * u128::from(kept)
    }
}

/// One GPU's rates in the order of the measures.
pub type RateRow = [u64; MEASURES.len()];

impl FromIterator<Rates> for RateColumns {
    fn from_iter<I: IntoIterator<Item = Rates>>(gpus: I) -> Self {
        gpus.into_iter()
            .map(|rates| MEASURES.map(|measure| (measure.read)(&rates).unwrap_or(0)))
            .collect()
    }
}

impl FromIterator<RateRow> for RateColumns {
    fn from_iter<I: IntoIterator<Item = RateRow>>(gpus: I) -> Self {
        let rows: Box<[RateRow]> = gpus.into_iter().collect();
        // With nothing measured, nothing is stored, and what is read back must be equal.
        Self(if rows.iter().flatten().any(|rate| *rate > 0) {
            rows
        } else {
            Box::default()
        })
    }
}

impl From<Stored> for RateColumns {
    fn from(lists: Stored) -> Self {
        let columns =
            MEASURES.map(|measure| lists.get(measure.name).map_or(&[][..], Vec::as_slice));
        let gpus = columns.iter().map(|column| column.len()).max().unwrap_or(0);
        (0..gpus)
            .map(|gpu| columns.map(|column| column.get(gpu).copied().unwrap_or(0)))
            .collect()
    }
}

impl From<RateColumns> for Stored {
    fn from(RateColumns(rows): RateColumns) -> Self {
        let columns = MEASURES
            .iter()
            .enumerate()
            .filter(|(at, _)| rows.iter().any(|row| row[*at] > 0));
        columns
            .map(|(at, measure)| {
                (
                    measure.name.to_owned(),
                    rows.iter().map(|row| row[at]).collect(),
                )
            })
            .collect()
    }
}

impl RateColumns {
    pub fn row(&self, gpu: usize) -> RateRow {
        self.0.get(gpu).copied().unwrap_or_default()
    }
}

/// A measure on which a GPU is slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slowdown {
    pub measure: &'static str,
    pub usual: u64,
    pub now: u64,
}

/// The first measure on which a GPU is over `percent` slower than it was.
pub fn slower_than_before(before: &RateRow, now: &RateRow, percent: u64) -> Option<Slowdown> {
    let mut measures = MEASURES.iter().zip(before).zip(now);
    let ((measure, &usual), &now) =
        measures.find(|((measure, usual), now)| measure.is_slower(**usual, **now, percent))?;
    Some(Slowdown {
        measure: measure.name,
        usual,
        now,
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Spread {
    median: u64,
    deviation: u64,
}

/// How fast each combination's GPUs usually are, and how well linked, across the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peers {
    rates: BTreeMap<String, [Spread; MEASURES.len()]>,
    xgmi_peers: BTreeMap<Build, u32>,
}

/// What like nodes share, whatever their driver: the PCI device ID of their GPUs, and how many they have.
type Build = (String, usize);

fn build_of(report: &NodeReport) -> Option<Build> {
    let platform = &report.eligible().next()?.model.platform;
    // Only a GPU's first partition is named by its address.
    let ids = report.eligible().flat_map(|group| &group.ids);
    let physical = ids.filter(|id| id.contains(':')).count();
    Some((platform.device_id.clone(), physical))
}

impl Peers {
    pub fn of<'a>(evidence: impl IntoIterator<Item = &'a Evidence>) -> Self {
        let mut rows: BTreeMap<&str, Vec<RateRow>> = BTreeMap::new();
        for found in evidence {
            rows.entry(&found.fingerprint)
                .or_default()
                .extend((0..found.ids.len()).map(|gpu| found.rates.row(gpu)));
        }
        let spreads =
            |rows: &[RateRow]| std::array::from_fn(|at| spread(rows.iter().map(|row| row[at])));
        Self {
            rates: rows
                .into_iter()
                .map(|(fingerprint, rows)| (fingerprint.to_owned(), spreads(&rows)))
                .collect(),
            xgmi_peers: BTreeMap::new(),
        }
    }

    /// Adds the median number of XGMI peers for each build of node.
    #[must_use]
    pub fn with_links<'a>(mut self, reports: impl IntoIterator<Item = &'a NodeReport>) -> Self {
        let mut counts: BTreeMap<Build, Vec<u32>> = BTreeMap::new();
        let linked = |report: &NodeReport| Some((report.xgmi_peers?, build_of(report)?));
        for (peers, build) in reports.into_iter().filter_map(linked) {
            counts.entry(build).or_default().push(peers);
        }
        for (build, mut counts) in counts {
            counts.sort_unstable();
            self.xgmi_peers.insert(build, counts[counts.len() / 2]);
        }
        self
    }

    pub fn usual_xgmi_peers(&self, report: &NodeReport) -> Option<u32> {
        self.xgmi_peers.get(&build_of(report)?).copied()
    }

    /// Whether `other` would find another shortfall in the node's XGMI peers.
    pub fn judge_links_otherwise(&self, other: &Self, report: &NodeReport) -> bool {
        let more = |peers: &Self| {
            let own = report.xgmi_peers?;
            peers.usual_xgmi_peers(report).filter(|usual| *usual > own)
        };
        self.xgmi_peers != other.xgmi_peers && more(self) != more(other)
    }

    /// The GPUs of `found` that are outliers.
    pub fn outliers<'a>(
        &'a self,
        found: &'a Evidence,
        percent: u64,
    ) -> impl Iterator<Item = (&'a String, Slowdown)> {
        let gpus = found.ids.iter().enumerate();
        gpus.filter_map(move |(at, id)| {
            Some((
                id,
                self.outlier(&found.fingerprint, &found.rates.row(at), percent)?,
            ))
        })
    }

    /// Whether `other` would find other outliers in `evidence`, or describe one otherwise.
    pub fn judge_otherwise(&self, other: &Self, evidence: &[Evidence], percent: u64) -> bool {
        let differs = |found| {
            self.outliers(found, percent)
                .ne(other.outliers(found, percent))
        };
        evidence.iter().any(differs)
    }

    /// The first measure on which a GPU is both over `percent` slower than its peers and outside their spread.
    pub fn outlier(&self, fingerprint: &str, now: &RateRow, percent: u64) -> Option<Slowdown> {
        let mut measures = MEASURES.iter().zip(self.rates.get(fingerprint)?).zip(now);
        let ((measure, usual), &now) = measures.find(|((measure, usual), now)| {
            measure.is_slower(usual.median, **now, percent)
                && usual.median.abs_diff(**now) > usual.deviation.saturating_mul(OUTLIER_DEVIATIONS)
        })?;
        // Rounded, so that a re-test elsewhere in the cluster does not rewrite this GPU's drift.
        let unit = 10_u64.pow(usual.median.ilog10().saturating_sub(1));
        Some(Slowdown {
            measure: measure.name,
            usual: usual.median / unit * unit,
            now,
        })
    }
}

fn spread(values: impl Iterator<Item = u64>) -> Spread {
    let mut values: Vec<u64> = values.filter(|value| *value > 0).collect();
    if values.len() < FEWEST_PEERS {
        return Spread::default();
    }
    let middle = values.len() / 2;
    let median = *values.select_nth_unstable(middle).1;
    for value in &mut values {
        *value = value.abs_diff(median);
    }
    Spread {
        median,
        deviation: *values.select_nth_unstable(middle).1,
    }
}
