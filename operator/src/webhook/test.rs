//! Lets `helm test` see that the API server reaches us. It creates a ConfigMap with this label, as a dry run.

use axum::Json;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, core::admission::AdmissionReview};
use rocm_daemon::call::add;
use serde_json::json;

use super::reply::{self, Reply};

pub const LABEL: &str = "rocmcontract.io/webhook-test";
pub const ANSWERED: &str = "answered";

/// It is called as a mutating webhook and then as a validating one, which has nothing left to change.
pub async fn answer(Json(review): Json<AdmissionReview<ConfigMap>>) -> Reply {
    let (request, object) = reply::open(review)?;
    let label = object.labels().get(LABEL);
    let mut patch = Vec::new();
    if label.is_some_and(|label| label != ANSWERED) {
        patch.push(add(&["metadata", "labels", LABEL], json!(ANSWERED)));
    }
    reply::allow((&request).into(), patch)
}
