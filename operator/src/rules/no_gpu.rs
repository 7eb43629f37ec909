//! Taking the agent and the contract off a node that has no AMD GPU.
//!
//! The agent runs wherever the label is absent. So whatever is in doubt here leaves a node without the label.

use rocm_contract::{
    amd_labels::is_labellers,
    labels::{Labels, is_ours},
    node::NodeReport,
    problems,
};
use rocm_daemon::{BOOT_PREFIX, NO_GPU_LABEL};

const FEATURE_PREFIX: &str = "feature.node.kubernetes.io/";
const AMD_VENDOR: &str = "1002";

pub struct Facts<'a> {
    pub labels: &'a Labels,
    pub boot_id: &'a str,
    pub contract: Option<Contract<'a>>,
    /// Whether anything else speaks of a GPU: the Node's condition, a GPU pod, or a contract that cannot be read.
    pub has_other_sign: bool,
}

pub struct Contract<'a> {
    pub report: &'a NodeReport,
    /// Its own value of the label, which is the agent's word.
    pub label: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Label(String),
    Unlabel,
    DeleteContract,
}

/// A value that names no boot is a person's, and stays.
pub fn next_step(facts: &Facts) -> Option<Step> {
    let contract = facts.contract.as_ref();
    let may_have_gpus = facts.has_other_sign
        || contract.is_some_and(|contract| speaks_of_gpus(contract.report))
        || facts.labels.iter().any(|(key, value)| is_sign(key, value));
    let this_boot = format!("{BOOT_PREFIX}{}", facts.boot_id);
    match facts.labels.get(NO_GPU_LABEL) {
        Some(label) if label.starts_with(BOOT_PREFIX) && (may_have_gpus || *label != this_boot) => {
            Some(Step::Unlabel)
        }
        _ if may_have_gpus => None,
        Some(_) => contract.map(|_| Step::DeleteContract),
        None => (contract?.label? == this_boot).then_some(Step::Label(this_boot)),
    }
}

fn speaks_of_gpus(report: &NodeReport) -> bool {
    !report.devices.is_empty()
        || !report.evidence.is_empty()
        || !report.faults.is_empty()
        || !report.cordons.is_empty()
        || problems::of_gpus(report).next().is_some()
}

/// Node Feature Discovery writes `pci-0300_1002.present` and its like, and `amd-gpu` under AMD's rule.
fn is_sign(key: &str, value: &str) -> bool {
    let names_amd_card = |feature: &str| {
        let fields = feature.strip_prefix("pci-").unwrap_or_default();
        fields.split(['_', '.']).any(|field| field == AMD_VENDOR)
    };
    let is_feature =
        |feature: &str| matches!(feature, "amd-gpu" | "amd-vgpu") || names_amd_card(feature);
    let is_discovered =
        value != "false" && key.strip_prefix(FEATURE_PREFIX).is_some_and(is_feature);
    is_discovered || is_ours(key) || is_labellers(key)
}
