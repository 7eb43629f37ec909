//! The amdgpu module, its PCI devices and their DRM nodes.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::node::{Card, DRM_MAJOR, FIRST_RENDER_MINOR, Node};
use crate::tree::Tree;

const MODULE: &str = "sys/module/amdgpu";
const DRIVER: &str = "sys/bus/pci/drivers/amdgpu";

pub(crate) fn describe(node: &Node, tree: &mut Tree) {
    module(node, tree);
    let mut platform_devices = 0..;
    for (index, (card, first)) in node.numbered_cards().enumerate() {
        let device = format!(
            "sys/devices/pci0000:{0:02x}/0000:{0:02x}:01.1/{1}",
            card.bus & 0xf0,
            card.pci_address()
        );
        pci_device(card, &device, tree);
        board(node, card, &device, tree);
        sensors(index, &device, tree);
        drm_nodes(first, &device, tree);
        for (die, number) in (1..card.model.dies).zip(&mut platform_devices) {
            drm_nodes(
                first + die,
                &format!("sys/devices/platform/amdgpu_xcp_{number}"),
                tree,
            );
        }
    }
}

fn module(node: &Node, tree: &mut Tree) {
    let mut source = DefaultHasher::new();
    (&node.driver_version, &node.kernel_release).hash(&mut source);
    tree.file(
        format!("{MODULE}/srcversion"),
        format!("5D1A7C3{:016X}", source.finish()),
    );
    tree.file(format!("{MODULE}/initstate"), "live");
    if let Some(version) = &node.driver_version {
        tree.file(format!("{MODULE}/version"), version);
    }
    tree.link(format!("{MODULE}/drivers/pci:amdgpu"), DRIVER);
    tree.link(format!("{DRIVER}/module"), MODULE);
    tree.file("sys/class/drm/version", "drm 1.1.0 20060810");
}

fn pci_device(card: &Card, device: &str, tree: &mut Tree) {
    let (model, address) = (card.model, card.pci_address());
    let class = match (model.is_instinct(), model.dies) {
        (false, _) => 0x03_0000,
        (true, 1) => 0x03_8000,
        (true, _) => 0x12_0000,
    };
    let id = format!("1002:{:04X}", model.device_id);
    let mut file = |name: &str, value: &str| tree.file(format!("{device}/{name}"), value);
    file(
        "uevent",
        &format!("DRIVER=amdgpu\nPCI_CLASS={class:X}\nPCI_ID={id}\nPCI_SLOT_NAME={address}"),
    );
    file("class", &format!("{class:#08x}"));
    for prefix in ["", "subsystem_"] {
        file(&format!("{prefix}vendor"), "0x1002");
        file(
            &format!("{prefix}device"),
            &format!("{:#06x}", model.device_id),
        );
    }
    file("revision", &format!("{:#04x}", model.revision));
    // Desktop firmware gives no affinity.
    file(
        "numa_node",
        &if model.is_instinct() {
            card.numa_node.to_string()
        } else {
            "-1".into()
        },
    );
    for limit in ["current", "max"] {
        file(&format!("{limit}_link_speed"), "16.0 GT/s PCIe");
        file(&format!("{limit}_link_width"), "16");
    }
    file("power_state", "D0");
    file("power/runtime_status", "active");
    tree.link(format!("{device}/driver"), DRIVER);
    tree.link(format!("{device}/subsystem"), "sys/bus/pci");
    tree.link(format!("{DRIVER}/{address}"), device);
    tree.link(format!("sys/bus/pci/devices/{address}"), device);
}

fn board(node: &Node, card: &Card, device: &str, tree: &mut Tree) {
    let model = card.model;
    let mut file = |name: &str, value: &str| tree.file(format!("{device}/{name}"), value);
    // DRM gives an integrated GPU's firmware carve-out, where KFD gives its share of system memory.
    let vram_bytes = if model.integrated {
        512 << 20
    } else {
        model.vram_bytes
    };
    file("mem_info_vram_total", &vram_bytes.to_string());
    file("mem_info_vis_vram_total", &vram_bytes.to_string());
    file("mem_info_vram_used", "11100160");
    file("mem_info_gtt_total", &(31_u64 << 30).to_string());
    file("gpu_busy_percent", "0");
    file("vbios_version", model.vbios);
    for (block, version) in [
        ("mec", model.mec_firmware),
        ("sdma", model.sdma_firmware),
        ("rlc", 17),
        ("smc", 0x44_3f00),
    ] {
        file(
            &format!("fw_version/{block}_fw_version"),
            &format!("{version:#010x}"),
        );
    }
    if card.unique_id != 0 {
        file("unique_id", &format!("{:016x}", card.unique_id));
    }
    if let Some(name) = model.product_name {
        file("product_name", name);
        file(
            "serial_number",
            &format!("6922{:08}", card.unique_id % 100_000_000),
        );
    }
    if card.hive_id != 0 {
        file("xgmi_hive_info/xgmi_hive_id", &card.hive_id.to_string());
        file("xgmi_device_id", &card.unique_id.to_string());
    }
    if model.dies > 1 {
        file(
            "current_compute_partition",
            &format!("{:?}", node.partition).to_uppercase(),
        );
        file("available_compute_partition", "SPX, DPX, QPX, CPX");
        file("current_memory_partition", "NPS1");
        file("available_memory_partition", "NPS1, NPS4");
    }
    if model.is_instinct() {
        file("ras/features", "feature mask: 0x3fbf");
        file("ras/umc_err_count", "ue: 0\nce: 0\nde: 0");
        for block in ["gfx", "sdma", "mmhub", "xgmi_wafl"] {
            file(&format!("ras/{block}_err_count"), "ue: 0\nce: 0");
        }
        tree.empty_file(format!("{device}/ras/gpu_vram_bad_pages"));
    }
}

fn sensors(index: usize, device: &str, tree: &mut Tree) {
    let hwmon = format!("{device}/hwmon/hwmon{index}");
    let readings = [
        ("name", "amdgpu"),
        ("temp1_label", "edge"),
        ("temp1_input", "38000"),
        ("temp1_crit", "100000"),
        ("temp2_label", "junction"),
        ("temp2_input", "42000"),
        ("temp2_crit", "110000"),
        ("power1_average", "41000000"),
        ("power1_cap", "300000000"),
    ];
    for (name, value) in readings {
        tree.file(format!("{hwmon}/{name}"), value);
    }
    tree.link(format!("{hwmon}/device"), device);
    tree.link(format!("sys/class/hwmon/hwmon{index}"), hwmon);
}

fn drm_nodes(number: u32, device: &str, tree: &mut Tree) {
    for (kind, minor) in [("card", number), ("renderD", FIRST_RENDER_MINOR + number)] {
        let folder = format!("{device}/drm/{kind}{minor}");
        tree.file(format!("{folder}/dev"), format!("{DRM_MAJOR}:{minor}"));
        tree.file(
            format!("{folder}/uevent"),
            format!(
                "MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{kind}{minor}\nDEVTYPE=drm_minor"
            ),
        );
        tree.link(format!("{folder}/device"), device);
        tree.link(format!("sys/class/drm/{kind}{minor}"), &folder);
        tree.link(format!("sys/dev/char/{DRM_MAJOR}:{minor}"), &folder);
    }
}
