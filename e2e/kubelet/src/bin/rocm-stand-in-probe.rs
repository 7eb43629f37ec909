//! Plays `rocm-probe qualify --dir DIR` with no GPU. The files in `/stand-in` say how each GPU behaves.
//!
//! Its file names and formats are those of [`rocm_contract::probe`], which the real probe is built from too.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    thread::{self, sleep},
    time::Duration,
};

use anyhow::Context;
use rocm_contract::probe::{
    Finding, GpuReport, LinkReport, PROTOCOL_VERSION, REPORT_FILE, REQUEST_FILE, Report, Request,
    lock_file, record_file, stop_file,
};
use rocm_contract::results::Failure;

const SCRIPT: &str = "/stand-in";

fn main() -> anyhow::Result<()> {
    let mut after_flag = std::env::args().skip_while(|argument| argument != "--dir");
    let dir = PathBuf::from(after_flag.nth(1).context("there is no --dir")?);
    if script("crash").exists() {
        eprintln!("the runtime fell over");
        std::process::abort();
    }
    let request: Request = serde_json::from_slice(&fs::read(dir.join(REQUEST_FILE))?)?;
    let gpus = thread::scope(|scope| {
        let tests = request
            .gpus
            .iter()
            .map(|gpu| scope.spawn(|| test(&dir, &gpu.id)));
        let tests: Vec<_> = tests.collect();
        let reports = tests
            .into_iter()
            .map(|test| test.join().expect("no test panics"));
        reports.collect::<anyhow::Result<_>>()
    })?;
    let report = Report {
        version: PROTOCOL_VERSION,
        toolchain: serde_json::from_slice(&fs::read(script("toolchain.json"))?)?,
        gpus,
        links: links(&request),
    };
    let staged = dir.join("report.staged");
    fs::write(&staged, serde_json::to_vec(&report)?)?;
    Ok(fs::rename(staged, dir.join(REPORT_FILE))?)
}

fn links(request: &Request) -> Vec<LinkReport> {
    let all: Vec<_> = request.gpus.iter().chain(&request.peers).collect();
    let mut links = Vec::new();
    for (at, gpu) in request.gpus.iter().enumerate() {
        for (distance, other) in all[at + 1..].iter().enumerate() {
            let is_lossy = distance == 0 && script(&format!("{}.lossy", gpu.id)).exists();
            let failure = is_lossy.then(|| Failure {
                case: "link.peer-copy".into(),
                since: 1,
                ..Failure::default()
            });
            links.push(LinkReport {
                ends: [gpu.id.clone(), other.id.clone()],
                failures: failure.into_iter().collect(),
                mbps: None,
            });
        }
    }
    links
}

fn script(name: &str) -> PathBuf {
    Path::new(SCRIPT).join(name)
}

fn note(event: &str, gpu: &str) -> anyhow::Result<()> {
    let mut log = File::options()
        .create(true)
        .append(true)
        .open(script("log"))?;
    Ok(log.write_all(format!("{event} {gpu}\n").as_bytes())?)
}

fn test(dir: &Path, gpu: &str) -> anyhow::Result<GpuReport> {
    let lock_path = dir.join(lock_file(gpu));
    let lock = File::open(&lock_path)?;
    lock.lock()?;
    note("start", gpu)?;
    let is_stopped = || dir.join(stop_file(gpu)).exists() || !lock_path.exists();
    while script(&format!("{gpu}.hang")).exists() && !is_stopped() {
        sleep(Duration::from_millis(50));
    }
    let (event, finding) = if is_stopped() {
        // A real process takes a while to give its memory back.
        sleep(Duration::from_millis(500));
        ("stopped", Finding::Inconclusive("stopped".to_owned()))
    } else {
        let is_wrong = script(&format!("{gpu}.wrong")).exists();
        let event = if is_wrong { "failed" } else { "passed" };
        let finding = fs::read(script(&format!("{event}.json")))?;
        // Like a record, it holds the record's digest.
        fs::write(dir.join(record_file(gpu)), &finding)?;
        (event, serde_json::from_slice(&finding)?)
    };
    note(event, gpu)?;
    Ok(GpuReport {
        id: gpu.to_owned(),
        finding,
    })
}
