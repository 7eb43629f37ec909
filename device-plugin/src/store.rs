//! The state on disk.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use rocm_agent_core::{STATE_VERSION, Saved, State};
use rocm_contract::identity::short_digest;
use rocm_daemon::{describe, lock};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{agent::Agent, blocking::blocking, files::replace_file};

const FILE: &str = "state.json";
/// The name that the file takes when a newer state could not be written.
const OUTDATED_FILE: &str = "state.outdated.json";
const UNREADABLE_FILE: &str = "state.unreadable.json";
const TRIAL_FILE: &str = "state.trial";
const RETRY: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    /// Over the text of `state`: a flipped bit could otherwise turn a failure into a pass.
    digest: String,
    state: Box<RawValue>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("reading {0}")]
    Read(PathBuf, #[source] io::Error),
    #[error("writing {0}")]
    Write(PathBuf, #[source] io::Error),
    #[error("the state file is cut off or is not one")]
    Parse(#[from] serde_json::Error),
    #[error("the state file has version {0}, and this agent reads version {STATE_VERSION}")]
    Version(u32),
    #[error("the state file does not match its digest")]
    Digest,
}

/// The stored state. One that cannot be read is set aside, and nothing in it is believed.
pub fn load(folder: &Path) -> Saved {
    for name in [FILE, OUTDATED_FILE] {
        match read(&folder.join(name)) {
            Ok(None) => {}
            Ok(Some(state)) if name == FILE && is_writable(folder) => return Saved::Current(state),
            Ok(Some(state)) => return Saved::Outdated(state),
            Err(error) => {
                let _ = fs::rename(folder.join(name), folder.join(UNREADABLE_FILE));
                return Saved::Unreadable(describe(&error));
            }
        }
    }
    Saved::Absent
}

/// On a file system that has turned read-only, the last agent could not even mark its state as outdated.
fn is_writable(folder: &Path) -> bool {
    let trial = folder.join(TRIAL_FILE);
    match fs::File::create(&trial) {
        Ok(_) => fs::remove_file(trial).is_ok(),
        Err(error) => error.kind() == io::ErrorKind::StorageFull,
    }
}

fn read(path: &Path) -> Result<Option<State>, Error> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(|error| Error::Read(path.to_owned(), error))?,
    };
    let envelope: Envelope = serde_json::from_slice(&bytes)?;
    if envelope.version != STATE_VERSION {
        return Err(Error::Version(envelope.version));
    }
    if envelope.digest != digest(&envelope.state) {
        return Err(Error::Digest);
    }
    Ok(Some(serde_json::from_str(envelope.state.get())?))
}

fn digest(state: &RawValue) -> String {
    short_digest("state/v1", [state.get()])
}

pub fn save(folder: &Path, state: &State) -> Result<(), Error> {
    let state = serde_json::value::to_raw_value(state)?;
    let bytes = serde_json::to_vec(&Envelope {
        version: STATE_VERSION,
        digest: digest(&state),
        state,
    })?;
    let path = folder.join(FILE);
    if let Err(error) = replace_file(&path, &bytes, 0o600) {
        // A rename needs no room, so this works on a full disk.
        let _ = fs::rename(&path, folder.join(OUTDATED_FILE));
        return Err(Error::Write(path, error));
    }
    let _ = fs::remove_file(folder.join(OUTDATED_FILE));
    Ok(())
}

/// Saves take turns, and each takes the newest state when its turn comes, so an older one never lands last.
pub(crate) fn save_latest(agent: &Agent) -> Result<(), Error> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let state = agent.states().borrow().clone();
    let folder = agent.options.on_host(&agent.options.state_dir);
    state.map_or(Ok(()), |state| save(&folder, &state))
}

/// Writes the state whenever it changes.
pub(crate) async fn keep(agent: Arc<Agent>) {
    let mut states = agent.states();
    loop {
        states.mark_unchanged();
        let shared = agent.clone();
        let error = blocking(move || save_latest(&shared)).await.err();
        agent.set_problem("StateNotSaved", error.as_ref().map(|error| describe(error)));
        if error.is_some() {
            tokio::time::sleep(RETRY).await;
        } else if states.changed().await.is_err() {
            return;
        }
    }
}
