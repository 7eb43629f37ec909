//! The two ways in which the kubelet tells which devices pods hold: pod-resources, and its checkpoint.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rocm_daemon::lock;
use rocm_device_plugin::wire::pod_resources::{
    ContainerDevices, ContainerResources, ListPodResourcesRequest, ListPodResourcesResponse,
    PodResources, pod_resources_lister_server::PodResourcesLister,
};
use serde_json::json;
use tonic::{Request, Response, Status};

/// Pairs of a resource and a device's ID.
type Holdings = Vec<(String, String)>;

pub struct Pods {
    checkpoint: PathBuf,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    of_containers: Holdings,
    /// Pod-resources leaves these out.
    of_init_containers: Holdings,
    refuses_to_list: bool,
}

fn owned(holdings: &[(&str, &str)]) -> Holdings {
    let own = |&(resource, id): &(&str, &str)| (resource.to_owned(), id.to_owned());
    holdings.iter().map(own).collect()
}

impl Pods {
    pub(crate) fn new(plugin_folder: &Path) -> Self {
        Self {
            checkpoint: plugin_folder.join("kubelet_internal_checkpoint"),
            known: Mutex::default(),
        }
    }

    /// Says that containers hold these IDs of these resources, and no others.
    pub fn set(&self, holdings: &[(&str, &str)]) {
        let mut known = lock(&self.known);
        known.of_containers = owned(holdings);
        known.refuses_to_list = false;
    }

    /// The same for init containers. As in the kubelet, an allocation writes the checkpoint and a pod's end does not.
    pub fn set_init_containers(&self, holdings: &[(&str, &str)]) {
        lock(&self.known).of_init_containers = owned(holdings);
        if !holdings.is_empty() {
            self.write_checkpoint();
        }
    }

    pub fn refuse_to_list(&self) {
        lock(&self.known).refuses_to_list = true;
    }

    /// The kubelet does this at every device list too.
    pub(crate) fn write_checkpoint(&self) {
        let known = lock(&self.known);
        let entry = |(resource, id): &(String, String)| json!({"PodUID": "uid", "ContainerName": "main", "ResourceName": resource, "DeviceIDs": {"0": [id]}});
        let all = known.of_containers.iter().chain(&known.of_init_containers);
        let entries: Vec<_> = all.map(entry).collect();
        // Go writes an empty list as null.
        let entries = (!entries.is_empty()).then_some(entries);
        let text = json!({"Data": {"PodDeviceEntries": entries}, "Checksum": 0}).to_string();
        let staged = self.checkpoint.with_extension("new");
        // The folder may be gone, with the test.
        let _ = fs::write(&staged, text).and_then(|()| fs::rename(&staged, &self.checkpoint));
    }
}

#[tonic::async_trait]
impl PodResourcesLister for Pods {
    async fn list(
        &self,
        _: Request<ListPodResourcesRequest>,
    ) -> Result<Response<ListPodResourcesResponse>, Status> {
        let known = lock(&self.known);
        if known.refuses_to_list {
            return Err(Status::resource_exhausted("rejected by rate limit"));
        }
        let pod = |(resource, id): &(String, String)| PodResources {
            name: format!("on-{}", id.replace(':', "-")),
            namespace: "team".to_owned(),
            containers: vec![ContainerResources {
                devices: vec![ContainerDevices {
                    resource_name: resource.clone(),
                    device_ids: vec![id.clone()],
                }],
                dynamic_resources: Vec::new(),
            }],
        };
        Ok(Response::new(ListPodResourcesResponse {
            pod_resources: known.of_containers.iter().map(pod).collect(),
        }))
    }
}
