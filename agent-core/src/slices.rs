//! A GPU as a device of a ResourceSlice. One value that the API server refuses voids the whole slice, so none can be odd.

use std::collections::BTreeMap;

use rocm_contract::labels::{PREFIX, label_text};
use serde::{Deserialize, Serialize};

use crate::{
    claims::{device_name, split_mode},
    pool::Offer,
};

/// Each is published, since a selector that reads an absent attribute aborts the whole allocation.
const FEATURES: [&str; 13] = [
    "bf16",
    "blas-bf16",
    "blas-fp16",
    "blas-fp32",
    "blas-fp64",
    "blas-int8",
    "fp16",
    "fp64",
    "fp8",
    "host-atomics",
    "mfma",
    "mfma-fp64",
    "wmma",
];
const STANDARD: &str = "resource.kubernetes.io/";
const MAX_VALUE_BYTES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub name: String,
    pub attributes: BTreeMap<String, Attribute>,
    pub capacity: BTreeMap<String, Capacity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    String(String),
    Version(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub value: String,
}

impl From<&Offer> for Device {
    fn from(offer: &Offer) -> Self {
        let model = &offer.gpu.model;
        let capacity = [
            ("memory", bytes(model.vram_bytes.unwrap_or(0))),
            ("computeUnits", count(model.platform.compute_units)),
            ("simdUnits", count(model.simd_count)),
        ];
        let capacity = capacity.map(|(name, value)| (name.to_owned(), Capacity { value }));
        let mut attributes = BTreeMap::new();
        for (domain, group) in [
            ("", of_amd(offer)),
            (STANDARD, standard(offer)),
            (PREFIX, ours(offer)),
        ] {
            let present = group.into_iter().filter_map(|(name, value)| {
                Some((format!("{domain}{}", name.replace('-', "_")), value?))
            });
            attributes.extend(present);
        }
        Self {
            name: device_name(&offer.gpu),
            attributes,
            capacity: capacity.into(),
        }
    }
}

type Attributes = Vec<(&'static str, Option<Attribute>)>;

fn of_amd(Offer { gpu, .. }: &Offer) -> Attributes {
    let platform = &gpu.model.platform;
    let kind = split_mode(gpu).map_or("amdgpu", |_| "amdgpu-partition");
    let product = gpu.model.product.as_deref().unwrap_or_default();
    let product = label_text(product, MAX_VALUE_BYTES);
    let numa_node = gpu.numa_node.map_or(-1, i64::from);
    vec![
        ("type", Some(text(kind))),
        ("productName", Some(text(&product))),
        ("deviceID", Some(text(&platform.device_id))),
        (
            "partitionProfile",
            platform.partition_mode.as_deref().map(text),
        ),
        ("driverVersion", Some(version(&platform.driver_version))),
        ("driverVersionFull", Some(text(&platform.driver_version))),
        ("numaNode", Some(Attribute::Int(numa_node))),
    ]
}

fn standard(offer: &Offer) -> Attributes {
    let numa_node = offer.gpu.numa_node.map(i64::from);
    vec![
        ("pciBusID", Some(text(&offer.gpu.address))),
        ("pcieRoot", offer.attachment.pcie_root.as_deref().map(text)),
        ("numaNode", numa_node.map(Attribute::Int)),
    ]
}

fn ours(offer: &Offer) -> Attributes {
    let (gpu, platform) = (&offer.gpu, &offer.gpu.model.platform);
    // A GPU in no hive shares its value with its own partitions alone.
    let hive = match offer.attachment.xgmi_hive {
        Some(hive) => format!("{hive:016x}"),
        None => gpu.address.clone(),
    };
    let hip_version = offer.hip_version.as_deref().unwrap_or_default();
    let mut attributes = vec![
        ("id", Some(text(&gpu.id))),
        ("gfx", Some(text(&platform.gfx))),
        ("platform", Some(text(&platform.id()))),
        ("hipVersion", Some(version(hip_version))),
        ("xgmiHive", Some(text(&hive))),
    ];
    let is_proven = |feature| Attribute::Bool(offer.features.contains(feature));
    attributes.extend(FEATURES.map(|feature| (feature, Some(is_proven(feature)))));
    attributes
}

fn text(value: &str) -> Attribute {
    Attribute::String(value[..value.floor_char_boundary(MAX_VALUE_BYTES)].to_owned())
}

/// Strict SemVer, from the numbers that `value` begins with. Any that are missing are 0.
fn version(value: &str) -> Attribute {
    let mut leading = value.split(|c: char| !c.is_ascii_digit() && c != '.');
    let parts = leading.next().unwrap_or_default().split('.');
    let mut numbers = parts.map_while(|part| part.parse::<u64>().ok()).fuse();
    let [major, minor, patch] = [(); 3].map(|()| numbers.next().unwrap_or(0));
    Attribute::Version(format!("{major}.{minor}.{patch}"))
}

/// In the form that the API server stores, as is a count, so that what is read back is what was written.
fn bytes(number: u64) -> String {
    if number.is_multiple_of(1024) {
        quantity(number, 1024, &["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
    } else {
        decimal(number)
    }
}

fn count(number: u32) -> String {
    decimal(number.into())
}

fn decimal(number: u64) -> String {
    quantity(number, 1000, &["k", "M", "G", "T", "P", "E"])
}

fn quantity(mut number: u64, step: u64, suffixes: &[&str]) -> String {
    let mut suffix = "";
    for larger in suffixes {
        if number == 0 || !number.is_multiple_of(step) {
            break;
        }
        (number, suffix) = (number / step, larger);
    }
    format!("{number}{suffix}")
}
