//! A made-up fleet: 25 platforms with 2 toolchains each and 8 GPUs a node, with reviews, images and pods in proportion.

use rocm_contract::{
    evidence::{GpuEvidence, summarize},
    identity::{Combination, Platform, Toolchain},
    image::Image,
    node::{DeviceGroup, Driver, Model, NamedToolchain, NodeReport},
    review::{Decision, Review},
};
use rocm_crds::ImageKey;
use rocm_kubelet::stand_in;
use serde_json::{Value, json};

const PLATFORMS: usize = 25;
const TOOLCHAINS: [(&str, &str); 2] = [("base", "6.4.43483"), ("host", "6.3.42134")];
const FIRMWARE: [&str; 10] = [
    "asd", "mec", "mec2", "rlc", "sdma", "smc", "sos", "ta_ras", "ta_xgmi", "vcn",
];

#[derive(Clone, Copy)]
pub struct Size {
    pub nodes: usize,
    pub pods: usize,
    pub reviews: usize,
    pub images: usize,
}

impl Size {
    pub fn of(nodes: usize) -> Self {
        Self {
            nodes,
            pods: nodes * 4,
            reviews: (nodes * 2 / 5).max(200),
            images: (nodes / 25).max(1),
        }
    }
}

fn digest(image: usize) -> String {
    format!("sha256:{image:064x}")
}

/// The first is the toolchain's own, and the others are built on it.
pub fn image(number: usize) -> String {
    format!("registry.example/training@{}", digest(number))
}

pub fn node_name(at: usize) -> String {
    format!("gpu-node-{at:05}")
}

pub fn node(at: usize) -> Value {
    let name = node_name(at);
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "topology.kubernetes.io/zone": "a"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})
}

fn combination(at: usize, driver: &str, hip: &str) -> Combination {
    let platform = Platform {
        gfx: "gfx942".to_owned(),
        sramecc: Some(true),
        device_id: format!("{:#06x}", 0x7400 + at % PLATFORMS),
        revision: Some("0x00".to_owned()),
        compute_units: 304,
        partition_mode: Some("spx_nps1".to_owned()),
        driver_version: driver.to_owned(),
    };
    let version = |text: &str| Some(text.to_owned());
    let toolchain = Toolchain {
        hip_version: hip.to_owned(),
        compiler_version: version("19.0.0"),
        blas_version: version("4.4.0"),
        ..stand_in::toolchain()
    };
    Combination {
        platform,
        toolchain,
    }
}

pub fn toolchain() -> Value {
    json!({"name": TOOLCHAINS[0].0, "spec": {"image": image(0), "nodeSelector": {"kubernetes.io/os": "linux"}}})
}

/// The images as the operator would have stored them, for the toolchain and for the pods' namespace. No registry is asked.
pub fn images(count: usize) -> Vec<Value> {
    let stored = |(namespace, number): (Option<&str>, usize)| {
        let key = ImageKey::new(namespace, &Image::parse(&image(number)), [], []);
        // Each has targets of its own, so that no two have the same demand.
        let own = format!("gfx{}", 1300 + number);
        let contents =
            json!({"rocm": {"content": "base"}, "targets": [own, "gfx90a", "gfx942", "gfx950"]});
        json!({
            "apiVersion": "rocmcontract.io/v1alpha1",
            "kind": "RocmImage",
            "metadata": {"name": key.name()},
            "spec": key,
            "status": {"readerVersion": rocm_image::REPORT_VERSION, "digest": digest(number), "contents": contents},
        })
    };
    let of_pods = (0..count).map(|number| (Some("default"), number));
    of_pods.chain([(None, 0)]).map(stored).collect()
}

pub fn contract(at: usize, driver: &str) -> Value {
    let ids: Vec<String> = (0..8)
        .map(|gpu| format!("0000:{:02x}:00.0", gpu * 32 + 5))
        .collect();
    let revision = rocm_crds::ToolchainSpec {
        image: image(0),
        ..Default::default()
    }
    .revision();
    let evidence = TOOLCHAINS.iter().flat_map(|(name, hip)| {
        ids.iter().map(|id| GpuEvidence {
            disqualifies: false,
            id: id.clone(),
            toolchain_name: (*name).to_owned(),
            revision: if *name == "host" {
                String::new()
            } else {
                revision.clone()
            },
            combination: combination(at, driver, hip),
            image_digest: (*name != "host").then(|| digest(0)),
            tested: stand_in::results(0),
            tested_at: jiff::Timestamp::now(),
        })
    });
    let model = Model {
        platform: combination(at, driver, "").platform,
        product: Some("AMD Instinct MI300X OAM".to_owned()),
        vram_bytes: Some(192 << 30),
        wavefront_size: 64,
        simd_count: 1216,
        eligible: true,
        vbios: Some("113-M3000100-102".to_owned()),
        firmware: FIRMWARE.map(|block| (block.to_owned(), 0x0022_0041)).into(),
        ..Model::default()
    };
    let named = |(name, hip): (&str, &str)| NamedToolchain {
        name: name.to_owned(),
        toolchain: combination(at, driver, hip).toolchain,
        default: false,
    };
    let report = NodeReport {
        driver: Some(Driver {
            version: driver.to_owned(),
            ..Driver::default()
        }),
        toolchains: TOOLCHAINS.map(named).into(),
        evidence: summarize(&evidence.collect::<Vec<_>>()),
        offered: ids.clone(),
        devices: vec![DeviceGroup {
            model,
            ids,
            lost: Vec::new(),
        }],
        ..NodeReport::default()
    };
    json!({"apiVersion": "rocmcontract.io/v1alpha1", "kind": "RocmContract", "metadata": {"name": node_name(at)}, "spec": report})
}

pub fn review(combination: Combination, decision: Decision) -> Value {
    let fingerprint = combination.fingerprint();
    let name = format!("{fingerprint}-{decision:?}").to_lowercase();
    let (reviewer, reason) = ("benchmark".to_owned(), "a made-up fleet".to_owned());
    let review = Review {
        fingerprint,
        combination,
        decision,
        reviewer,
        reason,
        suite_version: 1,
        ..Review::default()
    };
    json!({"apiVersion": "rocmcontract.io/v1alpha1", "kind": "RocmReview", "metadata": {"name": name}, "spec": review})
}

/// Approvals of the fleet's 50 combinations, of the same under three earlier drivers, and then of other toolchains.
pub fn reviews(count: usize) -> Vec<Value> {
    let own = TOOLCHAINS.into_iter().map(|(_, hip)| hip.to_owned());
    let others = (0..).map(|number| format!("6.2.{number}"));
    let mut reviews = Vec::new();
    for hip in own.chain(others).take(count.div_ceil(4 * PLATFORMS)) {
        for driver in ["6.7.0", "6.8.5", "6.9.4", "6.10.5"] {
            let approval = |at| review(combination(at, driver, &hip), Decision::Approved);
            reviews.extend((0..PLATFORMS).map(approval));
        }
    }
    reviews
}

/// The approval that the pods need on node `at` under `driver`.
pub fn approval_for_pods(at: usize, driver: &str) -> Value {
    review(combination(at, driver, TOOLCHAINS[0].1), Decision::Approved)
}

/// Approvals under drivers that no node has.
pub fn unused_reviews(count: usize) -> Vec<Value> {
    let approval = |number| {
        let unused = combination(0, &format!("5.0.{number}"), TOOLCHAINS[0].1);
        review(unused, Decision::Approved)
    };
    (0..count).map(approval).collect()
}
