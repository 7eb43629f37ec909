//! The folder shared with one probe. See [`rocm_contract::probe`] for the protocol.
//!
//! The probe may be any image, and the agent is root, so nothing here follows a link or reads without a limit.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rocm_agent_core::{Gpu, ProbeJob};
use rocm_contract::probe::{
    self, PROTOCOL_VERSION, REPORT_FILE, REQUEST_FILE, Report, Request, RequestedGpu,
};

use crate::{files::replace_file, options::Options, records};

pub const JOBS_DIR: &str = "probes";
const MAX_FILE_BYTES: u64 = 8 << 20;

/// The node's path of the folder that is shared with this job's probe.
pub fn folder_of(options: &Options, job: &str) -> PathBuf {
    options.state_dir.join(JOBS_DIR).join(job)
}

pub fn request_for(options: &Options, job: &ProbeJob) -> Request {
    let requested = |gpu: &Gpu| RequestedGpu {
        id: gpu.id.clone(),
        render_minor: gpu.render_minor,
        soak: job.soaks.get(&gpu.id).cloned(),
    };
    Request {
        version: PROTOCOL_VERSION,
        gpus: job.gpus.iter().map(requested).collect(),
        peers: job.peers.iter().map(requested).collect(),
        vram_limit: options.vram_limit,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("reading the probe's report")]
    Read(#[from] io::Error),
    #[error("parsing the probe's report")]
    Parse(#[from] serde_json::Error),
}

pub struct Folder {
    path: PathBuf,
    /// By GPU ID.
    locks: BTreeMap<String, File>,
}

impl Folder {
    pub fn create(path: PathBuf, request: &Request) -> io::Result<Self> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)?;
        let mut folder = Self {
            path,
            locks: BTreeMap::new(),
        };
        for gpu in request.gpus.iter().chain(&request.peers) {
            let lock = File::create_new(folder.path.join(probe::lock_file(&gpu.id)))?;
            lock.set_permissions(Permissions::from_mode(0o666))?;
            folder.locks.insert(gpu.id.clone(), lock);
        }
        let request = serde_json::to_vec(request)?;
        replace_file(&folder.path.join(REQUEST_FILE), &request, 0o644)?;
        // Sticky: a probe that is not root can add its results, and cannot remove a lock or a stop file.
        fs::set_permissions(&folder.path, Permissions::from_mode(0o1777))?;
        Ok(folder)
    }

    /// A folder that an earlier agent left, whose probe may still be running.
    pub fn reopen(path: PathBuf) -> Self {
        let request = read_file(&path.join(REQUEST_FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Request>(&bytes).ok());
        let lock = |gpu: RequestedGpu| {
            Some((
                open_file(&path.join(probe::lock_file(&gpu.id))).ok()?,
                gpu.id,
            ))
        };
        let Request { gpus, peers, .. } = request.unwrap_or_default();
        let locks = gpus
            .into_iter()
            .chain(peers)
            .filter_map(lock)
            .map(|(file, id)| (id, file))
            .collect();
        Self { path, locks }
    }

    pub fn gpus(&self) -> impl Iterator<Item = &String> {
        self.locks.keys()
    }

    pub fn stop(&self, gpu: &str) {
        let (lock, stop) = (
            self.path.join(probe::lock_file(gpu)),
            self.path.join(probe::stop_file(gpu)),
        );
        // A second name for the lock file needs no inode, so a full disk rarely refuses it.
        if self.locks.contains_key(gpu)
            && let Err(error) = fs::hard_link(lock, stop)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            tracing::warn!(gpu, %error, "stopping a probe");
        }
    }

    pub fn stop_all(&self) {
        self.gpus().for_each(|gpu| self.stop(gpu));
    }

    /// Whether the probe has processes on `gpu`.
    pub fn holds(&self, gpu: &str) -> bool {
        self.locks
            .get(gpu)
            .is_some_and(|lock| lock.try_lock().map(|()| lock.unlock()).is_err())
    }

    /// Whether the probe has run to its end on `gpu`, though it may not have reported yet.
    pub fn has_finished(&self, gpu: &str) -> bool {
        self.path
            .join(probe::record_file(gpu))
            .symlink_metadata()
            .is_ok()
    }

    /// The probe's report, once it has written one.
    pub fn report(&self) -> Result<Option<Report>, ReportError> {
        match read_file(&self.path.join(REPORT_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        }
    }

    /// Tells a later agent that nothing in here is news.
    pub fn mark_as_read(&self) {
        let _ = fs::remove_file(self.path.join(REQUEST_FILE));
    }

    pub fn keep_records(&self, state_dir: &Path, toolchain: &str) {
        for gpu in self.gpus() {
            let Ok(record) = read_file(&self.path.join(probe::record_file(gpu))) else {
                continue;
            };
            if let Err(error) = records::keep(state_dir, toolchain, gpu, &record) {
                tracing::warn!(gpu, %error, "keeping an acceptance record");
            }
        }
    }
}

fn open_file(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_file(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        Err(io::Error::other("it is over 8 MiB"))
    } else {
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder() -> (tempfile::TempDir, Folder) {
        let parent = tempfile::tempdir().unwrap();
        let gpu = RequestedGpu {
            id: "0000:05:00.0".to_owned(),
            render_minor: 128,
            soak: None,
        };
        let request = Request {
            peers: vec![gpu],
            ..Request::default()
        };
        let folder = Folder::create(parent.path().join("probe"), &request).unwrap();
        (parent, folder)
    }

    #[test]
    fn a_report_that_is_a_link_too_large_or_not_json_is_refused() {
        let (parent, folder) = folder();
        let refusal = || rocm_daemon::describe(&folder.report().unwrap_err());
        let report = folder.path.join(REPORT_FILE);
        assert_eq!(folder.report().unwrap(), None);

        fs::write(
            parent.path().join("elsewhere"),
            r#"{"version":1,"gpus":[]}"#,
        )
        .unwrap();
        std::os::unix::fs::symlink(parent.path().join("elsewhere"), &report).unwrap();
        assert!(refusal().contains("symbolic links"));
        fs::rename(parent.path().join("elsewhere"), &report).unwrap();
        assert!(folder.report().unwrap().is_some());

        File::create(&report)
            .unwrap()
            .set_len(MAX_FILE_BYTES + 1)
            .unwrap();
        assert!(refusal().contains("8 MiB"));
        fs::write(&report, "{").unwrap();
        assert!(refusal().contains("EOF"));
    }

    #[test]
    fn a_restarted_agent_sees_and_stops_the_probe_of_its_predecessor() {
        let (_parent, folder) = folder();
        let probe = File::open(folder.path.join("0000:05:00.0.lock")).unwrap();
        probe.lock().unwrap();
        let reopened = Folder::reopen(folder.path.clone());
        reopened.stop_all();
        assert!(reopened.holds("0000:05:00.0") && folder.path.join("0000:05:00.0.stop").exists());
        drop(probe);
        assert!(!reopened.holds("0000:05:00.0"));
    }
}
