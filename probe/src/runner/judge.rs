//! What the compiler's answer means for a case, given what was expected of it.

use std::path::PathBuf;

use rocm_gpu::Result;

use super::batch::Built;
use crate::suite::harness::{Expectation, Outcome, Status};

/// Calls `run` if the case built and should have.
pub fn judge(
    expectation: Expectation,
    built: Built,
    run: impl FnOnce(PathBuf) -> Result<Outcome>,
) -> Result<Outcome> {
    use Expectation::{Invalid, Unsupported, Verified};
    Ok(match (expectation, built) {
        (_, Built::Impossible(error)) if error.is_inconclusive() => return Err(error),
        (_, Built::Impossible(error)) => {
            Outcome::failed(format!("the compiler fails on this target: {error}"))
        }
        (Verified, Built::Code(code)) => run(code)?,
        (Verified, Built::Refused(message)) => {
            Outcome::failed(format!("does not compile: {message}"))
        }
        (Unsupported, Built::Code(_)) => {
            Outcome::failed("expected to be unsupported, but it builds: promote the case")
        }
        (Invalid, Built::Code(_)) => {
            Outcome::failed("expected to be invalid, but it builds: promote the case")
        }
        (Unsupported, Built::Refused(message)) => Outcome::new(Status::Unsupported, message),
        (Invalid, Built::Refused(message)) => Outcome::new(Status::Invalid, message),
        // LLVM refuses an instruction that the target lacks by aborting.
        (Unsupported, Built::Fatal(error)) => {
            Outcome::new(Status::Unsupported, format!("the compiler {error}"))
        }
        (Verified | Invalid, Built::Fatal(error)) => {
            Outcome::failed(format!("the compiler {error}"))
        }
    })
}

#[cfg(test)]
mod tests {
    use rocm_gpu::Error;

    use super::*;

    fn judged(expectation: Expectation, built: Built) -> Result<Outcome> {
        judge(expectation, built, |_| Ok(Outcome::new(Status::Pass, "")))
    }

    #[test]
    fn a_case_that_builds_against_expectation_asks_to_be_promoted() {
        for expectation in [Expectation::Unsupported, Expectation::Invalid] {
            let outcome = judged(expectation, Built::Code("code".into())).unwrap();
            assert_eq!(
                (outcome.status, outcome.detail.contains("promote")),
                (Status::Fail, true)
            );
        }
    }

    #[test]
    fn a_dead_compiler_is_no_refusal_and_a_full_disk_no_failure() {
        let dead = judged(
            Expectation::Invalid,
            Built::Impossible(Error::Crashed("signal 11".into())),
        );
        assert_eq!(dead.unwrap().status, Status::Fail);
        assert!(
            judged(
                Expectation::Verified,
                Built::Impossible(Error::Exhausted("disk".into()))
            )
            .is_err()
        );
        assert_eq!(
            judged(Expectation::Verified, Built::Refused("no".into()))
                .unwrap()
                .status,
            Status::Fail
        );
    }
}
