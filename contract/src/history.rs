//! What has happened to a node's GPUs: the spec of a `RocmHistory`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{cordon::Cordon, results::Failure, retest::Progress, vitals::Vitals};

/// Each GPU's tests, faults and pods, and what people have done to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The node's physical GPUs, and the last few that have left it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<Card>,
    /// A copy of the contract's cordons. While there is one, this resource outlives its Node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cordons: Vec<Cordon>,
    /// How far the last request for a test has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retest: Option<Progress>,
    /// By digest: the acceptance records of the two latest failures and of the passes before them, as JSON.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub records: BTreeMap<String, String>,
}

/// One physical GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Card {
    /// Its PCI address, or the last that it had.
    pub address: String,
    /// Its unique ID in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique_id: Option<String>,
    /// The board's serial number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial_number: Option<String>,
    /// The product name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub product: Option<String>,
    /// The VBIOS version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vbios: Option<String>,
    /// Firmware versions by block.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub firmware: BTreeMap<String, u64>,
    /// The IDs of its devices. It has none once it has left the node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// Its counters and links at the time of its latest entry.
    pub vitals: Vitals,
    /// The kernel's last warnings about it, at the time of its latest entry.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernel_log: Vec<String>,
    /// What has happened to it, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
    /// The pods that have held it, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<Tenancy>,
    /// How many more pods have held it since its last pass in service, and were dropped to bound the list.
    pub pods_left_out: u32,
    /// When the fault was found that now closes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<Timestamp>,
    /// The last test that it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Test>,
    /// The last test that it passed before that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_before_failure: Option<Test>,
}

/// Something that happened to a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// When it happened.
    pub at: Timestamp,
    /// The kind of entry.
    pub kind: Kind,
    /// The authenticated user who did it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The details, or the reason that a person gave.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Found,
    Removed,
    Passed,
    Failed,
    Fault,
    FaultEnded,
    Warning,
    Cordoned,
    Uncordoned,
    CordonEnded,
    RetestRequested,
    Acknowledged,
}

/// A pod's time on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tenancy {
    /// NAMESPACE/NAME. Absent if the kubelet never named it, as for a GPU that only an init container had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// When it was first seen there.
    pub from: Timestamp,
    /// When it was seen to have gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Whether the GPU has since passed a test while it was in service.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub passed_since: bool,
    /// Whether the GPU failed before it passed again, so that the pod's results may be wrong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_doubt: bool,
}

/// One test of one device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Test {
    /// When it began.
    pub at: Timestamp,
    /// The device's ID.
    pub id: String,
    /// The name of the toolchain.
    pub toolchain_name: String,
    /// The combination's name.
    pub fingerprint: String,
    /// The seed of its data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    /// How long its soak ran, if it had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soaked_seconds: Option<u32>,
    /// The first few cases that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// The digest of its acceptance record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_digest: Option<String>,
}

/// The pods whose results a failed GPU puts in doubt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Doubt {
    /// The GPU's PCI address.
    pub address: String,
    /// When its fault was found.
    pub failed_at: Timestamp,
    /// The latest of those that have held it since its last pass, as NAMESPACE/NAME. The RocmHistory has them all.
    pub pods: Vec<String>,
}

impl Card {
    /// The failed test, and the pass before it.
    pub fn tests_of_failure(&self) -> impl Iterator<Item = &Test> {
        self.last_failure.iter().chain(&self.pass_before_failure)
    }

    pub fn is_present(&self) -> bool {
        !self.ids.is_empty()
    }

    /// By its address, its serial number or the ID of one of its devices.
    pub fn is_named(&self, name: &str) -> bool {
        let mut names = self
            .ids
            .iter()
            .chain([&self.address])
            .chain(&self.serial_number);
        names.any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn running_pods(&self) -> impl Iterator<Item = &str> {
        let running = self.pods.iter().filter(|one| one.until.is_none());
        running.filter_map(|one| one.pod.as_deref())
    }
}
