//! gRPC servers that vanish as a killed process does: every connection breaks, and the socket's file stays.

use std::{fs, io, path::Path};

use tokio::{
    net::UnixListener,
    runtime::{Builder, Runtime},
};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{service::Routes, transport::Server};

pub fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
}

/// Like the kubelet, it first empties the socket's folder.
pub fn listen(runtime: &Runtime, socket: &Path) -> io::Result<UnixListener> {
    let folder = socket.parent().unwrap_or(socket);
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)?.flatten() {
        // A plugin may be removing its own socket just now.
        let _ = fs::remove_file(entry.path());
    }
    let _inside = runtime.enter();
    UnixListener::bind(socket)
}

/// Serves until `runtime` is dropped.
pub fn serve(runtime: &Runtime, socket: &Path, routes: Routes) -> io::Result<()> {
    let connections = UnixListenerStream::new(listen(runtime, socket)?);
    runtime.spawn(
        Server::builder()
            .add_routes(routes)
            .serve_with_incoming(connections),
    );
    Ok(())
}
