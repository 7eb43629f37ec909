//! Conversions between number types. Inputs stay in range, since C++ leaves the rest undefined.

use super::elementwise::{N, unary, with_edges};
use crate::suite::harness::{Case, Element, Feature};

pub const CASES: &[Case] = &[
    Case::kernel(
        "convert.float-to-int",
        "Floats are cut towards zero, or rounded to even when asked",
        "KERNEL(const float* a, i64* out) {
            int i = thread_index();
            put(out, i, int(a[i]), u32(fabsf(a[i])), __float2int_rn(a[i]), i64(a[i] * 1048576.0f));
        }",
        |setup| {
            let edges = [0.5_f32, -0.99, 2.5, -3.5, 2_147_483_520.0, -2_147_483_648.0];
            unary(
                &with_edges(&edges, setup.random.uniform(N, -1e5..1e5)),
                |a| [a, a.abs(), a.round_ties_even(), a * 1_048_576.0].map(|value| value as i64),
            )
        },
    ),
    Case::kernel(
        "convert.int-to-float",
        "Integers of 8, 32 and 64 bits round to the nearest float",
        "KERNEL(const u64* a, float* out) {
            int i = thread_index();
            put(out, i, u8(a[i] >> 8), int(a[i]), u32(a[i]), i64(a[i]), a[i]);
        }",
        |setup| {
            let edges = [
                0,
                16_777_217,
                16_777_219,
                (1 << 40) + (1 << 16) + 1,
                u64::MAX,
            ];
            unary(&with_edges(&edges, setup.random.bits(N)), |a| {
                [
                    ((a >> 8) as u8).into(),
                    a as i32 as f32,
                    a as u32 as f32,
                    a.cast_signed() as f32,
                    a as f32,
                ]
            })
        },
    ),
    Case::kernel(
        "convert.double-to-float",
        "Narrowing rounds to nearest even, overflows, and gives denormals",
        "KERNEL(const double* a, float* out) { out[thread_index()] = a[thread_index()]; }",
        |setup| {
            let edges = [16_777_217.0, 16_777_219.0, 1e39, -1e-40, 1e-46, f64::NAN];
            unary(
                &with_edges(&edges, setup.random.uniform(N, -1e9..1e9)),
                |a| [f32::nearest(a)],
            )
        },
    )
    .needs(&[Feature::Fp64]),
    Case::kernel(
        "convert.double-and-int",
        "Integers of 32 and 64 bits go to double precision and back",
        "KERNEL(const i64* a, i64* out) {
            int i = thread_index();
            put(out, i, double(a[i]) / 4, int(double(int(a[i])) / 8), double(u32(a[i])) / 2);
        }",
        |setup| {
            unary::<i64, _>(&setup.random.bits(N), |a| {
                [
                    (a as f64 / 4.0) as i64,
                    (a as i32 / 8).into(),
                    (a & 0xffff_ffff) / 2,
                ]
            })
        },
    )
    .needs(&[Feature::Fp64]),
];
