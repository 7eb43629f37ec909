//! Another cluster's contracts, reviews and matrix.

use anyhow::{Context, Result, bail, ensure};
use rocm_contract::{
    evidence::Evidence,
    identity::{Combination, HOST_TOOLCHAIN},
    matrix::{Matrix, Row},
    node::NodeReport,
    results::{Conformance, Failure},
    review::Decision,
    verdict::Verdict,
};
use rocm_crds::read_review;
use serde::Deserialize;
use serde_json::Value;

use super::Imported;

impl Imported {
    pub(super) fn add_contract(&mut self, file: &str, spec: &Value) -> Result<()> {
        let report = NodeReport::deserialize(spec).context("a contract in it cannot be read")?;
        for found in report.evidence {
            let mut closed = report.closed.iter().chain(&report.would_close);
            if closed.any(|gpus| {
                gpus.reason == Verdict::Revoked && gpus.message.contains(&found.fingerprint)
            }) {
                self.revoked.insert(found.fingerprint.clone());
            }
            self.add_results(file, found)?;
        }
        Ok(())
    }

    pub(super) fn add_review(&mut self, spec: &Value) -> Result<()> {
        let review = match read_review(spec) {
            (Some(review), None) => review,
            (_, problem) => bail!("a review in it is invalid: {}", problem.unwrap_or_default()),
        };
        let name = review.toolchain_name.clone();
        self.combinations.insert((review.combination.clone(), name));
        match review.decision {
            Decision::Approved => self.approvals.push(review),
            Decision::Revoked => _ = self.revoked.insert(review.fingerprint),
        }
        Ok(())
    }

    pub(super) fn add_matrix(&mut self, file: &str, saved: &Value) -> Result<()> {
        let matrix = Matrix::deserialize(saved).context("its matrix cannot be read")?;
        ensure!(
            matrix.omitted_rows == 0,
            "its matrix lacks some rows; save the whole of it with kubectl rocm matrix -o json"
        );
        for row in matrix.rows {
            if row.verdict == Verdict::Revoked {
                self.revoked.extend(row.fingerprint.clone());
            }
            if let Some(found) = best_results(row) {
                self.add_results(file, found)?;
            }
        }
        Ok(())
    }
}

/// Those of the row's best GPU, if any was tested.
fn best_results(row: Row) -> Option<Evidence> {
    let (passed, total) = row.conformance.as_ref()?.split_once('/')?;
    let passed: u32 = passed.parse().ok()?;
    let failed = total.parse::<u32>().ok()?.checked_sub(passed)?;
    // The row lists cases that any GPU failed. They are the best one's only if the counts agree.
    let are_listed = row.failed_cases.len() == failed as usize;
    let listed = row.failed_cases.into_iter().filter(|_| are_listed);
    let failure = |case| Failure {
        case,
        ..Failure::default()
    };
    let mut names = row.toolchain_names;
    let name = names.take(HOST_TOOLCHAIN).or_else(|| names.pop_first());
    Some(Evidence {
        fingerprint: row.fingerprint?,
        toolchain_name: name.unwrap_or_default(),
        combination: Combination::new(&row.platform, &row.toolchain?),
        conformance: Conformance {
            suite_version: row.suite_version.unwrap_or(1),
            passed,
            failures: listed.map(failure).collect(),
            unlisted_failures: if are_listed { 0 } else { failed },
            features: row.features,
            digest: String::new(),
            compiler_build: row.compiler_build,
        },
        crossover: row.crossover,
        ..Evidence::default()
    })
}
