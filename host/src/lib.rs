//! Reads a node: its AMD GPUs from sysfs, and its ROCm installs.
//!
//! Every function takes the node's root: a folder that holds `sys/`, `proc/` and `opt/`, or any other [`Files`].
#![forbid(unsafe_code)]

mod device;
mod elf;
mod files;
mod groups;
pub mod installs;
mod kernel_log;
pub mod pci;
mod sysfs;

pub use device::{Device, Driver, Gpu, Inventory};
pub use elf::LibraryFacts;
pub use files::{Files, MAX_FILE_BYTES, resolve};
pub use groups::device_groups;
pub use kernel_log::KernelLog;
pub use pci::PciAddress;
pub use sysfs::{
    health::{ErrorCounts, Sensors, bad_pages, is_asleep, ras, ras_blocks, sensors},
    links::{Link, LinkKind, links, xgmi_peers},
    scan::scan,
    usage::gpus_by_process,
    vitals::{serial_number, vitals},
    watch::{ChangeToken, device_token, firmware, topology_token},
};
