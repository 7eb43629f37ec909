//! Links, throttling and the kernel's log.

use std::{fmt::Write, fs, path::Path};

use rocm_contract::vitals::{Aer, Vitals, XgmiLinks};
use rocm_host::KernelLog;

use crate::support::{Tree, Watched, pci};

const GPU: &str = "0000:05:00.0";

fn vitals(tree: &Tree) -> Vitals {
    rocm_host::vitals(tree.root(), &tree.scan().devices[0])
}

#[test]
fn the_link_is_that_of_the_cards_own_switch_and_no_better_than_its_slot() {
    let tree = Tree::profile("mi210");
    let device = tree.scan().devices.remove(0);
    let slot = "sys/devices/pci0000:00/0000:00:01.1";
    let upstream = format!("{slot}/0000:03:00.0");
    let downstream = format!("{upstream}/0000:04:00.0");
    for (port, vendor, width, most) in [
        (slot, "0x1022", 4, 8),
        (&upstream, "0x1002", 4, 16),
        (&downstream, "0x1002", 16, 16),
    ] {
        tree.write(&format!("{port}/vendor"), vendor);
        tree.write(&format!("{port}/current_link_width"), width.to_string());
        tree.write(&format!("{port}/max_link_width"), most.to_string());
        tree.write(&format!("{port}/current_link_speed"), "2.5 GT/s PCIe");
        tree.write(&format!("{port}/max_link_speed"), "16 GT/s");
        tree.write(
            &format!("{port}/aer_dev_correctable"),
            "RxErr 2\nBadTLP 3\nTOTAL_ERR_COR 5\n",
        );
    }
    let old = fs::canonicalize(tree.root().join(pci(GPU))).unwrap();
    let (old, new) = (old.to_str().unwrap(), format!("{downstream}/{GPU}"));
    tree.rename(old, &new);
    tree.link(old, &format!("../../../../{new}"));

    let vitals = rocm_host::vitals(tree.root(), &device);
    assert_eq!(vitals.pcie.unwrap().to_string(), "x4 of x8, 2.5 of 16 GT/s");
    assert_eq!(
        vitals.aer,
        Some(Aer {
            corrected: 15,
            uncorrected: 0
        })
    );
}

#[test]
fn of_a_sleeping_gpu_only_what_the_kernel_keeps_in_memory_is_read() {
    let tree = Tree::profile("mi210");
    let device = tree.scan().devices.remove(0);
    tree.write(&format!("{}/power/runtime_status", pci(GPU)), "suspended\n");
    let files = Watched(tree.root(), |path: &Path| {
        let name = path.file_name().unwrap().to_string_lossy();
        assert!(
            ["runtime_status", "vendor"].contains(&&*name) || name.starts_with("aer_dev_"),
            "{name}"
        );
        Ok(())
    });
    assert_eq!(rocm_host::vitals(&files, &device), Vitals::default());
}

#[test]
fn each_known_revision_of_the_metrics_table_tells_of_heat_and_not_of_power() {
    let tree = Tree::profile("mi210");
    let with = |revision: u8, length: usize, fields: &[(usize, &[u8])]| {
        let mut table = vec![0xff; 400];
        table[2..4].copy_from_slice(&[1, revision]);
        for (offset, bytes) in fields {
            table[*offset..offset + bytes.len()].copy_from_slice(bytes);
        }
        tree.write(&format!("{}/gpu_metrics", pci(GPU)), &table[..length]);
        vitals(&tree)
    };
    for (status, is_hot) in [(1_u64, false), (1 << 36, true)] {
        assert_eq!(
            with(3, 120, &[(112, &status.to_le_bytes())]).throttled,
            Some(is_hot)
        );
    }
    let residency = [1_u32, 1000, 2, 3, 4].map(u32::to_le_bytes).concat();
    assert_eq!(
        with(6, 400, &[(36, &residency)]).throttled_periods,
        Some(10)
    );
    let latest = with(8, 400, &[(44, &residency), (264, &[1, 0, 0, 0, 1, 0])]);
    assert_eq!(
        (latest.throttled_periods, latest.xgmi_links),
        (Some(10), Some(XgmiLinks { up: 2, down: 1 }))
    );
    for unusable in [with(8, 40, &[]), with(99, 400, &[(44, &residency)])] {
        assert_eq!(
            (unusable.throttled_periods, unusable.xgmi_links),
            (None, None)
        );
    }
}

#[test]
fn only_the_kernels_own_lines_since_the_driver_took_the_gpu_count() {
    let tree = Tree::empty();
    let mut text = String::new();
    let mut logged = |priority: u32, line: &str| {
        writeln!(text, "{priority},1,7000000,-;{line}\n SUBSYSTEM=pci").unwrap();
        fs::write(tree.root().join("dev/kmsg"), &text).unwrap();
    };
    tree.write("dev/kmsg", "");
    let (mut log, gpu) = (KernelLog::open(tree.root()).unwrap(), GPU.parse().unwrap());
    logged(3, &format!("amdgpu {GPU}: amdgpu: ring timeout"));
    logged(6, &format!("amdgpu {GPU}: amdgpu: GPU reset(2) succeeded!"));
    logged(6, &format!("amdgpu {GPU}: amdgpu: SMU is resuming"));
    logged(
        12,
        &format!("amdgpu {GPU}: amdgpu: GPU reset(9) succeeded!"),
    );
    log.catch_up();
    assert_eq!((log.resets(gpu), log.lines(gpu).len()), (2, 2));
    logged(
        6,
        &format!("[drm] Initialized amdgpu 3.59.0 for {GPU} on minor 1"),
    );
    log.catch_up();
    assert_eq!((log.resets(gpu), log.lines(gpu).len()), (0, 0));
}
