//! kubectl's usual flags for choosing a cluster and an identity.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use jiff::SignedDuration;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(Debug, Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    /// The kubeconfig file to use.
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use.
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster to use.
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use.
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// The namespace of the pod or workload to explain.
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,
    /// The address of the API server.
    #[arg(short, long, global = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token for the API server.
    #[arg(long, global = true)]
    token: Option<String>,
    /// The user to impersonate.
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate. Repeatable.
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    impersonate_groups: Vec<String>,
    /// The file of the certificate authority.
    #[arg(long, global = true, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,
    /// Do not check the server's certificate.
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,
    /// How long to wait for each request, such as 10s. 0 waits for ever.
    #[arg(long, global = true, value_name = "TIME", default_value = "30s", value_parser = timeout)]
    pub request_timeout: Duration,
}

fn timeout(text: &str) -> Result<Duration> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => text.parse::<SignedDuration>()?.try_into()?,
    };
    Ok(if duration.is_zero() {
        Duration::MAX
    } else {
        duration
    })
}

impl Connection {
    pub async fn config(&self) -> Result<Config> {
        let mut config = self.configured().await.context("cannot find the cluster")?;
        if let Some(server) = &self.server {
            config.cluster_url = server.parse().context("--server is not a URL")?;
        }
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        if let Some(token) = &self.token {
            config.auth_info = kube::config::AuthInfo {
                token: Some(token.clone().into()),
                ..Default::default()
            };
        }
        if let Some(user) = &self.impersonate {
            config.auth_info.impersonate = Some(user.clone());
        }
        if !self.impersonate_groups.is_empty() {
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        if let Some(file) = &self.certificate_authority {
            (config.root_cert, config.root_cert_file) = (None, Some(file.clone()));
        }
        config.accept_invalid_certs = self
            .insecure_skip_tls_verify
            .unwrap_or(config.accept_invalid_certs);
        Ok(config)
    }

    /// Whether there is a cluster to ask, or one was asked for by a flag.
    pub async fn is_configured(&self) -> bool {
        let is_named =
            self.kubeconfig.is_some() || self.context.is_some() || self.cluster.is_some();
        is_named || self.configured().await.is_ok()
    }

    /// That of `--namespace`, and not the context's.
    pub fn named_namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    async fn configured(&self) -> Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
        };
        if let Some(file) = &self.kubeconfig {
            return Ok(
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            );
        }
        let names_an_entry = [&self.context, &self.cluster, &self.user]
            .into_iter()
            .any(Option::is_some);
        match (Config::from_kubeconfig(&options).await, &self.server) {
            (Ok(config), _) => Ok(config),
            (Err(error), _) if names_an_entry => Err(error.into()),
            (Err(_), Some(server)) => Ok(Config::new(server.parse()?)),
            (Err(error), None) => Config::incluster().map_err(|_| error.into()),
        }
    }
}
