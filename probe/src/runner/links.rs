//! Tests the links between physical GPUs, in one worker that sees a device of each.
//!
//! Partitions share their GPU's links, so 64 partitions of 8 GPUs make 56 ordered pairs.

use std::{collections::BTreeMap, path::PathBuf};

use rocm_gpu::{Error, Identity, Result};

use super::{
    batch::{Built, SUPPORT},
    execute::{GpuRun, charge},
    link_findings::{Crossing, LinkFindings},
    shared::{GpuUnderTest, Runner, STARTUP_LIMIT},
};
use crate::{
    machine::SysfsGpu,
    suite::{
        harness::{Body, Case},
        link::{Place, Route, Way},
    },
    worker::{Request, Worker},
};

/// Each costs a timeout or a new worker. After so many, the links that are left stay untested.
const MOST_HANGS_AND_CRASHES: u32 = 8;

/// One physical GPU, through one of its devices.
#[derive(Debug)]
pub struct End {
    pub sysfs: SysfsGpu,
    /// Its lock and its stop file.
    pub gpu: GpuUnderTest,
    /// A link is tested only if this holds for one of its ends.
    pub is_under_test: bool,
}

/// Whether a run leaves a GPU fit to be the end of a link. One that corrupts data by itself would fail good links.
pub fn can_test_links(run: &GpuRun) -> bool {
    let mut failed = run.failures().map(|(case, _)| case.category());
    !failed.any(|category| matches!(category, "chip" | "vram" | "link"))
}

/// Runs the selected cases between the first of `ends` on each chip. An end's lock goes as soon as it is stopped.
pub fn test_links(runner: &Runner, ends: Vec<End>) -> LinkFindings {
    // HIP loads code for every device that it sees, so one worker can have only one target.
    let mut by_target: BTreeMap<_, Vec<End>> = BTreeMap::new();
    for end in ends {
        let platform = &end.sysfs.platform;
        let alike = by_target
            .entry((platform.gfx.clone(), platform.sramecc))
            .or_default();
        if alike.iter().all(|other| other.sysfs.chip != end.sysfs.chip) {
            alike.push(end);
        }
    }
    let mut findings = LinkFindings::default();
    let mut sweep = Sweep {
        runner,
        ends: Vec::new(),
        waiting: by_target.into_values().collect(),
        open: None,
        mishaps: 0,
    };
    while let Some(ends) = sweep.waiting.pop() {
        (sweep.open, sweep.ends) = (None, ends);
        if let Err(error) = sweep.run(&mut findings) {
            findings.interruption = Some(error);
        }
    }
    findings
}

struct Sweep<'a> {
    runner: &'a Runner,
    /// In the order of their ordinals in the worker.
    ends: Vec<End>,
    /// Those of other targets.
    waiting: Vec<Vec<End>>,
    /// The worker, and the support kernels for it.
    open: Option<(Worker, PathBuf)>,
    mishaps: u32,
}

impl Sweep<'_> {
    fn run(&mut self, findings: &mut LinkFindings) -> Result<()> {
        for (case, way, from, to) in self.plan() {
            if self.mishaps >= MOST_HANGS_AND_CRASHES {
                return Err(Error::Environment("links keep hanging or crashing".into()));
            }
            let result = match self.carry(way, &from, &to) {
                Ok(mbps) => Ok(mbps),
                Err(Error::Stopped) => continue,
                Err(error) => {
                    let failed = charge(self.runner, error)?;
                    if !self.are_sound_alone(way, [&from, &to])? {
                        continue;
                    }
                    Err(failed.detail)
                }
            };
            findings.crossings.push(Crossing {
                case,
                from,
                to,
                result,
            });
        }
        Ok(())
    }

    fn plan(&self) -> Vec<(&'static Case, Way, SysfsGpu, SysfsGpu)> {
        let mut plan = Vec::new();
        for (at, one) in self.ends.iter().enumerate() {
            let others = self.ends[at + 1..].iter();
            for other in others.filter(|other| one.is_under_test || other.is_under_test) {
                for &case in &self.runner.settings.cases {
                    if let Body::PeerLink(way) = case.body {
                        plan.push((case, way, one.sysfs.clone(), other.sysfs.clone()));
                        plan.push((case, way, other.sysfs.clone(), one.sysfs.clone()));
                    }
                }
            }
        }
        plan
    }

    /// Repeats a failed transfer inside each end. One that fails there too is left out, and its links are not blamed.
    fn are_sound_alone(&mut self, way: Way, ends: [&SysfsGpu; 2]) -> Result<bool> {
        for end in ends {
            match self.carry(way, end, end) {
                // A GPU that is wanted back cannot clear its link, so the failure stands.
                Ok(_) | Err(Error::Stopped) => {}
                Err(error) => {
                    charge(self.runner, error)?;
                    self.open = None;
                    self.ends.retain(|other| other.sysfs.id != end.id);
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// A stop of any other GPU ends the worker too, and the transfer is then made again without that one.
    fn carry(&mut self, way: Way, from: &SysfsGpu, to: &SysfsGpu) -> Result<Option<u64>> {
        loop {
            self.let_stopped_gpus_go();
            let place = |wanted: &SysfsGpu| {
                let at = self.ends.iter().position(|end| end.sysfs.id == wanted.id);
                at.map(|at| Place::Gpu(at as i32)).ok_or(Error::Stopped)
            };
            let route = Route {
                way,
                from: place(from)?,
                to: place(to)?,
            };
            match self.attempt(route) {
                Err(Error::Stopped) => {}
                result => return result,
            }
        }
    }

    fn let_stopped_gpus_go(&mut self) {
        let count = self.ends.len();
        for ends in self.waiting.iter_mut().chain([&mut self.ends]) {
            ends.retain(|end| !end.gpu.stopped());
        }
        if self.ends.len() < count {
            self.open = None;
        }
    }

    fn any_stopped(&self) -> bool {
        let mut all = self.waiting.iter().flatten().chain(&self.ends);
        all.any(|end| end.gpu.stopped())
    }

    fn attempt(&mut self, route: Route) -> Result<Option<u64>> {
        let (mut worker, support) = match self.open.take() {
            Some(open) => open,
            // That the GPUs do not open together says nothing of any one link.
            None => self.start().map_err(|error| match error {
                Error::Stopped => error,
                _ => Error::Environment(format!("opening the GPUs together: {error}")),
            })?,
        };
        let settings = &self.runner.settings;
        let request = Request::Link {
            route,
            support: support.clone(),
            seed: settings.seed,
        };
        let answer = worker.call(&request, settings.case_timeout, &|| self.any_stopped());
        match answer {
            Ok(_) | Err(Error::Wrong(_)) => self.open = Some((worker, support)),
            Err(Error::Hung(_) | Error::Crashed(_)) => self.mishaps += 1,
            Err(_) => {}
        }
        answer
    }

    fn start(&self) -> Result<(Worker, PathBuf)> {
        let mut launcher = self.runner.launcher.clone();
        let mut gpus = self.ends.iter().map(|end| end.sysfs.clone());
        let ordinals: Vec<String> = gpus.clone().map(|gpu| gpu.ordinal.to_string()).collect();
        launcher.visible = Some(ordinals.join(","));
        launcher.config.expected.sysfs = gpus.next();
        launcher.config.expected.peers = gpus.collect();

        // The worker inherits these copies, so every lock outlasts it whatever becomes of this process.
        let locks = self.ends.iter().filter_map(|end| end.gpu.lock.as_ref());
        let inherited: Vec<_> = locks
            .map(rustix::io::dup)
            .collect::<std::result::Result<_, _>>()
            .map_err(|error| Error::Environment(format!("cannot pass on a lock: {error}")))?;
        let mut worker = launcher.start()?;
        drop(inherited);

        let stopped = || self.any_stopped();
        let Identity { target, .. } = worker.call(&Request::Identify, STARTUP_LIMIT, &stopped)?;
        let builds = &self.runner.builds;
        builds.start(&target, &self.runner.settings.cases);
        worker.call::<()>(&Request::Open, STARTUP_LIMIT, &stopped)?;
        match builds.wait(&target, SUPPORT, &stopped)? {
            (Built::Code(support), _) => Ok((worker, support)),
            _ => Err(Error::Environment("the kernels do not compile".into())),
        }
    }
}
