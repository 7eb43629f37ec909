//! Asking the kubelet which GPUs pods hold.

use std::{collections::BTreeSet, path::Path, time::Duration};

use rocm_agent_core::{claims::Claims, offers::DeviceId};
use rocm_contract::dra::DRIVER;
use rocm_crds::is_gpu_resource;
use tonic::Status;

use crate::{
    dra::specs::claimed_device,
    wire::{
        self,
        pod_resources::{
            ListPodResourcesRequest, PodResources,
            pod_resources_lister_client::PodResourcesListerClient,
        },
    },
};

/// A crowded node's reply passes gRPC's usual 4 MiB.
const MAX_REPLY: usize = 64 << 20;

#[derive(Default)]
pub struct Holders {
    /// Each pod as `NAMESPACE/NAME`, with each of its devices.
    pub pods: BTreeSet<(String, DeviceId)>,
    pub claims: Claims,
}

pub async fn holders(socket: &Path, deadline: Duration) -> Result<Holders, Status> {
    let mut client = PodResourcesListerClient::new(wire::channel(socket, deadline)?)
        .max_decoding_message_size(MAX_REPLY);
    let reply = client.list(ListPodResourcesRequest {}).await?.into_inner();
    let mut holders = Holders::default();
    for pod in &reply.pod_resources {
        let all = pod
            .containers
            .iter()
            .flat_map(|container| &container.devices);
        for devices in all.filter(|devices| is_gpu_resource(&devices.resource_name)) {
            holders.pods.extend(devices.device_ids.iter().map(|id| {
                let device = DeviceId {
                    resource: devices.resource_name.clone(),
                    id: id.clone(),
                };
                (format!("{}/{}", pod.namespace, pod.name), device)
            }));
        }
        add_claims(pod, &mut holders.claims);
    }
    Ok(holders)
}

fn add_claims(pod: &PodResources, claims: &mut Claims) {
    let containers = pod.containers.iter();
    for listed in containers.flat_map(|container| &container.dynamic_resources) {
        let devices = listed.claim_resources.iter();
        for device in devices.filter(|device| device.driver_name == DRIVER) {
            let name = format!("{}/{}", listed.claim_namespace, listed.claim_name);
            let claim = claims.entry(name).or_default();
            let cdi_names = device.cdi_devices.iter().map(|cdi| &cdi.name);
            claim
                .devices
                .insert(claimed_device(&device.device_name, cdi_names));
            claim.pods.insert(format!("{}/{}", pod.namespace, pod.name));
        }
    }
}
