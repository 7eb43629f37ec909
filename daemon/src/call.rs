//! Single calls to the API server.

use std::time::Duration;

use json_patch::{AddOperation, PatchOperation, jsonptr::PointerBuf};
use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};

/// The client has no limit of its own.
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{action}: {source}")]
    Refused {
        action: &'static str,
        source: Box<kube::Error>,
    },
    #[error("{action}: no answer from the API server")]
    TimedOut { action: &'static str },
}

impl CallError {
    /// The HTTP status with which the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { source, .. } => match source.as_ref() {
                kube::Error::Api(status) => Some(status.code),
                _ => None,
            },
            Self::TimedOut { .. } => None,
        }
    }
}

/// Makes one API call under a deadline.
pub async fn call<T>(
    action: &'static str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    call_within(DEADLINE, action, request).await
}

pub async fn call_within<T>(
    deadline: Duration,
    action: &'static str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    let answer = tokio::time::timeout(deadline, Box::pin(request))
        .await
        .map_err(|_| CallError::TimedOut { action })?;
    answer.map_err(|source| CallError::Refused {
        action,
        source: Box::new(source),
    })
}

/// A patch that puts `value` in the place of a top-level `field`, leaving nothing of what was there.
/// With `if_version`, it is refused as a conflict unless the object still has that resource version.
pub fn replacement(field: &str, value: impl Serialize, if_version: Option<&str>) -> Patch<()> {
    let mut operations = Vec::new();
    if let Some(version) = if_version {
        operations.push(add(&["metadata", "resourceVersion"], json!(version)));
    }
    operations.push(add(&[field], json!(value)));
    Patch::Json(json_patch::Patch(operations))
}

/// The JSON Patch operation that sets the field at `path`, whether or not it exists.
pub fn add(path: &[&str], value: Value) -> PatchOperation {
    let path = PointerBuf::from_tokens(path.iter().copied());
    PatchOperation::Add(AddOperation { path, value })
}
