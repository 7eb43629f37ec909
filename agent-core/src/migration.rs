//! Bringing a saved state up to date. No GPU closes by it, and none is tested that was not due.

use crate::{
    faults::Fault,
    gpu::Chip,
    inventory::share_unique_ids,
    state::{Due, State},
};

const REVISION: u32 = 1;

pub fn migrate(state: &mut State) {
    if state.revision == 0 {
        mark_due_tests(state);
        bind_results(state);
        move_faults_to_chips(state);
    }
    state.revision = REVISION;
}

/// Revision 0 told from the time of a test whether it had come after a request or a fault.
fn mark_due_tests(state: &mut State) {
    let asked_at = state.retest.as_ref().map(|retest| retest.asked_at);
    for result in &mut state.results {
        let fault = state.faults_by_id.get(&result.evidence.id);
        let since = asked_at.max(fault.and_then(|fault| fault.gone_since));
        if since.is_some_and(|since| result.evidence.tested_at < since) {
            result.due = Some(Due::Routine);
        }
    }
}

/// Revision 0 knew a result's GPU by its ID, and by a unique ID that could be the partition's own.
fn bind_results(state: &mut State) {
    let as_saved = state.gpus.clone();
    share_unique_ids(&mut state.gpus);
    for result in &mut state.results {
        let position = as_saved
            .iter()
            .position(|gpu| gpu.id == result.evidence.id && gpu.unique_id == result.unique_id);
        match position {
            Some(at) => result.bind_to(&state.gpus[at]),
            // A whole GPU's ID is its address.
            None => result.address.clone_from(&result.evidence.id),
        }
    }
}

/// Revision 0 kept a fault for each device.
fn move_faults_to_chips(state: &mut State) {
    let by_id = std::mem::take(&mut state.faults_by_id);
    for (id, old) in &by_id {
        let chip = match state.gpus.iter().find(|gpu| gpu.id == *id) {
            Some(gpu) => gpu.chip(),
            None => Chip {
                address: id.clone(),
                unique_id: None,
            },
        };
        let partitions = state.gpus.iter().filter(|gpu| chip.has(gpu));
        let sound = partitions.filter(|gpu| !by_id.contains_key(&gpu.id));
        state.faults.add_if_new(Fault {
            passed_partitions: sound.map(|gpu| gpu.partition).collect(),
            chip,
            failed_toolchain: None,
            cause: old.cause.clone(),
            awaits_test: old.gone_since.is_some(),
        });
    }
}
