//! The few parts of a Pod that bear on GPUs and on where it may go. The rest is skipped as it is parsed.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    self, EnvVar, HostPathVolumeSource, LocalObjectReference, NodeAffinity, NodeSelector,
    PodResourceClaim, PodSchedulingGate, ResourceRequirements, VolumeMount,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use rocm_contract::{
    dra::DRIVER,
    image::{Image, PROBED_INSTALL_VARIABLE},
    labels::{self, Labels},
    overrides::is_override,
};
use serde::Deserialize;

use crate::{
    ANY_TARGET_ANNOTATION, CLAIMS_ANNOTATION, IMAGE_GATE, ImageKey, affinity::Requirements,
};

/// Whether `name` is a resource under which the agent may offer GPUs: `amd.com/gpu`, a partition mode such as
/// `amd.com/cpx_nps4`, or a target such as `amd.com/gfx942`. AMD's network cards and FPGAs share the prefix.
pub fn is_gpu_resource(name: &str) -> bool {
    name.strip_prefix("amd.com/")
        .is_some_and(|rest| rest == "gpu" || rest.starts_with("gfx") || rest.contains("_nps"))
}

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = v1::Pod)]
pub struct SlimPod {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: SlimPodSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SlimPodSpec {
    node_name: Option<String>,
    node_selector: Option<Labels>,
    pub affinity: Option<Affinity>,
    pub scheduling_gates: Option<Vec<PodSchedulingGate>>,
    pub resource_claims: Option<Vec<PodResourceClaim>>,
    image_pull_secrets: Option<Vec<LocalObjectReference>>,
    volumes: Option<Vec<Volume>>,
    init_containers: Option<Vec<Container>>,
    containers: Option<Vec<Container>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    host_path: Option<HostPathVolumeSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Option<NodeAffinity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    env: Vec<EnvVar>,
    resources: ResourceRequirements,
    volume_mounts: Vec<VolumeMount>,
    /// Among init containers, only a sidecar has one.
    restart_policy: Option<String>,
}

/// All of a container and its pod that bears on what it demands of a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuContainer {
    /// As the pod names it.
    pub image: String,
    pub image_key: ImageKey,
    /// Its own variables that change the combination.
    pub overrides: Vec<(String, String)>,
    pub toolchain_label: Option<String>,
    pub mounts_nodes_rocm: bool,
    /// It may go to GPUs that its image seems to have no code for.
    pub takes_any_target: bool,
}

impl Container {
    /// A variable that changes the combination, and whose value is not in the pod.
    pub fn indirect_override(&self) -> Option<&str> {
        let indirect = self
            .env
            .iter()
            .filter(|variable| variable.value_from.is_some());
        indirect
            .map(|variable| variable.name.as_str())
            .find(|name| is_override(name))
    }

    /// Its own variables. One whose value comes from elsewhere is empty.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().map(|variable| {
            let value = variable.value.clone().unwrap_or_default();
            (variable.name.clone(), value)
        })
    }

    /// How many it asks for of each GPU resource. The API server takes no request for one without the same limit.
    fn gpus(&self) -> impl Iterator<Item = (&str, usize)> {
        let limits = self.resources.limits.iter().flatten();
        limits
            .filter(|(name, _)| is_gpu_resource(name))
            // The API server has put each quantity in its shortest form, so one with a suffix is 1k or more.
            .map(|(name, quantity)| (name.as_str(), quantity.0.parse().unwrap_or(usize::MAX)))
            .filter(|(_, count)| *count > 0)
    }
}

impl SlimPod {
    pub fn node_name(&self) -> Option<&str> {
        self.spec
            .node_name
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    /// Init containers, sidecars among them, count too. An ephemeral container cannot ask for resources.
    pub fn gpu_containers(&self) -> impl Iterator<Item = &Container> {
        let all = self
            .spec
            .init_containers
            .iter()
            .chain(&self.spec.containers)
            .flatten();
        all.filter(|container| container.gpus().next().is_some() || self.claims_gpu(container))
    }

    pub fn has_claims(&self) -> bool {
        self.spec.resource_claims.iter().flatten().next().is_some()
    }

    /// Those of its claims that are marked as ours.
    pub fn gpu_claims(&self) -> impl Iterator<Item = &str> {
        let mark = self.annotations().get(CLAIMS_ANNOTATION);
        let names = mark.into_iter().flat_map(|names| names.split(','));
        names.filter(|name| !name.is_empty())
    }

    fn claims_gpu(&self, container: &Container) -> bool {
        let mut claims = container.resources.claims.iter().flatten();
        claims.any(|claim| self.gpu_claims().any(|name| name == claim.name))
    }

    /// Sidecars and containers run together. Any other init container runs before them, and its GPUs are used again.
    ///
    /// A pod does not say how many GPUs a claim has, so each counts as one, under the driver's name.
    pub fn gpus_wanted(&self) -> BTreeMap<&str, usize> {
        let init_containers = self.spec.init_containers.iter().flatten();
        let (sidecars, first): (Vec<_>, Vec<_>) =
            init_containers.partition(|one| one.restart_policy.is_some());
        let together = self.spec.containers.iter().flatten().chain(sidecars);
        let mut wanted: BTreeMap<&str, usize> = BTreeMap::new();
        for (resource, count) in together.flat_map(Container::gpus) {
            let sum = wanted.entry(resource).or_default();
            *sum = sum.saturating_add(count);
        }
        for (resource, count) in first.into_iter().flat_map(Container::gpus) {
            let most = wanted.entry(resource).or_default();
            *most = count.max(*most);
        }
        let claims = self.gpu_claims().count();
        if claims > 0 {
            wanted.insert(DRIVER, claims);
        }
        wanted
    }

    pub fn toolchain_label(&self) -> Option<&str> {
        self.labels().get(labels::TOOLCHAIN).map(String::as_str)
    }

    /// The list in the spec that holds `container`, and its place there. Names are unique across both lists.
    pub fn place_of(&self, container: &Container) -> Option<(&'static str, usize)> {
        let within = |list: &'static str, all: &Option<Vec<Container>>| {
            let mut all = all.iter().flatten();
            Some((list, all.position(|one| one.name == container.name)?))
        };
        within("containers", &self.spec.containers)
            .or_else(|| within("initContainers", &self.spec.init_containers))
    }

    /// The place of our gate among the pod's, while it has that.
    pub fn image_gate(&self) -> Option<usize> {
        let mut gates = self.spec.scheduling_gates.iter().flatten();
        gates.position(|gate| gate.name == IMAGE_GATE)
    }

    pub fn image_key(&self, container: &Container) -> ImageKey {
        let secrets = self.spec.image_pull_secrets.iter().flatten();
        let env = container.env.iter();
        let env = env.filter(|variable| variable.name != PROBED_INSTALL_VARIABLE);
        ImageKey::new(
            Some(self.metadata.namespace.as_deref().unwrap_or_default()),
            &Image::parse(&container.image),
            secrets.map(|secret| secret.name.as_str()),
            env.filter_map(|variable| Some((variable.name.as_str(), variable.value.as_deref()?))),
        )
    }

    pub fn describe(&self, container: &Container) -> GpuContainer {
        let any_target = self.annotations().get(ANY_TARGET_ANNOTATION);
        let variables = container.variables();
        GpuContainer {
            image: container.image.clone(),
            image_key: self.image_key(container),
            overrides: variables.filter(|(name, _)| is_override(name)).collect(),
            toolchain_label: self.toolchain_label().map(str::to_owned),
            mounts_nodes_rocm: self.mounts_nodes_rocm(container),
            takes_any_target: any_target.is_some_and(|value| value == "true"),
        }
    }

    /// Those of its GPU containers.
    pub fn image_keys(&self) -> impl Iterator<Item = ImageKey> {
        self.gpu_containers().map(|one| self.image_key(one))
    }

    pub fn mounts_nodes_rocm(&self, container: &Container) -> bool {
        container.volume_mounts.iter().any(|mount| {
            let mut volumes = self.spec.volumes.iter().flatten();
            let volume = volumes.find(|volume| volume.name == mount.name);
            let source = volume.and_then(|volume| volume.host_path.as_ref());
            source.is_some_and(|source| {
                let below = mount.sub_path.as_deref().unwrap_or_default();
                holds_rocm(&format!("{}/{below}", source.path))
            })
        })
    }

    pub fn node_affinity(&self) -> Option<&NodeAffinity> {
        self.spec.affinity.as_ref()?.node_affinity.as_ref()
    }

    pub fn required_affinity(&self) -> Option<&NodeSelector> {
        self.node_affinity()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()
    }

    pub fn requirements(&self) -> Requirements {
        let none = Labels::new();
        let selector = self.spec.node_selector.as_ref().unwrap_or(&none);
        Requirements::new(selector, self.required_affinity())
    }
}

/// Whether a path on a node is a ROCm install, a part of one, or the folder in which installs usually lie.
fn holds_rocm(path: &str) -> bool {
    let names_rocm = |part: &&str| {
        let version = part.strip_prefix("rocm-").unwrap_or_default();
        *part == "rocm"
            || version.starts_with(|first: char| first.is_ascii_digit())
            || part.starts_with("libamdhip64.so")
    };
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    parts == ["opt"] || parts.iter().any(names_rocm)
}

impl From<&v1::Pod> for SlimPod {
    fn from(pod: &v1::Pod) -> Self {
        let slim = |containers: Vec<v1::Container>| {
            let slim = containers.into_iter().map(|container| Container {
                name: container.name,
                image: container.image.unwrap_or_default(),
                env: container.env.unwrap_or_default(),
                resources: container.resources.unwrap_or_default(),
                volume_mounts: container.volume_mounts.unwrap_or_default(),
                restart_policy: container.restart_policy,
            });
            slim.collect()
        };
        let slim_volume = |volume: v1::Volume| Volume {
            name: volume.name,
            host_path: volume.host_path,
        };
        let spec = pod.spec.clone().unwrap_or_default();
        Self {
            metadata: pod.metadata.clone(),
            spec: SlimPodSpec {
                node_name: spec.node_name,
                node_selector: spec.node_selector,
                affinity: spec.affinity.map(|affinity| Affinity {
                    node_affinity: affinity.node_affinity,
                }),
                scheduling_gates: spec.scheduling_gates,
                resource_claims: spec.resource_claims,
                image_pull_secrets: spec.image_pull_secrets,
                volumes: spec
                    .volumes
                    .map(|all| all.into_iter().map(slim_volume).collect()),
                init_containers: spec.init_containers.map(slim),
                containers: Some(slim(spec.containers)),
            },
        }
    }
}
