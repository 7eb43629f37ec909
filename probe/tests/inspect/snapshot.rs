//! Snapshots: what they keep, what they leave out, and reading them back.

use std::{fs, io, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::{column, inspect, install, node, probe, run, write};

fn snapshot(root: &Path, archive: &Path) -> Command {
    let mut command = probe("snapshot");
    command
        .arg("--host-root")
        .arg(root)
        .arg("--out")
        .arg(archive);
    command
}

fn without_serials(mut report: Value) -> Value {
    for device in report["devices"].as_array_mut().unwrap() {
        device
            .as_object_mut()
            .unwrap()
            .retain(|field, _| field != "uniqueId" && field != "hiveId");
    }
    report
}

#[test]
fn a_snapshot_gives_the_nodes_report_and_none_of_its_serials() {
    for profile in ["mi210", "radeon"] {
        let root = node(profile);
        write(root.path(), "proc/sys/kernel/hostname", "secret-host");
        write(root.path(), "opt/secret-project/file", "");
        write(
            root.path(),
            "usr/share/misc/pci.ids",
            "1002  AMD\n\t747e  Navi 32\n\t7777  secret\n",
        );
        install(root.path(), "srv/rocm", "6.4.0", "6.4.1");
        let environment = [("ROCM_PATH", "/srv/rocm"), ("HSA_XNACK", "1")];
        let archive = root.path().join("node.tar.gz");
        assert_eq!(
            run(snapshot(root.path(), &archive).envs(environment)).status,
            0
        );

        let original = run(inspect(&root).envs(environment)).json();
        let replayed = run(inspect(&archive).env("ROCM_PATH", "/elsewhere")).json();
        let same_hive = |report: &Value| {
            let hives = column(&report["devices"], "hiveId");
            hives
                .iter()
                .map(|hive| *hive == hives[0])
                .collect::<Vec<_>>()
        };
        assert_eq!(same_hive(&replayed), same_hive(&original));
        assert_eq!(without_serials(replayed), without_serials(original));

        let tar = io::read_to_string(flate2::read::GzDecoder::new(
            fs::File::open(&archive).unwrap(),
        ))
        .unwrap();
        let card = &rocm_hardware::Node::profile(profile).unwrap().cards[0];
        for private in [
            "secret".into(),
            "serial".into(),
            card.unique_id.to_string(),
            format!("{:x}", card.unique_id),
        ] {
            assert!(!tar.contains(&private), "{private}");
        }
    }
}

#[test]
fn the_first_format_still_opens() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/inspect/snapshot-v1.tar.gz");
    let report = run(&mut inspect(golden)).json();
    assert_eq!(
        report["labels"]["rocmcontract.io/fingerprint"],
        "rocmhip-4e89401e1a2092e4"
    );
    assert_eq!(column(&report["devices"], "gfx"), ["gfx1101", "gfx1036"]);
}

#[test]
fn a_failed_read_is_replayed_as_one() {
    let root = node("gfx90a");
    let properties = root
        .path()
        .join("sys/class/kfd/kfd/topology/nodes/1/properties");
    fs::remove_file(&properties)
        .and_then(|()| fs::create_dir(&properties))
        .unwrap();
    let archive = root.path().join("node.tar.gz");
    run(&mut snapshot(root.path(), &archive));
    let replayed = run(&mut inspect(&archive)).json();
    assert_eq!(column(&replayed["problems"], "reason"), ["Unreadable"]);
    assert_eq!(replayed, run(&mut inspect(&root)).json());
}

#[test]
fn what_is_not_a_snapshot_is_refused_with_the_cause() {
    let scratch = TempDir::new().unwrap();
    let refusal = |name: &str| {
        let ran = run(&mut inspect(scratch.path().join(name)));
        assert_eq!(ran.status, 2);
        ran.stderr
    };
    write(
        scratch.path(),
        "cut",
        &include_bytes!("snapshot-v1.tar.gz")[..500],
    );
    assert!(refusal("cut").contains("neither a folder nor a whole .tar.gz"));
    assert!(refusal("absent").contains("No such file"));

    let pack = |archive: &str, member: &str| {
        Command::new("tar")
            .args(["-czf", archive, member])
            .current_dir(&scratch)
            .status()
    };
    write(scratch.path(), "snapshot.json", r#"{"version": 2}"#);
    pack("newer", "snapshot.json").unwrap();
    assert!(refusal("newer").contains("needs a newer rocm-probe"));
    fs::File::create(scratch.path().join("zeros"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    pack("large", "zeros").unwrap();
    assert!(refusal("large").contains("limit of 64 MiB"));
}

#[test]
fn a_snapshot_names_no_user_and_still_leads_to_every_install() {
    let root = node("radeon");
    install(root.path(), "home/ada/rocm", "6.4.0", "6.4.1");
    install(root.path(), "scratch/grace/rocm", "6.2.0", "6.2.1");
    install(root.path(), "var/home/edsger/rocm", "6.1.0", "6.1.1");
    install(root.path(), "home/rocm/rocm", "6.0.0", "6.0.1");
    std::os::unix::fs::symlink("../var/home/edsger/rocm", root.path().join("opt/rocm-6.1"))
        .unwrap();
    let environment = [
        ("CUBECL_ROCM_PATH", "/home/rocm/rocm"),
        ("ROCM_PATH", "/home/ada/rocm"),
        ("HIP_PATH", "/scratch/grace/rocm"),
        ("USER", "grace"),
        ("HSA_OVERRIDE_GFX_VERSION_1", "11.0.0"),
    ];
    let archive = root.path().join("node.tar.gz");
    assert_eq!(
        run(snapshot(root.path(), &archive).envs(environment)).status,
        0
    );
    let tar = io::read_to_string(flate2::read::GzDecoder::new(
        fs::File::open(&archive).unwrap(),
    ))
    .unwrap();
    for name in ["ada", "grace", "edsger", "home/rocm"] {
        assert!(!tar.contains(name), "{name}");
    }
    let (replayed, original) = (
        run(&mut inspect(&archive)).json(),
        run(inspect(&root).envs(environment)).json(),
    );
    assert_eq!(replayed["fingerprints"], original["fingerprints"]);
    assert_eq!(replayed["fingerprints"].as_array().unwrap().len(), 5);
    assert_eq!(replayed["toolchains"][1]["path"], "/home/user1/user4");
}
