//! Why a review is not written.

use super::terms::TermsError;
use crate::output::count;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "no GPU has been tested under {0}, so there is no evidence to approve; see kubectl rocm status, \
         or give an acceptance record with -f"
    )]
    Untested(String),
    #[error(
        "{fingerprint} is revoked, which outweighs any approval. To lift that: kubectl delete rocmreview {names}"
    )]
    Revoked { fingerprint: String, names: String },
    #[error("{0} is revoked in the cluster that the file comes from")]
    RevokedElsewhere(String),
    #[error(
        "no GPU passes {fingerprint}: it fails {cases}. To accept those failures, add --waive {waivers}"
    )]
    Failing {
        fingerprint: String,
        cases: String,
        waivers: String,
    },
    #[error(
        "no GPU passes {0}, and not all of the failing cases are listed, so they cannot be waived"
    )]
    UnlistedFailures(String),
    #[error("no GPU passed a single case of {0}, which no waiver can make up for")]
    NothingPassed(String),
    #[error("{fingerprint}: {error}")]
    Terms {
        fingerprint: String,
        error: TermsError,
    },
    #[error("{} could not be approved, for the reasons above", count(*.0, "combination"))]
    LeftOut(usize),
    #[error("nothing was changed")]
    Declined,
    #[error("nothing was changed, since there is no terminal to ask on; add --yes to go ahead")]
    CannotAsk,
}
