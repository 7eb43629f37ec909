//! The matrix cores: MFMA on Instinct, WMMA on Radeon.

use std::iter::zip;

use half::{bf16, f16};

use crate::suite::harness::{Case, Element, Feature, Plan, Setup, Tolerance};

const DEPTH: usize = 32;
const WHOLE: Tolerance = Tolerance::Absolute(0.125);
const WHY_WHOLE: &str =
    "Matrix cores need not round as IEEE 754 does, but a wrong term is off by a whole number";

/// A product of two matrices of small whole numbers, which every element type holds exactly.
fn product<In: Element, Out: Element>(setup: &mut Setup, size: usize) -> Plan {
    let mut matrix = || {
        setup
            .random
            .uniform::<i8>(size * DEPTH, -9.0..9.0)
            .into_iter()
            .map(f64::from)
            .collect::<Vec<_>>()
    };
    let (a, b) = (matrix(), matrix());
    let dot = |row: &[f64], column: &[f64]| zip(row, column).map(|(a, b)| a * b).sum();
    let expected = a
        .chunks(DEPTH)
        .flat_map(|row| b.chunks(DEPTH).map(|column| dot(row, column)));
    let typed = |matrix: &[f64]| matrix.iter().copied().map(In::nearest).collect::<Vec<_>>();
    Plan::new([1, 1, 1], [setup.wave as u32, 1, 1])
        .input(&typed(&a))
        .input(&typed(&b))
        .output_near::<Out>(expected)
}

macro_rules! with_product {
    ($kernel:literal) => {
        concat!(include_str!("matrix.hip"), $kernel)
    };
}

pub const CASES: &[Case] = &[
    Case::kernel(
        "matrix.mfma-f32",
        "A 16x16 product in single precision",
        with_product!(
            "KERNEL(const float* a, const float* b, float* out) {
                product<64, 16, float>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, 0, 0, 0);
                });
            }"
        ),
        |setup| product::<f32, f32>(setup, 16),
    )
    .within(WHOLE, WHY_WHOLE)
    .needs(&[Feature::Mfma])
    .needs_wave_size(64),
    Case::kernel(
        "matrix.mfma-f16",
        "A 32x32 product of halves, summed in single precision",
        with_product!(
            "KERNEL(const _Float16* a, const _Float16* b, float* out) {
                product<64, 32, Vector<_Float16, 4>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, c, 0, 0, 0);
                });
            }"
        ),
        |setup| product::<f16, f32>(setup, 32),
    )
    .within(WHOLE, WHY_WHOLE)
    .needs(&[Feature::Mfma, Feature::Fp16])
    .needs_wave_size(64),
    Case::kernel(
        "matrix.mfma-bf16",
        "A 16x16 product in bf16, summed in single precision",
        with_product!(
            "KERNEL(const short* a, const short* b, float* out) {
            #ifdef __gfx908__
                product<64, 16, Vector<short, 2>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_mfma_f32_16x16x8bf16(a, b, c, 0, 0, 0);
                });
            #else
                product<64, 16, Vector<short, 4>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0);
                });
            #endif
            }"
        ),
        |setup| product::<bf16, f32>(setup, 16),
    )
    .within(WHOLE, WHY_WHOLE)
    .needs(&[Feature::Mfma, Feature::Bf16])
    .needs_wave_size(64),
    Case::kernel(
        "matrix.mfma-i8",
        "A 16x16 product of signed bytes",
        with_product!(
            "KERNEL(const signed char* a, const signed char* b, int* out) {
            #if defined(__gfx908__) || defined(__gfx90a__)
                product<64, 16, int>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, 0, 0, 0);
                });
            #else
                product<64, 16, long>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, 0, 0, 0);
                });
            #endif
            }"
        ),
        |setup| product::<i8, i32>(setup, 16),
    )
    .needs(&[Feature::Mfma])
    .needs_wave_size(64),
    Case::kernel(
        "matrix.mfma-f64",
        "A 16x16 product in double precision",
        with_product!(
            "KERNEL(const double* a, const double* b, double* out) {
                product<64, 16, double>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_mfma_f64_16x16x4f64(a, b, c, 0, 0, 0);
                });
            }"
        ),
        |setup| product::<f64, f64>(setup, 16),
    )
    .within(WHOLE, WHY_WHOLE)
    .needs(&[Feature::MfmaFp64])
    .needs_wave_size(64),
    Case::kernel(
        "matrix.wmma-f16",
        "A 16x16 product of halves, summed in single precision",
        with_product!(
            "KERNEL(const _Float16* a, const _Float16* b, float* out) {
            #ifdef __GFX12__
                product<32, 16, Vector<_Float16, 8>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c);
                });
            #else
                product<32, 16, Vector<_Float16, 16>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c);
                });
            #endif
            }"
        ),
        |setup| product::<f16, f32>(setup, 16),
    )
    .within(WHOLE, WHY_WHOLE)
    .needs(&[Feature::Wmma, Feature::Fp16])
    .needs_wave_size(32),
    Case::kernel(
        "matrix.wmma-bf16",
        "A 16x16 product in bf16, summed in single precision",
        with_product!(
            "KERNEL(const short* a, const short* b, float* out) {
            #ifdef __GFX12__
                product<32, 16, Vector<short, 8>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c);
                });
            #else
                product<32, 16, Vector<short, 16>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c);
                });
            #endif
            }"
        ),
        |setup| product::<bf16, f32>(setup, 16),
    )
    .within(WHOLE, WHY_WHOLE)
    .needs(&[Feature::Wmma, Feature::Bf16])
    .needs_wave_size(32),
    Case::kernel(
        "matrix.wmma-i8",
        "A 16x16 product of signed bytes",
        with_product!(
            "KERNEL(const signed char* a, const signed char* b, int* out) {
            #ifdef __GFX12__
                product<32, 16, Vector<int, 2>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, a, true, b, c, false);
                });
            #else
                product<32, 16, Vector<int, 4>>(a, b, out, [](auto a, auto b, auto c) {
                    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, a, true, b, c, false);
                });
            #endif
            }"
        ),
        |setup| product::<i8, i32>(setup, 16),
    )
    .needs(&[Feature::Wmma])
    .needs_wave_size(32),
];
