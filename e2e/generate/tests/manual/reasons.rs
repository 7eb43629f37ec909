//! Every reason that a user can meet is explained in `docs/troubleshooting.md`.

use std::collections::BTreeSet;

use crate::{
    files,
    markdown::{code_spans, prose},
    read,
};

/// Reasons are strings that reach a problem, a finding or an Event in many ways. So every string in CamelCase in these
/// places counts as one, unless it is listed below.
const PLACES: [&str; 13] = [
    "agent-core/src",
    "cli/src/commands/explain.rs",
    "cli/src/explain",
    "cli/src/incident/agents.rs",
    "cli/src/status",
    "device-plugin/src",
    "host/src",
    "inspect/src/report/assemble.rs",
    "inspect/src/report/health.rs",
    "inspect/src/report/require.rs",
    "inspect/src/report/toolchains.rs",
    "operator/src/reconcilers/gates.rs",
    "operator/src/rules/pending.rs",
];

const NOT_REASONS: &str = "Ki Mi Gi Ti Pi Ei CDIDeviceIDs ClaimUID DRAPlugin DeviceIDs Exists GPUs GpuConfig \
                           Healthy Node PascalCase Pending PodScheduled PreferNoSchedule ROCm Ready ResourceSlice \
                           Running Succeeded True Warning";

/// The enums whose variants are shown as reasons.
const ENUMS: [(&str, &str); 3] = [
    ("contract/src/verdict.rs", "Verdict"),
    ("contract/src/drift/change.rs", "DriftReason"),
    ("image/src/error.rs", "ErrorKind"),
];

fn is_camel_case(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.chars().all(|c| c.is_ascii_alphabetic())
        && text.contains(|c: char| c.is_ascii_lowercase())
}

fn reasons() -> BTreeSet<String> {
    let mut reasons = BTreeSet::new();
    for path in PLACES.iter().flat_map(|place| files(place, "rs")) {
        let source = read(path);
        let strings = source.split('"').filter(|text| is_camel_case(text));
        reasons.extend(strings.map(str::to_owned));
    }
    for (path, name) in ENUMS {
        let source = read(path);
        let (_, rest) = source.split_once(&format!("enum {name} {{")).expect(name);
        let body = rest.lines().take_while(|line| *line != "}");
        let variants = body.filter_map(|line| line.trim().strip_suffix(','));
        reasons.extend(variants.filter(|one| is_camel_case(one)).map(str::to_owned));
    }
    reasons.retain(|reason| NOT_REASONS.split_whitespace().all(|other| other != reason));
    reasons
}

/// The reasons that begin no row of a table.
fn unexplained(page: &str) -> Vec<String> {
    let prose = prose(page);
    let first_cells = prose
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    let explained: BTreeSet<&str> = first_cells.flat_map(code_spans).collect();
    let mut reasons = reasons();
    reasons.retain(|reason| !explained.contains(reason.as_str()));
    reasons.into_iter().collect()
}

#[test]
fn troubleshooting_has_a_row_for_every_reason() {
    let missing = unexplained(&read("docs/troubleshooting.md"));
    assert!(missing.is_empty(), "add rows for {missing:?}");
}

#[test]
fn a_reason_of_any_kind_is_missed_once_its_row_is_gone() {
    let page = read("docs/troubleshooting.md");
    for reason in ["ExporterSilent", "NoKfd", "NotTheGate", "DeviceLost"] {
        let without = page.replace(&format!("`{reason}`"), "");
        assert!(unexplained(&without).contains(&reason.to_owned()));
    }
}
