//! Reading links, throttling and the kernel's log. None of it closes a GPU, so one that hangs may hold up the rest.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use rocm_agent_core::VitalsReading;
use rocm_contract::vitals::Vitals;
use rocm_daemon::lock;
use rocm_host::{Inventory, KernelLog};

use super::survey::physical_gpus;
use crate::blocking::RepeatedRead;

const PATIENCE: Duration = Duration::from_secs(5);

/// By PCI address.
type Readings = BTreeMap<String, VitalsReading>;

pub struct VitalsReader {
    root: PathBuf,
    log: Arc<Mutex<Option<KernelLog>>>,
    read: RepeatedRead<Readings>,
}

impl VitalsReader {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            log: Arc::default(),
            read: RepeatedRead::default(),
        }
    }

    pub async fn read(&mut self, node: Arc<Inventory>) -> Option<Readings> {
        let (root, log) = (self.root.clone(), self.log.clone());
        let read = move || read_all(&root, &node, &mut lock(&log));
        self.read.next(PATIENCE, read).await
    }
}

fn read_all(root: &Path, node: &Inventory, log: &mut Option<KernelLog>) -> Readings {
    if log.is_none() && !node.devices.is_empty() {
        *log = KernelLog::open(root).ok();
    }
    if let Some(log) = log {
        log.catch_up();
    }
    let xgmi_peers = rocm_host::xgmi_peers(root, &node.devices);
    let reading = |(address, device)| {
        let reading = VitalsReading {
            vitals: Vitals {
                xgmi_peers: xgmi_peers.get(&address).copied(),
                resets: log.as_ref().map(|log| log.resets(address)),
                ..rocm_host::vitals(root, device)
            },
            kernel_log: log.iter().flat_map(|log| log.lines(address)).collect(),
        };
        (address.to_string(), reading)
    };
    physical_gpus(node).into_iter().map(reading).collect()
}
