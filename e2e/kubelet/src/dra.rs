//! The kubelet's side of DRA, with its checkpoint of prepared claims.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, ensure};
use rocm_contract::dra::DRIVER;
use rocm_daemon::lock;
use rocm_device_plugin::wire::{
    self,
    dra::{
        Claim, Device, NodePrepareResourcesRequest, NodeUnprepareResourcesRequest,
        dra_plugin_client::DraPluginClient,
    },
    dra_health::{
        DeviceHealth, NodeWatchResourcesRequest,
        dra_resource_health_client::DraResourceHealthClient,
    },
    plugin_registration::{
        InfoRequest, RegistrationStatus, registration_client::RegistrationClient,
    },
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tonic::transport::Channel;

use crate::{Machine, PATIENCE, eventually, server};

pub struct DraManager {
    root: PathBuf,
    channel: Mutex<Option<Channel>>,
    /// The checkpoint's entries, by claim UID.
    prepared: Mutex<BTreeMap<String, Value>>,
    runtime: Runtime,
}

impl Machine {
    /// Also gives the node the device files of `hardware`, as plain files.
    pub fn start_dra(&self, hardware: &rocm_hardware::Node) -> anyhow::Result<DraManager> {
        for file in hardware.device_nodes() {
            self.write(file.path.trim_start_matches('/'), "")?;
        }
        let root = self.path("var/lib/kubelet");
        fs::create_dir_all(root.join("plugins_registry"))?;
        Ok(DraManager {
            root,
            channel: Mutex::default(),
            prepared: Mutex::default(),
            runtime: server::runtime()?,
        })
    }
}

impl DraManager {
    /// Waits for a driver's socket that answers, and registers it.
    pub fn register(&self) -> anyhow::Result<()> {
        let channel = eventually("a DRA driver", || {
            let sockets = fs::read_dir(self.root.join("plugins_registry")).ok()?;
            let mut sockets = sockets.flatten();
            sockets.find_map(|socket| self.runtime.block_on(greet(&socket.path())).ok())
        })?;
        *lock(&self.channel) = Some(channel);
        Ok(())
    }

    fn channel(&self) -> anyhow::Result<Channel> {
        let channel = lock(&self.channel).clone();
        channel.context("no driver has registered")
    }

    /// The call alone. A refusal is an error with the driver's words.
    pub fn call_prepare(&self, claim: &Claim) -> anyhow::Result<Vec<Device>> {
        let request = NodePrepareResourcesRequest {
            claims: vec![claim.clone()],
        };
        let mut client = DraPluginClient::new(self.channel()?);
        let reply = self
            .runtime
            .block_on(client.node_prepare_resources(request))?;
        let answer = reply.into_inner().claims.remove(&claim.uid);
        let answer = answer.context("the reply lacks the claim")?;
        ensure!(answer.error.is_empty(), "{}", answer.error);
        Ok(answer.devices)
    }

    pub fn prepare(&self, claim: &Claim) -> anyhow::Result<Vec<Device>> {
        let devices = self.call_prepare(claim)?;
        let saved = |device: &Device| json!({"PoolName": device.pool_name, "DeviceName": device.device_name, "CDIDeviceIDs": device.cdi_device_ids});
        let entry = json!({
            "ClaimUID": claim.uid, "ClaimName": claim.name, "Namespace": claim.namespace,
            "DriverState": {DRIVER: {"Devices": devices.iter().map(saved).collect::<Vec<_>>()}},
        });
        lock(&self.prepared).insert(claim.uid.clone(), entry);
        self.write_checkpoint()?;
        Ok(devices)
    }

    pub fn unprepare(&self, claim: &Claim) -> anyhow::Result<()> {
        let request = NodeUnprepareResourcesRequest {
            claims: vec![claim.clone()],
        };
        let mut client = DraPluginClient::new(self.channel()?);
        let reply = self
            .runtime
            .block_on(client.node_unprepare_resources(request))?;
        let answer = reply.into_inner().claims.remove(&claim.uid);
        let answer = answer.context("the reply lacks the claim")?;
        ensure!(answer.error.is_empty(), "{}", answer.error);
        lock(&self.prepared).remove(&claim.uid);
        self.write_checkpoint()
    }

    /// The first list of a new stream.
    pub fn health(&self) -> anyhow::Result<Vec<DeviceHealth>> {
        let mut client = DraResourceHealthClient::new(self.channel()?);
        self.runtime.block_on(async {
            let stream = client.node_watch_resources(NodeWatchResourcesRequest {});
            let first = stream.await?.into_inner().message().await?;
            Ok(first.context("the stream has ended")?.devices)
        })
    }

    fn write_checkpoint(&self) -> anyhow::Result<()> {
        let entries: Vec<Value> = lock(&self.prepared).values().cloned().collect();
        let data = json!({"ClaimInfoStateList": entries}).to_string();
        let staged = self.root.join("staged");
        fs::write(&staged, json!({"Data": data, "Checksum": 0}).to_string())?;
        Ok(fs::rename(staged, self.root.join("dra_manager_state"))?)
    }
}

async fn greet(socket: &Path) -> anyhow::Result<Channel> {
    let mut client = RegistrationClient::new(wire::channel(socket, PATIENCE)?);
    let info = client.get_info(InfoRequest {}).await?.into_inner();
    ensure!(info.r#type == "DRAPlugin" && info.name == DRIVER);
    let status = RegistrationStatus {
        plugin_registered: true,
        error: String::new(),
    };
    client.notify_registration_status(status).await?;
    let name = Path::new(&info.endpoint).strip_prefix("/var/lib/kubelet/plugins_registry")?;
    Ok(wire::channel(&socket.with_file_name(name), PATIENCE)?)
}
