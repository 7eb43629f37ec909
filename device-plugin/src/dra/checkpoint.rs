//! The kubelet's own record of the claims that it has had prepared.
//!
//! Unlike pod-resources, it has their UIDs, those of init containers, and those of pods that were deleted by force.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use rocm_agent_core::claims::{Claim, Claims};
use rocm_contract::dra::DRIVER;
use serde::Deserialize;

use super::specs::claimed_device;

const FILE: &str = "dra_manager_state";
const MAX_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope {
    /// JSON, as text.
    data: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Checkpoint {
    claim_info_state_list: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    #[serde(rename = "ClaimUID")]
    claim_uid: String,
    claim_name: String,
    namespace: String,
    driver_state: Option<BTreeMap<String, DriverState>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DriverState {
    /// Absent until Prepare has succeeded.
    devices: Option<Vec<Device>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Device {
    device_name: String,
    #[serde(rename = "CDIDeviceIDs")]
    cdi_names: Option<Vec<String>>,
}

/// `folder` is the kubelet's root. A file that does not name the driver is not parsed, since old kubelets have other formats.
pub fn claims(folder: &Path) -> io::Result<Claims> {
    let mut text = String::new();
    match File::open(folder.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        file => _ = file?.take(MAX_BYTES).read_to_string(&mut text)?,
    }
    let mut claims = Claims::new();
    if !text.contains(DRIVER) {
        return Ok(claims);
    }
    let envelope: Envelope = serde_json::from_str(&text)?;
    let checkpoint: Checkpoint = serde_json::from_str(&envelope.data)?;
    for entry in checkpoint.claim_info_state_list {
        let ours = entry.driver_state.and_then(|mut all| all.remove(DRIVER));
        let devices = ours.and_then(|ours| ours.devices).unwrap_or_default();
        if devices.is_empty() {
            continue;
        }
        let claimed = |device: &Device| {
            claimed_device(&device.device_name, device.cdi_names.iter().flatten())
        };
        let claim = Claim {
            uid: Some(entry.claim_uid),
            devices: devices.iter().map(claimed).collect(),
            ..Claim::default()
        };
        claims.insert(format!("{}/{}", entry.namespace, entry.claim_name), claim);
    }
    Ok(claims)
}
