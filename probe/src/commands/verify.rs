//! `rocm-probe verify`: the check of a record.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};

use crate::{
    record,
    suite::harness::{Status, size},
};

/// A record is some 30 KiB.
const MOST_BYTES: u64 = 4 << 20;

/// Check an acceptance record. It needs no GPU
#[derive(Debug, clap::Args)]
pub struct Verify {
    /// The record
    file: PathBuf,
    /// Also require that the probe was built from this commit
    #[arg(long, value_name = "COMMIT", value_parser = commit)]
    source: Option<String>,
}

fn commit(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_lowercase();
    let is_hash = text.len() >= 7 && text.chars().all(|c| c.is_ascii_hexdigit());
    is_hash
        .then_some(text)
        .ok_or("expected at least 7 hex digits of a commit's hash")
}

impl Verify {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let text =
            read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        report(&self.file, &text, self.source.as_deref())
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MOST_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "it is over 4 MiB, which no record is"
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(super) fn report(path: &Path, text: &str, source: Option<&str>) -> anyhow::Result<ExitCode> {
    let verdict =
        record::verify(text, source).with_context(|| format!("{} is not JSON", path.display()))?;
    let mut out = io::stdout().lock();
    match verdict {
        Ok(record) => {
            let passed = record
                .cases
                .iter()
                .filter(|case| case.status == Status::Pass)
                .count();
            let (target, fingerprint, crossover) =
                (record.target, record.fingerprint, record.crossover);
            writeln!(
                out,
                "accepted: {} {fingerprint}, {passed} cases passed, crossover {crossover}",
                target.escape_debug()
            )?;
            if let Some(coverage) = record.coverage {
                writeln!(
                    out,
                    "covers: {} of {} compute units, {} of {} of VRAM",
                    coverage.units_tested,
                    coverage.units_total,
                    size(coverage.vram_tested_bytes),
                    size(coverage.vram_total_bytes)
                )?;
            }
            writeln!(out, "digest: {}", record.digest)?;
            Ok(ExitCode::SUCCESS)
        }
        Err(violations) => {
            violations
                .iter()
                .try_for_each(|violation| writeln!(out, "rejected: {violation}"))?;
            Ok(ExitCode::FAILURE)
        }
    }
}
