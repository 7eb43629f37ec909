//! An approval's waivers and expiry: those that it had, and what the command changes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rocm_contract::review::Review;

use super::expiry::{Expiry, ExpiryError};

const MAX_WAIVERS: usize = 256;

/// What the command asks for. What it does not mention stays as it was.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub waive: BTreeSet<String>,
    pub unwaive: BTreeSet<String>,
    pub expiry: Option<Expiry>,
}

/// The terms that the approval will have.
pub struct Settled {
    pub waived_cases: Vec<String>,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TermsError {
    #[error(transparent)]
    Expiry(#[from] ExpiryError),
    #[error("the approval ended at {0}; to renew it, give --expires WHEN or --expires never")]
    Ended(Timestamp),
    #[error("{0} is not waived, so --unwaive cannot end its waiver")]
    NotWaived(String),
    #[error("a review can waive at most {MAX_WAIVERS} cases")]
    TooManyWaivers,
}

impl Terms {
    /// These terms laid over those of the `earlier` approval, if there is one. `others` may waive further cases.
    pub(super) fn over(
        &self,
        earlier: Option<&Review>,
        others: &[&Review],
        now: Timestamp,
    ) -> Result<Settled, TermsError> {
        let mut waived_cases = self.waive.clone();
        waived_cases.extend(earlier.iter().flat_map(|one| one.waived_cases.clone()));
        for case in &self.unwaive {
            let is_anothers = others.iter().any(|one| one.waived_cases.contains(case));
            if !waived_cases.remove(case) && !is_anothers {
                return Err(TermsError::NotWaived(case.clone()));
            }
        }
        if waived_cases.len() > MAX_WAIVERS {
            return Err(TermsError::TooManyWaivers);
        }
        let expires_at = match (self.expiry, earlier.and_then(|review| review.expires_at)) {
            (Some(expiry), _) => expiry.seen_from(now)?,
            (None, Some(end)) if end <= now => return Err(TermsError::Ended(end)),
            (None, kept) => kept,
        };
        Ok(Settled {
            waived_cases: waived_cases.into_iter().collect(),
            expires_at,
        })
    }

    /// `other` cut down to what these terms take away, if it would outlast them. `own` is the approval that they gave.
    pub(super) fn narrow(&self, other: &Review, own: &Review) -> Option<Review> {
        let mut narrowed = other.clone();
        narrowed
            .waived_cases
            .retain(|case| !self.unwaive.contains(case));
        if let (Some(_), Some(end)) = (self.expiry, own.expires_at) {
            narrowed.expires_at = Some(other.expires_at.map_or(end, |theirs| theirs.min(end)));
        }
        (narrowed != *other).then(|| Review {
            reviewer: own.reviewer.clone(),
            reason: own.reason.clone(),
            authorship: own.authorship.clone(),
            ..narrowed
        })
    }
}
