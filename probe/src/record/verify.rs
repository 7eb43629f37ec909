//! Checks a record, with no GPU.

use std::{collections::BTreeSet, fmt};

use rocm_contract::{seal, text::is_unprintable};
use rocm_gpu::{Backend, Target};
use serde_json::Value;

use super::{
    json::Plain,
    privacy::private_content,
    schema::{Record, VERSION, differential, manifest_hash, sample_count},
};
use crate::{
    crossover::{self, LEAST_SAMPLES, SIZES},
    suite::{
        self, SUITE_VERSION,
        harness::{Expectation, Status},
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub field: String,
    pub reason: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Both may quote the record, which must not be able to drive a terminal.
        f.write_str(&format!("{}: {}", self.field, self.reason).replace(is_unprintable, "?"))
    }
}

#[derive(Default)]
struct Violations(Vec<Violation>);

impl Violations {
    fn add(&mut self, field: impl Into<String>, reason: impl Into<String>) {
        self.0.push(Violation {
            field: field.into(),
            reason: reason.into(),
        });
    }

    fn unless(&mut self, holds: bool, field: impl Into<String>, reason: impl Into<String>) {
        if !holds {
            self.add(field, reason);
        }
    }
}

/// The record, or all that is wrong with it. Text that is not JSON at all is the outer error.
pub fn verify(
    text: &str,
    source: Option<&str>,
) -> serde_json::Result<Result<Record, Vec<Violation>>> {
    let only = |field: String, reason: String| Ok(Err(vec![Violation { field, reason }]));
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = match serde_path_to_error::deserialize(&mut reader) {
        Ok(Plain(value)) => reader.end().map(|()| value)?,
        Err(error) if blames_a_field(&error) => {
            return only(error.path().to_string(), error.inner().to_string());
        }
        Err(error) => return Err(error.into_inner()),
    };
    let version = &value["version"];
    if *version != VERSION {
        return only(
            "version".into(),
            format!("{version} is unknown: this release reads version {VERSION}"),
        );
    }
    let record: Record = match serde_path_to_error::deserialize(&value) {
        Ok(record) => record,
        Err(error) => return only(error.path().to_string(), error.inner().to_string()),
    };
    let mut violations = Violations::default();
    check_seals(&record, &value, &mut violations);
    check_source(&record, source, &mut violations);
    let target = check_identity(&record, &mut violations);
    check_cases(&record, target.as_ref(), &mut violations);
    check_coverage(&record, &mut violations);
    check_measurements(&record, &mut violations);
    for (path, leaf) in seal::leaves(&value) {
        if let Some(content) = leaf.as_str().and_then(private_content) {
            violations.add(path, format!("is private text: it seems to hold {content}"));
        }
    }
    Ok(if violations.0.is_empty() {
        Ok(record)
    } else {
        Err(violations.0)
    })
}

// Some tools write NaN and Infinity, which JSON lacks. That is a bad error figure, not an unreadable file.
fn blames_a_field(error: &serde_path_to_error::Error<serde_json::Error>) -> bool {
    error.inner().is_data()
        || (error.inner().is_syntax() && error.path().to_string().ends_with("maxAbsError"))
}

fn check_seals(record: &Record, value: &Value, violations: &mut Violations) {
    let now = seal::seals(value);
    for path in now
        .keys()
        .chain(record.seals.keys())
        .collect::<BTreeSet<_>>()
    {
        match (record.seals.get(path), now.get(path)) {
            (None, _) => violations.add(path, "was added after the record was made"),
            (_, None) => violations.add(path, "was removed after the record was made"),
            (was, is) => violations.unless(was == is, path, "was edited after the record was made"),
        }
    }
    violations.unless(
        record.digest == seal::digest(value),
        "digest",
        "does not match the record's content",
    );
}

fn check_source(record: &Record, wanted: Option<&str>, violations: &mut Violations) {
    let Some(wanted) = wanted else { return };
    let commit = record.source_commit.as_deref().unwrap_or("unknown");
    violations.unless(
        commit.starts_with(wanted) && !commit.ends_with("-dirty"),
        "sourceCommit",
        format!("is {commit}, not {wanted}"),
    );
}

fn check_identity(record: &Record, violations: &mut Violations) -> Option<Target> {
    let parts = record
        .target
        .strip_prefix("gpu:")
        .and_then(|rest| rest.split_once('/'));
    let target = parts.and_then(|(vendor, name)| {
        name.parse::<Target>()
            .ok()
            .filter(|target| match target.backend() {
                Backend::Hip => vendor == "amd",
                Backend::Cuda => vendor == "nvidia",
                Backend::Vulkan | Backend::Metal => true,
            })
    });
    let Some(target) = target else {
        violations.add(
            "target",
            "is not a vendor's target, such as gpu:amd/gfx1151",
        );
        return None;
    };
    let (backend, provider) = (target.backend(), record.provider);
    violations.unless(
        provider.runs_on(backend),
        "provider",
        format!(
            "{} does not go with the target {}",
            provider.name(),
            record.target
        ),
    );
    violations.unless(
        record.combination.is_some() == (backend == Backend::Hip),
        "combination",
        "belongs to HIP targets, and only to them",
    );
    if let Some(combination) = record
        .combination
        .as_ref()
        .filter(|found| found.toolchain.gfx_override.is_none())
    {
        violations.unless(
            combination.platform.gfx == target.processor(),
            "target",
            "is not the combination's",
        );
    }
    violations.unless(
        record.fingerprint == record.own_fingerprint(backend),
        "fingerprint",
        "does not name this record's device and software",
    );
    let absent = &record.vendor_absent;
    violations.unless(
        absent.by_name == "not-available" && absent.auto == "cpu/absent",
        "vendorAbsent",
        "should be not-available and cpu/absent",
    );
    Some(target)
}

/// A record answers for the cases of its own suite version, so it stays valid as later releases add more.
fn check_cases(record: &Record, target: Option<&Target>, violations: &mut Violations) {
    violations.unless(record.suite_version > 0, "suiteVersion", "is zero");
    violations.unless(
        record.manifest_hash == manifest_hash(&record.cases),
        "manifestHash",
        "does not match the cases",
    );
    for entry in &record.cases {
        let field = format!("cases[{}]", entry.name);
        violations.unless(entry.status != Status::Fail, &field, "failed");
        violations.unless(
            entry.status != Status::Assembled,
            &field,
            "was only assembled",
        );
    }
    for case in suite::all().filter(|case| case.since <= record.suite_version) {
        let field = format!("cases[{}]", case.name);
        let Some(entry) = record.cases.iter().find(|entry| entry.name == case.name) else {
            violations.add(field, "is missing");
            continue;
        };
        // What a target is expected to support is known only for this release's suite.
        if let Some(target) = target.filter(|_| record.suite_version == SUITE_VERSION) {
            let excused = matches!(entry.status, Status::Unsupported | Status::Invalid);
            let must_run = case.expectation(target) == Expectation::Verified && !case.is_optional;
            violations.unless(
                !(excused && must_run),
                field,
                format!("did not run, though {target} supports it"),
            );
        }
    }
}

fn check_coverage(record: &Record, violations: &mut Violations) {
    if record.suite_version < 2 {
        return;
    }
    violations.unless(record.seed.is_some(), "seed", "is missing");
    let Some(coverage) = record.coverage else {
        return violations.add("coverage", "is missing");
    };
    let passed = |category: &str| {
        let mut cases = record.cases.iter();
        cases.any(|case| case.name.starts_with(category) && case.status == Status::Pass)
    };
    let (units, vram) = (coverage.units_tested, coverage.vram_tested_bytes);
    for (field, agrees) in [
        (
            "coverage.unitsTested",
            units == coverage.units_total || (units == 0 && !passed("chip.")),
        ),
        (
            "coverage.vramTestedBytes",
            vram <= coverage.vram_total_bytes && (vram > 0 || !passed("vram.")),
        ),
    ] {
        violations.unless(
            agrees,
            field,
            "does not go with the total and the cases that passed",
        );
    }
}

fn check_measurements(record: &Record, violations: &mut Violations) {
    let measurements = &record.measurements;
    violations.unless(
        measurements.len() >= 2,
        "measurements",
        "has fewer than two sizes",
    );
    for (at, measured) in measurements.iter().enumerate() {
        let field = |name: &str| format!("measurements[{at}].{name}");
        violations.unless(
            SIZES.get(at) == Some(&measured.n),
            field("n"),
            "is not the next size",
        );
        check_error(
            measured.n,
            measured.max_abs_error,
            field("maxAbsError"),
            violations,
        );
        let cpu_is_excused = crossover::answer_is_clear(&measurements[..at]);
        violations.unless(
            measured.cpu.is_some() || cpu_is_excused,
            field("cpu"),
            "is missing before the answer is clear",
        );
        let gpu = [
            ("gpuWithCopies", measured.gpu_with_copies),
            ("gpuResident", measured.gpu_resident),
        ];
        for (name, timing) in measured.cpu.map(|cpu| ("cpu", cpu)).into_iter().chain(gpu) {
            violations.unless(
                timing.median_ns > 0,
                field(&format!("{name}.medianNs")),
                "is a zero time",
            );
            violations.unless(
                timing.samples as usize >= LEAST_SAMPLES,
                field(&format!("{name}.samples")),
                "is too few",
            );
        }
    }
    let label = crossover::label(measurements);
    violations.unless(
        record.crossover == label,
        "crossover",
        format!("the measurements give {label}"),
    );
    check_error(
        record.differential.size,
        record.differential.max_abs_error,
        "differential.maxAbsError".into(),
        violations,
    );
    let derived = [
        (
            "differential",
            record.differential == differential(measurements),
        ),
        (
            "sampleCount",
            record.sample_count == sample_count(measurements),
        ),
        (
            "rates.gemmMflops",
            record.rates.gemm_mflops == crossover::peak_mflops(measurements),
        ),
    ];
    for (field, agrees) in derived {
        violations.unless(agrees, field, "is not what the measurements give");
    }
    violations.unless(
        record.rates.launch_ns != Some(0),
        "rates.launchNs",
        "is a zero time",
    );
}

fn check_error(n: u32, error: f64, field: String, violations: &mut Violations) {
    let limit = crossover::error_limit(n);
    violations.unless(
        (0.0..=limit).contains(&error),
        field,
        format!("is {error:e}, and at most {limit:.2e} is allowed"),
    );
}
