//! The folder that the agent shares with `rocm-probe qualify`, and the report in it.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use rocm_contract::probe::{
    Finding, PROTOCOL_VERSION, REPORT_FILE, REQUEST_FILE, Report, Request, RequestedGpu, Soak,
    Tested, lock_file,
};
use tempfile::TempDir;

use crate::support::simulated;

pub const VRAM_LIMIT: u64 = 2 << 20;

/// A request for the GPUs with these render minors, which also serve as their IDs.
pub struct Folder(TempDir);

impl Folder {
    pub fn new(minors: &[u32]) -> Self {
        Self::with_peers(minors, &[])
    }

    pub fn with_peers(minors: &[u32], peers: &[u32]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        let requested = |&render_minor: &u32| RequestedGpu {
            id: render_minor.to_string(),
            render_minor,
            soak: None,
        };
        let request = Request {
            version: PROTOCOL_VERSION,
            gpus: minors.iter().map(requested).collect(),
            peers: peers.iter().map(requested).collect(),
            vram_limit: Some(VRAM_LIMIT),
        };
        fs::write(
            folder.file(REQUEST_FILE),
            serde_json::to_string(&request).unwrap(),
        )
        .unwrap();
        for gpu in request.gpus.iter().chain(&request.peers) {
            File::create(folder.file(&lock_file(&gpu.id))).unwrap();
        }
        folder
    }

    /// Adds a soak to the test of the first GPU.
    pub fn ask_for_soak(&self, seconds: u32) {
        let file = self.file(REQUEST_FILE);
        let mut request: Request = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let excused = Vec::new();
        request.gpus[0].soak = Some(Soak { seconds, excused });
        fs::write(file, serde_json::to_string(&request).unwrap()).unwrap();
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn arguments(&self) -> String {
        format!(
            "qualify --dir {} --crossover-budget 0.1 --vram-limit 1Mi",
            self.0.path().display()
        )
    }

    pub fn on(&self, node: &[&str]) -> Command {
        let mut command = simulated(node, &self.arguments());
        command.env("TMPDIR", self.0.path());
        command
    }

    pub fn report(&self) -> Report {
        serde_json::from_slice(&fs::read(self.file(REPORT_FILE)).unwrap()).unwrap()
    }
}

pub fn tested(report: &Report, at: usize) -> &Tested {
    match &report.gpus[at].finding {
        Finding::Tested(tested) => tested,
        Finding::Inconclusive(why) => panic!("inconclusive: {why}"),
    }
}

pub fn inconclusive(report: &Report, at: usize) -> &str {
    match &report.gpus[at].finding {
        Finding::Inconclusive(why) => why,
        Finding::Tested(tested) => panic!("tested: {tested:?}"),
    }
}

pub fn failed_cases(tested: &Tested) -> Vec<&str> {
    tested
        .conformance
        .failures
        .iter()
        .map(|failure| failure.case.as_str())
        .collect()
}
