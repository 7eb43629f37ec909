//! What the agent asks again and again: changes, health and use.

use std::collections::BTreeSet;

use rocm_hardware::{Node, Partition};
use rocm_host::{
    ChangeToken, ErrorCounts, Files, Sensors, device_token, gpus_by_process, ras, scan, sensors,
    topology_token,
};

use crate::support::{NODES, Tree, Watched, denying, pci};

const FIRST: &str = "0000:05:00.0";
const PROCESSES: &str = "sys/class/kfd/kfd/proc";

fn tokens(root: &(impl Files + ?Sized)) -> (ChangeToken, ChangeToken) {
    (topology_token(root), device_token(root))
}

#[test]
fn whatever_comes_late_changes_the_token_and_then_the_scan() {
    let tree = Tree::profile("mi300x");
    let whole = (tokens(tree.root()), tree.scan());
    let late_parts = [
        "sys".to_owned(),
        "sys/module/amdgpu/version".to_owned(),
        format!("{}/drm", pci(FIRST)),
        format!("{}/current_compute_partition", pci(FIRST)),
        format!("{NODES}/1"),
    ];
    for part in late_parts {
        tree.rename(&part, "aside");
        assert_ne!(tokens(tree.root()), whole.0, "{part}");
        assert_ne!(tree.scan(), whole.1, "{part}");
        tree.rename("aside", &part);
        assert_eq!((tokens(tree.root()), tree.scan()), whole, "{part}");
    }
}

#[test]
fn late_memory_banks_are_never_guessed_for_a_partition() {
    let tree = Tree::of(&Node {
        partition: Partition::Dpx,
        ..Node::profile("mi300x").unwrap()
    });
    tree.remove(&format!("{NODES}/1/mem_banks"));
    assert_eq!(tree.scan().devices[0].vram_bytes, None);
}

#[test]
fn repartitioning_changes_the_token_and_the_platform() {
    let tree = Tree::profile("mi300x");
    let platform = |node: rocm_host::Inventory| node.devices[0].platform(&node.driver).id();
    let before = (tokens(tree.root()), platform(tree.scan()));
    Node {
        partition: Partition::Dpx,
        ..Node::profile("mi300x").unwrap()
    }
    .write(tree.root())
    .unwrap();
    assert_ne!(topology_token(tree.root()), before.0.0);
    assert_ne!(platform(tree.scan()), before.1);
}

#[test]
fn neither_a_scan_nor_a_token_reads_links_or_wakes_a_gpu() {
    let tree = Tree::profile("mi210");
    let strict = Watched(tree.root(), |path: &std::path::Path| {
        let path = path.to_string_lossy();
        assert!(
            !["_links/", "/ras/", "/hwmon/"]
                .iter()
                .any(|costly| path.contains(costly)),
            "read {path}"
        );
        Ok(())
    });
    assert_eq!(
        (scan(&strict), tokens(&strict)),
        (tree.scan(), tokens(tree.root()))
    );
}

#[test]
fn a_counter_that_cannot_be_read_is_never_zero() {
    let tree = Tree::profile("mi210");
    let device = &tree.scan().devices[0];
    let counter = |block: &str| format!("{}/ras/{block}_err_count", pci(FIRST));
    tree.write(&counter("umc"), "ue: 2\nce: 40\nde: 1\n");
    tree.write(&counter("gfx"), "Query currently inaccessible\n");
    tree.write(
        &format!("{}/ras/aca_umc", pci(FIRST)),
        "ue: 0\nce: 0\nde: 0\n",
    );
    let blocks = ras(tree.root(), device).unwrap();
    assert_eq!(
        blocks["umc"],
        ErrorCounts {
            uncorrectable: 2,
            correctable: 40,
            deferred: Some(1)
        }
    );
    assert!(!blocks.contains_key("gfx"));
    tree.remove(&format!("{}/ras/aca_umc", pci(FIRST)));
    for block in blocks.keys() {
        tree.write(&counter(block), "Query currently inaccessible\n");
    }
    assert!(ras(tree.root(), device).is_err());
    tree.remove(&format!("{}/ras", pci(FIRST)));
    assert!(ras(tree.root(), device).unwrap().is_empty());
}

#[test]
fn sensors_fall_back_to_those_of_newer_gpus() {
    let tree = Tree::profile("mi300x");
    let device = &tree.scan().devices[0];
    let read = |found: Sensors| (found.power_microwatts, found.temperature_millicelsius);
    assert_eq!(
        read(sensors(tree.root(), device)),
        (Some(41_000_000), Some(38_000))
    );
    let hwmon = format!("{}/hwmon/hwmon0", pci(FIRST));
    tree.rename(
        &format!("{hwmon}/power1_average"),
        &format!("{hwmon}/power1_input"),
    );
    tree.remove(&format!("{hwmon}/temp1_input"));
    assert_eq!(
        read(sensors(tree.root(), device)),
        (Some(41_000_000), Some(42_000))
    );
}

#[test]
fn memory_or_a_queue_means_in_use_and_doubt_is_an_error() {
    let tree = Tree::profile("mi210");
    for (file, text) in [
        ("7/vram_11", "0\n"),
        ("7/vram_22", "4096\n"),
        ("8/vram_33", "0"),
        ("8/queues/0/gpuid", "33"),
    ] {
        tree.write(&format!("{PROCESSES}/{file}"), text);
    }
    let by_process = gpus_by_process(tree.root()).unwrap();
    assert_eq!(
        by_process.into_values().flatten().collect::<BTreeSet<_>>(),
        BTreeSet::from([22, 33])
    );
    assert!(gpus_by_process(&Watched(tree.root(), denying("vram_11"))).is_err());
    tree.remove(PROCESSES);
    assert!(gpus_by_process(tree.root()).is_err());
}

#[test]
fn a_deferred_error_counts_whichever_file_has_it() {
    let tree = Tree::profile("mi300x");
    tree.write(
        &format!("{}/ras/umc_err_count", pci(FIRST)),
        "ue: 0\nce: 9\nde: 0\n",
    );
    tree.write(
        &format!("{}/ras/aca_umc", pci(FIRST)),
        "ue: 0\nce: 0\nde: 2\n",
    );
    let counts = ras(tree.root(), &tree.scan().devices[0]).unwrap()["umc"];
    assert_eq!((counts.uncorrected(), counts.correctable), (2, 9));
}

/// It needs root, as `make test` does.
#[test]
fn render_nodes_may_have_groups_of_their_own() {
    let tree = Tree::profile("mi300x");
    for (file, group) in [
        ("kfd", 44),
        ("dri/renderD128", 109),
        ("dri/renderD136", 110),
        ("dri/renderD129", 7),
    ] {
        tree.write(&format!("dev/{file}"), "");
        std::os::unix::fs::chown(tree.root().join("dev").join(file), None, Some(group)).unwrap();
    }
    assert_eq!(
        rocm_host::device_groups(tree.root(), &tree.scan().devices),
        BTreeSet::from([44, 109, 110])
    );
}
