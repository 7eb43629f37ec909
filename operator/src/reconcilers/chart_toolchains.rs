//! The toolchains that the chart lists. Helm cannot install a kind and its objects together, so the operator does.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use rocm_crds::RocmToolchain;
use rocm_daemon::call::replacement;

use crate::{
    api::{MANAGER, WriteError, patch_params, post_params},
    context::Context,
    options::WantedToolchain,
};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RETRY: Duration = Duration::from_secs(2);

pub async fn run(context: Arc<Context>) {
    let pass = &context.queue.chart_toolchains;
    loop {
        pass.until_due(|| context.may_write()).await;
        let outcome = context
            .instruments
            .reconcile("chart_toolchains", None, reconcile(&context));
        if outcome.await.is_err() {
            tokio::time::sleep(RETRY).await;
            pass.request();
        }
    }
}

/// One toolchain that cannot be written holds up no other.
async fn reconcile(context: &Context) -> Result<(), WriteError> {
    let mut stored = context
        .queue
        .chart_toolchains
        .run(|| context.cache().toolchains.clone());
    let mut outcome = Ok(());
    for wanted in &context.options.toolchain {
        outcome = outcome.and(keep(context, wanted, stored.remove(&wanted.name)).await);
    }
    for unlisted in stored.values() {
        if unlisted
            .labels()
            .get(MANAGED_BY)
            .is_some_and(|manager| manager == MANAGER)
        {
            outcome = outcome.and(delete(context, unlisted).await);
        }
    }
    outcome
}

async fn keep(
    context: &Context,
    wanted: &WantedToolchain,
    stored: Option<RocmToolchain>,
) -> Result<(), WriteError> {
    let api = Api::<RocmToolchain>::all(context.api.client());
    match stored {
        Some(stored) if wanted.create_only || stored.spec == wanted.spec => {}
        Some(stored) => {
            let patch = replacement("spec", &wanted.spec, stored.resource_version().as_deref());
            context
                .write(
                    "toolchain",
                    api.patch(&wanted.name, &patch_params(), &patch),
                )
                .await?;
        }
        None => {
            let mut new = RocmToolchain::new(&wanted.name, wanted.spec.clone());
            new.labels_mut()
                .insert(MANAGED_BY.to_owned(), MANAGER.to_owned());
            context
                .write("toolchain", api.create(&post_params(), &new))
                .await?;
        }
    }
    Ok(())
}

async fn delete(context: &Context, stored: &RocmToolchain) -> Result<(), WriteError> {
    let api = Api::<RocmToolchain>::all(context.api.client());
    let as_read = DeleteParams::default().preconditions(Preconditions {
        resource_version: stored.resource_version(),
        uid: None,
    });
    context
        .write("toolchain", api.delete(&stored.name_any(), &as_read))
        .await?;
    Ok(())
}
