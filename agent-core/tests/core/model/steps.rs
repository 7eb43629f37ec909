//! What can happen to a node of two physical GPUs, each of two partitions.

use proptest::{bool::weighted, option, prelude::*, sample::select};

use crate::fixtures::{DRIVER, HIP, HOST, IMAGE, NEW_DRIVER, NEW_HIP};

/// Device `n` is partition `n % 2` of chip `n / 2`, whatever its name.
pub const DEVICES: usize = 4;
pub type Name = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Errors,
    Unreadable,
    Exporter,
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pass,
    /// Of this device. The others pass.
    Failure(usize),
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    ReviewsRefused,
    Down,
}

#[derive(Clone, Copy, Debug)]
pub struct Decided {
    pub driver: Name,
    pub hip: Name,
    pub approves: bool,
    pub toolchain: Option<Name>,
    pub hours: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// The toolchain's probe ends, if one is due.
    Probe(Name, Outcome),
    Trouble(usize, Trouble),
    Repair(usize),
    /// Whether the link between the two chips fails its tests from now on.
    Lossy(bool),
    Driver(Name),
    HostRocm(Name),
    Firmware(usize),
    TagMoves(Name),
    ToggleImage,
    Review(Decided),
    DeleteReview(usize),
    /// Of one chip, by name, or of the node.
    Retest(Option<usize>),
    OperatorRelabels,
    Api(Link),
    Wait(u64),
    ClockJumps {
        days: i64,
    },
    Allocate(usize),
    /// One pod asks for a device of each chip.
    AllocateAcross([usize; 2]),
    StartContainer(usize),
    EndPod {
        device: usize,
        leaks: bool,
    },
    EndLeaks,
    Restart {
        replicas: usize,
    },
    /// The counters are cleared, and the partitions' names change places.
    Reboot,
    DiskFills,
    LoseState,
}

fn decided() -> impl Strategy<Value = Decided> {
    let toolchain = option::of(select(&[HOST, IMAGE][..]));
    let parts = (
        driver(),
        hip(),
        weighted(0.85),
        toolchain,
        option::of(1..3_u32),
    );
    parts.prop_map(|(driver, hip, approves, toolchain, hours)| Decided {
        driver,
        hip,
        approves,
        toolchain,
        hours: hours.filter(|_| approves),
    })
}

fn driver() -> impl Strategy<Value = Name> {
    select(&[DRIVER, DRIVER, NEW_DRIVER][..])
}

fn hip() -> impl Strategy<Value = Name> {
    select(&[HIP, NEW_HIP][..])
}

pub fn step() -> impl Strategy<Value = Step> {
    let (chip, device) = (|| 0..DEVICES / 2, || 0..DEVICES);
    let outcome = prop_oneof![
        6 => Just(Outcome::Pass),
        3 => device().prop_map(Outcome::Failure),
        1 => Just(Outcome::Inconclusive),
    ];
    let troubles = [
        Trouble::Errors,
        Trouble::Unreadable,
        Trouble::Exporter,
        Trouble::Absent,
    ];
    let links = [Link::Up, Link::Up, Link::ReviewsRefused, Link::Down];
    let waits = [1, 10, 30, 120, 600, 3600, 7 * 24 * 3600];
    prop_oneof![
        16 => (select(&[HOST, IMAGE][..]), outcome).prop_map(|(name, outcome)| Step::Probe(name, outcome)),
        3 => (chip(), select(troubles.to_vec())).prop_map(|(chip, trouble)| Step::Trouble(chip, trouble)),
        4 => chip().prop_map(Step::Repair),
        3 => any::<bool>().prop_map(Step::Lossy),
        3 => (0..2_usize, 2..DEVICES).prop_map(|(one, other)| Step::AllocateAcross([one, other])),
        1 => driver().prop_map(Step::Driver),
        1 => hip().prop_map(Step::HostRocm),
        1 => chip().prop_map(Step::Firmware),
        1 => hip().prop_map(Step::TagMoves),
        1 => Just(Step::ToggleImage),
        4 => decided().prop_map(Step::Review),
        1 => (0..4_usize).prop_map(Step::DeleteReview),
        4 => option::of(chip()).prop_map(Step::Retest),
        1 => Just(Step::OperatorRelabels),
        2 => select(links.to_vec()).prop_map(Step::Api),
        8 => select(waits.to_vec()).prop_map(Step::Wait),
        1 => select(&[-8, 8][..]).prop_map(|days| Step::ClockJumps { days }),
        4 => device().prop_map(Step::Allocate),
        4 => device().prop_map(Step::StartContainer),
        4 => (device(), weighted(0.2)).prop_map(|(device, leaks)| Step::EndPod { device, leaks }),
        1 => Just(Step::EndLeaks),
        3 => select(&[1, 1, 2][..]).prop_map(|replicas| Step::Restart { replicas }),
        1 => Just(Step::Reboot),
        1 => Just(Step::DiskFills),
        1 => Just(Step::LoseState),
    ]
}
