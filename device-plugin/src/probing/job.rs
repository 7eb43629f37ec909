//! Following one probe through its folder, and telling the core what it does.

use std::{collections::BTreeSet, fs, sync::Arc, time::Duration};

use rocm_agent_core::{Event, ProbeEvent};
use rocm_daemon::describe;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    task::{JoinHandle, spawn_blocking},
    time::{Instant, timeout},
};

use super::{
    folder::{Folder, folder_of},
    vram::Vram,
};
use crate::{
    agent::{Agent, ProbeOrder},
    blocking::blocking,
};

/// Nothing signals the release of a lock, so it is tried: often while a pod may be waiting, and otherwise seldom.
const HURRIED_PACE: Duration = Duration::from_millis(20);
const HURRY: Duration = Duration::from_secs(20);
const PACE: Duration = Duration::from_millis(500);

pub struct Job {
    agent: Arc<Agent>,
    id: String,
    /// None if it could not be made. Then no probe ever ran.
    folder: Option<Arc<Folder>>,
    /// The GPUs that it has not been seen to leave, and those of them that it has been told to.
    remaining: BTreeSet<String>,
    leaving: BTreeSet<String>,
    hurry_until: Instant,
    vram: Vram,
}

impl Job {
    pub fn new(
        agent: Arc<Agent>,
        id: String,
        gpus: Vec<String>,
        folder: Option<Folder>,
        vram: Vram,
    ) -> Self {
        Self {
            agent,
            id,
            folder: folder.map(Arc::new),
            remaining: gpus.into_iter().collect(),
            leaving: BTreeSet::new(),
            hurry_until: Instant::now(),
            vram,
        }
    }

    /// Runs until the job is closed and has left every GPU. A job of no known `toolchain` has its report ignored.
    pub async fn follow(
        mut self,
        mut orders: UnboundedReceiver<ProbeOrder>,
        mut toolchain: Option<String>,
    ) {
        let (mut is_closed, mut keeping_records) = (false, None);
        while !(is_closed && self.remaining.is_empty()) {
            let is_hurried = Instant::now() < self.hurry_until;
            let pace = if is_hurried { HURRIED_PACE } else { PACE };
            let order = timeout(pace, orders.recv()).await.ok().flatten();
            if let Some(ProbeOrder::Stop(gpus)) = &order {
                self.leaving.extend(gpus.iter().cloned());
                self.hurry_until = Instant::now() + HURRY;
            }
            self.see_who_has_left().await;
            if toolchain.is_some() && self.deliver_report().await {
                keeping_records = toolchain.take().and_then(|name| self.keep_records(name));
            }
            if let Some(ProbeOrder::Close) = order {
                (is_closed, toolchain) = (true, None);
                self.tell(ProbeEvent::Closed);
            }
        }
        if let Some(keeping) = keeping_records {
            let _ = keeping.await;
        }
        let options = &self.agent.options;
        let path = options.on_host(folder_of(options, &self.id));
        let _ = blocking(move || fs::remove_dir_all(path)).await;
    }

    fn tell(&self, event: ProbeEvent) {
        self.agent.send(Event::Probe(self.id.clone(), event));
    }

    async fn see_who_has_left(&mut self) {
        if self.leaving.is_empty() {
            return;
        }
        let (folder, leaving) = (self.folder.clone(), self.leaving.clone());
        let has_left = move |gpu: String| {
            let Some(folder) = &folder else {
                return Some((gpu, false));
            };
            // The stop file comes first: a probe that takes the lock later will see it.
            folder.stop(&gpu);
            let has_result = (!folder.holds(&gpu)).then(|| folder.has_finished(&gpu))?;
            Some((gpu, has_result))
        };
        let mut left: Vec<_> =
            blocking(move || leaving.into_iter().filter_map(has_left).collect()).await;
        let still_taken = self.vram.still_taken(left.iter().map(|(gpu, _)| gpu)).await;
        left.retain(|(gpu, _)| !still_taken.contains(gpu));
        for (gpu, has_result) in left {
            self.leaving.remove(&gpu);
            self.remaining.remove(&gpu);
            self.tell(ProbeEvent::Left { gpu, has_result });
        }
    }

    /// Returns whether there was one.
    async fn deliver_report(&self) -> bool {
        let Some(folder) = self.folder.clone() else {
            return false;
        };
        let Some(report) = blocking(move || folder.report()).await.transpose() else {
            return false;
        };
        self.tell(ProbeEvent::Reported(
            report.map_err(|error| describe(&error)),
        ));
        true
    }

    /// On a thread of its own, since no pod need wait for it.
    fn keep_records(&self, toolchain: String) -> Option<JoinHandle<()>> {
        let (agent, folder) = (self.agent.clone(), self.folder.clone()?);
        Some(spawn_blocking(move || {
            folder.mark_as_read();
            folder.keep_records(&agent.options.on_host(&agent.options.state_dir), &toolchain);
            agent.note_new_records();
        }))
    }
}
