//! Single precision. IEEE 754 fixes every bit of these results. No kernel adds to a product except through `fmaf`,
//! since a compiler may fuse the two.

use std::iter::zip;

use super::elementwise::{N, RAGGED, all_pairs, binary, unary, with_edges};
use crate::suite::harness::{Case, Plan};

const SPECIAL: [f32; 8] = [
    f32::NAN,
    f32::INFINITY,
    f32::NEG_INFINITY,
    0.0,
    -0.0,
    f32::MAX,
    f32::MIN_POSITIVE,
    -1.5,
];

const FOUR_OPERATIONS: &str = "KERNEL(const float* a, const float* b, float* out) {
    int i = thread_index();
    put(out, i, a[i] + b[i], a[i] - b[i], a[i] * b[i], a[i] / b[i]);
}";

fn four_operations(a: f32, b: f32) -> [f32; 4] {
    [a + b, a - b, a * b, a / b]
}

pub const CASES: &[Case] = &[
    Case::kernel(
        "f32.add",
        "Addition rounds to nearest",
        "KERNEL(const float* a, const float* b, float* out, int n) {
            int i = thread_index();
            if (i < n) out[i] = a[i] + b[i];
        }",
        |setup| {
            let (a, b) =
                (setup.random.uniform::<f32>(RAGGED, -9.0..9.0), setup.random.uniform::<f32>(RAGGED, -9.0..9.0));
            Plan::threads(RAGGED).input(&a).input(&b).output(zip(&a, &b).map(|(a, b)| a + b)).count(RAGGED)
        },
    ),
    Case::kernel(
        "f32.arithmetic",
        "The four operations round correctly, over all exponents",
        FOUR_OPERATIONS,
        |setup| binary(&setup.random.bits(N), &setup.random.bits(N), four_operations),
    ),
    Case::kernel("f32.special", "NaN, infinities, signed zeros, overflow and underflow", FOUR_OPERATIONS, |_| {
        all_pairs(SPECIAL, four_operations)
    }),
    Case::kernel("f32.denormal", "Denormal operands and results are not flushed to zero", FOUR_OPERATIONS, |setup| {
        let b = [setup.random.uniform(N / 2, -2e-38..2e-38), setup.random.uniform(N / 2, 0.25..4.0)].concat();
        binary(&setup.random.uniform(N, -2e-38..2e-38), &b, four_operations)
    }),
    Case::kernel(
        "f32.fma",
        "A fused multiply-add rounds once, and so recovers a product's rounding error",
        "KERNEL(const float* a, const float* b, const float* c, float* out) {
            int i = thread_index();
            put(out, i, fmaf(a[i], b[i], c[i]), fmaf(a[i], b[i], -c[i]));
        }",
        |setup| {
            let (a, b) = (setup.random.uniform::<f32>(N, -9.0..9.0), setup.random.uniform::<f32>(N, -9.0..9.0));
            let products: Vec<_> = zip(&a, &b).map(|(a, b)| a * b).collect();
            let expected = zip(&a, &b).flat_map(|(a, &b)| [a.mul_add(b, a * b), a.mul_add(b, -(a * b))]);
            Plan::threads(N).input(&a).input(&b).input(&products).output(expected)
        },
    ),
    Case::kernel(
        "f32.round",
        "Rounding to a whole number, in each direction and at ties",
        "KERNEL(const float* a, float* out) {
            int i = thread_index();
            put(out, i, floorf(a[i]), ceilf(a[i]), truncf(a[i]), rintf(a[i]), roundf(a[i]));
        }",
        |setup| {
            // None rounds to -0, whose sign compilers have not always kept.
            let edges = [0.5, 0.499_999_97, 1.5, 2.5, -1.5, -2.5, 8_388_607.5, 8_388_609.0, f32::INFINITY];
            let a = [setup.random.uniform(N / 2, 0.0..99.0), setup.random.uniform(N / 2, -99.0..-1.0)].concat();
            unary(&with_edges(&edges, a), |a| [a.floor(), a.ceil(), a.trunc(), a.round_ties_even(), a.round()])
        },
    ),
    Case::kernel(
        "f32.min-max",
        "Minimum and maximum ignore a NaN, and signs are copied exactly",
        "KERNEL(const float* a, const float* b, float* out) {
            int i = thread_index();
            put(out, i, fminf(a[i], b[i]), fmaxf(a[i], b[i]), copysignf(a[i], b[i]), -fabsf(a[i]));
        }",
        |_| {
            // Only one zero, since either may be the minimum of the two.
            let values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, 1e-40, f32::MAX, 2.0, -1.5];
            all_pairs(values, |a, b| [a.min(b), a.max(b), a.copysign(b), -a.abs()])
        },
    ),
    Case::kernel(
        "f32.compare",
        "Comparisons with a NaN are unordered, and special values are classified",
        "KERNEL(const float* a, const float* b, u32* out) {
            int i = thread_index();
            float x = a[i], y = b[i];
            put(out, i, x < y, !(x >= y), x == y, x != y, bool(isnan(x)), bool(isinf(x)), bool(isfinite(y)));
        }",
        |_| {
            all_pairs(SPECIAL, |x, y| {
                [x.lt(&y), !x.ge(&y), x.eq(&y), x.ne(&y), x.is_nan(), x.is_infinite(), y.is_finite()].map(u32::from)
            })
        },
    ),
];
