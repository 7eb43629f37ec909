//! The names under which GPUs are offered to the kubelet.

use std::collections::BTreeMap;

use rocm_contract::dra::DRIVER;
use serde::{Deserialize, Serialize};

use crate::gpu::Gpu;

const SLICE: &str = "-slice-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    Single,
    ByPartitionMode,
    ByTarget,
    /// As the devices of the DRA driver, whose name stands for the resource's.
    Dra,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offering {
    pub naming: Naming,
    /// How many pods may share a GPU.
    pub replicas: usize,
}

/// One countable unit of a resource: a GPU, or one share of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub id: String,
    pub healthy: bool,
    pub numa_node: Option<u32>,
}

pub type Resources = BTreeMap<String, Vec<Device>>;

/// How the kubelet refers to a device. It takes one GPU under two such names for two GPUs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceId {
    pub resource: String,
    pub id: String,
}

impl DeviceId {
    pub fn gpu(&self) -> &str {
        gpu_of(&self.id)
    }
}

/// The ID of the GPU that a device is a share of.
pub fn gpu_of(device: &str) -> &str {
    device.split_once(SLICE).map_or(device, |(gpu, _)| gpu)
}

impl Offering {
    pub fn is_dra(self) -> bool {
        self.naming == Naming::Dra
    }

    pub fn resources(self, served: &[&Gpu], is_open: impl Fn(&Gpu) -> bool) -> Resources {
        let mut resources = Resources::new();
        for gpu in served {
            let healthy = is_open(gpu);
            let devices = self.device_ids(gpu).map(|id| Device {
                id,
                healthy,
                numa_node: gpu.numa_node,
            });
            let resource = self.resource(gpu, served);
            resources.entry(resource).or_default().extend(devices);
        }
        resources
    }

    /// Whether `device` is among the resources of the `served` GPUs.
    pub fn lists(self, device: &DeviceId, served: &[&Gpu]) -> bool {
        let gpu = served.iter().find(|gpu| gpu.id == device.gpu());
        gpu.is_some_and(|gpu| {
            self.resource(gpu, served) == device.resource
                && self.device_ids(gpu).any(|id| id == device.id)
        })
    }

    fn device_ids(self, gpu: &Gpu) -> impl Iterator<Item = String> {
        (0..self.replicas).map(move |slice| match self.replicas {
            1 => gpu.id.clone(),
            _ => format!("{}{SLICE}{slice}", gpu.id),
        })
    }

    fn resource(self, gpu: &Gpu, served: &[&Gpu]) -> String {
        let platform = &gpu.model.platform;
        let name = match self.naming {
            Naming::Dra => return DRIVER.to_owned(),
            Naming::Single => "gpu",
            Naming::ByTarget => &platform.gfx,
            Naming::ByPartitionMode => {
                let own = platform.partition_mode.as_deref();
                own.or_else(|| only_mode(served)).unwrap_or("gpu")
            }
        };
        format!("amd.com/{name}")
    }
}

/// Lists, as unhealthy, what pods got before the node served DRA. Their containers cannot start again unless it is.
pub(crate) fn add_leftovers<'a>(
    resources: &mut Resources,
    held: impl Iterator<Item = &'a DeviceId>,
) {
    for device in held.filter(|device| device.resource != DRIVER) {
        let devices = resources.entry(device.resource.clone()).or_default();
        devices.push(Device {
            id: device.id.clone(),
            healthy: false,
            numa_node: None,
        });
    }
}

/// AMD's plugin lists GPUs that cannot be partitioned under the node's one mode, if it has just one.
fn only_mode<'a>(gpus: &[&'a Gpu]) -> Option<&'a str> {
    let mut modes = gpus
        .iter()
        .filter_map(|gpu| gpu.model.platform.partition_mode.as_deref());
    let first = modes.next()?;
    modes.all(|mode| mode == first).then_some(first)
}

/// The device files that give a process these GPUs and no others.
pub fn device_files<'a>(gpus: impl IntoIterator<Item = &'a Gpu>) -> Vec<String> {
    let mut files = vec!["/dev/kfd".to_owned()];
    for gpu in gpus {
        files.extend(gpu.card.map(|card| format!("/dev/dri/card{card}")));
        files.push(format!("/dev/dri/renderD{}", gpu.render_minor));
    }
    files
}
