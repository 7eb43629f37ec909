//! `RocmImage`: what the operator has read in an image, on behalf of one namespace.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::CustomResource;
use rocm_contract::{
    contents::Contents,
    identity::short_digest,
    image::{Image, guides_search},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 512;
const MAX_SECRETS: usize = 32;
const MAX_VALUE_BYTES: usize = 4096;

/// The image, and for whom it was read.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocmcontract.io",
    version = "v1alpha1",
    kind = "RocmImage",
    shortname = "rocmi"
)]
#[kube(
    status = "ImageStatus",
    doc = "What the operator has read in an image. The operator creates and deletes these by itself."
)]
#[kube(printcolumn = r#"{"name":"For","type":"string","jsonPath":".spec.namespace"}"#)]
#[kube(printcolumn = r#"{"name":"Image","type":"string","jsonPath":".spec.image"}"#)]
#[kube(
    printcolumn = r#"{"name":"HIP","type":"string","jsonPath":".status.contents.rocm.hipVersion"}"#
)]
#[kube(printcolumn = r#"{"name":"Targets","type":"string","jsonPath":".status.contents.targets"}"#)]
#[kube(printcolumn = r#"{"name":"Problem","type":"string","jsonPath":".status.problem.reason"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ImageSpec {
    #[serde(flatten)]
    pub key: ImageKey,
    /// When the webhook last asked for the image to be looked up, for a pod that could not wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<Timestamp>,
}

/// All that can change what a reading finds. A result serves only its own key, and so only its own namespace.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct ImageKey {
    /// The namespace of the pods that run the image. Absent for a RocmToolchain's image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The image, by tag or by digest.
    pub image: String,
    /// The names of the pull secrets that are tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pull_secrets: Vec<String>,
    /// The container's variables that choose among the image's ROCm installs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

/// The outcome of the latest reading: contents or a problem.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ImageStatus {
    /// The version of the reader. An image that another version read is read again when it is next used.
    pub reader_version: u32,
    /// The digest that the name stood for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// What that digest holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<Contents>,
    /// Why it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<ImageProblem>,
    /// The value of spec.requestedAt that this status answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Timestamp>,
}

/// Why an image could not be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ImageProblem {
    /// Unavailable, Denied, NotFound, Forbidden, Invalid or TooLarge.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
}

impl ImageKey {
    pub fn new<'a>(
        namespace: Option<&str>,
        image: &Image,
        pull_secrets: impl IntoIterator<Item = &'a str>,
        env: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let secrets = pull_secrets.into_iter().take(MAX_SECRETS);
        let guiding = env
            .into_iter()
            .filter(|(name, value)| guides_search(name) && value.len() <= MAX_VALUE_BYTES);
        Self {
            namespace: namespace.map(str::to_owned),
            image: image.as_pulled(),
            pull_secrets: secrets.map(str::to_owned).collect(),
            env: guiding
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        }
    }

    /// Whether it names a digest, and so cannot move.
    pub fn is_pinned(&self) -> bool {
        self.image.contains('@')
    }

    #[must_use]
    pub fn pinned_to(&self, digest: &str) -> Self {
        Self {
            image: format!("{}@{digest}", Image::parse(&self.image).repository),
            ..self.clone()
        }
    }

    /// The name of its `RocmImage`.
    pub fn name(&self) -> String {
        let whole = serde_json::json!(self).to_string();
        format!("image-{}", short_digest("image/v1", [whole]))
    }
}

/// What is known of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading<'a> {
    NotYet,
    /// With the cause.
    Unreadable(&'a str),
    Read {
        digest: &'a str,
        contents: &'a Contents,
    },
}

/// A `RocmImage` without its key.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredImage {
    pub name: String,
    pub created_at: Timestamp,
    pub requested_at: Option<Timestamp>,
    pub status: Option<ImageStatus>,
}

impl StoredImage {
    pub fn awaits_answer(&self) -> bool {
        let status = self.status.as_ref();
        status.is_none_or(|status| status.answers != self.requested_at)
    }
}

/// The `RocmImage`s of a cluster.
#[derive(Clone, Debug, Default)]
pub struct Images {
    /// Reading is turned off, so that every image is one that cannot be read.
    pub is_off: bool,
    pub stored: BTreeMap<ImageKey, StoredImage>,
}

impl Images {
    pub fn insert(&mut self, image: RocmImage) {
        let created = image.metadata.creation_timestamp;
        let stored = StoredImage {
            name: image.metadata.name.unwrap_or_default(),
            created_at: created.map(|time| time.0).unwrap_or_default(),
            requested_at: image.spec.requested_at,
            status: image.status,
        };
        self.stored.insert(image.spec.key, stored);
    }

    /// A copy that knows only `keys`.
    #[must_use]
    pub fn only<'a>(&self, keys: impl IntoIterator<Item = &'a ImageKey>) -> Self {
        let keys = BTreeSet::from_iter(keys);
        let copy = |key: &ImageKey| Some((key.clone(), self.stored.get(key)?.clone()));
        Self {
            is_off: self.is_off,
            stored: keys.into_iter().filter_map(copy).collect(),
        }
    }

    /// Why no registry is ever asked about `key`.
    pub fn never_read(&self, key: &ImageKey) -> Option<&'static str> {
        if self.is_off {
            Some("images.inspect is off")
        } else if key.image.starts_with("localhost/") {
            Some("it is in no registry")
        } else if key.image.len() > MAX_NAME_BYTES {
            Some("its name is too long")
        } else {
            None
        }
    }

    pub fn status(&self, key: &ImageKey) -> Option<&ImageStatus> {
        self.stored.get(key)?.status.as_ref()
    }

    pub fn reading(&self, key: &ImageKey) -> Reading<'_> {
        if let Some(why) = self.never_read(key) {
            return Reading::Unreadable(why);
        }
        match self.status(key) {
            Some(ImageStatus {
                digest: Some(digest),
                contents: Some(contents),
                ..
            }) => Reading::Read { digest, contents },
            Some(ImageStatus {
                problem: Some(problem),
                ..
            }) => Reading::Unreadable(&problem.message),
            _ => Reading::NotYet,
        }
    }

    /// Whether asking the registry could change nothing: a tag may have moved, and a problem may have passed.
    pub fn is_settled(&self, key: &ImageKey) -> bool {
        self.never_read(key).is_some()
            || (key.is_pinned() && matches!(self.reading(key), Reading::Read { .. }))
    }
}

impl FromIterator<RocmImage> for Images {
    fn from_iter<T: IntoIterator<Item = RocmImage>>(all: T) -> Self {
        let mut images = Self::default();
        all.into_iter().for_each(|image| images.insert(image));
        images
    }
}
