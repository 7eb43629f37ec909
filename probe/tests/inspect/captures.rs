//! Real nodes' files and tool output against their expected values. `ROCM_CAPTURES` names the folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{column, inspect, probe, run, unpack};

/// Each expected key that the report gives, and its name there.
const DEVICE_FIELDS: [(&str, &str); 17] = [
    ("gfx", "gfx"),
    ("hardware_gfx", "hardwareGfx"),
    ("marketing_name", "name"),
    ("device_id", "deviceId"),
    ("compute_units", "computeUnits"),
    ("vram_bytes", "vramBytes"),
    ("wavefront_size", "wavefrontSize"),
    ("pci_address", "pciAddress"),
    ("pci_bdf_without_domain", "pciLocation"),
    ("render_minor", "renderMinor"),
    ("integrated", "integrated"),
    ("node", "kfdNode"),
    ("gpu_id", "gpuId"),
    ("unique_id", "uniqueId"),
    ("hive_id", "hiveId"),
    ("partition", "partition"),
    ("vbios", "vbios"),
];

fn folder() -> PathBuf {
    std::env::var_os("ROCM_CAPTURES")
        .expect("ROCM_CAPTURES is set")
        .into()
}

/// Each capture of one kind, with its expected values.
fn captures(kind: &str) -> Vec<(PathBuf, Value)> {
    let folder = folder();
    let with_expected = |path: PathBuf| {
        let stem = [".tar.gz", ".txt", ".json"]
            .iter()
            .find_map(|end| path.to_str()?.strip_suffix(end))?;
        let expected =
            serde_json::from_slice(&fs::read(format!("{stem}.expected.json")).ok()?).unwrap();
        Some((path, expected))
    };
    let found: Vec<_> = fs::read_dir(folder.join(kind))
        .unwrap()
        .filter_map(|e| with_expected(e.unwrap().path()))
        .collect();
    assert!(!found.is_empty(), "no {kind} captures");
    found
}

fn assert_devices(report: &Value, expected: &Value, capture: &Path) {
    let none = Vec::new();
    let (devices, gpus) = (
        report["devices"].as_array().unwrap(),
        expected["gpus"].as_array().unwrap_or(&none),
    );
    assert_eq!(devices.len(), gpus.len(), "{}", capture.display());
    for (device, gpu) in devices.iter().zip(gpus) {
        for (key, field) in DEVICE_FIELDS {
            // These may be known beyond what the expected values list. The rest must then be left out.
            if gpu.get(key).is_some() || !["marketing_name", "node", "unique_id"].contains(&key) {
                assert_eq!(device[field], gpu[key], "{field} of {}", capture.display());
            }
        }
        if let Some(on) = gpu.get("sramecc") {
            assert_eq!(&device["sramecc"], on, "{}", capture.display());
        }
    }
}

#[test]
#[cfg_attr(not(captures), ignore = "ROCM_CAPTURES is not set")]
fn kfd_topologies() {
    for (capture, expected) in captures("kfd") {
        let root = TempDir::new().unwrap();
        unpack(&capture, root.path());
        let report = run(&mut inspect(&root)).json();
        assert_devices(&report, &expected, &capture);
        let mut addresses = column(&report["devices"], "pciAddress");
        addresses.dedup();
        assert_eq!(addresses.len(), expected["physical_gpus"]);
    }
}

/// These have no KFD, so each card is given a node. The APUs' own nodes are checked in `kfd_topologies`.
#[test]
#[cfg_attr(not(captures), ignore = "ROCM_CAPTURES is not set")]
fn drm_folders() {
    for (capture, expected) in captures("drm") {
        let root = TempDir::new().unwrap();
        unpack(&capture, &root.path().join("sys"));
        let addresses = column(&expected["gpus"], "pci_address");
        let without_kfd = run(&mut inspect(&root)).json();
        let cards: Vec<_> = column(&without_kfd["problems"], "card")
            .into_iter()
            .filter(|card| !card.is_null())
            .collect();
        assert_eq!(
            (cards, &without_kfd["devices"]),
            (addresses.clone(), &json!([])),
            "{}",
            capture.display()
        );

        let gpus = expected["gpus"].as_array().unwrap();
        for (number, gpu) in gpus.iter().enumerate() {
            let address: rocm_host::PciAddress =
                gpu["pci_address"].as_str().unwrap().parse().unwrap();
            let target = if gpu["integrated"] == true {
                110_003
            } else {
                110_000
            };
            let (minor, id) = (
                gpu["render_minor"].as_u64().unwrap_or(128),
                gpu["device_id"].as_str().unwrap_or("0x74a0"),
            );
            let properties = format!(
                "simd_count 8\nsimd_per_cu 2\nwave_front_size 32\ngfx_target_version {target}\ndevice_id {}\n\
                 domain {}\nlocation_id {}\ndrm_render_minor {minor}\n",
                u16::from_str_radix(&id[2..], 16).unwrap(),
                address.domain,
                address.location
            );
            crate::write(
                root.path(),
                &format!("sys/class/kfd/kfd/topology/nodes/{number}/properties"),
                properties,
            );
        }
        let report = run(&mut inspect(&root)).json();
        assert_eq!(
            column(&report["devices"], "id"),
            addresses,
            "{}",
            capture.display()
        );
        for (device, gpu) in report["devices"].as_array().unwrap().iter().zip(gpus) {
            assert_eq!(device["vbios"], gpu["vbios"]);
            let pools = &device["unifiedMemory"];
            if pools.is_null() {
                assert_eq!(
                    device["vramBytes"],
                    gpu["vram_bytes"],
                    "{}",
                    capture.display()
                );
            } else {
                assert_eq!(
                    (&pools["carveOutBytes"], &pools["gttBytes"]),
                    (&gpu["vram_bytes"], &gpu["gtt_bytes"])
                );
            }
        }
    }
}

#[test]
#[cfg_attr(not(captures), ignore = "ROCM_CAPTURES is not set")]
fn tool_output() {
    for (capture, expected) in ["rocminfo", "rocm-smi", "amd-smi", "hipcc"]
        .into_iter()
        .flat_map(captures)
    {
        let ran = run(probe("inspect")
            .args(["-o", "json", "--from"])
            .arg(&capture));
        let name = capture.display().to_string();
        if name.contains("concise") {
            assert!(
                ran.status == 2 && ran.stderr.contains("--showallinfo"),
                "{}",
                ran.stderr
            );
            continue;
        }
        let report = ran.json();
        assert_devices(&report, &expected, &capture);
        let failed = column(&report["problems"], "reason").contains(&&json!("ToolFailed"));
        assert_eq!(failed, expected.get("error").is_some(), "{name}");
        assert_eq!(
            report["driver"]["version"], expected["driver_version"],
            "{name}"
        );
        for (key, field) in [
            ("hip_version", "hipVersion"),
            ("clang_version", "clangVersion"),
            ("rocm_version", "rocmVersion"),
        ] {
            assert_eq!(
                report["toolchains"][0][field], expected[key],
                "{field} of {name}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(captures), ignore = "ROCM_CAPTURES is not set")]
fn several_tools_on_one_machine_give_one_device() {
    let folder = folder();
    let machines: [&[&str]; 3] = [
        &[
            "rocminfo/strixhalo-rocm7.12.txt",
            "rocm-smi/strixhalo-rocm7.12.txt",
            "amd-smi/strixhalo-static-rocm7.12.txt",
            "amd-smi/strixhalo-list-rocm7.12.txt",
            "hipcc/hipconfig-full-therock7.12.txt",
        ],
        &[
            "rocminfo/v520-aws-rocm6.1.2.txt",
            "amd-smi/v520-aws-static-rocm6.1.2.txt",
        ],
        &[
            "rocm-smi/rx7800xt-gfx11001-dkms6.2.4.json",
            "rocminfo/rx7800xt-reindented-dkms6.2.4.txt",
        ],
    ];
    for files in machines {
        let scratch = TempDir::new().unwrap();
        let pasted = files
            .iter()
            .map(|file| fs::read_to_string(folder.join(file)).unwrap() + "\nme@node:~$ next\n");
        crate::write(scratch.path(), "all.txt", pasted.collect::<String>());
        let report = run(probe("inspect")
            .args(["-o", "json", "--from"])
            .arg(scratch.path().join("all.txt")))
        .json();
        assert_eq!(column(&report["devices"], "selected"), [true], "{files:?}");
        assert!(report["devices"][0]["sources"].as_array().unwrap().len() > 1);
        assert!(!column(&report["problems"], "reason").contains(&&json!("SourcesDisagree")));
    }
}
