//! The soaks that people have asked for. A device's soak comes before its other tests, so that no shorter one reopens it.

use rocm_contract::{evidence::GpuEvidence, probe::Soak, review::Standings};
use serde::{Deserialize, Serialize};

use crate::{
    gpu::Gpu,
    results::has_passed,
    schedule::{self, Target},
    state::State,
};

/// It is owed by the slot, so a card that is put there meanwhile gets it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwedSoak {
    pub address: String,
    pub partition: u32,
    pub seconds: u32,
}

impl OwedSoak {
    fn is_of(&self, gpu: &Gpu) -> bool {
        self.address == gpu.address && self.partition == gpu.partition
    }
}

pub fn owed(state: &State, gpu: &Gpu) -> Option<u32> {
    let soak = state.soaks.iter().find(|soak| soak.is_of(gpu))?;
    Some(soak.seconds)
}

pub fn set(state: &mut State, gpu: &Gpu, seconds: Option<u32>) {
    state.soaks.retain(|soak| !soak.is_of(gpu));
    state.soaks.extend(seconds.map(|seconds| OwedSoak {
        address: gpu.address.clone(),
        partition: gpu.partition,
        seconds,
    }));
}

/// The toolchain under which the GPU failed, or else an approved one, or else the first.
pub fn toolchain_for(gpu: &Gpu, state: &State, standings: &Standings) -> Option<Target> {
    let has_failed = |target: &Target| {
        let mut faults = state.faults.closing(gpu);
        faults.any(|fault| fault.failed_toolchain.as_ref() == Some(&target.name))
    };
    let is_approved = |target: &Target| {
        last_result(gpu, target, state).is_some_and(|last| standings.is_approved(&last.combination))
    };
    let targets = schedule::targets(state).into_iter();
    targets.min_by_key(|target| (!has_failed(target), !is_approved(target)))
}

fn last_result<'a>(gpu: &Gpu, target: &Target, state: &'a State) -> Option<&'a GpuEvidence> {
    let mut results = state.results.iter();
    let result = results
        .rfind(|result| result.describes(gpu) && result.evidence.toolchain_name == target.name)?;
    Some(&result.evidence)
}

/// What to ask of a probe of `target`.
pub fn order(gpu: &Gpu, target: &Target, state: &State, standings: &Standings) -> Option<Soak> {
    let seconds = owed(state, gpu)?;
    let mut excused = Vec::new();
    if let Some(last) = last_result(gpu, target, state)
        && let Some(approval) = standings.approval(&last.combination.fingerprint())
    {
        let failures = last.tested.conformance.failures.iter();
        let too_new = failures.filter(|failure| approval.excuses(failure));
        excused.extend(approval.waived_cases.iter().cloned());
        excused.extend(too_new.map(|failure| failure.case.clone()));
    }
    Some(Soak { seconds, excused })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The GPU lasted, or failed.
    Settled,
    /// It ended at a failure that a review excuses, which the next soak will leave out.
    Repeat,
    CutShort,
}

pub fn outcome(soak: &Soak, evidence: &GpuEvidence, standings: &Standings) -> Outcome {
    let tested = &evidence.tested;
    let mut failures = tested.conformance.failures.iter();
    if tested.soaked_seconds >= Some(soak.seconds) || !has_passed(evidence, standings) {
        Outcome::Settled
    } else if failures.all(|failure| soak.excused.contains(&failure.case)) {
        Outcome::CutShort
    } else {
        Outcome::Repeat
    }
}
