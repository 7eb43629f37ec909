//! The matrix cores. Their inputs are whole numbers, so that every sum is exact in whatever order it is made.

use std::iter::zip;

use half::{bf16, f16};
use rocm_gpu::{Result, Target};

use super::{
    case, survey,
    trial::{Reference, Trial},
};
use crate::suite::harness::{Case, Context, Element, Feature, Outcome, Random, mix};

const DEPTH: usize = 32;
const ELEMENTS: usize = 16 * DEPTH;

/// The source of a case, given the statement that returns its `products`.
macro_rules! on_every_matrix_core {
    ($products:literal) => {
        $crate::suite::chip::on_every_simd!(
            include_str!(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/src/suite/chip/matrix.hip"
            )),
            "DEVICE u32 work(Chain, Chain, u32 rounds, const u32* input) {\n",
            $products,
            "\n}"
        )
    };
}
pub(in crate::suite) use on_every_matrix_core;

pub const CASES: &[Case] = &[
    case(
        "chip.matrix-f16",
        "Products of halves on the matrix cores",
        on_every_matrix_core!(
            r#"#if defined(__CUDACC_RTC__)
            return products<2, float>(rounds, input, MMA("m16n8k16.row.col.f32.f16.f16.f32", float, "+f"));
            #elif WAVE == 64
            return products<2, float, Vector<_Float16, 4>>(rounds, input, MFMA(f32_16x16x16f16));
            #elif defined(__GFX12__)
            return products<2, float, Vector<_Float16, 8>>(rounds, input, WMMA(f32_16x16x16_f16_w32_gfx12(a, b, c)));
            #else
            return products<2, float, Vector<_Float16, 16>>(rounds, input, WMMA(f32_16x16x16_f16_w32(a, b, c)));
            #endif"#
        ),
        |context| run(context, [127, 15], |x| f16::from_f32(x.into()), hash_single),
    )
    .unless(lacks_matrix_cores),
    case(
        "chip.matrix-bf16",
        "Products in bf16 on the matrix cores",
        on_every_matrix_core!(
            r#"#if defined(__CUDACC_RTC__)
            return products<2, float>(rounds, input, MMA("m16n8k16.row.col.f32.bf16.bf16.f32", float, "+f"));
            #elif defined(__gfx908__)
            return products<2, float, Vector<short, 2>>(rounds, input, MFMA(f32_16x16x8bf16));
            #elif WAVE == 64
            return products<2, float, Vector<short, 4>>(rounds, input, MFMA(f32_16x16x16bf16_1k));
            #elif defined(__GFX12__)
            return products<2, float, Vector<short, 8>>(rounds, input, WMMA(f32_16x16x16_bf16_w32_gfx12(a, b, c)));
            #else
            return products<2, float, Vector<short, 16>>(rounds, input, WMMA(f32_16x16x16_bf16_w32(a, b, c)));
            #endif"#
        ),
        |context| run(context, [127, 15], |x| bf16::from_f32(x.into()), hash_single),
    )
    .unless(lacks_matrix_cores),
    case(
        "chip.matrix-i8",
        "Products of signed bytes on the matrix cores",
        on_every_matrix_core!(
            r#"#if defined(__CUDACC_RTC__)
            return products<1, int>(rounds, input, MMA("m16n8k32.row.col.s32.s8.s8.s32", int, "+r"));
            #elif defined(__gfx908__) || defined(__gfx90a__)
            return products<1, int, int>(rounds, input, MFMA(i32_16x16x16i8));
            #elif WAVE == 64
            return products<1, int, long>(rounds, input, MFMA(i32_16x16x32_i8));
            #elif defined(__GFX12__)
            return products<1, int, Vector<int, 2>>(rounds, input, WMMA(i32_16x16x16_iu8_w32_gfx12(true, a, true, b, c, false)));
            #else
            return products<1, int, Vector<int, 4>>(rounds, input, WMMA(i32_16x16x16_iu8_w32(true, a, true, b, c, false)));
            #endif"#
        ),
        |context| run(context, [127, 127], |x| x, |sum| mix(sum as u32)),
    )
    .unless(lacks_matrix_cores),
    case(
        "chip.matrix-f32",
        "Products in single precision on the matrix cores",
        on_every_matrix_core!("return products<4, float, float>(rounds, input, MFMA(f32_16x16x4f32));"),
        |context| run(context, [127, 127], f32::from, hash_single),
    )
    .unless(|target| (!Feature::Mfma.exists_on(target)).then_some("needs MFMA")),
    case(
        "chip.matrix-f64",
        "Products in double precision on the matrix cores",
        on_every_matrix_core!("return products<8, double, double>(rounds, input, MFMA(f64_16x16x4f64));"),
        |context| run(context, [127, 127], f64::from, hash_double),
    )
    .unless(|target| (!Feature::MfmaFp64.exists_on(target)).then_some("needs MFMA in double precision")),
];

fn lacks_matrix_cores(target: &Target) -> Option<&'static str> {
    let has_them = Feature::Mfma.exists_on(target)
        || Feature::Wmma.exists_on(target)
        || target.compute_capability() >= Some(80);
    (!has_them).then_some("needs matrix cores")
}

pub fn hash_single(sum: i32) -> u32 {
    mix((sum as f32).to_bits())
}

fn hash_double(sum: i32) -> u32 {
    let bits = f64::from(sum).to_bits();
    mix((bits >> 32) as u32 ^ mix(bits as u32))
}

/// The elements of one matrix are at most `most[0]` in size, and the other's `most[1]`. A and B take turns.
pub fn run<T: Element>(
    context: &Context,
    most: [i8; 2],
    encode: impl Fn(i8) -> T,
    hash: fn(i32) -> u32,
) -> Result<Outcome> {
    survey::run(context, |Trial { seed, rounds, .. }| {
        let mut random = Random::named(&seed.to_string());
        let (mut input, mut answer) = (Vec::new(), 0_u32);
        for round in 0..rounds as usize {
            let [a, b] = [round, round + 1].map(|turn| random.whole(ELEMENTS, most[turn % 2]));
            for row in a.chunks(DEPTH) {
                let hashes = b.chunks(DEPTH).map(|column| hash(dot(row, column)));
                answer = hashes.fold(answer, u32::wrapping_add);
            }
            input.extend(a.into_iter().chain(b).map(&encode));
        }
        Reference {
            input: bytemuck::cast_slice(&input).to_vec(),
            answer,
        }
    })
}

pub fn dot(row: &[i8], column: &[i8]) -> i32 {
    zip(row, column)
        .map(|(&a, &b)| i32::from(a) * i32::from(b))
        .sum()
}
