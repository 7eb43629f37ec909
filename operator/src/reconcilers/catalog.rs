//! The catalog: where each combination stands, and what else the webhook judges by. Every replica keeps its own.

use std::sync::Arc;

use jiff::Timestamp;
use rocm_contract::{review::Standings, steering::Catalog};

use crate::context::Context;

pub async fn run(context: Arc<Context>) {
    let pass = &context.queue.catalog;
    loop {
        pass.until_due(|| context.watches.have_all_listed()).await;
        let reconcile = async { pass.run(|| rebuild(&context)) };
        context
            .instruments
            .reconcile("catalog", None, reconcile)
            .await;
    }
}

fn rebuild(context: &Context) {
    let cache = context.cache();
    let toolchains = cache.toolchains.values();
    let declared = toolchains.map(|toolchain| toolchain.declared(&context.images()));
    let catalog = Arc::new(Catalog::new(
        declared.collect(),
        Standings::at(
            Timestamp::now(),
            context.options.required_reviews.into(),
            cache.reviews.by_name.values(),
        ),
        cache.reports().map(|(_, report)| report),
    ));
    let old = context.derived.catalog.replace(catalog.clone());
    context.queue.gates.request();
    context.queue.pending_pods.request();
    if old.is_none_or(|old| old.standings != catalog.standings) {
        context.sweep(&cache);
        context.queue.survey.request();
    }
}
