//! The few parts of Kubernetes' resource claims that bear on our GPUs. The rest is skipped as it is parsed.

use std::collections::BTreeSet;

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::api::ObjectMeta;
use rocm_contract::dra::DRIVER;
use serde::Deserialize;

/// Makes a type with a field `metadata` a kind of `resource.k8s.io/v1`, which is later than the API that we build for.
#[macro_export]
macro_rules! dra_resource {
    ($type:ty, $kind:literal, $plural:literal, $scope:ty) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = "resource.k8s.io/v1";
            const GROUP: &'static str = "resource.k8s.io";
            const KIND: &'static str = $kind;
            const VERSION: &'static str = "v1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}

dra_resource!(
    SlimClaim,
    "ResourceClaim",
    "resourceclaims",
    NamespaceResourceScope
);
dra_resource!(
    SlimClaimTemplate,
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    NamespaceResourceScope
);
dra_resource!(
    SlimDeviceClass,
    "DeviceClass",
    "deviceclasses",
    ClusterResourceScope
);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SlimClaim {
    pub metadata: ObjectMeta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SlimClaimTemplate {
    pub metadata: ObjectMeta,
    /// The claim that is made from it.
    pub spec: SlimClaim,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SlimDeviceClass {
    pub metadata: ObjectMeta,
    spec: serde_json::Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimSpec {
    devices: Requests,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Vec<Request>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<Alternative>,
    first_available: Vec<Alternative>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Alternative {
    device_class_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    allocation: Allocation,
    /// A kubelet gives a claim's devices only to the pods that are named here.
    pub reserved_for: Vec<Consumer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Allocation {
    devices: AllocatedDevices,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct AllocatedDevices {
    results: Vec<AllocatedDevice>,
    config: Vec<Config>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AllocatedDevice {
    /// `REQUEST`, or `REQUEST/ALTERNATIVE`.
    pub request: String,
    driver: String,
    /// Ours are named after their nodes.
    pub pool: String,
    pub device: String,
    pub admin_access: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Config {
    opaque: OpaqueConfig,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct OpaqueConfig {
    driver: String,
    parameters: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    api_group: String,
    resource: String,
    pub name: String,
    pub uid: String,
}

impl Consumer {
    pub fn is_pod(&self) -> bool {
        self.api_group.is_empty() && self.resource == "pods"
    }
}

impl SlimClaim {
    /// A claim may have other drivers' devices too.
    pub fn our_devices(&self) -> impl Iterator<Item = &AllocatedDevice> {
        let all = self.status.allocation.devices.results.iter();
        all.filter(|device| device.driver == DRIVER)
    }

    /// The kind of each configuration that it, or its class, has for our driver.
    pub fn our_configs(&self) -> impl Iterator<Item = &str> {
        let all = self.status.allocation.devices.config.iter();
        let ours = all.filter(|config| config.opaque.driver == DRIVER);
        ours.map(|config| {
            let kind = config.opaque.parameters.get("kind");
            kind.and_then(|kind| kind.as_str()).unwrap_or_default()
        })
    }
}

impl ClaimSpec {
    /// For each request, the classes of which any will do.
    pub fn classes(&self) -> impl Iterator<Item = BTreeSet<&str>> {
        self.devices.requests.iter().map(|request| {
            let alternatives = request.exactly.iter().chain(&request.first_available);
            alternatives
                .map(|one| one.device_class_name.as_str())
                .collect()
        })
    }
}

impl SlimDeviceClass {
    /// Whether a selector requires our driver in the usual words. Only the scheduler can tell what any other selects.
    pub fn is_ours(&self) -> bool {
        let requirement = format!("device.driver=='{DRIVER}'");
        let selectors = self.spec.get("selectors").and_then(|all| all.as_array());
        let expressions = selectors.into_iter().flatten();
        let mut expressions =
            expressions.filter_map(|one| one.pointer("/cel/expression")?.as_str());
        expressions.any(|expression| {
            let plain = expression
                .replace(char::is_whitespace, "")
                .replace('"', "'");
            plain == requirement || plain.starts_with(&format!("{requirement}&&"))
        })
    }
}
