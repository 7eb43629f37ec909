//! Who may open the GPUs' device files.

use std::{collections::BTreeSet, os::unix::fs::MetadataExt, path::Path};

use crate::Device;

/// The groups of `/dev/kfd` and of each device's render node. Some udev rules give them different ones.
pub fn device_groups(root: &Path, devices: &[Device]) -> BTreeSet<u32> {
    let render_nodes = devices
        .iter()
        .map(|device| format!("dev/dri/renderD{}", device.render_minor));
    render_nodes
        .chain(["dev/kfd".to_owned()])
        .filter_map(|path| Some(root.join(path).metadata().ok()?.gid()))
        .collect()
}
