//! The kubelet's own record of which devices pods hold. Unlike pod-resources, it names those of init containers.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use rocm_agent_core::offers::DeviceId;
use rocm_crds::is_gpu_resource;
use serde::Deserialize;

const FILE: &str = "kubelet_internal_checkpoint";
const MAX_BYTES: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Checkpoint {
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Data {
    pod_device_entries: Option<Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Entry {
    resource_name: String,
    /// By NUMA node.
    #[serde(rename = "DeviceIDs")]
    device_ids: Option<BTreeMap<String, Vec<String>>>,
}

/// It may name devices of pods that have ended since it was written.
pub fn allocated(folder: &Path) -> io::Result<BTreeSet<DeviceId>> {
    let file = match File::open(folder.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
        file => file?,
    };
    let checkpoint: Checkpoint = serde_json::from_reader(BufReader::new(file.take(MAX_BYTES)))?;
    let entries = checkpoint.data.pod_device_entries.unwrap_or_default();
    let mut devices = BTreeSet::new();
    for entry in entries
        .iter()
        .filter(|entry| is_gpu_resource(&entry.resource_name))
    {
        let ids = entry.device_ids.iter().flat_map(BTreeMap::values).flatten();
        devices.extend(ids.map(|id| DeviceId {
            resource: entry.resource_name.clone(),
            id: id.clone(),
        }));
    }
    Ok(devices)
}
