//! A bare client of the API server.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request, header};
use serde_json::{Value, json};

pub const NODES: &str = "/api/v1/nodes";
pub const CONTRACTS: &str = "/apis/rocmcontract.io/v1alpha1/rocmcontracts";
pub const REVIEWS: &str = "/apis/rocmcontract.io/v1alpha1/rocmreviews";
pub const IMAGES: &str = "/apis/rocmcontract.io/v1alpha1/rocmimages";
pub const MATRIX: &str = "/apis/rocmcontract.io/v1alpha1/portabilitymatrices/cluster";
/// As many as the operator has under way.
const CONCURRENCY: usize = 16;
const PATIENCE: Duration = Duration::from_mins(15);

pub struct Api(pub kube::Client);

pub struct Write {
    method: Method,
    path: String,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Write {
    fn new(method: Method, path: &str, content_type: &'static str, body: &Value) -> Self {
        Self {
            method,
            path: path.to_owned(),
            content_type,
            body: body.to_string().into_bytes(),
        }
    }

    pub fn create(path: &str, object: &Value) -> Self {
        Self::new(Method::POST, path, "application/json", object)
    }

    pub fn delete(path: &str) -> Self {
        Self::new(Method::DELETE, path, "application/json", &json!({}))
    }

    pub fn merge(path: &str, changes: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/merge-patch+json", changes)
    }

    pub fn replace(path: &str, field: &str, value: &Value) -> Self {
        Self::new(
            Method::PATCH,
            path,
            "application/json-patch+json",
            &json!([{"op": "add", "path": field, "value": value}]),
        )
    }
}

impl Api {
    pub async fn connect() -> anyhow::Result<Self> {
        Ok(Self(kube::Client::try_default().await?))
    }

    /// A client of one of the operator's own ports.
    pub fn local(url: &str) -> anyhow::Result<Self> {
        let mut config = kube::Config::new(url.parse()?);
        (config.accept_invalid_certs, config.default_retry) = (true, false);
        Ok(Self(config.try_into()?))
    }

    pub async fn text(&self, path: &str) -> anyhow::Result<String> {
        Ok(self
            .0
            .request_text(Request::get(path).body(Vec::new())?)
            .await?)
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.text(path).await?)?)
    }

    pub async fn write(&self, write: Write) -> anyhow::Result<String> {
        let request = Request::builder()
            .method(write.method)
            .uri(&write.path)
            .header(header::CONTENT_TYPE, write.content_type);
        self.0
            .request_text(request.body(write.body)?)
            .await
            .context(write.path)
    }

    pub async fn write_all(&self, writes: impl IntoIterator<Item = Write>) -> anyhow::Result<()> {
        futures::stream::iter(writes)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENCY, |write| async {
                self.write(write).await.map(drop)
            })
            .await
    }

    pub async fn until_text(
        &self,
        path: &str,
        pace: Duration,
        holds: impl Fn(&str) -> bool,
    ) -> anyhow::Result<()> {
        let began = Instant::now();
        while !self.text(path).await.is_ok_and(|text| holds(&text)) {
            ensure!(began.elapsed() < PATIENCE, "gave up waiting on {path}");
            tokio::time::sleep(pace).await;
        }
        Ok(())
    }

    pub async fn until(
        &self,
        path: &str,
        pace: Duration,
        holds: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<()> {
        self.until_text(path, pace, |text| {
            serde_json::from_str(text).is_ok_and(|object| holds(&object))
        })
        .await
    }
}
