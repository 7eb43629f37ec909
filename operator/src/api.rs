//! Writes to the API server, counted, and Events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    api::{PatchParams, PostParams},
    runtime::events::{Event, EventType, Recorder},
};
use rocm_contract::text::clip;
use rocm_daemon::{
    call::{CallError, call},
    metrics::Counter,
};

use crate::rules::status::Notice;

pub const MANAGER: &str = "rocm-operator";
/// An Event's note may have 1,024 bytes.
const MAX_NOTE_BYTES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("this replica does not lead, or a watch has failed")]
    NotAllowed,
    /// No failure: the object has changed or gone since it was read.
    #[error(transparent)]
    Conflict(CallError),
    #[error(transparent)]
    Failed(CallError),
}

pub struct ApiServer {
    client: Client,
    writes: Counter,
}

pub fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PatchParams::default()
    }
}

pub fn post_params() -> PostParams {
    PostParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PostParams::default()
    }
}

impl ApiServer {
    pub fn new(client: Client, writes: Counter) -> Self {
        Self { client, writes }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Makes one write and counts it, whether or not this replica leads.
    pub async fn write<T>(
        &self,
        what: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        let (result, outcome) = match call(what, request).await {
            Ok(written) => ("ok", Ok(written)),
            Err(error) if matches!(error.code(), Some(404 | 409)) => {
                ("conflict", Err(WriteError::Conflict(error)))
            }
            Err(error) => {
                tracing::warn!(%error, "writing");
                ("error", Err(WriteError::Failed(error)))
            }
        };
        self.writes.add(&[what, result], 1);
        outcome
    }

    pub async fn announce(&self, about: &ObjectReference, notice: Notice) {
        let Notice {
            is_warning,
            reason,
            message,
        } = notice;
        tracing::info!(about = about.name, reason, "{message}");
        let note = &message[..message.floor_char_boundary(MAX_NOTE_BYTES)];
        let event = Event {
            type_: if is_warning {
                EventType::Warning
            } else {
                EventType::Normal
            },
            action: "Observe".to_owned(),
            reason,
            note: Some(clip(note, MAX_NOTE_BYTES)),
            secondary: None,
        };
        // A recorder keeps each Event for six minutes, which for a whole fleet takes more memory than its pods do.
        let recorder = Recorder::new(self.client(), MANAGER.into());
        // An Event is worth no second try: the status says the same.
        let _ = self.write("event", recorder.publish(&event, about)).await;
    }
}
