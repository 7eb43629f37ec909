//! Following one GPU through an incident: naming it, its history, and the evidence for its vendor.

pub mod agents;
pub mod bundle;
pub mod history;

use std::time::Duration;

use jiff::SignedDuration;

/// A test that was waited for has a result, and it is a failure.
#[derive(Debug, thiserror::Error)]
#[error("{0} failed")]
pub struct GpusFailed(pub String);

/// A GPU's ID as the contract has it. lspci leaves the domain out.
pub fn gpu_id(text: &str) -> String {
    let text = text.trim().to_lowercase();
    if text.matches(':').count() == 1 {
        format!("0000:{text}")
    } else {
        text
    }
}

/// Whether a name from a node can stand in a command, or name a file.
pub fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ":._-".contains(c))
}

pub fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let duration = text.trim().to_lowercase().parse::<SignedDuration>().ok();
    duration
        .and_then(|duration| duration.try_into().ok())
        .ok_or("expected a time with its unit, such as 90s or 2h")
}
