//! The crate through its public functions, on generated trees.
#![allow(clippy::unwrap_used)]

mod identity;
mod installs;
mod live;
mod partitions;
mod scan;
mod support;
mod vitals;
mod wheels;
