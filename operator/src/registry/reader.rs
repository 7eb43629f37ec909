//! The reader, set up as the administrator has said.

use std::{fs, io, path::Path, sync::Arc};

use k8s_openapi::api::networking::v1::ServiceCIDR;
use kube::{Api, api::ListParams};
use rocm_daemon::call::call;
use rocm_image::{Addresses, Error, ErrorKind, Network, Proxy, Reader, Settings};
use tokio::sync::Mutex;

use crate::context::Context;

/// The last reader that was made, and the certificates that it was given.
#[derive(Default)]
pub struct Readers(Mutex<Option<(String, Arc<Reader>)>>);

impl Readers {
    /// A new one is made when the certificates have changed, so that adding one takes no restart.
    pub async fn current(&self, context: &Context) -> Result<Arc<Reader>, Error> {
        let options = &context.options;
        let roots = match &options.registry_ca_dir {
            Some(folder) => certificates_in(folder).map_err(|error| {
                let message = format!("reading {}: {error}", folder.display());
                Error::new(ErrorKind::Unavailable, message)
            })?,
            None => String::new(),
        };
        let mut last = self.0.lock().await;
        if let Some((_, reader)) = last.as_ref().filter(|(old, _)| *old == roots) {
            return Ok(reader.clone());
        }
        let mut cluster_networks = service_networks(context).await?;
        cluster_networks.extend(&options.closed_network);
        let reader = Arc::new(Reader::new(Settings {
            addresses: Addresses::Guarded { cluster_networks },
            registries: options.registry.clone(),
            extra_roots_pem: roots.clone(),
            proxy: Proxy::try_from_env(),
            ..Settings::default()
        })?);
        *last = Some((roots, reader.clone()));
        Ok(reader)
    }
}

/// The files of a ConfigMap's volume, which also holds folders of the kubelet's.
fn certificates_in(folder: &Path) -> io::Result<String> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_file() {
            texts.push(fs::read_to_string(path)?);
        }
    }
    texts.sort();
    Ok(texts.join("\n"))
}

/// Kubernetes tells them from 1.33 on.
async fn service_networks(context: &Context) -> Result<Vec<Network>, Error> {
    let (api, all) = (
        Api::<ServiceCIDR>::all(context.api.client()),
        ListParams::default(),
    );
    let ranges = match call("listing the cluster's Service networks", api.list(&all)).await {
        Ok(list) => list.items,
        Err(error) if error.code() == Some(404) => Vec::new(),
        Err(error) => return Err(Error::new(ErrorKind::Unavailable, error.to_string())),
    };
    let texts = ranges.into_iter().filter_map(|range| range.spec?.cidrs);
    Ok(texts
        .flatten()
        .filter_map(|text| text.parse().ok())
        .collect())
}
