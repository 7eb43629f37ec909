//! What a series of readings shows of one physical GPU.

use std::{collections::VecDeque, time::Duration};

use rocm_contract::vitals::{PcieLink, Trends};

use crate::event::VitalsReading;

const HOUR: Duration = Duration::from_hours(1);
/// Changes that come closer together share a sample, which bounds their number.
const RESOLUTION: Duration = Duration::from_mins(1);
/// One reading may catch a link as it speeds up, or a moment of heat.
const READINGS_TO_BELIEVE: u64 = 3;

/// A counter's last hour.
#[derive(Debug, Default)]
struct Recent(VecDeque<(Duration, u64)>);

impl Recent {
    fn note(&mut self, count: u64, now: Duration) {
        let samples = &mut self.0;
        let has_baseline = samples.len() > 1;
        match samples.back_mut() {
            Some((_, last)) if *last == count => {}
            // The counter has started again.
            Some((_, last)) if *last > count => *samples = [(now, count)].into(),
            Some((at, last)) if has_baseline && now < *at + RESOLUTION => *last = count,
            _ => samples.push_back((now, count)),
        }
        while samples.get(1).is_some_and(|(at, _)| *at + HOUR <= now) {
            samples.pop_front();
        }
    }

    fn rise(&self) -> u64 {
        let ends = self.0.front().zip(self.0.back());
        ends.map_or(0, |((_, first), (_, last))| last - first)
    }
}

#[derive(Debug, Default)]
pub struct Watch {
    pub unique_id: Option<u64>,
    pub latest: Option<VitalsReading>,
    corrected: Recent,
    aer_corrected: Recent,
    /// Whether the latest reading showed throttling, and how many have.
    pub is_throttled: bool,
    throttled_readings: u64,
    recently_throttled: Recent,
    slow_readings: u64,
    poor_link: Option<PcieLink>,
}

impl Watch {
    pub fn of(unique_id: Option<u64>) -> Self {
        Self {
            unique_id,
            ..Self::default()
        }
    }

    pub fn note_corrected(&mut self, count: u64, now: Duration) {
        self.corrected.note(count, now);
    }

    pub fn note(&mut self, reading: VitalsReading, now: Duration) {
        let vitals = &reading.vitals;
        if let Some(aer) = vitals.aer {
            self.aer_corrected.note(aer.corrected, now);
        }
        if let Some(link) = vitals.pcie {
            self.note_link(link);
        }
        let before = self
            .latest
            .as_ref()
            .and_then(|last| last.vitals.throttled_periods);
        self.is_throttled = vitals.throttled == Some(true)
            || (before.is_some() && vitals.throttled_periods > before);
        self.recently_throttled.note(self.throttled_readings, now);
        self.throttled_readings += u64::from(self.is_throttled);
        self.recently_throttled.note(self.throttled_readings, now);
        self.latest = Some(reading);
    }

    /// A link that fell short under load stays suspect while the GPU is idle, when nothing can be told.
    fn note_link(&mut self, link: PcieLink) {
        if link.is_slow() {
            self.slow_readings += 1;
        } else if link.under_load || link.speed >= link.max_speed {
            self.slow_readings = 0;
        }
        let is_slow = self.slow_readings >= READINGS_TO_BELIEVE;
        let has_widened =
            self.poor_link.is_some_and(PcieLink::is_narrow) && link.width >= link.max_width;
        if link.is_narrow() || (is_slow && link.under_load) {
            self.poor_link = Some(link);
        } else if has_widened || (!is_slow && (link.under_load || link.width >= link.max_width)) {
            self.poor_link = None;
        }
    }

    pub fn trends(&self) -> Trends {
        Trends {
            corrected_in_an_hour: self.corrected.rise(),
            aer_corrected_in_an_hour: self.aer_corrected.rise(),
            is_throttled: self.recently_throttled.rise() >= READINGS_TO_BELIEVE,
            poor_link: self.poor_link,
        }
    }
}
