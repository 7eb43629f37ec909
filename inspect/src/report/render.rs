//! The report as text. The table and Markdown forms share their sections.

use std::fmt::{Display, Write};

use comfy_table::{Table, presets};
use rocm_contract::{
    group_ids,
    text::{is_unprintable, some_of},
    vitals::BadPages,
};

use super::schema::{Device, ErrorCounts, Fingerprint, Report, ReportedToolchain, SourceStatus};

/// Rows under a header or, with no header, a list.
struct Section {
    title: &'static str,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

impl Report {
    pub fn to_json(&self) -> serde_json::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    pub fn to_yaml(&self) -> Result<String, impl std::error::Error + Send + Sync + use<>> {
        serde_saphyr::to_string(self)
    }

    pub fn to_table(&self) -> String {
        let sections: Vec<String> = sections(self).map(|section| section.plain()).collect();
        sections.join("\n")
    }

    pub fn to_markdown(&self) -> String {
        let title = "# ROCm contract\n".to_owned();
        sections(self).fold(title, |page, section| page + "\n" + &section.markdown())
    }
}

impl Section {
    fn new(
        title: &'static str,
        header: &'static [&'static str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            title,
            header,
            rows: rows.into_iter().collect(),
        }
    }

    /// Cells come from the node, so they may not steer a terminal.
    fn table(&self, escape: fn(String) -> String) -> Table {
        let mut table = Table::new();
        for row in &self.rows {
            table.add_row(
                row.iter()
                    .map(|cell| escape(cell.replace(is_unprintable, " "))),
            );
        }
        if !self.header.is_empty() {
            table.set_header(self.header);
        }
        table
    }

    fn plain(&self) -> String {
        let mut table = self.table(|cell| cell);
        table.load_style(presets::NOTHING);
        table
            .column_iter_mut()
            .for_each(|column| _ = column.set_padding((2, 0)));
        format!("{}\n{}\n", self.title, table.trim_fmt())
    }

    fn markdown(&self) -> String {
        let mut text = format!("## {}\n\n", self.title);
        if self.header.is_empty() {
            for row in &self.rows {
                _ = writeln!(
                    text,
                    "- {}",
                    escape_markdown(row.join(" ").replace(is_unprintable, " "))
                );
            }
            return text;
        }
        let mut table = self.table(escape_markdown);
        table.load_style(presets::ASCII_MARKDOWN);
        format!("{text}{table}\n")
    }
}

fn escape_markdown(cell: String) -> String {
    "\\`*[]<>|&~"
        .chars()
        .fold(cell, |cell, mark| cell.replace(mark, &format!("\\{mark}")))
}

fn shown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn yes_or_no(value: bool) -> &'static str {
    if value { "yes" } else { "no" }
}

#[expect(clippy::cast_precision_loss, reason = "shown to one decimal")]
fn gib(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}

fn sections(report: &Report) -> impl Iterator<Item = Section> {
    const DEVICES: &[&str] = &["#", "ID", "GFX", "NAME", "CUS", "VRAM", "WAVE", "NOTES"];
    const HARDWARE: &[&str] = &[
        "#",
        "NUMA",
        "LINKS",
        "VBIOS",
        "MEC FIRMWARE",
        "RAS UE/DE/CE",
        "POWER",
        "TEMPERATURE",
    ];
    const HEALTH: &[&str] = &[
        "#",
        "BAD PAGES",
        "PCIE",
        "AER UE/CE",
        "XGMI UP/DOWN",
        "RESETS",
        "THROTTLED",
    ];
    const TOOLCHAINS: &[&str] = &[
        "ROCM", "HIP", "CLANG", "BLAS", "PATH", "HEADERS", "SELECTED",
    ];
    const FINGERPRINTS: &[&str] = &["FINGERPRINT", "GFX", "DEVICES", "HIP"];
    let problems = report
        .problems
        .iter()
        .map(|problem| vec![problem.reason.clone(), problem.message.clone()]);
    let devices = report.devices.iter().enumerate();
    let says_something = |row: &Vec<String>| row[1..].iter().any(|cell| cell != "-");
    let hardware = devices.clone().map(hardware_row).filter(says_something);
    let health = devices.clone().map(health_row).filter(says_something);
    let toolchains = report.toolchains.iter().map(toolchain_row);
    let fingerprints = report.fingerprints.iter().map(fingerprint_row);
    let labels = report
        .labels
        .iter()
        .map(|(key, value)| vec![format!("{key}={value}")]);
    let item = |text: &str| vec![text.trim().to_owned()];
    let without_rocm = report.without_rocm.split_inclusive(". ").map(item);
    let not_claimed = report.not_claimed.iter().copied().map(item);
    [
        Section::new("Node", &[], summary_rows(report)),
        Section::new("Problems", &["REASON", "MESSAGE"], problems),
        Section::new("Devices", DEVICES, devices.map(device_row)),
        Section::new("Hardware", HARDWARE, hardware),
        Section::new("Health", HEALTH, health),
        Section::new("Toolchains", TOOLCHAINS, toolchains),
        Section::new("Fingerprints", FINGERPRINTS, fingerprints),
        Section::new("Labels", &[], labels),
        Section::new("Sources", &["FACTS", "FROM"], source_rows(report)),
        Section::new("Without ROCm", &[], without_rocm),
        Section::new("This report does not claim", &[], not_claimed),
    ]
    .into_iter()
    .filter(|section| !section.rows.is_empty())
}

fn summary_rows(report: &Report) -> [Vec<String>; 2] {
    let mut driver = shown(report.driver.version.as_ref());
    if report.driver.in_tree == Some(true) {
        driver += " (in-tree, so the kernel release)";
    }
    [
        vec!["Available:".into(), yes_or_no(report.available).into()],
        vec!["Driver:".into(), driver],
    ]
}

fn toolchain_row(toolchain: &ReportedToolchain) -> Vec<String> {
    vec![
        shown(toolchain.rocm_version.as_ref()),
        shown(toolchain.hip_version.as_ref()),
        shown(toolchain.clang_version.as_ref()),
        shown(toolchain.blas_version.as_ref()),
        shown(toolchain.path.as_ref()),
        shown(toolchain.headers.map(yes_or_no)),
        yes_or_no(toolchain.selected).to_owned(),
    ]
}

fn fingerprint_row(one: &Fingerprint) -> Vec<String> {
    vec![
        one.fingerprint.clone(),
        one.platform.gfx.clone(),
        one.device_count.to_string(),
        one.toolchain.hip_version.clone(),
    ]
}

fn device_row((index, device): (usize, &Device)) -> Vec<String> {
    let pools = device.unified_memory.iter().flat_map(|pools| {
        let named = [
            ("carve-out", pools.carve_out_bytes),
            ("GTT", pools.gtt_bytes),
        ];
        named.map(|(pool, bytes)| Some(format!("{pool} {}", gib(bytes?))))
    });
    let notes = [
        device.selected.then(|| "selected".to_owned()),
        device.hardware_gfx.map(|own| format!("really {own}")),
        device.partition_mode.clone(),
        device.asleep.map(|_| "asleep".to_owned()),
        device
            .virtual_function
            .map(|_| "virtual function".to_owned()),
        (!device.eligible).then(|| "not eligible".to_owned()),
        device
            .unified_memory
            .as_ref()
            .map(|_| "integrated".to_owned()),
    ];
    vec![
        index.to_string(),
        shown(
            device
                .id
                .as_ref()
                .or(device.pci_address.as_ref())
                .or(device.pci_location.as_ref()),
        ),
        shown(device.gfx.as_ref()),
        shown(device.name.as_ref()),
        shown(device.compute_units),
        shown(device.vram_bytes.map(gib)),
        shown(device.wavefront_size),
        notes
            .into_iter()
            .chain(pools)
            .flatten()
            .collect::<Vec<_>>()
            .join(", "),
    ]
}

fn hardware_row((index, device): (usize, &Device)) -> Vec<String> {
    let links = device
        .links
        .iter()
        .map(|(kind, peers)| format!("{} {kind}", peers.len()));
    let total = |count: fn(&ErrorCounts) -> u64| {
        device.ras.values().map(count).fold(0, u64::saturating_add)
    };
    let errors = format!(
        "{}/{}/{}",
        total(|counts| counts.uncorrectable),
        total(|counts| counts.deferred.unwrap_or(0)),
        total(|counts| counts.correctable)
    );
    vec![
        index.to_string(),
        shown(device.numa_node),
        shown(links.reduce(|all, next| format!("{all}, {next}"))),
        shown(device.vbios.as_ref()),
        shown(device.firmware.get("mec")),
        shown((!device.ras.is_empty()).then_some(errors)),
        shown(device.power_watts.map(|watts| format!("{watts:.0} W"))),
        shown(
            device
                .temperature_celsius
                .map(|degrees| format!("{degrees:.0} C")),
        ),
    ]
}

fn health_row((index, device): (usize, &Device)) -> Vec<String> {
    let vitals = &device.vitals;
    let periods = vitals
        .throttled_periods
        .map(|count| format!("{count} periods"));
    vec![
        index.to_string(),
        shown(vitals.bad_pages.map(BadPages::total)),
        shown(vitals.pcie),
        shown(
            vitals
                .aer
                .map(|aer| format!("{}/{}", aer.uncorrected, aer.corrected)),
        ),
        shown(
            vitals
                .xgmi_links
                .map(|links| format!("{}/{}", links.up, links.down)),
        ),
        shown(vitals.resets),
        shown(periods.as_deref().or(vitals.throttled.map(yes_or_no))),
    ]
}

fn source_rows(report: &Report) -> Vec<Vec<String>> {
    let driver = report
        .driver
        .source
        .iter()
        .map(|source| vec!["driver version".to_owned(), source.clone()]);
    let devices = group_ids(
        report
            .devices
            .iter()
            .enumerate()
            .map(|(at, one)| (at.to_string(), &one.sources)),
    );
    let devices = devices
        .into_iter()
        .map(|(from, at)| vec![format!("device {}", some_of(at)), from.join("; ")]);
    let toolchains = report.toolchains.iter().map(|one| {
        vec![
            format!(
                "toolchain {}",
                shown(one.hip_version.as_ref().or(one.rocm_version.as_ref()))
            ),
            one.sources.join("; "),
        ]
    });
    let origins = report.sources.iter().map(|source| {
        let origin = match source.status {
            SourceStatus::Read => source.origin.clone(),
            SourceStatus::Failed => format!("{} (failed)", source.origin),
            SourceStatus::NotInstalled => "not installed".to_owned(),
        };
        vec![source.name.clone(), origin]
    });
    driver
        .chain(devices)
        .chain(toolchains)
        .chain(origins)
        .collect()
}
