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
use rocm_host::{ChangeToken, Inventory, KernelLog, PciAddress};

use super::{PULSES_PER_EVERYTHING, PULSES_PER_VITALS, survey::physical_gpus};
use crate::blocking::RepeatedRead;

const PATIENCE: Duration = Duration::from_secs(5);
/// A link's file that could not be read is tried again after this many readings.
const READINGS_PER_PEER_COUNT: u32 = PULSES_PER_EVERYTHING / PULSES_PER_VITALS;

/// By PCI address.
type Readings = BTreeMap<String, VitalsReading>;

pub struct VitalsReader {
    root: PathBuf,
    kept: Arc<Mutex<Kept>>,
    read: RepeatedRead<Readings>,
}

/// What one reading leaves for the next.
#[derive(Default)]
struct Kept {
    log: Option<KernelLog>,
    peers: Option<XgmiPeers>,
}

/// KFD's links are hundreds of files, and change only with its topology.
struct XgmiPeers {
    token: ChangeToken,
    node: Arc<Inventory>,
    readings: u32,
    counts: BTreeMap<PciAddress, u32>,
}

impl XgmiPeers {
    fn read(root: &Path, node: &Arc<Inventory>, last: Option<Self>) -> Self {
        let token = rocm_host::topology_token(root);
        let is_current = |last: &Self| {
            last.token == token && last.node == *node && last.readings < READINGS_PER_PEER_COUNT
        };
        let mut peers = last.filter(is_current).unwrap_or_else(|| Self {
            token,
            node: node.clone(),
            readings: 0,
            counts: rocm_host::xgmi_peers(root, &node.devices),
        });
        peers.readings += 1;
        peers
    }
}

impl VitalsReader {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            kept: Arc::default(),
            read: RepeatedRead::default(),
        }
    }

    pub async fn read(&mut self, node: Arc<Inventory>) -> Option<Readings> {
        let (root, kept) = (self.root.clone(), self.kept.clone());
        let read = move || read_all(&root, &node, &mut lock(&kept));
        self.read.next(PATIENCE, read).await
    }
}

fn read_all(root: &Path, node: &Arc<Inventory>, Kept { log, peers }: &mut Kept) -> Readings {
    if log.is_none() && !node.devices.is_empty() {
        *log = KernelLog::open(root).ok();
    }
    if let Some(log) = log {
        log.catch_up();
    }
    let last = peers.take();
    let peers = peers.insert(XgmiPeers::read(root, node, last));
    let reading = |(address, device)| {
        let reading = VitalsReading {
            vitals: Vitals {
                xgmi_peers: peers.counts.get(&address).copied(),
                resets: log.as_ref().map(|log| log.resets(address)),
                ..rocm_host::vitals(root, device)
            },
            kernel_log: log.iter().flat_map(|log| log.lines(address)).collect(),
        };
        (address.to_string(), reading)
    };
    physical_gpus(node).into_iter().map(reading).collect()
}
