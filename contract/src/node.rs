//! What an agent says of its node: the spec of a `RocmContract`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    baseline::Baseline,
    cordon::Cordon,
    evidence::Evidence,
    history::Doubt,
    identity::{Combination, HOST_TOOLCHAIN, Platform, Toolchain, set_name},
    links::Links,
    verdict::Verdict,
    vitals::Warning,
};

/// Whether the gate closes GPUs and refuses pods, or only reports what it would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Audit,
}

impl std::str::FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "enforce" => Ok(Self::Enforce),
            "audit" => Ok(Self::Audit),
            _ => Err("expected enforce or audit"),
        }
    }
}

/// One node's GPUs, toolchains and evidence, and what it offers to the kubelet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    /// Whether this node's agent enforces the gate or only audits.
    #[serde(default)]
    pub mode: Mode,
    /// The amdgpu kernel driver. Absent when none is loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
    /// The node's GPUs, identical ones grouped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub devices: Vec<DeviceGroup>,
    /// The toolchains found on the node or probed on it, as last seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub toolchains: Vec<NamedToolchain>,
    /// Test results, GPUs with the same results grouped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub evidence: Vec<Evidence>,
    /// The links between the node's physical GPUs, where it has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub links: Option<Links>,
    /// Tests that could not be made. They close nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub inconclusive: Vec<Inconclusive>,
    /// The IDs of the GPUs that new pods may be given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub offered: Vec<String>,
    /// The names by which resource claims may be given those GPUs. Absent unless the node serves DRA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub claimable: Option<Vec<String>>,
    /// The GPUs that new pods are not given, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub closed: Vec<ClosedGpus>,
    /// In audit mode, the offered GPUs that enforce mode would close.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub would_close: Vec<ClosedGpus>,
    /// The faults of physical GPUs, including GPUs that have left the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub faults: Vec<Fault>,
    /// The physical GPUs that people have taken out of service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub cordons: Vec<Cordon>,
    /// For each failed GPU, the pods whose results are in doubt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub in_doubt: Vec<Doubt>,
    /// Signs of trouble in the GPUs' counters and links. They are drift, and close nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub warnings: Vec<Warning>,
    /// The most other physical GPUs that any one reaches over XGMI. Absent on a node with one GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xgmi_peers: Option<u32>,
    /// What is wrong with the node, such as a missing driver or a card that cannot compute.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub problems: Vec<Problem>,
    /// The group that owns /dev/kfd. A pod that is not root needs it in supplementalGroups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_group_id: Option<u32>,
    /// Other groups that own render nodes. A pod that is not root needs them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub render_group_ids: Vec<u32>,
    /// The probe pod that the agent is waiting for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe_request: Option<ProbeRequest>,
    /// The agent's copy of status.accepted, given only while a recreated contract has no status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_accepted: Option<Baseline>,
}

/// The amdgpu kernel driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Driver {
    /// The module's version, or the kernel release for the in-tree driver.
    pub version: String,
    /// Whether the driver is the kernel's own, which has no version.
    #[serde(default)]
    pub in_tree: bool,
    /// The module's srcversion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_version: Option<String>,
}

/// Something wrong with a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The kind of problem, in CamelCase.
    pub reason: String,
    /// What is wrong, for people.
    pub message: String,
    /// The PCI address of the card, when the problem is an AMD card that cannot compute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<String>,
}

impl Problem {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self {
            reason: reason.to_owned(),
            message: message.into(),
            card: None,
        }
    }
}

/// What identical GPUs have in common.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[expect(
    clippy::struct_excessive_bools,
    reason = "independent facts about hardware"
)]
pub struct Model {
    /// The part of the GPU's identity that is reviewed.
    pub platform: Platform,
    /// The product name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub product: Option<String>,
    /// The memory of one device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vram_bytes: Option<u64>,
    /// Lanes in a wavefront.
    pub wavefront_size: u32,
    /// SIMDs of one device.
    pub simd_count: u32,
    /// Whether the GPU shares its package and memory with the CPU.
    pub integrated: bool,
    /// Whether the GPU is served at all. Labels describe eligible GPUs only.
    pub eligible: bool,
    /// The VBIOS version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vbios: Option<String>,
    /// Firmware versions by block, named as in the driver's fw_version folder: mec, sdma, smc and so on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub firmware: BTreeMap<String, u64>,
    /// Whether the GPU can be split into compute partitions.
    #[serde(default)]
    pub compute_partitioning: bool,
    /// Whether the GPU's memory can be partitioned.
    #[serde(default)]
    pub memory_partitioning: bool,
}

/// Whether each of a node's GPUs is served unless asked otherwise: an integrated one beside a discrete one is not.
pub fn eligible_by_default<T>(gpus: &[T], is_integrated: impl Fn(&T) -> bool) -> Vec<bool> {
    let has_discrete = !gpus.iter().all(&is_integrated);
    gpus.iter()
        .map(|gpu| !(has_discrete && is_integrated(gpu)))
        .collect()
}

/// Identical GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceGroup {
    #[serde(flatten)]
    pub model: Model,
    /// The IDs that the kubelet knows: a PCI address, or a partition's name.
    pub ids: Vec<String>,
    /// Those of the IDs that were here and are gone. They are listed until the loss is acknowledged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
}

impl DeviceGroup {
    pub fn present(&self) -> impl Iterator<Item = &String> {
        self.ids.iter().filter(|id| !self.lost.contains(id))
    }
}

/// A toolchain under the name by which the cluster knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedToolchain {
    /// "host" for the node's own install, else the name of a RocmToolchain.
    pub name: String,
    #[serde(flatten)]
    pub toolchain: Toolchain,
    /// Whether this is the cluster's default toolchain.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default: bool,
}

/// A test that could not be made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Inconclusive {
    /// The toolchain's name.
    pub toolchain: String,
    /// The GPUs' IDs.
    pub ids: Vec<String>,
    /// Why the test gave no result.
    pub reason: String,
}

/// GPUs that are closed for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClosedGpus {
    /// The GPUs' IDs.
    pub ids: Vec<String>,
    /// Why they are closed.
    pub reason: Verdict,
    /// A description in words.
    pub message: String,
}

/// Something that is held against a physical GPU until it passes a test.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    /// The GPU's PCI address.
    pub address: String,
    /// The GPU's unique ID in hexadecimal, where it has one. The fault then follows it to any address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_id: Option<String>,
    /// The IDs of the devices that it closes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// The toolchain under which the GPU failed a combination that it had passed. Absent for a fault of the hardware's health.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_toolchain: Option<String>,
    /// What happened.
    pub cause: String,
}

/// An agent's call for a probe pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProbeRequest {
    /// Names this attempt. The operator answers under the same ID in status.probe.
    #[schemars(regex(pattern = r"^[0-9a-f]{16}$"))]
    pub id: String,
    /// The name of the RocmToolchain to probe.
    pub toolchain: String,
    /// The revision of that toolchain which the agent expects.
    pub revision: String,
    /// The most time that soaks add to the pod's deadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak_seconds: Option<u32>,
}

/// Whether `name` still stands, among a node's `toolchains`, for the versions that were `tested` under it.
pub fn is_current<'a>(
    toolchains: impl IntoIterator<Item = (&'a String, &'a Toolchain)>,
    name: &str,
    tested: &Combination,
) -> bool {
    toolchains
        .into_iter()
        .any(|(known, versions)| known == name && *versions == tested.toolchain)
}

impl NodeReport {
    pub fn eligible(&self) -> impl Iterator<Item = &DeviceGroup> {
        self.devices.iter().filter(|group| group.model.eligible)
    }

    pub fn gpu_count(&self) -> usize {
        self.eligible().map(|group| group.ids.len()).sum()
    }

    pub fn platforms(&self) -> BTreeSet<&Platform> {
        self.eligible().map(|group| &group.model.platform).collect()
    }

    /// The toolchain that labels and columns describe: the host's, or else the default one.
    pub fn main_toolchain(&self) -> Option<&NamedToolchain> {
        let host = self
            .toolchains
            .iter()
            .find(|named| named.name == HOST_TOOLCHAIN);
        host.or_else(|| self.toolchains.iter().find(|named| named.default))
    }

    /// The name of the node's platforms with the main toolchain.
    pub fn main_fingerprint(&self) -> Option<String> {
        let main = &self.main_toolchain()?.toolchain;
        set_name(
            &self
                .platforms()
                .into_iter()
                .map(|platform| Combination::new(platform, main).fingerprint())
                .collect(),
        )
    }

    /// The evidence under the main toolchain or, where there is no such toolchain, all of it.
    pub fn main_evidence(&self) -> impl Iterator<Item = &Evidence> {
        let main = self.main_toolchain().map(|named| &named.toolchain);
        self.evidence
            .iter()
            .filter(move |found| main.is_none_or(|main| found.combination.toolchain == *main))
    }

    /// Every eligible platform with every current toolchain, tested or not.
    pub fn combinations(&self) -> impl Iterator<Item = (&NamedToolchain, Combination)> {
        self.platforms().into_iter().flat_map(|platform| {
            self.toolchains
                .iter()
                .map(|named| (named, Combination::new(platform, &named.toolchain)))
        })
    }

    pub fn is_current(&self, found: &Evidence) -> bool {
        let toolchains = self.toolchains.iter();
        is_current(
            toolchains.map(|named| (&named.name, &named.toolchain)),
            &found.toolchain_name,
            &found.combination,
        )
    }

    pub fn evidence_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Evidence> {
        self.evidence
            .iter()
            .filter(move |found| found.ids.iter().any(|tested| tested == id))
    }
}
