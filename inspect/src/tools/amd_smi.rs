//! `amd-smi static`, `list` and `version`. Text and JSON both become keys of the form `section.key`.

use super::{
    error::{MAX_DEVICES, MAX_KEY_BYTES, ParseError},
    facts::DeviceFacts,
    fields::{Fields, key_and_value},
    reading::Reading,
    tool::Tool,
};

/// Keys that amd-smi always follows with another, as it prints no closing line.
const NEVER_LAST: [&str; 10] = [
    "market_name",
    "vendor_id",
    "vendor_name",
    "subvendor_id",
    "device_id",
    "subsystem_id",
    "rev_id",
    "num_compute_units",
    "bdf",
    "part_number",
];

pub(super) fn starts(line: &str) -> bool {
    gpu_number(line).is_some()
}

pub(super) fn gpu_number(line: &str) -> Option<u32> {
    key_and_value(line)
        .filter(|(key, _)| key == "gpu")?
        .1
        .parse()
        .ok()
}

/// Whether a line, as it was printed, is one of those below a GPU's number.
pub(super) fn is_field(line: &str) -> bool {
    line.split_once(':')
        .is_some_and(|(key, _)| is_capitals(key.trim()))
}

fn is_capitals(text: &str) -> bool {
    let is_capital = |byte: u8| byte.is_ascii_uppercase() || byte == b'_';
    !text.is_empty() && text.bytes().all(is_capital)
}

/// The lines of one GPU.
#[derive(Default)]
struct Block {
    fields: Fields,
    /// In order, with a dot after each heading.
    keys: Vec<String>,
    section: String,
}

impl Block {
    fn add(&mut self, key: String, value: &str) {
        if value.is_empty() && key != "market_name" {
            self.section = format!("{key}.");
            self.keys.push(self.section.clone());
        } else {
            self.fields.add(format!("{}{key}", self.section), value);
            self.keys.push(key);
        }
    }

    /// How many it has of the sections that every model prints.
    fn main_sections(&self) -> usize {
        let is_main =
            |key: &&String| ["asic.", "bus.", "driver.", "numa.", "vram."].contains(&key.as_str());
        self.keys.iter().filter(is_main).count()
    }

    /// GPUs of one model print the same keys, so one that has only the first of them was cut.
    fn stops_before(&self, other: &Self) -> bool {
        let model = |block: &Self| block.fields.string(&["asic.device_id"]);
        self.keys.len() < other.keys.len()
            && model(self).is_none_or(|own| Some(own) == model(other))
            && other.keys.starts_with(&self.keys)
    }
}

/// amd-smi prints no closing line, so a cut shows only in the last key, or beside another GPU.
pub(super) fn parse(lines: &[&str]) -> Result<Reading, ParseError> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut stops_short = false;
    for line in lines.iter().filter(|line| !line.trim().is_empty()) {
        let Some((key, value)) = key_and_value(line).filter(|(key, _)| is_key(key)) else {
            stops_short |= is_capitals(line.trim());
            continue;
        };
        if key.len() > MAX_KEY_BYTES {
            return Err(ParseError::LongKey(Tool::AmdSmi));
        } else if blocks.len() > MAX_DEVICES {
            return Err(ParseError::TooMany);
        } else if starts(line) {
            blocks.push(Block::default());
        }
        let lacks_unit = key == "size" && !value.contains(' ');
        stops_short =
            value.is_empty() || key == "gpu" || lacks_unit || NEVER_LAST.contains(&key.as_str());
        if let Some(block) = blocks.last_mut() {
            block.add(key, value);
        }
    }
    let cut_off = |sign| {
        Err(ParseError::CutOff {
            tool: Tool::AmdSmi,
            sign,
        })
    };
    if stops_short
        || blocks.last().map(Block::main_sections) < blocks.first().map(Block::main_sections)
    {
        return cut_off("its last GPU stops short");
    } else if blocks
        .iter()
        .any(|block| blocks.iter().any(|other| block.stops_before(other)))
    {
        return cut_off("one GPU has fewer keys than another of its model");
    }
    let gpus: Vec<Fields> = blocks.into_iter().map(|block| block.fields).collect();
    Ok(reading(&gpus))
}

/// Tells amd-smi's lines from a prompt or another program's.
fn is_key(key: &str) -> bool {
    key.starts_with("level ")
        || key
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub(super) fn reading(gpus: &[Fields]) -> Reading {
    Reading {
        devices: gpus.iter().map(device).collect(),
        driver_version: gpus
            .iter()
            .find_map(|gpu| driver_version(gpu.text(&["driver.version"])?)),
        ..Reading::new(Tool::AmdSmi)
    }
}

/// The line of `amd-smi version`.
pub(super) fn version_line(line: &str) -> Reading {
    let mut fields = Fields::default();
    for (key, value) in line.split('|').filter_map(key_and_value) {
        fields.add(key.replace(' ', "_"), value);
    }
    version(&fields)
}

pub(super) fn version(fields: &Fields) -> Reading {
    Reading {
        rocm_version: fields.string(&["rocm_version"]),
        driver_version: fields.text(&["amdgpu_version"]).and_then(driver_version),
        ..Reading::new(Tool::AmdSmi)
    }
}

/// For the in-tree driver, some versions print all of `/proc/version` without its spaces.
fn driver_version(text: &str) -> Option<String> {
    let release = text
        .trim_start_matches("Linux")
        .trim_start()
        .trim_start_matches("version");
    Some(release.split('(').next()?.trim().to_owned()).filter(|release| !release.is_empty())
}

fn device(gpu: &Fields) -> DeviceFacts {
    let address = gpu.address(&["bus.bdf", "bdf"]);
    // Its "MB" are MiB.
    let vram_bytes = gpu
        .number::<u64>(&["vram.size"])
        .and_then(|mib| mib.checked_mul(1 << 20));
    DeviceFacts {
        tools: vec![Tool::AmdSmi],
        index: gpu.number(&["gpu"]),
        gfx: gpu.gfx(&["asic.target_graphics_version"]),
        name: gpu.product_name(&["asic.market_name", "board.product_name"]),
        device_id: gpu.hex(&["asic.device_id"]),
        revision: gpu.hex(&["asic.rev_id"]),
        compute_units: gpu.number(&["asic.num_compute_units"]),
        vram_bytes,
        dedicated_bytes: vram_bytes,
        pci_domain: address.map(|address| address.domain),
        pci_location: address.map(|address| address.location),
        partition: gpu
            .number(&["partition.partition_id", "partition_id"])
            .filter(|&index| index > 0),
        partition_mode: gpu.partition_mode(
            &[
                "partition.compute_partition",
                "partition.accelerator_partition",
            ],
            &["partition.memory_partition"],
        ),
        numa_node: gpu.number(&["numa.affinity"]),
        kfd_node: gpu.number(&["node_id"]),
        gpu_id: gpu.number(&["kfd_id"]),
        vbios: gpu.string(&["vbios.part_number", "ifwi.part_number"]),
        has_too_many_bad_pages: gpu
            .text(&["ras.bad_page_threshold_exceeded"])
            .map(|text| text.eq_ignore_ascii_case("true")),
        ..DeviceFacts::default()
    }
}
