//! Starting the probe pods that agents ask for, and removing those that are done.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::DeleteParams};
use rocm_daemon::lock;

use crate::{
    api::{WriteError, post_params},
    cache::Cache,
    context::Context,
    rules::{
        probe_pod::{self, Order},
        probe_queue::ProbeQueue,
    },
};

/// It goes by the clock, since a pod's deadline passes with no event.
const PACE: Duration = Duration::from_secs(1);

pub async fn run(context: Arc<Context>) {
    let mut queue = ProbeQueue::default();
    loop {
        tokio::time::sleep(PACE).await;
        if context.may_write() {
            context
                .instruments
                .reconcile(
                    "probe_pods",
                    None,
                    Box::pin(reconcile(&context, &mut queue)),
                )
                .await;
        }
    }
}

/// Whatever fails is planned again the next time.
async fn reconcile(context: &Context, queue: &mut ProbeQueue) {
    let pods = Api::<Pod>::namespaced(context.api.client(), &context.options.namespace);
    let (to_delete, to_create) = plan(context, &context.cache(), queue);
    for name in to_delete {
        let _ = context
            .write("probe pod", pods.delete(&name, &DeleteParams::default()))
            .await;
    }
    for pod in to_create {
        let created = context
            .write("probe pod", pods.create(&post_params(), &pod))
            .await;
        // A refusal, by a quota or a policy, is the probe's result.
        if let Err(WriteError::Failed(error)) = created
            && matches!(error.code(), Some(400 | 403 | 422))
        {
            let node = probe_pod::node_of(&pod);
            let outcome = probe_pod::failed(probe_pod::request_id(&pod), &error.to_string());
            lock(&context.derived.refused_probes).insert(node.to_owned(), outcome);
            context.queue.nodes.add(node);
        }
    }
}

/// The names of the pods to delete, and the pods to create.
fn plan(context: &Context, cache: &Cache, queue: &mut ProbeQueue) -> (Vec<String>, Vec<Pod>) {
    let options = &context.options;
    let open_request = |node: &str| cache.contracts.get(node)?.unanswered_request();
    lock(&context.derived.refused_probes).retain(|node, _| open_request(node).is_some());

    let (mut to_delete, mut running) = (Vec::new(), 0);
    for pod in cache.probe_pods.values() {
        let node = probe_pod::node_of(pod);
        if let Some(request) =
            open_request(node).filter(|request| request.id == probe_pod::request_id(pod))
        {
            running += 1;
            let deadline = probe_pod::deadline(request, options.probe_deadline);
            if probe_pod::outcome(pod, deadline, Timestamp::now()).is_some() {
                context.queue.nodes.add(node);
            }
        } else if pod.metadata.deletion_timestamp.is_none() {
            to_delete.push(pod.name_any());
        }
    }

    let orders: BTreeMap<&str, Order> = cache
        .reports()
        .filter_map(|(node, _)| Some((node, order(cache, node)?)))
        .collect();
    let to_create = queue
        .in_turn(orders.iter().map(|(node, order)| (*node, order.report)))
        .into_iter()
        .take(options.probe_concurrency.saturating_sub(running))
        .map(|node| probe_pod::manifest(&orders[node], &options.probe_arg));
    (to_delete, to_create.collect())
}

/// What the node waits for, if it has no pod yet and one can be made.
fn order<'a>(cache: &'a Cache, name: &'a str) -> Option<Order<'a>> {
    let contract = cache.contracts.get(name)?;
    let request = contract.unanswered_request()?;
    let (node, toolchain) = (
        cache.nodes.get(name)?,
        cache.toolchains.get(&request.toolchain)?,
    );
    let can_start = !node.is_cordoned
        && toolchain.spec.revision() == request.revision
        && !cache.probe_pods.contains_key(&probe_pod::name(request));
    let busy_gpus = cache
        .workloads
        .on(name)
        .map(|pod| pod.gpus)
        .fold(0, usize::saturating_add);
    can_start.then_some(Order {
        node: name,
        taints: &node.taints,
        node_millicores: node.millicores,
        idle_gpus: contract.report.gpu_count().saturating_sub(busy_gpus),
        report: &contract.report,
        request,
        toolchain,
    })
}
