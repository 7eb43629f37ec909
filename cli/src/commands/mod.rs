//! The command line. Each command has a module, with its arguments and its reading, asking and writing.

mod acknowledge;
mod approve;
mod bundle;
mod completion;
mod cordon;
mod decision;
mod diff;
mod doctor;
mod explain;
mod history;
mod image;
mod matrix;
mod retest;
mod revoke;
mod status;
mod targets;

use std::io::{self, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{connection::Connection, output::Output};

/// Review AMD GPUs' device/compiler combinations, and see why a GPU is closed.
#[derive(Debug, Parser)]
#[command(name = "kubectl-rocm", bin_name = "kubectl rocm", version)]
#[command(
    after_help = "Exit status: 0 success, 1 a review was refused or a GPU failed, 2 wrong usage or unreadable input."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Show the test results and the verdict of every platform with every toolchain.
    Matrix(matrix::Args),
    /// Approve combinations, which opens the GPUs that have passed them.
    Approve(approve::Args),
    /// Revoke combinations. Their GPUs close to new pods; running pods go on.
    Revoke(decision::Args),
    /// Say why a node's GPUs are closed or a pod or a job is waiting, and what would change that.
    Explain(explain::Args),
    /// Show the ROCm and the GPU code in an image, and where it may run. It runs nothing in the image.
    Image(image::Args),
    /// Compare two nodes or fingerprints, or one with the nearest approved combination.
    Diff(diff::Args),
    /// Keep a node's GPUs from new pods until they have been tested again.
    Retest(retest::Args),
    /// Take one GPU out of service. A job that is running on it goes on.
    Cordon(cordon::CordonArgs),
    /// Put a cordoned GPU back in service, once it has passed a test.
    Uncordon(cordon::UncordonArgs),
    /// Show a node's tests, faults and pods by GPU, and what people have done to it.
    History(history::Args),
    /// Write one archive for a vendor or a bug report.
    Bundle(bundle::Args),
    /// Take a node's present state as its new baseline, which clears its drift. It opens no GPU.
    Acknowledge(acknowledge::Args),
    /// Show the state of the whole cluster and what needs attention. In audit mode, show what enforce mode would close.
    Status(Output),
    /// Check that the cluster has what rocm-contract needs, before or after installing it.
    ///
    /// It changes nothing. Before an install, --namespace names the namespace that you will install in, which is
    /// otherwise rocm-contract. It exits with 1 if a check fails, and with 2 if one could not be made.
    Doctor(Output),
    /// Print a completion script for kubectl-rocm.
    ///
    /// To complete "kubectl rocm" itself, put a link to this program named kubectl_complete-rocm on PATH.
    Completion(completion::Args),
}

pub async fn run(cli: Cli) -> Result<()> {
    let connection = &cli.connection;
    let text = match &cli.command {
        Command::Matrix(args) => matrix::run(connection, args).await?,
        Command::Approve(args) => approve::run(connection, args).await?,
        Command::Revoke(args) => revoke::run(connection, args).await?,
        Command::Explain(args) => explain::run(connection, args).await?,
        Command::Image(args) => Box::pin(image::run(connection, args)).await?,
        Command::Diff(args) => diff::run(connection, args).await?,
        Command::Retest(args) => Box::pin(retest::run(connection, args)).await?,
        Command::Cordon(args) => Box::pin(cordon::cordon(connection, args)).await?,
        Command::Uncordon(args) => Box::pin(cordon::uncordon(connection, args)).await?,
        Command::History(args) => history::run(connection, args).await?,
        Command::Bundle(args) => Box::pin(bundle::run(connection, args)).await?,
        Command::Acknowledge(args) => acknowledge::run(connection, args).await?,
        Command::Status(output) => Box::pin(status::run(connection, output)).await?,
        Command::Doctor(output) => Box::pin(doctor::run(connection, output)).await?,
        Command::Completion(args) => completion::run(Cli::command(), args)?,
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}
