//! One consistent reading of a node's GPUs.

use std::{sync::Arc, thread, time::Duration};

use rocm_contract::node::eligible_by_default;

use super::{Layout, Problems, cards, join, kfd, names};
use crate::{Device, Driver, Files, Gpu, Inventory};

/// Joining them takes time that grows with the square of their number.
const MAX_DEVICES: usize = 1024;
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(10);

/// Finds the node's AMD GPUs. It wakes none of them, and leaves their [`links`](crate::links) unread.
pub fn scan(root: &(impl Files + ?Sized)) -> Inventory {
    // The kernel rebuilds the whole `nodes/` tree whenever a device comes or goes.
    let state = |layout: &Layout| (layout.generation(), layout.nodes().len());
    let mut attempt = 1;
    loop {
        let layout = Layout::find(&root);
        let before = state(&layout);
        let mut problems = Problems::default();
        let (driver, devices) = read(&layout, &mut problems);
        if state(&layout) != before {
            if attempt < ATTEMPTS {
                thread::sleep(PAUSE * attempt);
                attempt += 1;
                continue;
            }
            problems.incomplete = true;
            problems.report(
                "TopologyChanging",
                format!("KFD's topology changed during each of {ATTEMPTS} scans"),
            );
        }
        return Inventory {
            driver,
            devices,
            problems: problems.list,
            incomplete: problems.incomplete,
        };
    }
}

fn read(layout: &Layout, problems: &mut Problems) -> (Driver, Vec<Device>) {
    let driver = layout.driver(problems);
    if !driver.loaded && is_wsl(layout, &driver) {
        problems.report(
            "NoDriver",
            "this is WSL, which is not served: its GPUs are behind /dev/dxg, with no amdgpu driver or KFD",
        );
    } else if !driver.loaded {
        problems.report(
            "NoDriver",
            "the amdgpu kernel driver is not loaded: there is no /sys/module/amdgpu",
        );
    } else if layout.kfd.is_none() {
        problems.report(
            "NoKfd",
            "amdgpu is loaded without KFD: there is no /sys/class/kfd (CONFIG_HSA_AMD)",
        );
    } else if driver.version.is_none() {
        problems.report(
            "NoDriverVersion",
            "neither /sys/module/amdgpu/version nor the kernel release can be read",
        );
    }

    let topology = kfd::read(layout, problems);
    let cards = cards::read(layout, problems);
    if topology.gpus.len().max(cards.len()) > MAX_DEVICES {
        problems.incomplete = true;
        let message =
            format!("sysfs lists more than the limit of {MAX_DEVICES} AMD GPUs or partitions");
        problems.report("TooManyDevices", message);
        return (driver, Vec::new());
    }
    let slots = cards::partition_slots(layout);
    let by_gpu = join::nodes_by_gpu(&topology.gpus, &cards, &slots);
    join::report_idle_cards(&cards, &by_gpu, &topology, problems);
    if !topology.has_unread_nodes {
        join::report_missing_partitions(&cards, &by_gpu, problems);
    }

    let mut gpus: Vec<Gpu> = by_gpu
        .iter()
        .map(|(address, nodes)| join::gpu(*address, nodes[0], cards.get(address)))
        .collect();
    names::fill(&layout.root, &mut gpus);
    let mut devices = Vec::new();
    for (gpu, (address, nodes)) in gpus.into_iter().zip(&by_gpu) {
        devices.extend(join::devices(
            &Arc::new(gpu),
            nodes,
            cards.get(address),
            &slots,
            problems,
        ));
    }
    devices.sort_by_key(|device| device.kfd_node);

    let eligible = eligible_by_default(&devices, |device| device.integrated);
    for (device, eligible) in devices.iter_mut().zip(eligible) {
        device.eligible = eligible;
    }
    if devices.is_empty() && problems.list.is_empty() {
        problems.report("NoDevices", "amdgpu is loaded, but there is no AMD GPU");
    }
    (driver, devices)
}

fn is_wsl(layout: &Layout, driver: &Driver) -> bool {
    let release = driver.kernel_release.as_deref().unwrap_or_default();
    release.contains("microsoft-standard") || layout.sys.join("class/misc/dxg").exists()
}
