//! A ROCm install that is only its version files, and the files that tell `rocm-stand-in-probe` what to find.

use std::{fs, io, path::Path};

use rocm_contract::{
    identity::Toolchain,
    probe::{Finding, SUITE_VERSION, Tested},
    results::{Conformance, Crossover, CurvePoint, Failure, Rates},
};

use crate::Machine;

pub(crate) const PROGRAM: &str = "stand-in/probe";
/// About as many as the real suite has.
const CASES: u32 = 133;

pub fn toolchain() -> Toolchain {
    Toolchain {
        hip_version: "6.3.42134".into(),
        hip_build: Some("a9a80e791".into()),
        ..Toolchain::default()
    }
}

/// Results as large as those of a real GPU, of which `failed` cases fail. The numbers are made up.
pub fn results(failed: u32) -> Tested {
    let detail = "six kernels on two streams: [0] is Some(3336292534), expected Some(2949371336)";
    let failure = |number| Failure {
        case: format!("f32.case-{number:06}"),
        since: 1,
        others_pass: false,
        detail: detail.into(),
    };
    let point = |power: u32| CurvePoint {
        n: 16 << power,
        cpu_ns: Some(2000 << (3 * power)),
        gpu_ns: 40_000 << power,
    };
    let rate = Some(4_123_456);
    Tested {
        conformance: Conformance {
            suite_version: SUITE_VERSION,
            passed: CASES.saturating_sub(failed),
            failures: (0..failed).map(failure).collect(),
            features: ["bf16", "fp16", "fp64", "int64-atomics", "mfma"]
                .map(String::from)
                .into(),
            digest: format!("{failed:016x}"),
            ..Conformance::default()
        },
        crossover: (failed == 0).then(|| Crossover {
            label: "n256".into(),
            provider: "rocblas".into(),
            curve: (0..9).map(point).collect(),
        }),
        rates: match failed {
            0 => Rates {
                gemm_mflops: rate,
                memory_mbps: rate,
                upload_mbps: rate,
                download_mbps: rate,
                launch_ns: rate,
            },
            _ => Rates::default(),
        },
        record_digest: Some(format!("sha256:{failed:064x}")),
        ..Tested::default()
    }
}

/// What the stand-in can be told to do on one GPU. Otherwise the GPU passes.
#[derive(Clone, Copy, Debug)]
pub enum Behaviour {
    /// Runs until it is stopped.
    Hang,
    Wrong,
    /// Fails its link to the next GPU of the request.
    Lossy,
}

impl Behaviour {
    fn file(self, gpu: &str) -> String {
        format!("stand-in/{gpu}.{}", format!("{self:?}").to_lowercase())
    }
}

impl Machine {
    /// `stand_in` is the program `rocm-stand-in-probe`.
    pub fn install_rocm(&self, stand_in: &Path) -> io::Result<()> {
        let findings = [
            ("passed", Finding::Tested(Box::new(results(0)))),
            ("failed", Finding::Tested(Box::new(results(1)))),
        ];
        for (name, finding) in findings {
            self.write(
                &format!("stand-in/{name}.json"),
                &serde_json::to_string(&finding)?,
            )?;
        }
        self.write(
            "stand-in/toolchain.json",
            &serde_json::to_string(&toolchain())?,
        )?;
        fs::copy(stand_in, self.path(PROGRAM))?;
        let version = "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=3\nHIP_VERSION_PATCH=42134\nHIP_VERSION_GITHASH=a9a80e791";
        self.write("opt/rocm/share/hip/version", version)?;
        self.write("opt/rocm/lib/libamdhip64.so", "")
    }

    pub fn begin(&self, gpu: &str, behaviour: Behaviour) -> io::Result<()> {
        self.write(&behaviour.file(gpu), "")
    }

    pub fn end(&self, gpu: &str, behaviour: Behaviour) -> io::Result<()> {
        fs::remove_file(self.path(&behaviour.file(gpu)))
    }

    pub fn crash_probes(&self) -> io::Result<()> {
        self.write("stand-in/crash", "")
    }

    /// How often the probe has noted `event` for `gpu`: start, passed, failed or stopped.
    pub fn probe_events(&self, event: &str, gpu: &str) -> usize {
        let log = fs::read_to_string(self.path("stand-in/log")).unwrap_or_default();
        log.lines()
            .filter(|line| line.split_once(' ') == Some((event, gpu)))
            .count()
    }
}
