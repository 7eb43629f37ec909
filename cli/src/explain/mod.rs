//! Why something is as it is, and the command that would change it.

mod closed;
mod coverage;
mod namespace;
mod node;
mod pod;
mod reported;
mod scheduling;
mod trial;
mod workload;

pub(crate) use self::node::is_behind;
pub(crate) use self::scheduling::accepts_but_for_platform;
pub use self::{
    namespace::{leave_to_reviewers, needs_trial, pod_in_namespace},
    node::{node, node_under},
    pod::pod,
    trial::{Trial, trial_pod},
    workload::Workload,
};
