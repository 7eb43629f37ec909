//! The ROCm install and the GPUs of the machine that the probe runs on.

use std::{
    collections::BTreeSet,
    env,
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::Path,
};

use rocm_contract::identity::Platform;
use rocm_gpu::{Error, Limit, Readings, Result, native::hsa::Agent};
use rocm_host::{
    Device, Inventory, Sensors,
    installs::{self, DiscoveryError, Install},
};
use serde::{Deserialize, Serialize};

fn root() -> &'static Path {
    Path::new("/")
}

#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("--device {id} is none of the AMD GPUs that can be opened here: {known:?}")]
    UnknownDevice { id: String, known: Vec<String> },
    #[error("{variable}={list} is not a list of numbers: use --device")]
    BadList {
        variable: &'static str,
        list: String,
    },
}

/// The install that a job with this process's environment would load.
pub fn find_install(
    rocm_path: Option<&Path>,
) -> std::result::Result<Option<Install>, DiscoveryError> {
    let named = installs::paths_for_jobs(root(), rocm_path);
    installs::usable(&named, installs::discover(root(), &named)?)
}

/// What sysfs says of one AMD device. The runtime must agree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SysfsGpu {
    pub id: String,
    pub platform: Platform,
    pub render_minor: u32,
    pub pci_slot: String,
    pub gpu_id: Option<u32>,
    pub is_partition: bool,
    /// The PCI address of the physical GPU, which its partitions share.
    pub chip: String,
    pub integrated: bool,
    pub wave_size: u32,
    /// Absent on an APU, where releases of HIP count different pools.
    pub vram_bytes: Option<u64>,
    pub eligible: bool,
    /// The device's number in `ROCR_VISIBLE_DEVICES`.
    pub ordinal: usize,
}

/// The AMD devices that ROCr will find here: those whose properties can be read and whose render nodes open.
pub fn reachable_gpus() -> Vec<SysfsGpu> {
    let node = rocm_host::scan(root());
    // These two are how a container withholds a GPU. Any other trouble is for ROCr to find.
    let opens = |device: &&Device| {
        !open(&render_node(device.render_minor)).is_err_and(|error| {
            matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            )
        })
    };
    node.devices
        .iter()
        .filter(opens)
        .enumerate()
        .map(|(ordinal, device)| describe(&node, device, ordinal))
        .collect()
}

/// The physical GPUs on which a process has memory or a queue, as far as KFD tells.
pub fn chips_in_use() -> BTreeSet<String> {
    let by_process = rocm_host::gpus_by_process(root()).unwrap_or_default();
    let held: BTreeSet<u32> = by_process.into_values().flatten().collect();
    if held.is_empty() {
        return BTreeSet::new();
    }
    (rocm_host::scan(root()).devices.iter())
        .filter(|device| device.gpu_id.is_some_and(|id| held.contains(&id)))
        .map(|device| device.gpu.pci_address.to_string())
        .collect()
}

/// Sysfs gives no reasons for a low clock, so a GPU counts as throttled by each limit that it is all but at.
fn limits_reached(sensors: Sensors) -> Vec<Limit> {
    let power = sensors.power_microwatts.zip(sensors.power_cap_microwatts);
    let at_cap = power.is_some_and(|(power, cap)| cap > 0 && power >= cap - cap / 50);
    let too_hot = sensors
        .thermal_margin_millicelsius
        .is_some_and(|margin| margin <= 2000);
    [(Limit::Power, at_cap), (Limit::Temperature, too_hot)]
        .into_iter()
        .filter_map(|(limit, reached)| reached.then_some(limit))
        .collect()
}

fn render_node(minor: u32) -> String {
    format!("/dev/dri/renderD{minor}")
}

fn open(device_file: &str) -> io::Result<File> {
    File::options().read(true).write(true).open(device_file)
}

/// Says what is in the way of a GPU that [`reachable_gpus`] left out.
pub fn why_unreachable(render_minor: u32) -> Error {
    let file = render_node(render_minor);
    check_permission(&file)
        .err()
        .unwrap_or_else(|| Error::Absent(format!("{file} is no GPU that can be opened here")))
}

/// A refusal mostly comes of a missing group, so the error names the groups.
pub fn check_permission(device_file: &str) -> Result<()> {
    let refusal = open(device_file)
        .err()
        .filter(|error| error.kind() == ErrorKind::PermissionDenied);
    let Some((refusal, found)) = refusal.zip(Path::new(device_file).metadata().ok()) else {
        return Ok(());
    };
    let others = rustix::process::getgroups().unwrap_or_default();
    let own: Vec<u32> = [rustix::process::getegid()]
        .iter()
        .chain(&others)
        .map(|group| group.as_raw())
        .collect();
    Err(Error::Environment(format!(
        "cannot open {device_file}: {refusal}. It has mode {:03o} and group {}, and the probe is in the groups {own:?}",
        found.mode() & 0o777,
        found.gid()
    )))
}

fn describe(node: &Inventory, device: &Device, ordinal: usize) -> SysfsGpu {
    let address = device.gpu.pci_address.to_string();
    SysfsGpu {
        id: device.id.clone(),
        platform: device.platform(&node.driver),
        render_minor: device.render_minor,
        pci_slot: address.split('.').next().unwrap_or_default().into(),
        gpu_id: device.gpu_id,
        is_partition: device.partition.is_some(),
        chip: address,
        integrated: device.integrated,
        wave_size: device.wavefront_size,
        vram_bytes: device.vram_bytes.filter(|_| !device.integrated),
        eligible: device.eligible,
        ordinal,
    }
}

/// The GPUs that a person means: those named, or else the eligible ones that their environment leaves visible.
pub fn chosen_gpus(ids: &[String]) -> std::result::Result<Vec<SysfsGpu>, SelectionError> {
    let mut gpus = reachable_gpus();
    if !ids.is_empty() {
        if let Some(id) = ids
            .iter()
            .find(|id| !gpus.iter().any(|gpu| gpu.id.eq_ignore_ascii_case(id)))
        {
            let known = gpus.into_iter().map(|gpu| gpu.id).collect();
            return Err(SelectionError::UnknownDevice {
                id: id.clone(),
                known,
            });
        }
        gpus.retain(|gpu| ids.iter().any(|id| gpu.id.eq_ignore_ascii_case(id)));
        return Ok(gpus);
    }
    // HIP numbers what ROCr leaves, and reads CUDA's variable when its own is unset.
    let setting = |name| Some((name, env::var(name).ok()?));
    let of_hip = setting("HIP_VISIBLE_DEVICES")
        .or_else(|| setting("CUDA_VISIBLE_DEVICES"))
        .or_else(|| setting("GPU_DEVICE_ORDINAL"));
    let lists: Vec<_> = [setting("ROCR_VISIBLE_DEVICES"), of_hip]
        .into_iter()
        .flatten()
        .collect();
    if lists.is_empty() || gpus.is_empty() {
        gpus.retain(|gpu| gpu.eligible);
        return Ok(gpus);
    }
    for (variable, list) in lists {
        gpus = pick(&gpus, &list).ok_or(SelectionError::BadList { variable, list })?;
    }
    Ok(gpus)
}

/// As in the runtimes, a list ends at the first number that names no device.
fn pick<T: Clone>(items: &[T], list: &str) -> Option<Vec<T>> {
    let words = list
        .split(',')
        .map(str::trim)
        .filter(|word| !word.is_empty());
    let numbers: Vec<i64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    Some(
        numbers
            .into_iter()
            .map_while(|number| items.get(usize::try_from(number).ok()?).cloned())
            .collect(),
    )
}

impl SysfsGpu {
    /// Refuses to go on unless the first GPU that ROCr shows is this one. Any other may be running someone's job.
    pub fn confirm(&self, agents: &[Agent]) -> Result<()> {
        let id = &self.id;
        let agent = agents
            .first()
            .ok_or_else(|| Error::Environment(format!("ROCr cannot open {id}")))?;
        if agent.pci_slot != self.pci_slot {
            return Err(Error::Environment(format!(
                "ROCr shows a device at {} in place of {id}",
                agent.pci_slot
            )));
        }
        match agent.gpu_id.zip(self.gpu_id) {
            Some((shown, wanted)) if shown != wanted => Err(Error::Environment(format!(
                "ROCr shows another partition in place of {id}"
            ))),
            None if self.is_partition => Err(Error::Environment(format!(
                "this ROCr cannot tell {id} from its GPU's other partitions"
            ))),
            _ => Ok(()),
        }
    }

    pub fn readings(&self) -> Readings {
        let node = rocm_host::scan(root());
        let device = node
            .devices
            .iter()
            .find(|device| device.render_minor == self.render_minor);
        let sensors = device
            .map(|device| rocm_host::sensors(root(), device))
            .unwrap_or_default();
        Readings {
            clock_mhz: sensors.clock_hertz.map(|hertz| (hertz / 1_000_000) as u32),
            throttled_by: limits_reached(sensors),
            driver: Some(self.platform.driver_version.clone())
                .filter(|version| !version.is_empty()),
            power_watts: sensors.power_watts(),
            temperature_celsius: sensors.temperature_celsius(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_gpu_or_partition_is_refused() {
        let wanted = SysfsGpu {
            pci_slot: "0000:05:00".into(),
            gpu_id: Some(7),
            ..SysfsGpu::default()
        };
        let shown = |slot: &str, gpu_id| {
            [Agent {
                pci_slot: slot.into(),
                gpu_id,
                ..Agent::default()
            }]
        };
        assert!(wanted.confirm(&shown("0000:05:00", Some(7))).is_ok());
        assert!(wanted.confirm(&shown("0000:05:00", None)).is_ok());
        for agents in [
            &shown("0000:05:00", Some(8))[..],
            &shown("0001:05:00", None),
            &[],
        ] {
            assert!(wanted.confirm(agents).unwrap_err().is_inconclusive());
        }
        let partition = SysfsGpu {
            is_partition: true,
            ..wanted
        };
        assert!(partition.confirm(&shown("0000:05:00", Some(7))).is_ok());
        assert!(
            partition
                .confirm(&shown("0000:05:00", None))
                .unwrap_err()
                .is_inconclusive()
        );
    }

    #[test]
    fn a_visibility_list_is_read_as_the_runtime_reads_it() {
        let gpus = ['a', 'b', 'c'];
        assert_eq!(pick(&gpus, "2, 0"), Some(vec!['c', 'a']));
        assert_eq!(pick(&gpus, "1,-1,0"), Some(vec!['b']));
        assert_eq!(pick(&gpus, ""), Some(vec![]));
        assert_eq!(pick(&gpus, "GPU-0123"), None);
    }
}
