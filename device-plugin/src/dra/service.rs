//! What the kubelet calls on the driver's endpoint: Prepare and Unprepare, and the stream of health.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    future::join_all,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use kube::Client;
use rocm_agent_core::{Event, Refusal, Request as GateRequest, pool::Pool};
use rocm_contract::text::clip;
use tokio::{sync::watch, time::timeout};
use tonic::{Request, Response, Status};

use super::{Driver, allocation, specs};
use crate::wire::{
    dra::{
        Claim, Device, NodePrepareResourceResponse, NodePrepareResourcesRequest,
        NodePrepareResourcesResponse, NodeUnprepareResourceResponse, NodeUnprepareResourcesRequest,
        NodeUnprepareResourcesResponse, dra_plugin_server::DraPlugin,
    },
    dra_health::{
        DeviceHealth, DeviceIdentifier, HealthStatus, NodeWatchResourcesRequest,
        NodeWatchResourcesResponse, dra_resource_health_server::DraResourceHealth,
    },
};

/// The kubelet takes health that is 30 seconds old for unknown.
const HEALTH_PACE: Duration = Duration::from_secs(10);
/// A message may have 1,024 bytes.
const MAX_HEALTH_MESSAGE: usize = 250;

pub struct Service {
    pub driver: Arc<Driver>,
    pub client: Client,
    pub node: String,
    /// Closes when the socket is given up.
    pub ended: watch::Receiver<()>,
}

#[derive(Debug, thiserror::Error)]
enum NotPrepared {
    #[error(transparent)]
    Claim(#[from] allocation::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Spec(#[from] specs::Error),
}

fn full_name(claim: &Claim) -> String {
    format!("{}/{}", claim.namespace, claim.name)
}

impl Service {
    #[tracing::instrument(name = "prepare", skip_all, fields(claim = full_name(claim)))]
    async fn answer(&self, claim: &Claim) -> (String, NodePrepareResourceResponse) {
        let _timer = self.driver.prepare_latency.start(&["total"]);
        let mut answer = NodePrepareResourceResponse::default();
        match self.prepare(claim).await {
            Ok(devices) => {
                tracing::info!("granted");
                self.driver.prepares.add(&["granted"], 1);
                answer.devices = devices;
            }
            Err(error) => {
                tracing::info!("refused: {error}");
                self.driver.prepares.add(&["refused"], 1);
                answer.error = error.to_string();
            }
        }
        (claim.uid.clone(), answer)
    }

    async fn prepare(&self, claim: &Claim) -> Result<Vec<Device>, NotPrepared> {
        let driver = &self.driver;
        if !driver.agent.options.is_dra() {
            // The agent has no right to read claims then.
            return Err(Refusal::NoClaimsServed.into());
        }
        let read = async {
            let _timer = driver.prepare_latency.start(&["read"]);
            allocation::read(&self.client, &self.node, claim).await
        };
        let (allocation, ()) = tokio::join!(read, driver.hardware.inspect_now());
        let allocation = allocation?;
        let request = GateRequest::Prepare(full_name(claim), allocation.claim);
        driver.agent.ask(request).await?;
        driver.specs.provide(&claim.uid).await?;
        Ok(allocation.devices)
    }
}

#[tonic::async_trait]
impl DraPlugin for Service {
    /// Claims are answered side by side, since each may wait for a probe and the call has 45 seconds.
    async fn node_prepare_resources(
        &self,
        request: Request<NodePrepareResourcesRequest>,
    ) -> Result<Response<NodePrepareResourcesResponse>, Status> {
        let claims = request.get_ref().claims.iter();
        let answers = join_all(claims.map(|claim| self.answer(claim))).await;
        Ok(Response::new(NodePrepareResourcesResponse {
            claims: answers.into_iter().collect(),
        }))
    }

    /// It needs neither the API server, where the claim may be gone, nor the disk.
    async fn node_unprepare_resources(
        &self,
        request: Request<NodeUnprepareResourcesRequest>,
    ) -> Result<Response<NodeUnprepareResourcesResponse>, Status> {
        let mut response = NodeUnprepareResourcesResponse::default();
        for claim in &request.get_ref().claims {
            self.driver.agent.send(Event::Unprepared {
                claim: full_name(claim),
                uid: claim.uid.clone(),
            });
            let done = NodeUnprepareResourceResponse::default();
            response.claims.insert(claim.uid.clone(), done);
        }
        Ok(Response::new(response))
    }
}

#[tonic::async_trait]
impl DraResourceHealth for Service {
    type NodeWatchResourcesStream = BoxStream<'static, Result<NodeWatchResourcesResponse, Status>>;

    async fn node_watch_resources(
        &self,
        _: Request<NodeWatchResourcesRequest>,
    ) -> Result<Response<Self::NodeWatchResourcesStream>, Status> {
        let (mut pools, mut ended) = (self.driver.agent.pools(), self.ended.clone());
        pools.mark_changed();
        let lists = stream::unfold((pools, self.node.clone()), async |(mut pools, node)| {
            let _ = timeout(HEALTH_PACE, pools.changed()).await;
            let pool = pools.borrow_and_update().clone().unwrap_or_default();
            Some((Ok(health(&pool, &node)), (pools, node)))
        });
        let lists = lists.take_until(async move { ended.changed().await });
        Ok(Response::new(lists.boxed()))
    }
}

fn health(pool: &Pool, node: &str) -> NodeWatchResourcesResponse {
    let device = |(name, ailment): (&String, &Option<String>)| DeviceHealth {
        device: Some(DeviceIdentifier {
            pool_name: node.to_owned(),
            device_name: name.clone(),
        }),
        health: match ailment {
            Some(_) => HealthStatus::Unhealthy.into(),
            None => HealthStatus::Healthy.into(),
        },
        last_updated_time: Timestamp::now().as_second(),
        message: clip(ailment.as_deref().unwrap_or_default(), MAX_HEALTH_MESSAGE),
    };
    NodeWatchResourcesResponse {
        devices: pool.health.iter().map(device).collect(),
    }
}
