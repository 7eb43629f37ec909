//! The requests that are about one node's agent and what it has published.

use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, LogParams},
};
use rocm_contract::history::History;
use rocm_crds::{RocmContract, RocmHistory};

use super::{ApiError, ApiServer, Cause, Result};

const LOG_LINES: i64 = 5000;
const LOG_BYTES: i64 = 4 << 20;
const METRICS_PORT: u16 = 8080;

impl ApiServer {
    pub async fn contract(&self, node: &str) -> Result<RocmContract> {
        let api = Api::all(self.client.clone());
        self.call(&format!("read rocmcontract {node}"), api.get(node))
            .await
    }

    pub async fn history(&self, node: &str) -> Result<Option<History>> {
        let api = Api::<RocmHistory>::all(self.client.clone());
        let found = self
            .call(&format!("read rocmhistory {node}"), api.get_opt(node))
            .await?;
        Ok(found.map(|resource| resource.spec.history))
    }

    pub async fn node(&self, name: &str) -> Result<Node> {
        let api = Api::all(self.client.clone());
        self.call(&format!("read node {name}"), api.get(name)).await
    }

    /// The pods of the `agent` or the `operator`, on one node or on all.
    pub async fn our_pods(&self, component: &str, node: Option<&str>) -> Result<Vec<Pod>> {
        let params = ListParams {
            label_selector: Some(format!(
                "app.kubernetes.io/name=rocm-contract,app.kubernetes.io/component={component}"
            )),
            field_selector: node.map(|node| format!("spec.nodeName={node}")),
            ..ListParams::default()
        };
        self.pages(Api::all(self.client.clone()), "pods", params)
            .await
    }

    /// The Events of a cluster-scoped object are in the namespace `default`.
    pub async fn contract_events(&self, node: &str) -> Result<Vec<Event>> {
        let about = format!("involvedObject.kind=RocmContract,involvedObject.name={node}");
        let api = Api::namespaced(self.client.clone(), "default");
        self.pages(api, "events", ListParams::default().fields(&about))
            .await
    }

    /// With `previous`, that of the container before its last restart.
    pub async fn log(&self, pod: &Pod, previous: bool) -> Result<String> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let params = LogParams {
            previous,
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(LOG_BYTES),
            ..LogParams::default()
        };
        let name = pod.name_any();
        self.call(&format!("read the log of {name}"), api.logs(&name, &params))
            .await
    }

    /// Through the API server's proxy.
    pub async fn metrics(&self, pod: &Pod) -> Result<String> {
        let (name, action) = (
            pod.name_any(),
            format!("read the metrics of {}", pod.name_any()),
        );
        let pods = Pod::url_path(&(), pod.metadata.namespace.as_deref());
        let request = http::Request::get(format!("{pods}/{name}:{METRICS_PORT}/proxy/metrics"));
        match request.body(Vec::new()) {
            Ok(request) => self.call(&action, self.client.request_text(request)).await,
            Err(error) => Err(ApiError {
                action,
                cause: Cause::Failed(error.into()),
            }),
        }
    }
}
