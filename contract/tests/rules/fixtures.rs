//! Nodes and reviews to test with. The operator's tests use them too.

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};
use rocm_contract::{
    evidence::{GpuEvidence, summarize},
    identity::{Combination, Platform, Toolchain},
    node::{DeviceGroup, Driver, Model, NamedToolchain, NodeReport},
    probe::Tested,
    results::{Conformance, Crossover, Failure, Rates},
    review::{Decision, Review, Standings},
};

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn day(number: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + number * 86_400).expect("a day in range")
}

pub fn platform(gfx: &str) -> Platform {
    Platform {
        gfx: gfx.to_owned(),
        sramecc: Some(true),
        device_id: "0x74a1".to_owned(),
        revision: Some("0x00".to_owned()),
        compute_units: 304,
        partition_mode: Some("spx_nps1".to_owned()),
        driver_version: "6.10.5".to_owned(),
    }
}

pub fn toolchain(hip: &str) -> Toolchain {
    Toolchain {
        hip_version: hip.to_owned(),
        compiler_version: Some("19.1".to_owned()),
        ..Toolchain::default()
    }
}

pub fn combination(gfx: &str, hip: &str) -> Combination {
    Combination {
        platform: platform(gfx),
        toolchain: toolchain(hip),
    }
}

pub fn approval(combination: &Combination) -> Review {
    Review {
        fingerprint: combination.fingerprint(),
        combination: combination.clone(),
        decision: Decision::Approved,
        suite_version: 1,
        ..Review::default()
    }
}

pub fn approving(combinations: &[Combination]) -> Standings {
    Standings::at(
        day(0),
        1,
        &combinations.iter().map(approval).collect::<Vec<_>>(),
    )
}

pub fn gpu_id(number: usize) -> String {
    format!("0000:{number:02x}:00.0")
}

/// One GPU's results under the host toolchain, with these cases failed.
pub fn tested(gpu: usize, combination: &Combination, failed: &[&str]) -> GpuEvidence {
    let failures = failed.iter().map(|case| Failure {
        case: (*case).to_owned(),
        since: 1,
        ..Failure::default()
    });
    let conformance = Conformance {
        suite_version: 1,
        passed: 70,
        failures: failures.collect(),
        features: vec!["bf16".to_owned()],
        digest: format!("d{}", failed.concat()),
        ..Conformance::default()
    };
    let crossover = Some(Crossover {
        label: "n256".to_owned(),
        ..Crossover::default()
    });
    let rates = Rates {
        gemm_mflops: Some(100_000_000),
        ..Rates::default()
    };
    GpuEvidence {
        id: gpu_id(gpu),
        toolchain_name: "host".to_owned(),
        combination: combination.clone(),
        tested: Tested {
            conformance,
            crossover,
            rates,
            ..Tested::default()
        },
        tested_at: day(0),
        ..GpuEvidence::default()
    }
}

pub fn group(platform: &Platform, gpus: std::ops::Range<usize>) -> DeviceGroup {
    let model = Model {
        platform: platform.clone(),
        product: Some("AMD Instinct MI300X".to_owned()),
        vram_bytes: Some(206_141_652_992),
        wavefront_size: 64,
        simd_count: 1216,
        eligible: true,
        firmware: [("mec".to_owned(), 177)].into(),
        ..Model::default()
    };
    DeviceGroup {
        model,
        ids: gpus.map(gpu_id).collect(),
        lost: Vec::new(),
    }
}

/// A node whose GPUs have all passed `combination`, which is its host's.
pub fn node(combination: &Combination, gpus: usize) -> NodeReport {
    let version = combination.platform.driver_version.clone();
    NodeReport {
        driver: Some(Driver {
            version,
            ..Driver::default()
        }),
        devices: vec![group(&combination.platform, 0..gpus)],
        toolchains: vec![NamedToolchain {
            name: "host".to_owned(),
            toolchain: combination.toolchain.clone(),
            default: false,
        }],
        evidence: summarize(
            &(0..gpus)
                .map(|gpu| tested(gpu, combination, &[]))
                .collect::<Vec<_>>(),
        ),
        ..NodeReport::default()
    }
}
