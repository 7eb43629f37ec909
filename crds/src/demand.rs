//! What a GPU container demands of a node, going by what its image holds.

use std::{collections::BTreeSet, sync::Arc};

use rocm_contract::{
    code::can_run,
    contents::Contents,
    identity::{HOST_TOOLCHAIN, Platform, short_digest},
    labels::LATER_APPROVAL_PREFIX,
    overrides::Overrides,
    steering::{Catalog, NodeKind},
    text::{clip, some_of},
    toolchains::{Need, Versions, by_content, by_image_name, by_label},
};
use serde_json::json;

use crate::{
    Images, Reading,
    pod::{Container, GpuContainer, SlimPod},
};

/// Enough for a name with its digest, so that a command which quotes one works.
pub const MAX_IMAGE_CHARS: usize = 330;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand<'a> {
    /// The toolchains that must be approved there.
    pub needs: BTreeSet<Need<'a>>,
    /// The GPU code that must be able to run there.
    pub code: Vec<Code>,
}

/// An image's GPU code, where that limits the platforms.
#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    image: String,
    targets: Vec<String>,
    overrides: Overrides,
}

/// A container whose toolchain is none that has been declared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    #[error(
        "image {image} holds a ROCm (HIP {hip_version}) that no RocmToolchain declares, so no one has reviewed its compiler \
         (kubectl rocm image {image} --declare NAME)"
    )]
    OtherRocm { image: String, hip_version: String },
    #[error(
        "image {image} cannot be read, and no RocmToolchain names it in image or workloadImages \
         (see kubectl get rocmtoolchains): {why}"
    )]
    Unreadable { image: String, why: String },
}

impl<'a> Demand<'a> {
    /// An image that has not been read yet counts as one that cannot be.
    pub fn of(
        pod: &SlimPod,
        container: &Container,
        reading: Reading,
        catalog: &'a Catalog,
    ) -> (Self, Option<Unknown>) {
        Self::of_container(&pod.describe(container), reading, catalog)
    }

    pub fn of_container(
        container: &GpuContainer,
        reading: Reading,
        catalog: &'a Catalog,
    ) -> (Self, Option<Unknown>) {
        match reading {
            Reading::Read { digest, contents } => {
                Self::of_contents(container, digest, contents, catalog)
            }
            Reading::Unreadable(why) => Self::of_name(container, why, catalog),
            Reading::NotYet => Self::of_name(container, "it has not been read yet", catalog),
        }
    }

    /// That of a pod which has been admitted. If one of its images is unknown, its label was believed.
    pub fn as_admitted(
        containers: &[Arc<GpuContainer>],
        images: &Images,
        catalog: &'a Catalog,
    ) -> Self {
        let mut all = Self::default();
        for container in containers {
            let reading = images.reading(&container.image_key);
            let (demand, unknown) = Self::of_container(container, reading, catalog);
            all.add(demand);
            let believed = unknown.and(container.toolchain_label.as_deref());
            let named = believed.and_then(|label| by_label(&catalog.toolchains, label).ok());
            all.add(Self::of_needs(named, container));
        }
        all
    }

    /// That of all its GPU containers.
    pub fn of_pod(pod: &SlimPod, images: &Images, catalog: &'a Catalog) -> (Self, Vec<Unknown>) {
        let (mut all, mut unknowns) = (Self::default(), Vec::new());
        for container in pod.gpu_containers() {
            let reading = images.reading(&pod.image_key(container));
            let (demand, unknown) = Self::of(pod, container, reading, catalog);
            all.add(demand);
            unknowns.extend(unknown);
        }
        (all, unknowns)
    }

    fn of_contents(
        container: &GpuContainer,
        digest: &str,
        contents: &Contents,
        catalog: &'a Catalog,
    ) -> (Self, Option<Unknown>) {
        let image = || clip(&container.image, MAX_IMAGE_CHARS);
        let overrides = contents.overrides(container.overrides.clone());
        let (own, unknown) = match (
            &contents.rocm,
            by_content(&catalog.toolchains, digest, contents),
        ) {
            (Some(rocm), None) => {
                let hip_version = rocm.hip_version.as_deref().unwrap_or("of no known version");
                let unknown = Unknown::OtherRocm {
                    image: image(),
                    hip_version: clip(hip_version, 40),
                };
                (None, Some(unknown))
            }
            (_, own) => (own, None),
        };
        let label = container.toolchain_label.as_deref();
        let says_host = contents.rocm.is_none() && label == Some(HOST_TOOLCHAIN);
        let host = (says_host || container.mounts_nodes_rocm).then(Need::host);

        let code = contents
            .targets
            .iter()
            .filter(|_| !container.takes_any_target);
        let code = code.map(|targets| Code {
            image: image(),
            targets: targets.clone(),
            overrides: overrides.clone(),
        });
        let needs = own.into_iter().chain(host);
        let demand = Self {
            needs: needs.map(|need| need.with(&overrides)).collect(),
            code: code.collect(),
        };
        (demand, unknown)
    }

    fn of_name(
        container: &GpuContainer,
        why: &str,
        catalog: &'a Catalog,
    ) -> (Self, Option<Unknown>) {
        let label = container.toolchain_label.as_deref();
        let needs = by_image_name(&catalog.toolchains, &container.image, label);
        let unknown = needs.is_empty().then(|| Unknown::Unreadable {
            image: clip(&container.image, MAX_IMAGE_CHARS),
            why: why.to_owned(),
        });
        (Self::of_needs(needs, container), unknown)
    }

    /// `needs` as `container` runs them.
    pub fn of_needs(needs: impl IntoIterator<Item = Need<'a>>, container: &GpuContainer) -> Self {
        let overrides = Overrides::among(container.overrides.clone());
        Self {
            needs: needs
                .into_iter()
                .map(|need| need.with(&overrides))
                .collect(),
            code: Vec::new(),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.needs.extend(other.needs);
        self.code.extend(other.code);
    }

    pub fn is_empty(&self) -> bool {
        self.needs.is_empty() && self.code.is_empty()
    }

    pub fn toolchain_names(&self) -> BTreeSet<&'a str> {
        self.needs.iter().map(|need| need.name).collect()
    }

    /// The node label that says that a platform has been approved for this demand, and for any that the same platforms
    /// meet. Pods keep it, so it must stay the same from one release to the next.
    pub fn later_label(&self) -> String {
        let variables = |overrides: &Overrides| json!(overrides.variables().collect::<Vec<_>>());
        let needs = self.needs.iter().map(|need| {
            let versions = match &need.versions {
                Versions::OfTheNode => json!(null),
                Versions::OneOf(versions) => json!(BTreeSet::from_iter(versions)),
            };
            json!([need.name, versions, variables(&need.overrides)])
        });
        let code = self.code.iter();
        let code = code.map(|code| json!([code.targets, variables(&code.overrides)]));
        let parts: BTreeSet<String> = needs.chain(code).map(|part| part.to_string()).collect();
        let digest = short_digest("demand/v1", parts);
        format!("{LATER_APPROVAL_PREFIX}{digest}")
    }

    /// The first image that has no code for one of `platforms`.
    pub fn lacking_code<'p>(
        &self,
        platforms: impl IntoIterator<Item = &'p Platform>,
    ) -> Option<&Code> {
        platforms.into_iter().find_map(|platform| {
            let mut all = self.code.iter();
            all.find(|code| !can_run(&code.targets, platform, &code.overrides))
        })
    }

    /// What keeps it off a node of this kind, if anything.
    pub fn obstacle_on(&self, node: &NodeKind, catalog: &Catalog) -> Option<String> {
        match self.lacking_code(&node.platforms) {
            Some(code) => Some(code.to_string()),
            None => catalog.missing_on(node, &self.needs),
        }
    }
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let image = &self.image;
        if self.targets.is_empty() {
            write!(f, "the GPU code in image {image} has no target in common")?;
        } else {
            let targets = some_of(&self.targets);
            write!(f, "image {image} has GPU code only for {targets}")?;
        }
        write!(f, " (kubectl rocm image {image})")
    }
}
