//! Taking an `AdmissionReview` apart, and answering it.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use json_patch::PatchOperation;
use k8s_openapi::ByteString;
use kube::{
    Resource,
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use rocm_daemon::call::CallError;
use serde_json::{Value, json};

pub type Reply = Result<Json<Value>, Error>;

/// No decision could be made. The webhook's failure policy then makes it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the review has no request, or the request no object or user")]
    Incomplete,
    #[error(transparent)]
    Api(#[from] CallError),
    #[error("writing the patch: {0}")]
    Patch(#[from] serde_json::Error),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        tracing::warn!(error = %self, "answering an admission review");
        let code = match self {
            Self::Incomplete => StatusCode::BAD_REQUEST,
            Self::Api(_) | Self::Patch(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (code, self.to_string()).into_response()
    }
}

/// The request, and its object taken out of it.
pub fn open<K: Resource>(review: AdmissionReview<K>) -> Result<(AdmissionRequest<K>, K), Error> {
    let mut request: AdmissionRequest<K> = review.try_into().map_err(|_| Error::Incomplete)?;
    let object = request.object.take().ok_or(Error::Incomplete)?;
    Ok((request, object))
}

pub fn allow(response: AdmissionResponse, patch: Vec<PatchOperation>) -> Reply {
    let mut review = json!(response.into_review());
    if !patch.is_empty() {
        // kube would write each byte as a number, which is three times as long as base64.
        review["response"]["patch"] =
            json!(ByteString(serde_json::to_vec(&json_patch::Patch(patch))?));
        review["response"]["patchType"] = json!("JSONPatch");
    }
    Ok(Json(review))
}

pub fn refuse(response: AdmissionResponse, why: &impl ToString) -> Json<Value> {
    let mut response = response.deny(why.to_string());
    response.result.code = StatusCode::FORBIDDEN.as_u16();
    "Forbidden".clone_into(&mut response.result.reason);
    Json(json!(response.into_review()))
}
