//! Which nodes probe a one-per-platform toolchain for their platform.

use std::{collections::BTreeSet, sync::Arc};

use rocm_crds::{Coverage, ToolchainSpec};

use crate::{
    cache::Cache,
    context::Context,
    derived::Representatives,
    rules::toolchains::{Candidate, representatives},
};

pub async fn run(context: Arc<Context>) {
    let pass = &context.queue.representatives;
    loop {
        pass.until_due(|| context.may_write()).await;
        let reconcile = async { pass.run(|| choose_all(&context)) };
        context
            .instruments
            .reconcile("representatives", None, reconcile)
            .await;
    }
}

fn choose_all(context: &Context) {
    let cache = context.cache();
    let chosen: Representatives = cache
        .toolchains
        .iter()
        .filter(|(_, toolchain)| toolchain.spec.coverage == Coverage::OnePerPlatform)
        .map(|(name, toolchain)| (name.clone(), choose(&cache, name, &toolchain.spec)))
        .collect();
    let chosen = Arc::new(chosen);
    match context.derived.representatives.replace(chosen.clone()) {
        None => context.sweep(&cache),
        Some(old) if old == chosen => {}
        Some(old) => {
            let old_and_new = old.values().chain(chosen.values()).flatten();
            context.queue.nodes.add_to_sweep(old_and_new);
        }
    }
}

fn choose(cache: &Cache, toolchain: &str, spec: &ToolchainSpec) -> BTreeSet<String> {
    let candidates = cache.contracts.iter().filter_map(|(name, contract)| {
        let node = cache.nodes.get(name)?;
        let mut assignments = contract.status.iter().flat_map(|status| &status.toolchains);
        (!node.is_cordoned && node.matches(&spec.node_selector)).then(|| Candidate {
            name,
            report: &contract.report,
            is_assigned: assignments.any(|one| one.name == toolchain && !one.standby),
            gpu_pods: cache.workloads.on(name).count(),
        })
    });
    representatives(candidates)
        .into_iter()
        .map(str::to_owned)
        .collect()
}
