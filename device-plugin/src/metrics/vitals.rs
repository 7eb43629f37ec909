//! The metrics of each physical GPU. One that the GPU or its driver does not give has no series.

use rocm_contract::vitals::Vitals;
use rocm_daemon::metrics::{Definition, Scrape};

pub const UNCORRECTABLE_ERRORS: Definition = Definition::counter(
    "rocm_agent_uncorrectable_errors_total",
    &["node", "gpu"],
    "Uncorrectable RAS errors of a physical GPU since its driver was loaded.",
);
pub const DEFERRED_ERRORS: Definition = Definition::counter(
    "rocm_agent_deferred_errors_total",
    &["node", "gpu"],
    "Deferred RAS errors, such as poisoned memory pages, of a physical GPU since its driver was loaded.",
);
pub const CORRECTED_ERRORS: Definition = Definition::counter(
    "rocm_agent_corrected_errors_total",
    &["node", "gpu"],
    "Corrected RAS errors of a physical GPU since its driver was loaded.",
);
pub const BAD_PAGES: Definition = Definition::gauge(
    "rocm_agent_bad_pages",
    &["node", "gpu", "state"],
    "Bad pages of VRAM: retired, pending or unretirable.",
);
pub const PCIE_LANES: Definition = Definition::gauge(
    "rocm_agent_pcie_lanes",
    &["node", "gpu", "link"],
    "The width of the card's PCIe link: current, or the max of both ends.",
);
pub const PCIE_SPEED: Definition = Definition::gauge(
    "rocm_agent_pcie_transfers_per_second",
    &["node", "gpu", "link"],
    "The speed of the card's PCIe link: current, or the max of both ends. An idle link slows down.",
);
pub const PCIE_ERRORS: Definition = Definition::counter(
    "rocm_agent_pcie_errors_total",
    &["node", "gpu", "severity"],
    "AER errors on the card and the port above it: corrected or uncorrected.",
);
pub const XGMI_PEERS: Definition = Definition::gauge(
    "rocm_agent_xgmi_peers",
    &["node", "gpu"],
    "The other physical GPUs that a GPU reaches over XGMI.",
);
pub const XGMI_LINKS: Definition = Definition::gauge(
    "rocm_agent_xgmi_links",
    &["node", "gpu", "state"],
    "A GPU's XGMI links that are up, or down.",
);
pub const RESETS: Definition = Definition::counter(
    "rocm_agent_gpu_resets_total",
    &["node", "gpu"],
    "Resets of a physical GPU since its driver was loaded, as far as the kernel's log tells.",
);
pub const THROTTLED: Definition = Definition::gauge(
    "rocm_agent_gpu_throttled",
    &["node", "gpu"],
    "1 if heat was slowing the GPU down at the last reading, else 0.",
);

pub fn measure(scrape: &mut Scrape, node: &str, gpu: &str, vitals: &Vitals) {
    let mut set = |definition: &Definition, kind: Option<&str>, value: u64| {
        let labels: Vec<&str> = [node, gpu].into_iter().chain(kind).collect();
        scrape.count(definition, &labels, value.try_into().unwrap_or(usize::MAX));
    };
    if let Some(errors) = vitals.errors {
        set(&UNCORRECTABLE_ERRORS, None, errors.uncorrectable);
        set(&DEFERRED_ERRORS, None, errors.deferred);
        set(&CORRECTED_ERRORS, None, errors.corrected);
    }
    if let Some(pages) = vitals.bad_pages {
        set(&BAD_PAGES, Some("retired"), pages.retired.into());
        set(&BAD_PAGES, Some("pending"), pages.pending.into());
        set(&BAD_PAGES, Some("unretirable"), pages.unretirable.into());
    }
    if let Some(link) = vitals.pcie {
        set(&PCIE_LANES, Some("current"), link.width.into());
        set(&PCIE_LANES, Some("max"), link.max_width.into());
        set(
            &PCIE_SPEED,
            Some("current"),
            u64::from(link.speed) * 1_000_000,
        );
        set(
            &PCIE_SPEED,
            Some("max"),
            u64::from(link.max_speed) * 1_000_000,
        );
    }
    if let Some(aer) = vitals.aer {
        set(&PCIE_ERRORS, Some("corrected"), aer.corrected);
        set(&PCIE_ERRORS, Some("uncorrected"), aer.uncorrected);
    }
    if let Some(peers) = vitals.xgmi_peers {
        set(&XGMI_PEERS, None, peers.into());
    }
    if let Some(links) = vitals.xgmi_links {
        set(&XGMI_LINKS, Some("up"), links.up.into());
        set(&XGMI_LINKS, Some("down"), links.down.into());
    }
    if let Some(resets) = vitals.resets {
        set(&RESETS, None, resets.into());
    }
    if let Some(is_throttled) = vitals.throttled {
        set(&THROTTLED, None, is_throttled.into());
    }
}
