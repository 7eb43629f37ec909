//! The core's state, and the way of every event through it.
//!
//! An event changes what is known. `settle` then draws every conclusion afresh, always in one order, so no
//! conclusion depends on which event led to it. The files beside this one each add the steps for one subject.

mod claims;
mod cluster;
mod history;
mod linking;
mod node;
mod people;
mod planning;
mod probing;
mod progress;
mod report;
mod requests;
mod rulings;
mod vitals;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use rocm_contract::{
    history::History,
    node::{NodeReport, Problem},
    review::Standings,
};

use crate::{
    claims::Prepared,
    compilers,
    effect::Effect,
    event::{Event, Now, Request, RequestId, Saved, Watched},
    gate::Gate,
    gpu::Gpu,
    health::Health,
    jobs::{Backoff, Job, PodRequest},
    ledger::Ledger,
    migration::migrate,
    offers::Resources,
    pool::{Attachment, OtherDriver, Pool},
    schedule::{Backlog, Target},
    settings::Settings,
    state::State,
    trends::Watch,
};

pub struct Core {
    settings: Settings,
    now: Now,
    state: State,
    standings: Standings,
    /// When the standings were worked out.
    standings_at: Timestamp,
    health: Health,
    /// By PCI address.
    watches: BTreeMap<String, Watch>,
    unnoted: history::Unnoted,
    ledger: Ledger,
    prepared: Prepared,
    other_driver: Option<OtherDriver>,
    gate: Gate,
    /// Absent until the first scan.
    scan: Option<ScanNotes>,
    cluster: Cluster,
    probes: Probes,
    /// Requests that wait for a probe to leave their GPUs.
    pending: Vec<Pending>,
    /// Why the saved state was given up, until every GPU has been tested again.
    state_loss: Option<String>,
    adapter_problems: BTreeMap<&'static str, String>,
    sent: Sent,
    effects: Vec<Effect>,
    deadline: Option<Duration>,
}

/// What a scan found that is published and not saved.
struct ScanNotes {
    problems: Vec<Problem>,
    device_group_id: Option<u32>,
    render_group_ids: Vec<u32>,
    attachments: BTreeMap<String, Attachment>,
}

/// What has been heard from the API server.
#[derive(Default)]
struct Cluster {
    has_reviews: bool,
    /// Unknown until the contract has been read, or found absent.
    contract_has_status: Option<bool>,
    /// The GPUs of the saved state, kept until then.
    saved_gpus: Vec<Gpu>,
    watch_errors: BTreeMap<Watched, String>,
    reviews_unheard_since: Option<Duration>,
    /// The same, counted only from when the contract could be watched.
    only_reviews_unheard_since: Option<Duration>,
}

#[derive(Default)]
struct Probes {
    /// By ID.
    jobs: BTreeMap<String, Job>,
    pod_request: Option<PodRequest>,
    /// In the order in which they get their turn.
    backlogs: Vec<Backlog>,
    backoffs: BTreeMap<Target, Backoff>,
    /// The IDs of the GPUs that a person has asked to have tested, which happens on a cordoned node too.
    requested: BTreeSet<String>,
    /// The addresses of the GPUs that are kept free for a new toolchain.
    withheld: BTreeSet<String>,
    withholding_resumes_at: Duration,
    ids_made: u64,
    tested: usize,
    inconclusive: usize,
}

struct Pending {
    id: RequestId,
    request: Request,
    /// Set once it has passed the gate for the first time.
    deadline: Option<Duration>,
}

/// The last of each effect that replaces its predecessor.
#[derive(Default)]
struct Sent {
    state: Arc<State>,
    report: Option<Arc<NodeReport>>,
    history: Option<Arc<History>>,
    resources: Option<Arc<Resources>>,
    pool: Option<Arc<Pool>>,
}

impl Core {
    /// Nothing happens until the first event.
    pub fn new(settings: Settings, saved: Saved, now: Now) -> Self {
        let is_current = matches!(saved, Saved::Current(_));
        let (mut state, state_loss) = match saved {
            Saved::Current(state) | Saved::Outdated(state) => (state, None),
            Saved::Unreadable(why) => (State::default(), Some(why)),
            Saved::Absent => (State::default(), None),
        };
        let sent = Sent {
            state: Arc::new(state.clone()),
            ..Sent::default()
        };
        migrate(&mut state);
        if !is_current {
            // A revocation or a failure may have come later.
            state.reviews.clear();
            state.unconfirmed = true;
        }
        Self {
            standings: Standings::at(now.wall, settings.required_reviews, &state.reviews),
            standings_at: now.wall,
            cluster: Cluster {
                saved_gpus: state.gpus.clone(),
                ..Cluster::default()
            },
            settings,
            now,
            state,
            health: Health::default(),
            watches: BTreeMap::new(),
            unnoted: history::Unnoted::default(),
            ledger: Ledger::default(),
            prepared: Prepared::default(),
            other_driver: None,
            gate: Gate::default(),
            scan: None,
            probes: Probes::default(),
            pending: Vec::new(),
            state_loss,
            adapter_problems: BTreeMap::new(),
            sent,
            effects: Vec::new(),
            deadline: Some(Duration::ZERO),
        }
    }

    pub fn handle(&mut self, event: Event, now: Now) -> Vec<Effect> {
        self.now = now;
        let has_expired = self
            .standings
            .valid_until
            .is_some_and(|end| end <= now.wall);
        let standings_are_old = has_expired || now.wall < self.standings_at;
        if standings_are_old {
            self.update_standings();
        }
        let is_due = self.deadline.is_some_and(|at| at <= now.uptime);
        let is_news = self.apply(event);
        if is_news || is_due || standings_are_old {
            self.settle();
        }
        std::mem::take(&mut self.effects)
    }

    /// The uptime at which to send [`Event::Tick`], unless another event has moved it by then.
    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    /// Whether the state was absent, unreadable or outdated, and the contract has yet to be read.
    pub fn has_lost_state(&self) -> bool {
        self.state.unconfirmed
    }

    /// How many tests of one GPU have given a result, and how many none.
    pub fn probe_counts(&self) -> (usize, usize) {
        (self.probes.tested, self.probes.inconclusive)
    }

    /// Returns whether anything may follow from the event. The readings of a node at rest are no news.
    fn apply(&mut self, event: Event) -> bool {
        let uptime = self.now.uptime;
        match event {
            Event::Tick => return false,
            Event::ScanStuck(is_stuck) => return self.health.note_scan_stuck(is_stuck, uptime),
            Event::Ras(readings) => return self.health.note_ras(readings, uptime),
            Event::Exporter(unhealthy) => return self.health.note_exporter(unhealthy),
            Event::Problem(reason, message) => return self.set_problem(reason, message),
            Event::OtherDriver(other) => return self.on_other_driver(other),
            Event::Unprepared { claim, uid } => self.prepared.remove(&claim, &uid, uptime),
            Event::Scanned(scan) => self.on_scan(*scan),
            Event::Vitals(readings) => self.on_vitals(readings),
            Event::History(published) => self.on_history(*published),
            Event::Usage(usage) => self.on_usage(usage),
            Event::Reviews(reviews) => self.on_reviews(reviews),
            Event::Contract(contract) => self.on_contract(contract.map(|boxed| *boxed)),
            Event::Watch(watched, outcome) => self.on_watch(watched, outcome),
            Event::Probe(job, event) => self.on_probe(&job, event),
            Event::Request(id, request) => self.pending.push(Pending {
                id,
                request,
                deadline: None,
            }),
        }
        true
    }

    fn settle(&mut self) {
        self.note_silence();
        compilers::rename(&mut self.state, &self.standings);
        if self.scan.is_some() {
            self.update_faults();
            self.update_warnings();
            self.end_passed_cordons();
            self.update_backlogs();
            let grounds = self.update_gate();
            self.note_faults();
            self.answer_requests(&grounds);
            self.withhold_for_bad_links();
            self.start_probes();
            let report = self.publish(grounds);
            self.advertise();
            self.show_pool(&report);
            self.publish_history();
        }
        if *self.sent.state != self.state {
            self.sent.state = Arc::new(self.state.clone());
            self.effects.push(Effect::Save(self.sent.state.clone()));
        }
        let next_reading = self.read_usage_when_due();
        self.deadline = self.next_deadline(next_reading);
    }

    fn update_standings(&mut self) {
        self.standings = Standings::at(
            self.now.wall,
            self.settings.required_reviews,
            &self.state.reviews,
        );
        self.standings_at = self.now.wall;
    }

    /// The age of evidence needs no deadline of its own: usage is read every minute at least.
    fn next_deadline(&self, next_reading: Option<Duration>) -> Option<Duration> {
        let Now { wall, uptime } = self.now;
        let until_expiry = self
            .standings
            .valid_until
            .map(|end| wall.duration_until(end));
        let deadlines = [
            next_reading,
            until_expiry.map(|left| uptime.saturating_add(left.unsigned_abs())),
            self.health.deadline(uptime),
            self.reviews_stale_at(),
            self.probes
                .backoffs
                .values()
                .map(|backoff| backoff.retry_at)
                .filter(|at| *at > uptime)
                .min(),
            self.pending.iter().filter_map(|one| one.deadline).min(),
        ];
        let ahead = deadlines.into_iter().flatten().filter(|at| *at > uptime);
        ahead.min()
    }

    fn set_problem(&mut self, reason: &'static str, message: Option<String>) -> bool {
        let is_news = self.adapter_problems.get(reason) != message.as_ref();
        match message {
            Some(message) => self.adapter_problems.insert(reason, message),
            None => self.adapter_problems.remove(reason),
        };
        is_news
    }
}
