//! An acceptance record as evidence.

use anyhow::{Context, Result, ensure};
use rocm_contract::{
    evidence::Evidence,
    identity::Combination,
    results::{Conformance, Coverage, Crossover, Failure, Rates},
    seal,
};
use serde::Deserialize;
use serde_json::Value;

const VERSION: u32 = 1;

/// The part of a record that bears on a review.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    suite_version: u32,
    target: String,
    provider: String,
    combination: Option<Combination>,
    fingerprint: String,
    rates: Rates,
    crossover: String,
    coverage: Option<Coverage>,
    cases: Vec<Case>,
    digest: String,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    status: String,
}

pub fn evidence(saved: &Value) -> Result<Evidence> {
    let version = &saved["version"];
    ensure!(
        *version == VERSION,
        "the record's version is {version}, and this release reads version {VERSION}"
    );
    let record = Record::deserialize(saved).context("it is not a whole acceptance record")?;
    ensure!(
        record.digest == seal::digest(saved),
        "the record was changed after it was made; rocm-probe verify names the field"
    );
    let combination = record.combination.with_context(|| {
        let target = &record.target;
        format!(
            "the record is of {target}, and only an AMD GPU under ROCm has a combination to review"
        )
    })?;
    let (mut passed, mut failures) = (0, Vec::new());
    for case in record.cases {
        match case.status.as_str() {
            "pass" => passed += 1,
            "unsupported" | "invalid" => {}
            // A case that was only assembled proves nothing either.
            _ => failures.push(Failure {
                case: case.name,
                ..Failure::default()
            }),
        }
    }
    Ok(Evidence {
        fingerprint: record.fingerprint,
        combination,
        conformance: Conformance {
            suite_version: record.suite_version,
            passed,
            failures,
            ..Conformance::default()
        },
        coverage: record.coverage,
        crossover: Some(Crossover {
            label: record.crossover,
            provider: record.provider,
            curve: Vec::new(),
        }),
        rates: [record.rates].into_iter().collect(),
        record_digest: Some(record.digest),
        ..Evidence::default()
    })
}
