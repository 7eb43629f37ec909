//! Keeping test results: which of them count, whose fault a failure is, and what a pass ends.

use rocm_contract::{
    evidence::{Evidence, GpuEvidence, steady_crossover_label, summarize},
    identity::HOST_TOOLCHAIN,
    new_cases::{self, NewCases},
    review::{Standing, Standings},
    verdict::{describe_failure, disqualifies, is_toolchains_fault, passes},
};

use crate::{
    compilers,
    faults::Fault,
    gpu::Gpu,
    links,
    state::{Due, State, TestResult},
};

pub fn has_passed(evidence: &GpuEvidence, standings: &Standings) -> bool {
    let standing = standings.of(&evidence.combination.fingerprint());
    passes(&evidence.tested.conformance, standing)
}

/// A result outlives its toolchain's name while its combination is approved: the old image still exists after its
/// tag has moved. A host install that was replaced does not, so only a failure under it goes on counting.
fn still_counts(result: &TestResult, state: &State, standings: &Standings) -> bool {
    let evidence = &result.evidence;
    if result.recalled && has_passed(evidence, standings) {
        return false;
    }
    if evidence.disqualifies || state.is_current(result) {
        return true;
    }
    standings.is_approved(&evidence.combination)
        && (evidence.toolchain_name != HOST_TOOLCHAIN || !has_passed(evidence, standings))
}

fn summary(
    state: &State,
    standings: &Standings,
    is_wanted: impl Fn(&TestResult) -> bool,
) -> Vec<Evidence> {
    let counted = state
        .results
        .iter()
        .filter(|result| is_wanted(result) && still_counts(result, state, standings));
    summarize(counted.map(|result| &result.evidence))
}

/// The node's evidence. Results that close their GPU under these `standings` are marked, so that they go on doing so.
pub fn judge(state: &mut State, standings: &Standings) -> Vec<Evidence> {
    let of_node = |state: &State| {
        summary(state, standings, |result| {
            result.is_unbound() || state.eligible().any(|gpu| result.describes(gpu))
        })
    };
    let mut all = of_node(state);
    let mut peers = new_cases::survey(&all, standings);
    peers.extend(state.new_cases.iter().cloned());
    if !peers.is_empty() {
        for result in &mut state.results {
            mark_failures(&mut result.evidence, &peers);
        }
        all = of_node(state);
    }
    let mut has_changed = false;
    for found in &all {
        for id in &found.ids {
            let closes = disqualifies(found, id, &all, standings);
            if closes == found.disqualifies {
                continue;
            }
            has_changed = true;
            for evidence in state.results.iter_mut().map(|result| &mut result.evidence) {
                if (
                    &evidence.id,
                    &evidence.toolchain_name,
                    &evidence.combination,
                ) == (id, &found.toolchain_name, &found.combination)
                {
                    evidence.disqualifies = closes;
                }
            }
        }
    }
    if has_changed { of_node(state) } else { all }
}

fn mark_failures(evidence: &mut GpuEvidence, peers: &[NewCases]) {
    let results = &mut evidence.tested.conformance;
    if !results.failures.is_empty() {
        new_cases::mark_failures(results, &evidence.combination.fingerprint(), peers);
    }
}

/// Lets results follow their devices to new names, and gives recalled ones to the devices that have appeared.
pub fn follow_devices(state: &mut State) {
    for result in &mut state.results {
        let is_its_gpu =
            |gpu: &&Gpu| result.is_of(gpu) || (result.is_unbound() && result.evidence.id == gpu.id);
        if let Some(gpu) = state.gpus.iter().find(is_its_gpu) {
            result.bind_to(gpu);
        }
    }
    // A card that comes back may have been anywhere, so only what closes it is kept.
    let gpus = &state.gpus;
    state.results.retain(|result| {
        let is_here = gpus.iter().any(|gpu| result.is_of(gpu));
        is_here || result.is_unbound() || result.evidence.disqualifies
    });
    links::follow_devices(state);
}

/// Takes in a new result. `overtaken_by` is what has called for another test since this one began.
pub fn record(
    state: &mut State,
    standings: &Standings,
    gpu: &Gpu,
    mut evidence: GpuEvidence,
    overtaken_by: Option<Due>,
) {
    let position = state
        .results
        .iter()
        .position(|old| old.is_of(gpu) && old.is_same_test_as(&evidence));
    let previous = position.map(|at| state.results.remove(at).evidence);
    mark_failures(&mut evidence, &state.new_cases);
    if let Some(previous) = &previous {
        carry_over(previous, &mut evidence);
    }
    let passed = has_passed(&evidence, standings);
    if let Some(previous) = &previous {
        evidence.disqualifies = previous.disqualifies && !passed;
    }
    let name = evidence.toolchain_name.clone();
    let versions = evidence.combination.toolchain.clone();
    state.toolchains.insert(name.clone(), versions);
    // A scan tells of the host's.
    if name != HOST_TOOLCHAIN {
        compilers::note_build(
            state,
            &name,
            evidence.tested.conformance.compiler_build.clone(),
        );
    }
    let is_fresh_pass = passed && overtaken_by.is_none();
    drop_superseded(state, standings, gpu, is_fresh_pass);
    state.results.push(TestResult {
        is_first_hand: true,
        ..TestResult::new(gpu, evidence.clone())
    });
    for result in &mut state.results {
        if result.is_of(gpu) && result.evidence.toolchain_name == name {
            result.due = overtaken_by;
        }
    }

    if is_fresh_pass {
        note_pass(state, gpu, &name);
    } else if !passed {
        // A soak begins only after the suite has passed.
        let had_passed = evidence.tested.soaked_seconds.is_some()
            || previous.is_some_and(|old| is_regression(&old, &evidence, standings));
        note_failure(state, standings, gpu, &evidence, had_passed);
    }
}

fn carry_over(previous: &GpuEvidence, new: &mut GpuEvidence) {
    new.image_digest.clone_from(&previous.image_digest);
    // The GPUs that passed a case may have left the cluster since.
    let failed_before = &previous.tested.conformance.failures;
    for failure in &mut new.tested.conformance.failures {
        failure.others_pass |= failed_before
            .iter()
            .any(|old| old.case == failure.case && old.others_pass);
    }
    if let (Some(published), Some(measured)) =
        (&previous.tested.crossover, &mut new.tested.crossover)
    {
        measured.label = steady_crossover_label(&published.label, &measured.label).to_owned();
    }
}

fn drop_superseded(state: &mut State, standings: &Standings, gpu: &Gpu, is_fresh_pass: bool) {
    let mut results = std::mem::take(&mut state.results);
    results.retain_mut(|old| {
        if !old.is_of(gpu) {
            return true;
        }
        let can_be_repeated = old.describes(gpu) && state.is_current(old);
        if can_be_repeated {
            return true;
        }
        // Only a pass that a person asked for ends a failure that cannot be repeated.
        let is_failure = old.evidence.disqualifies || !has_passed(&old.evidence, standings);
        if is_failure && is_fresh_pass && old.due == Some(Due::Requested) {
            return false;
        }
        if old.evidence.disqualifies || (old.describes(gpu) && still_counts(old, state, standings))
        {
            return true;
        }
        // The node may be rolled back to a reviewed combination, and a failure is then of something that had passed.
        let standing = standings.of(&old.evidence.combination.fingerprint());
        old.recalled = true;
        !is_failure && *standing != Standing::Unreviewed
    });
    state.results = results;
}

/// Whether a failure is of something that had passed: the same image and environment, and a case that ran then.
fn is_regression(old: &GpuEvidence, new: &GpuEvidence, standings: &Standings) -> bool {
    let mut then = new.clone();
    let suite_then = old.tested.conformance.suite_version;
    let failures = &mut then.tested.conformance.failures;
    failures.retain(|failure| failure.since <= suite_then);
    old.revision == new.revision && has_passed(old, standings) && !has_passed(&then, standings)
}

/// Changes the faults of `gpu` on which a test under `toolchain` has a say.
///
/// Wrong answers are settled under the toolchain that gave them, for as long as that can be tested.
fn change_faults(state: &mut State, gpu: &Gpu, toolchain: &str, change: impl Fn(&mut Fault)) {
    let mut faults = std::mem::take(&mut state.faults);
    for fault in faults.iter_mut().filter(|fault| fault.chip.has(gpu)) {
        let failed = fault.failed_toolchain.as_deref();
        if failed.is_none_or(|failed| failed == toolchain || !state.is_tested_here(failed)) {
            change(fault);
        }
    }
    state.faults = faults;
}

fn note_pass(state: &mut State, gpu: &Gpu, toolchain: &str) {
    change_faults(state, gpu, toolchain, |fault| {
        if fault.awaits_test {
            fault.passed_partitions.insert(gpu.partition);
        }
    });
    let served: Vec<&Gpu> = state.gpus.iter().filter(|gpu| gpu.model.eligible).collect();
    state.faults.end_passed(&served);
    state.cordons.note_pass(gpu);
}

fn note_failure(
    state: &mut State,
    standings: &Standings,
    gpu: &Gpu,
    failed: &GpuEvidence,
    had_passed: bool,
) {
    let own = summary(state, standings, |result| result.describes(gpu));
    let found = &summarize([failed])[0];
    if is_toolchains_fault(found, &gpu.id, &own, standings) {
        // The reviewed toolchain's pass may be a week old, so it is put to the test too.
        for result in state.results.iter_mut().filter(|result| result.is_of(gpu)) {
            let evidence = &result.evidence;
            if standings.is_approved(&evidence.combination) && has_passed(evidence, standings) {
                result.due = result.due.max(Some(Due::Routine));
            }
        }
        return;
    }
    state.cordons.set_uncordoned(&gpu.address, None);
    let toolchain = &failed.toolchain_name;
    change_faults(state, gpu, toolchain, |fault| {
        if !fault.is_of_hardware() {
            fault.start_over();
        }
    });
    if had_passed {
        let cause = describe_failure(found, standings);
        let fault = Fault::new(gpu.chip(), Some(toolchain.clone()), cause);
        state.faults.raise(fault);
    }
}
