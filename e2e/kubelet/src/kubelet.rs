//! The kubelet's side of the device plugin protocol.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Instant,
};

use anyhow::Context;
use rocm_daemon::lock;
use rocm_device_plugin::wire::{
    self,
    device_plugin::{
        AllocateRequest, ContainerAllocateRequest, ContainerAllocateResponse,
        ContainerPreferredAllocationRequest, Device, DevicePluginOptions, Empty,
        PreStartContainerRequest, PreferredAllocationRequest, RegisterRequest,
        device_plugin_client::DevicePluginClient,
    },
    pod_resources::pod_resources_lister_server::PodResourcesListerServer,
};
use tokio::{net::UnixListener, runtime::Runtime, task::JoinHandle};
use tonic::{Code, Status, service::Routes, transport::Channel};

use crate::{PATIENCE, eventually, pods::Pods, registration::Call, server};

/// One message of a ListAndWatch stream.
#[derive(Clone, Debug)]
pub struct List {
    pub devices: Vec<Device>,
    pub received_at: Instant,
}

impl List {
    pub fn ids(&self) -> Vec<&str> {
        self.devices
            .iter()
            .map(|device| device.id.as_str())
            .collect()
    }

    pub fn healthy(&self) -> Vec<&str> {
        self.devices
            .iter()
            .filter(|device| device.health == "Healthy")
            .map(|device| device.id.as_str())
            .collect()
    }
}

/// The latest registration of one resource.
struct Endpoint {
    client: DevicePluginClient<Channel>,
    registration: RegisterRequest,
    lists: Arc<Mutex<Vec<List>>>,
    reader: JoinHandle<()>,
}

struct Shared {
    plugins: PathBuf,
    endpoints: Mutex<BTreeMap<String, Endpoint>>,
    pods: Arc<Pods>,
}

impl Shared {
    async fn accept_plugins(self: Arc<Self>, listener: UnixListener) {
        while let Ok((connection, _)) = listener.accept().await {
            let shared = self.clone();
            tokio::spawn(async move {
                let (call, registration) = Call::receive(connection).await?;
                call.answer(
                    shared
                        .register(registration)
                        .await
                        .map_or_else(|status| status.code(), |()| Code::Ok),
                )
                .await
            });
        }
    }

    /// Like the kubelet, it dials back before it answers, and takes the options from that call.
    async fn register(&self, mut registration: RegisterRequest) -> Result<(), Status> {
        if registration.version != "v1beta1" {
            return Err(Status::invalid_argument("unsupported version"));
        }
        let mut client = DevicePluginClient::new(wire::channel(
            &self.plugins.join(&registration.endpoint),
            PATIENCE,
        )?);
        registration.options = Some(
            client
                .get_device_plugin_options(Empty {})
                .await?
                .into_inner(),
        );
        let lists = Arc::<Mutex<Vec<List>>>::default();
        let (mut caller, received, pods) = (client.clone(), lists.clone(), self.pods.clone());
        let reader = tokio::spawn(async move {
            let Ok(mut stream) = caller.list_and_watch(Empty {}).await else {
                return;
            };
            while let Ok(Some(list)) = stream.get_mut().message().await {
                pods.write_checkpoint();
                lock(&received).push(List {
                    devices: list.devices,
                    received_at: Instant::now(),
                });
            }
        });
        lock(&self.endpoints).insert(
            registration.resource_name.clone(),
            Endpoint {
                client,
                registration,
                lists,
                reader,
            },
        );
        Ok(())
    }
}

/// Dropping it is the kubelet's death.
pub struct Kubelet {
    shared: Arc<Shared>,
    runtime: Runtime,
}

impl Kubelet {
    /// Serves in `device-plugins/` and `pod-resources/` under `folder`, with no pods.
    pub fn start(folder: &Path) -> io::Result<Self> {
        let runtime = server::runtime()?;
        let plugins = folder.join("device-plugins");
        let shared = Arc::new(Shared {
            pods: Arc::new(Pods::new(&plugins)),
            plugins,
            endpoints: Mutex::default(),
        });
        let pods = Routes::new(PodResourcesListerServer::from_arc(shared.pods.clone()));
        server::serve(&runtime, &folder.join("pod-resources/kubelet.sock"), pods)?;
        runtime.spawn(shared.clone().accept_plugins(server::listen(
            &runtime,
            &shared.plugins.join("kubelet.sock"),
        )?));
        Ok(Self { shared, runtime })
    }

    /// The resources that have registered, whether or not they are still served.
    pub fn resources(&self) -> Vec<String> {
        lock(&self.shared.endpoints).keys().cloned().collect()
    }

    /// The name of the resource's socket, and its options.
    pub fn registration(&self, resource: &str) -> Option<(String, DevicePluginOptions)> {
        let request = lock(&self.shared.endpoints)
            .get(resource)?
            .registration
            .clone();
        Some((request.endpoint, request.options?))
    }

    /// Every list since the resource last registered.
    pub fn lists(&self, resource: &str) -> Vec<List> {
        lock(&self.shared.endpoints)
            .get(resource)
            .map(|endpoint| lock(&endpoint.lists).clone())
            .unwrap_or_default()
    }

    pub fn first_list(&self, resource: &str) -> anyhow::Result<List> {
        eventually(&format!("a list of {resource}"), || {
            self.lists(resource).into_iter().next()
        })
    }

    /// Waits until the latest list is one that `wanted` accepts.
    pub fn wait_for(&self, resource: &str, wanted: impl Fn(&List) -> bool) -> anyhow::Result<List> {
        eventually(&format!("another list of {resource}"), || {
            self.lists(resource).pop().filter(&wanted)
        })
        .with_context(|| format!("the last list is {:?}", self.lists(resource).pop()))
    }

    /// Closes every stream and forgets every registration. The sockets stay.
    pub fn forget_plugins(&self) {
        for endpoint in std::mem::take(&mut *lock(&self.shared.endpoints)).values() {
            endpoint.reader.abort();
        }
    }

    pub fn pods(&self) -> &Pods {
        &self.shared.pods
    }

    pub fn allocate(
        &self,
        resource: &str,
        ids: &[&str],
    ) -> Result<ContainerAllocateResponse, Status> {
        let request = AllocateRequest {
            container_requests: vec![ContainerAllocateRequest {
                devices_ids: owned(ids),
            }],
        };
        let reply = self
            .runtime
            .block_on(self.client(resource)?.allocate(request))?;
        reply
            .into_inner()
            .container_responses
            .pop()
            .ok_or_else(no_answer)
    }

    /// What the kubelet does before each start of a container, if the plugin has asked for it.
    pub fn pre_start(&self, resource: &str, ids: &[&str]) -> Result<(), Status> {
        let mut client = self.client(resource)?;
        if self
            .registration(resource)
            .is_some_and(|(_, options)| options.pre_start_required)
        {
            let request = PreStartContainerRequest {
                devices_ids: owned(ids),
            };
            self.runtime.block_on(client.pre_start_container(request))?;
        }
        Ok(())
    }

    pub fn prefer(
        &self,
        resource: &str,
        free: &[&str],
        required: &[&str],
        size: i32,
    ) -> Result<Vec<String>, Status> {
        let request = PreferredAllocationRequest {
            container_requests: vec![ContainerPreferredAllocationRequest {
                available_device_i_ds: owned(free),
                must_include_device_i_ds: owned(required),
                allocation_size: size,
            }],
        };
        let reply = self
            .runtime
            .block_on(self.client(resource)?.get_preferred_allocation(request))?;
        let container = reply.into_inner().container_responses.pop();
        Ok(container.ok_or_else(no_answer)?.device_i_ds)
    }

    fn client(&self, resource: &str) -> Result<DevicePluginClient<Channel>, Status> {
        let client = lock(&self.shared.endpoints)
            .get(resource)
            .map(|endpoint| endpoint.client.clone());
        client.ok_or_else(|| Status::unavailable(format!("{resource} has not registered")))
    }
}

fn owned(ids: &[&str]) -> Vec<String> {
    ids.iter().map(|&id| id.to_owned()).collect()
}

fn no_answer() -> Status {
    Status::internal("the reply has no container")
}
