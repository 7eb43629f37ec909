//! What the agent was started with.

use jiff::SignedDuration;
use rocm_contract::node::Mode;

use crate::{inventory::Selection, offers::Offering};

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    /// How many people an approval takes.
    pub required_reviews: usize,
    /// Whether there is an API server to hear from.
    pub in_cluster: bool,
    pub selection: Selection,
    pub offering: Offering,
    /// The age at which evidence is gathered again. Zero means never.
    pub retest_interval: SignedDuration,
    /// The suite that this agent's probe runs. Evidence from an earlier one is gathered again.
    pub suite_version: u32,
    /// How many physical GPUs a full node keeps from new pods to test a new toolchain on them.
    pub withhold: usize,
}
