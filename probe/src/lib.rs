//! Checks that a GPU and its compiler compute right answers.
//!
//! Each module uses only those after it: [`commands`], [`record`], `runner`, `worker`, [`crossover`], [`suite`] and
//! `machine`. GPU libraries are loaded only in a worker, through `rocm-gpu`.
// Sizes here are small, and references convert them all the time. Math reads best as math writes it.
#![allow(
    clippy::cast_possible_truncation,
    clippy::cast_possible_wrap,
    clippy::cast_precision_loss,
    clippy::cast_sign_loss,
    clippy::many_single_char_names
)]
#![forbid(unsafe_code)]

pub mod commands;
pub mod crossover;
mod machine;
pub mod record;
mod runner;
pub mod suite;
mod worker;

/// The command line, for generating its reference.
pub fn command() -> clap::Command {
    <commands::Cli as clap::CommandFactory>::command()
}
