//! `kubectl rocm`. Each command's logic is a plain function over a [`Cluster`]; its module in `commands` adds the I/O.
#![forbid(unsafe_code)]

mod api;
pub mod cluster;
mod commands;
mod complete;
mod connection;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod finding;
pub mod image;
pub mod import;
pub mod incident;
mod input;
pub mod matrix;
pub mod output;
pub mod review;
pub mod select;
pub mod status;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser};

pub use self::cluster::Cluster;

/// The command line, from which the flag reference is made.
pub fn command() -> clap::Command {
    commands::Cli::command()
}

pub fn main() -> ExitCode {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        match complete::requested_words() {
            Some(words) => runtime.block_on(complete::answer(&words)),
            None => runtime.block_on(commands::run(commands::Cli::parse())),
        }
    };
    let Err(error) = run() else {
        return ExitCode::SUCCESS;
    };
    if error
        .downcast_ref::<io::Error>()
        .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        _ = writeln!(
            io::stderr(),
            "error: {}",
            output::printable(&format!("{error:#}"))
        );
    }
    let is_negative = error.is::<review::Refusal>()
        || error.is::<incident::GpusFailed>()
        || matches!(error.downcast_ref(), Some(doctor::Unwell::Failed(_)));
    ExitCode::from(if is_negative { 1 } else { 2 })
}
