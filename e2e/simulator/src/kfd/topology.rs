//! The simulated GPUs, read from the same sysfs tree that the runtime reads.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::{fs, io};

use rocm_hardware::{MODELS, Model};

/// A board, or one partition of it.
pub struct Gpu {
    pub id: u32,
    pub render_minor: u32,
    pub vram_bytes: u64,
    pub model: Model,
    pub simds: u32,
    pub dies: u32,
    /// Over all its dies.
    pub arrays: u32,
    pub arrays_per_engine: u32,
    /// The launches so far that its fault has named, for one that strikes only some.
    pub faulty_launches: AtomicU64,
}

impl Gpu {
    /// 9 for gfx90a and gfx942, 10 for gfx1030, and so on.
    pub fn generation(&self) -> u32 {
        self.model.gfx_target_version / 10_000
    }

    fn read(node: &Path) -> Option<Self> {
        let read = |name| fs::read_to_string(node.join(name)).ok();
        let value = |text: &str, key| {
            text.lines()
                .find_map(|line| line.strip_prefix(key)?.parse::<u64>().ok())
        };
        let properties = read("properties")?;
        let version = value(&properties, "gfx_target_version ")?;
        Some(Self {
            id: read("gpu_id")?.trim().parse().ok()?,
            render_minor: value(&properties, "drm_render_minor ")? as u32,
            vram_bytes: value(&read("mem_banks/0/properties")?, "size_in_bytes ")?,
            model: MODELS
                .into_iter()
                .find(|model| u64::from(model.gfx_target_version) == version)?,
            simds: value(&properties, "simd_count ")? as u32,
            dies: value(&properties, "num_xcc ")? as u32,
            arrays: value(&properties, "array_count ")? as u32,
            arrays_per_engine: value(&properties, "simd_arrays_per_engine ")? as u32,
            faulty_launches: AtomicU64::new(0),
        })
    }
}

pub fn gpus() -> io::Result<Vec<Gpu>> {
    let nodes = fs::read_dir("/sys/class/kfd/kfd/topology/nodes")?;
    Ok(nodes
        .filter_map(|node| Gpu::read(&node.ok()?.path()))
        .collect())
}
