//! The physical GPUs that people have taken out of service.
//!
//! A cordon ends only when a person has uncordoned the GPU, and every partition has then passed a test.

use std::collections::BTreeSet;

use rocm_contract::cordon::Cordon;
use serde::{Deserialize, Serialize};

use crate::gpu::Gpu;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cordons(Vec<Held>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Held {
    cordon: Cordon,
    /// The unique ID and partition of each device that has passed since it was uncordoned.
    passed: BTreeSet<(Option<u64>, u32)>,
}

impl Cordons {
    pub fn at(&self, address: &str) -> Option<&Cordon> {
        self.iter().find(|cordon| cordon.address == address)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Cordon> {
        self.0.iter().map(|held| &held.cordon)
    }

    fn held_at(&mut self, address: &str) -> Option<&mut Held> {
        self.0
            .iter_mut()
            .find(|held| held.cordon.address == address)
    }

    /// Adds `cordon`, in place of any at its address.
    pub fn set(&mut self, cordon: Cordon) {
        self.remove(&cordon.address);
        let passed = BTreeSet::new();
        self.0.push(Held { cordon, passed });
        self.0
            .sort_by(|a, b| a.cordon.address.cmp(&b.cordon.address));
    }

    pub fn remove(&mut self, address: &str) {
        self.0.retain(|held| held.cordon.address != address);
    }

    /// Forgets every test so far. With no `user`, the cordon stands again.
    pub fn set_uncordoned(&mut self, address: &str, user: Option<String>) {
        if let Some(held) = self.held_at(address) {
            held.cordon.uncordoned_by = user;
            held.passed.clear();
        }
    }

    pub fn awaits_test(&self, gpu: &Gpu) -> bool {
        let cordon = self.at(&gpu.address);
        cordon.is_some_and(|cordon| cordon.uncordoned_by.is_some())
    }

    pub fn note_pass(&mut self, gpu: &Gpu) {
        if self.awaits_test(gpu)
            && let Some(held) = self.held_at(&gpu.address)
        {
            held.passed.insert((gpu.unique_id, gpu.partition));
        }
    }

    /// Ends the cordons whose `served` devices have all passed, and returns their addresses.
    pub fn end_passed(&mut self, served: &[&Gpu]) -> Vec<String> {
        let is_over = |held: &mut Held| {
            let mut devices = served
                .iter()
                .filter(|gpu| gpu.address == held.cordon.address);
            !held.passed.is_empty()
                && devices.all(|gpu| held.passed.contains(&(gpu.unique_id, gpu.partition)))
        };
        let ended = self.0.extract_if(.., is_over);
        ended.map(|held| held.cordon.address).collect()
    }

    /// A cordoned card that turns up in another slot is cordoned there too.
    pub fn follow_devices(&mut self, served: &[&Gpu]) {
        let mut moved = Vec::new();
        for Held { cordon, .. } in &mut self.0 {
            let is_its_card = |gpu: &&&Gpu| {
                cordon.unique_id.is_some() && gpu.chip().published_id() == cordon.unique_id
            };
            let its_devices = served.iter().filter(is_its_card);
            let places: Vec<&String> = its_devices
                .filter(|gpu| !gpu.lost)
                .map(|gpu| &gpu.address)
                .collect();
            if let Some(address) = places
                .first()
                .filter(|_| !places.contains(&&cordon.address))
            {
                moved.push(Cordon {
                    address: (*address).clone(),
                    ..cordon.clone()
                });
                cordon.unique_id = None;
            }
        }
        for cordon in moved {
            self.set(cordon);
        }
        for Held { cordon, .. } in &mut self.0 {
            let devices = served.iter().filter(|gpu| gpu.address == cordon.address);
            cordon.ids = devices.map(|gpu| gpu.id.clone()).collect();
        }
    }
}
