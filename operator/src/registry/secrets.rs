//! Pull secrets. Each is read by name from the pod's own namespace, for one lookup, and is not kept.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use rocm_contract::text::{clip, some_of};
use rocm_crds::ImageKey;
use rocm_daemon::call::call;
use rocm_image::{Error, ErrorKind, Keyring};

use crate::context::Context;

pub struct Logins {
    pub keyring: Arc<Keyring>,
    /// Why each secret that was passed over was of no use.
    unusable: Vec<String>,
}

impl Logins {
    /// A registry's refusal, with what may have caused it.
    pub fn explain(&self, error: Error) -> Error {
        if self.unusable.is_empty() || error.kind != ErrorKind::Denied {
            return error;
        }
        let unusable = some_of(&self.unusable);
        Error::new(error.kind, format!("{unusable}: {error}"))
    }
}

/// Like the kubelet, it goes on without a secret that is missing or malformed.
pub async fn logins(context: &Context, key: &ImageKey) -> Result<Logins, Error> {
    let namespace = key.namespace.as_ref().unwrap_or(&context.options.namespace);
    let secrets = Api::<Secret>::namespaced(context.api.client(), namespace);
    let (mut keyring, mut unusable) = (Keyring::default(), Vec::new());
    for name in key.pull_secrets.iter().filter(|name| is_object_name(name)) {
        let problem = match call("reading a pull secret", secrets.get(name)).await {
            Ok(secret) => match docker_config(&secret) {
                Some(config) if keyring.add_docker_config(config).is_ok() => continue,
                _ => "is no Docker config",
            },
            Err(error) => match error.code() {
                Some(404) => "does not exist",
                Some(403) => "is outside the chart's images.pullSecretNamespaces",
                _ => return Err(Error::new(ErrorKind::Unavailable, error.to_string())),
            },
        };
        unusable.push(format!("pull secret {} {problem}", clip(name, 63)));
    }
    Ok(Logins {
        keyring: Arc::new(keyring),
        unusable,
    })
}

/// Kubernetes does not check these names in a pod, and they become part of a URL.
fn is_object_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
}

fn docker_config(secret: &Secret) -> Option<&[u8]> {
    let field = match secret.type_.as_deref()? {
        "kubernetes.io/dockerconfigjson" => ".dockerconfigjson",
        "kubernetes.io/dockercfg" => ".dockercfg",
        _ => return None,
    };
    Some(&secret.data.as_ref()?.get(field)?.0)
}
