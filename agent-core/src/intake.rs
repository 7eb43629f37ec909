//! From a probe's report to evidence. The report comes from a container image, so nothing in it is trusted.

use jiff::Timestamp;
use rocm_contract::{
    evidence::{GpuEvidence, crossover_size},
    identity::{Combination, Toolchain},
    probe::{Finding, LinkReport, PROTOCOL_VERSION, Report, Tested},
    results::Failure,
    review::Standings,
    text::clip,
};

use crate::{compilers, gpu::Gpu, links::LinkResult, schedule::Target, state::State};

const MAX_NAME: usize = 128;
const MAX_FAILURES: usize = 512;
const DETAILED_FAILURES: usize = 3;
const MAX_TEXT: usize = 240;
const MAX_FEATURES: usize = 32;
const MAX_LINK_FAILURES: usize = 4;
const MAX_CURVE_POINTS: usize = 16;

/// Why a report says nothing of a GPU.
#[derive(Debug, thiserror::Error)]
pub enum Inconclusive {
    #[error("the probe's report has version {0}, not {PROTOCOL_VERSION}")]
    Version(u32),
    #[error("the probe's report leaves this GPU out")]
    LeftOut,
    #[error("{0}")]
    SaysProbe(String),
    #[error("the probe's report names no toolchain")]
    NoToolchain,
    #[error("the probe gave versions that are empty, too long or not plain text")]
    MalformedVersions,
    #[error("the node's ROCm install changed while it was being probed")]
    InstallChanged,
    #[error("the toolchain changed while it was being probed")]
    ImageChanged,
    #[error("the GPU or its driver changed while it was being probed")]
    GpuChanged,
    #[error("the probe ran no case")]
    NoCase,
    #[error("the probe was cut short")]
    CutShort,
}

/// One GPU's test, as it was when it began.
pub struct Test<'a> {
    pub gpu: &'a Gpu,
    pub target: &'a Target,
    pub started_at: Timestamp,
}

impl Test<'_> {
    /// What `report` proves, and of which GPU as the node has it now.
    pub fn evidence(
        &self,
        report: &Report,
        state: &State,
        standings: &Standings,
    ) -> Result<(Gpu, GpuEvidence), Inconclusive> {
        if report.version != PROTOCOL_VERSION {
            return Err(Inconclusive::Version(report.version));
        }
        let entry = report.gpus.iter().find(|entry| entry.id == self.gpu.id);
        let tested = match &entry.ok_or(Inconclusive::LeftOut)?.finding {
            Finding::Tested(tested) => bounded(Tested::clone(tested))?,
            Finding::Inconclusive(reason) => {
                return Err(Inconclusive::SaysProbe(clip(reason, MAX_TEXT)));
            }
        };
        let toolchain = report.toolchain.as_ref().ok_or(Inconclusive::NoToolchain)?;
        let build = tested.conformance.compiler_build.as_deref();
        let toolchain = &compilers::distinguish(toolchain, build, state, standings);
        self.check_toolchain(toolchain, state)?;
        let platform = &self.gpu.model.platform;
        let gpu = unchanged(self.gpu, state).ok_or(Inconclusive::GpuChanged)?;
        let evidence = GpuEvidence {
            id: gpu.id.clone(),
            toolchain_name: self.target.name.clone(),
            combination: Combination::new(platform, toolchain),
            revision: self.target.revision.clone(),
            tested,
            tested_at: self.started_at,
            ..GpuEvidence::default()
        };
        if was_merely_interrupted(&evidence, standings) {
            return Err(Inconclusive::CutShort);
        }
        Ok((gpu.clone(), evidence))
    }

    fn check_toolchain(&self, toolchain: &Toolchain, state: &State) -> Result<(), Inconclusive> {
        let Target { name, revision } = self.target;
        let mut images = state.images.iter();
        if !is_well_formed(toolchain) {
            Err(Inconclusive::MalformedVersions)
        } else if self.target.is_host() {
            let is_same = state.toolchains.get(name) == Some(toolchain);
            is_same.then_some(()).ok_or(Inconclusive::InstallChanged)
        } else {
            let is_same = images.any(|image| image.name == *name && image.revision == *revision);
            is_same.then_some(()).ok_or(Inconclusive::ImageChanged)
        }
    }
}

/// The device as the node has it now, unless it has changed since it was given to a probe.
fn unchanged<'a>(given: &Gpu, state: &'a State) -> Option<&'a Gpu> {
    state.gpus.iter().find(|now| {
        now.is_same_device(given)
            && !now.lost
            && now.render_minor == given.render_minor
            && now.model.platform == given.model.platform
    })
}

/// What `link` proves, if it joins two of the devices `given` to the probe. `evidence` is that of one of its ends.
pub fn link_result(
    link: &LinkReport,
    given: &[&Gpu],
    evidence: &GpuEvidence,
    state: &State,
) -> Option<LinkResult> {
    let chip = |id: &String| {
        let gpu = given.iter().find(|gpu| gpu.id == *id)?;
        Some(unchanged(gpu, state)?.chip())
    };
    let ends = [chip(&link.ends[0])?, chip(&link.ends[1])?];
    let bounded = |failure: &Failure| Failure {
        case: clip(&failure.case, MAX_NAME),
        since: failure.since.min(evidence.tested.conformance.suite_version),
        others_pass: false,
        detail: clip(&failure.detail, MAX_TEXT),
    };
    let failures = link.failures.iter().take(MAX_LINK_FAILURES);
    (ends[0] != ends[1]).then(|| LinkResult {
        ends,
        toolchain_name: evidence.toolchain_name.clone(),
        fingerprint: evidence.combination.fingerprint(),
        failures: failures.map(bounded).collect(),
        mbps: link.mbps.filter(fits),
        has_passed: link.failures.is_empty(),
        ..LinkResult::default()
    })
}

/// Kubernetes stores signed integers, and would refuse the whole contract for one that is too large.
#[expect(
    clippy::trivially_copy_pass_by_ref,
    reason = "filters pass a reference"
)]
fn fits(number: &u64) -> bool {
    i64::try_from(*number).is_ok()
}

fn is_well_formed(toolchain: &Toolchain) -> bool {
    let mut values = toolchain
        .fields()
        .into_iter()
        .filter_map(|(_, value)| value);
    values.all(|value| {
        !value.is_empty() && value.len() <= MAX_NAME && !value.chars().any(char::is_control)
    })
}

/// A run that was cut short counts against a GPU only for a failure that no review excuses. Otherwise a pod that takes
/// a GPU with a waived case from a probe would be refused.
fn was_merely_interrupted(evidence: &GpuEvidence, standings: &Standings) -> bool {
    let tested = &evidence.tested;
    let Some(count) = tested.cut_short_after else {
        return false;
    };
    let seen = tested.conformance.failures.get(..count);
    let approval = standings.approval(&evidence.combination.fingerprint());
    seen.zip(approval)
        .is_some_and(|(seen, approval)| seen.iter().all(|failure| approval.excuses(failure)))
}

fn bounded(mut tested: Tested) -> Result<Tested, Inconclusive> {
    let conformance = &mut tested.conformance;
    if conformance.total() == 0 || conformance.suite_version == 0 {
        return Err(Inconclusive::NoCase);
    }
    let is_digest =
        |build: &String| build.len() == 16 && build.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !conformance.compiler_build.iter().all(is_digest) {
        return Err(Inconclusive::MalformedVersions);
    }
    conformance.list_at_most(MAX_FAILURES);
    for (at, failure) in conformance.failures.iter_mut().enumerate() {
        failure.case = clip(&failure.case, MAX_NAME);
        // One GPU's probe cannot know this.
        failure.others_pass = false;
        failure.since = failure.since.min(conformance.suite_version);
        failure.detail = if at < DETAILED_FAILURES {
            clip(&failure.detail, MAX_TEXT)
        } else {
            String::new()
        };
    }
    conformance.digest = clip(&conformance.digest, MAX_NAME);
    conformance.features.retain(|name| {
        (1..=32).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    });
    conformance.features.truncate(MAX_FEATURES);
    tested.record_digest = tested.record_digest.map(|digest| clip(&digest, MAX_NAME));
    tested.crossover = tested.crossover.filter(|crossover| {
        crossover.label.len() <= 32 && crossover_size(&crossover.label).is_some()
    });
    tested.coverage = tested
        .coverage
        .filter(|covered| fits(&covered.vram_tested_bytes) && fits(&covered.vram_total_bytes));
    if let Some(crossover) = &mut tested.crossover {
        crossover.provider = clip(&crossover.provider, 32);
        crossover
            .curve
            .retain(|point| fits(&point.gpu_ns) && point.cpu_ns.iter().all(fits));
        crossover.curve.truncate(MAX_CURVE_POINTS);
    }
    let rates = &mut tested.rates;
    for rate in [
        &mut rates.gemm_mflops,
        &mut rates.memory_mbps,
        &mut rates.upload_mbps,
        &mut rates.download_mbps,
        &mut rates.launch_ns,
    ] {
        *rate = rate.filter(fits);
    }
    Ok(tested)
}
