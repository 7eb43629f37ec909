//! The device's math library, against the host's in double precision.

use std::{f64::consts::PI, iter::zip, ops::Range};

use super::elementwise::{N, RAGGED};
use crate::suite::harness::{Case, Element, Feature, Plan, Setup, Tolerance};

/// Why each function may be as far off as it is. AMD states two bounds: that of HIP's math reference, which was
/// measured on a few inputs, and that of its tests (ROCm/hip-tests, `catch/unit/math`). Both are distances from a
/// rounded result, so up to one more from the true value.
const DOCUMENTED: &str =
    "The wider of the bounds in HIP's math reference and in AMD's tests, plus one for rounding";

/// Declares a function of one argument: its type and name, its tolerance in ULPs, its inputs and its reference.
macro_rules! function {
    (float $name:literal, $($rest:tt)*) => { function!(f32, "float", $name, $($rest)*) };
    (double $name:literal, $($rest:tt)*) => { function!(f64, "double", $name, $($rest)*).needs(&[Feature::Fp64]) };
    ($element:ty, $type:literal, $name:literal, $ulps:literal, $range:expr, $reference:expr) => {
        Case::kernel(
            concat!("math.", $name),
            $name,
            concat!(
                "KERNEL(const ", $type, "* x, ", $type, "* out, int n) {
                    int i = thread_index();
                    if (i < n) out[i] = ", $name, "(x[i]);
                }"
            ),
            |setup| of_one::<$element>(setup, $range, $reference),
        )
        .within(Tolerance::Ulps($ulps), DOCUMENTED)
    };
}

fn of_one<T: Element + Into<f64>>(
    setup: &mut Setup,
    range: Range<f64>,
    reference: fn(f64) -> f64,
) -> Plan {
    let x = setup.random.uniform::<T>(RAGGED, range);
    Plan::threads(RAGGED)
        .input(&x)
        .output_near::<T>(x.iter().map(|&x| reference(x.into())))
        .count(RAGGED)
}

fn of_two(setup: &mut Setup, first: Range<f64>, reference: fn(f64, f64) -> f64) -> Plan {
    let (x, y) = (
        setup.random.uniform::<f32>(N, first),
        setup.random.uniform::<f32>(N, -2.0..2.0),
    );
    Plan::threads(N)
        .input(&x)
        .input(&y)
        .output_near::<f32>(zip(&x, &y).map(|(&x, &y)| reference(x.into(), y.into())))
}

/// A series with no cancellation, since the standard library has no error function.
fn erf(x: f64) -> f64 {
    let terms = (1..100).scan(x, |term, n| {
        *term *= 2.0 * x * x / f64::from(2 * n + 1);
        Some(*term)
    });
    (x + terms.sum::<f64>()) * 2.0 / PI.sqrt() * (-x * x).exp()
}

pub const CASES: &[Case] = &[
    function!(float "expf", 3.0, -10.0..10.0, f64::exp),
    function!(float "exp2f", 3.0, -10.0..10.0, f64::exp2),
    function!(float "logf", 3.0, 1e-6..100.0, f64::ln),
    function!(float "log1pf", 2.0, -0.9..10.0, f64::ln_1p),
    function!(float "sqrtf", 2.0, 0.0..100.0, f64::sqrt),
    function!(float "rsqrtf", 3.0, 0.01..100.0, |x| x.sqrt().recip()),
    function!(float "sinf", 3.0, -PI..PI, f64::sin),
    function!(float "cosf", 3.0, -PI..PI, f64::cos),
    function!(float "tanhf", 3.0, -5.0..5.0, f64::tanh),
    function!(float "erff", 5.0, -4.0..4.0, erf),
    function!(double "exp", 2.0, -10.0..10.0, f64::exp),
    function!(double "log", 2.0, 1e-6..100.0, f64::ln),
    function!(double "sqrt", 2.0, 0.0..100.0, f64::sqrt),
    function!(double "sin", 3.0, -PI..PI, f64::sin),
    Case::kernel(
        "math.powf",
        "powf",
        "KERNEL(const float* x, const float* y, float* out) {
            int i = thread_index();
            out[i] = powf(x[i], y[i]);
        }",
        |setup| of_two(setup, 0.01..4.0, f64::powf),
    )
    .within(Tolerance::Ulps(5.0), DOCUMENTED),
    Case::kernel(
        "math.atan2f",
        "atan2f, in all four quadrants",
        "KERNEL(const float* y, const float* x, float* out) {
            int i = thread_index();
            out[i] = atan2f(y[i], x[i]);
        }",
        |setup| of_two(setup, -4.0..4.0, f64::atan2),
    )
    .within(Tolerance::Ulps(4.0), DOCUMENTED),
];

#[cfg(test)]
mod tests {
    use super::*;

    /// In ULPs from the rounded result, as `catch/unit/math` in ROCm/hip-tests has them.
    const ALLOWED_BY_AMD: [(&str, f64); 16] = [
        ("expf", 2.0),
        ("exp2f", 2.0),
        ("logf", 1.0),
        ("log1pf", 1.0),
        ("sqrtf", 1.0),
        ("rsqrtf", 2.0),
        ("sinf", 2.0),
        ("cosf", 2.0),
        ("tanhf", 2.0),
        ("erff", 2.0),
        ("exp", 1.0),
        ("log", 1.0),
        ("sqrt", 0.0),
        ("sin", 2.0),
        ("powf", 4.0),
        ("atan2f", 3.0),
    ];

    #[test]
    fn hardware_that_passes_amds_tests_passes_these() {
        assert_eq!(CASES.len(), ALLOWED_BY_AMD.len());
        for (case, (name, allowed)) in zip(CASES, ALLOWED_BY_AMD) {
            assert_eq!(case.name, format!("math.{name}"));
            assert!(
                matches!(case.tolerance, Tolerance::Ulps(ours) if ours > allowed + 0.5),
                "{name}"
            );
        }
    }
}
