//! The node agent: offers the kubelet only proven, approved AMD GPUs.
//!
//! Every decision is [`rocm_agent_core`]'s. Each module here is an adapter, which turns what it sees into events
//! and performs the effects that concern it. `agent` connects them to the core.
#![forbid(unsafe_code)]

mod agent;
mod blocking;
mod cdi;
mod cluster;
mod dra;
mod exporter;
mod files;
mod hardware;
mod kubelet;
mod log;
pub mod metrics;
pub mod options;
mod other_drivers;
mod probing;
mod records;
pub mod store;
mod usage;
pub mod wire;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use rocm_daemon::{
    describe,
    lifecycle::{self, Tasks},
};
use tokio::net::TcpListener;

use crate::{
    agent::Agent, cluster::Publisher, dra::Driver, hardware::Hardware, kubelet::Kubelet,
    metrics::Observer, options::Options,
};

/// Just longer than the pause between two looks at the node, so that one thread stays for them and the rest end.
const THREAD_KEEP_ALIVE: Duration = Duration::from_secs(6);

pub fn main() -> anyhow::Result<()> {
    let options = Options::from_command_line();
    if let Some(options::Helper::Rooted {
        root,
        outside,
        command,
    }) = &options.helper
    {
        return Err(probing::child::exec_rooted(root, *outside, command))
            .context("starting the probe in the node's file system");
    }
    lifecycle::start_logging(&options.log);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_keep_alive(THREAD_KEEP_ALIVE)
        .build()?;
    let outcome = runtime.block_on(run(options));
    // A sysfs read can hang on a GPU that is being reset, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn run(options: Options) -> anyhow::Result<()> {
    let saved = store::load(&options.on_host(&options.state_dir));
    let leftovers = probing::stop_all(&options);
    let (agent, probe_orders) = Agent::new(options, saved);
    let options = &agent.options;
    let hardware = Hardware::new(agent.clone());
    let kubelet = Kubelet::new(agent.clone(), hardware.clone());
    let driver = Driver::new(agent.clone(), hardware.clone());
    let publisher = Arc::new(Publisher::default());

    // Before any GPU is offered.
    other_drivers::look(&agent).await;
    let mut tasks = Tasks::default();
    tasks.spawn("other drivers", other_drivers::watch(agent.clone()));
    tasks.spawn("hardware", hardware.watch());
    tasks.spawn(
        "probing",
        probing::serve(agent.clone(), probe_orders, leftovers),
    );
    tasks.spawn("clock", agent.clone().keep_time());
    tasks.spawn("usage", usage::serve(agent.clone(), kubelet.clone()));
    tasks.spawn("kubelet", kubelet::serve(kubelet.clone()));
    tasks.spawn("store", store::keep(agent.clone()));
    if let Some(address) = options.listen {
        let listener = rocm_daemon::listen::bind(address)
            .and_then(TcpListener::from_std)
            .with_context(|| format!("listening on {address}"))?;
        tracing::info!("serving metrics on {}", listener.local_addr()?);
        let observer = Observer {
            agent: agent.clone(),
            kubelet,
            driver: driver.clone(),
            publisher: publisher.clone(),
        };
        tasks.spawn(
            "admin",
            rocm_daemon::admin::serve(listener, Arc::new(observer)),
        );
    }
    if let Some(node) = options.cluster_node() {
        let client = rocm_daemon::client::connect()
            .await
            .context("finding the API server (--standalone needs none)")?;
        tasks.spawn("dra", dra::serve(driver, client.clone(), node.to_owned()));
        let serving = cluster::serve(agent.clone(), publisher, client, node.to_owned());
        tasks.spawn("cluster", serving);
    }
    let outcome = tasks.until_stopped().await;

    // No probe stays on a GPU and no change unsaved. Labels and the contract stay for the next agent.
    probing::stop_all(options);
    if let Err(error) = store::save_latest(&agent) {
        tracing::warn!(error = describe(&error), "saving the state");
    }
    Ok(outcome?)
}
