//! What a physical GPU's counters and links say of its health, and which of that is worth a warning.
//!
//! Nothing that is warned of makes a result wrong, so a warning is drift and closes nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drift::DriftReason;

/// A sound GPU corrects an error now and then.
const MANY_IN_AN_HOUR: u64 = 100;
const MANY_IN_ALL: u64 = 1000;
/// An MI300X has eight XGMI ports, and needs seven.
const XGMI_LINKS_NEEDED: u32 = 7;

/// One reading of a physical GPU. What the GPU or its driver does not give is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Vitals {
    /// RAS errors since the driver was loaded, over all blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Errors>,
    /// Pages of VRAM that have gone bad.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bad_pages: Option<BadPages>,
    /// The card's link to the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pcie: Option<PcieLink>,
    /// PCIe errors since boot, on the card and on the port above it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aer: Option<Aer>,
    /// How many other physical GPUs it reaches over XGMI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xgmi_peers: Option<u32>,
    /// The state of its XGMI ports that are enabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xgmi_links: Option<XgmiLinks>,
    /// How often the driver has reset it since it was loaded, as far as the kernel's log tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets: Option<u32>,
    /// Whether heat was slowing it down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled: Option<bool>,
    /// The firmware's count of the periods in which heat has slowed it down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled_periods: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Errors {
    /// Those that lost data.
    pub uncorrectable: u64,
    /// Poisoned memory that nothing has read.
    pub deferred: u64,
    /// Those that ECC put right.
    pub corrected: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BadPages {
    /// Those that are out of use.
    pub retired: u32,
    /// Those that will be retired once they are free.
    pub pending: u32,
    /// Those that the driver could not take out of use.
    pub unretirable: u32,
    /// The number at which the driver calls the GPU bad.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PcieLink {
    /// Lanes.
    pub width: u32,
    /// The highest value that both ends of the link support.
    pub max_width: u32,
    /// In MT/s.
    pub speed: u32,
    /// The highest value that both ends of the link support.
    pub max_speed: u32,
    /// Whether the GPU was busy. An idle link slows down to save power.
    pub under_load: bool,
    /// Whether the card also drops lanes when it is idle, as a Radeon does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub narrows_when_idle: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Aer {
    /// Those that the link put right.
    pub corrected: u64,
    /// The others, fatal or not.
    pub uncorrected: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct XgmiLinks {
    /// Ports whose link works.
    pub up: u32,
    /// Ports whose link is down.
    pub down: u32,
}

/// What only a series of readings shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trends {
    pub corrected_in_an_hour: u64,
    pub aer_corrected_in_an_hour: u64,
    pub is_throttled: bool,
    /// The link as it was when it last fell short, unless it has been whole since.
    pub poor_link: Option<PcieLink>,
}

/// A sign of trouble on a physical GPU. It closes nothing, and is drift until it ends or is acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// The GPU's PCI address.
    pub address: String,
    /// The kind of trouble.
    pub reason: DriftReason,
    /// What was read. It changes only when the trouble does.
    pub message: String,
}

impl Errors {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            uncorrectable: self.uncorrectable.saturating_add(other.uncorrectable),
            deferred: self.deferred.saturating_add(other.deferred),
            corrected: self.corrected.saturating_add(other.corrected),
        }
    }
}

impl BadPages {
    pub fn total(self) -> u32 {
        self.retired
            .saturating_add(self.pending)
            .saturating_add(self.unretirable)
    }

    /// Why they close the GPU, if they do.
    pub fn fault(self) -> Option<String> {
        let (total, unretirable) = (self.total(), self.unretirable);
        if unretirable > 0 {
            return Some(format!(
                "{unretirable} of its {total} bad pages cannot be retired, so a job may be given them"
            ));
        }
        let threshold = self.threshold.filter(|threshold| total >= *threshold)?;
        Some(format!(
            "its {total} bad pages reach the driver's threshold of {threshold}"
        ))
    }
}

impl PcieLink {
    /// Whether it has lost lanes for a reason other than being idle.
    pub fn is_narrow(self) -> bool {
        self.width < self.max_width && (self.under_load || !self.narrows_when_idle)
    }

    pub fn is_slow(self) -> bool {
        self.speed < self.max_speed && self.under_load
    }
}

impl std::fmt::Display for PcieLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let gts = |speed| f64::from(speed) / 1000.0;
        let (speed, max_speed) = (gts(self.speed), gts(self.max_speed));
        let (width, max_width) = (self.width, self.max_width);
        write!(f, "x{width} of x{max_width}, {speed} of {max_speed} GT/s")
    }
}

impl Trends {
    /// As much as one reading tells.
    pub fn of_one_reading(vitals: &Vitals) -> Self {
        Self {
            is_throttled: vitals.throttled == Some(true),
            poor_link: vitals
                .pcie
                .filter(|link| link.is_narrow() || link.is_slow()),
            ..Self::default()
        }
    }
}

/// `most_xgmi_peers` is that of the node's best-connected GPU of the same model.
pub fn warnings(
    address: &str,
    vitals: &Vitals,
    trends: Trends,
    most_xgmi_peers: u32,
) -> Vec<Warning> {
    let (errors, aer) = (
        vitals.errors.unwrap_or_default(),
        vitals.aer.unwrap_or_default(),
    );
    let counted = |count: u64, what: &str| (count > 0).then(|| format!("{what}: {count}"));
    let pages = vitals.bad_pages.unwrap_or_default().total();
    let found = [
        (
            DriftReason::DeferredErrors,
            counted(errors.deferred, "deferred errors"),
        ),
        (DriftReason::BadPages, counted(pages.into(), "bad pages")),
        (
            DriftReason::CorrectedErrors,
            frequent(trends.corrected_in_an_hour, "corrected errors"),
        ),
        (
            DriftReason::CorrectedErrors,
            many(errors.corrected, "corrected errors"),
        ),
        (DriftReason::PcieDegraded, trends.poor_link.map(shortfall)),
        (
            DriftReason::PcieErrors,
            counted(aer.uncorrected, "uncorrected PCIe errors"),
        ),
        (
            DriftReason::PcieErrors,
            frequent(trends.aer_corrected_in_an_hour, "corrected PCIe errors"),
        ),
        (
            DriftReason::PcieErrors,
            many(aer.corrected, "corrected PCIe errors"),
        ),
        (
            DriftReason::XgmiDegraded,
            xgmi_trouble(vitals, most_xgmi_peers),
        ),
        (
            DriftReason::GpuReset,
            counted(vitals.resets.unwrap_or(0).into(), "resets"),
        ),
        (
            DriftReason::Throttled,
            trends
                .is_throttled
                .then(|| "slowed down by heat".to_owned()),
        ),
    ];
    let warning = |(reason, message): (_, Option<String>)| {
        Some(Warning {
            address: address.to_owned(),
            reason,
            message: message?,
        })
    };
    found.into_iter().filter_map(warning).collect()
}

fn frequent(in_an_hour: u64, what: &str) -> Option<String> {
    (in_an_hour >= MANY_IN_AN_HOUR).then(|| format!("{what}: {MANY_IN_AN_HOUR} or more in an hour"))
}

/// It is given as a power of ten, so that a count which keeps rising seldom rewrites the contract.
fn many(count: u64, what: &str) -> Option<String> {
    (count >= MANY_IN_ALL).then(|| format!("{what}: {} or more", 10_u64.pow(count.ilog10())))
}

/// A narrow link's speed is left out, since it moves with the load.
fn shortfall(link: PcieLink) -> String {
    if link.is_narrow() {
        format!("PCIe link at x{} of x{}", link.width, link.max_width)
    } else {
        format!("PCIe link at {link} under load")
    }
}

fn xgmi_trouble(vitals: &Vitals, most_peers: u32) -> Option<String> {
    let links = vitals.xgmi_links.unwrap_or_default();
    if links.down > 0 && links.up < XGMI_LINKS_NEEDED {
        return Some(format!("XGMI links down: {}", links.down));
    }
    let peers = vitals.xgmi_peers.filter(|peers| *peers < most_peers)?;
    Some(format!(
        "XGMI peers: {peers}, where a like GPU of the node has {most_peers}"
    ))
}
