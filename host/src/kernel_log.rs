//! What the kernel's log says of each AMD GPU. No file counts resets, and KFD's events would have to be read through a
//! `/dev/kfd` that is held open, which keeps the driver from being unloaded.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    io::{self, BufRead, BufReader},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use rocm_contract::text::clip;

use crate::PciAddress;

const KEPT_LINES: usize = 8;
const MAX_LINE: usize = 160;
/// Each read gives one whole record, or fails.
const BUFFER_BYTES: usize = 16 << 10;
const WARNING: u32 = 4;
/// Higher priorities are of other facilities, which any program can write to.
const LAST_KERNEL_PRIORITY: u32 = 7;

pub struct KernelLog {
    records: BufReader<File>,
    gpus: BTreeMap<PciAddress, GpuLog>,
}

#[derive(Default)]
struct GpuLog {
    resets: u32,
    lines: VecDeque<String>,
}

impl KernelLog {
    /// It starts at the oldest record that the kernel still has.
    pub fn open(root: &Path) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(root.join("dev/kmsg"))?;
        Ok(Self {
            records: BufReader::with_capacity(BUFFER_BYTES, file),
            gpus: BTreeMap::new(),
        })
    }

    /// Reads what has been logged since the last call.
    pub fn catch_up(&mut self) {
        loop {
            let mut record = Vec::new();
            match self.records.read_until(b'\n', &mut record) {
                Ok(1..) => _ = self.take(&String::from_utf8_lossy(&record)),
                // Records were overwritten, and the next read gives the oldest that is left.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Ok(0) | Err(_) => return,
            }
        }
    }

    /// Since the driver took the GPU on.
    pub fn resets(&self, gpu: PciAddress) -> u32 {
        self.gpus.get(&gpu).map_or(0, |log| log.resets)
    }

    /// The last warnings, errors and resets, each behind its seconds since boot.
    pub fn lines(&self, gpu: PciAddress) -> Vec<String> {
        let log = self.gpus.get(&gpu);
        log.iter().flat_map(|log| &log.lines).cloned().collect()
    }

    /// A record reads `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT`.
    fn take(&mut self, record: &str) -> Option<()> {
        let (header, text) = record.split_once(';')?;
        let mut fields = header.split(',');
        let priority = fields.next()?.parse::<u32>().ok();
        let priority = priority.filter(|priority| *priority <= LAST_KERNEL_PRIORITY)?;
        let seconds = fields.nth(1)?.parse::<u64>().ok()? / 1_000_000;
        if let Some((_, rest)) = text.split_once("Initialized amdgpu ") {
            let address = rest
                .split(' ')
                .find_map(|word| word.parse::<PciAddress>().ok())?;
            self.gpus.remove(&address);
            return Some(());
        }
        let (address, message) = text.strip_prefix("amdgpu ")?.split_once(": ")?;
        let reset = message
            .split_once("GPU reset(")
            .and_then(|(_, rest)| rest.split_once(')')?.0.parse::<u32>().ok());
        if reset.is_none() && priority > WARNING {
            return None;
        }
        let log = self.gpus.entry(address.parse().ok()?).or_default();
        log.resets = reset.unwrap_or(log.resets);
        if log.lines.len() == KEPT_LINES {
            log.lines.pop_front();
        }
        log.lines
            .push_back(clip(&format!("[{seconds}] {message}"), MAX_LINE));
        Some(())
    }
}
