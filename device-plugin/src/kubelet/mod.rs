//! Serving each resource to the kubelet, and registering again whenever the kubelet has lost it.

pub mod checkpoint;
mod folder_watch;
mod lists;
pub mod pod_resources;
mod service;

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rocm_daemon::describe;
use tokio::{
    net::UnixListener,
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::UnixListenerStream;

pub use self::lists::{ALLOCATE_SECONDS, ALLOCATIONS, Kubelet};
use self::{
    folder_watch::FolderWatch,
    service::{Service, plugin_options},
};
use crate::{
    blocking::blocking,
    wire::{
        self,
        device_plugin::{
            RegisterRequest, device_plugin_server::DevicePluginServer,
            registration_client::RegistrationClient,
        },
    },
};

const KUBELET_SOCKET: &str = "kubelet.sock";
/// Between two tries, so that a refusal cannot make us spin. It also lets an empty last list reach the kubelet.
const PAUSE: Duration = Duration::from_millis(300);
const REGISTER_DEADLINE: Duration = Duration::from_secs(15);
/// How long a kubelet may take to ask for the list after accepting a registration.
const STREAM_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("listening on {0}")]
    Listen(PathBuf, #[source] io::Error),
    #[error("registering {} with the kubelet: {}", .0, .1.message())]
    Register(String, Box<tonic::Status>),
}

/// Keeps one endpoint alive for each resource that the node has.
pub async fn serve(kubelet: Arc<Kubelet>) {
    let mut advertised = kubelet.agent.resources();
    let (mut endpoints, mut served) = (JoinSet::new(), BTreeSet::new());
    loop {
        let resources = advertised.borrow_and_update().clone().unwrap_or_default();
        kubelet.list(Arc::unwrap_or_clone(resources));
        for (resource, _) in kubelet.connections() {
            if served.insert(resource.clone()) {
                endpoints.spawn(keep_registered(kubelet.clone(), resource));
            }
        }
        tokio::select! {
            _ = advertised.changed() => {}
            Some(ended) = endpoints.join_next() => {
                let Ok(resource) = ended else { return };
                served.remove(&resource);
            }
        }
    }
}

/// Returns the resource when the node no longer has it.
async fn keep_registered(kubelet: Arc<Kubelet>, resource: String) -> String {
    // AMD's spelling: amd.com_gpu, with no suffix.
    let socket_name = resource.replace('/', "_");
    while kubelet.lists.borrow().resources.contains_key(&resource) {
        if let Err(error) = serve_once(&kubelet, &resource, &socket_name).await {
            let problem = Some(describe(&error));
            kubelet.agent.set_problem("KubeletUnreachable", problem);
        }
        // The kubelet takes the end of the old stream for the plugin's, so that must come before the new one.
        sleep(PAUSE).await;
    }
    let socket = kubelet.agent.options.kubelet_dir.join(socket_name);
    let _ = blocking(move || fs::remove_file(socket)).await;
    resource
}

/// Serves, registers, and returns when that must be done again or the resource is gone.
async fn serve_once(
    kubelet: &Arc<Kubelet>,
    resource: &str,
    socket_name: &str,
) -> Result<(), Error> {
    let folder = &kubelet.agent.options.kubelet_dir;
    let sockets = [socket_name, KUBELET_SOCKET].map(|name| folder.join(name));
    let to_bind = sockets.clone();
    let bound = blocking(move || bind(&to_bind)).await;
    let (listener, identities) = bound.map_err(|error| Error::Listen(sockets[0].clone(), error))?;

    // The kubelet dials back before it answers Register, so the server must already run. Dropping `_alive` ends it.
    let (_alive, ended) = watch::channel(());
    let service = Service {
        kubelet: kubelet.clone(),
        resource: resource.to_owned(),
        ended: ended.clone(),
    };
    let shutdown = async move { _ = ended.clone().changed().await };
    let server = tonic::transport::Server::builder().add_service(DevicePluginServer::new(service));
    tokio::spawn(server.serve_with_incoming_shutdown(UnixListenerStream::new(listener), shutdown));

    let registration = register(&sockets[1], resource, socket_name).await;
    registration.map_err(|status| Error::Register(resource.to_owned(), Box::new(status)))?;
    kubelet.agent.set_problem("KubeletUnreachable", None);
    tracing::info!(resource, "registered with the kubelet");

    tokio::select! {
        () = until_replaced(folder.clone(), sockets, identities) => {}
        () = until_unread(kubelet, resource) => {}
        () = until_gone(kubelet, resource) => {}
    }
    Ok(())
}

/// Tells a socket from one that has taken its place, even under a reused inode number.
pub type Identities<const N: usize> = [Option<(u64, i64, i64)>; N];

fn identities<const N: usize>(sockets: &[PathBuf; N]) -> Identities<N> {
    sockets.each_ref().map(|socket| {
        let file = socket.metadata().ok()?;
        Some((file.ino(), file.mtime(), file.mtime_nsec()))
    })
}

/// Listens on the first of the `sockets`. Any other is the kubelet's.
pub fn bind<const N: usize>(sockets: &[PathBuf; N]) -> io::Result<(UnixListener, Identities<N>)> {
    let _ = fs::remove_file(&sockets[0]);
    Ok((UnixListener::bind(&sockets[0])?, identities(sockets)))
}

async fn register(socket: &Path, resource: &str, endpoint: &str) -> Result<(), tonic::Status> {
    let request = RegisterRequest {
        version: "v1beta1".to_owned(),
        endpoint: endpoint.to_owned(),
        resource_name: resource.to_owned(),
        options: Some(plugin_options(resource)),
    };
    let mut client = RegistrationClient::new(wire::channel(socket, REGISTER_DEADLINE)?);
    client.register(request).await.map(drop)
}

pub async fn until_replaced<const N: usize>(
    folder: PathBuf,
    sockets: [PathBuf; N],
    at_first: Identities<N>,
) {
    let mut watch = blocking(move || FolderWatch::new(&folder)).await;
    loop {
        let sockets = sockets.clone();
        if blocking(move || identities(&sockets)).await != at_first {
            return;
        }
        watch.changed().await;
    }
}

/// Someone who only looked at the list has left if the kubelet's stream is still there.
async fn until_unread(kubelet: &Kubelet, resource: &str) {
    let mut readers = kubelet.readers.subscribe();
    let first_reader = readers.wait_for(|readers| readers.contains_key(resource));
    if timeout(STREAM_DEADLINE, first_reader).await.is_ok() {
        let _ = readers
            .wait_for(|readers| !readers.contains_key(resource))
            .await;
    }
}

async fn until_gone(kubelet: &Kubelet, resource: &str) {
    let mut lists = kubelet.lists.subscribe();
    let _ = lists
        .wait_for(|lists| !lists.resources.contains_key(resource))
        .await;
    sleep(PAUSE).await;
}
