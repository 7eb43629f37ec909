//! Starting and stopping.

use std::io;

use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Debug, clap::Args)]
pub struct LogOptions {
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// Log one JSON object a line
    #[arg(long)]
    log_json: bool,
}

pub fn start_logging(options: &LogOptions) {
    let levels = Targets::new()
        .with_default(Level::WARN.min(options.log_level))
        .with_target("rocm", options.log_level);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let lines = if options.log_json {
        lines.json().boxed()
    } else {
        lines.boxed()
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(levels)
        .init();
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("listening for signals")]
    Signals(#[from] io::Error),
    #[error("the {0} task ended")]
    Ended(&'static str),
    #[error("a task panicked")]
    Panicked(#[from] tokio::task::JoinError),
}

/// The tasks without which the program would be up but useless.
#[derive(Default)]
pub struct Tasks(JoinSet<&'static str>);

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(async move {
            task.await;
            name
        });
    }

    /// Waits for SIGTERM or SIGINT. It is an error if a task ends first. The tasks run on until this is dropped.
    pub async fn until_stopped(&mut self) -> Result<(), Error> {
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(ended) = self.0.join_next() => return Err(Error::Ended(ended?)),
        }
        tracing::info!("stopping");
        Ok(())
    }
}
