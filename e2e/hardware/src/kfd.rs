//! KFD's topology: CPU nodes, then GPU nodes, and the links between them.

use crate::node::{Gpu, KFD_MAJOR, Node};
use crate::tree::Tree;

const KFD: &str = "sys/devices/virtual/kfd/kfd";
const CACHE_LEVELS: u32 = 2;
/// The size of each level of a GPU's data cache.
const CACHE_KIB: [u64; CACHE_LEVELS as usize] = [32, 4096];
const CPU_CLOCK_MHZ: u64 = 2450;

/// Every node has these properties, in this order, with 0 for those that do not apply to it.
const COMMON_PROPERTIES: &str = "cpu_cores_count simd_count mem_banks_count caches_count io_links_count \
    p2p_links_count cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws \
    wave_front_size array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu \
    gfx_target_version vendor_id device_id location_id domain drm_render_minor hive_id num_sdma_engines \
    num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues";

const HYPERTRANSPORT: u64 = 1;
const PCIE: u64 = 2;
const XGMI: u64 = 11;
const PCIE_WEIGHT: u64 = 20;
const SOCKET_WEIGHT: u64 = 32;

/// A path to another node. Direct ones are `io_links`, and the rest `p2p_links`.
struct Link {
    to: u32,
    kind: u64,
    weight: u64,
    direct: bool,
}

pub(crate) fn describe(node: &Node, tree: &mut Tree) {
    let gpus = node.gpus();
    tree.link("sys/class/kfd/kfd", KFD);
    tree.file(format!("{KFD}/dev"), format!("{KFD_MAJOR}:0"));
    tree.folder(format!("{KFD}/proc"));
    // The kernel counts up with each node that it adds.
    tree.file(format!("{KFD}/topology/generation_id"), 1 + gpus.len());
    tree.properties(
        format!("{KFD}/topology/system_properties"),
        &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 2)],
    );
    for cpu in 0..node.numa_nodes {
        let sockets = (0..node.numa_nodes).filter(|&to| to != cpu);
        let sockets = sockets.map(|to| Link {
            to,
            kind: HYPERTRANSPORT,
            weight: SOCKET_WEIGHT,
            direct: true,
        });
        let devices = gpus.iter().map(|gpu| host_link(gpu, cpu, gpu.kfd_node));
        let folder = topology_node(
            cpu,
            &[("cpu_cores_count", 1)],
            &sockets.chain(devices).collect::<Vec<_>>(),
            tree,
        );
        tree.file(format!("{folder}/gpu_id"), 0);
        tree.file(format!("{folder}/name"), "");
        memory_bank(&folder, 0, 62 << 30, tree);
    }
    for gpu in &gpus {
        let sockets = (0..node.numa_nodes).map(|cpu| host_link(gpu, cpu, cpu));
        let devices = gpus.iter().filter_map(|peer| peer_link(gpu, peer));
        let folder = topology_node(
            gpu.kfd_node,
            &gpu_properties(gpu),
            &sockets.chain(devices).collect::<Vec<_>>(),
            tree,
        );
        tree.file(
            format!("{folder}/gpu_id"),
            1000 + location_id(gpu) + gpu.partitions * 8,
        );
        tree.file(format!("{folder}/name"), "ip discovery");
        caches(&folder, gpu, tree);
        memory_bank(
            &folder,
            1,
            gpu.card.model.vram_bytes / u64::from(gpu.partitions),
            tree,
        );
    }
}

/// The kernel puts a partition's number in the PCI function bits.
fn location_id(gpu: &Gpu) -> u32 {
    u32::from(gpu.card.bus) << 8 | gpu.partition
}

fn first_simd(gpu: &Gpu) -> u32 {
    0x8000_1000 + gpu.render_minor * gpu.card.model.compute_units
}

fn caches(folder: &str, gpu: &Gpu, tree: &mut Tree) {
    const GPU_DATA_CACHE: u32 = 9;
    for (index, kib) in CACHE_KIB.into_iter().enumerate() {
        let (first, level) = (first_simd(gpu), index + 1);
        let properties = format!(
            "processor_id_low {first}\nlevel {level}\nsize {kib}\ncache_line_size 128\ncache_lines_per_tag 0\n\
             association 0\nlatency 0\ntype {GPU_DATA_CACHE}\nsibling_map 1,0,0,0"
        );
        tree.file(format!("{folder}/caches/{index}/properties"), properties);
    }
}

fn host_link(gpu: &Gpu, cpu: u32, to: u32) -> Link {
    let direct = gpu.card.numa_node == cpu;
    Link {
        to,
        kind: PCIE,
        weight: PCIE_WEIGHT + if direct { 0 } else { SOCKET_WEIGHT },
        direct,
    }
}

fn peer_link(gpu: &Gpu, peer: &Gpu) -> Option<Link> {
    let (card, other) = (gpu.card, peer.card);
    if gpu.kfd_node == peer.kfd_node || card.model.integrated || other.model.integrated {
        return None;
    }
    let (kind, weight) = if card.bus == other.bus {
        (XGMI, 13)
    } else if card.hive_id != 0 && card.hive_id == other.hive_id {
        (XGMI, if card.model.dies > 1 { 41 } else { 15 })
    } else {
        (
            PCIE,
            2 * PCIE_WEIGHT
                + if card.numa_node == other.numa_node {
                    0
                } else {
                    SOCKET_WEIGHT
                },
        )
    };
    Some(Link {
        to: peer.kfd_node,
        kind,
        weight,
        direct: kind == XGMI,
    })
}

fn gpu_properties(gpu: &Gpu) -> Vec<(&'static str, u64)> {
    let model = gpu.card.model;
    let (wave, simd_per_cu, arrays_per_engine) = if model.is_instinct() {
        (64, 4, 1)
    } else {
        (32, 2, 2)
    };
    let narrow = [
        (
            "simd_count",
            model.compute_units * simd_per_cu / gpu.partitions,
        ),
        ("simd_id_base", first_simd(gpu)),
        ("caches_count", CACHE_LEVELS),
        ("max_waves_per_simd", 512 / wave),
        ("lds_size_in_kb", model.lds_kib),
        ("num_gws", 64),
        ("wave_front_size", wave),
        ("array_count", model.shader_arrays / gpu.partitions),
        (
            "simd_arrays_per_engine",
            model.shader_arrays.min(arrays_per_engine),
        ),
        (
            "cu_per_simd_array",
            model.compute_units.div_ceil(model.shader_arrays),
        ),
        ("simd_per_cu", simd_per_cu),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", model.gfx_target_version),
        ("vendor_id", 0x1002),
        ("device_id", model.device_id.into()),
        ("location_id", location_id(gpu)),
        ("drm_render_minor", gpu.render_minor),
        ("num_sdma_engines", 2),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", model.clock_mhz),
        ("local_mem_size", 0),
        ("fw_version", model.mec_firmware),
        ("capability", model.capability),
        ("sdma_fw_version", model.sdma_firmware),
        ("num_xcc", model.dies / gpu.partitions),
    ];
    let wide = [
        ("hive_id", gpu.card.hive_id),
        ("unique_id", gpu.card.unique_id),
    ];
    narrow
        .into_iter()
        .map(|(key, value)| (key, value.into()))
        .chain(wide)
        .collect()
}

/// Writes a node's properties and links, and returns its folder.
fn topology_node(number: u32, own: &[(&str, u64)], links: &[Link], tree: &mut Tree) -> String {
    let folder = format!("{KFD}/topology/nodes/{number}");
    let (direct, indirect): (Vec<_>, Vec<_>) = links.iter().partition(|link| link.direct);
    let shared = [
        ("mem_banks_count", 1),
        ("io_links_count", direct.len() as u64),
        ("p2p_links_count", indirect.len() as u64),
        ("max_engine_clk_ccompute", CPU_CLOCK_MHZ),
    ];
    let mut properties: Vec<_> = COMMON_PROPERTIES.split(' ').map(|key| (key, 0)).collect();
    for &(key, value) in own.iter().chain(&shared) {
        match properties.iter_mut().find(|(common, _)| *common == key) {
            Some(property) => property.1 = value,
            None => properties.push((key, value)),
        }
    }
    tree.properties(format!("{folder}/properties"), &properties);
    tree.folder(format!("{folder}/caches"));
    for (name, links) in [("io_links", direct), ("p2p_links", indirect)] {
        tree.folder(format!("{folder}/{name}"));
        for (index, link) in links.into_iter().enumerate() {
            let properties = [
                ("type", link.kind),
                ("version_major", 0),
                ("version_minor", 0),
                ("node_from", number.into()),
                ("node_to", link.to.into()),
                ("weight", link.weight),
                ("min_latency", 0),
                ("max_latency", 0),
                ("min_bandwidth", 0),
                (
                    "max_bandwidth",
                    if link.kind == XGMI { 50_000 } else { 32_000 },
                ),
                ("recommended_transfer_size", 0),
                ("flags", 1),
            ];
            tree.properties(format!("{folder}/{name}/{index}/properties"), &properties);
        }
    }
    folder
}

fn memory_bank(folder: &str, heap_type: u64, bytes: u64, tree: &mut Tree) {
    tree.properties(
        format!("{folder}/mem_banks/0/properties"),
        &[
            ("heap_type", heap_type),
            ("size_in_bytes", bytes),
            ("flags", 0),
            ("width", 4096),
            ("mem_clk_max", 1600),
        ],
    );
}
