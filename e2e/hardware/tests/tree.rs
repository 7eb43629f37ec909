//! The generated trees, read as programs read sysfs.

use std::fs;
use std::path::Path;

use rocm_hardware::{Node, Partition};

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

fn read(root: &Path, path: &str) -> String {
    fs::read_to_string(root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

#[test]
fn every_gpu_leads_from_kfd_to_its_drm_device() {
    for name in ["mi300x", "mi210x8", "radeon", "gfx1201"] {
        let (node, root) = (Node::profile(name).unwrap(), tempfile::tempdir().unwrap());
        node.write(root.path()).unwrap();
        for gpu in node.gpus() {
            let (minor, address) = (gpu.render_minor, gpu.card.pci_address());
            let properties = read(root.path(), &format!("{NODES}/{}/properties", gpu.kfd_node));
            assert!(
                properties.contains(&format!("\ndrm_render_minor {minor}\n")),
                "{properties}"
            );
            let device = format!("sys/class/drm/renderD{minor}/device");
            assert!(read(root.path(), &format!("{device}/uevent")).contains(&address));
            assert_eq!(
                read(root.path(), &format!("{device}/driver/module/version")),
                "6.10.5\n"
            );
            let bound =
                format!("sys/module/amdgpu/drivers/pci:amdgpu/{address}/drm/renderD{minor}/dev");
            assert_eq!(read(root.path(), &bound), format!("226:{minor}\n"));
        }
    }
}

#[test]
fn rewriting_replaces_the_gpus_and_keeps_the_rest() {
    let (mut node, root) = (
        Node::profile("mi300x").unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let root = root.path();
    let kfd_nodes = || fs::read_dir(root.join(NODES)).unwrap().count();
    fs::create_dir_all(root.join("sys/devices/system/cpu")).unwrap();
    node.partition = Partition::Cpx;
    node.write(root).unwrap();
    assert_eq!(kfd_nodes(), 1 + 16);

    node.partition = Partition::Spx;
    node.driver_version = None;
    node.cards.pop();
    node.write(root).unwrap();
    assert_eq!(kfd_nodes(), 1 + 1);
    assert_eq!(
        read(root, "sys/class/drm/card0/device/current_compute_partition"),
        "SPX\n"
    );
    assert_eq!(
        fs::read_dir(root.join("sys/devices/platform"))
            .unwrap()
            .count(),
        7
    );
    assert!(!root.join("sys/module/amdgpu/version").exists());
    assert!(root.join("sys/devices/system/cpu").exists());
}

#[test]
fn a_partitioned_server_has_a_render_node_for_each_partition() {
    let node = Node::profile("mi300x8-cpx").unwrap();
    let minors: Vec<_> = node.gpus().iter().map(|gpu| gpu.render_minor).collect();
    assert_eq!(minors, (128..192).collect::<Vec<_>>());
    assert_eq!(
        node.device_nodes().last().unwrap().to_string(),
        "/dev/dri/renderD191 226 191"
    );
}
