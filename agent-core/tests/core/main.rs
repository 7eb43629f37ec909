//! The core through its events and effects, with every adapter played by `rig`.
#![allow(clippy::unwrap_used)]

mod blame;
mod claims;
mod compilers;
mod cordons;
mod fixtures;
mod health;
mod history;
mod holders;
mod intake;
mod inventory;
mod links;
mod model;
mod offers;
mod placement;
mod restarts;
mod reviews;
mod rig;
mod schedule;
mod separation;
mod size;
mod slices;
mod soaks;
mod warnings;
