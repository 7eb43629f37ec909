//! Launches a case until every SIMD has run it.

use std::time::{Duration, Instant};

use rocm_gpu::{
    Error, Launch, Result,
    native::{Attribute, Memory, Stream},
};

use super::{
    findings::{Findings, Tally},
    place::{Layout, PLACES},
    trial::{Reference, Trial},
};
use crate::suite::harness::{Context, Covered, Outcome, Status};

/// Once every SIMD is reached, launches go on with new data until the GPU has spent this long, or there are this many.
const SLICE: Duration = Duration::from_millis(2);
const ENOUGH_LAUNCHES: u32 = 16;
/// The hardware chooses where waves run. After this long with no new SIMD, the rest count as out of reach.
const PATIENCE: Duration = Duration::from_secs(2);
const WAVES_IN_A_GROUP: u32 = 4;
/// Launches grow to this many workgroups for each processor, which fills its slots, and to this many rounds.
const MOST_DEPTH: u32 = 32;

pub fn run(context: &Context, reference: impl Fn(Trial) -> Reference) -> Result<Outcome> {
    let layout = Layout::of(context.target);
    let processors = context.device.attribute(Attribute::MULTIPROCESSORS)?;
    let sysfs = context.expected.sysfs.as_ref();
    let units = sysfs.map_or(processors, |gpu| gpu.platform.compute_units);
    let (all, plural) = (units * layout.places_in_a_unit(), layout.plural());
    let rig = Rig::new(context)?;
    let (mut random, mut findings) = (context.random(), Findings::new(layout));
    let (mut launches, mut spent, mut last_gain) = (0, Duration::ZERO, Instant::now());
    let mut depth = 1;
    while findings.reached() < all || (spent < SLICE && launches < ENOUGH_LAUNCHES) {
        let trial = Trial {
            seed: random.next_u64() as u32,
            rounds: depth,
            lanes: context.target.wave_size(),
        };
        let (Reference { input, answer }, groups) = (reference(trial), depth * processors);
        let (tallies, time) = rig.launch(groups, trial, &input)?;
        let before = findings.reached();
        findings.add(&tallies, groups * WAVES_IN_A_GROUP, answer);
        if findings.reached() > before {
            last_gain = Instant::now();
        } else if last_gain.elapsed() > PATIENCE {
            break;
        }
        (launches, spent, depth) = (launches + 1, spent + time, MOST_DEPTH.min(2 * depth));
    }
    let outcome = match findings.complaint() {
        Some(complaint) => Outcome::failed(complaint),
        None if findings.reached() < all => {
            let (name, reached) = (context.case.name, findings.reached());
            return Err(Error::Environment(format!(
                "{name} reached only {reached} of {all} {plural}: a mask such as HSA_CU_MASK may hide the rest"
            )));
        }
        None => Outcome::new(
            Status::Pass,
            format!("all {all} {plural}, launches: {launches}"),
        ),
    };
    Ok(Outcome {
        covered: Covered {
            units_tested: Some(if findings.reached() < all { 0 } else { units }),
            ..Covered::default()
        },
        ..outcome
    })
}

struct Rig<'a> {
    context: &'a Context<'a>,
    tallies: Memory,
    stream: Stream,
}

impl<'a> Rig<'a> {
    fn new(context: &'a Context) -> Result<Self> {
        Ok(Self {
            context,
            tallies: Memory::new(context.device, (PLACES + 1) * size_of::<Tally>())?,
            stream: Stream::new(context.device)?,
        })
    }

    /// The time is by the GPU's own clock, so that a busy host does not shorten the test.
    fn launch(&self, groups: u32, trial: Trial, input: &[u8]) -> Result<(Vec<Tally>, Duration)> {
        let device = self.context.device;
        let input = match input {
            [] => None,
            bytes => Some(Memory::holding(device, bytes)?),
        };
        let mut tallies = vec![[0; 2]; PLACES + 1];
        self.tallies.write(&tallies)?;
        device.synchronize()?;
        let launch = Launch::new([groups, 1, 1], [WAVES_IN_A_GROUP * trial.lanes, 1, 1]);
        let arguments = [
            trial.seed.into(),
            trial.rounds.into(),
            input.as_ref().map_or(0, Memory::address),
            self.tallies.address(),
        ];
        let (kernel, start) = (self.context.kernel()?, self.stream.record()?);
        kernel.launch(launch, Some(&self.stream), &arguments)?;
        let end = self.stream.record()?;
        end.synchronize()?;
        self.tallies.read_into(&mut tallies)?;
        let seconds = end.milliseconds_since(&start)? / 1e3;
        Ok((
            tallies,
            Duration::try_from_secs_f32(seconds).unwrap_or_default(),
        ))
    }
}
