//! The names under which GPUs are served through Dynamic Resource Allocation.

/// The driver, and the DeviceClass that the chart installs. They are AMD's names, so that its users' claims work.
pub const DRIVER: &str = "gpu.amd.com";
