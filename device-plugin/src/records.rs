//! Acceptance records on disk: each device's last two, and those of the failures that the history names.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rocm_contract::{
    history::{Card, History, Test},
    identity::short_digest,
};
use tokio::{sync::watch, time::sleep};

use crate::{agent::Agent, blocking::blocking, files::replace_file};

const RECORDS_DIR: &str = "records";
const PREVIOUS_DIR: &str = "previous";
const FAILURES_DIR: &str = "failures";
/// A bad driver can fail every GPU of a fleet, and the API server has to hold what each node then publishes.
const PUBLISHED_FAILURES: usize = 2;
const MAX_PUBLISHED_BYTES: usize = 48 << 10;
/// Pods come and go in bursts, and the contract is to be written first.
const SETTLE: Duration = Duration::from_millis(500);

/// Makes `record` the device's last under this toolchain.
pub fn keep(state_dir: &Path, toolchain: &str, gpu: &str, record: &[u8]) -> io::Result<()> {
    let [last, previous] = places(state_dir, toolchain, gpu);
    if let Ok(replaced) = fs::read(&last) {
        replace_file(&previous, &replaced, 0o644)?;
    }
    replace_file(&last, record, 0o644)
}

fn places(state_dir: &Path, toolchain: &str, gpu: &str) -> [PathBuf; 2] {
    let (folder, name) = (
        state_dir.join(RECORDS_DIR).join(toolchain),
        format!("{gpu}.json"),
    );
    [folder.join(&name), folder.join(PREVIOUS_DIR).join(name)]
}

/// Passes each of the core's histories on, with its records.
pub async fn attach_to_histories(agent: &Agent, complete: &watch::Sender<Option<Arc<History>>>) {
    let mut histories = agent.histories();
    loop {
        sleep(SETTLE).await;
        let history = histories.borrow_and_update().clone();
        if let Some(history) = history {
            let state_dir = agent.options.on_host(&agent.options.state_dir);
            let attached = blocking(move || attach(&state_dir, History::clone(&history))).await;
            complete.send_replace(Some(Arc::new(attached)));
        }
        if histories.changed().await.is_err() {
            return;
        }
    }
}

fn attach(state_dir: &Path, mut history: History) -> History {
    let mut cards: Vec<&Card> = history.cards.iter().collect();
    cards.sort_by_key(|card| Reverse(card.last_failure.as_ref().map(|test| test.at)));
    let mut wanted = BTreeSet::new();
    for (rank, card) in cards.into_iter().enumerate() {
        for test in card.tests_of_failure() {
            let Some(digest) = &test.record_digest else {
                continue;
            };
            // The digest is a probe's word, and so makes no file name.
            let name = format!("{}.json", short_digest("record/v1", [digest]));
            let path = state_dir.join(FAILURES_DIR).join(name);
            let record = set_aside(state_dir, test, digest, &path);
            wanted.insert(path);
            let compact = record.map(|text| text.lines().map(str::trim).collect::<String>());
            let fits =
                |text: &String| rank < PUBLISHED_FAILURES && text.len() <= MAX_PUBLISHED_BYTES;
            if let Some(text) = compact.filter(fits) {
                history.records.insert(digest.clone(), text);
            }
        }
    }
    // An agent that has lost its state names no failure until it has recalled its history.
    if !wanted.is_empty() {
        let entries = fs::read_dir(state_dir.join(FAILURES_DIR))
            .into_iter()
            .flatten()
            .flatten();
        for unwanted in entries.filter(|entry| !wanted.contains(&entry.path())) {
            let _ = fs::remove_file(unwanted.path());
        }
    }
    history
}

/// The test's record, which is copied to `path` so that later tests do not replace it.
fn set_aside(state_dir: &Path, test: &Test, digest: &str, path: &Path) -> Option<String> {
    if let Ok(record) = fs::read_to_string(path) {
        return Some(record);
    }
    // A history that was recalled from the API server could name any path.
    if test.toolchain_name.contains('/') || test.id.contains('/') {
        return None;
    }
    let places = places(state_dir, &test.toolchain_name, &test.id).into_iter();
    let mut candidates = places.filter_map(|place| fs::read_to_string(place).ok());
    let record = candidates.find(|text| text.contains(digest))?;
    if let Err(error) = replace_file(path, record.as_bytes(), 0o644) {
        tracing::warn!(gpu = test.id, %error, "keeping the record of a failure");
    }
    Some(record)
}
