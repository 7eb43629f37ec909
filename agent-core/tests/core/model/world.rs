//! Does each step to the node and to the account alike.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rocm_agent_core::{Event, Gpu, ProbeJob, Saved, Watched, offers::DeviceId};
use rocm_contract::{
    identity::Platform,
    review::{Decision, Review},
};

use super::{
    account::{Account, Promise, Test},
    steps::{DEVICES, Decided, Link, Name, Outcome, Step, Trouble},
};
use crate::{
    fixtures::{DRIVER, HIP, HOST, IMAGE, approval, fail, id, inconclusive, partitions, pass},
    rig::Node,
};

pub struct Pod {
    pub device: DeviceId,
    pub has_started: bool,
    /// False while its container is refused.
    pub is_active: bool,
}

/// The circumstances in which a job began.
struct Beginning {
    step: usize,
    driver: Name,
    host_hip: Name,
}

pub struct World {
    pub node: Node,
    pub account: Account,
    /// Those that are absent too.
    pub gpus: Vec<Gpu>,
    /// By device. No pod asks for a second share.
    pub pods: BTreeMap<usize, Pod>,
    /// The devices that a dead pod's process holds.
    pub leaks: BTreeSet<usize>,
    /// Whether a pod has been refused both ends of the link.
    pub was_refused_for_link: bool,
    /// As the API server has them.
    decisions: Vec<(Decided, Option<i64>)>,
    image_hip: Name,
    beginnings: BTreeMap<String, Beginning>,
    epoch: Timestamp,
}

pub fn number(gpu: &Gpu) -> usize {
    2 * usize::from(gpu.address == id(2)) + gpu.partition as usize
}

impl World {
    /// With an image assigned, and every device open on the host's toolchain.
    pub fn new() -> Self {
        let gpus = [partitions(1, 2), partitions(2, 2)].concat();
        let mut node = Node::off(gpus.clone());
        node.reviews.clear();
        node.start(Saved::Absent);
        let mut world = Self {
            epoch: node.now.wall,
            node,
            account: Account::new(),
            gpus,
            pods: BTreeMap::new(),
            leaks: BTreeSet::new(),
            was_refused_for_link: false,
            decisions: Vec::new(),
            image_hip: HIP,
            beginnings: BTreeMap::new(),
        };
        world.note_new_jobs();
        for step in [
            Step::OperatorRelabels,
            approve(DRIVER, HIP),
            Step::Probe(HOST, Outcome::Pass),
            Step::ToggleImage,
        ] {
            world.take(step);
        }
        world
    }

    pub fn take(&mut self, step: Step) {
        self.account.step += 1;
        let api_answers = self.account.link != Link::Down;
        match step {
            Step::Probe(name, outcome) => self.probe(name, outcome),
            Step::Trouble(chip, trouble) => self.begin_trouble(chip, trouble),
            Step::Repair(chip) => self.repair(chip),
            Step::Lossy(is_lossy) => {
                self.node.lossy_links = is_lossy
                    .then(|| [id(1), id(2)].into())
                    .into_iter()
                    .collect();
            }
            Step::Driver(driver) => {
                self.account.driver = driver;
                self.change_gpus(|gpu| gpu.model.platform.driver_version = driver.into());
            }
            Step::HostRocm(hip) => {
                self.account.current.insert(HOST, hip);
                self.node.host_hip = Some(hip);
                self.node.scan();
            }
            Step::Firmware(chip) => self.flash(chip),
            Step::TagMoves(hip) => self.image_hip = hip,
            Step::Review(decided) => {
                let end = decided
                    .hours
                    .map(|hours| self.account.wall + 3600 * i64::from(hours));
                self.decisions.push((decided, end));
                self.deliver_reviews();
            }
            Step::DeleteReview(at) if at < self.decisions.len() => {
                self.decisions.remove(at);
                self.deliver_reviews();
            }
            Step::ToggleImage if api_answers => self.toggle_image(),
            Step::Retest(chip) if api_answers => self.retest(chip),
            Step::OperatorRelabels if api_answers => {
                self.account.labelled_driver = self.account.driver;
                let label = self.platform(self.account.driver).id();
                self.node
                    .change_status(|status| status.platform_label = Some(label));
            }
            Step::Api(link) if link != self.account.link => self.set_link(link),
            Step::Wait(seconds) => {
                self.account.uptime += seconds;
                self.account.wall += i64::try_from(seconds).unwrap();
                let running = self.node.jobs.clone();
                self.node.wait(seconds);
                self.note_overdue_jobs(&running);
            }
            Step::ClockJumps { days } => {
                self.account.wall += days * 24 * 3600;
                self.node.now.wall += SignedDuration::from_hours(24 * days);
                self.node.send(Event::Tick);
            }
            Step::Allocate(device) => self.allocate(&[device]),
            Step::AllocateAcross(devices) => self.allocate(&devices),
            Step::StartContainer(device) => self.start_container(device),
            Step::EndPod { device, leaks } => self.end_pod(device, leaks),
            Step::EndLeaks => self.end_leaks(),
            Step::Restart { replicas } => self.restart(replicas, false),
            Step::Reboot => self.reboot(),
            Step::DiskFills => self.node.disk_is_full = true,
            Step::LoseState => self.restart(self.node.settings.offering.replicas, true),
            _ => {}
        }
        self.account.conclude();
        self.note_new_jobs();
    }

    fn note_new_jobs(&mut self) {
        for job in std::mem::take(&mut self.node.started) {
            let beginning = Beginning {
                step: self.account.step,
                driver: self.account.driver,
                host_hip: self.account.current[HOST],
            };
            self.beginnings.insert(job.id, beginning);
        }
    }

    /// A probe pod that has run for hours is given up as inconclusive.
    fn note_overdue_jobs(&mut self, were_running: &[(ProbeJob, BTreeSet<String>)]) {
        for (job, _) in were_running {
            if self.node.jobs.iter().all(|(still, _)| still.id != job.id) {
                for gpu in &job.gpus {
                    self.account
                        .tried(number(gpu), IMAGE, self.beginnings[&job.id].step);
                }
            }
        }
    }

    fn platform(&self, driver: Name) -> Platform {
        Platform {
            driver_version: driver.into(),
            ..self.gpus[0].model.platform.clone()
        }
    }

    pub fn review_count(&self) -> usize {
        self.decisions.len()
    }

    pub fn is_absent(&self, chip: usize) -> bool {
        self.account.chips[chip].troubles.contains(&Trouble::Absent)
    }

    fn present_gpus(&self) -> Vec<Gpu> {
        let present = self
            .gpus
            .iter()
            .filter(|gpu| !self.is_absent(number(gpu) / 2));
        present.cloned().collect()
    }

    fn change_gpus(&mut self, change: impl Fn(&mut Gpu)) {
        self.gpus.iter_mut().for_each(change);
        self.node.gpus = self.present_gpus();
        self.node.scan();
    }

    fn probe(&mut self, name: Name, outcome: Outcome) {
        let Some(job) = self.node.job(name) else {
            return;
        };
        self.note_new_jobs();
        let began = &self.beginnings[&job.id];
        let hip = if name == HOST {
            began.host_hip
        } else {
            self.image_hip
        };
        let find = |gpu: &Gpu| match outcome {
            Outcome::Failure(device) if device == number(gpu) => fail(gpu),
            Outcome::Inconclusive => inconclusive(gpu),
            _ => pass(gpu),
        };
        let is_void = began.driver != self.account.driver
            || (name == HOST && hip != self.account.current[HOST]);
        let mut last_test = None;
        for gpu in job.gpus.iter().filter(|gpu| self.node.is_on(&job, gpu)) {
            let device = number(gpu);
            if is_void || outcome == Outcome::Inconclusive || self.is_absent(device / 2) {
                self.account.tried(device, name, began.step);
                continue;
            }
            let test = Test {
                device,
                toolchain: name,
                driver: began.driver,
                hip,
            };
            self.account
                .tested(test, began.step, outcome != Outcome::Failure(device));
            last_test = Some(test);
        }
        if let (Some(test), [[one, other]]) = (last_test, &self.node.links_of(&job)[..])
            && !self.is_absent(0)
            && !self.is_absent(1)
        {
            let passed = !self.node.is_lossy(one, other);
            self.account.link_tested(test, began.step, passed);
        }
        let report = self.node.report_of(&job, hip, find);
        self.node.finish(&job, report);
    }

    fn begin_trouble(&mut self, chip: usize, trouble: Trouble) {
        // With both gone there would be no telling it from an unloaded driver.
        if self.is_absent(chip) || (trouble == Trouble::Absent && self.is_absent(1 - chip)) {
            return;
        }
        let own = &mut self.account.chips[chip];
        let is_readable = !own.troubles.contains(&Trouble::Unreadable);
        own.troubles.insert(trouble);
        match trouble {
            Trouble::Errors if is_readable => own.errors += 1,
            Trouble::Unreadable if is_readable => own.unreadable_since = self.account.uptime,
            _ => {}
        }
        self.show_health(chip);
    }

    fn repair(&mut self, chip: usize) {
        let own = &mut self.account.chips[chip];
        own.troubles.clear();
        (own.errors, own.forgiven) = (0, 0);
        self.show_health(chip);
    }

    fn show_health(&mut self, chip: usize) {
        let (own, address) = (&self.account.chips[chip], id(chip + 1));
        let is_readable = !own.troubles.contains(&Trouble::Unreadable);
        self.node.set_ras(
            &address,
            if is_readable { own.errors } else { 0 },
            is_readable,
        );
        self.node.exporter_unhealthy.remove(&address);
        if own.troubles.contains(&Trouble::Exporter) {
            self.node.exporter_unhealthy.insert(address);
        }
        self.node
            .send(Event::Exporter(self.node.exporter_unhealthy.clone()));
        if self.node.gpus != self.present_gpus() {
            self.change_gpus(|_| ());
        }
    }

    fn flash(&mut self, chip: usize) {
        if self.is_absent(chip) {
            return;
        }
        self.account.owe_tests(chip, Promise::TestedOnItsFirmware);
        let version = self.account.step as u64;
        self.change_gpus(|gpu| {
            if number(gpu) / 2 == chip {
                gpu.model.firmware.insert("mec".into(), version);
            }
        });
    }

    fn toggle_image(&mut self) {
        self.account.has_image = !self.account.has_image;
        if self.account.has_image {
            self.node.assign(IMAGE);
        } else {
            self.account.current.remove(IMAGE);
            self.node.change_status(|status| status.images.clear());
        }
    }

    fn retest(&mut self, named: Option<usize>) {
        for chip in (0..DEVICES / 2).filter(|chip| named.is_none_or(|named| named == *chip)) {
            self.account.person_asks(chip);
        }
        if let Some(chip) = named {
            let own = &mut self.account.chips[chip];
            own.forgiven = own.errors;
        }
        let ids: Vec<String> = named.iter().map(|chip| id(chip + 1)).collect();
        self.node
            .retest(&ids.iter().map(String::as_str).collect::<Vec<_>>());
    }

    fn deliver_reviews(&mut self) {
        if self.account.link != Link::Up {
            return;
        }
        let review = |(decided, end): &(Decided, Option<i64>)| Review {
            decision: if decided.approves {
                Decision::Approved
            } else {
                Decision::Revoked
            },
            toolchain_name: decided.toolchain.map(str::to_owned),
            expires_at: end.map(|end| self.epoch + SignedDuration::from_secs(end)),
            ..approval(&self.platform(decided.driver), decided.hip)
        };
        self.node.reviews = self.decisions.iter().map(review).collect();
        self.account.reviews.clone_from(&self.decisions);
        self.node.sync_reviews();
    }

    fn set_link(&mut self, link: Link) {
        (self.account.link, self.account.link_since) = (link, self.account.uptime);
        self.deliver_reviews();
        let outcome = |works: bool| {
            if works {
                Ok(())
            } else {
                Err("refused".to_owned())
            }
        };
        self.node
            .send(Event::Watch(Watched::Contract, outcome(link != Link::Down)));
        self.node
            .send(Event::Watch(Watched::Reviews, outcome(link == Link::Up)));
        self.node.api_is_up = false;
        if link != Link::Down {
            self.node.sync_contract();
            self.node.api_is_up = true;
            self.node.contract.spec = (*self.node.report).clone();
        }
    }

    /// The contract is all that outlives a lost or outdated state, so the API server answers at such a restart.
    fn restart(&mut self, replicas: usize, state_is_lost: bool) {
        let is_current = !state_is_lost && !self.node.disk_is_full;
        if self.account.link == Link::ReviewsRefused
            || (!is_current && self.account.link == Link::Down)
        {
            self.set_link(Link::Up);
            self.account.conclude();
        }
        let saved = match self.node.state_on_disk() {
            _ if state_is_lost => Saved::Unreadable("cut off".into()),
            state if is_current => Saved::Current(state),
            state => Saved::Outdated(state),
        };
        if !is_current {
            self.account.state_is_lost();
            // Whether a container has run is forgotten too, and may be wrong either way.
            self.pods.clear();
            self.node.usage.allocated.clear();
        }
        (self.account.uptime, self.account.link_since) = (0, 0);
        for chip in &mut self.account.chips {
            chip.unreadable_since = 0;
        }
        self.node.disk_is_full = false;
        self.node.settings.offering.replicas = replicas;
        self.node.start(saved);
    }

    fn reboot(&mut self) {
        // A contract names partitions as they were named when it was written.
        if self.is_absent(0)
            || self.is_absent(1)
            || self.node.disk_is_full
            || self.account.link == Link::Down
        {
            return;
        }
        self.pods.clear();
        self.node.usage.allocated.clear();
        self.end_leaks();
        self.node.ras.clear();
        self.node.exporter_unhealthy.clear();
        for chip in &mut self.account.chips {
            chip.troubles.clear();
            (chip.errors, chip.forgiven) = (0, 0);
        }
        (self.gpus[1].id, self.gpus[3].id) = (self.gpus[3].id.clone(), self.gpus[1].id.clone());
        self.node.gpus.clone_from(&self.gpus);
        self.restart(self.node.settings.offering.replicas, false);
    }
}

pub fn approve(driver: Name, hip: Name) -> Step {
    Step::Review(Decided {
        driver,
        hip,
        approves: true,
        toolchain: None,
        hours: None,
    })
}
