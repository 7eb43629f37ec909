//! Gives a recreated Node its labels back as it is created.
//!
//! Its kubelet has just restarted, and kills each running pod whose required labels it does not find. The node
//! reconciler would come too late.

use std::sync::Arc;

use axum::{Json, extract::State};
use kube::{ResourceExt, core::admission::AdmissionReview};
use rocm_daemon::call::add;
use serde_json::json;

use super::reply::{self, Reply};
use crate::{cache::SlimNode, context::Context, rules::labelling::restored};

pub async fn restore_labels(
    State(context): State<Arc<Context>>,
    Json(review): Json<AdmissionReview<SlimNode>>,
) -> Reply {
    let (request, node) = reply::open(review)?;
    let former = context.cache().labels_under_pods(&node.name_any());
    let mut patch = Vec::new();
    if let Some(former) = former {
        let labels = restored(
            node.labels().clone(),
            former,
            !context.options.no_amd_labels,
        );
        patch.push(add(&["metadata", "labels"], json!(labels)));
    }
    reply::allow((&request).into(), patch)
}
