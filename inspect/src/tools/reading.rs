//! What one run of one tool printed.

use rocm_host::installs::HipVersion;

use super::{facts::DeviceFacts, tool::Tool};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub tool: Tool,
    /// The tool's own words, if it failed. Some exit 0 all the same.
    pub failure: Option<String>,
    pub devices: Vec<DeviceFacts>,
    pub driver_version: Option<String>,
    pub rocm_version: Option<String>,
    pub hip: Option<HipVersion>,
    pub clang_version: Option<String>,
}

impl Reading {
    pub(super) fn new(tool: Tool) -> Self {
        Self {
            tool,
            failure: None,
            devices: Vec::new(),
            driver_version: None,
            rocm_version: None,
            hip: None,
            clang_version: None,
        }
    }

    pub fn failed(tool: Tool, words: impl Into<String>) -> Self {
        Self {
            failure: Some(words.into()),
            ..Self::new(tool)
        }
    }
}
