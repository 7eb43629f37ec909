//! Whole GPUs, and the ways in which a node falls short.

use std::cell::Cell;

use proptest::prelude::*;
use rocm_hardware::Node;
use rocm_host::{LinkKind, links, scan};

use crate::support::{NODES, Tree, Watched, denying, pci, seeded};

const RADEON: &str = "0000:03:00.0";

#[test]
fn an_instinct_server_is_read_in_full() {
    let tree = Tree::two_sockets();
    let node = tree.scan();
    assert_eq!((node.problems, node.incomplete), (vec![], false));
    assert_eq!(
        tree.ids(),
        [
            "0000:05:00.0",
            "0000:25:00.0",
            "0000:45:00.0",
            "0000:65:00.0"
        ]
    );
    let device = &node.devices[2];
    assert_eq!(
        (
            device.card,
            device.render_minor,
            device.kfd_node,
            device.partition
        ),
        (Some(2), 130, 4, None)
    );
    assert_eq!(
        (device.simd_count, device.wavefront_size, device.vram_bytes),
        (416, 64, Some(68_702_699_520))
    );
    assert_eq!(
        (device.gpu.numa_node, device.gpu.vbios.as_deref()),
        (Some(1), Some("113-D67301-063"))
    );
    assert_eq!(
        (device.gpu.firmware["mec"], device.gpu.firmware["smc"]),
        (92, 0x44_3f00)
    );
    assert_eq!(device.hive_id, node.devices[3].hive_id);
    assert_ne!(device.hive_id, node.devices[1].hive_id);
    assert_eq!(
        serde_json::to_value(device.platform(&node.driver)).unwrap(),
        serde_json::json!({"gfx": "gfx90a", "sramecc": true, "deviceId": "0x740f", "revision": "0x02",
            "computeUnits": 104, "driverVersion": "6.10.5"})
    );
    let from_first = links(tree.root(), &node.devices)
        .into_iter()
        .filter(|link| link.from == 0);
    let kinds: Vec<_> = from_first.map(|link| (link.to, link.kind)).collect();
    assert_eq!(
        kinds,
        [
            (1, LinkKind::Xgmi),
            (2, LinkKind::Pcie),
            (3, LinkKind::Pcie)
        ]
    );
}

#[test]
fn an_integrated_gpu_is_eligible_only_when_alone() {
    let flags = |tree: Tree| {
        tree.scan()
            .devices
            .iter()
            .map(|d| (d.integrated, d.eligible))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        flags(Tree::profile("radeon")),
        [(false, true), (true, false)]
    );
    assert_eq!(flags(Tree::profile("gfx1036")), [(true, true)]);
}

#[test]
fn an_apus_pools_stay_apart() {
    let apu = Tree::profile("gfx1036").scan().devices.remove(0);
    assert_eq!(
        (apu.gpu.dedicated_bytes, apu.gpu.gtt_bytes),
        (Some(512 << 20), Some(31 << 30))
    );
    assert_eq!(apu.vram_bytes, Some(31 << 30));
}

#[test]
fn the_target_is_worked_out_from_its_number() {
    let tree = Tree::profile("gfx1101");
    for (version, name) in [
        (90_010, "gfx90a"),
        (90_402, "gfx942"),
        (110_501, "gfx1151"),
        (130_211, "gfx132b"),
        (100_307, "gfx1036"),
    ] {
        tree.set(1, "gfx_target_version", Some(version));
        assert_eq!(tree.scan().devices[0].gfx, name);
    }
}

#[test]
fn an_old_kernel_gives_the_target_by_device_id_or_not_at_all() {
    let tree = Tree::profile("gfx1101");
    tree.set(1, "gfx_target_version", None);
    tree.set(1, "domain", None);
    assert_eq!(
        (tree.ids().len(), tree.reasons()),
        (0, vec!["UnknownTarget".to_owned()])
    );
    tree.set(1, "device_id", Some(0x66a1));
    assert_eq!(tree.scan().devices[0].gfx, "gfx906");
}

#[test]
fn the_in_tree_driver_goes_by_the_nodes_kernel_release() {
    let tree = Tree::of(&Node {
        driver_version: None,
        ..Node::profile("gfx1101").unwrap()
    });
    let driver = |tree: &Tree| (tree.scan().driver.version, tree.scan().driver.in_tree);
    assert_eq!(driver(&tree), (Some("6.8.0-52-generic".into()), true));
    tree.write("sys/module/amdgpu/version", "\n");
    assert_eq!(driver(&tree), (Some("6.8.0-52-generic".into()), true));
    tree.remove("proc");
    assert_eq!(
        (driver(&tree).0, tree.reasons()),
        (None, vec!["NoDriverVersion".to_owned()])
    );
}

#[test]
fn names_come_from_the_board_then_libdrm_then_pci_ids() {
    let tree = Tree::profile("gfx1101");
    let name = || tree.scan().devices[0].gpu.name.clone();
    assert_eq!(name(), None);
    tree.write(
        "usr/share/misc/pci.ids",
        "0e11  Other\n\t747e  Not ours\n1002  AMD\n\t747e  Navi 32\n\t\t747e 0000  A board\n",
    );
    assert_eq!(name().unwrap(), "Navi 32");
    tree.write(
        "usr/share/libdrm/amdgpu.ids",
        "1.0.0\n747E,\tFF,\tRX 7700 XT\n747E,\tC8,\tRX 7800 XT\n",
    );
    tree.write(&format!("{}/product_name", pci(RADEON)), " \n");
    assert_eq!(name().unwrap(), "RX 7800 XT");
    tree.remove(&format!("{}/revision", pci(RADEON)));
    assert_eq!(name().unwrap(), "Navi 32", "two products share the ID");
    tree.write(&format!("{}/product_name", pci(RADEON)), "Its own\n");
    assert_eq!(name().unwrap(), "Its own");
}

#[test]
fn a_missing_numa_node_loses_no_device() {
    let tree = Tree::profile("radeon");
    tree.remove(&format!("{}/numa_node", pci(RADEON)));
    assert_eq!(
        tree.scan()
            .devices
            .iter()
            .map(|device| device.gpu.numa_node)
            .collect::<Vec<_>>(),
        [None, None]
    );
}

#[test]
fn a_node_says_which_of_driver_and_kfd_it_lacks() {
    let tree = Tree::empty();
    tree.write("proc/sys/kernel/osrelease", "6.8.0");
    assert_eq!(
        (tree.reasons(), tree.scan().driver.version),
        (vec!["NoDriver".to_owned()], None)
    );
    let tree = Tree::profile("gfx1101");
    tree.remove("sys/class/kfd");
    tree.remove("sys/devices/virtual/kfd");
    assert_eq!(tree.reasons(), ["NoKfd", "NoComputeNode"]);
}

#[test]
fn amd_cards_that_cannot_compute_are_problems_and_other_devices_are_nothing() {
    let tree = Tree::two_sockets();
    tree.remove(&format!("{NODES}/3"));
    for (address, vendor, class) in [
        ("0000:85:00.0", "0x1002", "0x038000"),
        ("0000:86:00.0", "0x1002", "0x120000"),
        ("0000:85:00.1", "0x1002", "0x040300"),
        ("0000:90:00.0", "0x10de", "0x030200"),
    ] {
        tree.write(&format!("{}/vendor", pci(address)), vendor);
        tree.write(&format!("{}/class", pci(address)), class);
    }
    tree.link(
        &format!("{}/driver", pci("0000:86:00.0")),
        "../../drivers/vfio-pci",
    );
    let node = tree.scan();
    let problems: Vec<_> = node
        .problems
        .iter()
        .map(|one| (&*one.reason, one.card.as_deref().unwrap()))
        .collect();
    assert_eq!(
        problems,
        [
            ("NoComputeNode", "0000:25:00.0"),
            ("DeviceNotBound", "0000:85:00.0"),
            ("DeviceNotBound", "0000:86:00.0")
        ]
    );
    assert!(node.problems[2].message.contains("vfio-pci"));
    let numbers: Vec<_> = node
        .devices
        .iter()
        .map(|device| (&*device.id, device.render_minor))
        .collect();
    assert_eq!(
        numbers,
        [
            ("0000:05:00.0", 128),
            ("0000:45:00.0", 130),
            ("0000:65:00.0", 131)
        ]
    );
}

#[test]
fn a_card_never_takes_anothers_render_node() {
    let tree = Tree::two_sockets();
    tree.set(3, "drm_render_minor", Some(128));
    assert_eq!(tree.ids(), ["0000:05:00.0", "0000:45:00.0", "0000:65:00.0"]);
    assert_eq!(tree.reasons(), ["NoRenderNode"]);
}

#[test]
fn a_denied_read_is_not_absence() {
    let tree = Tree::profile("mi300x");
    for (file, devices) in [
        ("nodes/2/properties", 1),
        ("current_compute_partition", 2),
        ("amdgpu/version", 2),
    ] {
        let node = scan(&Watched(tree.root(), denying(file)));
        assert!(node.incomplete && !node.driver.in_tree, "{file}");
        assert!(
            node.problems
                .iter()
                .any(|problem| problem.reason == "PermissionDenied"),
            "{file}"
        );
        assert!(
            node.problems.iter().all(|problem| problem.card.is_none()),
            "{file}"
        );
        assert_eq!(node.devices.len(), devices, "{file}");
    }
}

#[test]
fn a_scan_that_races_a_change_is_repeated() {
    let tree = Tree::two_sockets();
    let generation = Cell::new(100);
    let changing_until = |last: u32| {
        let (tree, generation) = (&tree, &generation);
        Watched(tree.root(), move |path: &std::path::Path| {
            if path.ends_with("nodes/3/properties") && generation.get() < last {
                generation.set(generation.get() + 1);
                tree.write(
                    &format!("{NODES}/../generation_id"),
                    generation.get().to_string(),
                );
                return Err(std::io::ErrorKind::NotFound.into());
            }
            Ok(())
        })
    };
    assert_eq!(scan(&changing_until(102)), tree.scan());
    let restless = scan(&changing_until(u32::MAX));
    assert!(
        restless.incomplete
            && restless
                .problems
                .iter()
                .any(|problem| problem.reason == "TopologyChanging")
    );
}

#[test]
fn the_topology_alone_is_read_wherever_it_is_placed() {
    for place in [
        "topology",
        "sys/class/kfd/kfd/topology",
        "sys/devices/virtual/kfd/kfd/topology",
    ] {
        let tree = Tree::profile("radeon");
        tree.rename(
            "sys/devices/virtual/kfd/kfd/topology",
            &format!("copy/{place}"),
        );
        let node = scan(&tree.root().join("copy"));
        assert_eq!(
            node.devices
                .iter()
                .map(|device| &*device.id)
                .collect::<Vec<_>>(),
            [RADEON, "0000:12:00.0"]
        );
        assert_eq!(node.driver.version, None);
    }
}

#[test]
fn no_file_content_panics_a_scan() {
    let tree = Tree::profile("mi300x");
    let keys = [
        "simd_count",
        "simd_per_cu",
        "location_id",
        "domain",
        "device_id",
        "drm_render_minor",
        "lds_size_in_kb",
    ];
    let files = [
        "revision",
        "numa_node",
        "current_compute_partition",
        "uevent",
        "ras/umc_err_count",
        "product_name",
    ];
    let number = prop_oneof![0..300_u64, any::<u32>().prop_map(u64::from), any::<u64>()];
    proptest!(seeded(96), |(key in 0..keys.len(), value in number, file in 0..files.len(), bytes: Vec<u8>)| {
        let fresh = std::fs::read(tree.root().join(format!("{NODES}/1/properties")))?;
        tree.set(1, keys[key], Some(value));
        tree.write(&format!("{}/{}", pci("0000:05:00.0"), files[file]), bytes);
        let node = tree.scan();
        prop_assert!(node.devices.iter().any(|device| device.id == "0000:25:00.0" && device.render_minor == 136));
        prop_assert!(node.devices.len() == 2 || !node.problems.is_empty() || value == 0);
        drop(rocm_host::ras(tree.root(), &node.devices[0]));
        tree.write(&format!("{NODES}/1/properties"), fresh);
    });
}

#[test]
fn a_link_has_its_weight_and_bandwidth() {
    let tree = Tree::two_sockets();
    tree.write(
        &format!("{NODES}/2/p2p_links/99/properties"),
        "type 11\nnode_from 2\nnode_to 3\nweight 30\nmin_bandwidth 50000\nmax_bandwidth 200000\n",
    );
    let link = links(tree.root(), &tree.scan().devices)[0];
    assert_eq!((link.to, link.weight, link.max_bandwidth), (1, 30, 200_000));
}

#[test]
fn a_virtual_function_is_known_by_its_id_alone() {
    let tree = Tree::profile("gfx1101");
    for (id, name, is_virtual) in [
        (0x74b9, "AMD Instinct MI325X VF", true),
        (0x74bc, "AMD Instinct MI308X HF VF", true),
        (0x74bd, "AMD Instinct MI300X HF", true),
        (0x74a9, "AMD Instinct MI300X HF", false),
    ] {
        tree.set(1, "device_id", Some(id));
        let gpu = tree.scan().devices.remove(0).gpu;
        assert_eq!(
            (gpu.name.as_deref(), gpu.virtual_function),
            (Some(name), is_virtual)
        );
    }
}

#[test]
fn more_gpus_than_any_node_has_are_refused() {
    let tree = Tree::empty();
    for number in 0..=1024 {
        let properties = format!(
            "simd_count 8\nsimd_per_cu 2\nwave_front_size 32\ngfx_target_version 110000\ndevice_id 1\n\
             location_id {number}\ndrm_render_minor 128\n"
        );
        tree.write(&format!("{NODES}/{number}/properties"), properties);
    }
    let node = tree.scan();
    assert!(node.incomplete && node.devices.is_empty());
    assert_eq!(node.problems.last().unwrap().reason, "TooManyDevices");
}
