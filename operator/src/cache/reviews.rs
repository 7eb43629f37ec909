//! Reviews with their status, for the reconciler that writes it.

use kube::{Resource, api::ObjectMeta};
use rocm_contract::review::Review;
use rocm_crds::{ReviewStatus, RocmReview, read_review};
use serde::Deserialize;
use serde_json::Value;

/// A review as it is parsed, whatever its spec holds.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = RocmReview)]
pub struct SlimReview {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    status: Value,
}

pub struct CachedReview {
    pub version: Option<String>,
    pub generation: Option<i64>,
    pub review: Option<Review>,
    /// Why it approves nothing.
    pub problem: Option<String>,
    pub status: Option<ReviewStatus>,
}

impl From<SlimReview> for CachedReview {
    fn from(stored: SlimReview) -> Self {
        let (review, problem) = read_review(&stored.spec);
        Self {
            version: stored.metadata.resource_version,
            generation: stored.metadata.generation,
            review,
            problem,
            status: ReviewStatus::deserialize(stored.status).ok(),
        }
    }
}
