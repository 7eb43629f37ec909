//! A node's profile, and the numbers that the kernel would give its GPUs.

use std::fmt;
use std::path::Path;

use crate::model::{MI210, MI300X, MODELS, Model, RAPHAEL, RX_7800_XT};
use crate::tree::{Tree, WriteError};
use crate::{drm, kfd};

pub(crate) const KFD_MAJOR: u32 = 120;
pub(crate) const DRM_MAJOR: u32 = 226;
pub(crate) const FIRST_RENDER_MINOR: u32 = 128;

/// A machine with AMD GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub cards: Vec<Card>,
    pub numa_nodes: u32,
    /// `None` is the in-tree driver, which has no version of its own.
    pub driver_version: Option<String>,
    pub kernel_release: String,
    /// Applies to the boards that can be partitioned.
    pub partition: Partition,
}

/// A board in a PCI slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub model: Model,
    pub bus: u8,
    pub numa_node: u32,
    /// The XGMI hive, or 0 for none.
    pub hive_id: u64,
    pub unique_id: u64,
}

/// How many compute partitions a board of eight dies is split into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Partition {
    Spx = 1,
    Dpx = 2,
    Qpx = 4,
    Cpx = 8,
}

/// A board or one partition of it: what KFD calls a GPU node.
#[derive(Clone, Copy, Debug)]
pub struct Gpu<'a> {
    pub card: &'a Card,
    pub kfd_node: u32,
    pub render_minor: u32,
    /// Which of the board's partitions this is.
    pub partition: u32,
    pub partitions: u32,
}

/// A character device under /dev. It displays as the arguments `PATH MAJOR MINOR`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceNode {
    pub path: String,
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for DeviceNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.path, self.major, self.minor)
    }
}

impl Card {
    /// A board on the first NUMA node and in no hive.
    pub fn new(model: Model, bus: u8) -> Self {
        let serial =
            (u64::from(model.device_id) << 8 | u64::from(bus)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self {
            model,
            bus,
            numa_node: 0,
            hive_id: 0,
            unique_id: if model.integrated { 0 } else { serial },
        }
    }

    pub fn pci_address(&self) -> String {
        format!("0000:{:02x}:00.0", self.bus)
    }
}

impl Node {
    /// A machine with these boards, and as many NUMA nodes as they name.
    pub fn new(cards: Vec<Card>) -> Self {
        Self {
            numa_nodes: cards
                .iter()
                .map(|card| card.numa_node + 1)
                .max()
                .unwrap_or(1),
            cards,
            driver_version: Some("6.10.5".into()),
            kernel_release: "6.8.0-52-generic".into(),
            partition: Partition::Spx,
        }
    }

    /// The names that [`Node::profile`] knows.
    pub fn profile_names() -> Vec<&'static str> {
        let machines = ["mi300x", "mi210", "radeon", "mi300x8-cpx", "mi210x8"];
        machines
            .into_iter()
            .chain(MODELS.map(|model| model.gfx))
            .collect()
    }

    /// A named machine, or one with a single GPU of the named gfx target.
    pub fn profile(name: &str) -> Option<Self> {
        Some(match name {
            "mi300x" => Self::server(MI300X, 2, 2, 2),
            // ROCm 6.0 needs each NUMA node to exist on the real machine, so the machines of the test cluster have one.
            "mi210" => Self::server(MI210, 4, 4, 2),
            "mi210x8" => Self::server(MI210, 8, 4, 4),
            "mi300x8-cpx" => Self {
                partition: Partition::Cpx,
                ..Self::server(MI300X, 8, 4, 8)
            },
            "radeon" => Self::new(vec![Card::new(RX_7800_XT, 0x03), Card::new(RAPHAEL, 0x12)]),
            gfx => Self::new(vec![Card::new(Model::for_gfx(gfx)?, 0x03)]),
        })
    }

    fn server(model: Model, count: u8, per_numa_node: u8, per_hive: u8) -> Self {
        let card = |slot: u8| Card {
            numa_node: (slot / per_numa_node).into(),
            // Real hive IDs exceed i64.
            hive_id: 0xba26_d0c1_5e00_0000
                + (u64::from(model.device_id) << 8)
                + u64::from(slot / per_hive),
            ..Card::new(model, 0x05 + 0x20 * slot)
        };
        Self::new((0..count).map(card).collect())
    }

    /// Each board with its first DRM card number. A board has one card for each die, whatever its partition mode.
    pub(crate) fn numbered_cards(&self) -> impl Iterator<Item = (&Card, u32)> {
        self.cards.iter().scan(0, |next, card| {
            let first = *next;
            *next += card.model.dies;
            Some((card, first))
        })
    }

    /// The GPUs in KFD's order.
    pub fn gpus(&self) -> Vec<Gpu<'_>> {
        let mut gpus = Vec::new();
        let mut kfd_node = self.numa_nodes;
        for (card, first) in self.numbered_cards() {
            let partitions = card.model.dies.min(self.partition as u32);
            for partition in 0..partitions {
                let render_minor = FIRST_RENDER_MINOR + first + partition;
                gpus.push(Gpu {
                    card,
                    kfd_node,
                    render_minor,
                    partition,
                    partitions,
                });
                kfd_node += 1;
            }
        }
        gpus
    }

    /// The device nodes that udev would make.
    pub fn device_nodes(&self) -> Vec<DeviceNode> {
        let drm = |name: &str, minor| DeviceNode {
            path: format!("/dev/dri/{name}{minor}"),
            major: DRM_MAJOR,
            minor,
        };
        let mut nodes = vec![DeviceNode {
            path: "/dev/kfd".into(),
            major: KFD_MAJOR,
            minor: 0,
        }];
        for number in 0..self.cards.iter().map(|card| card.model.dies).sum() {
            nodes.extend([
                drm("card", number),
                drm("renderD", FIRST_RENDER_MINOR + number),
            ]);
        }
        nodes
    }

    /// Writes the node's files under `root`.
    ///
    /// Over an existing tree, it replaces what differs and removes the GPU files that the node no longer has, so
    /// a reader never misses a GPU that stays. Everything else under `root` is left alone.
    pub fn write(&self, root: &Path) -> Result<(), WriteError> {
        let mut tree = Tree::default();
        drm::describe(self, &mut tree);
        kfd::describe(self, &mut tree);
        tree.folder("sys/simulator/faults");
        // A live node has the real procfs, which takes no writes.
        if !root.join("proc/self").exists() {
            tree.file("proc/sys/kernel/osrelease", &self.kernel_release);
        }
        tree.write(root)
    }
}
