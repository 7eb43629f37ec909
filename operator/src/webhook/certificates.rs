//! Where the webhook's certificate comes from: our own authority in a Secret, or a folder that cert-manager fills.

use std::{
    fs, io,
    path::Path,
    time::{Duration, Instant},
};

use axum_server::tls_rustls::RustlsConfig;
use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use rocm_daemon::{
    call::{CallError, call, replacement},
    describe,
};
use serde_json::{Value, json};

use crate::{
    api::{WriteError, patch_params, post_params},
    context::Context,
    rules::authority::{Authorities, Authority},
};

/// The Secret's key carries the format's version.
const SECRET_KEY: &str = "authorities.v1.json";
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Time enough for a running replica to refill an emptied Secret.
const REFILL_WAIT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Read(#[from] CallError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("making a certificate")]
    Make(#[from] rcgen::Error),
    #[error("loading the certificate")]
    Load(#[from] io::Error),
    #[error("the Secret has been emptied, and another replica may yet put the authority back")]
    AwaitingRefill,
}

/// A certificate and its key, as PEM.
type Identity = (String, String);

pub struct Certificates<'a> {
    context: &'a Context,
    started_at: Instant,
    /// What was last read from the Secret.
    authorities: Authorities,
    /// The last certificate that was made, with the authority that signed it.
    issued: Option<(Authority, Identity)>,
    served: Option<Identity>,
}

impl<'a> Certificates<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            started_at: Instant::now(),
            authorities: Authorities::default(),
            issued: None,
            served: None,
        }
    }

    pub async fn first(&mut self) -> RustlsConfig {
        loop {
            if let Some(tls) = self.renew().await {
                return tls;
            }
        }
    }

    /// Keeps `tls` up to date, with no restart.
    pub async fn keep_renewing(&mut self, tls: &RustlsConfig) {
        loop {
            if let Some(renewed) = self.renew().await {
                tls.reload_from_config(renewed.get_inner());
            }
        }
    }

    /// Gives a new configuration if the certificate has changed, and otherwise waits until it is time to look again.
    async fn renew(&mut self) -> Option<RustlsConfig> {
        let pause = match self.load_if_changed().await {
            Ok(Some(tls)) => {
                tracing::info!("serving a new certificate");
                return Some(tls);
            }
            // Often enough to miss no step of the rotation.
            Ok(None) => self.issued.as_ref().map_or(LONGEST_PAUSE, |(signer, _)| {
                (signer.lifetime().unsigned_abs() / 24).clamp(RETRY, LONGEST_PAUSE)
            }),
            Err(error) => {
                tracing::warn!(
                    error = describe(&error),
                    "renewing the webhook's certificate"
                );
                RETRY
            }
        };
        tokio::time::sleep(pause).await;
        None
    }

    async fn load_if_changed(&mut self) -> Result<Option<RustlsConfig>, Error> {
        let identity = match &self.context.options.certificate_dir {
            Some(folder) => Some(read_files(folder)?),
            None => self.own_identity().await?,
        };
        let Some((certificate, key)) = identity.clone().filter(|_| identity != self.served) else {
            return Ok(None);
        };
        let tls = RustlsConfig::from_pem(certificate.into(), key.into()).await?;
        self.served = identity;
        Ok(Some(tls))
    }

    async fn own_identity(&mut self) -> Result<Option<Identity>, Error> {
        let (context, options) = (self.context, &self.context.options);
        let configurations = webhook_configurations(context).await?;
        self.sync_secret(configurations.iter().any(Configuration::has_bundle))
            .await?;
        for configuration in configurations {
            configuration.install(context, &self.authorities).await?;
        }
        if let Some(signer) = self.authorities.signer(Timestamp::now())
            && self.issued.as_ref().is_none_or(|(last, _)| last != signer)
        {
            let identity = signer.issue(&format!("{}.{}.svc", options.name, options.namespace))?;
            self.issued = Some((signer.clone(), identity));
        }
        Ok(self.issued.as_ref().map(|(_, identity)| identity.clone()))
    }

    /// Any replica may rotate the authorities, or put them back. One that loses the race reads the winner's next time.
    async fn sync_secret(&mut self, has_had_authority: bool) -> Result<(), Error> {
        let (api, options) = (&self.context.api, &self.context.options);
        let secrets = Api::<Secret>::namespaced(api.client(), &options.namespace);
        let mut secret = call(
            "reading the certificate authority",
            secrets.get(&options.name),
        )
        .await?;
        let data = secret.data.get_or_insert_default();
        let stored: Authorities = data
            .get(SECRET_KEY)
            .and_then(|bytes| serde_json::from_slice(&bytes.0).ok())
            .unwrap_or_default();
        let known = if stored.is_empty() {
            &self.authorities
        } else {
            &stored
        };
        if known.is_empty() && has_had_authority && self.started_at.elapsed() < REFILL_WAIT {
            return Err(Error::AwaitingRefill);
        }
        let wanted = known.rotated(options.authority_lifetime, Timestamp::now())?;
        if wanted != stored {
            data.insert(
                SECRET_KEY.to_owned(),
                ByteString(json!(wanted).to_string().into_bytes()),
            );
            let parameters = post_params();
            api.write(
                "certificate authority",
                secrets.replace(&options.name, &parameters, &secret),
            )
            .await?;
        }
        self.authorities = wanted;
        Ok(())
    }
}

/// A Secret's volume changes by a swap of links, which only reading again notices.
fn read_files(folder: &Path) -> io::Result<Identity> {
    let read = |name| fs::read_to_string(folder.join(name));
    Ok((read("tls.crt")?, read("tls.key")?))
}

/// A mutating or a validating webhook configuration. Their bundles are in the same place.
struct Configuration {
    api: Api<DynamicObject>,
    stored: DynamicObject,
}

/// Those that exist: Helm may not have made both yet.
async fn webhook_configurations(context: &Context) -> Result<Vec<Configuration>, CallError> {
    let mut found = Vec::new();
    for kind in [
        ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
    ] {
        let api = Api::all_with(context.api.client(), &kind);
        let stored = call(
            "reading the webhook configuration",
            api.get_opt(&context.options.name),
        )
        .await?;
        found.extend(stored.map(|stored| Configuration { api, stored }));
    }
    Ok(found)
}

impl Configuration {
    fn has_bundle(&self) -> bool {
        self.stored.data["webhooks"][0]["clientConfig"]["caBundle"].is_string()
    }

    async fn install(
        &self,
        context: &Context,
        authorities: &Authorities,
    ) -> Result<(), WriteError> {
        let bundle = json!(ByteString(authorities.bundle().into_bytes()));
        let mut webhooks: Value = self.stored.data["webhooks"].clone();
        for webhook in webhooks.as_array_mut().into_iter().flatten() {
            webhook["clientConfig"]["caBundle"] = bundle.clone();
        }
        if webhooks != self.stored.data["webhooks"] {
            let patch = replacement(
                "webhooks",
                webhooks,
                self.stored.resource_version().as_deref(),
            );
            let (name, parameters) = (self.stored.name_any(), patch_params());
            context
                .api
                .write(
                    "webhook configuration",
                    self.api.patch(&name, &parameters, &patch),
                )
                .await?;
        }
        Ok(())
    }
}
