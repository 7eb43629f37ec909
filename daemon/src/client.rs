//! The connection to the API server.

use std::time::Duration;

use kube::{Client, Config};

/// The API server is asked to end each watch after this long, so a live connection is never quiet for longer.
pub(crate) const WATCH_SECONDS: u32 = 30;
/// A connection that is quiet for longer is dead. Two seconds later, kube's watcher would try another and say nothing.
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 3);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// A client for the cluster that the environment names.
pub async fn connect() -> kube::Result<Client> {
    let config = Config::infer().await.map_err(kube::Error::InferConfig)?;
    Client::try_from(failing_promptly(config))
}

/// `config`, changed so that every kind of trouble soon becomes an error.
pub fn failing_promptly(mut config: Config) -> Config {
    config.connect_timeout = Some(CONNECT_DEADLINE);
    config.read_timeout = Some(LONGEST_SILENCE);
    config.reset_reader_on_write = true;
    // kube would retry an overloaded server for minutes, unseen. Every caller has a retry of its own.
    config.default_retry = false;
    config
}
