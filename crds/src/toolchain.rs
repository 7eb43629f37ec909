//! `RocmToolchain`: a container image whose ROCm is probed and reviewed.

use std::collections::BTreeMap;

use kube::{CustomResource, ResourceExt};
use rocm_contract::{
    check::Check,
    identity::{Toolchain, short_digest},
    image::{Image, Pattern},
    toolchains::{Build, Declared, Observed},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ImageKey, Images, Reading};

/// The image to probe, and the images that are built on it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocmcontract.io",
    version = "v1alpha1",
    kind = "RocmToolchain",
    shortname = "rocmt",
    category = "rocm"
)]
#[kube(
    status = "ToolchainStatus",
    doc = "A container image that holds a ROCm, to be probed on the cluster's GPUs."
)]
#[kube(printcolumn = r#"{"name":"Image","type":"string","jsonPath":".spec.image"}"#)]
#[kube(
    printcolumn = r#"{"name":"HIP","type":"string","jsonPath":".status.observed[0].toolchain.hipVersion"}"#
)]
#[kube(printcolumn = r#"{"name":"Default","type":"boolean","jsonPath":".spec.default"}"#)]
#[kube(printcolumn = r#"{"name":"Probed","type":"integer","jsonPath":".status.probedNodes"}"#)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.problem"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ToolchainSpec {
    /// The image to probe. It needs a ROCm install and glibc 2.28 or later.
    #[schemars(length(min = 1, max = 512), regex(pattern = r"^\S+$"))]
    pub image: String,
    /// Patterns for the images that are built on it, in which * stands for any text. With no tag, a name means :latest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 512)))]
    pub workload_images: Vec<String>,
    /// The probe pod's pull policy. With Always, each re-test notices a tag that has moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(Always|IfNotPresent|Never)$"))]
    pub image_pull_policy: Option<String>,
    /// Secrets for pulling the image, in the operator's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub image_pull_secrets: Vec<SecretName>,
    /// The probe's environment. Set what your workloads set, such as HSA_OVERRIDE_GFX_VERSION or ROCM_PATH.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub env: Vec<Variable>,
    /// Commands of your own that each GPU must pass in this image, as the cases check.NAME.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub checks: Vec<Check>,
    /// Probe only on nodes that have these labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// EveryNode, or OnePerPlatform to probe one node of each platform. That is enough to review the toolchain, but the
    /// other nodes' GPUs must pass another approved toolchain to open.
    #[serde(default)]
    pub coverage: Coverage,
    /// Whether labels describe this toolchain on nodes with no ROCm of their own. Of several, the first by name counts.
    #[serde(default)]
    pub default: bool,
}

/// A Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretName {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// An environment variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Variable {
    /// The variable's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its value.
    #[serde(default)]
    #[schemars(length(max = 4096))]
    pub value: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Coverage {
    #[default]
    EveryNode,
    OnePerPlatform,
}

/// What probes found in the image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolchainStatus {
    /// The revision of the image and environment that this status describes.
    pub revision: String,
    /// What the image has held, newest first. It outlasts the nodes, so that a pool can scale up from zero.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<Observed>,
    /// When the latest probe began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probed_at: Option<jiff::Timestamp>,
    /// Nodes with evidence for it.
    pub probed_nodes: usize,
    /// Why a probe gave no result, on a node that has no evidence yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl ToolchainSpec {
    /// Changes with everything that can change what a probe finds.
    pub fn revision(&self) -> String {
        let environment = self
            .env
            .iter()
            .flat_map(|variable| [&variable.name, &variable.value]);
        let checks: Vec<String> = self.checks.iter().map(check_digest).collect();
        short_digest(
            "revision/v1",
            std::iter::once(&self.image)
                .chain(environment)
                .chain(&checks),
        )
    }
}

fn check_digest(check: &Check) -> String {
    let timeout = check.timeout.clone().unwrap_or_default();
    let parts = [&check.name, &timeout].into_iter().chain(&check.command);
    short_digest("check/v1", parts)
}

impl RocmToolchain {
    pub fn declared(&self, images: &Images) -> Declared {
        let own = self.images();
        let build = |(key, seen): &(ImageKey, Option<&Observed>)| {
            let Reading::Read { digest, contents } = images.reading(key) else {
                return None;
            };
            Some(Build {
                image_digest: digest.to_owned(),
                content: contents.rocm_content()?.to_owned(),
                probed: seen.map(|seen| Toolchain {
                    gfx_override: None,
                    xnack: None,
                    ..seen.toolchain.clone()
                }),
            })
        };
        let mut readings = own.iter().map(|(key, _)| images.reading(key));
        Declared {
            builds: own.iter().filter_map(build).collect(),
            is_being_read: readings.any(|reading| reading == Reading::NotYet),
            name: self.name_any(),
            image: Image::parse(&self.spec.image),
            workload_images: self
                .spec
                .workload_images
                .iter()
                .map(|pattern| Pattern::parse(pattern))
                .collect(),
            observed: self.observed().to_vec(),
        }
    }

    /// The images that probes have met, each with what they found. Until there is one, the image that the spec names.
    pub fn images(&self) -> Vec<(ImageKey, Option<&Observed>)> {
        let image = Image::parse(&self.spec.image);
        let secrets = self.spec.image_pull_secrets.iter();
        let env = self.spec.env.iter();
        let named = ImageKey::new(
            None,
            &image,
            secrets.map(|secret| secret.name.as_str()),
            env.map(|variable| (variable.name.as_str(), variable.value.as_str())),
        );
        let probed = self.observed().iter().filter_map(|seen| {
            // A runtime may report the digest that the image has in another repository.
            let digest = image.digest.as_ref().or(seen.image_digest.as_ref())?;
            Some((named.pinned_to(digest), Some(seen)))
        });
        let probed: Vec<_> = probed.collect();
        if probed.is_empty() {
            vec![(named, None)]
        } else {
            probed
        }
    }

    /// What probes have found in the image that the spec names now.
    pub fn observed(&self) -> &[Observed] {
        self.status
            .as_ref()
            .filter(|status| status.revision == self.spec.revision())
            .map_or(&[], |status| &status.observed)
    }
}
