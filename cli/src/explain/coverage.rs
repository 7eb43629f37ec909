//! How much of a node's GPUs and links its results cover, and which links failed.

use rocm_contract::{
    evidence::Evidence,
    links::{FailedLinks, LinkRate, Links},
    node::NodeReport,
    text::clip,
};

use super::closed::on_gpus;
use crate::{finding::Finding, output::joined};

pub fn covered(report: &NodeReport) -> Vec<Finding> {
    let current = report
        .evidence
        .iter()
        .filter(|found| report.is_current(found));
    let of_gpus = current.filter_map(of_gpus);
    of_gpus.chain(report.links.as_ref().map(of_links)).collect()
}

fn of_gpus(found: &Evidence) -> Option<Finding> {
    let covered = found.coverage?;
    let message = format!(
        "under toolchain {}, at least {} of {} compute units and {} of {} of VRAM were tested",
        found.toolchain_name,
        covered.units_tested,
        covered.units_total,
        size(covered.vram_tested_bytes),
        size(covered.vram_total_bytes),
    );
    Some(Finding::new("Coverage", message).about(&found.ids))
}

/// Rounded down, so that it never says that more was tested than was.
fn size(bytes: u64) -> String {
    match bytes >> 20 {
        mib @ ..1024 => format!("{mib} MiB"),
        mib => format!("{}.{} GiB", mib >> 10, (mib & 1023) * 10 / 1024),
    }
}

fn of_links(links: &Links) -> Finding {
    let Links { tested, total, .. } = links;
    let mut finding = Finding::new(
        "Links",
        format!("{tested} of {total} links between GPUs were tested"),
    );
    for (which, rate) in [("slowest", &links.slowest), ("fastest", &links.fastest)] {
        if let Some(LinkRate { between, mbps }) = rate {
            let ends = between.join(" and ");
            let detail = format!("the {which} carried {mbps} MB/s, between {ends}");
            finding.details.push(detail);
        }
    }
    if tested < total {
        let when = "a link is tested with either of its GPUs, if the other is idle then";
        finding.details.push(when.to_owned());
    }
    finding
}

pub fn failed_links(node: &str, report: &NodeReport) -> Vec<Finding> {
    let describe = |failed: &FailedLinks| {
        let consequence = if failed.counts {
            "in enforce mode no container is given both ends"
        } else {
            "pods can still get both GPUs, since that combination is not approved, the case is excused, or the toolchain is at fault"
        };
        let message = format!(
            "its link to {} failed {} under toolchain {}; {consequence}",
            joined(&failed.peers),
            joined(failed.failures.iter().map(|failure| &failure.case)),
            failed.toolchain_name,
        );
        let mut finding = Finding::new("BadLink", message).about([&failed.address]);
        let details = failed.failures.iter().map(|one| clip(&one.detail, 200));
        finding
            .details
            .extend(details.filter(|text| !text.is_empty()));
        finding.then(on_gpus(
            "retest",
            node,
            std::slice::from_ref(&failed.address),
        ))
    };
    let failed = report.links.iter().flat_map(|links| &links.failed);
    failed.map(describe).collect()
}
