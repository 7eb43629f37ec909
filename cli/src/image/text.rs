//! An image's overview as text.

use std::fmt;

use rocm_image::{ImageToolchain, Report};

use super::{OnPlatform, Overview, Standing};
use crate::output::{count, joined, or_dash, table};

/// `-o json` has the rest.
const MAX_BINARIES_SHOWN: usize = 12;

impl fmt::Display for Overview {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let report = &self.report;
        let mut facts = vec![
            ("Image:", self.image.clone()),
            ("Digest:", report.digest.clone()),
        ];
        facts.extend(rocm(report));
        let declared = self
            .standing
            .as_ref()
            .and_then(|standing| standing.toolchain_name.clone());
        facts.extend(declared.map(|name| ("Toolchain:", name)));
        let variables = report.env.iter();
        facts.extend(variables.map(|(name, value)| ("Sets:", format!("{name}={value}"))));
        facts.push(("Targets:", targets(report)));
        facts.extend(report.notes.iter().map(|note| ("Note:", note.clone())));
        let rows = facts
            .into_iter()
            .map(|(name, value)| vec![name.to_owned(), value]);
        out.write_str(&table(&[], rows))?;
        write_binaries(out, report)?;
        match &self.standing {
            Some(standing) => write_platforms(out, standing),
            None => Ok(()),
        }
    }
}

fn rocm(report: &Report) -> Vec<(&'static str, String)> {
    let loaded = match &report.toolchain {
        Some(toolchain) => versions(toolchain),
        None if report.has_rocm() => "unknown".to_owned(),
        None => "none".to_owned(),
    };
    let others = report
        .other_runtimes
        .iter()
        .map(|path| ("Also holds:", path.clone()));
    [("ROCm:", loaded)].into_iter().chain(others).collect()
}

fn versions(toolchain: &ImageToolchain) -> String {
    let versions = &toolchain.versions;
    let named =
        |name: &str, version: &Option<String>| Some(format!("{name} {}", version.as_ref()?));
    let parts = [
        toolchain.rocm_version.clone(),
        Some(format!("HIP {}", versions.hip_version)),
        named("compiler", &versions.compiler_version),
        named("rocBLAS", &versions.blas_version),
    ];
    format!(
        "{}, in {}",
        joined(parts.into_iter().flatten()),
        toolchain.path
    )
}

fn targets(report: &Report) -> String {
    match report.targets.as_deref() {
        None => "any".to_owned(),
        Some([]) => "none: the required files share no target".to_owned(),
        Some(targets) => targets.join(" "),
    }
}

fn write_binaries(out: &mut fmt::Formatter, report: &Report) -> fmt::Result {
    if report.binaries.is_empty() {
        return Ok(());
    }
    let rows = report
        .binaries
        .iter()
        .take(MAX_BINARIES_SHOWN)
        .map(|binary| {
            vec![
                binary.path.clone(),
                yes_or_no(binary.required),
                binary.targets.join(" "),
            ]
        });
    write!(
        out,
        "\n{}",
        table(&["GPU CODE", "REQUIRED", "TARGETS"], rows)
    )?;
    match report.binaries.len().saturating_sub(MAX_BINARIES_SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "and {more} more, which -o json lists"),
    }
}

fn write_platforms(out: &mut fmt::Formatter, standing: &Standing) -> fmt::Result {
    if standing.platforms.is_empty() {
        return writeln!(out, "\nNo node of the cluster has a GPU.");
    }
    let row = |platform: &OnPlatform| {
        vec![
            platform.platform_id.clone(),
            platform.nodes.to_string(),
            yes_or_no(platform.can_run),
            yes_or_no(platform.approved),
            or_dash(platform.next_step.as_ref()),
        ]
    };
    let header = ["PLATFORM", "NODES", "CAN RUN", "APPROVED", "NEXT STEP"];
    write!(
        out,
        "\n{}",
        table(&header, standing.platforms.iter().map(row))
    )?;
    for platform in standing
        .platforms
        .iter()
        .filter(|platform| platform.can_run)
    {
        if let Some(first) = platform.gaps.first() {
            let (gfx, files) = (&platform.gfx, count(platform.gaps.len(), "optional file"));
            writeln!(
                out,
                "Warning: there is no code for {gfx} in {files}, such as {first}."
            )?;
        }
    }
    Ok(())
}

fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.to_owned()
}
