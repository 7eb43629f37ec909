use std::process::ExitCode;

use clap::Parser;
use rocm_probe::commands::Cli;

fn main() -> ExitCode {
    Cli::parse().run()
}
