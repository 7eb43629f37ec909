//! The loops that keep what is derived, and make the cluster match the rules. Each compares before it writes, so
//! nothing is written at rest, and each write names the version that it was planned from.

mod catalog;
mod chart_toolchains;
mod clock;
mod gates;
mod image_requests;
mod images;
mod incident;
mod no_gpu;
mod nodes;
mod pending_pods;
mod probe_pods;
mod representatives;
mod reviews;
mod survey;

use std::sync::Arc;

use rocm_daemon::lifecycle::Tasks;

use crate::{context::Context, queue::NodeWorker};

pub fn start(tasks: &mut Tasks, context: &Arc<Context>, node_worker: NodeWorker) {
    tasks.spawn("catalog", catalog::run(context.clone()));
    tasks.spawn("chart toolchains", chart_toolchains::run(context.clone()));
    tasks.spawn("clock", clock::run(context.clone()));
    tasks.spawn("gates", gates::run(context.clone()));
    tasks.spawn("image requests", image_requests::run(context.clone()));
    tasks.spawn("images", images::run(context.clone()));
    tasks.spawn("node reconciler", nodes::run(context.clone(), node_worker));
    tasks.spawn("pending pods", pending_pods::run(context.clone()));
    tasks.spawn("probe pod reconciler", probe_pods::run(context.clone()));
    tasks.spawn("representatives", representatives::run(context.clone()));
    tasks.spawn("reviews", reviews::run(context.clone()));
    tasks.spawn("survey", survey::run(context.clone()));
}
