//! Waiting for a probe's VRAM to come back. The driver frees and wipes it only after the process has let go of its lock.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use rocm_agent_core::ProbeJob;
use tokio::time::Instant;

use crate::{blocking::RepeatedRead, options::Options};

/// What the driver's own use may have grown by.
const SLACK_BYTES: u64 = 64 << 20;
/// Past this, the memory is taken to be another process's.
const PATIENCE: Duration = Duration::from_secs(10);
const READ_PATIENCE: Duration = Duration::from_millis(500);

/// By GPU ID: the bytes in use on its physical GPU, where they can be read.
type Used = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Vram {
    /// By GPU ID.
    counters: BTreeMap<String, PathBuf>,
    before: Used,
    /// By GPU ID: when the probe's last process on it was seen to have ended.
    ended_at: BTreeMap<String, Instant>,
    read: RepeatedRead<Used>,
}

impl Vram {
    /// Notes what is in use before the job starts. Reading that wakes no GPU.
    pub async fn before(options: &Options, job: &ProbeJob) -> Self {
        let counters = job.devices().map(|gpu| {
            let file = format!("/sys/bus/pci/devices/{}/mem_info_vram_used", gpu.address);
            (gpu.id.clone(), options.on_host(file))
        });
        let mut vram = Self {
            counters: counters.collect(),
            ..Self::default()
        };
        vram.before = vram.used().await;
        vram
    }

    async fn used(&mut self) -> Used {
        let counters = self.counters.clone();
        let read = |(gpu, file)| Some((gpu, fs::read_to_string(file).ok()?.trim().parse().ok()?));
        let read_all = move || counters.into_iter().filter_map(read).collect();
        let used = self.read.next(READ_PATIENCE, read_all).await;
        used.unwrap_or_default()
    }

    /// Of the GPUs on which the probe's processes have `ended`, those whose memory is still worth waiting for.
    pub async fn still_taken(&mut self, ended: impl Iterator<Item = &String>) -> Vec<String> {
        let (used, now) = (self.used().await, Instant::now());
        let is_taken = |gpu: &&String| {
            let ended_at = *self.ended_at.entry((*gpu).clone()).or_insert(now);
            let both = self.before.get(*gpu).zip(used.get(*gpu));
            now < ended_at + PATIENCE
                && both.is_some_and(|(before, used)| used.saturating_sub(*before) > SLACK_BYTES)
        };
        ended.filter(is_taken).cloned().collect()
    }
}
