//! Error counters and sensors. Each read queries the hardware, so ask once for each physical GPU, and not while it
//! [sleeps](is_asleep).

use std::{collections::BTreeMap, io};

use rocm_contract::vitals::{BadPages, Errors};

use super::{Layout, folder_of, number_of};
use crate::{
    Device, Files,
    files::{NodePath, is_absence},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ErrorCounts {
    pub uncorrectable: u64,
    pub correctable: u64,
    /// Poisoned memory that nothing has read yet. MI300 counts a bad HBM page here, and not as uncorrectable.
    pub deferred: Option<u64>,
}

impl ErrorCounts {
    /// The errors that lost data: the uncorrectable and the deferred.
    pub fn uncorrected(&self) -> u64 {
        self.uncorrectable
            .saturating_add(self.deferred.unwrap_or(0))
    }

    fn greater_of_each(self, other: Self) -> Self {
        Self {
            uncorrectable: self.uncorrectable.max(other.uncorrectable),
            correctable: self.correctable.max(other.correctable),
            deferred: self.deferred.max(other.deferred),
        }
    }
}

impl From<ErrorCounts> for Errors {
    fn from(counts: ErrorCounts) -> Self {
        Self {
            uncorrectable: counts.uncorrectable,
            deferred: counts.deferred.unwrap_or(0),
            corrected: counts.correctable,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sensors {
    pub power_microwatts: Option<u64>,
    pub power_cap_microwatts: Option<u64>,
    /// The edge temperature or, on GPUs that have no such sensor, the junction's.
    pub temperature_millicelsius: Option<i64>,
    /// How far the sensor that is nearest to its critical temperature is below it.
    pub thermal_margin_millicelsius: Option<i64>,
    /// The shader clock.
    pub clock_hertz: Option<u64>,
}

#[expect(clippy::cast_precision_loss, reason = "readings are far below 2^52")]
impl Sensors {
    pub fn power_watts(&self) -> Option<f64> {
        Some(self.power_microwatts? as f64 / 1e6)
    }

    pub fn power_cap_watts(&self) -> Option<f64> {
        Some(self.power_cap_microwatts? as f64 / 1e6)
    }

    pub fn temperature_celsius(&self) -> Option<f64> {
        Some(self.temperature_millicelsius? as f64 / 1e3)
    }
}

/// Whether the driver has powered the device's GPU down, or is doing so. Asking does not wake it.
pub fn is_asleep(root: &(impl Files + ?Sized), device: &Device) -> bool {
    let folder = folder_of(&root, device);
    let status = folder.and_then(|folder| folder.join("power/runtime_status").text());
    matches!(status.as_deref(), Some("suspended" | "suspending"))
}

/// The driver answers from its own memory. Absent for a GPU without RAS.
pub fn bad_pages(root: &(impl Files + ?Sized), device: &Device) -> Option<BadPages> {
    let file = folder_of(&root, device)?.join("ras/gpu_vram_bad_pages");
    let mut pages = BadPages::default();
    for line in file.files.read(&file.path).ok()?.lines() {
        match line.rsplit(':').next().map(str::trim) {
            Some("R") => pages.retired += 1,
            Some("P") => pages.pending += 1,
            Some("F") => pages.unretirable += 1,
            _ => {}
        }
    }
    if pages.total() > 0 {
        pages.threshold = bad_page_threshold(&Layout::find(&root).sys, device);
    }
    Some(pages)
}

/// With the module's parameter at its negative default, only debugfs tells which number the driver chose.
fn bad_page_threshold(sys: &NodePath, device: &Device) -> Option<u32> {
    let positive = |file: &str| sys.join(file).number().filter(|count| *count > 0);
    positive("module/amdgpu/parameters/bad_page_threshold").or_else(|| {
        let card = device.card?;
        positive(&format!(
            "kernel/debug/dri/{card}/ras/bad_page_cnt_threshold"
        ))
    })
}

/// RAS counters of the device's physical GPU by block, such as `umc`. Empty for a GPU without RAS.
///
/// A block that cannot be queried just now is left out, never given as zero. It is an error if none can.
pub fn ras(
    root: &(impl Files + ?Sized),
    device: &Device,
) -> io::Result<BTreeMap<String, ErrorCounts>> {
    let (mut blocks, mut failure) = (BTreeMap::new(), None);
    for (block, counts) in ras_blocks(root, device)? {
        match counts {
            Ok(counts) => _ = blocks.insert(block, counts),
            Err(error) => failure = Some(error),
        }
    }
    failure
        .filter(|_| blocks.is_empty())
        .map_or(Ok(blocks), Err)
}

/// The same, with the reason for each block that cannot be queried.
pub fn ras_blocks(
    root: &(impl Files + ?Sized),
    device: &Device,
) -> io::Result<BTreeMap<String, io::Result<ErrorCounts>>> {
    let Some(folder) = &device.gpu.folder else {
        return Ok(BTreeMap::new());
    };
    let files = match NodePath::root(&root)
        .join(folder)
        .join("ras")
        .try_entries("")
    {
        Err(error) if is_absence(&error) => Vec::new(),
        files => files?,
    };
    let mut blocks: BTreeMap<String, io::Result<ErrorCounts>> = BTreeMap::new();
    for file in files {
        let name = file.name();
        let Some(block) = name
            .strip_suffix("_err_count")
            .or_else(|| name.strip_prefix("aca_"))
        else {
            continue;
        };
        // Some kernels have both files for a block, and count in only one.
        let counts = match (blocks.remove(block), error_counts(&file)) {
            (Some(Ok(first)), Ok(second)) => Ok(first.greater_of_each(second)),
            (Some(Ok(first)), Err(_)) => Ok(first),
            (_, second) => second,
        };
        blocks.insert(block.to_owned(), counts);
    }
    Ok(blocks)
}

fn error_counts(file: &NodePath) -> io::Result<ErrorCounts> {
    let text = file.try_text()?.unwrap_or_default();
    match (number_of(&text, "ue"), number_of(&text, "ce")) {
        (Some(uncorrectable), Some(correctable)) => Ok(ErrorCounts {
            uncorrectable,
            correctable,
            deferred: number_of(&text, "de"),
        }),
        _ => Err(io::Error::other(format!("{} reads {text:?}", file.name()))),
    }
}

/// The sensors of the device's physical GPU. During a reset the kernel refuses them, and they are left out.
pub fn sensors(root: &(impl Files + ?Sized), device: &Device) -> Sensors {
    let Some(folder) = &device.gpu.folder else {
        return Sensors::default();
    };
    let Some(hwmon) = NodePath::root(&root)
        .join(folder)
        .join("hwmon")
        .entries("hwmon")
        .pop()
    else {
        return Sensors::default();
    };
    let margin = |sensor: u8| {
        let read = |name| hwmon.join(format!("temp{sensor}_{name}")).number::<i64>();
        read("crit")?.checked_sub(read("input")?)
    };
    Sensors {
        thermal_margin_millicelsius: (1..=3).filter_map(margin).min(),
        clock_hertz: hwmon.join("freq1_input").number(),
        power_microwatts: hwmon
            .join("power1_average")
            .number()
            .or_else(|| hwmon.join("power1_input").number()),
        power_cap_microwatts: hwmon.join("power1_cap").number(),
        temperature_millicelsius: hwmon
            .join("temp1_input")
            .number()
            .or_else(|| hwmon.join("temp2_input").number()),
    }
}
