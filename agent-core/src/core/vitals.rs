//! From readings of counters and links to warnings.

use std::collections::BTreeMap;

use rocm_contract::{
    history::Kind,
    vitals::{Vitals, Warning, warnings},
};

use super::Core;
use crate::{event::VitalsReading, gpu::Gpu, trends::Watch};

const MAX_WARNINGS: usize = 256;

impl Core {
    /// The latest readings, by PCI address. A GPU counts as throttled if it has been since the reading before.
    pub fn vitals(&self) -> BTreeMap<String, Vitals> {
        let with_address = |address: &String| {
            let mut vitals = self.reading_of(address)?.vitals;
            if vitals.throttled_periods.is_some() {
                vitals.throttled = self.watches.get(address).map(|watch| watch.is_throttled);
            }
            Some((address.clone(), vitals))
        };
        self.health.ras().keys().filter_map(with_address).collect()
    }

    pub(super) fn reading_of(&self, address: &str) -> Option<VitalsReading> {
        let ras = self.health.ras().get(address)?;
        let latest = self
            .watches
            .get(address)
            .and_then(|watch| watch.latest.clone());
        let mut reading = latest.unwrap_or_default();
        reading.vitals.errors = Some(ras.errors);
        reading.vitals.bad_pages = ras.bad_pages;
        Some(reading)
    }

    /// A card inherits no reading from the one that it replaces.
    pub(super) fn follow_watches(&mut self) {
        let mut earlier = std::mem::take(&mut self.watches);
        for gpu in self.state.gpus.iter().filter(|gpu| !gpu.lost) {
            let watch = earlier.remove(&gpu.address);
            let same = watch.filter(|watch| watch.unique_id == gpu.unique_id);
            self.watches
                .entry(gpu.address.clone())
                .or_insert_with(|| same.unwrap_or_else(|| Watch::of(gpu.unique_id)));
        }
    }

    pub(super) fn on_vitals(&mut self, readings: BTreeMap<String, VitalsReading>) {
        let peers = readings.values().filter_map(|one| one.vitals.xgmi_peers);
        // What is missing while a GPU is away is told as the loss of that GPU.
        if self.state.gpus.iter().all(|gpu| !gpu.lost) {
            self.state.xgmi_peers = peers.max();
        }
        for (address, reading) in readings {
            if let Some(watch) = self.watches.get_mut(&address) {
                watch.note(reading, self.now.uptime);
            }
        }
    }

    pub(super) fn update_warnings(&mut self) {
        for (address, watch) in &mut self.watches {
            if let Some(counted) = self.health.complete_reading(address) {
                watch.note_corrected(counted.errors.corrected, self.now.uptime);
            }
        }
        let mut chips: Vec<&Gpu> = self.state.eligible().collect();
        chips.dedup_by_key(|gpu| &gpu.address);
        let of_all = chips.iter().flat_map(|gpu| self.warnings_of(gpu, &chips));
        let now: Vec<Warning> = of_all.take(MAX_WARNINGS).collect();
        let before = std::mem::replace(&mut self.state.warnings, now.clone());
        for new in now.iter().filter(|warning| !before.contains(warning)) {
            self.note(&new.address, Kind::Warning, None, &new.message);
        }
    }

    fn warnings_of(&self, gpu: &Gpu, chips: &[&Gpu]) -> Vec<Warning> {
        let latest = |gpu: &Gpu| self.watches.get(&gpu.address)?.latest.as_ref();
        let alike = chips
            .iter()
            .filter(|other| other.model.platform.device_id == gpu.model.platform.device_id);
        let most_peers = alike
            .filter_map(|other| latest(other)?.vitals.xgmi_peers)
            .max();
        let vitals = self.reading_of(&gpu.address).unwrap_or_default().vitals;
        let trends = self.watches.get(&gpu.address).map(Watch::trends);
        let mut found = warnings(
            &gpu.address,
            &vitals,
            trends.unwrap_or_default(),
            most_peers.unwrap_or(0),
        );
        // What has not been read yet, as after a restart, has not ended.
        if latest(gpu).is_none() {
            let earlier = self.state.warnings.iter();
            let earlier: Vec<&Warning> = earlier.filter(|one| one.address == gpu.address).collect();
            found.retain(|warning| earlier.iter().all(|one| one.reason != warning.reason));
            found.splice(0..0, earlier.into_iter().cloned());
        }
        found
    }
}
