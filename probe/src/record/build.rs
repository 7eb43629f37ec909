//! Makes a record of a run.

use rocm_contract::{identity::Combination, seal};

use super::schema::{
    CaseEntry, Cpu, Record, VERSION, VendorAbsent, differential, manifest_hash, sample_count,
};
use crate::{
    crossover,
    runner::{GpuRun, Runner, label_without_vendor_library},
    suite::SUITE_VERSION,
};

impl Cpu {
    pub fn here() -> Self {
        Self {
            library: rocm_gpu::cpu::LIBRARY.into(),
            quota_cores: crossover::cpu_threads(),
        }
    }
}

impl VendorAbsent {
    /// Asks for the crossover both ways. It opens no GPU.
    pub(crate) fn observe(runner: &Runner) -> Self {
        Self {
            by_name: label_without_vendor_library(runner, true),
            auto: label_without_vendor_library(runner, false),
            portable_answers: None,
        }
    }
}

impl Record {
    /// Absent if the GPU never opened. A run with failures has a record too, which `verify` rejects.
    pub(crate) fn new(
        run: &GpuRun,
        combination: Option<Combination>,
        vendor_absent: VendorAbsent,
    ) -> Option<Self> {
        let identity = run.identity.as_ref()?;
        let timed = run.timed.as_ref();
        let measurements = timed
            .map(|timed| timed.measurements.clone())
            .unwrap_or_default();
        let readings = timed
            .map(|timed| timed.readings.clone())
            .unwrap_or_default();
        let cases: Vec<_> = (run.outcomes.iter())
            .map(|(case, outcome)| CaseEntry {
                name: case.name.into(),
                hash: case.hash(),
                status: outcome.status,
            })
            .collect();
        let mut record = Self {
            version: VERSION,
            source_commit: Some(env!("PROBE_COMMIT").to_owned())
                .filter(|commit| !commit.is_empty()),
            harness_hash: env!("PROBE_HARNESS_HASH").into(),
            manifest_hash: manifest_hash(&cases),
            suite_version: SUITE_VERSION,
            target: identity.qualified_target(),
            adapter: identity.adapter.clone(),
            provider: run.provider,
            runtime: identity.runtime.clone(),
            driver: readings.driver,
            combination,
            fingerprint: String::new(),
            power_watts: readings.power_watts,
            temperature_celsius: readings.temperature_celsius,
            differential: differential(&measurements),
            cpu: Cpu::here(),
            sample_count: sample_count(&measurements),
            rates: timed.map(|timed| timed.rates).unwrap_or_default(),
            crossover: crossover::label(&measurements),
            measurements,
            vendor_absent,
            seed: Some(run.seed),
            coverage: Some(run.coverage()),
            cases,
            seals: seal::Seals::new(),
            digest: String::new(),
        };
        record.fingerprint = record.own_fingerprint(identity.target.backend());
        record.seal();
        Some(record)
    }
}
