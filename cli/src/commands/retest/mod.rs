//! `retest`: asks nodes' agents for a test.

mod wait;

use std::time::Duration;

use anyhow::{Result, ensure};
use rocm_contract::{
    node::NodeReport,
    retest::{RetestRequest, parse_soak},
    verdict::Verdict,
};
use rocm_crds::RETEST_ANNOTATION;
use serde_json::json;

use crate::{
    api::ApiServer,
    cluster::Cluster,
    connection::Connection,
    incident::{gpu_id, parse_timeout},
    output::{Output, joined, one_line},
    select,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Nodes, as node/NAME or NAME.
    #[arg(
        value_name = "NODE",
        required_unless_present = "selector",
        conflicts_with = "selector"
    )]
    nodes: Vec<String>,
    /// Test the GPU nodes that have these labels, such as pool=new.
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Test only this GPU, and forgive the uncorrectable errors and bad pages that it has had so far. Repeatable.
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    gpu: Vec<String>,
    /// After the suite, keep each GPU at full load for this long, such as 30m, and check every result.
    #[arg(long, value_name = "DURATION", value_parser = parse_soak)]
    soak: Option<u32>,
    /// Show progress until every GPU has a result. Exit with 1 if one has failed, or else with 2 if one has no result.
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long. The tests go on.
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

async fn selected(api: &ApiServer, cluster: &Cluster, selector: &str) -> Result<Vec<String>> {
    let mut names = api.node_names(selector).await?;
    let has_gpus = |name: &String| {
        let contract = cluster.nodes.get(name);
        contract.is_some_and(|contract| contract.report.gpu_count() > 0)
    };
    names.retain(has_gpus);
    ensure!(!names.is_empty(), "no node with a GPU matches {selector}");
    Ok(names)
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let api = ApiServer::connect(connection).await?;
    let cluster = api.cluster().await?;
    let names = match &args.selector {
        Some(selector) => selected(&api, &cluster, selector).await?,
        None => args.nodes.clone(),
    };
    let nodes = select::nodes(&cluster, &names)?;
    let request = RetestRequest {
        gpus: args.gpu.iter().map(|id| gpu_id(id)).collect(),
        soak_seconds: args.soak,
        by: Some(api.user_name().await?),
    };
    for (name, contract) in &nodes {
        let ids: Vec<&String> = contract
            .report
            .eligible()
            .flat_map(|group| &group.ids)
            .collect();
        for id in &request.gpus {
            ensure!(
                ids.contains(&id),
                "node {name} has no GPU {id}; it has {}",
                joined(&ids)
            );
        }
    }

    let value = request.annotation(cluster.now);
    let (mut items, mut lines) = (Vec::new(), Vec::new());
    for (name, contract) in &nodes {
        api.annotate(name, RETEST_ANNOTATION, &value).await?;
        items.push(json!({"node": name, "annotation": RETEST_ANNOTATION, "value": value}));
        lines.push(format!(
            "node/{name}: re-test requested; GPUs in use are tested when their pods end"
        ));
        lines.extend(on_hardware_faults(&contract.report, &request));
    }
    let format = args.output.format;
    if args.wait {
        wait::tell(&lines.join("\n"));
        let names = nodes.iter().map(|(name, _)| *name).collect();
        return wait::for_results(&api, names, &value, args.timeout, format).await;
    }
    format.render(&json!({"items": items}), || lines.join("\n") + "\n")
}

/// What the request does to each GPU that has a hardware fault.
fn on_hardware_faults(report: &NodeReport, request: &RetestRequest) -> Vec<String> {
    let mut lines = Vec::new();
    for closed in report
        .closed
        .iter()
        .filter(|closed| closed.reason == Verdict::Unhealthy)
    {
        for id in closed.ids.iter().filter(|id| request.covers(id)) {
            let effect = if request.names(id) {
                "Its uncorrectable errors so far are forgiven"
            } else {
                "No uncorrectable error is forgiven unless --gpu names the GPU"
            };
            lines.push(one_line(&format!(
                "  {id} is Unhealthy ({}). {effect}",
                closed.message
            )));
        }
    }
    lines
}
