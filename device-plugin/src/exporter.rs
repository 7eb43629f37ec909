//! GPU health from AMD's device metrics exporter, where that runs.

use std::{collections::BTreeSet, path::Path, time::Duration};

use rocm_agent_core::Event;
use tonic::{Code, Status};

use crate::{
    agent::Agent,
    wire::{
        self,
        exporter::{Empty, metrics_service_client::MetricsServiceClient},
    },
};

const SILENT: &str = "ExporterSilent";

/// Tells the core what the exporter says. One that is there and cannot answer, perhaps because a GPU hangs, has
/// taken nothing back.
pub async fn check(agent: &Agent, deadline: Duration) {
    let socket = agent.options.on_host(&agent.options.exporter_socket);
    let problem = match unhealthy_gpus(&socket, deadline).await {
        Ok(unhealthy) => {
            agent.send(Event::Exporter(unhealthy));
            None
        }
        Err(status) => Some(format!(
            "asking AMD's metrics exporter: {}",
            status.message()
        )),
    };
    agent.set_problem(SILENT, problem);
}

pub fn note_absent(agent: &Agent) {
    agent.send(Event::Exporter(BTreeSet::new()));
    agent.set_problem(SILENT, None);
}

/// Only the word `unhealthy` counts against a GPU: a starting exporter has no data.
async fn unhealthy_gpus(socket: &Path, deadline: Duration) -> Result<BTreeSet<String>, Status> {
    let mut client = MetricsServiceClient::new(wire::channel(socket, deadline)?);
    let gpus = match client.list(Empty {}).await {
        Ok(reply) => reply.into_inner().gpu_state,
        Err(status) if status.code() == Code::Unavailable => Vec::new(),
        Err(status) => return Err(status),
    };
    let unhealthy = gpus
        .iter()
        .filter(|gpu| gpu.health.eq_ignore_ascii_case("unhealthy"));
    Ok(unhealthy
        .map(|gpu| gpu.device.to_ascii_lowercase())
        .collect())
}
