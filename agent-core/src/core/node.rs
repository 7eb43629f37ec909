//! What the node itself tells: its GPUs, their health and who is using them.

use std::time::Duration;

use rocm_contract::identity::HOST_TOOLCHAIN;

use super::{Core, ScanNotes};
use crate::{
    compilers,
    effect::Effect,
    event::{Scan, Usage},
    gpu::{Chip, Gpu},
    inventory, results,
    state::Due,
};

/// How often usage is read: while something waits on it, while pods hold GPUs, and otherwise.
const BUSY_PACE: Duration = Duration::from_secs(2);
const IN_USE_PACE: Duration = Duration::from_secs(10);
const IDLE_PACE: Duration = Duration::from_mins(1);

impl Core {
    pub(super) fn on_scan(&mut self, scan: Scan) {
        let state = &mut self.state;
        let gpus = inventory::merge(&state.gpus, scan.gpus, &self.settings.selection);
        let reflashed: Vec<Chip> = gpus
            .iter()
            .filter(|gpu| inventory::has_new_firmware(gpu, &state.gpus))
            .map(Gpu::chip)
            .collect();
        state.gpus = gpus;
        state.driver = scan.driver;
        match scan.host_toolchain {
            Some(toolchain) => state
                .toolchains
                .insert(HOST_TOOLCHAIN.to_owned(), toolchain),
            None => state.toolchains.remove(HOST_TOOLCHAIN),
        };
        compilers::note_build(state, HOST_TOOLCHAIN, scan.host_compiler_build);
        results::follow_devices(state);
        self.health
            .note_scan(&state.gpus, scan.driver_is_loaded, scan.is_complete);
        self.health.note_ras(scan.ras, self.now.uptime);
        self.scan = Some(ScanNotes {
            problems: scan.problems,
            device_group_id: scan.device_group_id,
            render_group_ids: scan.render_group_ids,
            attachments: scan.attachments,
        });
        self.book_claimed_devices();
        self.follow_cards(&scan.serial_numbers);
        self.follow_watches();
        for chip in &reflashed {
            self.call_for_test(chip, Due::NewFirmware);
        }
    }

    pub(super) fn update_faults(&mut self) {
        for chip in self.health.update_faults(&mut self.state, self.now.uptime) {
            self.call_for_test(&chip, Due::Routine);
        }
    }

    /// Has every test of `chip` repeated, those that are under way too.
    pub(super) fn call_for_test(&mut self, chip: &Chip, due: Due) {
        for gpu in self.state.gpus.iter().filter(|gpu| chip.has(gpu)) {
            for result in &mut self.state.results {
                if result.is_of(gpu) {
                    result.due = result.due.max(Some(due));
                }
            }
        }
        for job in self.probes.jobs.values_mut() {
            for gpu in job
                .gpus
                .iter()
                .chain(&job.peers)
                .filter(|gpu| chip.has(gpu))
            {
                let earlier = job.overtaken.entry(gpu.id.clone()).or_insert(due);
                *earlier = due.max(*earlier);
            }
        }
        // An earlier probe that learnt nothing must neither delay this one nor end its hold.
        if due > Due::Routine {
            self.probes.backoffs.clear();
        }
    }

    pub(super) fn on_usage(&mut self, mut usage: Usage) {
        self.follow_claims(&mut usage);
        let pods = std::mem::take(&mut usage.pods);
        self.ledger.end_reading(usage, &self.state.gpus);
        self.note_pods(&pods);
        let unstarted = &mut self.state.unstarted;
        unstarted.retain(|device| self.ledger.may_be_held(device));
        // A kubelet that admits a pod again from its checkpoint, as after a reboot, calls no Allocate.
        let in_use = self.ledger.used_by_pods();
        let mut in_use: Vec<String> = in_use.into_iter().map(str::to_owned).collect();
        // A job that no pod runs may have started on another partition, and needs the chip's memory too.
        let of_processes = self.ledger.used_by_processes(&self.state.gpus);
        in_use.extend(of_processes.map(|gpu| gpu.id.clone()));
        self.take_back(&in_use);
    }

    /// Returns when the next reading is due.
    pub(super) fn read_usage_when_due(&mut self) -> Option<Duration> {
        let due = self.ledger.next_reading(self.usage_pace())?;
        if due > self.now.uptime {
            return Some(due);
        }
        self.ledger.begin_reading(self.now.uptime);
        self.effects.push(Effect::ReadUsage);
        None
    }

    fn usage_pace(&self) -> Duration {
        let mut backlogs = self.probes.backlogs.iter();
        let is_awaited = backlogs.any(|backlog| !self.is_paused(&backlog.target))
            || !self.probes.jobs.is_empty()
            || !self.held_under_other_names().is_empty()
            || self.ledger.needs_second_look(&self.state.gpus);
        if !self.unnoted.starts.is_empty() {
            // A short job could be gone, and nameless, by the next regular reading.
            Duration::ZERO
        } else if is_awaited {
            BUSY_PACE
        } else if self.ledger.pod_devices().next().is_some() {
            IN_USE_PACE
        } else {
            IDLE_PACE
        }
    }
}
