//! Whether the fleet's contracts pass `helm test`.

use std::collections::BTreeSet;

use kube::ResourceExt;
use rocm_contract::{node::NodeReport, problems, text::some_of, verdict::Verdict};
use rocm_crds::RocmContract;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("the operator has not written the status of {0}")]
    Unanswered(String),
    #[error("the matrix does not count the {0} nodes that have GPUs")]
    MatrixBehind(usize),
    #[error("agents report problems: {0}")]
    Problems(String),
    #[error(
        "no probe can run on {0}, for lack of a ROCm on the node or a toolchain for it; set defaultToolchain.enabled"
    )]
    NoToolchain(String),
    #[error(
        "the first probe on {0} has not ended; if its image is still being pulled, run this test again later"
    )]
    NotProbedYet(String),
}

pub fn judge(contracts: &[RocmContract], counted_nodes: Option<usize>) -> Result<(), Trouble> {
    let reports = || contracts.iter().map(|contract| &contract.spec.report);
    let evidence = reports().flat_map(|report| &report.evidence);
    let probed: BTreeSet<&String> = evidence.map(|found| &found.toolchain_name).collect();
    let (mut unanswered, mut troubles) = (Vec::new(), Vec::new());
    let (mut without_toolchain, mut not_probed) = (Vec::new(), Vec::new());
    for contract in contracts {
        let (node, report) = (contract.name_any(), &contract.spec.report);
        let status = contract.status.as_ref();
        let Some(status) =
            status.filter(|status| status.observed_generation == contract.metadata.generation)
        else {
            unanswered.push(node);
            continue;
        };
        troubles.extend(
            problems::alerting(report)
                .map(|one| format!("{node}: {} ({})", one.reason, one.message)),
        );
        let is_owed_a_probe = !status.cordoned && has_idle_untested_gpu(report);
        let request = report.probe_request.as_ref();
        if is_owed_a_probe && report.toolchains.is_empty() && status.toolchains.is_empty() {
            without_toolchain.push(node);
        } else if (is_owed_a_probe && probed.is_empty())
            || request.is_some_and(|request| !probed.contains(&request.toolchain))
        {
            not_probed.push(node);
        }
    }
    let with_gpus = reports().filter(|report| report.gpu_count() > 0).count();
    if !unanswered.is_empty() {
        Err(Trouble::Unanswered(some_of(unanswered)))
    } else if counted_nodes != Some(with_gpus) {
        Err(Trouble::MatrixBehind(with_gpus))
    } else if !troubles.is_empty() {
        Err(Trouble::Problems(some_of(troubles)))
    } else if !without_toolchain.is_empty() {
        Err(Trouble::NoToolchain(some_of(without_toolchain)))
    } else if !not_probed.is_empty() {
        Err(Trouble::NotProbedYet(some_of(not_probed)))
    } else {
        Ok(())
    }
}

/// A GPU that waits for its pod to end is listed as inconclusive.
fn has_idle_untested_gpu(report: &NodeReport) -> bool {
    let waits = |id: &String| report.inconclusive.iter().any(|one| one.ids.contains(id));
    let objections = report.closed.iter().chain(&report.would_close);
    objections
        .filter(|closed| closed.reason == Verdict::Untested)
        .flat_map(|closed| &closed.ids)
        .any(|id| !waits(id))
}
