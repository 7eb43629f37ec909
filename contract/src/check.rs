//! A command of a user's that the probe runs on each GPU, as the case `check.NAME`.

use std::time::Duration;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);

/// A command that must succeed on each GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// The case is named check.NAME.
    #[schemars(
        length(min = 1, max = 63),
        regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")
    )]
    pub name: String,
    /// A program in the image and its arguments. It sees one GPU, and passes by exiting with 0. No shell is involved.
    #[schemars(length(min = 1, max = 64), inner(length(max = 4096)))]
    pub command: Vec<String>,
    /// How long it may run on one GPU, such as 90s or 10m. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(min = 2, max = 16),
        regex(pattern = r"^([0-9]{1,2}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$")
    )]
    pub timeout: Option<String>,
}

impl Check {
    pub fn case_name(&self) -> String {
        format!("check.{}", self.name)
    }

    /// None if the timeout is no positive duration.
    pub fn time_limit(&self) -> Option<Duration> {
        let Some(text) = &self.timeout else {
            return Some(DEFAULT_TIMEOUT);
        };
        let limit: SignedDuration = text.parse().ok()?;
        limit.is_positive().then(|| limit.unsigned_abs())
    }
}
