//! What an agent takes back from its own contract as it starts, in case its state was lost or is out of date.

use jiff::Timestamp;
use rocm_contract::{
    evidence::{Evidence, GpuEvidence, Outcome},
    node::NodeReport,
    probe::Tested,
};

use crate::{
    faults::Fault,
    gpu::Gpu,
    link_summary, results,
    state::{Due, State, TestResult},
};

/// `saved_gpus` are the GPUs under the names that the last agent, and so the contract, knew them by.
pub fn recall(state: &mut State, published: &NodeReport, saved_gpus: &[Gpu], now: Timestamp) {
    let is_outdated = std::mem::take(&mut state.unconfirmed);
    if is_outdated {
        confirm(state, published, saved_gpus);
        for cordon in &published.cordons {
            state.cordons.set(cordon.clone());
        }
    }
    for fault in published.faults.iter().map(Fault::from_published) {
        if is_outdated {
            state.faults.raise(fault);
        } else {
            state.faults.add_if_new(fault);
        }
    }
    if let Some(links) = &published.links {
        let gpus = [saved_gpus, &state.gpus].concat();
        link_summary::recall(state, links, &gpus, is_outdated);
    }
    let evidence = published.evidence.iter();
    for found in evidence.filter(|found| found.outcome == Outcome::Failed) {
        for id in &found.ids {
            let gpus = saved_gpus.iter().chain(&state.gpus);
            let gpu = gpus.into_iter().find(|gpu| gpu.id == *id).cloned();
            recall_failure(state, found, id, gpu.as_ref(), now);
        }
    }
    results::follow_devices(state);
}

/// A saved result goes on opening its GPU only if the contract lists it too, and is repeated all the same.
fn confirm(state: &mut State, published: &NodeReport, saved_gpus: &[Gpu]) {
    for result in state.results.iter_mut().filter(|one| !one.is_first_hand) {
        let own = &result.evidence;
        let is_listed = |gpu: &Gpu| {
            published.evidence_of(&gpu.id).any(|found| {
                found.toolchain_name == own.toolchain_name
                    && found.combination == own.combination
                    && found.conformance.digest == own.tested.conformance.digest
            })
        };
        let gpu = saved_gpus.iter().find(|gpu| result.is_of(gpu));
        result.recalled |= !gpu.is_some_and(is_listed);
        result.due = result.due.max(Some(Due::Routine));
    }
}

/// A failure whose GPU has not appeared yet is kept, and published, until it does.
fn recall_failure(
    state: &mut State,
    found: &Evidence,
    id: &str,
    gpu: Option<&Gpu>,
    now: Timestamp,
) {
    let mut recalled = TestResult {
        evidence: GpuEvidence {
            id: id.to_owned(),
            toolchain_name: found.toolchain_name.clone(),
            revision: found.revision.clone(),
            combination: found.combination.clone(),
            image_digest: found.image_digest.clone(),
            tested: Tested {
                conformance: found.conformance.clone(),
                coverage: found.coverage,
                ..Tested::default()
            },
            tested_at: found.tested_at,
            disqualifies: found.disqualifies,
        },
        recalled: true,
        ..TestResult::default()
    };
    if let Some(gpu) = gpu {
        recalled.bind_to(gpu);
    }
    let is_same = |known: &&mut TestResult| {
        let is_same_gpu = gpu.map_or(known.is_unbound() && known.evidence.id == id, |gpu| {
            known.is_of(gpu)
        });
        is_same_gpu && known.is_same_test_as(&recalled.evidence)
    };
    let Some(known) = state.results.iter_mut().find(is_same) else {
        state.results.push(recalled);
        return;
    };
    let evidence = &mut known.evidence;
    // A time in the future comes from a clock that was wrong, and shows nothing.
    let is_later = found.tested_at < evidence.tested_at && evidence.tested_at <= now;
    if evidence.tested.conformance.digest == found.conformance.digest {
        evidence.disqualifies |= found.disqualifies;
    } else if !known.is_first_hand && (known.recalled || !is_later) {
        *known = recalled;
    }
}
