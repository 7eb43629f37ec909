//! The real program, on generated sysfs, against a mock kubelet, exporter and API server.
#![allow(clippy::unwrap_used)]

mod allocation;
mod cluster;
mod discovery;
mod dra;
mod health;
mod incident;
mod kubelet;
mod no_gpu;
mod probing;
mod restarts;
mod store;
mod stuck;
mod support;
