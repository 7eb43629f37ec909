//! Compute partitions and virtual functions, which share the PCI function bits.

use rocm_hardware::{Node, Partition};

use crate::support::{NODES, Tree, pci};

fn split(partition: Partition) -> Tree {
    Tree::of(&Node {
        partition,
        ..Node::profile("mi300x").unwrap()
    })
}

#[test]
fn partitions_have_the_ids_of_amds_plugin_and_their_gpus_facts() {
    let tree = split(Partition::Dpx);
    assert_eq!(
        tree.ids(),
        [
            "0000:05:00.0",
            "amdgpu_xcp_0",
            "0000:25:00.0",
            "amdgpu_xcp_7"
        ]
    );
    let node = tree.scan();
    let last = &node.devices[3];
    assert_eq!(
        (
            last.partition,
            last.card,
            last.render_minor,
            last.compute_units
        ),
        (Some(1), Some(9), 137, 152)
    );
    assert_eq!(last.gpu, node.devices[2].gpu);
    assert_eq!(last.gpu.pci_address.to_string(), "0000:25:00.0");
    assert_eq!(last.gpu.partition_mode.as_deref(), Some("dpx_nps1"));
    assert!(last.gpu.compute_partitioning_supported && last.gpu.memory_partitioning_supported);
    assert_eq!(
        last.model(&node.driver),
        node.devices[0].model(&node.driver)
    );
}

#[test]
fn the_spare_render_nodes_of_a_whole_gpu_are_not_devices() {
    assert_eq!(
        split(Partition::Spx).ids(),
        ["0000:05:00.0", "0000:25:00.0"]
    );
}

#[test]
fn both_spellings_of_the_platform_device_count() {
    let tree = split(Partition::Dpx);
    tree.rename(
        "sys/devices/platform/amdgpu_xcp_0",
        "sys/devices/platform/amdgpu_xcp.0",
    );
    assert_eq!(tree.ids()[1], "amdgpu_xcp.0");
}

#[test]
fn partitions_with_their_own_unique_ids_and_no_numa_node_stay_with_their_gpu() {
    let tree = split(Partition::Dpx);
    tree.set(2, "unique_id", Some(77));
    tree.write(&format!("{}/numa_node", pci("0000:05:00.0")), "-1");
    let devices = tree.scan().devices;
    assert_ne!(devices[0].unique_id, devices[1].unique_id);
    assert_eq!((devices.len(), &devices[0].gpu), (4, &devices[1].gpu));
}

#[test]
fn a_missing_partition_is_reported_and_the_rest_are_listed() {
    for (partition, last_node, shortfall) in [
        (Partition::Cpx, 16, "7 of 8"),
        (Partition::Qpx, 8, "3 of 4"),
    ] {
        let tree = split(partition);
        tree.remove(&format!("{NODES}/{last_node}"));
        let node = tree.scan();
        assert_eq!(
            (node.devices.len(), tree.reasons()),
            (last_node - 1, vec!["PartitionsMissing".to_owned()])
        );
        assert!(
            node.problems[0]
                .message
                .contains(&format!("0000:25:00.0 has {shortfall}"))
        );
    }
}

#[test]
fn each_gpu_keeps_its_own_mode() {
    let tree = split(Partition::Dpx);
    tree.remove(&format!("{NODES}/4"));
    tree.write(
        &format!("{}/current_compute_partition", pci("0000:25:00.0")),
        "SPX\n",
    );
    let node = tree.scan();
    let modes: Vec<_> = node
        .devices
        .iter()
        .map(|device| device.gpu.partition_mode.clone().unwrap())
        .collect();
    assert_eq!(
        (modes, node.problems),
        (
            ["dpx_nps1", "dpx_nps1", "spx_nps1"]
                .map(String::from)
                .to_vec(),
            vec![]
        )
    );
}

#[test]
fn virtual_functions_in_one_slot_are_gpus_of_their_own() {
    let tree = Tree::empty();
    for function in 0..2 {
        let (location, minor) = (0x500 + function, 128 + function);
        let properties = format!(
            "simd_count 1216\nsimd_per_cu 4\nwave_front_size 64\ngfx_target_version 90402\ndevice_id 29877\n\
             location_id {location}\ndrm_render_minor {minor}\n"
        );
        tree.write(&format!("{NODES}/{function}/properties"), properties);
        tree.write(
            &format!("sys/bus/pci/drivers/amdgpu/0000:05:00.{function}/drm/renderD{minor}/dev"),
            "",
        );
    }
    assert_eq!(tree.ids(), ["0000:05:00.0", "0000:05:00.1"]);
    for device in tree.scan().devices {
        assert_eq!(
            (device.partition, device.gpu.virtual_function),
            (None, true)
        );
        assert_eq!(device.gpu.name.as_deref(), Some("AMD Instinct MI300X VF"));
    }
}
