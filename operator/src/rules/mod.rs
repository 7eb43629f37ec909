//! The operator's decisions, as plain functions.

pub mod admission;
pub mod authority;
pub mod claims;
pub mod course;
pub mod fleet;
pub mod images;
pub mod incident;
pub mod labelling;
pub mod no_gpu;
pub mod node;
pub mod pending;
pub mod policy;
pub mod probe_pod;
pub mod probe_queue;
pub mod refusal;
pub mod reviews;
pub mod runtime;
pub mod status;
pub mod steer;
pub mod terms;
pub mod toolchains;
pub mod workload;
