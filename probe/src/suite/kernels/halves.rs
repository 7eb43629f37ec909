//! The 16-bit formats. Single precision has more than twice their digits, so a sum or product that the reference
//! rounds first to `f32` is still correctly rounded.

use half::{bf16, f16};

use super::elementwise::{N, binary, unary, with_edges};
use crate::suite::harness::{Case, Feature, Plan};

const F16_EDGES: [f16; 6] = [
    f16::NAN,
    f16::INFINITY,
    f16::NEG_ZERO,
    f16::MAX,
    f16::MIN_POSITIVE,
    f16::MAX_SUBNORMAL,
];

pub const CASES: &[Case] = &[
    Case::kernel(
        "f16.arithmetic",
        "Sums and products over the whole range, with denormals, infinities and NaN",
        concat!(
            include_str!("f16.hip"),
            "KERNEL(const f16* a, const f16* b, f16* out) {
                int i = thread_index();
                put(out, i, a[i] + b[i], a[i] * b[i]);
            }"
        ),
        |setup| {
            binary(
                &with_edges(&F16_EDGES, setup.random.bits(N)),
                &setup.random.bits(N),
                |a, b| [a + b, a * b],
            )
        },
    )
    .needs(&[Feature::Fp16]),
    Case::kernel(
        "f16.fma",
        "A fused multiply-add rounds once",
        concat!(
            include_str!("f16.hip"),
            "KERNEL(const f16* a, const f16* b, f16* out) {
                int i = thread_index();
                out[i] = fused(a[i], b[i], f16(-2.0f));
            }"
        ),
        |setup| {
            // Between 1 and 2, the unrounded result fits in `f32`.
            let (a, b) = (
                setup.random.uniform::<f16>(N, 1.0..2.0),
                setup.random.uniform(N, 1.0..2.0),
            );
            binary(&a, &b, |a, b| {
                [f16::from_f32(a.to_f32() * b.to_f32() - 2.0)]
            })
        },
    )
    .needs(&[Feature::Fp16]),
    Case::kernel(
        "f16.packed",
        "Two halves in one register stay apart",
        concat!(
            include_str!("f16.hip"),
            "KERNEL(const f16x2* a, const f16x2* b, f16x2* sums, f16x2* products) {
                int i = thread_index();
                sums[i] = a[i] + b[i];
                products[i] = a[i] * b[i];
            }"
        ),
        |setup| {
            let (a, b) = (
                setup.random.uniform::<f16>(N, -99.0..99.0),
                setup.random.uniform::<f16>(N, -99.0..99.0),
            );
            let (sums, products) = ((0..N).map(|i| a[i] + b[i]), (0..N).map(|i| a[i] * b[i]));
            Plan::threads(N / 2)
                .input(&a)
                .input(&b)
                .output(sums)
                .output(products)
        },
    )
    .needs(&[Feature::Fp16]),
    Case::kernel(
        "f16.narrow",
        "Conversion from single precision rounds ties to even, overflows, and gives denormals",
        concat!(
            include_str!("f16.hip"),
            "KERNEL(const float* a, f16* out) { out[thread_index()] = f16(a[thread_index()]); }"
        ),
        |setup| {
            let edges = [
                2049.0,
                2051.0,
                65_519.0,
                65_520.0,
                2.9e-8,
                3e-8,
                -0.0,
                f32::NAN,
            ];
            let a = [
                setup.random.uniform(N / 2, -7e4..7e4),
                setup.random.uniform(N / 2, -1e-4..1e-4),
            ]
            .concat();
            unary(&with_edges(&edges, a), |a| [f16::from_f32(a)])
        },
    )
    .needs(&[Feature::Fp16]),
    Case::kernel(
        "f16.widen",
        "Conversion to single precision is exact",
        concat!(
            include_str!("f16.hip"),
            "KERNEL(const f16* a, float* out) { out[thread_index()] = float(a[thread_index()]); }"
        ),
        |setup| {
            unary(&with_edges(&F16_EDGES, setup.random.bits(N)), |a| {
                [a.to_f32()]
            })
        },
    )
    .needs(&[Feature::Fp16]),
    Case::kernel(
        "bf16.narrow",
        "Conversion from single precision rounds to nearest even, and keeps a NaN",
        concat!(
            include_str!("bf16.hip"),
            "KERNEL(const float* a, bf16* out) { out[thread_index()] = bf16(a[thread_index()]); }"
        ),
        |setup| {
            let edges = [
                257.0,
                259.0,
                f32::MAX,
                f32::NEG_INFINITY,
                -0.0,
                f32::NAN,
                f32::from_bits(0x7fff_ffff),
            ];
            unary(
                &with_edges(&edges, setup.random.uniform(N, -1e6..1e6)),
                |a| [bf16::from_f32(a)],
            )
        },
    )
    .needs(&[Feature::Bf16]),
    Case::kernel(
        "bf16.arithmetic",
        "Sums and products round to nearest",
        concat!(
            include_str!("bf16.hip"),
            "KERNEL(const bf16* a, const bf16* b, bf16* out) {
                int i = thread_index();
                put(out, i, a[i] + b[i], a[i] * b[i]);
            }"
        ),
        |setup| {
            let (a, b) = (
                setup.random.uniform::<bf16>(N, -99.0..99.0),
                setup.random.uniform(N, -9.0..9.0),
            );
            binary(&a, &b, |a, b| [a + b, a * b])
        },
    )
    .needs(&[Feature::Bf16]),
];
