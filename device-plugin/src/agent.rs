//! Where the adapters meet the core: events go in, and each effect goes out to the adapter that performs it.
//!
//! The core's lock is held only while it computes. Nothing here waits for a disk, sysfs or the network.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use rocm_agent_core::{
    Core, Effect, Event, Grant, Now, ProbeJob, Refusal, Request, RequestId, Saved, State,
    offers::Resources, pool::Pool,
};
use rocm_contract::{history::History, node::NodeReport};
use rocm_daemon::lock;
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::{Instant, timeout_at},
};

use crate::{log, options::Options};

/// What is asked of the probing adapter, for the job with an ID.
#[derive(Debug)]
pub enum ProbeOrder {
    Start(ProbeJob),
    Stop(Vec<String>),
    Close,
}

pub type ProbeOrders = mpsc::UnboundedReceiver<(String, ProbeOrder)>;
/// Absent until the core has given its first.
pub type Latest<T> = watch::Receiver<Option<Arc<T>>>;

pub struct Agent {
    pub options: Options,
    started: Instant,
    core: Mutex<Core>,
    replies: Mutex<Replies>,
    deadline: watch::Sender<Option<Duration>>,
    state: watch::Sender<Option<Arc<State>>>,
    report: watch::Sender<Option<Arc<NodeReport>>>,
    history: watch::Sender<Option<Arc<History>>>,
    resources: watch::Sender<Option<Arc<Resources>>>,
    pool: watch::Sender<Option<Arc<Pool>>>,
    usage_wanted: Notify,
    probe_orders: mpsc::UnboundedSender<(String, ProbeOrder)>,
}

#[derive(Default)]
struct Replies {
    last_id: u64,
    awaited: BTreeMap<RequestId, oneshot::Sender<Result<Grant, Refusal>>>,
}

impl Agent {
    pub fn new(options: Options, saved: Saved) -> (Arc<Self>, ProbeOrders) {
        let started = Instant::now();
        let (probe_orders, orders) = mpsc::unbounded_channel();
        let agent = Self {
            core: Mutex::new(Core::new(options.settings(), saved, now(started))),
            options,
            started,
            replies: Mutex::default(),
            deadline: watch::Sender::default(),
            state: watch::Sender::default(),
            report: watch::Sender::default(),
            history: watch::Sender::default(),
            resources: watch::Sender::default(),
            pool: watch::Sender::default(),
            usage_wanted: Notify::new(),
            probe_orders,
        };
        (Arc::new(agent), orders)
    }

    pub fn send(&self, event: Event) {
        let mut core = lock(&self.core);
        for effect in core.handle(event, now(self.started)) {
            self.perform(effect);
        }
        let next = core.deadline();
        self.deadline
            .send_if_modified(|deadline| std::mem::replace(deadline, next) != next);
    }

    pub fn set_problem(&self, reason: &'static str, message: Option<String>) {
        self.send(Event::Problem(reason, message));
    }

    pub async fn ask(&self, request: Request) -> Result<Grant, Refusal> {
        let (sender, reply) = oneshot::channel();
        let id = {
            let mut replies = lock(&self.replies);
            replies.last_id += 1;
            let id = RequestId(replies.last_id);
            replies.awaited.insert(id, sender);
            id
        };
        self.send(Event::Request(id, request));
        reply.await.expect("a sender is kept until it has sent")
    }

    /// Reads the core. Only an event can change it.
    pub fn inspect<T>(&self, look: impl FnOnce(&Core) -> T) -> T {
        look(&lock(&self.core))
    }

    pub fn states(&self) -> Latest<State> {
        self.state.subscribe()
    }

    pub fn reports(&self) -> Latest<NodeReport> {
        self.report.subscribe()
    }

    pub fn histories(&self) -> Latest<History> {
        self.history.subscribe()
    }

    /// Has the history looked at again, since it may name a record that was not on disk before.
    pub fn note_new_records(&self) {
        self.history.send_modify(|_| ());
    }

    pub fn resources(&self) -> Latest<Resources> {
        self.resources.subscribe()
    }

    pub fn pools(&self) -> Latest<Pool> {
        self.pool.subscribe()
    }

    pub async fn usage_wanted(&self) {
        self.usage_wanted.notified().await;
    }

    /// Wakes the core at each of its deadlines, and at no other time.
    pub async fn keep_time(self: Arc<Self>) {
        let mut deadlines = self.deadline.subscribe();
        self.send(Event::Tick);
        loop {
            let deadline = *deadlines.borrow_and_update();
            match deadline.and_then(|uptime| self.started.checked_add(uptime)) {
                Some(at) => {
                    if timeout_at(at, deadlines.changed()).await.is_err() {
                        self.send(Event::Tick);
                    }
                }
                None => _ = deadlines.changed().await,
            }
        }
    }

    fn perform(&self, effect: Effect) {
        let order = |job, order| _ = self.probe_orders.send((job, order));
        match effect {
            Effect::Save(state) => _ = self.state.send_replace(Some(state)),
            Effect::Publish(report) => {
                let earlier = self.report.send_replace(Some(report.clone()));
                log::news(&earlier.unwrap_or_default(), &report);
            }
            Effect::PublishHistory(history) => _ = self.history.send_replace(Some(history)),
            Effect::Advertise(resources) => _ = self.resources.send_replace(Some(resources)),
            Effect::ShowPool(pool) => _ = self.pool.send_replace(Some(pool)),
            Effect::ReadUsage => self.usage_wanted.notify_one(),
            Effect::StartProbe(job) => order(job.id.clone(), ProbeOrder::Start(job)),
            Effect::StopProbe { job, gpus } => order(job, ProbeOrder::Stop(gpus)),
            Effect::CloseProbe { job } => order(job, ProbeOrder::Close),
            Effect::Reply(id, answer) => {
                if let Some(sender) = lock(&self.replies).awaited.remove(&id) {
                    // The kubelet may have hung up.
                    let _ = sender.send(answer);
                }
            }
        }
    }
}

fn now(started: Instant) -> Now {
    Now {
        wall: Timestamp::now(),
        uptime: started.elapsed(),
    }
}
