//! Builds the report from what was read. The node's own files outrank the tools, which only add and object.

use rocm_contract::{
    group_ids,
    identity::{Combination, HOST_TOOLCHAIN},
    labels::{self, Labels, node_labels},
    node::{DeviceGroup, NamedToolchain, NodeReport, Problem},
    text::{clip, some_of},
};

use super::{
    devices, health,
    schema::{
        Device, Driver, Fingerprint, Report, ReportedToolchain, SCHEMA_VERSION, Source,
        SourceStatus,
    },
    toolchains,
};
use crate::{
    node::NodeFacts,
    tools::{self, DeviceFacts, Disagreement, Output, Reading, Tool},
};

const WITHOUT_ROCM: &str = "With no ROCm on the node, GPUs are still listed and labelled from sysfs, but there is no \
    host toolchain to test them with. In enforce mode they stay closed until they pass under an approved toolchain \
    image. Nothing falls back to the CPU.";
const NOT_CLAIMED: [&str; 3] = [
    "That a GPU computes right answers: nothing ran on one. Use rocm-probe conformance.",
    "That a combination is approved, or that code is portable between combinations. Use kubectl rocm matrix.",
    "Any speed. Use rocm-probe crossover.",
];
const NOT_CLAIMED_FROM_TOOLS: &str = "That these fingerprints are the cluster's: the agent reads the node's files, \
    which hold facts that the tools omit or spell differently.";

pub fn assemble(
    node: Option<&NodeFacts>,
    outputs: &[Output],
    required_rocm: Option<&str>,
) -> Report {
    let mut readings: Vec<Reading> = outputs
        .iter()
        .flat_map(|output| output.readings.clone())
        .collect();
    readings.sort_by_key(|reading| reading.tool);
    let mut problems = node
        .map(|facts| facts.node.problems.clone())
        .unwrap_or_default();
    let sources = sources(node, outputs, &mut problems);
    let driver = driver(node, &readings, &mut problems);
    let mut devices = match node {
        Some(facts) => scanned_devices(facts, &readings, &mut problems),
        None => printed_devices(&readings, &mut problems),
    };
    devices::rank(&mut devices);
    problems.extend(node.into_iter().flat_map(health::of_node));
    problems.extend(health::of_tools(&readings));
    let toolchains = toolchains::gather(node, &readings, required_rocm, &mut problems);

    let has_hip = toolchains
        .iter()
        .any(|toolchain| toolchain.selected && toolchain.hip_version.is_some());
    let is_usable = devices.iter().any(|device| device.gfx.is_some());
    let has_failure = sources
        .iter()
        .any(|source| source.status == SourceStatus::Failed);
    let contract = contract(&devices, &driver, &toolchains);
    let is_identified =
        driver.version.is_some() && devices.iter().all(|d| !d.eligible || d.is_identified());
    Report {
        schema_version: SCHEMA_VERSION,
        available: is_usable && driver.version.is_some() && has_hip && !has_failure,
        fingerprints: if is_identified {
            fingerprints(&contract, &toolchains)
        } else {
            Vec::new()
        },
        labels: known_labels(&contract, is_identified),
        not_claimed: NOT_CLAIMED
            .into_iter()
            .chain(node.is_none().then_some(NOT_CLAIMED_FROM_TOOLS))
            .collect(),
        without_rocm: WITHOUT_ROCM,
        driver,
        devices,
        toolchains,
        problems,
        sources,
    }
}

fn sources(
    node: Option<&NodeFacts>,
    outputs: &[Output],
    problems: &mut Vec<Problem>,
) -> Vec<Source> {
    let source = |name: &str, origin: &str, status| Source {
        name: name.to_owned(),
        origin: origin.to_owned(),
        status,
    };
    let status = |failed| {
        if failed {
            SourceStatus::Failed
        } else {
            SourceStatus::Read
        }
    };
    let mut sources = Vec::new();
    if let Some(facts) = node {
        sources.push(source("sysfs", "/sys", status(facts.node.incomplete)));
        for (address, error) in facts
            .health
            .iter()
            .filter_map(|(at, health)| Some((at, health.ras.as_ref().err()?)))
        {
            problems.push(Problem::new(
                "RasUnreadable",
                format!("cannot read the RAS counters of {address}: {error}"),
            ));
        }
    }
    for Output { origin, readings } in outputs {
        if readings.is_empty() {
            sources.push(source(origin, "PATH", SourceStatus::NotInstalled));
        }
        for Reading { tool, failure, .. } in readings {
            sources.push(source(tool.name(), origin, status(failure.is_some())));
            let problem =
                |words| Problem::new("ToolFailed", format!("{tool} failed: {}", clip(words, 400)));
            problems.extend(failure.as_deref().map(problem));
        }
    }
    if !outputs.is_empty() && outputs.iter().all(|output| output.readings.is_empty()) {
        problems.push(Problem::new(
            "ToolsMissing",
            "none of AMD's tools is on PATH, so nothing was compared",
        ));
    }
    sources
}

fn driver(node: Option<&NodeFacts>, readings: &[Reading], problems: &mut Vec<Problem>) -> Driver {
    let mut driver = node
        .map(|facts| &facts.node.driver)
        .map_or_else(Driver::default, |own| {
            let file = if own.in_tree {
                "/proc/sys/kernel/osrelease"
            } else {
                "/sys/module/amdgpu/version"
            };
            Driver {
                version: own.version.clone(),
                in_tree: (own.in_tree || own.version.is_some()).then_some(own.in_tree),
                source_version: own.src_version.clone(),
                kernel_release: own.kernel_release.clone(),
                source: own.version.as_ref().map(|_| file.to_owned()),
            }
        });
    for (tool, printed) in readings
        .iter()
        .filter_map(|one| Some((one.tool, one.driver_version.as_ref()?)))
    {
        let version = driver.version.get_or_insert_with(|| printed.clone());
        let source = driver.source.get_or_insert_with(|| tool.to_string());
        // The SMI tools print the kernel release when they cannot find the module's version.
        if version != printed && driver.kernel_release.as_ref() != Some(printed) {
            let message =
                format!("the driver version is {version} in {source} but {printed} in {tool}");
            problems.push(Problem::new("SourcesDisagree", message));
        }
    }
    if node.is_none() && driver.version.is_none() {
        let message =
            "no output gives the driver version; add that of rocm-smi --showdriverversion";
        problems.push(Problem::new("NoDriverVersion", message));
    }
    driver
}

fn scanned_devices(
    facts: &NodeFacts,
    readings: &[Reading],
    problems: &mut Vec<Problem>,
) -> Vec<Device> {
    let devices = devices::from_sysfs(facts);
    let known: Vec<DeviceFacts> = facts.node.devices.iter().map(DeviceFacts::from).collect();
    let mut differences = Vec::new();
    for reading in readings.iter().filter(|reading| reading.failure.is_none()) {
        let tool = reading.tool;
        let matches = tools::match_devices(&known, &reading.devices);
        let shared = matches
            .iter()
            .filter(|(matched, _)| matched.is_some())
            .count();
        if (tool == Tool::Rocminfo || !matches.is_empty())
            && (shared != known.len() || shared != matches.len())
        {
            let (own, listed) = (known.len(), matches.len());
            let message = format!(
                "sysfs has {own} devices and {tool} lists {listed}, of which {shared} are the same"
            );
            problems.push(Problem::new("SourcesDisagree", message));
        }
        for (at, printed) in matches
            .into_iter()
            .filter_map(|(at, printed)| Some((at?, printed)))
        {
            let id = &facts.node.devices[at].id;
            differences.extend(
                known[at]
                    .disagreements(&printed)
                    .into_iter()
                    .map(|what| (id.clone(), (tool, what))),
            );
        }
    }
    for ((tool, what), ids) in group_ids(differences) {
        problems.push(disagreement(&some_of(ids), "sysfs", tool, &what));
    }
    devices
}

fn printed_devices(readings: &[Reading], problems: &mut Vec<Problem>) -> Vec<Device> {
    let (merged, differences) = tools::merge(readings);
    let differences = differences
        .into_iter()
        .map(|(at, tool, what)| (format!("device {at}"), (merged[at].tools[0], tool, what)));
    for ((first, second, what), devices) in group_ids(differences) {
        problems.push(disagreement(&some_of(devices), first.name(), second, &what));
    }
    let overridden = merged.iter().enumerate().filter_map(|(at, facts)| {
        Some((
            format!("device {at}"),
            (facts.hardware_gfx()?, facts.gfx.as_deref()?),
        ))
    });
    for ((own, printed), devices) in group_ids(overridden) {
        let devices = some_of(devices);
        let message = format!(
            "{devices}: a {own} chip is shown as {printed}, as under HSA_OVERRIDE_GFX_VERSION"
        );
        problems.push(Problem::new("GfxOverridden", message));
    }
    if merged.is_empty() {
        problems.push(Problem::new("NoDevices", "no output lists an AMD GPU"));
    } else if merged.iter().all(|facts| facts.gfx.is_none()) {
        problems.push(Problem::new(
            "UnknownTarget",
            "no output gives a gfx target; add that of rocminfo",
        ));
    }
    merged.iter().map(devices::from_tools).collect()
}

fn disagreement(devices: &str, first_source: &str, tool: Tool, what: &Disagreement) -> Problem {
    let Disagreement {
        fact,
        first,
        second,
    } = what;
    let is_override =
        *fact == "gfx" && (tool == Tool::Rocminfo || first_source == Tool::Rocminfo.name());
    let cause = if is_override {
        ", as under HSA_OVERRIDE_GFX_VERSION"
    } else {
        ""
    };
    let message =
        format!("{devices}: {fact} is {first} in {first_source} but {second} in {tool}{cause}");
    Problem::new("SourcesDisagree", message)
}

/// As much of the node's contract as labels and fingerprints follow from.
fn contract(devices: &[Device], driver: &Driver, toolchains: &[ReportedToolchain]) -> NodeReport {
    let models = devices
        .iter()
        .enumerate()
        .map(|(at, device)| (at.to_string(), device.model(driver.version.as_deref())));
    let host = toolchains
        .iter()
        .filter(|toolchain| toolchain.selected)
        .filter_map(|one| one.identity.clone());
    NodeReport {
        devices: group_ids(models)
            .into_iter()
            .map(|(model, ids)| DeviceGroup {
                model,
                ids,
                lost: Vec::new(),
            })
            .collect(),
        toolchains: host
            .map(|toolchain| NamedToolchain {
                name: HOST_TOOLCHAIN.into(),
                toolchain,
                default: false,
            })
            .collect(),
        ..NodeReport::default()
    }
}

fn fingerprints(contract: &NodeReport, toolchains: &[ReportedToolchain]) -> Vec<Fingerprint> {
    let mut fingerprints = Vec::new();
    for toolchain in toolchains
        .iter()
        .filter_map(|toolchain| toolchain.identity.as_ref())
    {
        for platform in contract.platforms() {
            let groups = contract
                .eligible()
                .filter(|group| group.model.platform == *platform);
            fingerprints.push(Fingerprint {
                fingerprint: Combination::new(platform, toolchain).fingerprint(),
                platform: platform.clone(),
                toolchain: toolchain.clone(),
                device_count: groups.map(|group| group.ids.len()).sum(),
            });
        }
    }
    fingerprints
}

/// The node's labels, less those that would rest on a fact that no source gave.
fn known_labels(contract: &NodeReport, is_identified: bool) -> Labels {
    let has_gfx = contract
        .platforms()
        .iter()
        .all(|platform| !platform.gfx.is_empty());
    let mut known = node_labels(contract);
    known.retain(|key, value| match key.trim_start_matches(labels::PREFIX) {
        "platform" | "fingerprint" => is_identified,
        "compute-units" | "wavefront-size" => value != "0",
        name => has_gfx || !name.starts_with("gfx"),
    });
    known
}
