//! As much of what an image holds as bears on admission.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::overrides::Overrides;

/// What an image was found to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// The ROCm that its jobs load. Absent if it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rocm: Option<Rocm>,
    /// HSA_XNACK and HSA_OVERRIDE_GFX_VERSION, where the image sets them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The gfx targets on which its GPU code runs. Absent if nothing limits them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub targets: Option<Vec<String>>,
}

/// A ROCm in an image. It has neither field if the reader could not make it out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rocm {
    /// The HIP version, such as 6.3.42134.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hip_version: Option<String>,
    /// A digest of the bytes of its runtime and compiler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
}

impl Contents {
    pub fn rocm_content(&self) -> Option<&str> {
        self.rocm.as_ref()?.content.as_deref()
    }

    /// The overrides of a container that runs the image and sets `variables`.
    pub fn overrides(&self, variables: impl IntoIterator<Item = (String, String)>) -> Overrides {
        Overrides::among(self.env.clone().into_iter().chain(variables))
    }
}
