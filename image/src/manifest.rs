//! From a digest to the layers and the configuration of the image that a node would run.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, ErrorKind, digest::Digest, source::Source};

const MAX_NESTED_INDEXES: usize = 4;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

/// An index or a manifest, in OCI's format or Docker's.
#[derive(Deserialize)]
pub(crate) struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Configuration {
    config: Option<Process>,
    rootfs: Option<RootFs>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<Digest>>,
}

/// What the image runs unless a pod says otherwise.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Process {
    pub env: Option<Vec<String>>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub working_dir: Option<String>,
}

pub(crate) struct Layer {
    pub blob: Descriptor,
    /// The digest of the unpacked archive. A runtime that has it already never looks at the blob.
    pub diff_id: Digest,
}

pub(crate) struct Outline {
    pub layers: Vec<Layer>,
    pub process: Process,
}

pub(crate) fn outline(source: &dyn Source, top: &Digest) -> Result<Outline, Error> {
    let mut digest = top.clone();
    for _ in 0..=MAX_NESTED_INDEXES {
        let manifest: Manifest = checked(&digest, source.manifest(&digest))
            .map_err(|error| error.during("the manifest"))?;
        match (manifest.manifests, manifest.config) {
            (Some(entries), None) => digest = for_nodes(&entries)?.digest.clone(),
            (None, Some(config)) => {
                return with_configuration(source, &config, manifest.layers.unwrap_or_default());
            }
            _ => return Err(Error::invalid("the manifest is in no known format")),
        }
    }
    Err(Error::too_large(format!(
        "its indexes are nested deeper than the limit of {MAX_NESTED_INDEXES}"
    )))
}

fn with_configuration(
    source: &dyn Source,
    config: &Descriptor,
    blobs: Vec<Descriptor>,
) -> Result<Outline, Error> {
    let configuration: Configuration =
        checked(&config.digest, source.configuration(&config.digest))
            .map_err(|error| error.during("the configuration"))?;
    let rootfs = configuration
        .rootfs
        .ok_or_else(|| Error::invalid("it is not a container image: it has no file system"))?;
    let diff_ids = rootfs.diff_ids.unwrap_or_default();
    if diff_ids.len() != blobs.len() {
        return Err(Error::invalid(
            "it is damaged: its manifest and its configuration differ in their number of layers",
        ));
    }
    let layers = blobs.into_iter().zip(diff_ids);
    Ok(Outline {
        layers: layers
            .map(|(blob, diff_id)| Layer { blob, diff_id })
            .collect(),
        process: configuration.config.unwrap_or_default(),
    })
}

fn checked<T: DeserializeOwned>(
    digest: &Digest,
    bytes: Result<Vec<u8>, Error>,
) -> Result<T, Error> {
    let bytes = bytes?;
    digest.check(&bytes)?;
    parse(&bytes)
}

pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| Error::invalid(format!("it is damaged: {error}")))
}

/// The entry that a runtime takes on linux/amd64: the first for that platform, or else the first for any.
fn for_nodes(entries: &[Descriptor]) -> Result<&Descriptor, Error> {
    let fits = |platform: &Platform| {
        platform.os.eq_ignore_ascii_case("linux")
            && ["amd64", "x86_64", "x86-64"].contains(&&*platform.architecture.to_lowercase())
            && ["", "v1"].contains(&&*platform.variant)
    };
    entries
        .iter()
        .find(|entry| entry.platform.as_ref().is_some_and(fits))
        .or_else(|| entries.iter().find(|entry| entry.platform.is_none()))
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "it has no image for linux/amd64"))
}
