//! A pool of compiler workers, and the code that they have built so far.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rocm_gpu::{Backend, Error, Result, Target};

use super::batch::{self, Attempt, Built, Unit};
use crate::{
    crossover::cpu_threads,
    suite::harness::{Case, Expectation, nanoseconds},
    worker::{Launcher, Request, Worker, speaks_of_exhaustion},
};

const COMPILE_LIMIT: Duration = Duration::from_mins(5);

pub struct Builds {
    shared: Arc<Shared>,
    launcher: Launcher,
    most_compilers: usize,
    /// Each call pays to parse the built-in headers, so smaller batches gain nothing.
    smallest_batch: usize,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    started: BTreeSet<Target>,
    queue: VecDeque<(Target, Vec<Unit>)>,
    /// By target and symbol, with the unit's share of the time taken.
    done: BTreeMap<(Target, String), (Built, u64)>,
    threads: Vec<JoinHandle<()>>,
    /// The threads that have not yet found the queue empty.
    compilers: usize,
    files: usize,
    closed: bool,
}

impl Builds {
    pub fn new(launcher: &Launcher) -> Self {
        // A node may have hundreds of cores, and the suite makes only so many batches.
        let (most_compilers, smallest_batch) = match launcher.config.libraries.backend {
            Backend::Hip => (4, 24),
            _ => (8, 12),
        };
        Self {
            shared: Arc::default(),
            launcher: launcher.without_gpus(),
            most_compilers: cpu_threads().min(most_compilers),
            smallest_batch,
        }
    }

    /// Begins to compile `cases` for `target`, unless that has begun already.
    pub fn start(&self, target: &Target, cases: &[&Case]) {
        let mut state = self.shared.lock();
        if target.backend().is_portable() || !state.started.insert(target.clone()) {
            return;
        }
        let expecting = |expectation| -> Vec<Unit> {
            let compiled = cases
                .iter()
                .filter(|case| case.why_unsupported(target).is_none());
            compiled
                .filter(|case| case.expectation(target) == expectation)
                .filter_map(|case| Unit::of(case))
                .collect()
        };
        let support = cases
            .iter()
            .any(|case| case.source().is_none())
            .then(Unit::support);
        let sound: Vec<_> = support
            .into_iter()
            .chain(expecting(Expectation::Verified))
            .collect();
        let size = sound
            .len()
            .div_ceil(self.most_compilers)
            .max(self.smallest_batch);
        let refused = [
            expecting(Expectation::Unsupported),
            expecting(Expectation::Invalid),
        ];
        let batches = sound.chunks(size).map(<[Unit]>::to_vec).chain(refused);
        state.queue.extend(
            batches
                .filter(|units| !units.is_empty())
                .map(|units| (target.clone(), units)),
        );
        while state.compilers < self.most_compilers.min(state.queue.len()) {
            let (shared, launcher) = (self.shared.clone(), self.launcher.clone());
            let Ok(thread) = thread::Builder::new().spawn(move || shared.work(&launcher)) else {
                break;
            };
            state.threads.push(thread);
            state.compilers += 1;
        }
    }

    /// Waits for one unit that [`Self::start`] was given.
    pub fn wait(
        &self,
        target: &Target,
        symbol: &str,
        stopped: &dyn Fn() -> bool,
    ) -> Result<(Built, u64)> {
        if target.backend().is_portable() {
            // The device compiles its own shaders.
            return Ok((Built::Code(symbol.into()), 0));
        }
        let key = (target.clone(), symbol.to_owned());
        let mut state = self.shared.lock();
        while !stopped() {
            if let Some(found) = state.done.get(&key) {
                return Ok(found.clone());
            } else if state.compilers == 0 {
                return Err(Error::Exhausted(
                    "cannot start a thread to compile with".into(),
                ));
            }
            state = self.shared.wait(state);
        }
        Err(Error::Stopped)
    }
}

impl Drop for Builds {
    fn drop(&mut self) {
        let threads = {
            let mut state = self.shared.lock();
            state.closed = true;
            std::mem::take(&mut state.threads)
        };
        for thread in threads {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.changed
            .wait_timeout(state, Duration::from_millis(50))
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    /// A compiler that finds none ends, and gives its memory back before the GPUs' workers need theirs.
    fn next_batch(&self) -> Option<(Target, Vec<Unit>)> {
        let mut state = self.lock();
        let batch = state.queue.pop_front().filter(|_| !state.closed);
        if batch.is_none() {
            state.compilers -= 1;
        }
        batch
    }

    fn work(&self, launcher: &Launcher) {
        let mut worker = None;
        while let Some((target, units)) = self.next_batch() {
            let start = Instant::now();
            let results = batch::build(units, &mut |units| {
                self.compile(launcher, &mut worker, &target, units)
            });
            let share = nanoseconds(start.elapsed()) / results.len().max(1) as u64;
            let entries = results
                .into_iter()
                .map(|(unit, built)| ((target.clone(), unit.symbol), (built, share)));
            self.lock().done.extend(entries);
            self.changed.notify_all();
        }
    }

    fn compile(
        &self,
        launcher: &Launcher,
        idle: &mut Option<Worker>,
        target: &Target,
        units: &[Unit],
    ) -> Attempt {
        let output = {
            let mut state = self.lock();
            state.files += 1;
            launcher.scratch.join(format!("{}.code", state.files))
        };
        let source = batch::source(units, target);
        let request = Request::Compile {
            target: target.clone(),
            source,
            output: output.clone(),
        };
        let mut worker = idle.take().map_or_else(|| launcher.start(), Ok)?;
        let refusal: Option<String> =
            worker.call(&request, COMPILE_LIMIT, &|| self.lock().closed)?;
        *idle = Some(worker);
        match refusal {
            Some(log) if speaks_of_exhaustion(&log) => {
                Err(Error::Exhausted("while compiling".into()))
            }
            Some(log) => Ok(Err(log)),
            None => Ok(Ok(output)),
        }
    }
}
