//! From readings of the hardware to faults. What cannot be read is never taken for health.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rocm_contract::{node::Problem, vitals::BadPages};

use crate::{
    event::RasReading,
    faults::Fault,
    gpu::{Chip, Gpu},
    state::State,
};

/// How long a GPU's health may be unknown before it closes.
const SILENCE_LIMIT: Duration = Duration::from_mins(2);

/// The latest readings. Those of one GPU are kept by its PCI address.
#[derive(Debug, Default)]
pub struct Health {
    ras: BTreeMap<String, RasReading>,
    ras_unreadable_since: BTreeMap<String, Duration>,
    /// None until the exporter has answered or was found absent.
    exporter_unhealthy: Option<BTreeSet<String>>,
    scan_stuck_since: Option<Duration>,
    /// The addresses and partitions that have been present since the driver was loaded.
    seen: BTreeSet<(String, u32)>,
    scan_is_complete: bool,
}

impl Health {
    pub fn ras(&self) -> &BTreeMap<String, RasReading> {
        &self.ras
    }

    pub fn scan_is_stuck(&self) -> bool {
        self.scan_stuck_since.is_some()
    }

    /// A driver that is late at boot, or unloaded for an upgrade, is no fault of its GPUs.
    pub fn note_scan(&mut self, gpus: &[Gpu], driver_is_loaded: bool, is_complete: bool) {
        if !driver_is_loaded {
            self.seen.clear();
        }
        let present = gpus.iter().filter(|gpu| !gpu.lost);
        self.seen
            .extend(present.map(|gpu| (gpu.address.clone(), gpu.partition)));
        self.scan_is_complete = is_complete;
    }

    /// Like the other notes, it returns whether this is news.
    pub fn note_scan_stuck(&mut self, is_stuck: bool, now: Duration) -> bool {
        let was_stuck = self.scan_is_stuck();
        self.scan_stuck_since = is_stuck.then(|| self.scan_stuck_since.unwrap_or(now));
        was_stuck != is_stuck
    }

    pub fn note_ras(&mut self, mut readings: BTreeMap<String, RasReading>, now: Duration) -> bool {
        let mut unreadable_since = BTreeMap::new();
        for (address, reading) in &mut readings {
            if reading.unreadable.is_some() {
                let since = self.ras_unreadable_since.get(address).unwrap_or(&now);
                unreadable_since.insert(address.clone(), *since);
            }
            // A block that has fallen silent, or a GPU that sleeps, takes back none of its errors.
            if let Some(earlier) = self.ras.get(address).filter(|_| !is_complete(reading)) {
                let (errors, before) = (&mut reading.errors, earlier.errors);
                errors.uncorrectable = errors.uncorrectable.max(before.uncorrectable);
                errors.deferred = errors.deferred.max(before.deferred);
                errors.corrected = errors.corrected.max(before.corrected);
                reading.bad_pages = reading.bad_pages.or(earlier.bad_pages);
            }
        }
        self.ras_unreadable_since = unreadable_since;
        let is_news = self.ras != readings;
        self.ras = readings;
        is_news
    }

    pub fn note_exporter(&mut self, unhealthy: BTreeSet<String>) -> bool {
        let is_news = self.exporter_unhealthy.as_ref() != Some(&unhealthy);
        self.exporter_unhealthy = Some(unhealthy);
        is_news
    }

    /// When the next silence will have lasted too long.
    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        let silences = self.ras_unreadable_since.values();
        let ends = silences
            .chain(&self.scan_stuck_since)
            .map(|since| *since + SILENCE_LIMIT);
        ends.filter(|end| *end > now).min()
    }

    /// Raises a fault for each GPU that has a cause for one. Returns the GPUs whose cause has just gone.
    pub fn update_faults(&self, state: &mut State, now: Duration) -> Vec<Chip> {
        // The counters start again from zero with the driver.
        state.forgiven_errors.retain(|address, forgiven| {
            let reading = self.complete_reading(address);
            reading.is_none_or(|reading| reading.errors.uncorrectable >= *forgiven)
        });
        // Fewer bad pages are those of another card.
        state.forgiven_pages.retain(|address, forgiven| {
            let pages = self.ras.get(address).and_then(|reading| reading.bad_pages);
            pages.is_none_or(|pages| pages.total() >= *forgiven)
        });
        let raised: Vec<Fault> = state
            .eligible()
            .filter_map(|gpu| Some(Fault::new(gpu.chip(), None, self.cause(gpu, state, now)?)))
            .collect();

        let mut recovered = Vec::new();
        for fault in state.faults.iter_mut() {
            let is_raised = raised.iter().any(|new| new.chip.is_same_as(&fault.chip));
            if !fault.is_of_hardware() || is_raised {
                continue;
            }
            let partitions: Vec<&Gpu> = state
                .gpus
                .iter()
                .filter(|gpu| fault.chip.has(gpu))
                .collect();
            if partitions.is_empty() || partitions.iter().any(|gpu| gpu.lost) {
                fault.awaits_test = false;
            } else if !fault.awaits_test && partitions.iter().all(|gpu| self.is_heard_from(gpu)) {
                fault.awaits_test = true;
                recovered.push(fault.chip.clone());
            }
        }
        for fault in raised {
            state.faults.raise(fault);
        }
        recovered
    }

    /// Ignores the uncorrectable errors and bad pages that the GPU has had so far.
    pub fn forgive(&self, address: &str, state: &mut State) {
        let Some(reading) = self.ras.get(address) else {
            return;
        };
        let errors = reading.errors.uncorrectable;
        state.forgiven_errors.insert(address.to_owned(), errors);
        if let Some(pages) = reading.bad_pages.filter(|pages| pages.fault().is_some()) {
            state
                .forgiven_pages
                .insert(address.to_owned(), pages.total());
        }
    }

    pub fn complete_reading(&self, address: &str) -> Option<&RasReading> {
        self.ras.get(address).filter(|reading| is_complete(reading))
    }

    /// A GPU that sleeps may be tested, which wakes it and has its counters read.
    fn is_heard_from(&self, gpu: &Gpu) -> bool {
        let reading = self.ras.get(&gpu.address);
        reading.is_some_and(|reading| reading.unreadable.is_none())
            && self.exporter_unhealthy.is_some()
            && !self.scan_is_stuck()
    }

    fn cause(&self, gpu: &Gpu, state: &State, now: Duration) -> Option<String> {
        let address = &gpu.address;
        if gpu.lost {
            let was_here = self.seen.contains(&(address.clone(), gpu.partition));
            return (was_here && self.scan_is_complete)
                .then(|| "the GPU disappeared from the driver's topology".to_owned());
        }
        let reading = self.ras.get(address);
        let errors = reading.map_or(0, |ras| ras.errors.uncorrectable);
        let is_new = |pages: &BadPages| state.forgiven_pages.get(address) < Some(&pages.total());
        let pages = reading.and_then(|ras| ras.bad_pages).filter(is_new);
        let forgiven = state.forgiven_errors.get(address).copied().unwrap_or(0);
        let is_too_long = |since: &Duration| now >= *since + SILENCE_LIMIT;
        if errors > forgiven {
            Some(format!(
                "RAS counts {errors} uncorrectable errors, which only reloading the driver or a reboot clears; \
                 to ignore the errors so far and test the GPU again, run kubectl rocm retest with --gpu"
            ))
        } else if let Some(cause) = pages.and_then(BadPages::fault) {
            Some(cause)
        } else if self
            .exporter_unhealthy
            .iter()
            .any(|all| all.contains(address))
        {
            Some("AMD's metrics exporter reports the GPU unhealthy".to_owned())
        } else if self
            .ras_unreadable_since
            .get(address)
            .is_some_and(is_too_long)
        {
            Some("its RAS counters could not be read for two minutes".to_owned())
        } else if self.scan_stuck_since.as_ref().is_some_and(is_too_long) {
            Some("the driver's topology could not be read for two minutes".to_owned())
        } else {
            None
        }
    }

    pub fn problems(&self, state: &State) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.scan_is_stuck() {
            let message = "a read of sysfs has not returned; a GPU may be hung";
            problems.push(Problem::new("SysfsStuck", message));
        }
        for (address, reading) in &self.ras {
            if state.eligible().all(|gpu| gpu.address != *address) {
                continue;
            }
            if let Some(why) = &reading.unreadable {
                let message = format!("the RAS counters of {address} cannot be read: {why}");
                problems.push(Problem::new("HealthUnreadable", message));
            }
        }
        problems
    }
}

fn is_complete(reading: &RasReading) -> bool {
    reading.unreadable.is_none() && !reading.is_asleep
}

/// Why `gpu`'s hardware cannot be trusted, if it cannot.
pub fn hardware_fault(gpu: &Gpu, state: &State) -> Option<String> {
    match state
        .faults
        .closing(gpu)
        .find(|fault| fault.is_of_hardware())
    {
        Some(fault) if fault.awaits_test => Some(format!(
            "waiting for a passing test, since earlier {}",
            fault.cause
        )),
        Some(fault) => Some(fault.cause.clone()),
        None if gpu.lost => Some("the GPU is not in the driver's topology".to_owned()),
        None => None,
    }
}
