//! Watching the node: GPUs, driver, ROCm install and health. Sysfs sends no events for these, so it is polled.

mod ras;
mod survey;
mod topology;
mod vitals;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rocm_agent_core::{Event, placement::Topology};
use rocm_daemon::lock;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, Interval, MissedTickBehavior, interval_at, sleep, timeout},
};

use self::{
    ras::RasReader,
    survey::{Depth, Survey},
    vitals::VitalsReader,
};
use crate::{agent::Agent, blocking::blocking, cdi, exporter};

const GLANCE_PACE: Duration = Duration::from_secs(5);
/// Counters are read a little after a look, so that one thread does for both.
const COUNTERS_LAG: Duration = Duration::from_millis(200);
const PULSES_PER_DETAILS: u32 = 2;
const PULSES_PER_VITALS: u32 = 6;
const PULSES_PER_EVERYTHING: u32 = 60;
/// A look that takes longer is stuck on a GPU that is being reset.
const LOOK_DEADLINE: Duration = Duration::from_secs(10);
/// How long a fresh look may take before the start of a container goes on without it.
const START_PATIENCE: Duration = Duration::from_secs(5);
/// How long AMD's exporter may take: at the start, when the first device list waits for it, and later.
const FIRST_EXPORTER_DEADLINE: Duration = Duration::from_secs(1);
const EXPORTER_DEADLINE: Duration = Duration::from_secs(5);
/// Links are hundreds of files, so they are read after the first device list has gone out.
const TOPOLOGY_DELAY: Duration = Duration::from_millis(50);
const TOPOLOGY_PATIENCE: Duration = Duration::from_secs(2);

pub struct Hardware {
    agent: Arc<Agent>,
    /// Locked for the length of a look, so that looks reach the core in their order.
    survey: Mutex<Option<Survey>>,
    looking_since: std::sync::Mutex<Option<Instant>>,
    ras: Mutex<RasReader>,
    has_exporter: AtomicBool,
    /// Whether the CDI spec on disk names the GPUs as they are now.
    has_cdi_spec: AtomicBool,
    /// None while it is being read.
    topology: watch::Sender<Option<Arc<Topology>>>,
}

impl Hardware {
    pub fn new(agent: Arc<Agent>) -> Arc<Self> {
        Arc::new(Self {
            ras: Mutex::new(RasReader::new(agent.options.host_root.clone())),
            agent,
            survey: Mutex::default(),
            looking_since: std::sync::Mutex::default(),
            has_exporter: AtomicBool::default(),
            has_cdi_spec: AtomicBool::default(),
            topology: watch::Sender::default(),
        })
    }

    /// The loops wait for nothing of each other's that can hang.
    pub async fn watch(self: Arc<Self>) {
        let (start, pulse) = (Instant::now(), self.agent.options.pulse());
        let surveys = async {
            self.clone().look(Depth::Everything).await;
            let pace = GLANCE_PACE.min(pulse);
            let mut ticks = ticks(start, pace);
            let (mut details_at, mut everything_at) = (start, start);
            loop {
                let now = ticks.tick().await;
                let mut depth = Depth::Glance;
                if now + pace > details_at + pulse * PULSES_PER_DETAILS {
                    (depth, details_at) = (Depth::Details, now);
                }
                if now >= everything_at + pulse * PULSES_PER_EVERYTHING {
                    (depth, everything_at) = (Depth::Everything, now);
                }
                self.clone().look(depth).await;
            }
        };
        let counters = async {
            let mut ticks = ticks(start + COUNTERS_LAG, pulse);
            loop {
                ticks.tick().await;
                self.read_counters().await;
            }
        };
        let exporter = async {
            let mut ticks = ticks(start, pulse);
            loop {
                ticks.tick().await;
                self.ask_exporter(EXPORTER_DEADLINE).await;
            }
        };
        let vitals = async {
            let mut reader = VitalsReader::new(self.agent.options.host_root.clone());
            let mut ticks = ticks(start + COUNTERS_LAG * 2, pulse * PULSES_PER_VITALS);
            // It is there soon after the first scan.
            let _ = self.topology.subscribe().wait_for(Option::is_some).await;
            loop {
                self.read_vitals(&mut reader).await;
                ticks.tick().await;
            }
        };
        tokio::join!(surveys, counters, exporter, vitals);
    }

    /// Gives the core the driver, firmware, ROCm and error counters of this moment, unless sysfs is slow.
    pub async fn inspect_now(self: &Arc<Self>) {
        let this = self.clone();
        let look = async move {
            this.read_counters().await;
            this.look(Depth::Details).await;
        };
        let is_slow =
            lock(&self.looking_since).is_some_and(|since| since.elapsed() > START_PATIENCE);
        if !is_slow {
            let _ = timeout(START_PATIENCE, tokio::spawn(look)).await;
        }
    }

    pub fn has_cdi_spec(&self) -> bool {
        self.has_cdi_spec.load(Ordering::Relaxed)
    }

    /// A topology that knows no GPU still gives an answer.
    pub async fn topology(&self) -> Arc<Topology> {
        let mut topology = self.topology.subscribe();
        let _ = timeout(TOPOLOGY_PATIENCE, topology.wait_for(Option::is_some)).await;
        topology.borrow().clone().unwrap_or_default()
    }

    async fn read_counters(&self) {
        let mut reader = self.ras.lock().await;
        self.agent.send(Event::Ras(reader.read().await));
    }

    async fn read_vitals(&self, reader: &mut VitalsReader) {
        let node = self.ras.lock().await.node.clone();
        let readings = reader.read(node.clone()).await;
        // After a scan that came meanwhile, they may be another card's.
        if let Some(readings) = readings
            && self.ras.lock().await.node == node
        {
            self.agent.send(Event::Vitals(readings));
        }
    }

    async fn ask_exporter(&self, deadline: Duration) {
        if self.has_exporter.load(Ordering::Relaxed) {
            exporter::check(&self.agent, deadline).await;
        } else {
            exporter::note_absent(&self.agent);
        }
    }

    async fn look(self: Arc<Self>, depth: Depth) {
        let mut last = self.survey.lock().await;
        let survey = self.take_survey(last.clone(), depth).await;
        self.has_exporter
            .store(survey.has_exporter(), Ordering::Relaxed);
        let is_news = last
            .as_ref()
            .is_none_or(|last| !last.tells_the_same_as(&survey));
        // The spec must be in place before a GPU that needs it is offered.
        if is_news || !self.has_cdi_spec() {
            self.write_cdi_spec(&survey).await;
        }
        if last.is_none() {
            self.ask_exporter(FIRST_EXPORTER_DEADLINE).await;
        }
        if is_news {
            let mut reader = self.ras.lock().await;
            reader.node = survey.node.clone();
            let scan = survey.scan(reader.read().await);
            self.agent.send(Event::Scanned(Box::new(scan)));
        }
        if last.as_ref().is_none_or(|last| last.node != survey.node) {
            self.topology.send_replace(None);
            tokio::spawn(self.clone().read_topology());
        }
        *last = Some(survey);
    }

    async fn take_survey(&self, last: Option<Survey>, depth: Depth) -> Survey {
        let agent = self.agent.clone();
        let mut taking = pin!(blocking(move || Survey::take(
            &agent.options,
            last.as_ref(),
            depth
        )));
        *lock(&self.looking_since) = Some(Instant::now());
        let in_time = timeout(LOOK_DEADLINE, &mut taking).await;
        let survey = if let Ok(survey) = in_time {
            survey
        } else {
            self.agent.send(Event::ScanStuck(true));
            let survey = taking.await;
            self.agent.send(Event::ScanStuck(false));
            survey
        };
        *lock(&self.looking_since) = None;
        survey
    }

    async fn write_cdi_spec(&self, survey: &Survey) {
        let options = &self.agent.options;
        let Some(folder) = &options.cdi_dir else {
            return;
        };
        let (on_host, gpus) = (options.on_host(folder), survey.gpus());
        let error = blocking(move || cdi::write_spec(&on_host, &gpus))
            .await
            .err();
        self.has_cdi_spec.store(error.is_none(), Ordering::Relaxed);
        let describe = |error| format!("{}: {error}; pods get only device files", folder.display());
        self.agent
            .set_problem("CdiSpecNotWritten", error.map(describe));
    }

    async fn read_topology(self: Arc<Self>) {
        sleep(TOPOLOGY_DELAY).await;
        let node = self.ras.lock().await.node.clone();
        let (root, of_node) = (self.agent.options.host_root.clone(), node.clone());
        let topology = blocking(move || topology::read(&root, &of_node)).await;
        // A later scan has started a read of its own.
        if self.ras.lock().await.node == node {
            self.topology.send_replace(Some(Arc::new(topology)));
        }
    }
}

fn ticks(start: Instant, pace: Duration) -> Interval {
    let mut ticks = interval_at(start + pace, pace);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks
}
