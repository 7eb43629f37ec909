//! The chart on other people's clusters. `make test-platforms` starts one with every trait that `e2e/cluster` has.

mod amd_operator;
mod helm_test;
mod no_gpu;
mod swap;
mod traits;

/// The operator has no IPv4 address here, and so cannot read the registry. Pods with this image run where we only warn.
const BUSYBOX: &str = "localhost/busybox:e2e";
const HELM_TEST: &str = "helm test rocm-contract -n rocm-contract --logs";
