//! An OCI layout in a tar file, as `docker save`, `skopeo` and `podman save --format oci-archive` write it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use crate::{
    Error, ErrorKind,
    digest::Digest,
    manifest::{self, Descriptor, Manifest},
    source::{Source, read_document},
};

const MAX_MEMBERS: usize = 100_000;
const NAME_ANNOTATIONS: [&str; 2] = [
    "org.opencontainers.image.ref.name",
    "io.containerd.image.name",
];

pub(crate) struct Archive {
    file: File,
    /// The offset and the size of each member.
    members: BTreeMap<String, (u64, u64)>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file =
            File::open(path).map_err(|error| Error::new(ErrorKind::NotFound, error.to_string()))?;
        let members = members(&file).map_err(|_| {
            Error::invalid("it is not a whole tar file; if it is compressed, decompress it first")
        })?;
        Ok(Self { file, members })
    }

    /// The image of that name, or the only one.
    pub fn image(&self, name: Option<&str>) -> Result<Digest, Error> {
        let index = self
            .member("index.json")
            .map_err(|_| Error::invalid("it is not an OCI archive: it has no index.json"))?;
        let index: Manifest = manifest::parse(&read_document(index)?)?;
        let images = index.manifests.unwrap_or_default();
        let is_meant = |image: &&Descriptor| name.is_none_or(|name| names(image).contains(&name));
        let meant: Vec<&Descriptor> = images.iter().filter(is_meant).collect();
        match meant.first() {
            Some(first) if meant.iter().all(|image| image.digest == first.digest) => {
                Ok(first.digest.clone())
            }
            _ => {
                let known: Vec<&str> = images.iter().flat_map(names).collect();
                Err(Error::new(
                    ErrorKind::NotFound,
                    format!(
                        "name one of its images, as oci-archive:FILE:NAME; it has [{}]",
                        known.join(", ")
                    ),
                ))
            }
        }
    }

    fn member(&self, name: &str) -> Result<impl Read + use<'_>, Error> {
        let (offset, size) = self
            .members
            .get(name)
            .ok_or_else(|| Error::invalid(format!("the archive lacks {name}")))?;
        let mut file = &self.file;
        file.seek(SeekFrom::Start(*offset))?;
        Ok(file.take(*size))
    }

    fn blob(&self, digest: &Digest) -> Result<impl Read + use<'_>, Error> {
        self.member(&format!("blobs/{}", digest.to_string().replace(':', "/")))
    }
}

impl Source for Archive {
    fn origin(&self) -> &'static str {
        "oci-archive"
    }

    fn manifest(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        read_document(self.blob(digest)?)
    }

    fn configuration(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        read_document(self.blob(digest)?)
    }

    fn layer(&self, layer: &Descriptor) -> Result<Box<dyn Read + '_>, Error> {
        Ok(Box::new(self.blob(&layer.digest)?))
    }
}

fn members(file: &File) -> io::Result<BTreeMap<String, (u64, u64)>> {
    let mut members = BTreeMap::new();
    let mut archive = tar::Archive::new(file);
    for entry in archive.entries_with_seek()?.take(MAX_MEMBERS) {
        let entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let place = (entry.raw_file_position(), entry.size());
        members.insert(name.trim_start_matches("./").to_owned(), place);
    }
    Ok(members)
}

fn names(image: &Descriptor) -> Vec<&str> {
    let annotation = |key: &&str| Some(image.annotations.as_ref()?.get(*key)?.as_str());
    NAME_ANNOTATIONS.iter().filter_map(annotation).collect()
}
