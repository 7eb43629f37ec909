//! `cordon` and `uncordon`: give the order, and wait until the node's agent has taken it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use rocm_contract::{
    cordon::{self, Action, Cordon, MAX_REASON, Order},
    history::{Card, History},
    node::NodeReport,
    text::clip,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    api::ApiServer,
    connection::Connection,
    incident::{gpu_id, parse_timeout},
    output::{Output, joined, one_line},
    select,
};

const PACE: Duration = Duration::from_millis(300);

#[derive(Debug, clap::Args)]
pub struct CordonArgs {
    #[command(flatten)]
    target: Target,
    /// The reason for the cordon, in up to 200 characters.
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
}

#[derive(Debug, clap::Args)]
pub struct UncordonArgs {
    #[command(flatten)]
    target: Target,
    /// The reason, which is kept in the GPU's history.
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,
}

#[derive(Debug, clap::Args)]
struct Target {
    /// The node, as node/NAME or NAME.
    node: String,
    /// The GPU's ID. A partition stands for its whole physical GPU.
    #[arg(long, value_name = "ID")]
    gpu: String,
    /// How long to wait for the node's agent to confirm the request. 0s does not wait.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

fn reason(text: &str) -> Result<String, String> {
    if (1..=MAX_REASON).contains(&text.trim().chars().count()) {
        Ok(clip(text, MAX_REASON))
    } else {
        Err(format!("expected 1 to {MAX_REASON} characters"))
    }
}

pub async fn cordon(connection: &Connection, args: &CordonArgs) -> Result<String> {
    run(
        connection,
        &args.target,
        Action::Cordon,
        args.reason.clone(),
    )
    .await
}

pub async fn uncordon(connection: &Connection, args: &UncordonArgs) -> Result<String> {
    let reason = args.reason.clone().unwrap_or_default();
    run(connection, &args.target, Action::Uncordon, reason).await
}

async fn run(
    connection: &Connection,
    target: &Target,
    action: Action,
    reason: String,
) -> Result<String> {
    let api = ApiServer::connect(connection).await?;
    let cluster = api.cluster().await?;
    let (node, contract) = select::node(&cluster, &target.node)?;
    let history = api.history(node).await?.unwrap_or_default();
    let address = address_of(&gpu_id(&target.gpu), node, &contract.report, &history)?;
    let order = Order {
        action,
        reason,
        by: api.user_name().await?,
    };
    // Also for a GPU that shows no cordon: an order for one may be waiting for the agent.
    api.annotate(node, &cordon::key(&address), &order.annotation(cluster.now))
        .await?;
    let is_taken = until_taken(&api, node, &address, &order, target.timeout).await?;

    let history = api.history(node).await?.unwrap_or_default();
    let cards = history.cards.iter().filter(|card| card.address == address);
    let pods: Vec<&str> = cards.flat_map(Card::running_pods).collect();
    let was_cordoned = cordon_at(&contract.report, &address).is_some();
    let outcome = match action {
        _ if !is_taken => "is waiting for the agent to confirm the request",
        Action::Cordon => "cordoned",
        Action::Uncordon if was_cordoned => {
            "uncordoned; it goes back in service once it has passed a test"
        }
        Action::Uncordon => "is not cordoned",
    };
    let mut lines = vec![format!("node/{node}: GPU {address} {outcome}")];
    lines.extend(
        pods.iter()
            .map(|pod| one_line(&format!("  pod {pod} is running on it, and is left alone"))),
    );
    let value = json!({"node": node, "gpu": address, "by": order.by, "taken": is_taken, "runningPods": pods});
    target
        .output
        .format
        .render(&value, || lines.join("\n") + "\n")
}

/// The PCI address of the physical GPU. One that has left the node can still be named while it has a cordon.
fn address_of(id: &str, node: &str, report: &NodeReport, history: &History) -> Result<String> {
    let ids: Vec<&String> = report.eligible().flat_map(|group| &group.ids).collect();
    if cordon_at(report, id).is_none() && ids.iter().all(|own| *own != id) {
        bail!("node {node} has no GPU {id}; it has {}", joined(&ids));
    }
    let card = history
        .cards
        .iter()
        .find(|card| card.ids.iter().any(|own| own == id));
    let address = card.map(|card| card.address.clone());
    // Only a GPU's first partition is named by its address.
    address
        .or_else(|| id.contains(':').then(|| id.to_owned()))
        .with_context(|| format!("node {node} has not said which GPU {id} is a partition of; give the GPU's PCI address"))
}

fn cordon_at<'a>(report: &'a NodeReport, address: &str) -> Option<&'a Cordon> {
    report
        .cordons
        .iter()
        .find(|cordon| cordon.address == address)
}

/// It is an error if the agent has not taken the order within a `timeout` other than zero.
async fn until_taken(
    api: &ApiServer,
    node: &str,
    address: &str,
    order: &Order,
    timeout: Duration,
) -> Result<bool> {
    let start = Instant::now();
    loop {
        let report = api.contract(node).await?.spec.report;
        let standing = cordon_at(&report, address).filter(|cordon| cordon.uncordoned_by.is_none());
        let is_taken = match order.action {
            Action::Cordon => {
                standing.is_some_and(|own| (&own.by, &own.reason) == (&order.by, &order.reason))
            }
            Action::Uncordon => standing.is_none(),
        };
        if is_taken || timeout.is_zero() {
            return Ok(is_taken);
        } else if start.elapsed() >= timeout {
            bail!(
                "the agent of {node} has not confirmed the request within {timeout:?}. The request stands, and takes effect when \
                 the agent reads it; see kubectl rocm explain node/{node}"
            );
        }
        sleep(PACE).await;
    }
}
