//! A plain account of what has happened, and of the promises that then forbid a GPU to new pods.
//!
//! It uses nothing of the core or of `rocm_contract`. It demands what the guarantees do and no more, so where they
//! let the agent forget something, it forgets it.

use std::collections::{BTreeMap, BTreeSet};

use super::steps::{DEVICES, Decided, Link, Name, Trouble};
use crate::fixtures::{DRIVER, HIP, HOST, IMAGE};

const CHIPS: usize = DEVICES / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Test {
    pub device: usize,
    pub toolchain: Name,
    pub driver: Name,
    pub hip: Name,
}

/// The promise that an open GPU would break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    Healthy,
    TestedSinceItsFault,
    FailedNoApprovedCombination,
    WrongAnswersNeedAPerson,
    PassedAnApprovedCombination,
    TestedWhenAsked,
    TestedOnItsFirmware,
    ReviewsAreHeard,
    LabelDrawsNoUnapprovedPod,
    /// Of a pair, and not of one GPU.
    NoBadLinkInOnePod,
}

impl Promise {
    /// Whether it also keeps a container from starting again.
    pub fn stops_restart(self) -> bool {
        self <= Self::WrongAnswersNeedAPerson
    }
}

#[derive(Debug, Default)]
pub struct Chip {
    pub troubles: BTreeSet<Trouble>,
    pub errors: u64,
    pub forgiven: u64,
    pub unreadable_since: u64,
    /// Whether anything was ever wrong with it.
    pub was_bad: bool,
    /// The step at which a person asked for a test, if one has since its last wrong answers. By toolchain.
    wrong_answers: BTreeMap<Name, Option<usize>>,
}

#[derive(Debug)]
pub struct Account {
    pub step: usize,
    /// In seconds. The first jumps, and the second starts again with the agent.
    pub wall: i64,
    pub uptime: u64,
    pub driver: Name,
    pub labelled_driver: Name,
    /// The versions that each toolchain was last seen to have.
    pub current: BTreeMap<Name, Name>,
    pub has_image: bool,
    /// As the agent last heard them, each with its expiry.
    pub reviews: Vec<(Decided, Option<i64>)>,
    pub link: Link,
    pub link_since: u64,
    pub chips: [Chip; CHIPS],
    /// Each test's latest outcome.
    passed: BTreeMap<Test, bool>,
    /// Tests that the agent must remember, because nothing about them has changed since.
    fresh: BTreeSet<Test>,
    /// Failures that have counted under an approval, and whether a person has asked for a test since.
    counted: BTreeMap<Test, bool>,
    /// By device, the last step at which its hardware was at fault.
    faulted_at: BTreeMap<usize, usize>,
    /// By device and toolchain, the step after which a test must begin.
    owed: BTreeMap<(usize, Name), (usize, Promise)>,
    /// Whether the link between the chips has ever failed.
    pub link_has_failed: bool,
    /// By each toolchain that was reviewed when the link failed it: the step at which a person has since asked for a test.
    bad_link: BTreeMap<Name, Option<usize>>,
}

impl Account {
    pub fn new() -> Self {
        Self {
            step: 0,
            wall: 0,
            uptime: 0,
            driver: DRIVER,
            labelled_driver: DRIVER,
            current: [(HOST, HIP)].into(),
            has_image: false,
            reviews: Vec::new(),
            link: Link::Up,
            link_since: 0,
            chips: Default::default(),
            passed: BTreeMap::new(),
            fresh: BTreeSet::new(),
            counted: BTreeMap::new(),
            faulted_at: BTreeMap::new(),
            owed: BTreeMap::new(),
            link_has_failed: false,
            bad_link: BTreeMap::new(),
        }
    }

    fn approvals(&self, driver: Name, hip: Name) -> Vec<Decided> {
        let of_it = || {
            self.reviews
                .iter()
                .filter(|(one, _)| (one.driver, one.hip) == (driver, hip))
        };
        if of_it().any(|(one, _)| !one.approves) {
            return Vec::new();
        }
        let live = of_it().filter(|(_, end)| end.is_none_or(|end| self.wall < end));
        live.map(|(one, _)| *one).collect()
    }

    pub fn is_approved(&self, driver: Name, hip: Name) -> bool {
        !self.approvals(driver, hip).is_empty()
    }

    /// Approved, and under this toolchain's name unless no review names any.
    fn is_reviewed(&self, test: Test) -> bool {
        let approvals = self.approvals(test.driver, test.hip);
        let mut names = approvals.iter().filter_map(|one| one.toolchain).peekable();
        !approvals.is_empty()
            && (names.peek().is_none() || names.any(|name| name == test.toolchain))
    }

    fn is_current(&self, test: Test) -> bool {
        test.driver == self.driver && self.current.get(test.toolchain) == Some(&test.hip)
    }

    fn is_at_fault(&self, chip: usize) -> bool {
        let chip = &self.chips[chip];
        let has = |trouble| chip.troubles.contains(&trouble);
        has(Trouble::Absent)
            || has(Trouble::Exporter)
            || chip.errors > chip.forgiven
            || (has(Trouble::Unreadable) && self.uptime >= chip.unreadable_since + 120)
    }

    /// Draws the conclusions of a step.
    pub fn conclude(&mut self) {
        let stale: Vec<Test> = self
            .fresh
            .iter()
            .copied()
            .filter(|test| !self.is_current(*test))
            .collect();
        for test in stale {
            self.fresh.remove(&test);
            self.owed.remove(&(test.device, test.toolchain));
        }
        for (test, _) in self
            .passed
            .clone()
            .into_iter()
            .filter(|(_, passed)| !passed)
        {
            if self.is_reviewed(test) && self.fresh.contains(&test) {
                self.counted.entry(test).or_default();
            } else if self.is_approved(test.driver, test.hip) && !self.is_reviewed(test) {
                self.counted.remove(&test);
            }
        }
        for device in 0..DEVICES {
            if self.is_at_fault(device / 2) {
                self.faulted_at.insert(device, self.step);
                self.chips[device / 2].was_bad = true;
            }
        }
    }

    /// A test that `began` at that step has given a result.
    pub fn tested(&mut self, test: Test, began: usize, passed: bool) {
        let (device, chip) = (test.device, test.device / 2);
        let had_passed = self.fresh.contains(&test) && self.passed[&test];
        self.current.insert(test.toolchain, test.hip);
        self.passed.insert(test, passed);
        self.fresh.insert(test);
        self.tried(device, test.toolchain, began);
        if !passed {
            let nothing_is_approved = self.reviews.is_empty();
            self.chips[chip].was_bad = true;
            if had_passed && (self.is_reviewed(test) || nothing_is_approved) {
                self.chips[chip].wrong_answers.insert(test.toolchain, None);
            }
            return;
        }
        if self.faulted_at.get(&device).is_some_and(|at| *at < began) {
            self.faulted_at.remove(&device);
        }
        let ends = |old: &Test, was_asked: bool| {
            *old == test || (old.device == device && was_asked && !self.is_current(*old))
        };
        let counted = self
            .counted
            .iter()
            .filter(|(old, was_asked)| !ends(old, **was_asked));
        self.counted = counted.map(|(old, was_asked)| (*old, *was_asked)).collect();
        let has_image = self.has_image;
        self.chips[chip]
            .wrong_answers
            .retain(|toolchain, asked_at| {
                let has_a_say = *toolchain == test.toolchain || (*toolchain == IMAGE && !has_image);
                !(has_a_say && asked_at.is_some_and(|at| at <= began))
            });
    }

    /// The link has been tested along with `test`.
    pub fn link_tested(&mut self, test: Test, began: usize, passed: bool) {
        if passed {
            let has_image = self.has_image;
            self.bad_link.retain(|toolchain, asked_at| {
                let has_a_say = *toolchain == test.toolchain || (*toolchain == IMAGE && !has_image);
                !(has_a_say && asked_at.is_some_and(|at| at <= began))
            });
            return;
        }
        self.link_has_failed = true;
        if self.is_reviewed(test) {
            // A request that came while this test ran is still to be answered.
            let asked_at = self.bad_link.entry(test.toolchain).or_default();
            *asked_at = asked_at.filter(|at| *at > began);
        }
    }

    pub fn link_is_bad(&self) -> bool {
        !self.bad_link.is_empty()
    }

    /// A test has ended, with a result or with none.
    pub fn tried(&mut self, device: usize, toolchain: Name, began: usize) {
        if self
            .owed
            .get(&(device, toolchain))
            .is_some_and(|(at, _)| *at <= began)
        {
            self.owed.remove(&(device, toolchain));
        }
    }

    pub fn owe_tests(&mut self, chip: usize, promise: Promise) {
        for test in self.fresh.iter().filter(|test| test.device / 2 == chip) {
            self.owed
                .insert((test.device, test.toolchain), (self.step, promise));
        }
    }

    pub fn person_asks(&mut self, chip: usize) {
        self.owe_tests(chip, Promise::TestedWhenAsked);
        for asked_at in self.chips[chip].wrong_answers.values_mut() {
            *asked_at = Some(self.step);
        }
        for asked_at in self.bad_link.values_mut() {
            *asked_at = Some(self.step);
        }
        for (test, was_asked) in &mut self.counted {
            *was_asked |= test.device / 2 == chip;
        }
    }

    /// Only what the contract lists outlives the saved state.
    pub fn state_is_lost(&mut self) {
        self.fresh.retain(|test| !self.passed[test]);
        self.owed.clear();
        self.counted.retain(|test, _| test.driver == self.driver);
        self.current.remove(IMAGE);
    }

    pub fn broken_by_opening(&self, device: usize) -> BTreeSet<Promise> {
        let chip = device / 2;
        let is_own = |test: &Test| test.device == device && test.driver == self.driver;
        let has_approved_pass = self.passed.iter().any(|(test, passed)| {
            *passed
                && is_own(test)
                && self.is_approved(test.driver, test.hip)
                && (test.toolchain == IMAGE || self.is_current(*test))
        });
        let patience = match self.link {
            Link::Up => None,
            Link::ReviewsRefused => Some(30),
            Link::Down => Some(600),
        };
        let label_misleads = self.reviews.iter().any(|(one, _)| {
            self.is_approved(self.labelled_driver, one.hip)
                && !self.is_approved(self.driver, one.hip)
        });
        let promises = [
            (Promise::Healthy, self.is_at_fault(chip)),
            (
                Promise::TestedSinceItsFault,
                self.faulted_at.contains_key(&device),
            ),
            (
                Promise::FailedNoApprovedCombination,
                self.counted.keys().any(is_own),
            ),
            (
                Promise::WrongAnswersNeedAPerson,
                !self.chips[chip].wrong_answers.is_empty(),
            ),
            (Promise::PassedAnApprovedCombination, !has_approved_pass),
            (
                Promise::ReviewsAreHeard,
                patience.is_some_and(|limit| self.uptime >= self.link_since + limit),
            ),
            (Promise::LabelDrawsNoUnapprovedPod, label_misleads),
        ];
        let broken = promises.into_iter().filter(|(_, is_broken)| *is_broken);
        let owed = self.owed.iter().filter(|((owing, _), _)| *owing == device);
        broken
            .map(|(promise, _)| promise)
            .chain(owed.map(|(_, (_, promise))| *promise))
            .collect()
    }
}
