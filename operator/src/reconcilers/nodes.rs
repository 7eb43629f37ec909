//! Each node's labels, start-up taint, contract status and Events.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference};
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, Patch},
};
use rocm_contract::{drift, history::Doubt, labels::PLATFORM};
use rocm_crds::{ContractStatus, ProbeOutcome, RocmContract};
use rocm_daemon::{call::replacement, lock};
use serde_json::{Value, json};

use super::{
    incident::{tell_owners, write_condition},
    no_gpu,
};
use crate::{
    api::{WriteError, patch_params},
    cache::{Cache, CachedNode},
    context::Context,
    queue::NodeWorker,
    rules::{
        incident::untold_doubts,
        labelling::LabelChanges,
        node::{self, Facts},
        probe_pod, status, toolchains,
    },
};

/// A reply of which nothing but the metadata is worth parsing.
#[derive(Clone, Debug, serde::Deserialize, Resource)]
#[resource(inherit = RocmContract)]
struct WrittenContract {
    metadata: ObjectMeta,
}

struct NodeWrite {
    merge_patch: Value,
    over_version: String,
    /// The platform label that the Node keeps if the write fails.
    old_platform: Option<String>,
}

struct StatusWrite {
    before: Option<ContractStatus>,
    wanted: ContractStatus,
    doubts: Vec<Doubt>,
    over_version: String,
}

pub async fn run(context: Arc<Context>, worker: NodeWorker) {
    let context = &*context;
    let reconcile_if_allowed = |name: String| async move {
        if !context.may_write() {
            return Ok(());
        }
        context
            .instruments
            .reconcile("node", Some(&name), Box::pin(reconcile(context, &name)))
            .await
    };
    worker.run(reconcile_if_allowed).await;
}

async fn reconcile(context: &Context, name: &str) -> Result<(), WriteError> {
    if no_gpu::reconcile(context, name).await? {
        return Ok(());
    }
    let Some((node_write, mut status_write)) = plan(context, name) else {
        return Ok(());
    };
    let mut outcome = Ok(());
    if let Some(write) = node_write {
        outcome = write_node(context, name, &write).await;
        if let (Err(_), Some(status_write)) = (&outcome, &mut status_write) {
            status_write.wanted.platform_label = write.old_platform;
        }
    }
    if let Some(write) = status_write.filter(|write| write.before.as_ref() != Some(&write.wanted)) {
        outcome = outcome.and(write_status(context, name, write).await);
    }
    outcome?;
    write_condition(context, name).await
}

/// There is nothing to do for a node without a contract, nor before all that is derived is there.
fn plan(context: &Context, name: &str) -> Option<(Option<NodeWrite>, Option<StatusWrite>)> {
    let (cache, derived, options) = (context.cache(), &context.derived, &context.options);
    let (contract, node) = (cache.contracts.get(name)?, cache.nodes.get(name)?);
    let (catalog, peers) = (derived.catalog.get()?, derived.peers.get()?);
    let (representatives, new_cases) = (derived.representatives.get()?, derived.new_cases.get()?);

    let report = &contract.report;
    let before = contract.status.as_ref().and_then(|status| status.unpack());
    let facts = Facts {
        report,
        generation: contract.generation,
        acknowledgement: contract.acknowledgement.as_deref(),
        status: before.as_ref(),
        labels: &node.labels(),
        is_cordoned: node.is_cordoned,
        pods: &cache.workloads.on(name).collect::<Vec<_>>(),
        assignments: toolchains::assignments(
            &cache.toolchains,
            |spec| report.gpu_count() > 0 && node.matches(&spec.node_selector),
            |toolchain| {
                representatives
                    .get(toolchain)
                    .is_some_and(|nodes| nodes.contains(name))
            },
        ),
        probe: probe_outcome(context, &cache, name),
        new_cases: &new_cases,
        awaited: &*derived.awaited.get()?,
    };
    let drift_context = drift::Context {
        standings: &catalog.standings,
        peers: &peers,
        slowdown_percent: options.slowdown_percent,
        stale_after: options.stale_after,
        now: Timestamp::now(),
    };
    let wanted = node::wanted(facts, drift_context, !options.no_amd_labels);

    let startup_taint = options.startup_taint.as_deref();
    let taints = startup_taint.and_then(|key| node::untainted(&node.taints, key, report));
    let node_write = node_write(
        node,
        &wanted.label_changes,
        taints.map(|taints| json!(taints)),
    );
    let status_write = (!contract.is_superseded).then(|| StatusWrite {
        doubts: untold_doubts(report, before.as_ref()),
        before,
        wanted: wanted.status,
        over_version: contract.version.clone(),
    });
    Some((node_write, status_write))
}

fn node_write(
    node: &CachedNode,
    labels: &LabelChanges,
    taints: Option<Value>,
) -> Option<NodeWrite> {
    if node.is_superseded || (labels.is_empty() && taints.is_none()) {
        return None;
    }
    let mut merge_patch = json!({"metadata": {"labels": labels, "resourceVersion": node.version}});
    if let Some(taints) = taints {
        merge_patch["spec"] = json!({"taints": taints});
    }
    Some(NodeWrite {
        merge_patch,
        over_version: node.version.clone(),
        old_platform: node.label(PLATFORM).map(str::to_owned),
    })
}

/// The answer to the node's probe request, if there is one yet. It goes when the agent has taken it in.
fn probe_outcome(context: &Context, cache: &Cache, node: &str) -> Option<ProbeOutcome> {
    let contract = cache.contracts.get(node)?;
    let Some(request) = contract.unanswered_request() else {
        return contract.probe_outcome().cloned();
    };
    if let Some(pod) = cache.probe_pods.get(&probe_pod::name(request)) {
        let deadline = probe_pod::deadline(request, context.options.probe_deadline);
        return probe_pod::outcome(pod, deadline, Timestamp::now());
    }
    let refused = lock(&context.derived.refused_probes).get(node).cloned();
    refused.filter(|outcome| outcome.id == request.id)
}

async fn write_node(context: &Context, name: &str, write: &NodeWrite) -> Result<(), WriteError> {
    let nodes = Api::<Node>::all(context.api.client());
    let patch = Patch::Merge(&write.merge_patch);
    let written = context
        .write("node", nodes.patch_metadata(name, &patch_params(), &patch))
        .await?;
    if let Some(cached) = context.cache().nodes.get_mut(name) {
        cached.note_write(&write.over_version, written.resource_version().as_deref());
    }
    Ok(())
}

async fn write_status(context: &Context, name: &str, write: StatusWrite) -> Result<(), WriteError> {
    let contracts = Api::<WrittenContract>::all(context.api.client());
    let patch = replacement("status", &write.wanted, Some(&write.over_version));
    let written = context
        .write(
            "contract status",
            contracts.patch_status(name, &patch_params(), &patch),
        )
        .await?;
    if let Some(cached) = context.cache().contracts.get_mut(name)
        && cached.version == write.over_version
    {
        cached.is_superseded = written.resource_version().as_ref() != Some(&cached.version);
    }
    let about = ObjectReference {
        resource_version: None,
        ..written.object_ref(&())
    };
    for notice in status::notices(write.before.as_ref(), &write.wanted) {
        context.api.announce(&about, notice).await;
    }
    tell_owners(context, name, write.doubts).await;
    Ok(())
}
