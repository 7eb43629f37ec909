//! The `RocmToolchain` that has an image probed.

use anyhow::{Result, bail, ensure};
use rocm_contract::{identity::HOST_TOOLCHAIN, image::Image};
use rocm_crds::{RocmToolchain, SecretName, ToolchainSpec, Variable};
use rocm_image::{ImageToolchain, Report};

pub const ARCHIVE_PREFIX: &str = "oci-archive:";

pub struct Declaration<'a> {
    pub name: &'a str,
    pub image: &'a str,
    pub pull_secrets: &'a [String],
    pub may_replace: bool,
}

impl Declaration<'_> {
    /// What can be refused before the image is read.
    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.image.starts_with(ARCHIVE_PREFIX),
            "nodes cannot pull from an archive; push the image, and declare it by its name"
        );
        ensure!(
            self.name != HOST_TOOLCHAIN,
            "the name {HOST_TOOLCHAIN} stands for a node's own ROCm; choose another"
        );
        Ok(())
    }

    /// It names the digest that was read. What else an existing toolchain says is kept.
    pub fn toolchain(
        &self,
        report: &Report,
        existing: Option<RocmToolchain>,
    ) -> Result<RocmToolchain> {
        let (name, image) = (self.name, self.image);
        let Some(found) = &report.toolchain else {
            let Some(runtime) = report.other_runtimes.first() else {
                bail!("{image} has no ROCm, and so needs no toolchain");
            };
            let notes: String = report.notes.iter().flat_map(|note| ["; ", note]).collect();
            bail!("{image} has {runtime}, but no install that a probe could find and use{notes}");
        };
        let tagged = image.split('@').next().unwrap_or(image);
        let pinned = format!("{tagged}@{}", report.digest);
        if let Some(old) = existing.as_ref().map(|toolchain| &toolchain.spec.image) {
            ensure!(
                self.may_replace || Image::parse(old).is_same_as(&Image::parse(&pinned)),
                "toolchain {name} stands for {old}, and new pods that rely on it would be refused; \
                 choose another name, or pass --replace"
            );
        }
        let mut toolchain =
            existing.unwrap_or_else(|| RocmToolchain::new(name, ToolchainSpec::default()));
        let spec = &mut toolchain.spec;
        spec.image = pinned;
        if !self.pull_secrets.is_empty() {
            let secret = |name: &String| SecretName { name: name.clone() };
            spec.image_pull_secrets = self.pull_secrets.iter().map(secret).collect();
        }
        if found.found_by == ImageToolchain::FOUND_BY_SEARCH {
            spec.env.retain(|variable| variable.name != "ROCM_PATH");
            spec.env.push(Variable {
                name: "ROCM_PATH".to_owned(),
                value: found.path.clone(),
            });
        }
        Ok(toolchain)
    }
}
