//! Counts an image's bytes, files and time against the limits, and tells the caller how far it has come.

use std::{
    cell::{Cell, RefCell},
    ops::ControlFlow,
    time::{Duration, Instant},
};

use crate::{Error, ErrorKind, Limits, Progress};

const BYTES_BETWEEN_REPORTS: u64 = 4 << 20;
const TIME_BETWEEN_REPORTS: Duration = Duration::from_secs(1);

type Listener<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// The readers on both sides of a decoder share it.
pub(crate) struct Meter<'a> {
    limits: Limits,
    started: Instant,
    progress: Cell<Progress>,
    /// The time and the count of bytes at the last report.
    reported: Cell<(Instant, u64)>,
    unpacked_bytes: Cell<u64>,
    files: Cell<u64>,
    listener: RefCell<Listener<'a>>,
}

impl<'a> Meter<'a> {
    pub fn new(limits: Limits, layers: usize, total_bytes: u64, listener: Listener<'a>) -> Self {
        let started = Instant::now();
        Self {
            limits,
            started,
            progress: Cell::new(Progress {
                layers,
                total_bytes,
                ..Progress::default()
            }),
            reported: Cell::new((started, 0)),
            unpacked_bytes: Cell::new(0),
            files: Cell::new(0),
            listener: RefCell::new(listener),
        }
    }

    pub(super) fn begin_layer(&self) -> Result<(), Error> {
        self.progress.update(|progress| Progress {
            layer: progress.layer + 1,
            ..progress
        });
        self.report()
    }

    pub(super) fn count_compressed(&self, bytes: u64) -> Result<(), Error> {
        self.progress.update(|progress| Progress {
            bytes: progress.bytes + bytes,
            ..progress
        });
        self.report_if_due()
    }

    pub(super) fn count_unpacked(&self, bytes: u64) -> Result<(), Error> {
        self.unpacked_bytes.update(|sum| sum + bytes);
        if self.unpacked_bytes.get() > self.limits.unpacked_bytes {
            return Err(Error::too_large(format!(
                "the image unpacks to more than the limit of {} MiB",
                self.limits.unpacked_bytes >> 20
            )));
        }
        self.report_if_due()
    }

    pub(super) fn count_file(&self) -> Result<(), Error> {
        self.files.update(|count| count + 1);
        if self.files.get() > self.limits.files {
            return Err(Error::too_large(format!(
                "the image has more files than the limit of {}",
                self.limits.files
            )));
        }
        Ok(())
    }

    fn report_if_due(&self) -> Result<(), Error> {
        let (time, bytes) = self.reported.get();
        let is_due = self.progress.get().bytes - bytes >= BYTES_BETWEEN_REPORTS
            || time.elapsed() >= TIME_BETWEEN_REPORTS;
        if is_due { self.report() } else { Ok(()) }
    }

    pub fn check_time(&self) -> Result<(), Error> {
        if self.started.elapsed() >= self.limits.time {
            return Err(Error::too_large(format!(
                "the image takes longer to read than the limit of {} minutes",
                self.limits.time.as_secs() / 60
            )));
        }
        Ok(())
    }

    pub(super) fn report(&self) -> Result<(), Error> {
        self.check_time()?;
        let progress = self.progress.get();
        self.reported.set((Instant::now(), progress.bytes));
        match self.listener.borrow_mut()(progress) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::new(ErrorKind::Cancelled, "it was cancelled")),
        }
    }
}
