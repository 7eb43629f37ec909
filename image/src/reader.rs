//! The way in: a name or an archive goes in, and a report comes out.

use std::path::Path;

use crate::{
    Error, Job, Keyring, Limits, Report, Settings,
    archive::Archive,
    digest::Digest,
    findings,
    layer::{self, Meter},
    manifest::{self, Layer},
    reference::Reference,
    registry::Registries,
    source::Source,
    tree::Tree,
};

pub struct Reader {
    registries: Registries,
    limits: Limits,
}

impl Reader {
    #[allow(clippy::needless_pass_by_value)]
    pub fn new(settings: Settings) -> Result<Self, Error> {
        Ok(Self {
            registries: Registries::new(&settings)?,
            limits: settings.limits,
        })
    }

    /// The digest that `image` names now. The registry is always asked, so this also proves that `keys` may pull it.
    pub fn resolve(&self, image: &str, keys: &Keyring) -> Result<String, Error> {
        let found = self.registries.find(&Reference::parse(image)?, keys);
        let (_, digest) = found.map_err(|error| failed(image, error))?;
        Ok(digest.to_string())
    }

    pub fn read(&self, image: &str, keys: &Keyring, job: Job) -> Result<Report, Error> {
        self.registries
            .find(&Reference::parse(image)?, keys)
            .and_then(|(repository, digest)| self.read_from(&repository, &digest, job))
            .map_err(|error| failed(image, error))
    }

    /// `name` chooses among several images in the archive.
    pub fn read_archive(&self, file: &Path, name: Option<&str>, job: Job) -> Result<Report, Error> {
        Archive::open(file)
            .and_then(|archive| self.read_from(&archive, &archive.image(name)?, job))
            .map_err(|error| failed(&file.to_string_lossy(), error))
    }

    fn read_from(&self, source: &dyn Source, digest: &Digest, job: Job) -> Result<Report, Error> {
        let Job {
            cache,
            env,
            progress,
        } = job;
        let outline = manifest::outline(source, digest)?;
        let layers = outline.layers.len();
        let total_bytes = self.size_within_limits(&outline.layers)?;
        let meter = Meter::new(self.limits, layers, total_bytes, progress);
        let mut tree = Tree::new(&self.limits);
        for (index, layer) in outline.layers.iter().enumerate() {
            layer::facts(source, layer, cache, &meter, tree.room())
                .and_then(|facts| tree.apply(facts))
                .map_err(|error| error.during(format!("layer {} of {layers}", index + 1)))?;
        }
        let report = findings::report(digest, &tree, &outline.process, env);
        // Past the time limit the tree looks empty, and the report would be wrong.
        meter.check_time()?;
        Ok(report)
    }

    fn size_within_limits(&self, layers: &[Layer]) -> Result<u64, Error> {
        if layers.len() > self.limits.layers {
            return Err(Error::too_large(format!(
                "it has {} layers, and the limit is {}",
                layers.len(),
                self.limits.layers
            )));
        }
        let sizes = layers.iter().map(|layer| layer.blob.size);
        let total = sizes.fold(0, u64::saturating_add);
        if total > self.limits.compressed_bytes {
            return Err(Error::too_large(format!(
                "its layers take {} MiB, and the limit is {} MiB",
                total >> 20,
                self.limits.compressed_bytes >> 20
            )));
        }
        Ok(total)
    }
}

fn failed(image: &str, error: Error) -> Error {
    error.during(format!("cannot read {:.250}", image.trim()))
}
