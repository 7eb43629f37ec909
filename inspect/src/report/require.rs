//! The `--require-*` checks.

use rocm_contract::{node::Problem, text::some_of};
use rocm_host::installs::with_major_version;

use super::schema::Report;

#[derive(Debug)]
pub struct Requirements {
    pub rocm: Option<String>,
    pub hip_patch: Option<u32>,
    pub device: Option<String>,
}

#[derive(Default)]
pub struct Unmet {
    pub warnings: Vec<Problem>,
    pub failures: Vec<Problem>,
}

impl Requirements {
    pub fn check(&self, report: &Report) -> Unmet {
        let mut unmet = Unmet::default();
        if let Some(wanted) = &self.rocm {
            unmet.check_rocm(report, wanted);
        }
        if let Some(wanted) = self.hip_patch {
            unmet.check_hip_patch(report, wanted);
        }
        if let Some(wanted) = &self.device {
            unmet.check_device(report, wanted);
        }
        unmet
    }
}

impl Unmet {
    fn fail(&mut self, message: String) {
        self.failures
            .push(Problem::new("RequirementNotMet", message));
    }

    fn check_rocm(&mut self, report: &Report, wanted: &str) {
        let versions = report
            .toolchains
            .iter()
            .map(|one| one.rocm_version.as_deref());
        let selected = versions.clone().next().flatten();
        match with_major_version([selected], wanted).zip(selected) {
            Some((matched, _)) if matched.exact => {}
            Some((_, found)) => self.warnings.push(Problem::new(
                "RocmVersionDiffers",
                format!(
                    "ROCm {wanted} is required; using {found}, which has the same major version"
                ),
            )),
            None => {
                let others = some_of(versions.flatten());
                let others = if others.is_empty() { "none" } else { &others };
                self.fail(format!("ROCm {wanted} is required, and no install has its major version; found {others}"));
            }
        }
    }

    fn check_hip_patch(&mut self, report: &Report, wanted: u32) {
        let selected = report.toolchains.first();
        let found = selected.and_then(|toolchain| toolchain.hip_version.as_deref());
        let patch = found.and_then(|version| version.rsplit('.').next()?.parse().ok());
        if patch != Some(wanted) {
            let found = found.unwrap_or("unknown");
            self.fail(format!(
                "HIP patch {wanted} is required; the HIP version is {found}"
            ));
        }
    }

    fn check_device(&mut self, report: &Report, wanted: &str) {
        let primary = report.devices.iter().filter(|device| device.selected);
        let names: Vec<&String> = primary
            .flat_map(|one| one.name.iter().chain(&one.gfx))
            .collect();
        if !names.iter().any(|name| has_words(name, wanted)) {
            let found = if names.is_empty() {
                "unknown or absent".to_owned()
            } else {
                some_of(names)
            };
            self.fail(format!(
                "the device {wanted} is required; the primary device is {found}"
            ));
        }
    }
}

/// Whole words, so that "MI250" is not "MI250X", nor "gfx110" "gfx1101".
fn has_words(name: &str, wanted: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let wanted = words(wanted);
    !wanted.is_empty() && words(name).windows(wanted.len()).any(|run| run == wanted)
}
