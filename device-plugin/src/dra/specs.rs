//! One CDI spec for each prepared claim.
//!
//! The runtime reads it at each start of a container. So it is put back when it is lost, and taken away while the gate
//! lets no container start on the claim's GPUs.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rocm_agent_core::{Core, Gpu, claims::ClaimedDevice, offers::device_files, pool::Pool};
use rocm_contract::labels::label_text;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::timeout};

use crate::{agent::Agent, blocking::blocking, cdi};

const KIND: &str = "rocmcontract.io/claim";
const FILE_PREFIX: &str = "rocm-contract-claim-";
/// In a name, so that the kubelet's record of that name tells a restarted agent how the device is had.
const ADMIN_SUFFIX: &str = "-admin";
const MAX_UID: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the node has no device file {0}")]
    NoDeviceFile(String),
    #[error("writing the CDI specs of claims: {0}")]
    Write(#[from] io::Error),
    #[error("a GPU of the claim has just been closed")]
    Closed,
}

/// It has the claim's UID, since runtimes remember what a name has meant.
fn name(uid: &str, device: &ClaimedDevice) -> String {
    let suffix = if device.is_admin { ADMIN_SUFFIX } else { "" };
    format!("{}-{}{suffix}", label_text(uid, MAX_UID), device.name)
}

pub fn qualified_name(uid: &str, device: &ClaimedDevice) -> String {
    format!("{KIND}={}", name(uid, device))
}

/// A device that the kubelet knows under these CDI names.
pub fn claimed_device<'a>(
    name: &str,
    mut cdi_names: impl Iterator<Item = &'a String>,
) -> ClaimedDevice {
    ClaimedDevice {
        name: name.to_owned(),
        is_admin: cdi_names.any(|name| name.ends_with(ADMIN_SUFFIX)),
    }
}

pub struct Specs {
    agent: Arc<Agent>,
    /// Each turn takes the newest pool, so an older one never lands last.
    turn: Mutex<()>,
}

impl Specs {
    pub fn new(agent: Arc<Agent>) -> Self {
        Self {
            agent,
            turn: Mutex::default(),
        }
    }

    /// Returns once a container of this claim would get its GPUs.
    pub async fn provide(&self, uid: &str) -> Result<(), Error> {
        let (agent, uid) = (self.agent.clone(), uid.to_owned());
        self.with_pool(move |folder, pool| {
            let devices = pool.claims.get(&uid).filter(|all| !all.is_empty());
            let devices = devices.ok_or(Error::Closed)?;
            let mut files = device_files(devices.iter().map(|(_, gpu)| gpu)).into_iter();
            if let Some(file) = files.find(|file| !agent.options.on_host(file).exists()) {
                return Err(Error::NoDeviceFile(file));
            }
            Ok(put(folder, &uid, devices)?)
        })
        .await
    }

    /// A node with no claim is looked at only when its pool changes.
    pub async fn keep(&self) {
        let mut pools = self.agent.pools();
        let _ = pools.wait_for(Option::is_some).await;
        loop {
            let outcome = self.with_pool(|folder, pool| {
                put_all(folder, pool)?;
                Ok(pool.claims.is_empty())
            });
            let outcome = outcome.await;
            let problem = outcome.as_ref().err().map(Error::to_string);
            self.agent.set_problem("ClaimSpecNotWritten", problem);
            if matches!(outcome, Ok(true)) {
                let _ = pools.changed().await;
            } else {
                let _ = timeout(self.agent.options.pulse(), pools.changed()).await;
            }
        }
    }

    async fn with_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path, &Pool) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let _turn = self.turn.lock().await;
        let options = &self.agent.options;
        let folder = options.cdi_dir.as_deref().unwrap_or(Path::new("/run/cdi"));
        let folder = options.on_host(folder);
        let pool = self.agent.inspect(Core::pool).unwrap_or_default();
        blocking(move || work(&folder, &pool)).await
    }
}

fn file_of(folder: &Path, uid: &str) -> PathBuf {
    folder.join(format!("{FILE_PREFIX}{}.json", label_text(uid, MAX_UID)))
}

fn put_all(folder: &Path, pool: &Pool) -> io::Result<()> {
    // One that fails must not keep another from being taken away.
    let claims = pool.claims.iter();
    let mut outcomes: Vec<_> = claims
        .map(|(uid, devices)| put(folder, uid, devices))
        .collect();
    if pool.has_every_claim {
        let known: Vec<PathBuf> = pool.claims.keys().map(|uid| file_of(folder, uid)).collect();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(FILE_PREFIX);
            if is_ours && !known.contains(&entry.path()) {
                outcomes.push(remove(&entry.path()));
            }
        }
    }
    outcomes.into_iter().collect()
}

/// It waits for no disk, since whatever a crash loses is written again.
fn put(folder: &Path, uid: &str, devices: &[(ClaimedDevice, Gpu)]) -> io::Result<()> {
    let path = file_of(folder, uid);
    if devices.is_empty() {
        return remove(&path);
    }
    let text = spec(uid, devices).to_string();
    if fs::read_to_string(&path).is_ok_and(|found| found == text) {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let staged = path.with_added_extension("new");
    fs::write(&staged, text)?;
    fs::rename(staged, path)
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// A container may have part of a claim, or several, so each device brings a variable of its own.
fn spec(uid: &str, devices: &[(ClaimedDevice, Gpu)]) -> Value {
    let entry = |(device, gpu): &(ClaimedDevice, Gpu)| {
        let variable = device.name.to_uppercase().replace('-', "_");
        let mut entry = cdi::device(&name(uid, device), gpu);
        entry["containerEdits"]["env"] = json!([format!("ROCM_CONTRACT_{variable}={}", gpu.id)]);
        entry
    };
    cdi::spec(KIND, devices.iter().map(entry).collect())
}
