//! Keeps `docs/cases.md` in step with the declarations, and with what runs. `UPDATE_DOCS=1` rewrites it.

use std::{collections::BTreeSet, env, fmt::Write, fs, path::Path, process::Command};

use rocm_gpu::Target;
use rocm_probe::{
    record::Record,
    suite::{
        self, SUITE_VERSION,
        harness::{Case, Expectation, Status, Tolerance},
    },
};
use serde_json::Value;

use crate::{
    kernels::RUNS,
    support::{self, probe, repository, simulated, text},
};

const UPDATE: &str = "UPDATE_DOCS=1 cargo test -p rocm-probe --all-features --test probe case_list";

const INTRODUCTION: &str = "\
[The probe](probe.md) explains how cases run and how to add one.

The last column says where each case has passed. For a case that the compiler must refuse, it says where that happened:

| Place | Meaning |
|---|---|
| simulator | Real ROCm 6.3.3 on simulated gfx90a, gfx942, gfx1030, gfx1100, gfx1101 and gfx1201, or on those named, as run by that command |
| H100 | An NVIDIA H100 through CUDA, as [its record](records/h100.json) shows for this version of the case |
| Vulkan | The case's WGSL twin on lavapipe, as run by that command |
";

/// The names of the cases that did as declared, in each place.
struct Places {
    simulated: Vec<(&'static str, BTreeSet<String>)>,
    cuda: BTreeSet<String>,
    vulkan: BTreeSet<String>,
}

fn passed(lines: &[Value]) -> BTreeSet<String> {
    let did_as_declared = |line: &&Value| ["pass", "invalid"].contains(&text(line, "status"));
    lines
        .iter()
        .filter(did_as_declared)
        .map(|line| text(line, "name").to_owned())
        .collect()
}

/// `conformance` leaves the crossover's case out, and this command fails unless that passes.
fn crossover_passed(command: &mut Command) -> String {
    support::stdout(command.args(["--crossover-budget", "0.01"]), 0);
    suite::CROSSOVER.name.to_owned()
}

impl Places {
    fn by_running(record: &Path) -> Self {
        let mut simulated_places = Vec::new();
        for (&gfx, lines) in RUNS.iter() {
            let mut names = passed(lines);
            names.insert(crossover_passed(&mut simulated(&[gfx], "crossover")));
            if gfx == "gfx942" {
                let two_gpus = &mut simulated(
                    &["mi300x"],
                    "conformance --case api.copy-peer --case link.peer-*",
                );
                names.extend(passed(&support::suite(two_gpus, 0).0));
            }
            simulated_places.push((gfx, names));
        }
        let mut vulkan = passed(&support::suite(&mut probe("conformance --backend vulkan"), 0).0);
        vulkan.insert(crossover_passed(&mut probe("crossover --backend vulkan")));
        let record: Record = serde_json::from_slice(&fs::read(record).unwrap()).unwrap();
        let on_cuda = record.cases.into_iter().filter(|entry| {
            let is_current =
                suite::named(&entry.name).is_some_and(|case| case.hash() == entry.hash);
            is_current && matches!(entry.status, Status::Pass | Status::Invalid)
        });
        Self {
            simulated: simulated_places,
            cuda: on_cuda.map(|entry| entry.name).collect(),
            vulkan,
        }
    }

    fn of(&self, case: &Case) -> String {
        let on_target = self
            .simulated
            .iter()
            .filter(|(_, names)| names.contains(case.name));
        let targets: Vec<&str> = on_target.map(|(gfx, _)| *gfx).collect();
        let mut places = match targets.len() {
            0 => Vec::new(),
            all if all == self.simulated.len() => vec!["simulator".to_owned()],
            _ => vec![format!("simulator ({})", targets.join(", "))],
        };
        for (names, place) in [(&self.cuda, "H100"), (&self.vulkan, "Vulkan")] {
            places.extend(names.contains(case.name).then(|| place.to_owned()));
        }
        places.join(", ")
    }
}

fn row(case: &Case, places: &Places) -> String {
    let mut targets = ["gfx90a", "gfx1100"]
        .iter()
        .map(|name| name.parse::<Target>().unwrap());
    let plan = targets
        .find(|target| case.expectation(target) == Expectation::Verified)
        .and_then(|target| case.plan(&target));
    let types = plan
        .as_ref()
        .map(|plan| plan.data_types().join(", "))
        .unwrap_or_default();
    let features = case
        .features
        .iter()
        .map(|feature| feature.name().to_owned());
    let needs: Vec<_> = features
        .chain(case.wave_size.map(|lanes| format!("wave{lanes}")))
        .collect();
    let tolerance = match case.tolerance {
        Tolerance::Exact => plan.map_or("", |_| "exact").to_owned(),
        other => format!("{other}. {}", case.justification),
    };
    let cells = [
        format!("`{}`", case.name),
        case.about.into(),
        types,
        needs.join(", "),
        tolerance,
        places.of(case),
    ];
    format!(
        "| {} |\n",
        cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
    )
}

#[test]
#[cfg_attr(not(feature = "vulkan"), ignore = "the list covers Vulkan")]
fn the_list_of_cases_is_current() {
    let docs = repository().join("docs");
    let places = Places::by_running(&docs.join("records/h100.json"));
    let count = suite::all().count();
    let mut page = format!(
        "# Conformance cases\n\nSuite version {SUITE_VERSION} has {count} cases.\nGenerated by `{UPDATE}`.\n{INTRODUCTION}"
    );
    let all: Vec<_> = suite::all().collect();
    for group in all.chunk_by(|left, right| left.category() == right.category()) {
        let header = "| Case | Checks | Data | Needs | Tolerance | Has run on |\n|---|---|---|---|---|---|\n";
        write!(page, "\n## {}\n\n{header}", group[0].category()).unwrap();
        page.extend(group.iter().map(|case| row(case, &places)));
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(docs.join("cases.md"), &page).unwrap();
    }
    let is_current = fs::read_to_string(docs.join("cases.md")).unwrap() == page;
    assert!(is_current, "docs/cases.md is stale: run {UPDATE}");
}
