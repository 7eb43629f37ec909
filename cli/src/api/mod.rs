//! The requests that the commands make, each with a deadline and an error that says what was being done.

mod doctor;
mod incident;
mod reviews;
mod workloads;

use std::{
    fmt::{self, Debug},
    time::Duration,
};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
    core::{DeserializeGuard, PartialObjectMeta},
};
use rocm_contract::matrix::Matrix;
use rocm_crds::{
    Images, MATRIX_NAME, PortabilityMatrix, RocmContract, RocmImage, RocmToolchain, pod::SlimPod,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{cluster::Cluster, connection::Connection};

const PAGE: u32 = 500;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct ApiError {
    action: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("the cluster has no such resource; is rocm-contract installed?")]
    NotInstalled,
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("the request failed: {}", .0.root_cause())]
    Failed(anyhow::Error),
    #[error("no answer from the API server within {0:?}")]
    TimedOut(Duration),
}

impl ApiError {
    /// The HTTP status, if the server answered.
    fn code(&self) -> Option<u16> {
        match self.cause {
            Cause::Refused { code, .. } => Some(code),
            _ => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }
}

type Result<T> = std::result::Result<T, ApiError>;

#[derive(Clone, Copy)]
pub enum Saved {
    Created,
    Replaced,
    Unchanged,
}

/// As `kubectl apply` puts it.
impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Replaced => "configured",
            Self::Unchanged => "unchanged",
        })
    }
}

pub struct ApiServer {
    client: Client,
    timeout: Duration,
}

impl ApiServer {
    pub async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let config = connection.config().await?;
        Ok(Self {
            client: Client::try_from(config).context("cannot set up the connection")?,
            timeout: connection.request_timeout,
        })
    }

    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    async fn call<T>(
        &self,
        action: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        let cause = match tokio::time::timeout(self.timeout, request).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(kube::Error::Api(status))) => Cause::Refused {
                code: status.code,
                message: status.message,
            },
            Ok(Err(error)) => Cause::Failed(error.into()),
            Err(_) => Cause::TimedOut(self.timeout),
        };
        let action = action.to_owned();
        Err(ApiError { action, cause })
    }

    async fn pages<K>(&self, api: Api<K>, plural: &str, params: ListParams) -> Result<Vec<K>>
    where
        K: Clone + Debug + DeserializeOwned,
    {
        let action = format!("list {plural}");
        let mut params = params.limit(PAGE);
        let mut items = Vec::new();
        loop {
            let page = self
                .call(&action, api.list(&params))
                .await
                .map_err(|mut error| {
                    // A list is not found only if its kind is not there, and Kubernetes' own kinds always are.
                    if matches!(error.cause, Cause::Refused { code: 404, .. }) {
                        error.cause = Cause::NotInstalled;
                    }
                    error
                })?;
            items.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    /// Every object of one kind that has these labels, in all namespaces.
    pub async fn list<K>(&self, labels: &str) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let params = ListParams {
            label_selector: (!labels.is_empty()).then(|| labels.to_owned()),
            ..ListParams::default()
        };
        self.pages(Api::all(self.client.clone()), &K::plural(&()), params)
            .await
    }

    pub async fn cluster(&self) -> Result<Cluster> {
        let (contracts, reviews, required_reviews) = tokio::try_join!(
            self.list::<DeserializeGuard<RocmContract>>(""),
            self.pages(self.reviews(), "rocmreviews", ListParams::default()),
            Box::pin(self.required_reviews()),
        )?;
        let mut cluster = Cluster {
            required_reviews,
            ..Cluster::empty(Timestamp::now())
        };
        for contract in contracts {
            let name = contract.name_any();
            match contract.0 {
                Ok(contract) => cluster.add_contract(contract),
                Err(invalid) => _ = cluster.unreadable_contracts.insert(name, invalid.error),
            }
        }
        for review in reviews {
            cluster.add_review(&review.name_any(), &review.data["spec"]);
        }
        Ok(cluster)
    }

    pub async fn toolchains(&self) -> Result<Vec<RocmToolchain>> {
        let toolchains = self.list::<DeserializeGuard<RocmToolchain>>("").await?;
        Ok(toolchains
            .into_iter()
            .filter_map(|toolchain| toolchain.0.ok())
            .collect())
    }

    /// What the operator has read. A release from before it read images has no such kind.
    pub async fn images(&self) -> Result<Images> {
        match self.list::<DeserializeGuard<RocmImage>>("").await {
            Ok(images) => Ok(images
                .into_iter()
                .filter_map(|image| image.0.ok())
                .collect()),
            Err(error) if matches!(error.cause, Cause::NotInstalled) => Ok(Images::default()),
            Err(error) => Err(error),
        }
    }

    /// In all namespaces.
    pub async fn unfinished_pods(&self) -> Result<Vec<SlimPod>> {
        let params = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        self.pages(Api::all(self.client.clone()), "pods", params)
            .await
    }

    pub async fn node_names(&self, labels: &str) -> Result<Vec<String>> {
        let nodes = self.list::<PartialObjectMeta<Node>>(labels).await?;
        Ok(nodes.iter().map(ResourceExt::name_any).collect())
    }

    pub async fn matrix(&self) -> Result<Option<Matrix>> {
        let matrices = self.list::<PortabilityMatrix>("").await?;
        let ours = matrices
            .into_iter()
            .find(|matrix| matrix.name_any() == MATRIX_NAME);
        Ok(ours.and_then(|matrix| matrix.status))
    }

    pub async fn node_exists(&self, name: &str) -> Result<bool> {
        let nodes = Api::<Node>::all(self.client.clone());
        let node = self
            .call(&format!("read node {name}"), nodes.get_opt(name))
            .await?;
        Ok(node.is_some())
    }

    pub async fn pod(&self, name: &str) -> Result<Option<Pod>> {
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        self.call(&format!("read pod {name}"), pods.get_opt(name))
            .await
    }

    pub async fn toolchain(&self, name: &str) -> Result<Option<RocmToolchain>> {
        let api = Api::<RocmToolchain>::all(self.client.clone());
        self.call(&format!("read rocmtoolchain {name}"), api.get_opt(name))
            .await
    }

    /// Replaces a toolchain that was read from the cluster, unless it has changed since. Creates any other.
    pub async fn save_toolchain(&self, toolchain: &RocmToolchain) -> Result<Saved> {
        let (api, name) = (Api::all(self.client.clone()), toolchain.name_any());
        let (action, params) = (format!("write rocmtoolchain {name}"), PostParams::default());
        if toolchain.resource_version().is_some() {
            self.call(&action, api.replace(&name, &params, toolchain))
                .await?;
            return Ok(Saved::Replaced);
        }
        self.call(&action, api.create(&params, toolchain)).await?;
        Ok(Saved::Created)
    }

    pub async fn annotate(&self, node: &str, key: &str, value: &str) -> Result<()> {
        let api = Api::<DeserializeGuard<RocmContract>>::all(self.client.clone());
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        let action = format!("annotate rocmcontract {node}");
        self.call(&action, api.patch(node, &PatchParams::default(), &patch))
            .await?;
        Ok(())
    }
}
