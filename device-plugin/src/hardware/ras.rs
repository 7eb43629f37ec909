//! Reading error counters, so that one GPU which hangs hides no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rocm_agent_core::RasReading;
use rocm_contract::vitals::BadPages;
use rocm_host::{Device, ErrorCounts, Inventory, PciAddress};

use super::survey::physical_gpus;
use crate::blocking::RepeatedRead;

/// How long one GPU may keep the others waiting.
const PATIENCE: Duration = Duration::from_secs(1);
/// The memory controller, which every GPU with RAS can count for.
const MEMORY_BLOCK: &str = "umc";

type Blocks = BTreeMap<String, io::Result<ErrorCounts>>;

struct Answer {
    /// Absent for a GPU that sleeps.
    blocks: Option<io::Result<Blocks>>,
    bad_pages: Option<BadPages>,
}

fn ask(root: &Path, device: &Device) -> Answer {
    Answer {
        blocks: (!rocm_host::is_asleep(root, device)).then(|| rocm_host::ras_blocks(root, device)),
        bad_pages: rocm_host::bad_pages(root, device),
    }
}

pub struct RasReader {
    root: PathBuf,
    pub node: Arc<Inventory>,
    all_at_once: RepeatedRead<BTreeMap<PciAddress, Answer>>,
    gpus: BTreeMap<PciAddress, Counters>,
}

#[derive(Default)]
struct Counters {
    read: RepeatedRead<Answer>,
    ever_read: BTreeSet<String>,
}

impl RasReader {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            node: Arc::default(),
            all_at_once: RepeatedRead::default(),
            gpus: BTreeMap::new(),
        }
    }

    /// One thread reads all GPUs. Only while that is slow does each get a thread of its own.
    pub async fn read(&mut self) -> BTreeMap<String, RasReading> {
        let (root, node) = (self.root.clone(), self.node.clone());
        let read_all = move || {
            let gpus = physical_gpus(&node).into_iter();
            gpus.map(|(address, device)| (address, ask(&root, device)))
                .collect()
        };
        let mut answers = self
            .all_at_once
            .next(PATIENCE, read_all)
            .await
            .unwrap_or_default();

        let mut readings = BTreeMap::new();
        for (address, device) in physical_gpus(&self.node) {
            let counters = self.gpus.entry(address).or_default();
            let mut answer = answers.remove(&address);
            if answer.is_none() {
                let (root, device) = (self.root.clone(), device.clone());
                let read = move || ask(&root, &device);
                answer = counters.read.next(PATIENCE, read).await;
            } else {
                // What an earlier read of its own may still bring is out of date.
                counters.read = RepeatedRead::default();
            }
            let reading = match answer {
                Some(answer) => counters.reading(answer),
                None => unreadable("a read has not returned".to_owned()),
            };
            readings.insert(address.to_string(), reading);
        }
        readings
    }
}

impl Counters {
    fn reading(&mut self, Answer { blocks, bad_pages }: Answer) -> RasReading {
        let counted = match blocks {
            Some(Ok(blocks)) => self.sum(blocks),
            Some(Err(error)) => unreadable(error.to_string()),
            None => RasReading {
                is_asleep: true,
                ..RasReading::default()
            },
        };
        RasReading {
            bad_pages,
            ..counted
        }
    }

    fn sum(&mut self, blocks: Blocks) -> RasReading {
        let mut sum = RasReading::default();
        for (block, counts) in blocks {
            match counts {
                Ok(counts) => {
                    sum.errors = sum.errors.plus(counts.into());
                    self.ever_read.insert(block);
                }
                // A driver may list a block that it has no way to query.
                Err(error)
                    if error.kind() == io::ErrorKind::InvalidInput
                        && block != MEMORY_BLOCK
                        && !self.ever_read.contains(&block) => {}
                Err(error) => sum.unreadable = Some(format!("{block}: {error}")),
            }
        }
        sum
    }
}

fn unreadable(why: String) -> RasReading {
    RasReading {
        unreadable: Some(why),
        ..RasReading::default()
    }
}
