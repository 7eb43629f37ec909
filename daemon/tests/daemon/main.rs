#![allow(clippy::unwrap_used)]

mod listen;
mod metrics;
mod reviews;
