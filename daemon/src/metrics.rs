//! Metrics of two sorts.
//!
//! Those that describe the program's state are read from it at each scrape, so that no series outlives its subject.
//! [`Counter`] and [`Latency`] add up what happens between scrapes.

use std::collections::BTreeMap;

use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramTimer, HistogramVec, IntCounterVec, Opts,
    TextEncoder, core::Collector, proto::MetricFamily,
};
use rocm_contract::text::one_line;

/// In seconds, from an answer out of memory to a call that meets its deadline.
const LATENCY_BUCKETS: [f64; 11] = [
    0.0005, 0.001, 0.002, 0.005, 0.02, 0.1, 0.25, 1.0, 2.0, 5.0, 15.0,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gauge,
    Counter,
    Histogram,
}

/// A metric's declaration, from which the reference is generated too.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub kind: Kind,
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

type LabelNames = &'static [&'static str];

impl Definition {
    pub const fn gauge(name: &'static str, labels: LabelNames, help: &'static str) -> Self {
        Self {
            kind: Kind::Gauge,
            name,
            labels,
            help,
        }
    }

    pub const fn counter(name: &'static str, labels: LabelNames, help: &'static str) -> Self {
        Self {
            kind: Kind::Counter,
            ..Self::gauge(name, labels, help)
        }
    }

    pub const fn histogram(name: &'static str, labels: LabelNames, help: &'static str) -> Self {
        Self {
            kind: Kind::Histogram,
            ..Self::gauge(name, labels, help)
        }
    }

    fn options(&self) -> Opts {
        Opts::new(self.name, self.help)
    }
}

/// How often something has happened. Show it with [`Scrape::include_counter`].
#[derive(Clone)]
pub struct Counter(IntCounterVec);

impl Counter {
    pub fn new(definition: &Definition) -> Self {
        let counters = IntCounterVec::new(definition.options(), definition.labels);
        Self(counters.expect("a metric's definition is valid"))
    }

    /// Adding 0 makes the series exist before its first event, which `rate` needs.
    pub fn add(&self, label_values: &[&str], count: u64) {
        self.0.with_label_values(label_values).inc_by(count);
    }
}

/// A histogram of how long something takes. Show it with [`Scrape::include_latency`].
#[derive(Clone)]
pub struct Latency(HistogramVec);

impl Latency {
    pub fn new(definition: &Definition) -> Self {
        let options = HistogramOpts::from(definition.options()).buckets(LATENCY_BUCKETS.into());
        let histograms = HistogramVec::new(options, definition.labels);
        Self(histograms.expect("a metric's definition is valid"))
    }

    /// The time is recorded when the timer is dropped.
    pub fn start(&self, label_values: &[&str]) -> HistogramTimer {
        self.0.with_label_values(label_values).start_timer()
    }
}

/// One answer to `/metrics`.
#[derive(Default)]
pub struct Scrape {
    /// Plain values until they are encoded, so that the program's state is locked only briefly.
    readings: BTreeMap<&'static str, (Definition, Vec<Reading>)>,
    included: Vec<MetricFamily>,
}

struct Reading {
    label_values: Vec<String>,
    value: f64,
}

impl Scrape {
    pub fn count(&mut self, definition: &Definition, label_values: &[&str], count: usize) {
        #[expect(clippy::cast_precision_loss, reason = "counts stay far below 2^53")]
        self.set(definition, label_values, count as f64);
    }

    pub fn set(&mut self, definition: &Definition, label_values: &[&str], value: f64) {
        let (_, readings) = self
            .readings
            .entry(definition.name)
            .or_insert((*definition, Vec::new()));
        readings.push(Reading {
            label_values: label_values.iter().copied().map(one_line).collect(),
            value,
        });
    }

    pub fn include_counter(&mut self, counter: &Counter) {
        self.included.extend(counter.0.collect());
    }

    pub fn include_latency(&mut self, latency: &Latency) {
        self.included.extend(latency.0.collect());
    }

    pub fn encode(mut self) -> prometheus::Result<String> {
        let encoder = TextEncoder::new();
        let mut text = String::new();
        // One metric at a time, since each series of a large fleet takes most of a kilobyte in this form.
        for (definition, readings) in self.readings.into_values() {
            encoder.encode_utf8(&collect(&definition, readings)?, &mut text)?;
        }
        // The encoder refuses a metric that has no series yet.
        self.included
            .retain(|family| !family.get_metric().is_empty());
        encoder.encode_utf8(&self.included, &mut text)?;
        Ok(text)
    }
}

fn collect(
    definition: &Definition,
    readings: Vec<Reading>,
) -> prometheus::Result<Vec<MetricFamily>> {
    if definition.kind == Kind::Counter {
        let counters = CounterVec::new(definition.options(), definition.labels)?;
        for reading in readings {
            let counter = counters.get_metric_with_label_values(&reading.label_values)?;
            counter.inc_by(reading.value);
        }
        return Ok(counters.collect());
    }
    let gauges = GaugeVec::new(definition.options(), definition.labels)?;
    for reading in readings {
        let gauge = gauges.get_metric_with_label_values(&reading.label_values)?;
        gauge.set(reading.value);
    }
    Ok(gauges.collect())
}
