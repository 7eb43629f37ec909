//! `bundle`: gathers what the API server has of one node, or of the whole install.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use rocm_crds::RocmToolchain;
use serde_json::{Value, json};

use super::{history, status};
use crate::{
    api::ApiServer,
    cluster::{Cluster, Contract},
    connection::Connection,
    explain,
    incident::{agents, bundle::Bundle},
    output::{Format, Output, printable},
    select,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node, as node/NAME or NAME. Without one, the bundle is of the whole install.
    node: Option<String>,
    /// The archive to write, a .tar.gz.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let api = ApiServer::connect(connection).await?;
    let mut cluster = api.cluster().await?;
    let mut bundle = Bundle::default();
    let toolchains = bundle.or_left_out("toolchains.json", api.toolchains().await);
    let subject = if let Some(target) = &args.node {
        let node = select::node(&cluster, target)?.0.to_owned();
        let toolchains = toolchains.as_deref().unwrap_or_default();
        Box::pin(add_node(&mut bundle, &api, &mut cluster, &node, toolchains)).await;
        format!("node {node}")
    } else {
        Box::pin(add_install(&mut bundle, &api, connection, &cluster)).await;
        "the whole install".to_owned()
    };
    bundle.add_json("reviews.json", "The reviews", &cluster.reviews);
    if let Some(toolchains) = toolchains {
        bundle.add_toolchains(&toolchains);
    }

    let (readme, file) = (bundle.readme(&subject, cluster.now), args.out.display());
    let archive = bundle.to_tar_gz(&readme, cluster.now);
    archive
        .and_then(|bytes| fs::write(&args.out, bytes))
        .with_context(|| format!("cannot write {file}"))?;
    Ok(format!("{readme}\nWritten to {file}\n"))
}

fn contract_json(contract: &Contract) -> Value {
    json!({"spec": contract.report, "status": contract.status})
}

async fn add_node(
    bundle: &mut Bundle,
    api: &ApiServer,
    cluster: &mut Cluster,
    node: &str,
    toolchains: &[RocmToolchain],
) {
    if let Some(history) = bundle.or_left_out("history.txt", history::read(api, node).await) {
        bundle.add_history(&history, toolchains);
    }
    let about = "The node's GPUs, driver, toolchains, results and drift";
    bundle.add_json("contract.json", about, &contract_json(&cluster.nodes[node]));
    if let Some(found) = bundle.or_left_out("system.json", api.node(node).await) {
        let system = found.status.and_then(|status| status.node_info).map(|info| {
            json!({"kernel": info.kernel_version, "os": info.os_image, "kubelet": info.kubelet_version, "runtime": info.container_runtime_version})
        });
        bundle.add_json(
            "system.json",
            "The versions of its kernel, system, kubelet and runtime",
            &system,
        );
    }
    if let Some(events) = bundle.or_left_out("events.json", api.contract_events(node).await) {
        let brief = |event: &Event| json!({"at": event.creation_timestamp(), "reason": event.reason, "message": event.message});
        let events: Vec<Value> = events.iter().map(brief).collect();
        bundle.add_json("events.json", "The contract's Events", &events);
    }
    if let Some(pods) =
        bundle.or_left_out("the agent's logs", api.our_pods("agent", Some(node)).await)
    {
        agents::discount_absent(cluster, &pods);
        let pod = pods.first().ok_or("the node has no agent pod");
        if let Some(pod) = bundle.or_left_out("the agent's logs", pod) {
            add_logs(bundle, api, pod).await;
            if let Some(metrics) = bundle.or_left_out("metrics.txt", api.metrics(pod).await) {
                bundle.add(
                    "metrics.txt",
                    "The agent's metrics, with each GPU's counters as they are now",
                    &metrics,
                );
            }
        }
    }
    let explanation = printable(&explain::node(cluster, node).to_string());
    bundle.add(
        "explain.txt",
        "Why each GPU is offered or closed",
        &explanation,
    );
}

async fn add_install(
    bundle: &mut Bundle,
    api: &ApiServer,
    connection: &Connection,
    cluster: &Cluster,
) {
    let as_text = Output {
        format: Format::Text,
    };
    let status = Box::pin(status::run(connection, &as_text)).await;
    if let Some(text) = bundle.or_left_out("status.txt", status) {
        bundle.add("status.txt", "The install at a glance", &text);
    }
    let contracts = cluster.nodes.iter();
    let contracts: serde_json::Map<_, _> = contracts
        .map(|(name, contract)| (name.clone(), contract_json(contract)))
        .collect();
    bundle.add_json(
        "contracts.json",
        "Every node's contract. For a GPU's history and records, name its node",
        &contracts,
    );
    let pods = bundle.or_left_out("the operator's logs", api.our_pods("operator", None).await);
    for pod in pods.unwrap_or_default() {
        add_logs(bundle, api, &pod).await;
    }
}

async fn add_logs(bundle: &mut Bundle, api: &ApiServer, pod: &Pod) {
    let has_restarted = agents::containers(pod).any(|container| container.restart_count > 0);
    let logs = [
        (false, "log", "The end of that pod's log"),
        (
            true,
            "previous.log",
            "The same from before its last restart",
        ),
    ];
    for (previous, ending, about) in logs.into_iter().take(1 + usize::from(has_restarted)) {
        let path = format!("logs/{}.{ending}", pod.name_any());
        if let Some(log) = bundle.or_left_out(&path, api.log(pod, previous).await) {
            bundle.add(&path, about, &printable(&log));
        }
    }
}
