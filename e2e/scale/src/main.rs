//! Measures the operator against a real API server with a large fleet. `e2e/bench-scale` runs it.

mod api;
mod fleet;
mod latency;
mod operator;
mod pods;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Parser;
use serde_json::{Value, json};

use crate::{
    api::{Api, CONTRACTS, IMAGES, MATRIX, NODES, REVIEWS, Write},
    fleet::Size,
    operator::Operator,
};

const REST: Duration = Duration::from_secs(20);
const WEBHOOK_ROUNDS: usize = 3;

#[derive(Parser)]
struct Options {
    /// The folder that holds rocm-operator and rocm-device-plugin
    #[arg(long)]
    programs: PathBuf,
    #[arg(long)]
    nodes: usize,
}

fn report(what: &str, figure: impl std::fmt::Display) {
    println!("{what:<58} {figure}");
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let api = Api::connect().await?;
    let size = Size::of(options.nodes);
    let Size {
        nodes,
        pods,
        reviews,
        images,
    } = size;
    println!("{nodes} nodes, {pods} pods, {reviews} reviews and {images} images");
    let names: Vec<String> = (0..nodes).map(fleet::node_name).collect();

    create(&api, IMAGES, fleet::images(images)).await?;
    create(&api, REVIEWS, fleet::reviews(reviews)).await?;
    let operator = Operator::start(&options.programs).await?;
    let written = operator.until_written("review status", reviews).await?;
    report("First status of every review", format!("{written:.2?}"));
    operator.stop().await?;

    create(&api, NODES, (0..nodes).map(fleet::node)).await?;
    let contracts = (0..nodes).map(|at| fleet::contract(at, "6.10.5"));
    create(&api, CONTRACTS, contracts).await?;
    let operator = Operator::start(&options.programs).await?;
    let labelling = until_labelled(&api, &names, operator.ready_at).await?;
    pods::create(&api, size).await?;
    let before = operator.until_quiet().await?;
    tokio::time::sleep(REST).await;
    report(
        &format!("Writes by the operator in {} s at rest", REST.as_secs()),
        operator.writes().await? - before,
    );
    report(
        "Matrix object",
        format!("{} KiB", api.get(MATRIX).await?.to_string().len() / 1024),
    );
    let mut contract = api.get(&format!("{CONTRACTS}/{}", names[0])).await?;
    contract["metadata"]["managedFields"].take();
    report(
        "Contract with 8 GPUs and 2 toolchains",
        format!("{} bytes", contract.to_string().len()),
    );
    let peak = operator.peak_memory_mib()?;
    operator.stop().await?;

    let operator = Operator::start(&options.programs).await?;
    report(
        "Restart to ready",
        format!("{:.2?}", operator.ready_at - operator.started_at),
    );
    operator.until_leading().await?;
    tokio::time::sleep(REST / 2).await;
    report("Writes after the restart", operator.writes().await?);
    for _ in 0..WEBHOOK_ROUNDS {
        report(
            "Webhook p99 at 500 requests a second",
            latency::webhook(size).await?,
        );
    }
    report(
        "One contract's change to labels and matrix, worst of 5",
        format!(
            "{:.2?}",
            latency::contract_change(&api, options.nodes).await?
        ),
    );
    report(
        "An approval to the labels for queued pods, worst of 5",
        format!("{:.2?}", latency::approval_to_queue(&api, nodes).await?),
    );
    let peak = peak.max(operator.peak_memory_mib()?);
    report("Operator memory, peak", format!("{peak} MiB"));
    latency::agent(&api, &options.programs).await?;
    let peak = peak.max(operator.peak_memory_mib()?);
    report("The same after the changing reviews", format!("{peak} MiB"));
    operator.stop().await?;

    let bare = bare_client(&api, &names).await?;
    report(
        "First labelling of the fleet",
        format!(
            "{labelling:.2?}, {:.2} times a bare client's {bare:.2?}",
            labelling.div_duration_f64(bare)
        ),
    );
    Ok(())
}

async fn create(
    api: &Api,
    path: &str,
    objects: impl IntoIterator<Item = Value>,
) -> anyhow::Result<()> {
    let writes = objects.into_iter().map(|one| Write::create(path, &one));
    api.write_all(writes).await
}

/// The operator goes through the nodes in name order, a few at a time, so only the end of the list is polled for long.
async fn until_labelled(api: &Api, names: &[String], since: Instant) -> anyhow::Result<Duration> {
    for name in names.iter().rev().take(16) {
        api.until(
            &format!("{CONTRACTS}/{name}"),
            Duration::from_millis(100),
            |contract| contract["status"].is_object(),
        )
        .await?;
        api.until(
            &format!("{NODES}/{name}"),
            Duration::from_millis(100),
            |node| node["status"]["conditions"].is_array(),
        )
        .await?;
    }
    let unlabelled = format!("{NODES}?limit=1&labelSelector=!rocmcontract.io/platform");
    api.until(&unlabelled, Duration::from_secs(1), |list| {
        list["items"] == json!([])
    })
    .await?;
    Ok(since.elapsed())
}

/// Takes the operator's labels, statuses and conditions off, and times putting the same back with requests made beforehand.
async fn bare_client(api: &Api, names: &[String]) -> anyhow::Result<Duration> {
    let (mut undo, mut redo) = (Vec::new(), Vec::new());
    for name in names {
        let (node, status) = (
            format!("{NODES}/{name}"),
            format!("{CONTRACTS}/{name}/status"),
        );
        let (mut stored, node_status) = (api.get(&node).await?, format!("{node}/status"));
        let conditions = stored["status"]["conditions"].take();
        let Value::Object(mut labels) = stored["metadata"]["labels"].take() else {
            anyhow::bail!("{name} has no labels")
        };
        labels.retain(|key, _| !key.contains("kubernetes.io/"));
        let removals: Value = labels
            .keys()
            .map(|key| (key.clone(), Value::Null))
            .collect();
        undo.extend([
            Write::merge(&node, &json!({"metadata": {"labels": removals}})),
            Write::merge(&status, &json!({"status": null})),
            Write::merge(&node_status, &json!({"status": {"conditions": null}})),
        ]);
        let written = api.get(&status).await?["status"].take();
        redo.extend([
            Write::merge(&node, &json!({"metadata": {"labels": labels}})),
            Write::replace(&status, "/status", &written),
            Write::merge(&node_status, &json!({"status": {"conditions": conditions}})),
        ]);
    }
    api.write_all(undo).await?;
    let began = Instant::now();
    api.write_all(redo).await?;
    Ok(began.elapsed())
}
