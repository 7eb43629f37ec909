//! What the scheduler has given a claim on this node. The kubelet's call names the claim, and no more.

use kube::{Api, Client};
use rocm_agent_core::claims::{Claim, ClaimedDevice};
use rocm_contract::{dra::DRIVER, text::clip};
use rocm_crds::claim::{AllocatedDevice, SlimClaim};
use rocm_daemon::call::{CallError, call};

use super::specs::qualified_name;
use crate::wire::dra;

/// The only one of AMD's configurations that we can honour. It has no fields.
const PLAIN_CONFIG: &str = "GpuConfig";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] CallError),
    #[error("the claim has been replaced by another of its name")]
    Replaced,
    #[error("the claim has no device of {DRIVER}")]
    NotAllocated,
    #[error("the claim has a device of node {0}")]
    OtherNode(String),
    #[error("{DRIVER} takes no configuration but {PLAIN_CONFIG}, and the claim has {0:?}")]
    Configuration(String),
}

pub struct Allocation {
    pub claim: Claim,
    /// The answer to the kubelet, once the gate has let the claim through.
    pub devices: Vec<dra::Device>,
}

pub async fn read(client: &Client, node: &str, named: &dra::Claim) -> Result<Allocation, Error> {
    let claims = Api::<SlimClaim>::namespaced(client.clone(), &named.namespace);
    let found = call("reading the claim", claims.get(&named.name)).await?;
    if found.metadata.uid.as_ref() != Some(&named.uid) {
        return Err(Error::Replaced);
    }
    if let Some(kind) = found.our_configs().find(|kind| *kind != PLAIN_CONFIG) {
        return Err(Error::Configuration(clip(kind, 63)));
    }
    if let Some(device) = found.our_devices().find(|device| device.pool != node) {
        return Err(Error::OtherNode(device.pool.clone()));
    }
    if found.our_devices().next().is_none() {
        return Err(Error::NotAllocated);
    }

    let claimed = |device: &AllocatedDevice| ClaimedDevice {
        name: device.device.clone(),
        is_admin: device.admin_access == Some(true),
    };
    let prepared = |device: &AllocatedDevice| {
        // A container names the request, and not the alternative in it that was chosen.
        let request = device.request.split('/').next().unwrap_or_default();
        dra::Device {
            request_names: vec![request.to_owned()],
            pool_name: device.pool.clone(),
            device_name: device.device.clone(),
            cdi_device_ids: vec![qualified_name(&named.uid, &claimed(device))],
        }
    };
    let pods = found.status.reserved_for.iter().filter(|one| one.is_pod());
    Ok(Allocation {
        claim: Claim {
            uid: Some(named.uid.clone()),
            devices: found.our_devices().map(claimed).collect(),
            pods: pods
                .map(|pod| format!("{}/{}", named.namespace, pod.name))
                .collect(),
        },
        devices: found.our_devices().map(prepared).collect(),
    })
}
