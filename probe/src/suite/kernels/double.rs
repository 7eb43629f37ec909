//! Double precision, exact as in single.

use std::iter::zip;

use super::elementwise::{N, RAGGED, all_pairs, binary, unary, with_edges};
use crate::suite::harness::{Case, Feature, Plan};

const FOUR_OPERATIONS: &str = "KERNEL(const double* a, const double* b, double* out) {
    int i = thread_index();
    put(out, i, a[i] + b[i], a[i] - b[i], a[i] * b[i], a[i] / b[i]);
}";

fn four_operations(a: f64, b: f64) -> [f64; 4] {
    [a + b, a - b, a * b, a / b]
}

pub const CASES: &[Case] = &[
    Case::kernel(
        "f64.fma",
        "A fused multiply-add rounds once",
        "KERNEL(const double* a, const double* b, double* out, int n) {
            int i = thread_index();
            if (i < n) out[i] = fma(a[i], b[i], a[i]);
        }",
        |setup| {
            let (a, b) = (
                setup.random.uniform::<f64>(RAGGED, -9.0..9.0),
                setup.random.uniform::<f64>(RAGGED, -9.0..9.0),
            );
            Plan::threads(RAGGED)
                .input(&a)
                .input(&b)
                .output(zip(&a, &b).map(|(a, b)| a.mul_add(*b, *a)))
                .count(RAGGED)
        },
    )
    .needs(&[Feature::Fp64]),
    Case::kernel(
        "f64.arithmetic",
        "The four operations round correctly",
        FOUR_OPERATIONS,
        |setup| {
            binary(
                &setup.random.uniform(N, -1e6..1e6),
                &setup.random.uniform(N, -9.0..9.0),
                four_operations,
            )
        },
    )
    .needs(&[Feature::Fp64]),
    Case::kernel(
        "f64.special",
        "NaN, infinities, signed zeros, overflow and denormals",
        FOUR_OPERATIONS,
        |_| {
            all_pairs(
                [
                    f64::NAN,
                    f64::INFINITY,
                    f64::NEG_INFINITY,
                    0.0,
                    -0.0,
                    f64::MAX,
                    3e-310,
                    -1.5,
                ],
                four_operations,
            )
        },
    )
    .needs(&[Feature::Fp64]),
    Case::kernel(
        "f64.round",
        "Rounding to a whole number, in each direction and at ties",
        "KERNEL(const double* a, double* out) {
            int i = thread_index();
            put(out, i, floor(a[i]), ceil(a[i]), trunc(a[i]), rint(a[i]));
        }",
        |setup| {
            let edges = [
                0.5,
                1.5,
                2.5,
                -1.5,
                -2.5,
                4_503_599_627_370_495.5,
                f64::INFINITY,
            ];
            let a = with_edges(&edges, setup.random.uniform(N, -1e12..1e12));
            unary(&a, |a| {
                [a.floor(), a.ceil(), a.trunc(), a.round_ties_even()]
            })
        },
    )
    .needs(&[Feature::Fp64]),
];
