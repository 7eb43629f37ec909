//! What the agent keeps across restarts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rocm_contract::{
    baseline::Baseline,
    evidence::GpuEvidence,
    history::Card,
    identity::{HOST_TOOLCHAIN, Toolchain},
    new_cases::NewCases,
    node::{Driver, is_current},
    review::Review,
    vitals::Warning,
};
use serde::{Deserialize, Serialize};

use crate::{
    cordons::Cordons, faults::Faults, gpu::Gpu, links::LinkResult, offers::DeviceId,
    soaks::OwedSoak,
};

/// Fields may be added under this version, so that an older agent can still read the file.
pub const STATE_VERSION: u32 = 1;

/// Opaque outside the core, which saves it whole and starts from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// How many migrations it has been through.
    pub(crate) revision: u32,
    /// Something later may have been lost, so no GPU opens until the contract has been read.
    pub(crate) unconfirmed: bool,
    pub(crate) driver: Option<Driver>,
    /// By PCI address, then partition. Lost GPUs stay until their loss is acknowledged.
    pub(crate) gpus: Vec<Gpu>,
    /// By name, as last seen.
    pub(crate) toolchains: BTreeMap<String, Toolchain>,
    /// Their compilers' builds, where known.
    pub(crate) compiler_builds: BTreeMap<String, String>,
    #[serde(rename = "evidence")]
    pub(crate) results: Vec<TestResult>,
    pub(crate) links: Vec<LinkResult>,
    #[serde(rename = "chipFaults")]
    pub(crate) faults: Faults,
    /// By GPU ID. Only revision 0 has any.
    #[serde(rename = "faults")]
    pub(crate) faults_by_id: BTreeMap<String, FaultById>,
    /// By PCI address: the uncorrectable errors that a person has looked past.
    pub(crate) forgiven_errors: BTreeMap<String, u64>,
    /// The same for bad pages, of any kind.
    pub(crate) forgiven_pages: BTreeMap<String, u32>,
    pub(crate) cordons: Cordons,
    /// By PCI address: the last order to cordon or uncordon that was taken up.
    pub(crate) cordon_orders: BTreeMap<String, String>,
    pub(crate) soaks: Vec<OwedSoak>,
    /// These two are kept so that a restart, which has yet to read them, does not rewrite the contract.
    pub(crate) warnings: Vec<Warning>,
    pub(crate) xgmi_peers: Option<u32>,
    /// The history.
    pub(crate) cards: Vec<Card>,
    /// Devices that were allocated, and on which no container has started yet.
    pub(crate) unstarted: BTreeSet<DeviceId>,
    pub(crate) reviews: Vec<Review>,
    #[serde(rename = "assignments")]
    pub(crate) images: Vec<ToolchainImage>,
    pub(crate) platform_label: Option<String>,
    pub(crate) held_label_misleads: bool,
    pub(crate) cordoned: bool,
    /// How the fleet has fared in cases that are newer than this node's approvals.
    pub(crate) new_cases: Vec<NewCases>,
    /// A copy of the contract's `status.accepted`, in case the Node is deleted and the contract with it.
    pub(crate) accepted: Option<Baseline>,
    pub(crate) retest: Option<Retest>,
    pub(crate) acknowledgement: Option<String>,
}

/// A toolchain image that the operator has assigned to this node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolchainImage {
    pub name: String,
    pub revision: String,
    #[serde(default)]
    pub default: bool,
    /// It is not to be probed here now.
    #[serde(default)]
    pub standby: bool,
}

/// One device's latest result for one combination, under one toolchain's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    #[serde(flatten)]
    pub evidence: GpuEvidence,
    /// Empty for a recalled result whose GPU has not appeared yet.
    #[serde(default)]
    pub address: String,
    #[serde(default)]
    pub partition: u32,
    #[serde(rename = "chip")]
    pub unique_id: Option<u64>,
    /// It comes from the contract, from a state that the contract did not confirm, or from before a change of driver
    /// or toolchain. It can close a GPU and not open it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recalled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<Due>,
    /// Whether this process saw the test.
    #[serde(skip)]
    pub is_first_hand: bool,
}

/// Why a test must be repeated, from least to most pressing. It is a mark and not a time, so no clock can undo it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Due {
    /// When the GPU is idle. It stays on offer meanwhile.
    Routine,
    /// A probe had finished when its agent ended, and may have found a failure.
    ResultLost,
    NewFirmware,
    Requested,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FaultById {
    pub cause: String,
    pub gone_since: Option<Timestamp>,
}

/// The last request for a test that was taken up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retest {
    pub token: String,
    pub asked_at: Timestamp,
    /// It was found after the state had been lost, and so was not carried out in full.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_old: bool,
}

impl TestResult {
    pub fn new(gpu: &Gpu, evidence: GpuEvidence) -> Self {
        let mut result = Self {
            evidence,
            ..Self::default()
        };
        result.bind_to(gpu);
        result
    }

    pub fn bind_to(&mut self, gpu: &Gpu) {
        self.evidence.id.clone_from(&gpu.id);
        self.address.clone_from(&gpu.address);
        self.partition = gpu.partition;
        self.unique_id = gpu.unique_id;
    }

    pub fn is_unbound(&self) -> bool {
        self.address.is_empty()
    }

    /// Whether this is about that device, under whatever name and driver.
    pub fn is_of(&self, gpu: &Gpu) -> bool {
        self.partition == gpu.partition
            && self.unique_id == gpu.unique_id
            && self.address == gpu.address
    }

    /// Whether this is about `gpu` as it is now.
    pub fn describes(&self, gpu: &Gpu) -> bool {
        self.is_of(gpu) && self.evidence.combination.platform == gpu.model.platform
    }

    /// Whether, on one device, the later of the two replaces the earlier.
    pub fn is_same_test_as(&self, other: &GpuEvidence) -> bool {
        self.evidence.toolchain_name == other.toolchain_name
            && self.evidence.combination == other.combination
    }
}

impl State {
    pub(crate) fn eligible(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(|gpu| gpu.model.eligible)
    }

    pub(crate) fn is_current(&self, result: &TestResult) -> bool {
        let evidence = &result.evidence;
        is_current(
            &self.toolchains,
            &evidence.toolchain_name,
            &evidence.combination,
        )
    }

    /// Whether the toolchain of this name is tested on this node, now or as soon as it is uncordoned.
    pub(crate) fn is_tested_here(&self, name: &str) -> bool {
        if name == HOST_TOOLCHAIN {
            return self.toolchains.contains_key(name);
        }
        let mut images = self.images.iter();
        images.any(|image| image.name == name && (!image.standby || self.cordoned))
    }
}
