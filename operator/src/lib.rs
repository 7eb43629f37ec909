//! The operator: labels, status, the portability matrix, probe pods and admission.
//!
//! `watches` fill the `cache` and put what each change has outdated on the `queue`. The `reconcilers` take it from
//! there, keep what is `derived` from the cache, and write what the `rules` decide. Every replica answers the `webhook`,
//! and only the `leader` writes, or asks a `registry` what an image holds.
#![forbid(unsafe_code)]

mod api;
mod cache;
mod check;
mod context;
mod derived;
mod leader;
pub mod metrics;
mod observed;
pub mod options;
mod queue;
mod reconcilers;
mod registry;
pub mod rules;
mod watch_health;
mod watches;
mod webhook;

use std::sync::Arc;

use anyhow::Context as _;
use clap::Parser;
use rocm_daemon::lifecycle::{self, Tasks};
use tokio::net::TcpListener;

use crate::{context::Context, leader::Candidate, options::Options, queue::Queue};

pub fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    lifecycle::start_logging(&options.log);
    // Two threads, so that a pass over the whole fleet does not hold up the webhook. More would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(run(options));
    // A thread that waits for a registry must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn run(options: Options) -> anyhow::Result<()> {
    let client = rocm_daemon::client::connect()
        .await
        .context("finding the API server")?;
    if options.check {
        return Ok(check::run(client, &options).await?);
    }
    let listener = rocm_daemon::listen::bind(options.listen)
        .and_then(TcpListener::from_std)
        .with_context(|| format!("listening on {}", options.listen))?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");

    let mut candidate = Candidate::new(client.clone(), &options.namespace, &options.name);
    let (queue, node_worker) = Queue::new();
    let context = Arc::new(Context::new(options, client, queue));
    let mut tasks = Tasks::default();
    tasks.spawn(
        "admin",
        rocm_daemon::admin::serve(listener, context.clone()),
    );
    watches::start(&mut tasks, &context);
    reconcilers::start(&mut tasks, &context, node_worker);
    if let Some(address) = context.options.webhook_listen {
        tasks.spawn("webhook", webhook::serve(context.clone(), address));
    }
    tokio::select! {
        outcome = tasks.until_stopped() => outcome?,
        () = candidate.campaign(&context.leadership, || context.take_over()) => {}
    }
    candidate.resign(&context.leadership).await;
    Ok(())
}
