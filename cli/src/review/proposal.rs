//! A decision on one combination that has not been written yet.

use rocm_contract::review::Review;
use rocm_crds::{ReviewSpec, RocmReview};

#[derive(Clone, Debug)]
pub struct Proposal {
    pub name: String,
    pub review: Review,
    /// Other approvals, by name, as they must be for narrower terms to take effect.
    pub narrowed: Vec<(String, Review)>,
}

impl Proposal {
    /// Each review to write, with its name.
    pub fn writes(&self) -> impl Iterator<Item = (&String, &Review)> {
        let narrowed = self.narrowed.iter().map(|(name, review)| (name, review));
        [(&self.name, &self.review)].into_iter().chain(narrowed)
    }

    pub fn resource(&self) -> RocmReview {
        resource(&self.name, &self.review)
    }
}

pub fn resource(name: &str, review: &Review) -> RocmReview {
    let review = review.clone();
    RocmReview::new(name, ReviewSpec { review })
}
