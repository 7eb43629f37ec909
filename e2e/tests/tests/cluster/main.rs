//! These need a cluster from `make up`, so plain `cargo test` passes them over. `make test-cluster` runs them.

mod admission;
mod chaos;
mod chart;
mod drift;
mod faults;
mod gate;
mod images;
mod incident;
mod plugin;
mod reviews;
mod roles;
mod toolchains;
mod whole_gpu;

/// It is in the registry and has no ROCm, so it may have any approved GPU.
const BUSYBOX: &str = "10.200.0.1:5000/busybox:e2e";
const HIP_6_3: &str = "6.3.42134";
const HIP_6_0: &str = "6.0.32831";
