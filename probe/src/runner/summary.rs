//! Turns outcomes into the evidence that the agent keeps.

use std::collections::BTreeSet;

use rocm_contract::{
    identity::short_digest,
    results::{Conformance, Failure},
};
use rocm_gpu::{Error, Result};

use crate::suite::{
    SUITE_VERSION,
    harness::{Case, Outcome, Status},
};

const FAILURES_WITH_DETAIL: usize = 3;

pub fn conformance(outcomes: &[(&Case, Outcome)]) -> Result<Conformance> {
    let with = |status| {
        outcomes
            .iter()
            .filter(move |(_, outcome)| outcome.status == status)
    };
    let failure = |(rank, (case, outcome)): (usize, &(&Case, Outcome))| Failure {
        case: case.name.into(),
        since: case.since,
        others_pass: false,
        detail: if rank < FAILURES_WITH_DETAIL {
            outcome.detail.chars().take(200).collect()
        } else {
            String::new()
        },
    };
    let failures: Vec<_> = with(Status::Fail).enumerate().map(failure).collect();
    if failures.is_empty() && !with(Status::Pass).any(|(case, _)| case.source().is_some()) {
        return Err(Error::Environment("no kernel ran".into()));
    }
    let features = |status| -> BTreeSet<_> {
        with(status)
            .flat_map(|(case, _)| case.features)
            .map(|feature| feature.name().to_owned())
            .collect()
    };
    let digested = |(case, outcome): &(&Case, Outcome)| {
        // Wrong output may differ on every run, and that is no further change.
        let checksum = outcome
            .checksum
            .clone()
            .filter(|_| case.deterministic && outcome.status == Status::Pass);
        // Whether a run had a second GPU, or room for a case, is no change in this one's answers.
        let status = match outcome.status {
            Status::Unsupported if case.is_optional => Status::Pass,
            status => status,
        };
        [
            case.name.to_owned(),
            status.to_string(),
            checksum.unwrap_or_default(),
        ]
    };
    Ok(Conformance {
        suite_version: SUITE_VERSION,
        passed: with(Status::Pass).count() as u32,
        failures,
        unlisted_failures: 0,
        features: features(Status::Pass)
            .difference(&features(Status::Fail))
            .cloned()
            .collect(),
        digest: short_digest("results/v1", outcomes.iter().flat_map(digested)),
        compiler_build: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::harness::{Feature, Plan};

    const KERNEL: Case =
        Case::kernel("f64.a", "", "", |_| Plan::threads(1)).needs(&[Feature::Fp64]);
    const API: Case = Case::api("api.a", "", |_| Ok(()));

    fn passed(checksum: &str) -> Outcome {
        Outcome {
            checksum: Some(checksum.into()),
            ..Outcome::new(Status::Pass, "")
        }
    }

    #[test]
    fn a_run_in_which_no_kernel_passed_is_no_evidence() {
        for status in [Status::Unsupported, Status::Assembled] {
            assert!(
                conformance(&[(&API, passed("")), (&KERNEL, Outcome::new(status, ""))]).is_err()
            );
        }
    }

    #[test]
    fn a_feature_is_proven_only_while_none_of_its_cases_fails() {
        assert_eq!(
            conformance(&[(&KERNEL, passed("a"))]).unwrap().features,
            ["fp64"]
        );
        assert!(
            conformance(&[(&KERNEL, passed("a")), (&KERNEL, Outcome::failed(""))])
                .unwrap()
                .features
                .is_empty()
        );
    }

    #[test]
    fn only_deterministic_checksums_move_the_digest() {
        let digest = |case, checksum| conformance(&[(case, passed(checksum))]).unwrap().digest;
        let unordered = KERNEL.order_dependent();
        assert_ne!(digest(&KERNEL, "a"), digest(&KERNEL, "b"));
        assert_eq!(digest(&unordered, "a"), digest(&unordered, "b"));
    }
}
