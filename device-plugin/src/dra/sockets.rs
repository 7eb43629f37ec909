//! The driver's two sockets. The kubelet looks for the first by itself, also when it starts, and is told of the second.

use std::{fs, io, path::PathBuf, sync::Arc, time::Duration};

use kube::Client;
use rocm_agent_core::pool::Pool;
use rocm_contract::dra::DRIVER;
use rocm_daemon::lock;
use tokio::{
    net::UnixListener,
    sync::watch,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::UnixListenerStream;

use super::{Driver, registration, service::Service};
use crate::{
    blocking::blocking,
    kubelet::{bind, until_replaced},
    wire::{
        dra::dra_plugin_server::DraPluginServer,
        dra_health::dra_resource_health_server::DraResourceHealthServer,
        plugin_registration::{PluginInfo, RegistrationStatus},
    },
};

/// Not AMD's name, so that neither driver takes the other's socket.
const REGISTRATION: &str = "rocm-contract-reg.sock";
/// The kubelet does not try to register a name that begins with a dot.
const ENDPOINT: &str = ".rocm-contract-dra.sock";
const PROBLEM: &str = "DriverNotRegistered";
/// Between two tries, so that the kubelet sees one socket go before the next comes.
const PAUSE: Duration = Duration::from_millis(300);
const REGISTRATION_DEADLINE: Duration = Duration::from_secs(30);

pub async fn keep(driver: &Arc<Driver>, client: &Client, node: &str) {
    let agent = &driver.agent;
    let folder = agent.options.plugin_registry();
    let sockets = [REGISTRATION, ENDPOINT].map(|name| folder.join(name));
    let mut pools = agent.pools();
    let is_served = |pool: &Option<Arc<Pool>>| pool.as_ref().is_some_and(|pool| pool.is_served);
    loop {
        let stale = sockets.clone();
        let _ = blocking(move || stale.map(fs::remove_file)).await;
        if !is_served(&pools.borrow()) {
            *lock(&driver.is_registered) = None;
            agent.set_problem(PROBLEM, None);
        }
        let _ = pools.wait_for(is_served).await;
        *lock(&driver.is_registered) = Some(false);
        let outcome = tokio::select! {
            outcome = serve_once(driver, client, node, sockets.clone()) => outcome,
            _ = pools.wait_for(|pool| !is_served(pool)) => Ok(()),
        };
        if let Err(error) = outcome {
            let problem = format!("listening in {}: {error}", folder.display());
            agent.set_problem(PROBLEM, Some(problem));
        }
        sleep(PAUSE).await;
    }
}

/// Returns when a socket has been removed.
async fn serve_once(
    driver: &Arc<Driver>,
    client: &Client,
    node: &str,
    sockets: [PathBuf; 2],
) -> io::Result<()> {
    let (endpoint, both) = ([sockets[1].clone()], sockets.clone());
    let (calls, _) = blocking(move || bind(&endpoint)).await?;
    let (registrations, identities) = blocking(move || bind(&both)).await?;

    // Dropping `_alive` ends the server and its streams.
    let (_alive, mut ended) = watch::channel(());
    let service = Arc::new(Service {
        driver: driver.clone(),
        client: client.clone(),
        node: node.to_owned(),
        ended: ended.clone(),
    });
    let server = tonic::transport::Server::builder()
        .add_service(DraPluginServer::from_arc(service.clone()))
        .add_service(DraResourceHealthServer::from_arc(service));
    let shutdown = async move { _ = ended.changed().await };
    tokio::spawn(server.serve_with_incoming_shutdown(UnixListenerStream::new(calls), shutdown));

    let folder = driver.agent.options.plugin_registry();
    tokio::select! {
        () = until_replaced(folder, sockets, identities) => Ok(()),
        outcome = accept_registrations(driver, registrations) => outcome,
    }
}

async fn accept_registrations(driver: &Arc<Driver>, listener: UnixListener) -> io::Result<()> {
    let registry = driver.agent.options.kubelet_root.join("plugins_registry");
    let versions = ["v1.DRAPlugin", "v1alpha1.DRAResourceHealth"];
    let info = PluginInfo {
        r#type: "DRAPlugin".to_owned(),
        name: DRIVER.to_owned(),
        endpoint: registry.join(ENDPOINT).display().to_string(),
        supported_versions: versions.map(str::to_owned).into(),
    };
    loop {
        let (connection, _) = listener.accept().await?;
        let (driver, info) = (driver.clone(), info.clone());
        tokio::spawn(timeout(REGISTRATION_DEADLINE, async move {
            registration::answer(connection, &info, |status| note(&driver, &status)).await
        }));
    }
}

fn note(driver: &Driver, status: &RegistrationStatus) {
    *lock(&driver.is_registered) = Some(status.plugin_registered);
    let refusal = format!("the kubelet refuses the DRA driver: {}", status.error);
    let problem = (!status.plugin_registered).then_some(refusal);
    driver.agent.set_problem(PROBLEM, problem);
}
