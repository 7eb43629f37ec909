//! The device plugin service for one resource.

use std::{path::Path, sync::Arc};

use futures::{StreamExt, stream::BoxStream};
use rocm_agent_core::{
    Gpu, Grant, Refusal, Request as GateRequest,
    offers::{self, DeviceId},
};
use rocm_crds::{PROBE_BINARY, PROBE_MOUNT, PROBE_RESOURCE};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response, Status};

use super::lists::{Kubelet, Lists, Reader};
use crate::{
    cdi, probing,
    wire::device_plugin::{
        AllocateRequest, AllocateResponse, CdiDevice, ContainerAllocateResponse,
        ContainerPreferredAllocationRequest, ContainerPreferredAllocationResponse, Device,
        DevicePluginOptions, DeviceSpec, Empty, ListAndWatchResponse, Mount, NumaNode,
        PreStartContainerRequest, PreStartContainerResponse, PreferredAllocationRequest,
        PreferredAllocationResponse, TopologyInfo, device_plugin_server::DevicePlugin,
    },
};

pub struct Service {
    pub kubelet: Arc<Kubelet>,
    pub resource: String,
    /// Closes when this endpoint is given up.
    pub ended: watch::Receiver<()>,
}

pub fn plugin_options(resource: &str) -> DevicePluginOptions {
    let is_gpu = resource != PROBE_RESOURCE;
    DevicePluginOptions {
        pre_start_required: is_gpu,
        get_preferred_allocation_available: is_gpu,
    }
}

fn device(device: &offers::Device) -> Device {
    let health = if device.healthy {
        "Healthy"
    } else {
        "Unhealthy"
    };
    Device {
        id: device.id.clone(),
        health: health.to_owned(),
        topology: device.numa_node.map(|id| TopologyInfo {
            nodes: vec![NumaNode { id: id.into() }],
        }),
    }
}

fn device_specs(gpus: &[Gpu]) -> Vec<DeviceSpec> {
    let spec = |path: String| DeviceSpec {
        container_path: path.clone(),
        host_path: path,
        permissions: "rw".to_owned(),
    };
    offers::device_files(gpus).into_iter().map(spec).collect()
}

fn status(refusal: &Refusal) -> Status {
    match refusal {
        Refusal::UnknownDevice { .. } => Status::not_found(refusal.to_string()),
        _ => Status::failed_precondition(refusal.to_string()),
    }
}

impl Service {
    fn devices(&self, ids: &[String]) -> Vec<DeviceId> {
        let device = |id: &String| DeviceId {
            resource: self.resource.clone(),
            id: id.clone(),
        };
        ids.iter().map(device).collect()
    }

    #[tracing::instrument(name = "allocate", skip(self), fields(resource = self.resource))]
    async fn allocate_gpus(&self, ids: &[String]) -> Result<ContainerAllocateResponse, Refusal> {
        let kubelet = &self.kubelet;
        let _timer = kubelet.allocate_latency.start(&[]);
        let answer = kubelet
            .agent
            .ask(GateRequest::Allocate(self.devices(ids)))
            .await;
        match &answer {
            Ok(_) => tracing::info!("granted"),
            Err(refusal) => tracing::info!("refused: {refusal}"),
        }
        let outcome = if answer.is_ok() { "granted" } else { "refused" };
        kubelet.allocations.add(&[outcome], 1);
        Ok(self.container(&answer?))
    }

    fn container(&self, grant: &Grant) -> ContainerAllocateResponse {
        let ids: Vec<&str> = grant.gpus.iter().map(|gpu| gpu.id.as_str()).collect();
        // These tell even a privileged container, which sees every GPU, which are its own.
        let envs = [
            ("ROCM_CONTRACT_DEVICE_IDS".to_owned(), ids.join(",")),
            (
                "ROCM_CONTRACT_FINGERPRINTS".to_owned(),
                grant.fingerprints.join(","),
            ),
        ];
        // A runtime without CDI ignores these names, so the device files are given too. One with it would refuse a
        // name that no spec has.
        let in_spec = grant
            .gpus
            .iter()
            .filter(|_| self.kubelet.hardware.has_cdi_spec());
        ContainerAllocateResponse {
            envs: envs.into(),
            mounts: Vec::new(),
            devices: device_specs(&grant.gpus),
            cdi_devices: in_spec
                .map(|gpu| CdiDevice {
                    name: cdi::qualified_name(gpu),
                })
                .collect(),
        }
    }

    async fn allocate_probe(&self) -> Result<ContainerAllocateResponse, Refusal> {
        let agent = &self.kubelet.agent;
        let grant = agent.ask(GateRequest::ProbePod).await?;
        let job = grant.job.ok_or(Refusal::NoProbeWanted)?;
        let mount = |host: &Path, container_path: String, read_only| Mount {
            container_path,
            host_path: host.display().to_string(),
            read_only,
        };
        let folder = probing::folder_of(&agent.options, &job);
        let program = probing::child::installed_probe(&agent.options);
        Ok(ContainerAllocateResponse {
            // The folder is mounted under the job's ID, so a pod made for an earlier request finds nothing to do.
            mounts: vec![
                mount(&folder, format!("{PROBE_MOUNT}/{job}"), false),
                mount(&program, PROBE_BINARY.to_owned(), true),
            ],
            devices: device_specs(&grant.gpus),
            ..ContainerAllocateResponse::default()
        })
    }
}

#[tonic::async_trait]
impl DevicePlugin for Service {
    type ListAndWatchStream = BoxStream<'static, Result<ListAndWatchResponse, Status>>;

    async fn get_device_plugin_options(
        &self,
        _: Request<Empty>,
    ) -> Result<Response<DevicePluginOptions>, Status> {
        Ok(Response::new(plugin_options(&self.resource)))
    }

    async fn list_and_watch(
        &self,
        _: Request<Empty>,
    ) -> Result<Response<Self::ListAndWatchStream>, Status> {
        let reader = Reader::new(self.kubelet.clone(), self.resource.clone());
        let mut last_sent = None;
        let mut news = move |lists: Lists| {
            let devices = lists.resources.get(reader.resource());
            let list = (devices.cloned().unwrap_or_default(), lists.resends);
            if last_sent.as_ref() == Some(&list) {
                return None;
            }
            let devices = last_sent.insert(list).0.iter().map(device).collect();
            Some(ListAndWatchResponse { devices })
        };
        let mut ended = self.ended.clone();
        let lists = WatchStream::new(self.kubelet.lists.subscribe())
            .filter_map(move |lists| std::future::ready(news(lists).map(Ok)))
            .take_until(async move { ended.changed().await });
        Ok(Response::new(lists.boxed()))
    }

    async fn get_preferred_allocation(
        &self,
        request: Request<PreferredAllocationRequest>,
    ) -> Result<Response<PreferredAllocationResponse>, Status> {
        let topology = self.kubelet.hardware.topology().await;
        let bad_links = self.kubelet.agent.inspect(|core| core.bad_links().clone());
        let choose =
            |wish: &ContainerPreferredAllocationRequest| ContainerPreferredAllocationResponse {
                device_i_ds: bad_links.prefer(
                    &topology,
                    &wish.available_device_i_ds,
                    &wish.must_include_device_i_ds,
                    wish.allocation_size.try_into().unwrap_or(0),
                ),
            };
        let wishes = request.get_ref().container_requests.iter();
        Ok(Response::new(PreferredAllocationResponse {
            container_responses: wishes.map(choose).collect(),
        }))
    }

    async fn allocate(
        &self,
        request: Request<AllocateRequest>,
    ) -> Result<Response<AllocateResponse>, Status> {
        let mut container_responses = Vec::new();
        for container in &request.get_ref().container_requests {
            let answer = if self.resource == PROBE_RESOURCE {
                self.allocate_probe().await
            } else {
                self.allocate_gpus(&container.devices_ids).await
            };
            container_responses.push(answer.map_err(|refusal| status(&refusal))?);
        }
        Ok(Response::new(AllocateResponse {
            container_responses,
        }))
    }

    /// The kubelet calls this before every start of a container, and tries again after a refusal.
    async fn pre_start_container(
        &self,
        request: Request<PreStartContainerRequest>,
    ) -> Result<Response<PreStartContainerResponse>, Status> {
        let ids = &request.get_ref().devices_ids;
        self.kubelet.hardware.inspect_now().await;
        let start = GateRequest::Start(self.devices(ids));
        if let Err(refusal) = self.kubelet.agent.ask(start).await {
            tracing::info!(?ids, "a container may not start: {refusal}");
            return Err(status(&refusal));
        }
        Ok(Response::new(PreStartContainerResponse {}))
    }
}
