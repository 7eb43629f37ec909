//! Two builds of one compiler version never share a review. See [`Standings::distinguish`].

use std::collections::BTreeSet;

use rocm_contract::{
    identity::{Platform, Toolchain},
    review::Standings,
};

use crate::state::{Due, State};

/// What a toolchain with this build is called on this node.
pub fn distinguish(
    toolchain: &Toolchain,
    build: Option<&str>,
    state: &State,
    standings: &Standings,
) -> Toolchain {
    let Some(build) = build else {
        return toolchain.clone();
    };
    let platforms: BTreeSet<&Platform> = state.eligible().map(|gpu| &gpu.model.platform).collect();
    standings.distinguish(toolchain, build, platforms)
}

/// Notes which build the toolchain of this name has now. Its results from another build are due a test.
pub fn note_build(state: &mut State, name: &str, build: Option<String>) {
    let Some(build) = build else {
        state.compiler_builds.remove(name);
        return;
    };
    for result in &mut state.results {
        let tested = result.evidence.tested.conformance.compiler_build.as_ref();
        if result.evidence.toolchain_name == name && tested.is_some_and(|tested| *tested != build) {
            result.due = result.due.max(Some(Due::Routine));
        }
    }
    state.compiler_builds.insert(name.to_owned(), build);
}

/// Renames toolchains and results for the reviews as they stand, since an approval comes after the test.
pub fn rename(state: &mut State, standings: &Standings) {
    let mut toolchains = std::mem::take(&mut state.toolchains);
    state
        .compiler_builds
        .retain(|name, _| toolchains.contains_key(name));
    for (name, toolchain) in &mut toolchains {
        let build = state.compiler_builds.get(name).map(String::as_str);
        *toolchain = distinguish(toolchain, build, state, standings);
    }
    state.toolchains = toolchains;

    let mut results = std::mem::take(&mut state.results);
    for evidence in results.iter_mut().map(|result| &mut result.evidence) {
        let Some(build) = &evidence.tested.conformance.compiler_build else {
            continue;
        };
        let toolchain = &mut evidence.combination.toolchain;
        // One way only, so that the results of two builds never come to have one name.
        let exact = toolchain.with_compiler_build(build);
        if distinguish(toolchain, Some(build), state, standings) == exact {
            *toolchain = exact;
        }
    }
    state.results = results;
}
