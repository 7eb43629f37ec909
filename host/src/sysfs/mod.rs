//! The kernel's view of AMD GPUs: KFD's topology, joined with the PCI and DRM folders.

mod cards;
pub mod health;
mod join;
mod kfd;
pub mod links;
mod metrics_table;
mod names;
mod pcie;
pub mod scan;
pub mod usage;
pub mod vitals;
pub mod watch;

use rocm_contract::node::Problem;

use crate::{Device, Driver, Files, PciAddress, files::NodePath};

/// Where things are under one root.
struct Layout<'a> {
    root: NodePath<'a>,
    sys: NodePath<'a>,
    /// The folder that holds `topology/` and `proc/`.
    kfd: Option<NodePath<'a>>,
}

impl<'a> Layout<'a> {
    /// A copy of `/sys` alone, or of KFD's folder alone, also serves as a root.
    fn find(files: &'a dyn Files) -> Self {
        let root = NodePath::root(files);
        let sys = Some(root.join("sys"))
            .filter(NodePath::exists)
            .unwrap_or_else(|| root.clone());
        let kfd = [
            sys.join("class/kfd/kfd"),
            sys.join("devices/virtual/kfd/kfd"),
            root.clone(),
        ]
        .into_iter()
        .find(|kfd| kfd.join("topology/nodes").exists());
        Self { root, sys, kfd }
    }

    fn nodes(&self) -> Vec<(u32, NodePath<'a>)> {
        self.kfd
            .as_ref()
            .map(|kfd| kfd.join("topology/nodes").numbered(""))
            .unwrap_or_default()
    }

    fn generation(&self) -> Option<String> {
        self.kfd.as_ref()?.join("topology/generation_id").text()
    }

    /// The folders of the PCI devices that amdgpu drives, among the driver's other entries.
    fn bound_devices(&self) -> Vec<NodePath<'a>> {
        ["module/amdgpu/drivers/pci:amdgpu", "bus/pci/drivers/amdgpu"]
            .into_iter()
            .map(|folder| self.sys.join(folder).entries(""))
            .find(|entries| !entries.is_empty())
            .unwrap_or_default()
    }

    fn driver(&self, problems: &mut Problems) -> Driver {
        let module = self.sys.join("module/amdgpu");
        let kernel_release = self.root.join("proc/sys/kernel/osrelease").text();
        let has_module = module.exists();
        let version_file = module.join("version");
        let module_version = version_file
            .try_text()
            .inspect_err(|error| problems.unreadable(&version_file, error));
        let loaded = has_module || self.kfd.is_some();
        let in_tree = matches!(module_version, Ok(None))
            && loaded
            && (has_module || kernel_release.is_some());
        Driver {
            loaded,
            version: if in_tree {
                kernel_release.clone()
            } else {
                module_version.ok().flatten()
            },
            in_tree,
            src_version: module.join("srcversion").text(),
            kernel_release,
        }
    }
}

/// The PCI folder of the device's physical GPU.
fn folder_of<'a>(files: &'a dyn Files, device: &Device) -> Option<NodePath<'a>> {
    Some(NodePath::root(files).join(device.gpu.folder.as_ref()?))
}

/// What went wrong during one scan.
#[derive(Default)]
struct Problems {
    list: Vec<Problem>,
    incomplete: bool,
}

impl Problems {
    fn report(&mut self, reason: &str, message: impl Into<String>) {
        self.list.push(Problem::new(reason, message));
    }

    /// Reports an AMD card that cannot compute.
    fn report_card(&mut self, card: Option<PciAddress>, reason: &str, message: String) {
        self.list.push(Problem {
            card: card.map(|address| address.to_string()),
            ..Problem::new(reason, message)
        });
    }

    fn unreadable(&mut self, file: &NodePath, error: &std::io::Error) {
        let denied = error.kind() == std::io::ErrorKind::PermissionDenied;
        let reason = if denied {
            "PermissionDenied"
        } else {
            "Unreadable"
        };
        self.incomplete = true;
        self.report(
            reason,
            format!("cannot read {}: {error}", file.on_node().display()),
        );
    }

    /// The text of a file on which a platform's identity depends, so that a failed read never passes for absence.
    fn identity_text(&mut self, file: &NodePath) -> Option<String> {
        file.try_text()
            .inspect_err(|error| self.unreadable(file, error))
            .ok()
            .flatten()
    }
}

/// The value of `key` among lines such as `key 12`, `key: 12` or `KEY=value`.
fn value_of<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        Some(
            line.strip_prefix(key)?
                .strip_prefix([' ', ':', '='])?
                .trim(),
        )
    })
}

fn number_of<T: std::str::FromStr>(text: &str, key: &str) -> Option<T> {
    value_of(text, key)?.parse().ok()
}
