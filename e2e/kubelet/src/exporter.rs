//! The health service of AMD's device metrics exporter.

use std::{
    io,
    path::Path,
    sync::{Arc, Mutex},
};

use rocm_daemon::lock;
use rocm_device_plugin::wire::exporter::{
    Empty, GpuState, GpuStateResponse,
    metrics_service_server::{MetricsService, MetricsServiceServer},
};
use tokio::runtime::Runtime;
use tonic::{Request, Response, Status, service::Routes};

use crate::{eventually, server};

const SOCKET: &str = "var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket";

#[derive(Default)]
struct Health {
    /// With none, calls fail.
    reply: Mutex<Option<GpuStateResponse>>,
    calls: Mutex<usize>,
}

#[tonic::async_trait]
impl MetricsService for Health {
    async fn list(&self, _: Request<Empty>) -> Result<Response<GpuStateResponse>, Status> {
        *lock(&self.calls) += 1;
        lock(&self.reply)
            .clone()
            .map(Response::new)
            .ok_or_else(|| Status::internal("the GPUs do not answer"))
    }
}

pub struct Exporter {
    health: Arc<Health>,
    _runtime: Runtime,
}

impl Exporter {
    /// Listens where AMD's does on the node at `root`.
    pub fn start(root: &Path) -> io::Result<Self> {
        let (runtime, health) = (server::runtime()?, Arc::<Health>::default());
        server::serve(
            &runtime,
            &root.join(SOCKET),
            Routes::new(MetricsServiceServer::from_arc(health.clone())),
        )?;
        Ok(Self {
            health,
            _runtime: runtime,
        })
    }

    /// Sets the reply, as pairs of PCI address and health.
    pub fn report(&self, gpus: &[(&str, &str)]) {
        let state = |&(address, health): &(&str, &str)| GpuState {
            device: address.into(),
            health: health.into(),
        };
        *lock(&self.health.reply) = Some(GpuStateResponse {
            gpu_state: gpus.iter().map(state).collect(),
        });
    }

    pub fn fail(&self) {
        *lock(&self.health.reply) = None;
    }

    /// Waits for two more calls. By the second, the caller has acted on the first.
    pub fn wait_until_heard(&self) -> anyhow::Result<()> {
        let before = *lock(&self.health.calls);
        eventually("calls to the exporter", || {
            (*lock(&self.health.calls) >= before + 2).then_some(())
        })
    }
}
