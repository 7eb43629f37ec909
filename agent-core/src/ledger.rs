//! Who holds which GPU: pods, probes and other processes. Partitions share a chip, so a holder of one is on all.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    event::{KfdProcess, Usage},
    gpu::Gpu,
    offers::DeviceId,
};

/// How long after Allocate a device is held whatever the kubelet lists, which may lag.
pub const ALLOCATION_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Ledger {
    pods: BTreeMap<DeviceId, PodHold>,
    /// By job: the IDs of the GPUs on which it may have processes.
    probes: BTreeMap<String, BTreeSet<String>>,
    /// Those that are no probe's.
    processes: Vec<KfdProcess>,
    doubt: Option<String>,
    /// The reading under way.
    asking: Option<Question>,
    /// When the last reading that was answered began.
    read_at: Option<Duration>,
    /// GPUs that a process held outside any pod at the last reading, which may have caught one as it ended.
    suspects: BTreeSet<String>,
    /// Those that were so held at the last two.
    strays: BTreeSet<String>,
}

#[derive(Debug, Default)]
struct PodHold {
    granted_at: Option<Duration>,
    /// Its container was refused its start, and runs nothing.
    is_waiting: bool,
}

#[derive(Debug)]
struct Question {
    asked_at: Duration,
    /// GPUs whose processes in the answer may be a probe's.
    probed: BTreeSet<String>,
}

impl Ledger {
    pub fn grant(&mut self, device: &DeviceId, now: Duration) {
        let hold = PodHold {
            granted_at: Some(now),
            is_waiting: false,
        };
        self.pods.insert(device.clone(), hold);
    }

    /// The pod keeps its device, but a probe may have it meanwhile: nothing else could open the GPU again.
    pub fn keep_waiting(&mut self, device: &DeviceId, now: Duration) {
        let hold = PodHold {
            granted_at: Some(now),
            is_waiting: true,
        };
        self.pods.insert(device.clone(), hold);
    }

    pub fn note_held(&mut self, device: DeviceId) {
        self.pods.entry(device).or_default();
    }

    pub fn pod_devices(&self) -> impl Iterator<Item = &DeviceId> {
        self.pods.keys()
    }

    /// Whether a pod has `device`, or it is too early to tell.
    pub fn may_be_held(&self, device: &DeviceId) -> bool {
        self.pods.contains_key(device) || self.read_at.is_none() || self.doubt.is_some()
    }

    pub fn give_to_probe(&mut self, job: &str, gpus: BTreeSet<String>) {
        if let Some(question) = &mut self.asking {
            question.probed.extend(gpus.clone());
        }
        self.probes.insert(job.to_owned(), gpus);
        self.probes.retain(|_, gpus| !gpus.is_empty());
    }

    pub fn probe_left(&mut self, job: &str, gpu: &str) {
        if let Some(gpus) = self.probes.get_mut(job) {
            gpus.remove(gpu);
        }
        self.probes.retain(|_, gpus| !gpus.is_empty());
    }

    pub fn gpus_of_probe(&self, job: &str) -> impl Iterator<Item = &String> {
        self.probes.get(job).into_iter().flatten()
    }

    pub fn has_probe_on(&self, gpu: &str) -> bool {
        self.probes.values().any(|gpus| gpus.contains(gpu))
    }

    /// When the next reading is due at this `pace`. None while one is under way.
    pub fn next_reading(&self, pace: Duration) -> Option<Duration> {
        let due = self.read_at.map_or(Duration::ZERO, |at| at + pace);
        self.asking.is_none().then_some(due)
    }

    pub fn begin_reading(&mut self, now: Duration) {
        self.asking = Some(Question {
            asked_at: now,
            probed: self.probes.values().flatten().cloned().collect(),
        });
    }

    /// When the reading under way began.
    pub fn asked_at(&self) -> Option<Duration> {
        Some(self.asking.as_ref()?.asked_at)
    }

    pub fn end_reading(&mut self, usage: Usage, gpus: &[Gpu]) {
        let Some(Question { asked_at, probed }) = self.asking.take() else {
            return;
        };
        self.read_at = Some(asked_at);
        self.doubt = usage.doubt;
        if self.doubt.is_none() {
            self.pods.retain(|device, hold| {
                let is_recent = hold
                    .granted_at
                    .is_some_and(|at| at + ALLOCATION_GRACE > asked_at);
                is_recent || usage.allocated.contains(device)
            });
        }
        for device in usage.allocated {
            self.note_held(device);
        }
        let probed = gpus.iter().filter(|gpu| probed.contains(&gpu.id));
        let probed: Vec<u32> = probed.filter_map(|gpu| gpu.kfd_id).collect();
        self.processes = usage.processes;
        self.processes
            .retain(|process| !probed.contains(&process.kfd_id));

        let suspects = self.held_outside_pods(gpus);
        self.strays = &suspects & &self.suspects;
        self.suspects = suspects;
    }

    fn held_outside_pods(&self, gpus: &[Gpu]) -> BTreeSet<String> {
        let is_so_held = |gpu: &&Gpu| {
            self.doubt.is_none()
                && self.processes_on(gpu).next().is_some()
                && self.pods.keys().all(|device| device.gpu() != gpu.id)
        };
        gpus.iter()
            .filter(is_so_held)
            .map(|gpu| gpu.id.clone())
            .collect()
    }

    pub fn read_at(&self) -> Option<Duration> {
        self.read_at
    }

    /// Why every GPU is taken to be in use.
    pub fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }

    fn processes_on<'a>(&'a self, gpu: &'a Gpu) -> impl Iterator<Item = &'a KfdProcess> {
        let processes = self.processes.iter();
        processes.filter(|process| gpu.kfd_id.is_none_or(|id| id == process.kfd_id))
    }

    /// The IDs of the GPUs on which a pod's container is running, or is about to.
    pub fn used_by_pods(&self) -> BTreeSet<&str> {
        let running = self.pods.iter().filter(|(_, hold)| !hold.is_waiting);
        running.map(|(device, _)| device.gpu()).collect()
    }

    /// Those of `gpus` on which a process that is no probe's has been seen.
    pub fn used_by_processes<'a>(&'a self, gpus: &'a [Gpu]) -> impl Iterator<Item = &'a Gpu> {
        let is_used = |gpu: &&Gpu| gpu.kfd_id.is_some() && self.processes_on(gpu).next().is_some();
        gpus.iter().filter(is_used)
    }

    /// Those of `gpus` that anything but a probe is using, or may be.
    pub fn busy<'a>(&self, gpus: &'a [Gpu]) -> Vec<&'a Gpu> {
        let is_unknown = self.read_at.is_none() || self.doubt.is_some();
        let of_pods = self.used_by_pods();
        let is_busy = |gpu: &&Gpu| {
            is_unknown
                || of_pods.contains(gpu.id.as_str())
                || self.processes_on(gpu).next().is_some()
        };
        gpus.iter().filter(is_busy).collect()
    }

    /// The GPUs that a process holds and that belong to no pod or probe.
    pub fn strays(&self) -> &BTreeSet<String> {
        &self.strays
    }

    /// Whether what a dead pod left behind still holds `gpu`.
    pub fn is_leaked(&self, gpu: &Gpu) -> bool {
        self.strays.contains(&gpu.id) && self.processes_on(gpu).any(|process| process.is_from_pod)
    }

    /// Whether a second look may show a stray process, or show a leak gone.
    pub fn needs_second_look(&self, gpus: &[Gpu]) -> bool {
        self.held_outside_pods(gpus) != self.strays || gpus.iter().any(|gpu| self.is_leaked(gpu))
    }
}

/// The IDs of every device that shares a chip with one of `ids`.
pub fn with_siblings<'a>(gpus: &'a [Gpu], ids: &BTreeSet<&str>) -> BTreeSet<&'a str> {
    let named = gpus.iter().filter(|gpu| ids.contains(gpu.id.as_str()));
    let addresses: BTreeSet<&String> = named.map(|gpu| &gpu.address).collect();
    let siblings = gpus.iter().filter(|gpu| addresses.contains(&gpu.address));
    siblings.map(|gpu| gpu.id.as_str()).collect()
}
