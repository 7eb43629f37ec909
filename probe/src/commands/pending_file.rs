//! Output files.

use std::{
    fs::Permissions,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

/// A file that appears whole or not at all, and that any user can read.
pub struct PendingFile {
    draft: NamedTempFile,
    path: PathBuf,
}

impl PendingFile {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        ensure!(
            !path.exists() || path.is_file(),
            "cannot write {}: it is not a plain file",
            path.display()
        );
        let draft = NamedTempFile::new_in(path.parent().unwrap_or(path));
        Ok(Self {
            draft: draft.with_context(|| format!("cannot write {}", path.display()))?,
            path: path.into(),
        })
    }

    pub fn finish(mut self, content: &str) -> anyhow::Result<()> {
        let write = || {
            self.draft.write_all(content.as_bytes())?;
            self.draft
                .as_file()
                .set_permissions(Permissions::from_mode(0o644))?;
            self.draft
                .persist(&self.path)
                .map(drop)
                .map_err(|failed| failed.error)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
