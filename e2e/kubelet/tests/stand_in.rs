//! The stand-in probe, as the agent runs it: rooted in a node's files.
#![allow(clippy::unwrap_used)]

use std::{fs, path::Path};

use rocm_contract::probe::{
    Finding, PROTOCOL_VERSION, REPORT_FILE, REQUEST_FILE, Report, Request, RequestedGpu, lock_file,
    stop_file,
};
use rocm_kubelet::{Machine, Plugin, stand_in::Behaviour};

#[test]
fn it_finds_what_it_is_told_to() {
    let machine = Machine::empty().unwrap();
    machine
        .install_rocm(Path::new(env!("CARGO_BIN_EXE_rocm-stand-in-probe")))
        .unwrap();
    let ids = ["good", "wrong", "stopped"];
    let gpus = ids
        .map(|id| RequestedGpu {
            id: id.into(),
            render_minor: 128,
            soak: None,
        })
        .into();
    let request = serde_json::to_string(&Request {
        version: PROTOCOL_VERSION,
        gpus,
        ..Request::default()
    })
    .unwrap();
    machine
        .write(&format!("job/{REQUEST_FILE}"), &request)
        .unwrap();
    for file in ids.map(lock_file).into_iter().chain([stop_file("stopped")]) {
        machine.write(&format!("job/{file}"), "").unwrap();
    }
    machine.begin("wrong", Behaviour::Wrong).unwrap();

    let mut command = machine.command(Path::new("unshare"));
    command
        .arg("--root")
        .arg(machine.root())
        .args(["/stand-in/probe", "qualify", "--dir", "/job"]);
    assert!(
        Plugin::start(&mut command)
            .unwrap()
            .wait()
            .unwrap()
            .success()
    );
    let report = fs::read(machine.path("job").join(REPORT_FILE)).unwrap();
    let report: Report = serde_json::from_slice(&report).unwrap();
    let failures = report.gpus.iter().map(|gpu| match &gpu.finding {
        Finding::Tested(tested) => Some(tested.conformance.failed()),
        Finding::Inconclusive(_) => None,
    });
    assert_eq!(failures.collect::<Vec<_>>(), [Some(0), Some(1), None]);
}
