//! Crossover curves as inline SVG, with both axes logarithmic.
#![expect(clippy::cast_precision_loss, reason = "positions on a chart")]

use maud::{Markup, html};
use rocm_contract::results::{Crossover, CurvePoint};

const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 200.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = WIDTH - 36.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 34.0;

/// Maps logarithms onto a stretch of the picture.
struct Axis {
    low: f64,
    high: f64,
    start: f64,
    end: f64,
}

impl Axis {
    fn at(&self, logarithm: f64) -> f64 {
        let share = if self.high > self.low {
            (logarithm - self.low) / (self.high - self.low)
        } else {
            0.5
        };
        (self.start + share * (self.end - self.start)).round()
    }
}

pub fn caption(crossover: &Crossover) -> String {
    let Crossover {
        label, provider, ..
    } = crossover;
    match (
        label.strip_prefix("not-observed-through-n"),
        label.strip_prefix('n'),
    ) {
        (Some(last), _) => {
            format!("The CPU is faster at n = {last}, the largest size timed ({provider}).")
        }
        (None, Some(size)) => format!("The GPU is faster from n = {size} ({provider})."),
        (None, None) => format!("{label} ({provider})"),
    }
}

pub fn curves(crossover: &Crossover) -> Markup {
    let points: Vec<&CurvePoint> = crossover.curve.iter().filter(|point| point.n > 0).collect();
    let times = || {
        points
            .iter()
            .flat_map(|point| [Some(point.gpu_ns), point.cpu_ns])
            .flatten()
            .map(|ns| ns.max(1))
    };
    let sizes = || points.iter().map(|point| point.n);
    let (Some(fastest), Some(slowest), Some(smallest), Some(largest)) =
        (times().min(), times().max(), sizes().min(), sizes().max())
    else {
        return html! {};
    };
    let decades = fastest.ilog10()..=slowest.ilog10() + 1;
    let across = Axis {
        low: f64::from(smallest).log2(),
        high: f64::from(largest).log2(),
        start: LEFT,
        end: RIGHT,
    };
    let up = Axis {
        low: (*decades.start()).into(),
        high: (*decades.end()).into(),
        start: BOTTOM,
        end: TOP,
    };
    let x = |n: u32| across.at(f64::from(n).log2());
    let series = |time: fn(&CurvePoint) -> Option<u64>| -> Vec<(f64, f64)> {
        points
            .iter()
            .filter_map(|point| Some((x(point.n), up.at((time(point)?.max(1) as f64).log10()))))
            .collect()
    };
    let won_from = crossover
        .label
        .strip_prefix('n')
        .and_then(|n| n.parse().ok())
        .filter(|n| (smallest..=largest).contains(n));
    let (cpu, gpu) = (
        series(|point| point.cpu_ns),
        series(|point| Some(point.gpu_ns)),
    );
    // Each line is named at its end, the higher one above its last point and the lower one below.
    let cpu_is_above = cpu
        .last()
        .zip(gpu.last())
        .is_none_or(|(cpu, gpu)| cpu.0 < gpu.0 || cpu.1 <= gpu.1);
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label=(caption(crossover)) {
            @if let Some(n) = won_from { rect.won x=(x(n)) y=(TOP) width=(RIGHT - x(n)) height=(BOTTOM - TOP) {} }
            @for decade in decades.clone().step_by(decades.count().div_ceil(7)) {
                @let y = up.at(decade.into());
                line.rule x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                text x=(LEFT - 6.0) y=(y + 3.0) text-anchor="end" { (power_of_ten(decade)) }
            }
            @for n in sizes().step_by(points.len().div_ceil(8)) { text x=(x(n)) y=(BOTTOM + 14.0) text-anchor="middle" { (n) } }
            text x=(f64::midpoint(LEFT, RIGHT)) y=(HEIGHT - 4.0) text-anchor="middle" { "matrix size n" }
            (line("cpu", "CPU", &cpu, cpu_is_above))
            (line("gpu", "GPU", &gpu, !cpu_is_above))
        }
    }
}

fn line(class: &str, name: &str, points: &[(f64, f64)], is_above: bool) -> Markup {
    let path: Vec<String> = points.iter().map(|(x, y)| format!("{x},{y}")).collect();
    html! {
        g.(class) {
            polyline points=(path.join(" ")) {}
            @for (x, y) in points { circle cx=(x) cy=(y) r="2.5" {} }
            @if let Some((x, y)) = points.last() { text x=(x + 6.0) y=(y + if is_above { -1.0 } else { 9.0 }) { (name) } }
        }
    }
}

/// Ten to the power of `decade` nanoseconds.
fn power_of_ten(decade: u32) -> String {
    let step = (decade / 3).min(3);
    format!(
        "{} {}",
        10_u64.pow(decade - 3 * step),
        ["ns", "µs", "ms", "s"][step as usize]
    )
}
