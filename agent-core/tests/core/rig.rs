//! A node around a core: its hardware, disk, kubelet, probes and API server, all of which answer at once.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::SignedDuration;
use rocm_agent_core::{
    BadLinks, ContractStatus, ContractView, Core, Effect, Event, Gpu, Grant, Now, ProbeEnd,
    ProbeEvent, ProbeJob, RasReading, Refusal, Request, RequestId, Runner, Saved, Scan, Settings,
    State, ToolchainImage, Usage,
    inventory::Selection,
    offers::{DeviceId, Naming, Offering, Resources},
    pool::Pool,
};
use rocm_contract::{
    history::History,
    node::{Mode, NodeReport},
    probe::{Finding, GpuReport, LinkReport, PROTOCOL_VERSION, Report},
    review::{Review, Standings},
    verdict::{Verdict, node_rulings},
    vitals::Errors,
};

use crate::fixtures::{HIP, HOST, approval, device, link_failure, pass, toolchain};

pub struct Node {
    core: Core,
    pub settings: Settings,
    pub now: Now,

    /// What the next scan finds. A GPU with no entry in `ras` has no errors.
    pub gpus: Vec<Gpu>,
    pub ras: BTreeMap<String, RasReading>,
    pub exporter_unhealthy: BTreeSet<String>,
    pub host_hip: Option<&'static str>,
    pub host_build: Option<&'static str>,
    pub usage: Usage,
    /// The addresses at the ends of each link that fails its test.
    pub lossy_links: BTreeSet<BTreeSet<String>>,

    pub reviews: Vec<Review>,
    pub contract: ContractView,
    pub api_is_up: bool,
    pub disk_is_full: bool,
    /// Whether probes stay on a GPU that they are told to leave.
    pub probes_linger: bool,

    pub saved: Arc<State>,
    pub report: Arc<NodeReport>,
    pub history: Arc<History>,
    /// Of the contract, the history and the state.
    pub writes: usize,
    pub resources: Arc<Resources>,
    pub pool: Arc<Pool>,
    /// Those that have not ended, each with the GPUs that it is still on.
    pub jobs: Vec<(ProbeJob, BTreeSet<String>)>,
    /// Every job so far.
    pub started: Vec<ProbeJob>,
    pub usage_readings: usize,
    replies: BTreeMap<RequestId, Result<Grant, Refusal>>,
    requests: u64,
}

impl Node {
    /// With a host install and an approval of it, and not started.
    pub fn off(gpus: Vec<Gpu>) -> Self {
        let settings = Settings {
            mode: Mode::Enforce,
            in_cluster: true,
            selection: Selection::default(),
            offering: Offering {
                naming: Naming::Single,
                replicas: 1,
            },
            retest_interval: SignedDuration::from_hours(168),
            suite_version: 1,
            withhold: 1,
            required_reviews: 1,
        };
        let now = Now {
            wall: "2026-01-01T01:00:00Z".parse().unwrap(),
            uptime: Duration::ZERO,
        };
        let platforms: BTreeSet<_> = gpus.iter().map(|gpu| &gpu.model.platform).collect();
        Self {
            core: Core::new(settings.clone(), Saved::Absent, now),
            reviews: platforms
                .into_iter()
                .map(|one| approval(one, HIP))
                .collect(),
            settings,
            now,
            gpus,
            ras: BTreeMap::new(),
            exporter_unhealthy: BTreeSet::new(),
            host_hip: Some(HIP),
            host_build: None,
            usage: Usage::default(),
            lossy_links: BTreeSet::new(),
            contract: ContractView {
                status: Some(ContractStatus::default()),
                ..ContractView::default()
            },
            api_is_up: true,
            disk_is_full: false,
            probes_linger: false,
            saved: Arc::default(),
            report: Arc::default(),
            history: Arc::default(),
            writes: 0,
            resources: Arc::default(),
            pool: Arc::default(),
            jobs: Vec::new(),
            started: Vec::new(),
            usage_readings: 0,
            replies: BTreeMap::new(),
            requests: 0,
        }
    }

    /// Started, with its first probe under way.
    pub fn new(gpus: Vec<Gpu>) -> Self {
        let mut node = Self::off(gpus);
        node.start(Saved::Absent);
        node
    }

    /// After every GPU has passed.
    pub fn proven(gpus: Vec<Gpu>) -> Self {
        let mut node = Self::new(gpus);
        node.probe(HOST, HIP, pass);
        node
    }

    /// A new agent takes the place of any other, whose probes die with it.
    pub fn start(&mut self, saved: Saved) {
        self.now.uptime = Duration::ZERO;
        self.core = Core::new(self.settings.clone(), saved, self.now);
        self.jobs.clear();
        let api_is_up = std::mem::replace(&mut self.api_is_up, false);
        self.send(Event::Tick);
        self.send(Event::Exporter(self.exporter_unhealthy.clone()));
        self.scan();
        if api_is_up {
            self.connect();
        }
    }

    /// What the disk holds, as a new agent reads it.
    pub fn state_on_disk(&self) -> State {
        serde_json::from_slice(&serde_json::to_vec(&*self.saved).unwrap()).unwrap()
    }

    pub fn restart(&mut self) {
        self.start(Saved::Current(self.state_on_disk()));
    }

    /// Reviews come first, which is the order in which they could open most.
    pub fn connect(&mut self) {
        self.api_is_up = false;
        self.sync_reviews();
        self.sync_contract();
        self.api_is_up = true;
        self.contract.spec = NodeReport::clone(&self.report);
    }

    pub fn send(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in self.core.handle(event, self.now) {
                self.perform(effect, &mut events);
            }
        }
    }

    fn perform(&mut self, effect: Effect, answers: &mut VecDeque<Event>) {
        self.writes += usize::from(matches!(
            effect,
            Effect::Save(_) | Effect::Publish(_) | Effect::PublishHistory(_)
        ));
        match effect {
            Effect::Save(state) if !self.disk_is_full => self.saved = state,
            Effect::Save(_) => {}
            Effect::Publish(report) => {
                if self.api_is_up {
                    self.contract.spec = NodeReport::clone(&report);
                }
                self.report = report;
            }
            Effect::PublishHistory(history) => self.history = history,
            Effect::Advertise(resources) => self.resources = resources,
            Effect::ShowPool(pool) => self.pool = pool,
            Effect::ReadUsage => {
                self.usage_readings += 1;
                answers.push_back(Event::Usage(self.usage.clone()));
            }
            Effect::StartProbe(job) => {
                answers.push_back(Event::Probe(job.id.clone(), ProbeEvent::Prepared));
                self.started.push(job.clone());
                let gpus = job.devices().map(|gpu| gpu.id.clone()).collect();
                self.jobs.push((job, gpus));
            }
            Effect::StopProbe { .. } if self.probes_linger => {}
            Effect::StopProbe { job: id, gpus } => {
                for (_, on) in self.jobs.iter_mut().filter(|(job, _)| job.id == id) {
                    on.retain(|gpu| !gpus.contains(gpu));
                }
                let left = |gpu| ProbeEvent::Left {
                    gpu,
                    has_result: false,
                };
                answers.extend(
                    gpus.into_iter()
                        .map(|gpu| Event::Probe(id.clone(), left(gpu))),
                );
            }
            Effect::CloseProbe { job: id } => {
                self.jobs.retain(|(job, _)| job.id != id);
                answers.push_back(Event::Probe(id, ProbeEvent::Closed));
            }
            Effect::Reply(id, answer) => assert!(self.replies.insert(id, answer).is_none()),
        }
    }

    /// The core is woken only if it has asked to be.
    pub fn wait(&mut self, seconds: u64) {
        self.now.uptime += Duration::from_secs(seconds);
        self.now.wall += Duration::from_secs(seconds);
        if self.core.deadline().is_some_and(|at| at <= self.now.uptime) {
            self.send(Event::Tick);
        }
    }

    pub fn waiting_for(&self) -> Vec<&'static str> {
        self.core.waiting_for()
    }

    fn readings(&self) -> BTreeMap<String, RasReading> {
        let reading = |gpu: &Gpu| self.ras.get(&gpu.address).cloned().unwrap_or_default();
        self.gpus
            .iter()
            .map(|gpu| (gpu.address.clone(), reading(gpu)))
            .collect()
    }

    pub fn scan(&mut self) {
        self.send(Event::Scanned(Box::new(Scan {
            gpus: self.gpus.clone(),
            ras: self.readings(),
            driver_is_loaded: !self.gpus.is_empty(),
            is_complete: true,
            host_toolchain: self.host_hip.map(toolchain),
            host_compiler_build: self.host_build.map(str::to_owned),
            ..Scan::default()
        })));
    }

    pub fn change_gpus(&mut self, change: impl Fn(&mut Gpu)) {
        self.gpus.iter_mut().for_each(change);
        self.scan();
    }

    pub fn set_ras(&mut self, address: &str, uncorrectable: u64, is_readable: bool) {
        let reading = RasReading {
            errors: Errors {
                uncorrectable,
                ..Errors::default()
            },
            unreadable: (!is_readable).then(|| "Query currently inaccessible".to_owned()),
            ..RasReading::default()
        };
        self.ras.insert(address.to_owned(), reading);
        self.send(Event::Ras(self.readings()));
    }

    pub fn sync_reviews(&mut self) {
        self.send(Event::Reviews(self.reviews.clone()));
    }

    pub fn review(&mut self, review: Review) {
        self.reviews.push(review);
        self.sync_reviews();
    }

    pub fn sync_contract(&mut self) {
        self.send(Event::Contract(Some(Box::new(self.contract.clone()))));
    }

    pub fn change_status(&mut self, change: impl FnOnce(&mut ContractStatus)) {
        change(self.contract.status.as_mut().unwrap());
        self.sync_contract();
    }

    pub fn assign(&mut self, name: &str) {
        let image = ToolchainImage {
            name: name.into(),
            ..ToolchainImage::default()
        };
        self.change_status(|status| status.images.push(image));
    }

    /// With no IDs, of the whole node.
    pub fn retest(&mut self, ids: &[&str]) {
        self.requests += 1;
        self.contract.retest = Some(format!("{} gpus={}", self.requests, ids.join(",")));
        self.sync_contract();
    }

    pub fn request(&mut self, request: Request) -> RequestId {
        self.requests += 1;
        let id = RequestId(self.requests);
        self.send(Event::Request(id, request));
        id
    }

    pub fn reply(&mut self, request: RequestId) -> Option<Result<Grant, Refusal>> {
        self.replies.remove(&request)
    }

    pub fn ask(&mut self, request: Request) -> Result<Grant, Refusal> {
        let id = self.request(request);
        self.reply(id).expect("an answer at once")
    }

    pub fn allocate_device(&mut self, device: DeviceId) -> Result<Grant, Refusal> {
        let grant = self.ask(Request::Allocate(vec![device.clone()]))?;
        self.usage.allocated.insert(device);
        Ok(grant)
    }

    pub fn allocate(&mut self, id: &str) -> Result<Grant, Refusal> {
        self.allocate_device(device(id))
    }

    pub fn start_container(&mut self, id: &str) -> Result<Grant, Refusal> {
        self.ask(Request::Start(vec![device(id)]))
    }

    /// A pod is given the GPU and starts on it.
    pub fn run_pod(&mut self, id: &str) {
        self.allocate(id).unwrap();
        self.start_container(id).unwrap();
    }

    pub fn end_pods(&mut self) {
        self.usage.allocated.clear();
        self.usage.pods.clear();
        self.wait(10);
    }

    /// The job of this toolchain, after any probe pod that was asked for has come.
    pub fn job(&mut self, name: &str) -> Option<ProbeJob> {
        let running = |node: &Self| {
            let mut jobs = node.jobs.iter().map(|(job, _)| job);
            jobs.find(|job| job.toolchain == name).cloned()
        };
        let wanted = self.report.probe_request.as_ref();
        if running(self).is_none() && wanted.is_some_and(|wanted| wanted.toolchain == name) {
            self.ask(Request::ProbePod).unwrap();
        }
        running(self)
    }

    /// Lets the job of this toolchain, which must be due, find these versions and findings.
    #[track_caller]
    pub fn probe(&mut self, name: &str, hip: &str, find: impl Fn(&Gpu) -> Finding) {
        let job = self.job(name).expect("a test is due");
        let report = self.report_of(&job, hip, find);
        self.finish(&job, report);
    }

    pub fn report_of(&self, job: &ProbeJob, hip: &str, find: impl Fn(&Gpu) -> Finding) -> Report {
        let entry = |gpu: &Gpu| GpuReport {
            id: gpu.id.clone(),
            finding: if self.is_on(job, gpu) {
                find(gpu)
            } else {
                Finding::Inconclusive("stopped".into())
            },
        };
        let link = |[one, other]: [&Gpu; 2]| LinkReport {
            ends: [one.id.clone(), other.id.clone()],
            failures: Vec::from_iter(
                self.is_lossy(one, other)
                    .then(|| link_failure(self.settings.suite_version)),
            ),
            mbps: Some(40_000 + u64::from(one.render_minor + other.render_minor)),
        };
        Report {
            version: PROTOCOL_VERSION,
            toolchain: Some(toolchain(hip)),
            gpus: job.gpus.iter().map(entry).collect(),
            links: self.links_of(job).into_iter().map(link).collect(),
        }
    }

    /// The links that the job can still test: those between its chips, unless both ends are only lent.
    pub fn links_of<'a>(&self, job: &'a ProbeJob) -> Vec<[&'a Gpu; 2]> {
        let mut ends: Vec<&Gpu> = job.devices().filter(|gpu| self.is_on(job, gpu)).collect();
        ends.dedup_by_key(|gpu| &gpu.address);
        let mut links = Vec::new();
        for (at, one) in ends
            .iter()
            .enumerate()
            .filter(|(_, one)| job.gpus.contains(one))
        {
            links.extend(ends[at + 1..].iter().map(|other| [*one, *other]));
        }
        links
    }

    pub fn is_lossy(&self, one: &Gpu, other: &Gpu) -> bool {
        let ends = BTreeSet::from([one.address.clone(), other.address.clone()]);
        self.lossy_links.contains(&ends)
    }

    pub fn bad_links(&self) -> &BadLinks {
        self.core.bad_links()
    }

    pub fn is_on(&self, job: &ProbeJob, gpu: &Gpu) -> bool {
        let mut jobs = self.jobs.iter();
        jobs.any(|(known, on)| known.id == job.id && on.contains(&gpu.id))
    }

    pub fn finish(&mut self, job: &ProbeJob, report: Report) {
        self.send(Event::Probe(
            job.id.clone(),
            ProbeEvent::Reported(Ok(report)),
        ));
        let end = ProbeEnd {
            failure: None,
            image_digest: (job.runner == Runner::Pod).then(|| "sha256:11".to_owned()),
        };
        self.send(Event::Probe(job.id.clone(), ProbeEvent::Ended(end)));
    }

    /// The probe pod that is wanted never starts.
    pub fn fail_pull(&mut self) -> String {
        let wanted = self.report.probe_request.clone().expect("a pod is wanted");
        let end = ProbeEnd {
            failure: Some("ErrImagePull".into()),
            image_digest: None,
        };
        self.change_status(|status| status.probe = Some((wanted.id, end)));
        wanted.toolchain
    }

    /// Why the GPU is closed. The contract and the kubelet must have been told the same.
    pub fn objection(&self, id: &str) -> Option<(Verdict, &str)> {
        let mut closed = self.report.closed.iter();
        let closed = closed.find(|closed| closed.ids.iter().any(|one| one == id));
        let is_offered = self.report.offered.iter().any(|one| one == id);
        assert_eq!(is_offered, closed.is_none(), "{id}");
        let devices = self.resources.values().flatten();
        let mut shares = devices
            .filter(|device| device.id.split("-slice-").next() == Some(id))
            .peekable();
        assert!(shares.peek().is_some() && shares.all(|share| share.healthy == is_offered));
        closed.map(|closed| (closed.reason, closed.message.as_str()))
    }

    pub fn verdict(&self, id: &str) -> Verdict {
        self.objection(id)
            .map_or(Verdict::Approved, |(verdict, _)| verdict)
    }

    /// Of every GPU that is served, in order.
    pub fn verdicts(&self) -> Vec<Verdict> {
        let devices = self.resources.values().flatten();
        devices.map(|device| self.verdict(&device.id)).collect()
    }

    /// What the operator and the CLI make of the contract.
    pub fn verdicts_elsewhere(&self) -> Vec<Verdict> {
        let rulings = node_rulings(
            &self.report,
            &Standings::at(self.now.wall, 1, &self.reviews),
        );
        rulings
            .into_iter()
            .map(|(_, ruling)| ruling.verdict)
            .collect()
    }

    pub fn problems(&self) -> Vec<&str> {
        self.report
            .problems
            .iter()
            .map(|problem| problem.reason.as_str())
            .collect()
    }
}
