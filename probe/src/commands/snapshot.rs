//! `rocm-probe snapshot`: what `inspect` reads, saved for a bug report.

use std::{
    env, fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};

use super::flags::RootFlags;

/// Save what inspect reads as a small archive with no serial numbers, host name or user names, for inspect
/// --host-root.
#[derive(Debug, clap::Args)]
pub struct Snapshot {
    /// The archive to write, a .tar.gz.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    root: RootFlags,
}

impl Snapshot {
    pub fn run(self) -> Result<ExitCode> {
        let user = env::var("SUDO_USER").or_else(|_| env::var("USER")).ok();
        let user = user.as_deref().filter(|&name| name != "root");
        let root = self.root.open()?;
        let (facts, archive) = root
            .snapshot(user)
            .map_err(|error| self.root.explain(error))?;
        let bytes = archive.pack()?;
        let out = self.out.display();
        fs::write(&self.out, &bytes).with_context(|| format!("cannot write {out}"))?;
        let (devices, installs) = (facts.node.devices.len(), facts.installs.len());
        writeln!(
            io::stderr(),
            "Saved {out}: {} bytes; devices: {devices}; ROCm installs: {installs}",
            bytes.len()
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
