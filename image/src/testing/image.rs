//! Builds layers and images in memory.

use std::{collections::BTreeMap, io::Write};

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use super::binary::Elf;
use crate::digest::Digest;

#[derive(Clone, Copy, Debug, Default)]
pub enum Compression {
    None,
    #[default]
    Gzip,
    Zstd,
}

/// A tar archive. Paths have no leading slash, and a whiteout is a file like any other.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub tar: Vec<u8>,
    pub compression: Compression,
}

impl Layer {
    #[must_use]
    pub fn file(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, 0o644, path, bytes.as_ref())
    }

    #[must_use]
    pub fn program(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, 0o755, path, bytes.as_ref())
    }

    #[must_use]
    pub fn folder(self, path: &str) -> Self {
        self.entry(EntryType::Directory, 0o755, path, &[])
    }

    #[must_use]
    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, 0o777, path, target.as_bytes())
    }

    #[must_use]
    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, 0o755, path, target.as_bytes())
    }

    /// A ROCm of a HIP version such as `6.3.42134`. Its compiler's bytes differ with `build`.
    #[must_use]
    pub fn rocm(self, prefix: &str, hip_version: &str, build: &str) -> Self {
        let library = |mark: &str| Elf::default().with(mark.into()).bytes();
        let runtime = format!("libamdhip64.so.{hip_version}");
        self.file(&format!("{prefix}/lib/{runtime}"), library(hip_version))
            .symlink(&format!("{prefix}/lib/libamdhip64.so"), &runtime)
            .file(&format!("{prefix}/lib/libamd_comgr.so.2"), library(build))
    }

    /// For a link, `bytes` is its target.
    fn entry(mut self, kind: EntryType, mode: u32, path: &str, bytes: &[u8]) -> Self {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        let mut builder = Builder::new(Vec::new());
        if kind.is_symlink() || kind.is_hard_link() {
            header.set_size(0);
            let target = str::from_utf8(bytes).unwrap();
            builder.append_link(&mut header, path, target).unwrap();
        } else {
            header.set_size(bytes.len() as u64);
            builder.append_data(&mut header, path, bytes).unwrap();
        }
        self.tar.extend(builder.get_ref());
        self
    }

    pub fn blob(&self) -> Vec<u8> {
        match self.compression {
            Compression::None => self.tar.clone(),
            Compression::Zstd => zstd::encode_all(&self.tar[..], 1).unwrap(),
            Compression::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(&self.tar).unwrap();
                encoder.finish().unwrap()
            }
        }
    }
}

/// Every part of an image by its digest, and the digest of the topmost.
#[derive(Clone, Debug, Default)]
pub struct TestImage {
    pub blobs: BTreeMap<String, Vec<u8>>,
    pub digest: String,
}

impl TestImage {
    pub fn of(layers: &[Layer]) -> Self {
        Self::configured(layers, &json!({}))
    }

    /// `process` has fields such as `Env` and `Entrypoint`.
    pub fn configured(layers: &[Layer], process: &Value) -> Self {
        let mut image = Self::default();
        let diff_id = |layer: &Layer| Digest::of(&layer.tar).to_string();
        let diff_ids: Vec<String> = layers.iter().map(diff_id).collect();
        let config = json!({"config": process, "rootfs": {"type": "layers", "diff_ids": diff_ids}});
        let config = image.add(config.to_string().into());
        let layers: Vec<Value> = layers.iter().map(|layer| image.add(layer.blob())).collect();
        image.topped_with(&json!({"schemaVersion": 2, "config": config, "layers": layers}))
    }

    /// An index of images, each with its architecture.
    pub fn index(images: &[(&str, &Self)]) -> Self {
        let mut index = Self::default();
        let mut manifests = Vec::new();
        for (architecture, image) in images {
            index.blobs.extend(image.blobs.clone());
            let mut entry = index.add(image.blobs[&image.digest].clone());
            entry["platform"] = json!({"os": "linux", "architecture": architecture});
            manifests.push(entry);
        }
        index.topped_with(&json!({"schemaVersion": 2, "manifests": manifests}))
    }

    /// Gives the blob's descriptor.
    pub fn add(&mut self, blob: Vec<u8>) -> Value {
        let digest = Digest::of(&blob).to_string();
        let descriptor = json!({"digest": digest, "size": blob.len()});
        self.blobs.insert(digest, blob);
        descriptor
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_slice(&self.blobs[&self.digest]).unwrap()
    }

    #[must_use]
    pub fn topped_with(mut self, manifest: &Value) -> Self {
        let bytes = manifest.to_string().into_bytes();
        self.digest = Digest::of(&bytes).to_string();
        self.add(bytes);
        self
    }

    /// An OCI archive, in which the image has this name.
    pub fn archive(&self, name: &str) -> Vec<u8> {
        let entry = json!({
            "digest": self.digest,
            "size": self.blobs[&self.digest].len(),
            "annotations": {"org.opencontainers.image.ref.name": name},
        });
        let index = json!({"schemaVersion": 2, "manifests": [entry]});
        let mut archive = Layer::default().file("index.json", index.to_string());
        for (digest, blob) in &self.blobs {
            archive = archive.file(&format!("blobs/{}", digest.replace(':', "/")), blob);
        }
        archive.tar
    }
}
