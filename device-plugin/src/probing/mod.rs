//! Running the probe jobs that the core orders, each in a task and a folder of its own.

pub mod child;
mod folder;
mod job;
mod selinux;
mod vram;

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use rocm_agent_core::{Event, ProbeEnd, ProbeEvent, ProbeJob, Runner};
use rocm_daemon::{describe, lock};
use tokio::{sync::mpsc, task::JoinSet};

pub use self::folder::folder_of;
use self::{
    folder::{Folder, JOBS_DIR, request_for},
    job::Job,
    vram::Vram,
};
use crate::{
    agent::{Agent, ProbeOrder, ProbeOrders},
    blocking::blocking,
    options::Options,
};

/// While the agent has this problem it is not ready, which halts a rollout of such arguments.
pub const ARGUMENTS_REFUSED: &str = "ProbeArgumentsRefused";

/// The folders of jobs that an earlier agent left, by their IDs.
pub struct Leftovers(BTreeMap<String, Folder>);

#[derive(Debug, thiserror::Error)]
#[error("preparing a probe in {0}")]
struct PrepareError(PathBuf, #[source] io::Error);

/// Tells every probe on the node to stop.
pub fn stop_all(options: &Options) -> Leftovers {
    let entries = fs::read_dir(options.on_host(options.state_dir.join(JOBS_DIR)));
    let reopen = |entry: fs::DirEntry| {
        let folder = Folder::reopen(entry.path());
        folder.stop_all();
        Some((entry.file_name().into_string().ok()?, folder))
    };
    Leftovers(
        entries
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(reopen)
            .collect(),
    )
}

pub async fn serve(agent: Arc<Agent>, mut orders: ProbeOrders, leftovers: Leftovers) {
    let (mut tasks, mut inboxes) = (JoinSet::new(), BTreeMap::new());
    for (id, folder) in leftovers.0 {
        let (inbox, orders) = mpsc::unbounded_channel();
        let gpus: Vec<String> = folder.gpus().cloned().collect();
        agent.send(Event::Probe(id.clone(), ProbeEvent::Found(gpus.clone())));
        let job = Job::new(
            agent.clone(),
            id.clone(),
            gpus,
            Some(folder),
            Vram::default(),
        );
        tasks.spawn(job.follow(orders, None));
        inboxes.insert(id, inbox);
    }
    if !agent.options.probe_arg.is_empty() {
        tasks.spawn(check_arguments(agent.clone()));
    }
    let is_installed = Arc::new(Mutex::new(false));
    loop {
        tokio::select! {
            Some((id, order)) = orders.recv() => match order {
                ProbeOrder::Start(job) => {
                    let (inbox, orders) = mpsc::unbounded_channel();
                    tasks.spawn(start(agent.clone(), job, orders, is_installed.clone()));
                    inboxes.insert(id, inbox);
                }
                order => _ = inboxes.get(&id).map(|inbox| inbox.send(order).is_ok()),
            },
            Some(ended) = tasks.join_next() => {
                if ended.is_err() {
                    return;
                }
                inboxes.retain(|_, inbox| !inbox.is_closed());
            }
        }
    }
}

/// Arguments that the probe refuses would otherwise show only when a test is next due.
async fn check_arguments(agent: Arc<Agent>) {
    let refusal = child::refusal_of_arguments(&agent.options).await;
    agent.set_problem(ARGUMENTS_REFUSED, refusal.map(|error| describe(&error)));
}

async fn start(
    agent: Arc<Agent>,
    job: ProbeJob,
    orders: mpsc::UnboundedReceiver<ProbeOrder>,
    is_installed: Arc<Mutex<bool>>,
) {
    let vram = Vram::before(&agent.options, &job).await;
    let (shared, to_prepare) = (agent.clone(), job.clone());
    let prepared = blocking(move || prepare(&shared.options, &to_prepare, &is_installed)).await;
    let tell = |event| agent.send(Event::Probe(job.id.clone(), event));
    let ended = |error: Option<String>| {
        ProbeEvent::Ended(ProbeEnd {
            failure: error,
            image_digest: None,
        })
    };
    match &prepared {
        Ok(_) => tell(ProbeEvent::Prepared),
        Err(error) => tell(ended(Some(describe(error)))),
    }
    let has_child = prepared.is_ok() && job.runner == Runner::Child;
    let running = async {
        if has_child {
            let soaks = job
                .soaks
                .values()
                .map(|soak| Duration::from_secs(soak.seconds.into()));
            let folder = folder_of(&agent.options, &job.id);
            let outcome = child::run(&agent.options, &folder, soaks.sum()).await;
            tell(ended(outcome.err().map(|error| describe(&error))));
        }
    };
    let gpus = job.devices().map(|gpu| gpu.id.clone()).collect();
    let following = Job::new(agent.clone(), job.id.clone(), gpus, prepared.ok(), vram);
    tokio::join!(
        running,
        following.follow(orders, Some(job.toolchain.clone()))
    );
}

fn prepare(
    options: &Options,
    job: &ProbeJob,
    is_installed: &Mutex<bool>,
) -> Result<Folder, PrepareError> {
    let failed = |error| PrepareError(options.state_dir.clone(), error);
    let mut is_installed = lock(is_installed);
    if !*is_installed || !options.on_host(child::installed_probe(options)).exists() {
        child::install_probe(options).map_err(failed)?;
        *is_installed = true;
    }
    let path = options.on_host(folder_of(options, &job.id));
    let folder = Folder::create(path.clone(), &request_for(options, job)).map_err(failed)?;
    selinux::share_with_containers(options, &path);
    Ok(folder)
}
