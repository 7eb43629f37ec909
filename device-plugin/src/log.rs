//! Logging what the contract gains. An agent that stands alone has no other place to say it.

use rocm_contract::node::NodeReport;

pub fn news(old: &NodeReport, new: &NodeReport) {
    if (&old.offered, old.device_group_id) != (&new.offered, new.device_group_id) {
        tracing::info!(
            offered = new.offered.len(),
            of = new.gpu_count(),
            device_group_id = new.device_group_id,
            "GPUs"
        );
    }
    for problem in added(&old.problems, &new.problems) {
        tracing::warn!("{}: {}", problem.reason, problem.message);
    }
    for warning in added(&old.warnings, &new.warnings) {
        tracing::warn!(
            "{} on {}: {}",
            warning.reason,
            warning.address,
            warning.message
        );
    }
    for doubt in added(&old.in_doubt, &new.in_doubt) {
        let pods = doubt.pods.join(",");
        tracing::warn!(gpu = doubt.address, pods, "results are in doubt");
    }
    for closed in added(&old.closed, &new.closed) {
        let gpus = closed.ids.join(",");
        tracing::info!(gpus, "closed as {}: {}", closed.reason, closed.message);
    }
    for found in added(&old.evidence, &new.evidence) {
        let (gpus, toolchain) = (found.ids.join(","), &found.toolchain_name);
        tracing::info!(
            gpus,
            toolchain,
            "passed {} cases",
            found.conformance.score()
        );
    }
    for test in added(&old.inconclusive, &new.inconclusive) {
        let (gpus, toolchain) = (test.ids.join(","), &test.toolchain);
        tracing::info!(gpus, toolchain, "not tested: {}", test.reason);
    }
}

fn added<'a, T: PartialEq>(old: &'a [T], new: &'a [T]) -> impl Iterator<Item = &'a T> {
    new.iter().filter(|item| !old.contains(item))
}
