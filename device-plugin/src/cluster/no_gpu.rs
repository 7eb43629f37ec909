//! Saying that this node has no AMD GPU, so that the operator takes the agent off it.

use std::fs;

use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use rocm_agent_core::Core;
use rocm_crds::RocmContract;
use rocm_daemon::{BOOT_PREFIX, NO_GPU_LABEL, call::call};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use super::publish::MANAGER;
use crate::{agent::Agent, blocking::blocking};

/// A cloud may attach a new machine's GPUs a moment after it has started.
const PULSES_BETWEEN_LOOKS: u32 = 6;

/// Keeps the contract's label true. `stored` is the label as the API server has it.
pub async fn keep_label(
    agent: &Agent,
    client: Client,
    node: &str,
    stored: watch::Receiver<Option<String>>,
) {
    let contracts = Api::<RocmContract>::all(client);
    let parameters = PatchParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PatchParams::default()
    };
    loop {
        sleep(agent.options.pulse() * PULSES_BETWEEN_LOOKS).await;
        let wanted = label(agent).await;
        if wanted == *stored.borrow() {
            continue;
        }
        let patch = Patch::Merge(json!({"metadata": {"labels": {NO_GPU_LABEL: wanted}}}));
        let request = contracts.patch_metadata(node, &parameters, &patch);
        match call("labelling the contract", request).await {
            Ok(_) if wanted.is_some() => tracing::info!("this node has no AMD GPU"),
            Err(error) if error.code() != Some(404) => tracing::warn!("{error}"),
            Ok(_) | Err(_) => {}
        }
    }
}

async fn label(agent: &Agent) -> Option<String> {
    if !agent.inspect(Core::has_never_had_gpus) {
        return None;
    }
    let root = agent.options.host_root.clone();
    blocking(move || {
        // Without the node's sysfs, finding no GPU proves nothing.
        root.join("sys/devices").metadata().ok()?;
        let boot = fs::read_to_string(root.join("proc/sys/kernel/random/boot_id")).ok()?;
        Some(format!("{BOOT_PREFIX}{}", boot.trim()))
    })
    .await
}
