//! `history`: reads what has happened to one node's GPUs.

use anyhow::{Context, Result, ensure};
use rocm_contract::history::History;
use serde_json::json;

use crate::{
    api::ApiServer,
    connection::Connection,
    incident::{gpu_id, history},
    output::{Output, joined},
    select::{NODE, name_of_kind},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node, as node/NAME or NAME.
    node: String,
    /// Only this GPU, by its ID or serial number. An address also gives the cards that were there before.
    #[arg(long, value_name = "ID", value_parser = |text: &str| Ok::<_, String>(gpu_id(text)))]
    gpu: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let api = ApiServer::connect(connection).await?;
    let node = name_of_kind(&args.node, &NODE).unwrap_or(&args.node);
    let mut cards = read(&api, node).await?.cards;
    if let Some(gpu) = &args.gpu {
        let known = joined(cards.iter().flat_map(|card| &card.ids));
        cards.retain(|card| card.is_named(gpu));
        ensure!(
            !cards.is_empty(),
            "node {node} has had no GPU {gpu}; it has {known}"
        );
    }
    let value = json!({"node": node, "cards": cards});
    args.output.format.render(&value, || history::text(&cards))
}

pub async fn read(api: &ApiServer, node: &str) -> Result<History> {
    api.history(node).await?.with_context(|| {
        format!("no node named {node} has a history; see kubectl get rocmhistories. An agent of an earlier release keeps none")
    })
}
