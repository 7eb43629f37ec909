//! Which of an agent's problems call for a person.

use crate::node::{NodeReport, Problem};

/// A node needs no ROCm of its own: a toolchain image can qualify it.
const NO_ROCM: &str = "NoRocm";
const HIDING_HEALTH: [&str; 3] = ["HealthUnreadable", "SysfsStuck", "ExporterSilent"];

/// The problems that bear on a node's GPUs. A node that never had one is not in trouble for lacking their driver.
pub fn of_gpus(report: &NodeReport) -> impl Iterator<Item = &Problem> {
    let has_card = report.problems.iter().any(|problem| problem.card.is_some());
    let has_hardware = has_card || !report.devices.is_empty();
    report.problems.iter().filter(move |_| has_hardware)
}

/// Those that alert and fail `helm test`. A card that cannot compute is drift instead, which can be acknowledged.
pub fn alerting(report: &NodeReport) -> impl Iterator<Item = &Problem> {
    of_gpus(report).filter(|problem| problem.reason != NO_ROCM && problem.card.is_none())
}

/// A problem for which a fault of the hardware could go unseen.
pub fn hiding_health(report: &NodeReport) -> Option<&Problem> {
    of_gpus(report).find(|problem| HIDING_HEALTH.contains(&problem.reason.as_str()))
}
