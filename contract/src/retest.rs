//! A person's request for a test, as it stands in a contract's `retest` annotation.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::signed::{self, sign};

const GPUS_PREFIX: &str = "gpus=";
const SOAK_PREFIX: &str = "soak=";
const LONGEST_SOAK_SECONDS: u32 = 7 * 24 * 3600;

/// Each new value of the annotation is a request. A word `gpus=ID,ID` in it confines the request to those GPUs, and
/// `soak=DURATION` adds a soak.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RetestRequest {
    /// Empty means every GPU of the node.
    pub gpus: Vec<String>,
    pub soak_seconds: Option<u32>,
    pub by: Option<String>,
}

pub fn parse_soak(text: &str) -> Result<u32, &'static str> {
    let duration = text.trim().to_lowercase().parse::<SignedDuration>().ok();
    duration
        .and_then(|duration| u32::try_from(duration.as_secs()).ok())
        .filter(|seconds| (1..=LONGEST_SOAK_SECONDS).contains(seconds))
        .ok_or("expected a time with its unit, such as 90s, 10m or 2h, from 1s to 168h")
}

/// A soak's length as people write it.
pub fn describe_soak(seconds: u32) -> String {
    format!("{:#}", SignedDuration::from_secs(seconds.into())).replace(' ', "")
}

/// How far a request for a test has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// The value of the annotation that asked for it.
    pub request: String,
    /// The devices that it covers, those at the same stage grouped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<GpuProgress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GpuProgress {
    /// The devices' IDs.
    pub ids: Vec<String>,
    /// How far their test has come.
    pub stage: Stage,
    /// A description in words.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    Waiting,
    Testing,
    Passed,
    Failed,
    Inconclusive,
}

impl Stage {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Waiting | Self::Testing)
    }
}

impl RetestRequest {
    pub fn parse(annotation: &str) -> Self {
        let (request, by) = signed::split(annotation);
        let values = |prefix: &'static str| {
            let words = request.split_whitespace();
            words.filter_map(move |word| word.strip_prefix(prefix))
        };
        let ids = values(GPUS_PREFIX).flat_map(|list| list.split(','));
        Self {
            gpus: ids.filter(|id| !id.is_empty()).map(str::to_owned).collect(),
            soak_seconds: values(SOAK_PREFIX).find_map(|text| parse_soak(text).ok()),
            by,
        }
    }

    /// The time makes the value a new one.
    pub fn annotation(&self, now: Timestamp) -> String {
        let mut words = vec![now.to_string()];
        if !self.gpus.is_empty() {
            words.push(format!("{GPUS_PREFIX}{}", self.gpus.join(",")));
        }
        if let Some(seconds) = self.soak_seconds {
            words.push(format!("{SOAK_PREFIX}{}", describe_soak(seconds)));
        }
        let request = words.join(" ");
        match &self.by {
            Some(user) => sign(&request, user),
            None => request,
        }
    }

    /// Whether the GPU is to be tested.
    pub fn covers(&self, id: &str) -> bool {
        self.gpus.is_empty() || self.names(id)
    }

    /// Whether the person singled this GPU out. Only that forgives its uncorrectable errors.
    pub fn names(&self, id: &str) -> bool {
        self.gpus.iter().any(|named| named == id)
    }
}
