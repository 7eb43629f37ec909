//! The command line, with one module for each subcommand, and the exit status that each outcome gives.

mod accept;
mod conformance;
mod crossover;
mod flags;
mod inspect;
mod lines;
mod pending_file;
mod qualify;
mod snapshot;
mod soak;
mod verify;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::worker;

/// Checks that a GPU and its compiler compute right answers.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Exit status: 0 success, 1 a check failed, 2 wrong usage or unreadable input."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Inspect(inspect::Inspect),
    Snapshot(snapshot::Snapshot),
    Conformance(conformance::Conformance),
    Crossover(crossover::Crossover),
    Accept(accept::Accept),
    Soak(soak::Soak),
    Verify(verify::Verify),
    Qualify(qualify::Qualify),
    /// Load GPU libraries for a parent rocm-probe
    #[command(hide = true)]
    Worker,
}

impl Cli {
    pub fn run(self) -> ExitCode {
        self.command.run().unwrap_or_else(|error| {
            if !reader_left(&error) {
                eprintln!("error: {error:#}");
            }
            ExitCode::from(2)
        })
    }
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Inspect(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Conformance(command) => command.run(),
            Self::Crossover(command) => command.run(),
            Self::Accept(command) => command.run(),
            Self::Soak(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Qualify(command) => command.run(),
            Self::Worker => Ok(worker::serve().map(|()| ExitCode::SUCCESS)?),
        }
    }
}

fn reader_left(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
