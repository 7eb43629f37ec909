//! Asking registries about images, which only the leader does, and never while the webhook waits.

mod layers;
mod reader;
mod secrets;
mod turns;

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use rocm_contract::contents::Contents;
use rocm_crds::{ImageKey, ImageStatus};
use rocm_daemon::lock;
use rocm_image::{Error, ErrorKind, Job, Keyring, Progress, REPORT_VERSION, Reader};
use tokio::{sync::watch, task::spawn_blocking};

use self::{layers::StoredLayers, reader::Readers, turns::Turns};
use crate::{
    context::Context,
    rules::images::{self, Failure},
};

/// Pods wait this long for a registry that is silent, before they are given the digest that was last read.
const RESOLVE_DEADLINE: Duration = Duration::from_secs(10);

pub struct Registries {
    readers: Readers,
    /// By namespace, so that one's slow registry holds up no other's pods.
    resolving: Turns,
    reading: Turns,
    /// By digest, so that two names of one image do not both read it.
    digests: Turns,
}

impl Default for Registries {
    fn default() -> Self {
        Self {
            readers: Readers::default(),
            resolving: Turns::new(16, 4),
            reading: Turns::new(2, 1),
            digests: Turns::new(1024, 1),
        }
    }
}

impl Registries {
    /// What `key` names now, and what that holds. Dropping the future ends the reading.
    pub async fn look_up(
        &self,
        context: &Arc<Context>,
        key: &ImageKey,
    ) -> Result<ImageStatus, Failure> {
        let unresolved = |error| Failure {
            digest: None,
            error,
        };
        let reader = self.readers.current(context).await.map_err(unresolved)?;
        let logins = secrets::logins(context, key).await.map_err(unresolved)?;
        let digest = self
            .resolve(key, reader.clone(), logins.keyring.clone())
            .await
            .map_err(|error| unresolved(logins.explain(error)))?;

        let _digest_turn = self.digests.take(&digest).await;
        if let Some(known) = images::known(&context.images(), key, &digest) {
            return Ok(known.clone());
        }
        match self
            .read(context, key, &digest, reader, logins.keyring)
            .await
        {
            Ok(contents) => Ok(ImageStatus {
                reader_version: REPORT_VERSION,
                digest: Some(digest),
                contents: Some(contents),
                ..ImageStatus::default()
            }),
            Err(error) => Err(Failure {
                digest: Some(digest),
                error,
            }),
        }
    }

    /// This is also the proof that the namespace may pull the image.
    async fn resolve(
        &self,
        key: &ImageKey,
        reader: Arc<Reader>,
        keyring: Arc<Keyring>,
    ) -> Result<String, Error> {
        let (turn, image) = (self.resolving.take(owner(key)).await, key.image.clone());
        let resolving = spawn_blocking(move || {
            let _turn = turn;
            reader.resolve(&image, &keyring)
        });
        match tokio::time::timeout(RESOLVE_DEADLINE, resolving).await {
            Ok(ended) => ended.map_err(|error| stopped(&error))?,
            Err(_) => Err(Error::new(
                ErrorKind::Unavailable,
                format!("the registry did not answer within {RESOLVE_DEADLINE:?}"),
            )),
        }
    }

    async fn read(
        &self,
        context: &Arc<Context>,
        key: &ImageKey,
        digest: &str,
        reader: Arc<Reader>,
        keyring: Arc<Keyring>,
    ) -> Result<Contents, Error> {
        let show = |progress| {
            if let Some(lookup) = lock(&context.derived.lookups).get_mut(key) {
                lookup.progress = Some(progress);
            }
            context.queue.gates.request();
        };
        show(Progress::default());
        let turn = self.reading.take(owner(key)).await;
        let (pinned, cache) = (key.pinned_to(digest), StoredLayers::new(context));
        let (sender, mut progress) = watch::channel(Progress::default());
        let reading = spawn_blocking(move || {
            let _turn = turn;
            let job = Job {
                cache: &cache,
                env: &Vec::from_iter(pinned.env),
                progress: &mut |now| match sender.send(now) {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_no_one_waits) => ControlFlow::Break(()),
                },
            };
            reader.read(&pinned.image, &keyring, job)
        });
        while progress.changed().await.is_ok() {
            let now = *progress.borrow_and_update();
            show(now);
        }
        let report = reading.await.map_err(|error| stopped(&error))?;
        context.instruments.count_image_read(report.is_ok());
        layers::trim(context).await;
        Ok(Contents::from(&report?))
    }
}

fn owner(key: &ImageKey) -> &str {
    key.namespace.as_deref().unwrap_or_default()
}

fn stopped(error: &tokio::task::JoinError) -> Error {
    Error::new(ErrorKind::Invalid, format!("the reader stopped: {error}"))
}
