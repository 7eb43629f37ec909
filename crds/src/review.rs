//! `RocmReview`: a person's decision on one combination.

use kube::CustomResource;
use rocm_contract::review::{Decision, Review};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The combination and the decision on it. Neither can be edited: make another review.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocmcontract.io",
    version = "v1alpha1",
    kind = "RocmReview",
    shortname = "rocmr",
    category = "rocm"
)]
#[kube(
    status = "ReviewStatus",
    doc = "A person's approval or revocation of one device/compiler combination."
)]
#[kube(printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#)]
#[kube(
    printcolumn = r#"{"name":"Gfx","type":"string","jsonPath":".spec.combination.platform.gfx"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Driver","type":"string","jsonPath":".spec.combination.platform.driverVersion"}"#
)]
#[kube(
    printcolumn = r#"{"name":"HIP","type":"string","jsonPath":".spec.combination.toolchain.hipVersion"}"#
)]
#[kube(printcolumn = r#"{"name":"Nodes","type":"integer","jsonPath":".status.nodes"}"#)]
#[kube(printcolumn = r#"{"name":"GPUs","type":"integer","jsonPath":".status.gpus"}"#)]
#[kube(
    printcolumn = r#"{"name":"Created-By","type":"string","jsonPath":".spec.authorship.createdBy"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Changed-By","type":"string","jsonPath":".spec.authorship.changedBy"}"#
)]
#[kube(printcolumn = r#"{"name":"Expires","type":"string","jsonPath":".spec.expiresAt"}"#)]
#[kube(
    printcolumn = r#"{"name":"Changed","type":"date","priority":1,"jsonPath":".spec.authorship.changedAt"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Reviewer","type":"string","priority":1,"jsonPath":".spec.reviewer"}"#
)]
#[kube(printcolumn = r#"{"name":"Reason","type":"string","priority":1,"jsonPath":".spec.reason"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.fingerprint == oldSelf.fingerprint && self.combination == oldSelf.combination",
     "message": "a review's combination cannot be edited; make another review"},
    {"rule": "self.decision == oldSelf.decision",
     "message": "a review's decision cannot be edited; revoke with a review of its own, or delete the revocation"},
    {"rule": "self.decision == 'Approved' || !has(self.expiresAt)",
     "message": "a revocation cannot expire; it holds until it is deleted"},
]))]
pub struct ReviewSpec {
    #[serde(flatten)]
    pub review: Review,
}

/// What the review does at present. The operator writes it for people, and no GPU is opened or closed by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReviewStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Approved or Revoked if it is in force. Otherwise Waiting for another person, Expired, Overruled by a revocation, or Invalid.
    pub state: ReviewState,
    /// The state and its cause, in words.
    pub message: String,
    /// Nodes that have the combination.
    pub nodes: usize,
    /// GPUs that have the combination.
    pub gpus: usize,
    /// A few of the nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub example_nodes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReviewState {
    Approved,
    Revoked,
    Waiting,
    Expired,
    Overruled,
    #[default]
    Invalid,
}

/// What a stored review's spec counts for. One that cannot be read approves nothing, yet still revokes.
pub fn read_review(spec: &Value) -> (Option<Review>, Option<String>) {
    match Review::deserialize(spec) {
        Ok(review) if review.is_consistent() => (Some(review), None),
        Ok(review) => {
            let problem = format!(
                "its combination has the fingerprint {}, but spec.fingerprint names another",
                review.combination.fingerprint()
            );
            (Some(review), Some(problem))
        }
        Err(error) => {
            let fingerprint = spec["fingerprint"]
                .as_str()
                .filter(|_| spec["decision"] == "Revoked");
            let revocation = |fingerprint: &str| Review {
                fingerprint: fingerprint.to_owned(),
                decision: Decision::Revoked,
                ..Review::default()
            };
            (fingerprint.map(revocation), Some(error.to_string()))
        }
    }
}
