//! The labels of AMD's node labeller, with the same keys and value formats.

use crate::{
    gfx,
    labels::{Labels, MAX_LENGTH, count_by, label_text, rounded_gib, shared},
    node::{Model, NodeReport},
};

const STABLE: &str = "amd.com/gpu.";
const BETA: &str = "beta.amd.com/gpu.";

type Read = fn(&Model) -> Option<String>;

/// Kinds that get a plain key when the node has one value, and a counter for each value.
const COUNTED: [(&str, Read); 6] = [
    ("vram", |model| {
        Some(format!("{}G", rounded_gib(model.vram_bytes?)))
    }),
    ("simd-count", |model| Some(model.simd_count.to_string())),
    ("cu-count", |model| {
        Some(model.platform.compute_units.to_string())
    }),
    ("device-id", |model| {
        Some(model.platform.device_id.trim_start_matches("0x").to_owned())
    }),
    ("family", |model| {
        gfx::facts(&model.platform.gfx).family.map(str::to_owned)
    }),
    ("product-name", |model| model.product.clone()),
];

const PLAIN: [&str; 5] = [
    "driver-version",
    "driver-src-version",
    "compute-memory-partition",
    "compute-partitioning-supported",
    "memory-partitioning-supported",
];

/// AMD's name for each firmware block, and the driver's.
const FIRMWARE: [(&str, &str); 10] = [
    ("VCE", "vce"),
    ("UVD", "uvd"),
    ("MC", "mc"),
    ("ME", "me"),
    ("PFP", "pfp"),
    ("CE", "ce"),
    ("RLC", "rlc"),
    ("MEC", "mec"),
    ("SMC", "smc"),
    ("SDMA0", "sdma"),
];

pub fn amd_labels(report: &NodeReport) -> Labels {
    let mut labels = Labels::new();
    let Some(first) = report.eligible().next() else {
        return labels;
    };
    for (kind, read) in COUNTED {
        let counts = count_by(report, |model| {
            read(model).filter(|value| !label_text(value, MAX_LENGTH).is_empty())
        });
        let room_in_key = MAX_LENGTH - "gpu.".len() - kind.len() - ".".len();
        for (value, count) in &counts {
            let counter = format!("{kind}.{}", label_text(value, room_in_key));
            labels.insert(format!("{BETA}{counter}"), count.to_string());
            if counts.len() == 1 {
                labels.extend(
                    [STABLE, BETA]
                        .map(|prefix| (format!("{prefix}{kind}"), label_text(value, MAX_LENGTH))),
                );
            } else {
                labels.insert(format!("{STABLE}{counter}"), count.to_string());
            }
        }
    }
    for (block, name) in FIRMWARE {
        for (version, count) in
            count_by(report, |model| model.firmware.get(name).map(u64::to_string))
        {
            labels.insert(
                format!("{BETA}firmware.{block}.fw.{version}"),
                count.to_string(),
            );
        }
    }
    let driver = report.driver.as_ref();
    let modes = report
        .eligible()
        .filter_map(|group| group.model.platform.partition_mode.clone());
    let values = [
        // AMD's labeller writes an empty value for what the in-tree driver does not give.
        Some(
            driver
                .filter(|driver| !driver.in_tree)
                .map(|driver| driver.version.clone())
                .unwrap_or_default(),
        ),
        Some(
            driver
                .and_then(|driver| driver.source_version.clone())
                .unwrap_or_default(),
        ),
        shared(modes.map(Some)),
        Some(first.model.compute_partitioning.to_string()),
        Some(first.model.memory_partitioning.to_string()),
    ];
    for (kind, value) in PLAIN.iter().zip(values) {
        labels
            .extend(value.map(|value| (format!("{STABLE}{kind}"), label_text(&value, MAX_LENGTH))));
    }
    labels
}

/// Whether `key` is one that AMD's labeller writes, and not a neighbour such as `amd.com/gpu.mode`.
pub fn is_labellers(key: &str) -> bool {
    let Some(name) = key.strip_prefix(STABLE).or_else(|| key.strip_prefix(BETA)) else {
        return false;
    };
    let kind = name.split('.').next().unwrap_or(name);
    kind == "firmware"
        || PLAIN.contains(&name)
        || COUNTED.iter().any(|(counted, _)| *counted == kind)
}
