//! A node's files, wherever they are, and all that a report takes from them.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use rocm_contract::vitals::{Errors, Vitals};
use rocm_host::{
    Device, ErrorCounts, Files, Inventory, KernelLog, Link, PciAddress, Sensors,
    installs::{self, DiscoveryError, Install, NamedPath, Overrides},
};

use crate::snapshot::{Archive, Recorder, SnapshotError};

/// A node's files, and the settings under which its ROCm is found and run.
pub struct Root {
    files: Box<dyn Files>,
    /// Absent for a snapshot, which does not hold the kernel's log.
    folder: Option<PathBuf>,
    named: Vec<NamedPath>,
    /// The first named path is this run's own, and not one that a snapshot recorded.
    insists_on_first: bool,
    overrides: Overrides,
}

pub struct NodeFacts {
    pub node: Inventory,
    pub links: Vec<Link>,
    pub health: BTreeMap<PciAddress, Health>,
    pub installs: Vec<Install>,
    pub overrides: Overrides,
}

pub struct Health {
    pub ras: io::Result<BTreeMap<String, ErrorCounts>>,
    pub sensors: Sensors,
    pub vitals: Vitals,
    pub is_asleep: bool,
}

impl Health {
    fn read(files: &dyn Files, device: &Device, xgmi_peers: Option<u32>) -> Self {
        let is_asleep = rocm_host::is_asleep(files, device);
        let (ras, sensors) = if is_asleep {
            (Ok(BTreeMap::new()), Sensors::default())
        } else {
            (
                rocm_host::ras(files, device),
                rocm_host::sensors(files, device),
            )
        };
        let errors = ras
            .iter()
            .flatten()
            .map(|(_, counts)| Errors::from(*counts));
        let vitals = Vitals {
            errors: errors.reduce(Errors::plus),
            bad_pages: rocm_host::bad_pages(files, device),
            xgmi_peers,
            ..rocm_host::vitals(files, device)
        };
        Self {
            ras,
            sensors,
            vitals,
            is_asleep,
        }
    }
}

impl Root {
    /// `path` is a folder or a snapshot. `rocm_path` lies inside it.
    pub fn open(path: &Path, rocm_path: Option<&Path>) -> Result<Self, SnapshotError> {
        if path.metadata()?.is_dir() {
            return Ok(Self {
                named: installs::paths_for_jobs(path, rocm_path),
                insists_on_first: true,
                files: Box::new(path.to_owned()),
                folder: Some(path.to_owned()),
                overrides: installs::overrides_in_env(),
            });
        }
        // A snapshot brings the environment of the machine that made it, and this one's does not apply.
        let archive = Archive::open(path)?;
        let mut named = installs::named_paths(rocm_path);
        named.truncate(rocm_path.iter().count());
        named.extend(archive.named_paths());
        Ok(Self {
            named,
            insists_on_first: rocm_path.is_some(),
            overrides: archive.overrides(),
            files: Box::new(archive),
            folder: None,
        })
    }

    pub fn read(&self) -> Result<NodeFacts, DiscoveryError> {
        let mut facts = self.read_through(&*self.files)?;
        if let Some(Ok(mut log)) = self.folder.as_deref().map(KernelLog::open) {
            log.catch_up();
            for (address, health) in &mut facts.health {
                health.vitals.resets = Some(log.resets(*address));
            }
        }
        if self.insists_on_first {
            installs::require_usable(&self.named, &facts.installs)?;
        }
        Ok(facts)
    }

    /// Reads the node, and keeps all that was read. `user` is a name to leave out, beside those of home folders.
    pub fn snapshot(&self, user: Option<&str>) -> Result<(NodeFacts, Archive), DiscoveryError> {
        let recorder = Recorder::new(&*self.files);
        let facts = self.read_through(&recorder)?;
        Ok((facts, recorder.finish(&self.named, &self.overrides, user)))
    }

    fn read_through(&self, files: &dyn Files) -> Result<NodeFacts, DiscoveryError> {
        let installs = installs::discover(files, &self.named)?;
        let node = rocm_host::scan(files);
        let mut health = BTreeMap::new();
        let xgmi_peers = rocm_host::xgmi_peers(files, &node.devices);
        for device in &node.devices {
            let address = device.gpu.pci_address;
            let read = || Health::read(files, device, xgmi_peers.get(&address).copied());
            health.entry(address).or_insert_with(read);
        }
        Ok(NodeFacts {
            links: rocm_host::links(files, &node.devices),
            node,
            health,
            installs,
            overrides: self.overrides.clone(),
        })
    }
}

impl NodeFacts {
    /// Puts an install of this machine before the node's own, to see what it would give with the node's GPUs.
    pub fn try_local_install(&mut self, path: PathBuf) -> Result<(), DiscoveryError> {
        let named = [NamedPath {
            named_by: "--try-local-rocm".to_owned(),
            path,
        }];
        let install = [installs::at(Path::new("/"), &named[0])?];
        installs::require_usable(&named, &install)?;
        self.installs.splice(0..0, install);
        Ok(())
    }

    /// The install that a report on these files alone selects.
    pub fn chosen_install(&self, required_rocm: Option<&str>) -> Option<&Install> {
        let candidates: Vec<_> = self.installs.iter().map(Install::candidate).collect();
        self.installs
            .get(installs::choose(&candidates, required_rocm)?)
    }
}
