//! What is held against physical GPUs, and how it ends.
//!
//! A fault first has to await a test: one of the hardware's does once its cause has gone, and one for wrong answers
//! once a person asks. It ends when every partition has passed a test that began after that.

use std::collections::BTreeSet;

use rocm_contract::node;
use serde::{Deserialize, Serialize};

use crate::gpu::{Chip, Gpu};

const MAX_PUBLISHED: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    pub chip: Chip,
    /// The toolchain under which the GPU failed what it had passed. None for a fault of its health.
    pub failed_toolchain: Option<String>,
    pub cause: String,
    pub awaits_test: bool,
    pub passed_partitions: BTreeSet<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults(Vec<Fault>);

impl Fault {
    pub fn new(chip: Chip, failed_toolchain: Option<String>, cause: String) -> Self {
        Self {
            chip,
            failed_toolchain,
            cause,
            ..Self::default()
        }
    }

    pub fn from_published(published: &node::Fault) -> Self {
        let chip = Chip::from_published(&published.address, published.unique_id.as_deref());
        let toolchain = published.failed_toolchain.clone();
        Self::new(chip, toolchain, published.cause.clone())
    }

    pub fn is_of_hardware(&self) -> bool {
        self.failed_toolchain.is_none()
    }

    /// After wrong answers, no partition opens before all have passed.
    fn closes(&self, gpu: &Gpu) -> bool {
        let has_passed = self.is_of_hardware() && self.passed_partitions.contains(&gpu.partition);
        self.chip.has(gpu) && !has_passed
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.chip.is_same_as(&other.chip) && self.failed_toolchain == other.failed_toolchain
    }

    /// Forgets every test so far.
    pub fn start_over(&mut self) {
        self.awaits_test = false;
        self.passed_partitions.clear();
    }
}

impl Faults {
    /// Adds `fault`, in place of any like it.
    pub fn raise(&mut self, fault: Fault) {
        match self.0.iter_mut().find(|known| known.is_same_as(&fault)) {
            Some(known) => *known = fault,
            None => self.0.push(fault),
        }
    }

    pub fn add_if_new(&mut self, fault: Fault) {
        if !self.0.iter().any(|known| known.is_same_as(&fault)) {
            self.0.push(fault);
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Fault> {
        self.0.iter_mut()
    }

    pub fn closing<'a>(&'a self, gpu: &'a Gpu) -> impl Iterator<Item = &'a Fault> {
        self.0.iter().filter(|fault| fault.closes(gpu))
    }

    /// Ends the faults of GPUs whose `served` partitions have all passed.
    pub fn end_passed(&mut self, served: &[&Gpu]) {
        self.0.retain(|fault| {
            let partitions = || served.iter().filter(|gpu| fault.chip.has(gpu));
            let has_passed = |gpu: &&Gpu| fault.passed_partitions.contains(&gpu.partition);
            partitions().next().is_none() || !partitions().all(has_passed)
        });
    }

    /// Those of GPUs that are here come first.
    pub fn published(&self, gpus: &[Gpu]) -> Vec<node::Fault> {
        let publish = |fault: &Fault| {
            let closed = gpus.iter().filter(|gpu| fault.closes(gpu));
            node::Fault {
                address: fault.chip.address.clone(),
                unique_id: fault.chip.published_id(),
                ids: closed.map(|gpu| gpu.id.clone()).collect(),
                failed_toolchain: fault.failed_toolchain.clone(),
                cause: fault.cause.clone(),
            }
        };
        let mut published: Vec<node::Fault> = self.0.iter().map(publish).collect();
        published.sort_by_key(|fault| fault.ids.is_empty());
        published.truncate(MAX_PUBLISHED);
        published
    }
}
