//! Noticing another driver for the same GPUs. Neither would see what the other has handed out.

use std::{fs, path::Path, sync::Arc, time::Duration};

use rocm_agent_core::{Event, pool::OtherDriver};
use rocm_contract::dra::DRIVER;
use rocm_crds::is_gpu_resource;
use tokio::{
    net::UnixStream,
    time::{sleep, timeout},
};

use crate::{agent::Agent, blocking::blocking};

/// How long the start of the agent waits for the kubelet's folders.
const PATIENCE: Duration = Duration::from_secs(1);

pub async fn watch(agent: Arc<Agent>) {
    loop {
        sleep(agent.options.pulse()).await;
        agent.send(Event::OtherDriver(find(&agent).await));
    }
}

pub async fn look(agent: &Agent) {
    if let Ok(found @ Some(_)) = timeout(PATIENCE, find(agent)).await {
        agent.send(Event::OtherDriver(found));
    }
}

/// Two device plugins are no such case: the kubelet keeps one account of a resource, whoever serves it.
async fn find(agent: &Agent) -> Option<OtherDriver> {
    let options = &agent.options;
    let is_of_driver = |name: &str| name.starts_with(DRIVER);
    if let Some(socket) = served_by_another(&options.plugin_registry(), is_of_driver).await {
        return Some(OtherDriver::Dra(socket));
    }
    if !options.is_dra() {
        return None;
    }
    let is_of_gpus = |name: &str| is_gpu_resource(&name.replacen('_', "/", 1));
    let socket = served_by_another(&options.kubelet_dir, is_of_gpus).await;
    socket.map(OtherDriver::DevicePlugin)
}

/// A socket that nothing listens on is only what a driver has left behind.
async fn served_by_another(folder: &Path, is_wanted: fn(&str) -> bool) -> Option<String> {
    let listed = folder.to_owned();
    let names: Vec<String> = blocking(move || {
        let entries = fs::read_dir(listed).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| is_wanted(name)).collect()
    })
    .await;
    let own = i32::try_from(std::process::id()).ok();
    for name in names {
        if let Ok(stream) = UnixStream::connect(folder.join(&name)).await
            && stream.peer_cred().ok().and_then(|peer| peer.pid()) != own
        {
            return Some(name);
        }
    }
    None
}
