//! What depends on every contract: peers' speeds and new cases, the matrix and the toolchains' status.
//!
//! Every replica surveys, since each reports the matrix in its metrics. The leader writes what has changed.

use std::{sync::Arc, time::Duration};

use kube::{Api, ResourceExt};
use rocm_contract::{
    matrix::{self, Matrix, NodeView},
    new_cases,
    performance::Peers,
    review::Standings,
};
use rocm_crds::{MATRIX_NAME, MatrixSpec, PortabilityMatrix, RocmToolchain};
use rocm_daemon::call::replacement;

use crate::{
    api::{WriteError, patch_params, post_params},
    cache::Cache,
    context::Context,
    rules::toolchains,
};

const RETRY: Duration = Duration::from_secs(2);

enum MatrixWrite {
    Create(Matrix),
    /// With the version to write over.
    Update(Matrix, Option<String>),
}

pub async fn run(context: Arc<Context>) {
    let pass = &context.queue.survey;
    loop {
        pass.until_due(|| context.derived.catalog.get().is_some())
            .await;
        match context
            .instruments
            .reconcile("survey", None, reconcile(&context))
            .await
        {
            Ok(()) | Err(WriteError::NotAllowed) => {}
            Err(WriteError::Conflict(_)) => pass.request(),
            Err(WriteError::Failed(_)) => {
                tokio::time::sleep(RETRY).await;
                pass.request();
            }
        }
    }
}

async fn reconcile(context: &Context) -> Result<(), WriteError> {
    let Some(catalog) = context.derived.catalog.get() else {
        return Ok(());
    };
    let (matrix, toolchains) = context.queue.survey.run(|| {
        let cache = context.cache();
        update_peers(context, &cache);
        update_new_cases(context, &cache, &catalog.standings);
        (
            update_matrix(context, &cache, &catalog.standings),
            outdated_toolchains(&cache),
        )
    });
    context.queue.reviews.request();
    let mut outcome = Ok(());
    for toolchain in toolchains {
        outcome = outcome.and(write_status(context, &toolchain).await);
    }
    if let Some(matrix) = matrix {
        outcome = outcome.and(write_matrix(context, matrix).await);
    }
    outcome
}

/// Any test moves a median a little, so only the nodes on which that tells are queued.
fn update_peers(context: &Context, cache: &Cache) {
    let reports = || cache.reports().map(|(_, report)| report);
    let peers = Peers::of(reports().flat_map(|report| &report.evidence));
    let peers = Arc::new(peers.with_links(reports()));
    let percent = context.options.slowdown_percent;
    match context.derived.peers.replace(peers.clone()) {
        None => context.sweep(cache),
        Some(old) if old == peers => {}
        Some(old) => {
            let affected = cache.contracts.iter().filter(|(_, contract)| {
                peers.judge_otherwise(&old, &contract.report.evidence, percent)
                    || peers.judge_links_otherwise(&old, &contract.report)
            });
            context
                .queue
                .nodes
                .add_to_sweep(affected.map(|(name, _)| name));
        }
    }
}

fn update_new_cases(context: &Context, cache: &Cache, standings: &Standings) {
    let evidence = cache.reports().flat_map(|(_, report)| &report.evidence);
    let found = Arc::new(new_cases::survey(evidence, standings));
    if context.derived.new_cases.replace(found.clone()) != Some(found) {
        context.sweep(cache);
    }
}

fn update_matrix(context: &Context, cache: &Cache, standings: &Standings) -> Option<MatrixWrite> {
    let nodes = cache.contracts.iter().map(|(name, contract)| {
        let assigned = contract.status.iter().flat_map(|status| &status.toolchains);
        NodeView {
            name,
            report: &contract.report,
            assigned: assigned.map(|one| one.name.as_str()).collect(),
        }
    });
    let whole = matrix::build(nodes, standings);
    let wanted = whole.for_storing();
    context.derived.matrix.replace(Arc::new(whole));
    match &cache.matrix {
        None => Some(MatrixWrite::Create(wanted)),
        Some(stored) if stored.status == wanted => None,
        Some(stored) => Some(MatrixWrite::Update(wanted, stored.version.clone())),
    }
}

/// Each with the status that it should have.
fn outdated_toolchains(cache: &Cache) -> Vec<RocmToolchain> {
    let mut outdated = Vec::new();
    for (name, stored) in &cache.toolchains {
        let status = Some(toolchains::status(name, stored, cache.reports()));
        if status != stored.status {
            outdated.push(RocmToolchain {
                status,
                ..stored.clone()
            });
        }
    }
    outdated
}

async fn write_status(context: &Context, toolchain: &RocmToolchain) -> Result<(), WriteError> {
    let api = Api::<RocmToolchain>::all(context.api.client());
    let patch = replacement(
        "status",
        &toolchain.status,
        toolchain.resource_version().as_deref(),
    );
    let (name, parameters) = (toolchain.name_any(), patch_params());
    context
        .write(
            "toolchain status",
            api.patch_status(&name, &parameters, &patch),
        )
        .await?;
    Ok(())
}

async fn write_matrix(context: &Context, write: MatrixWrite) -> Result<(), WriteError> {
    let api = Api::<PortabilityMatrix>::all(context.api.client());
    let (matrix, version) = match write {
        MatrixWrite::Update(matrix, version) => (matrix, version),
        MatrixWrite::Create(matrix) => {
            let empty = PortabilityMatrix::new(MATRIX_NAME, MatrixSpec {});
            let created = context
                .write("matrix", api.create(&post_params(), &empty))
                .await?;
            (matrix, created.resource_version())
        }
    };
    let patch = replacement("status", matrix, version.as_deref());
    context
        .write(
            "matrix",
            api.patch_status(MATRIX_NAME, &patch_params(), &patch),
        )
        .await?;
    Ok(())
}
