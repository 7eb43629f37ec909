//! The first step of a node's reconcile: the label that keeps the agent off a node without GPUs, and that node's contract.

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
};
use rocm_crds::RocmContract;
use rocm_daemon::NO_GPU_LABEL;
use serde_json::json;

use crate::{
    api::{WriteError, patch_params},
    context::Context,
    rules::{
        no_gpu::{Contract, Facts, Step, next_step},
        workload::Workload,
    },
};

/// Returns whether it wrote. The watch then queues the node again.
pub async fn reconcile(context: &Context, name: &str) -> Result<bool, WriteError> {
    let Some((step, over_version)) = plan(context, name) else {
        return Ok(false);
    };
    match step {
        Step::Label(label) => set_label(context, name, Some(label), &over_version).await?,
        Step::Unlabel => set_label(context, name, None, &over_version).await?,
        Step::DeleteContract => delete_contract(context, name, over_version).await?,
    }
    Ok(true)
}

/// With the version of the object that the step changes.
fn plan(context: &Context, name: &str) -> Option<(Step, String)> {
    let cache = context.cache();
    let (node, contract) = (cache.nodes.get(name)?, cache.contracts.get(name));
    let is_claimed = contract.is_some_and(|contract| contract.no_gpu_label.is_some());
    if node.is_superseded || !(is_claimed || node.label(NO_GPU_LABEL).is_some()) {
        return None;
    }
    let step = next_step(&Facts {
        labels: &node.labels(),
        boot_id: &node.boot_id,
        contract: contract.map(|contract| Contract {
            report: &contract.report,
            label: contract.no_gpu_label.as_deref(),
        }),
        has_other_sign: node.condition.is_some()
            || cache.unreadable_contracts.contains(name)
            || cache.workloads.on(name).any(Workload::uses_gpu),
    })?;
    let version = match step {
        Step::DeleteContract => &contract?.version,
        Step::Label(_) | Step::Unlabel => &node.version,
    };
    Some((step, version.clone()))
}

async fn set_label(
    context: &Context,
    name: &str,
    label: Option<String>,
    over_version: &str,
) -> Result<(), WriteError> {
    let nodes = Api::<Node>::all(context.api.client());
    let metadata = json!({"labels": {NO_GPU_LABEL: label}, "resourceVersion": over_version});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let written = context
        .write("node", nodes.patch_metadata(name, &patch_params(), &patch))
        .await?;
    if let Some(cached) = context.cache().nodes.get_mut(name) {
        cached.note_write(over_version, written.resource_version().as_deref());
    }
    Ok(())
}

/// It is refused if the agent has written since, perhaps of a GPU.
async fn delete_contract(context: &Context, name: &str, version: String) -> Result<(), WriteError> {
    let contracts = Api::<RocmContract>::all(context.api.client());
    let unchanged = DeleteParams::default().preconditions(Preconditions {
        resource_version: Some(version),
        uid: None,
    });
    let deleted = context
        .write("contract", contracts.delete(name, &unchanged))
        .await;
    deleted.map(drop)
}
