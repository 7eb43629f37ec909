//! Which toolchain a container has, going by what its image holds, its name or its pod's label.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    contents::Contents,
    identity::{HOST_TOOLCHAIN, Toolchain},
    image::{Image, Pattern},
    overrides::Overrides,
};

/// What a toolchain image turned out to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Observed {
    /// The versions found in the image.
    pub toolchain: Toolchain,
    /// The image's digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_digest: Option<String>,
}

/// A toolchain image, the images built on it, and what probes found in it, newest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub name: String,
    pub image: Image,
    pub workload_images: Vec<Pattern>,
    pub observed: Vec<Observed>,
    /// What has been read in the images that it has stood for, newest first.
    pub builds: Vec<Build>,
    /// One of those images has yet to be read.
    pub is_being_read: bool,
}

/// The ROCm in one image of a toolchain.
#[derive(Clone, Debug, PartialEq)]
pub struct Build {
    pub image_digest: String,
    /// As in [`crate::contents::Rocm`].
    pub content: String,
    /// What a probe found in that image, less the overrides, which come with each container.
    pub probed: Option<Toolchain>,
}

/// The toolchain of one container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need<'a> {
    pub name: &'a str,
    pub versions: Versions<'a>,
    /// What the container's own environment sets, which makes another combination of each version.
    pub overrides: Overrides,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Versions<'a> {
    /// Whatever is installed on the pod's node.
    OfTheNode,
    /// What the image may hold, newest first. It is empty until a probe has read the toolchain's image.
    OneOf(Vec<&'a Toolchain>),
}

impl Need<'_> {
    /// The ROCm of the pod's node.
    pub fn host() -> Self {
        Self {
            name: HOST_TOOLCHAIN,
            versions: Versions::OfTheNode,
            overrides: Overrides::default(),
        }
    }

    #[must_use]
    pub fn with(self, overrides: &Overrides) -> Self {
        Self {
            overrides: overrides.clone(),
            ..self
        }
    }

    /// `versions` as the container runs them.
    pub fn as_run(&self, versions: &[&Toolchain]) -> Vec<Toolchain> {
        let as_run = |toolchain: &&Toolchain| self.overrides.applied_to((*toolchain).clone());
        versions.iter().map(as_run).collect()
    }
}

/// The toolchain label names no toolchain.
#[derive(Debug, PartialEq, Eq)]
pub struct NoSuchToolchain;

/// The toolchain that loads the same runtime and compiler as an image that has been read, with that image's overrides.
pub fn by_content<'a>(
    toolchains: &'a [Declared],
    digest: &str,
    contents: &Contents,
) -> Option<Need<'a>> {
    let builds = toolchains
        .iter()
        .flat_map(|declared| declared.builds.iter().map(move |build| (declared, build)));
    let mut same: Vec<(&Declared, &Build)> = builds
        .filter(|(_, build)| Some(build.content.as_str()) == contents.rocm_content())
        .collect();
    // A probe of this very image says the most, and a build that no probe has met says nothing.
    let rank = |build: &Build| (build.probed.is_none(), build.image_digest != digest);
    let best = same.iter().map(|(_, build)| rank(build)).min();
    same.retain(|(_, build)| Some(rank(build)) == best);
    let need = if let Some((first, _)) = same.first() {
        let probed = same.iter().filter_map(|(_, build)| build.probed.as_ref());
        Need {
            name: &first.name,
            versions: Versions::OneOf(probed.collect()),
            overrides: Overrides::default(),
        }
    } else {
        // The toolchain's own secrets may not let its image be read, while a pod's do.
        let mut all = toolchains.iter();
        all.find_map(|declared| declared.as_probed_digest(digest))?
    };
    Some(need.with(&contents.overrides([])))
}

/// The toolchains whose `image` this is.
pub fn by_own_image<'a>(
    toolchains: &'a [Declared],
    image: &str,
    label: Option<&str>,
) -> Vec<Need<'a>> {
    let image = Image::parse(image);
    let itself: Vec<Need> = toolchains
        .iter()
        .filter_map(|declared| declared.as_own_image(&image))
        .collect();
    // Two toolchains may share an image and differ in environment. The label then says which is meant.
    match itself.iter().find(|need| Some(need.name) == label) {
        Some(named) => vec![named.clone()],
        None => itself,
    }
}

/// The toolchains whose `image`, or else whose `workloadImages`, name an image.
pub fn by_image_name<'a>(
    toolchains: &'a [Declared],
    image: &str,
    label: Option<&str>,
) -> Vec<Need<'a>> {
    let itself = by_own_image(toolchains, image, label);
    if !itself.is_empty() {
        return itself;
    }
    let image = Image::parse(image);
    let claiming = toolchains.iter().filter(|declared| declared.claims(&image));
    claiming.map(Declared::as_base).collect()
}

/// The toolchain that a pod's label names.
pub fn by_label<'a>(toolchains: &'a [Declared], label: &str) -> Result<Need<'a>, NoSuchToolchain> {
    if label == HOST_TOOLCHAIN {
        return Ok(Need::host());
    }
    let declared = toolchains.iter().find(|declared| declared.name == label);
    declared.map(Declared::as_base).ok_or(NoSuchToolchain)
}

impl Declared {
    fn as_probed_digest(&self, digest: &str) -> Option<Need<'_>> {
        let has_it = |seen: &&Observed| seen.image_digest.as_deref() == Some(digest);
        Some(self.holding([self.observed.iter().find(has_it)?]))
    }

    fn as_own_image(&self, image: &Image) -> Option<Need<'_>> {
        let digest = image.digest.as_deref();
        let probed = digest.and_then(|digest| self.as_probed_digest(digest));
        probed.or_else(|| {
            let is_its_image = image.is_same_as(&self.image);
            is_its_image.then(|| self.holding(self.observed.first()))
        })
    }

    /// The toolchain's own tag, pinned to a digest that no probe has read, is one of the images that the tag has named.
    fn claims(&self, image: &Image) -> bool {
        let is_pinned_tag =
            image.digest.is_some() && self.image.digest.is_none() && image.has_tag_of(&self.image);
        is_pinned_tag
            || self
                .workload_images
                .iter()
                .any(|pattern| pattern.matches(image))
    }

    /// An image built on a toolchain does not change when the toolchain's tag moves, so it may hold any of its versions.
    fn as_base(&self) -> Need<'_> {
        self.holding(&self.observed)
    }

    fn holding<'a>(&'a self, seen: impl IntoIterator<Item = &'a Observed>) -> Need<'a> {
        Need {
            name: &self.name,
            versions: Versions::OneOf(seen.into_iter().map(|seen| &seen.toolchain).collect()),
            overrides: Overrides::default(),
        }
    }
}
