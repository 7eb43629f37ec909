//! The report's toolchains: the node's installs, and what the tools say of them.

use rocm_contract::{identity::Toolchain, node::Problem};
use rocm_host::installs::{self, Candidate, Install, Overrides};

use super::schema::ReportedToolchain;
use crate::{node::NodeFacts, tools::Reading};

/// The selected toolchain comes first.
pub fn gather(
    node: Option<&NodeFacts>,
    readings: &[Reading],
    required_rocm: Option<&str>,
    problems: &mut Vec<Problem>,
) -> Vec<ReportedToolchain> {
    let installs = node.into_iter().flat_map(|facts| {
        facts
            .installs
            .iter()
            .map(|one| installed(one, &facts.overrides))
    });
    let mut toolchains: Vec<ReportedToolchain> = installs.collect();
    // A ROCm version alone belongs with whichever toolchain a HIP version has made.
    let (with_hip, without): (Vec<&Reading>, Vec<&Reading>) =
        readings.iter().partition(|one| one.hip.is_some());
    for reading in with_hip
        .into_iter()
        .chain(without.into_iter().filter(|one| one.rocm_version.is_some()))
    {
        add_printed(&mut toolchains, reading, problems);
    }

    let candidates: Vec<Candidate> = toolchains.iter().map(candidate).collect();
    if let Some(chosen) = installs::choose(&candidates, required_rocm) {
        toolchains[..=chosen].rotate_right(1);
        toolchains[0].selected = true;
    }
    problems.extend(shortcoming(toolchains.first(), node.is_some()));
    toolchains
}

fn candidate(toolchain: &ReportedToolchain) -> Candidate<'_> {
    Candidate {
        rocm_version: toolchain.rocm_version.as_deref(),
        has_hip_version: toolchain.identity.is_some(),
        has_runtime: toolchain.library_dir.is_some(),
    }
}

fn shortcoming(selected: Option<&ReportedToolchain>, read_files: bool) -> Option<Problem> {
    let path = selected.and_then(|toolchain| toolchain.path.as_deref());
    let (reason, message) = match (selected, path) {
        (None, _) if read_files => (
            "NoRocm",
            "no ROCm install is in /opt/rocm*, /usr, Python's packages or a named path".to_owned(),
        ),
        (Some(one), Some(path)) if one.hip_version.is_none() => {
            ("NoHipVersion", format!("{path} gives no HIP version"))
        }
        (Some(one), Some(path)) if one.library_dir.is_none() => (
            "NoHipRuntime",
            format!("{path} has no libamdhip64.so, so no GPU can be tested with it"),
        ),
        (Some(one), _) if one.hip_version.is_some() => return None,
        _ => (
            "NoHipVersion",
            "no output gives the HIP version; add that of hipcc --version".to_owned(),
        ),
    };
    Some(Problem::new(reason, message))
}

fn installed(install: &Install, overrides: &Overrides) -> ReportedToolchain {
    let hip_source = install
        .hip_source
        .iter()
        .map(|file| format!("HIP version from {}", file.display()));
    ReportedToolchain {
        hip_version: install.hip.as_ref().map(|hip| hip.version.clone()),
        hip_build: install.hip.as_ref().and_then(|hip| hip.build.clone()),
        clang_version: install.compiler_version.clone(),
        compiler_build: install.compiler_build.clone(),
        rocm_version: install.rocm_version.clone(),
        blas_version: install.blas_version.clone(),
        gfx_override: overrides.gfx_override(),
        xnack: overrides.xnack(),
        path: Some(install.path.display().to_string()),
        library_dir: install
            .library_dir
            .as_ref()
            .map(|dir| dir.display().to_string()),
        headers: Some(install.has_headers),
        selected: false,
        sources: [format!("found by {}", install.found_by)]
            .into_iter()
            .chain(hip_source)
            .collect(),
        identity: install.toolchain(overrides),
    }
}

fn add_printed(
    toolchains: &mut Vec<ReportedToolchain>,
    reading: &Reading,
    problems: &mut Vec<Problem>,
) {
    let agree = |one: Option<&String>, other: Option<&String>| {
        one.zip(other).is_none_or(|(one, other)| one == other)
    };
    let hip = reading.hip.as_ref();
    let is_same = |known: &ReportedToolchain| match hip {
        Some(hip) => {
            known.hip_version.as_ref() == Some(&hip.version)
                && agree(known.hip_build.as_ref(), hip.build.as_ref())
        }
        // The file has a build number, as in 6.2.2-116, and the tools do not.
        None => release(known.rocm_version.as_ref())
            .is_none_or(|own| Some(own) == release(reading.rocm_version.as_ref())),
    };
    let position = toolchains.iter().position(is_same).unwrap_or_else(|| {
        if let Some(first) = toolchains.first() {
            let (fact, own, printed) = match hip {
                Some(hip) => ("HIP", first.hip_version.as_deref(), hip.version.as_str()),
                None => (
                    "ROCm",
                    first.rocm_version.as_deref(),
                    reading.rocm_version.as_deref().unwrap_or_default(),
                ),
            };
            let (tool, own) = (reading.tool, own.unwrap_or("unknown"));
            let message = format!(
                "{tool} belongs to another install, with {fact} {printed}; the first has {own}"
            );
            problems.push(Problem::new("SourcesDisagree", message));
        }
        toolchains.push(ReportedToolchain::default());
        toolchains.len() - 1
    });
    let toolchain = &mut toolchains[position];
    let fill = |own: &mut Option<String>, printed: Option<&String>| {
        *own = own.take().or_else(|| printed.cloned());
    };
    fill(&mut toolchain.hip_version, hip.map(|hip| &hip.version));
    fill(
        &mut toolchain.hip_build,
        hip.and_then(|hip| hip.build.as_ref()),
    );
    fill(&mut toolchain.clang_version, reading.clang_version.as_ref());
    fill(&mut toolchain.rocm_version, reading.rocm_version.as_ref());
    toolchain.sources.push(reading.tool.to_string());
    toolchain.sources.dedup();
    if toolchain.path.is_none() {
        toolchain.identity = toolchain.hip_version.clone().map(|hip_version| Toolchain {
            hip_version,
            hip_build: toolchain.hip_build.clone(),
            compiler_version: toolchain.clang_version.clone(),
            ..Toolchain::default()
        });
    }
}

fn release(rocm_version: Option<&String>) -> Option<&str> {
    rocm_version?.split('-').next()
}
