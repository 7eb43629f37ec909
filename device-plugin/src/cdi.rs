//! The Container Device Interface spec.

use std::{io, path::Path};

use rocm_agent_core::{Gpu, offers::device_files};
use serde_json::{Value, json};

use crate::files::replace_file;

/// Not `amd.com/gpu`, which AMD's container toolkit owns.
const KIND: &str = "rocmcontract.io/gpu";

pub fn qualified_name(gpu: &Gpu) -> String {
    format!("{KIND}={}", gpu.id)
}

pub fn write_spec(folder: &Path, gpus: &[Gpu]) -> io::Result<()> {
    // A spec with no devices is invalid. The last one stays, and Allocate refuses what it names.
    if gpus.is_empty() {
        return Ok(());
    }
    let devices = gpus.iter().map(|gpu| device(&gpu.id, gpu)).collect();
    replace_file(
        &folder.join("rocm-contract.json"),
        spec(KIND, devices).to_string().as_bytes(),
        0o644,
    )
}

pub fn device(name: &str, gpu: &Gpu) -> Value {
    let files: Vec<Value> = device_files([gpu])
        .iter()
        .map(|path| json!({"path": path, "permissions": "rw"}))
        .collect();
    json!({"name": name, "containerEdits": {"deviceNodes": files}})
}

pub fn spec(kind: &str, devices: Vec<Value>) -> Value {
    json!({"cdiVersion": "0.6.0", "kind": kind, "devices": Value::Array(devices)})
}
