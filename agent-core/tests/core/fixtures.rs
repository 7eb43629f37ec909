//! GPUs, toolchains, reviews and results.

use proptest::test_runner::{Config, RngSeed};
use rocm_agent_core::{Gpu, offers::DeviceId};
use rocm_contract::{
    identity::{Combination, Platform, Toolchain},
    node::Model,
    probe::{Finding, Tested},
    results::{Conformance, Coverage, Crossover, CurvePoint, Failure, Rates},
    review::{Decision, Review},
};

pub const DRIVER: &str = "6.10.5";
pub const NEW_DRIVER: &str = "6.12.12";
pub const HIP: &str = "6.3.42134";
pub const NEW_HIP: &str = "6.4.43482";
pub const HOST: &str = "host";
pub const IMAGE: &str = "pytorch";
/// About as many as the real suite has.
const CASES: u32 = 133;

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn id(bus: usize) -> String {
    format!("0000:{bus:02x}:00.0")
}

pub fn device(id: &str) -> DeviceId {
    DeviceId {
        resource: "amd.com/gpu".into(),
        id: id.into(),
    }
}

pub fn platform(driver: &str) -> Platform {
    Platform {
        gfx: "gfx942".into(),
        sramecc: Some(true),
        device_id: "0x74a1".into(),
        revision: Some("0x00".into()),
        compute_units: 304,
        partition_mode: Some("spx_nps1".into()),
        driver_version: driver.into(),
    }
}

pub fn toolchain(hip: &str) -> Toolchain {
    Toolchain {
        hip_version: hip.into(),
        compiler_version: Some("19.1".into()),
        ..Toolchain::default()
    }
}

pub fn gpu(bus: usize) -> Gpu {
    let number = u32::try_from(bus).unwrap();
    Gpu {
        id: id(bus),
        address: id(bus),
        model: Model {
            platform: platform(DRIVER),
            eligible: true,
            compute_partitioning: true,
            firmware: [("mec".to_owned(), 177)].into(),
            ..Model::default()
        },
        unique_id: Some(number.into()),
        card: Some(number),
        render_minor: 128 + number,
        kfd_id: Some(1000 * number),
        numa_node: Some(0),
        ..Gpu::default()
    }
}

/// The GPU on `bus`, split `count` ways.
pub fn partitions(bus: usize, count: u32) -> Vec<Gpu> {
    let partition = |partition| {
        let mut gpu = Gpu {
            partition,
            ..gpu(bus)
        };
        gpu.kfd_id = gpu.kfd_id.map(|id| id + partition);
        gpu.model.platform.partition_mode = Some("cpx_nps1".into());
        gpu.model.platform.compute_units /= count;
        if partition > 0 {
            gpu.id = format!("amdgpu_xcp_{}", 8 * bus + partition as usize);
        }
        gpu
    };
    (0..count).map(partition).collect()
}

pub fn approval(platform: &Platform, hip: &str) -> Review {
    let combination = Combination::new(platform, &toolchain(hip));
    Review {
        fingerprint: combination.fingerprint(),
        combination,
        decision: Decision::Approved,
        suite_version: 1,
        ..Review::default()
    }
}

pub fn case(number: u32) -> String {
    format!("f32.case-{number:06}")
}

/// Results of which `failed` cases fail.
pub fn results(failed: u32) -> Tested {
    let failure = |number| Failure {
        case: case(number),
        since: 1,
        others_pass: false,
        detail: "six kernels on two streams: [0] is Some(3336292534), expected Some(2949371336)"
            .into(),
    };
    Tested {
        conformance: Conformance {
            suite_version: 1,
            passed: CASES.saturating_sub(failed),
            failures: (0..failed).map(failure).collect(),
            digest: format!("{failed:016x}"),
            ..Conformance::default()
        },
        ..Tested::default()
    }
}

pub fn link_failure(since: u32) -> Failure {
    Failure {
        case: "link.peer-copy".into(),
        since,
        others_pass: false,
        detail: "from 0000:05:00.0 to 0000:25:00.0: 65281 of 65536 bytes arrived wrong; the first, at 0x0, is 0x00 and was sent as 0x5c".into(),
    }
}

/// The same with timings, as large as those of a real GPU. The numbers are made up.
pub fn timed(mut tested: Tested) -> Tested {
    let point = |power: u32| CurvePoint {
        n: 16 << power,
        cpu_ns: Some(2000 << (3 * power)),
        gpu_ns: 40_000 << power,
    };
    let rate = Some(4_123_456);
    tested.crossover = Some(Crossover {
        label: "n256".into(),
        provider: "rocblas".into(),
        curve: (0..9).map(point).collect(),
    });
    tested.rates = Rates {
        gemm_mflops: rate,
        memory_mbps: rate,
        upload_mbps: rate,
        download_mbps: rate,
        launch_ns: rate,
    };
    tested.record_digest = Some(format!("sha256:{:064x}", 1));
    let features = "bf16 blas-bf16 blas-fp16 blas-fp32 blas-fp64 blas-int8 fp16 fp64 fp8 host-atomics mfma mfma-fp64";
    tested.conformance.features = features.split(' ').map(String::from).collect();
    tested.coverage = Some(Coverage {
        units_tested: 304,
        units_total: 304,
        vram_tested_bytes: 191 << 30,
        vram_total_bytes: 192 << 30,
        links_tested: 7,
        links_total: 7,
    });
    tested
}

pub fn found(tested: Tested) -> Finding {
    Finding::Tested(Box::new(tested))
}

pub fn pass(_: &Gpu) -> Finding {
    found(results(0))
}

pub fn fail(_: &Gpu) -> Finding {
    found(results(1))
}

pub fn inconclusive(_: &Gpu) -> Finding {
    Finding::Inconclusive("no space left".into())
}
