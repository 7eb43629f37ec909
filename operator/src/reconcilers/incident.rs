//! The last steps of a node's reconcile: its Node's condition, and the Events for pods in doubt.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Api, ResourceExt, api::Patch};
use rocm_contract::history::Doubt;
use rocm_crds::pod::SlimPod;
use rocm_daemon::call::call;
use serde_json::{Value, json};

use crate::{
    api::{WriteError, patch_params},
    cache::{CachedNode, SlimNode},
    context::Context,
    rules::incident::{NODE_CONDITION, NodeCondition, doubt_notice, node_condition},
};

pub async fn write_condition(context: &Context, name: &str) -> Result<(), WriteError> {
    let Some((patch, over_version)) = plan_condition(context, name) else {
        return Ok(());
    };
    let nodes = Api::<SlimNode>::all(context.api.client());
    let (parameters, patch) = (patch_params(), Patch::Strategic(patch));
    let written = context
        .write(
            "node condition",
            nodes.patch_status(name, &parameters, &patch),
        )
        .await?;
    if let Some(cached) = context.cache().nodes.get_mut(name) {
        cached.note_write(&over_version, written.resource_version().as_deref());
    }
    Ok(())
}

/// A Node that has just been written is queued again when its watch has caught up.
fn plan_condition(context: &Context, name: &str) -> Option<(Value, String)> {
    let cache = context.cache();
    let (report, node) = (&cache.contracts.get(name)?.report, cache.nodes.get(name)?);
    let wanted = node_condition(report);
    let is_needless = node.condition.is_none() && report.gpu_count() == 0;
    if node.is_superseded || is_needless || node.condition.as_ref() == Some(&wanted) {
        return None;
    }
    Some((patch_for(node, &wanted), node.version.clone()))
}

fn patch_for(node: &CachedNode, wanted: &NodeCondition) -> Value {
    let (status, reason, message) = match wanted {
        NodeCondition::Sound => ("False", "NoFault", "no GPU in service has a fault"),
        NodeCondition::Faulty { reason, message } => ("True", &**reason, &**message),
    };
    let now = Time(Timestamp::now());
    let mut condition = json!({"type": NODE_CONDITION, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now});
    let is_sound = |condition: &NodeCondition| *condition == NodeCondition::Sound;
    if node.condition.as_ref().map(is_sound) != Some(is_sound(wanted)) {
        condition["lastTransitionTime"] = json!(now);
    }
    json!({"metadata": {"resourceVersion": node.version}, "status": {"conditions": [condition]}})
}

/// A pod that has been deleted has nobody left to tell, and is in the node's history all the same.
pub async fn tell_owners(context: &Context, node: &str, doubts: Vec<Doubt>) {
    for doubt in &doubts {
        for (namespace, name) in doubt.pods.iter().filter_map(|pod| pod.split_once('/')) {
            let is_name = |text: &str| {
                text.chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
            };
            if !is_name(namespace) || !is_name(name) {
                continue;
            }
            let pods = Api::<SlimPod>::namespaced(context.api.client(), namespace);
            let pod = call("reading a pod in doubt", pods.get_opt(name)).await;
            let pod = pod
                .inspect_err(|error| tracing::warn!(%error))
                .ok()
                .flatten();
            let Some((subjects, notice)) = pod.and_then(|pod| doubt_notice(node, doubt, &pod))
            else {
                continue;
            };
            for about in subjects {
                context.api.announce(&about, notice.clone()).await;
            }
        }
    }
}
