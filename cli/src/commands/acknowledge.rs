//! `acknowledge`: accepts nodes as they are.

use anyhow::Result;
use rocm_contract::signed::sign;
use rocm_crds::ACKNOWLEDGE_ANNOTATION;
use serde_json::json;

use crate::{
    api::ApiServer,
    connection::Connection,
    output::{Output, one_line},
    select,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Nodes, as node/NAME or NAME.
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let api = ApiServer::connect(connection).await?;
    let cluster = api.cluster().await?;
    let value = sign(&cluster.now.to_string(), &api.user_name().await?);
    let (mut items, mut lines) = (Vec::new(), Vec::new());
    for (name, contract) in select::nodes(&cluster, &args.nodes)? {
        api.annotate(name, ACKNOWLEDGE_ANNOTATION, &value).await?;
        let drift = &contract.status.drift;
        items.push(json!({"node": name, "annotation": ACKNOWLEDGE_ANNOTATION, "value": value, "accepted": drift}));
        let ending = if drift.is_empty() {
            "; it had no drift"
        } else {
            ":"
        };
        lines.push(format!("node/{name} acknowledged{ending}"));
        lines.extend(
            drift
                .iter()
                .map(|drift| one_line(&format!("  {} {drift}", drift.reason))),
        );
    }
    args.output
        .format
        .render(&json!({"items": items}), || lines.join("\n") + "\n")
}
